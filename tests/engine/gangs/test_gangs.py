"""Gangs, in an engine with a hand-wound clock."""

import pytest

from scheduler.config.errors import ConfigError
from scheduler.engine.effects import ClearNomination, SendWrites
from scheduler.framework.interface import SKIP, Permit, Wait, Write
from scheduler.framework.spec import Spec
from tests.support import make_node, make_pod
from tests.support.engine import (
    EngineHarness,
    built_in,
    configure,
    edited,
    named,
    near,
    pod_term,
    time_for,
)
from tests.support.engine_cluster import ClusterHarness, slots
from tests.support.gangs import make_gang, make_group, make_members
from tests.support.storage import make_claim, make_class, make_volume, mounts


def names(group, count):
    return [f"{group}-{i}" for i in range(count)]


def fillers(nodes, per_node=4, **fields):
    return [make_pod(f"low-{n}-{i}", cpu=1, node=n, **fields) for n in nodes for i in range(per_node)]


class Turnstile(Permit):
    """Holds pods labelled `held` until a node is labelled `open`."""

    spec = Spec("Turnstile")

    def permit(self, pod, node, cluster):
        return Wait(600) if "held" in pod.labels and not cluster.nodes.labelled("open") else None


def test_three_gangs_of_six_take_turns_on_eight_slots():
    harness = ClusterHarness(*slots(2), *(make_group(name, 6) for name in "abc"))
    for i in range(6):
        for name in "abc":
            harness.put(*make_members(name, 1, start=i))
        assert harness.settle() == ({"a": 6} if i == 5 else {})
    assert (
        harness.why["b-0"] == "PodGroup default/b: 2 of 6 fit: 0/2 nodes are available: 2 Insufficient cpu."
    )
    assert harness.holds_nothing()
    done = ["a"]
    for _ in range(2):
        harness.remove(*names(done[-1], 6))
        ((gang, count),) = harness.settle(10).items()
        assert count == 6
        done.append(gang)
    assert sorted(done) == ["a", "b", "c"]


def test_spare_members_follow_a_profile_that_went_during_the_transaction():
    harness = ClusterHarness(*slots(1), make_group("a", 2), *make_members("a", 3))
    harness.engine.schedule_one(harness.now, elapsed=time_for(1))
    harness.engine.set_profiles([], harness.now)
    assert harness.settle() == {"a": 2}
    assert [pod.name for pod in harness.engine.unclaimed.values()] == ["a-2"]


def test_a_gang_that_cannot_fit_says_why_and_blocks_nobody():
    harness = ClusterHarness(
        *slots(1), *make_gang("big", 6, priority=9), *make_gang("small", 3), make_pod("solo", cpu=1)
    )
    assert harness.settle() == {"small": 3, "solo": 1}
    assert {harness.why[name] for name in names("big", 6)} == {
        "PodGroup default/big: 4 of 6 fit: 0/1 nodes are available: 1 Insufficient cpu."
    }
    assert harness.engine.rejections()["Coscheduling", "berth"] == 6


def test_members_wait_for_their_group_and_for_each_other():
    harness = ClusterHarness(*slots(1), *make_members("g", 2))
    assert not harness.settle()
    assert harness.why["g-0"] == "0/1 nodes are available: PodGroup default/g not found."
    harness.put(make_group("g", 3))
    assert not harness.settle(10)
    assert harness.why["g-1"] == "0/1 nodes are available: PodGroup default/g: 2 of 3 members exist."
    harness.put(*make_members("g", 1, start=2, schedulingGates=[{"name": "quota"}]))
    assert not harness.settle(10)
    harness.put(edited(harness.manifests["g-2"], spec={"schedulingGates": []}))
    assert harness.settle() == {"g": 3}


def test_without_the_kind_the_label_means_nothing():
    assert len([node for _, node in EngineHarness(*slots(1), *make_members("g", 6)).outcomes() if node]) == 4


def test_members_beyond_the_minimum_go_singly():
    harness = ClusterHarness(*slots(1), make_group("g", 2), *make_members("g", 5))
    assert harness.settle() == {"g": 4}
    assert harness.why["g-4"].startswith("0/1 nodes are available: 1 Insufficient cpu.")


def test_a_member_that_is_relabelled_in_the_queue_leaves_its_gang():
    harness = ClusterHarness(*slots(1), *make_gang("g", 2))
    harness.put(edited(harness.manifests["g-1"], metadata={"labels": {}}))
    assert harness.settle() == {"g-1": 1}


def test_large_members_go_first_and_followers_find_their_leader():
    nodes = make_node("big", cpu=8), make_node("small", cpu=4, memory="4Gi")
    harness = ClusterHarness(
        *nodes, make_group("g", 2), *make_members("g", 1), *make_members("g", 1, start=1, cpu=8)
    )
    assert harness.settle() == {"g": 2}
    follower = make_members("g", 1, cpu=2, affinity=near(pod_term("leader")))
    leader = make_members("g", 1, start=1, labels={"app": "leader"})
    assert ClusterHarness(*slots(2), make_group("g", 2), *follower, *leader).settle() == {"g": 2}


def test_min_resources_holds_back_a_lone_driver():
    group = make_group("spark", 1, minResources={"cpu": "6"})
    harness = ClusterHarness(*slots(2), *fillers(["n0"], 3), group, *make_members("spark", 1))
    assert not harness.settle()
    assert harness.why["spark-0"].endswith("minResources needs 6 cpu, and the cluster has 5 free.")
    harness.remove("low-n0-0")
    assert harness.settle(1) == {"spark": 1}
    harness.put(*make_members("spark", 5, start=1))
    assert harness.settle() == {"spark": 5}


def test_members_that_have_succeeded_count_while_others_run():
    group = make_group("g", 3) | {"status": {"succeeded": 1}}
    assert ClusterHarness(
        *slots(1), group, *make_members("g", 1, node="n0"), *make_members("g", 1, start=1)
    ).settle()
    assert not ClusterHarness(*slots(1), group, *make_members("g", 2)).settle()


def waiting_gang(**spec):
    members = [*make_members("g", 1, labels={"held": ""}), *make_members("g", 2, start=1)]
    harness = ClusterHarness(*slots(1), make_group("g", 3, **spec), *members, plugins=[Turnstile])
    assert not harness.settle()
    assert harness.engine.waiting == 3
    return harness


def test_none_is_bound_while_one_waits_at_permit():
    harness = waiting_gang()
    harness.put(*make_members("g", 1, start=3))
    assert not harness.settle()
    assert harness.why["g-3"].endswith("PodGroup default/g is waiting to be bound.")
    harness.put(make_node("n0", labels={"open": ""}))
    assert harness.settle(1) == {"g": 4}


@pytest.mark.parametrize(
    ("event", "seconds", "why"),
    [
        (lambda harness: None, 30, "not all members could be bound within 30s"),
        (lambda harness: harness.remove("g-2"), 0, "another member lost its place"),
        (
            lambda harness: harness.put(make_node("n0", labels={"open": ""}, taints=["a:NoSchedule"])),
            0,
            'node "n0" stopped fitting while the pod waited',
        ),
    ],
)
def test_a_waiting_gang_is_given_up_whole(event, seconds, why):
    harness = waiting_gang(scheduleTimeoutSeconds=30)
    assert not harness.settle(29 if seconds else 0)
    assert harness.engine.waiting == 3
    event(harness)
    assert not harness.settle(1)
    assert harness.why["g-1"] == f"PodGroup default/g: {why}"
    assert harness.holds_nothing()
    assert harness.engine.gang_attempts["abandoned"] == 1


def test_the_rest_of_a_gang_is_not_bound_if_its_bound_part_leaves_meanwhile():
    members = *make_members("g", 1, node="n0"), *make_members("g", 1, start=1, labels={"held": ""})
    harness = ClusterHarness(*slots(1), make_group("g", 2), *members, plugins=[Turnstile])
    assert not harness.settle()
    harness.remove("g-0")
    harness.put(make_node("n0", labels={"open": ""}))
    assert not harness.settle()
    assert harness.holds_nothing()


def test_volumes_are_promised_only_to_a_gang_that_fits():
    pods = [make_members("g", 1, start=i, volumes=mounts(f"c{i}"))[0] for i in range(2)]
    claims = [make_claim(f"c{i}", "local") for i in range(2)]
    volumes = [make_volume(f"v{i}", "local", node=f"n{i}") for i in range(2)]
    harness = ClusterHarness(*slots(2), make_class("local"), *claims, volumes[0], make_group("g", 2), *pods)
    assert not harness.settle()
    assert "1 of 2 fit" in harness.why["g-0"]
    assert not any(isinstance(effect, SendWrites) for effect in harness.effects)
    harness.put(volumes[1])
    assert not harness.settle(1)
    writes = {e.pod.name: e.writes[0].path[-2:] for e in harness.effects if isinstance(e, SendWrites)}
    assert sorted(writes.values()) == ["v0", "v1"]
    for i, expected in enumerate([{}, {"g": 2}]):
        volume = writes[f"g-{i}"]
        reference = {"namespace": "default", "name": f"c{i}", "uid": claims[i]["metadata"].get("uid", "")}
        harness.put(edited(volumes[int(volume[1])], spec={"claimRef": reference}))
        harness.put(make_claim(f"c{i}", "local", volume=volume))
        assert harness.settle(1) == expected


@pytest.mark.parametrize("method", ["filter", "reserve", "permit", "bind"])
def test_a_plugin_that_fails_for_one_member_binds_none(method):
    def fail(pod, *_):
        if pod.name == "g-2":
            raise KeyError("boom")
        return {"filter": [], "bind": SKIP}.get(method)

    plugin = built_in("Flaky", **{method: fail})
    first = {"disabled": named("*"), "enabled": named("Flaky", "DefaultBinder")}
    profile = {"plugins": {"bind": first}} if method == "bind" else None
    harness = ClusterHarness(*slots(1), *make_gang("g", 3), plugins=[plugin], profile=profile)
    assert not harness.settle()
    assert 'plugin "Flaky": KeyError' in harness.why["g-0"]
    assert harness.holds_nothing()


def test_nothing_is_evicted_unless_the_whole_gang_then_fits():
    harness = ClusterHarness(
        *slots(2), *fillers(["n0"]), *fillers(["n1"], priority=9), *make_gang("g", 5, priority=5)
    )
    assert not harness.settle()
    assert (harness.evicted, harness.holds_nothing(), len(harness.cluster.pods)) == ([], True, 8)


def test_a_gang_evicts_once_and_keeps_the_room():
    harness = ClusterHarness(
        *slots(2), *fillers(["n0", "n1"]), make_group("g", 6), *make_members("g", 7, priority=5)
    )
    assert not harness.settle()
    victims = list(harness.evicted)
    assert len(set(victims)) == 6
    harness.put(make_pod("rival", cpu=1))
    for victim in victims[:-1]:
        harness.remove(victim)
        assert not harness.settle(10)
        assert harness.evicted == victims
    harness.remove(victims[-1])
    assert harness.settle(10) == {"g": 6}


def test_a_gang_does_not_evict_its_own():
    members = [*make_members("g", 1, node="n0"), *make_members("g", 1, start=1, priority=5)]
    harness = ClusterHarness(*slots(1, cpu=1), make_group("g", 2), *members)
    assert (harness.settle(), harness.evicted) == ({}, [])


def test_after_a_failed_bind_the_member_keeps_its_room():
    harness = ClusterHarness(*slots(1), *make_gang("g", 4))
    assert harness.settle(refusing={"g-3"}) == {"g": 3}
    harness.put(make_pod("rival", cpu=1))
    assert not harness.settle()
    assert harness.settle(1) == {"g": 1}


def _two_failed_and_one_unanswered(**options):
    """Of a gang of four that fills the node. Returns the world and the Binding that has no answer yet."""
    harness = ClusterHarness(*slots(1), *make_gang("g", 4), **options)
    harness.note(harness.run())
    (first, *failed, late), harness.unanswered = harness.unanswered, []
    harness.confirm(first)
    for bind in failed:
        harness.refuse(bind)
    harness.wait(1)
    return harness, late


def test_members_keep_their_room_when_another_bind_fails_during_their_next_trial():
    harness, late = _two_failed_and_one_unanswered()
    while len(harness.cluster.assumed) == 1:
        assert harness.engine.schedule_one(harness.now, elapsed=time_for(1))
    harness.refuse(late)
    harness.put(make_pod("rival", cpu=1))
    assert not harness.settle()
    assert harness.settle(10) == {"g": 3}


def test_a_member_keeps_its_room_when_its_bind_fails_while_others_wait_at_permit():
    verdicts = [None]
    harness, late = _two_failed_and_one_unanswered(plugins=[built_in(permit=lambda *_: verdicts[-1])])
    verdicts.append(Wait(30))
    assert not harness.settle()
    harness.refuse(late)
    harness.put(make_pod("rival", cpu=1))
    assert not harness.settle(2)
    verdicts.append(None)
    assert harness.settle(5) + harness.settle(10) == {"g": 3}


def _write_at_permit(requested):
    """A plugin that sends a write and waits, while the last of `requested` is true."""
    return built_in(permit=lambda *_: Wait(30, writes=(Write("PATCH", "/x", {}),)) if requested[-1] else None)


def _refuse_a_write(harness):
    harness.refuse(next(effect for effect in harness.effects if isinstance(effect, SendWrites)))


def test_a_member_keeps_its_room_when_its_write_fails_and_others_are_bound():
    requested = [False]
    harness, late = _two_failed_and_one_unanswered(plugins=[_write_at_permit(requested)])
    harness.confirm(late)
    requested.append(True)
    assert not harness.settle()
    _refuse_a_write(harness)
    harness.put(make_pod("rival", cpu=1))
    requested.append(False)
    assert not harness.settle()
    assert harness.settle(5) + harness.settle(10) == {"g": 2}


def test_a_nominated_gang_keeps_nothing_when_a_write_fails_and_none_is_bound():
    gang = make_gang("g", 2, status={"nominatedNodeName": "n0"})
    harness = ClusterHarness(*slots(1), *gang, plugins=[_write_at_permit([True])])
    assert not harness.settle()
    _refuse_a_write(harness)
    assert not harness.settle(0.1)
    assert harness.holds_nothing()


def test_a_gang_whose_binds_all_fail_keeps_nothing():
    harness = ClusterHarness(*slots(1), *make_gang("g", 4))
    assert not harness.settle(refusing=names("g", 4))
    assert harness.holds_nothing()
    assert sum(isinstance(effect, ClearNomination) for effect in harness.effects) == 3


def test_a_new_leader_finishes_partial_gangs_first():
    partial = make_group("old", 4), *make_members("old", 2, node="n0"), *make_members("old", 2, start=2)
    harness = ClusterHarness(*slots(1), *make_gang("new", 2), make_pod("solo", cpu=1), *partial)
    assert harness.settle() == {"old": 2}


def test_a_large_gang_is_tried_in_steps_and_hears_news_between_them():
    harness = ClusterHarness(
        *slots(25), make_group("g", 99), *make_members("g", 101), make_pod("solo", cpu=1)
    )
    assert harness.engine.schedule_one(0, elapsed=time_for(32))
    assert 0 < harness.engine.waiting < 99
    assert not harness.engine.take_effects()
    harness.remove("g-0")
    assert harness.settle() == {"g": 99, "solo": 1}


def test_room_that_appears_during_a_failing_trial_is_not_missed():
    harness = ClusterHarness(
        *slots(9), *make_members("g", 1, cpu=8), *make_members("g", 39, start=1, cpu="100m")
    )
    harness.put(make_group("g", 40))
    assert harness.engine.schedule_one(0, elapsed=time_for(32))
    harness.put(make_node("large", cpu=8))
    assert harness.settle() == {"g": 40}


def test_newcomers_to_a_large_gang_that_does_not_fit_are_tried_together():
    harness = ClusterHarness(*slots(10), make_group("g", 40), *make_members("g", 40, cpu=2))
    for pod in make_members("g", 40, start=40, cpu=0):
        assert not harness.settle()
        harness.put(pod)
    assert not harness.settle()
    assert harness.engine.gang_attempts["unschedulable"] == 1
    assert harness.settle(2) == {"g": 60}


def test_the_usual_configuration_of_scheduler_plugins_loads():
    plugins = {
        "multiPoint": {"enabled": named("Coscheduling")},
        "queueSort": {"enabled": named("Coscheduling"), "disabled": named("*")},
        **{point: {"enabled": named("Coscheduling")} for point in ("preFilter", "postFilter", "permit")},
    }
    args = {"permitWaitingTimeSeconds": 10, "podGroupBackoffSeconds": 1, "podGroupRejectPercentage": 10}
    name = "scheduler-plugins-scheduler"
    helm = {"multiPoint": {"enabled": named("Coscheduling"), "disabled": named("PrioritySort")}}
    for variant in (plugins, helm):
        profile = {"schedulerName": name, "plugins": variant}
        profile["pluginConfig"] = [{"name": "Coscheduling", "args": args}]
        gangs = *make_gang("a", 3, schedulerName=name), *make_gang("b", 3, schedulerName=name)
        assert ClusterHarness(*slots(1), *gangs, profile=profile).settle() == {"a": 3}
    with pytest.raises(ConfigError, match="permitWaitingTimeSeconds"):
        configure({"pluginConfig": [{"name": "Coscheduling", "args": {"permitWaitingTimeSeconds": -1}}]})
