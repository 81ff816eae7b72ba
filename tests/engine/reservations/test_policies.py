"""Gangs take turns by age, and room is held for their replacements and saved for their start."""

import random

import pytest

from scheduler.engine.effects import ClearNomination
from scheduler.engine.engine import Engine
from scheduler.engine.reservations import starvation
from scheduler.engine.time_budget import Share
from scheduler.framework.interface import Reject
from scheduler.model.async_writes import Notice
from scheduler.plugins.families import STORED
from scheduler.plugins.gangs.objects import FinishedMember
from tests.support import make_node, make_pod
from tests.support.device_cluster import DeviceHarness, gpu_nodes, with_claim
from tests.support.devices import choice, make_resource_claim
from tests.support.engine import TERMINATING, built_in, configure, edited, with_args
from tests.support.engine_cluster import ClusterHarness, running_gang, slots
from tests.support.gangs import REQUIRED_TOPOLOGY, make_gang, make_group, make_members
from tests.support.in_process import parse_object

SAVING = with_args(Coscheduling={"saveRoomAfterSeconds": 100})


def names(gang, count):
    return [f"{gang}-{i}" for i in range(count)]


def owned_by(kind, name="owner"):
    version = "batch/v1" if kind == "Job" else "apps/v1"
    return {
        "ownerReferences": [
            {"apiVersion": version, "kind": kind, "name": name, "uid": name, "controller": True}
        ]
    }


def held(harness):
    return sorted(harness.cluster.nominated_node(pod.uid) for pod in harness.cluster.nominees.pods)


@pytest.mark.parametrize("fails_over", [False, True])
@pytest.mark.parametrize("has_time", [True, False], ids=["reviewed", "reviews have no time"])
@pytest.mark.parametrize("seed", range(4))
def test_like_gangs_run_in_the_order_of_their_creation(seed, has_time, fails_over):
    rng, order = random.Random(seed), list("fbdace")
    objects = slots(2)
    for i, name in enumerate(order):
        group, *members = make_gang(name, 2, cpu=4)
        objects += [edited(group, metadata={"creationTimestamp": f"2030-01-01T00:00:0{i}Z"}), *members]
    harness, ran = ClusterHarness(*rng.sample(objects, len(objects))), []
    for _ in order:
        harness.wait(rng.choice([0.1, 3]))
        if not has_time:
            harness.engine._budget.charge(Share.REQUEUE, 10)
            # An edit puts a young gang in the queue while its elders wait for a review.
            harness.put(edited(harness.manifests["e-0"], metadata={"annotations": {"tries": str(len(ran))}}))
        (gang,) = harness.settle()
        ran.append(gang)
        for name in names(gang, 2):
            harness.remove(name)
            if harness.nodes_of(gang):
                assert not harness.settle(rng.choice([0, 2]))
        if fails_over:
            left = [
                obj for obj in objects if obj["kind"] != "Pod" or obj["metadata"]["name"] in harness.manifests
            ]
            harness = ClusterHarness(*rng.sample(left, len(left)))
    assert ran == order


def test_within_one_second_the_first_to_arrive_goes_first():
    stamp = {"creationTimestamp": "2030-01-01T00:00:00Z"}
    groups = (edited(make_group(name, 2), metadata=stamp) for name in "zya")
    harness = ClusterHarness(
        *slots(1, cpu=2), *groups, *(pod for name in "ayz" for pod in make_members(name, 2))
    )
    assert harness.settle() == {"z": 2}


def bereaved(**options):
    harness = ClusterHarness(*slots(2), *running_gang("g", "n0", "n1", cpu=4, priority=5), **options)
    harness.put(make_pod("waiter", cpu=4, priority=5, preemptionPolicy="Never"))
    harness.settle()
    harness.remove("g-1")
    return harness


def test_a_dead_members_room_waits_for_its_replacement():
    harness = bereaved()
    assert not harness.settle(30)
    assert harness.why["waiter"].startswith(
        "0/2 nodes are available: 1 Insufficient cpu, "
        "1 node(s) had room held for a replacement member of PodGroup default/g."
    )
    assert harness.engine.count_reservations() == {"replacement": 1, "saved": 0}
    harness.put(*make_members("g", 1, start=2, cpu=4, priority=5))
    assert harness.settle() == {"g": 1}
    assert harness.holds_nothing()
    harness.settle(100)
    assert not any(isinstance(effect, Notice) for effect in harness.effects)


def test_the_hold_expires_and_the_gang_says_that_it_is_short():
    harness = bereaved()
    assert not harness.settle(59)
    assert harness.settle(1.5) == {"waiter": 1}
    (notice,) = (effect for effect in harness.effects if isinstance(effect, Notice))
    assert (notice.type, notice.reason, notice.regarding["kind"]) == (
        "Warning",
        "GangShortOfMembers",
        "PodGroup",
    )
    assert notice.message == "PodGroup default/g has 1 of the 2 members that it needs on nodes"
    assert harness.engine.count_degraded_gangs() == 1
    harness.remove("g-0")
    assert harness.engine.count_degraded_gangs() == 0


@pytest.mark.parametrize(
    "event",
    [
        lambda harness: harness.remove("g-0"),
        lambda harness: harness.put(edited(harness.manifests["g-0"], metadata=TERMINATING)),
        lambda harness: harness.put(edited(harness.manifests["g-0"], metadata={"labels": {}})),
        lambda harness: harness.delete(make_node("n0")),
        lambda harness: harness.delete(make_group("g", 2)),
        lambda harness: harness.put(make_group("g", 1)),
        lambda harness: harness.engine.upsert(FinishedMember("default/g-1", "default/g", "", True), 0),
    ],
)
def test_the_hold_ends_at_once_when_it_has_no_purpose(event):
    harness = bereaved()
    harness.settle(2)
    event(harness)
    assert harness.holds_nothing()
    assert harness.settle(2) == {"waiter": 1}


@pytest.mark.parametrize("has_succeeded", [True, False])
def test_a_new_leader_learns_who_has_succeeded_before_it_calls_a_gang_short(has_succeeded):
    engine = Engine(configure({}).profiles, STORED)
    for obj in (*slots(1), *running_gang("g", "n0", min_member=2)):
        engine.upsert(parse_object(obj), 0)
    engine.tick(600)
    if has_succeeded:
        engine.upsert(FinishedMember("default/g-1", "default/g", "", True), 601)
    engine.tick(660)
    assert sum(isinstance(effect, Notice) for effect in engine.take_effects()) == (not has_succeeded)


def test_a_higher_priority_takes_held_room_and_no_hold_is_made_if_turned_off():
    harness = bereaved()
    harness.put(make_pod("urgent", cpu=4, priority=6))
    assert harness.settle() == {"urgent": 1}
    assert bereaved(profile=with_args(Coscheduling={"replacementSeconds": 0})).settle(2) == {"waiter": 1}


def test_only_members_below_the_minimum_and_of_our_own_gangs_have_room_held():
    theirs = running_gang("theirs", "n0", "n1", schedulerName="other")
    harness = ClusterHarness(*slots(3), *running_gang("g", "n0", "n1", "n2", min_member=2), *theirs)
    harness.remove("g-2", "theirs-0")
    assert harness.holds_nothing()
    harness.remove("g-1")
    assert held(harness) == ["n1"]


def test_a_preemptor_leaves_a_stand_in_alone():
    harness = ClusterHarness(
        *slots(2), *running_gang("g", "n0", "n1", cpu=2, priority=3), make_pod("low", cpu=2, node="n1")
    )
    harness.put(make_pod("fixed", cpu=2, node="n0", priority=9))
    harness.remove("g-1")
    harness.put(make_pod("urgent", cpu=4, priority=9))
    harness.settle()
    assert harness.evicted == ["low"]
    assert not any(isinstance(effect, ClearNomination) for effect in harness.effects)


def claiming_members(gang, count, devices, *, start=0):
    for pod in make_members(gang, count, start=start, cpu="1m"):
        name, uid = pod["metadata"]["name"], pod["metadata"]["uid"]
        owner = {"apiVersion": "v1", "kind": "Pod", "name": name, "uid": uid, "controller": True}
        yield edited(make_resource_claim(name, choice(devices)), metadata={"ownerReferences": [owner]})
        yield edited(
            pod,
            spec={"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "gpus"}]},
            status={"resourceClaimStatuses": [{"name": "gpu", "resourceClaimName": name}]},
        )


def end_with_claim(harness, name):
    harness.remove(name)
    harness.delete(harness.claims.pop(name))


def settled(harness, seconds=2):
    return sum((harness.settle(seconds) for _ in range(6)), start=harness.settle())


def test_a_dead_members_devices_are_held():
    harness = DeviceHarness(*gpu_nodes(2, 2), make_group("g", 2), *claiming_members("g", 2, 2))
    assert settled(harness) == {"g": 2}
    harness.put(*with_claim("waiter"))
    end_with_claim(harness, "g-1")
    assert not settled(harness)
    assert "room held for a replacement member of PodGroup default/g" in harness.why["waiter"]
    harness.put(*claiming_members("g", 1, 2, start=2))
    assert settled(harness) == {"g": 1}


def test_devices_are_saved_for_a_gang():
    harness = DeviceHarness(
        *gpu_nodes(2, 2), *(obj for i in range(4) for obj in with_claim(f"s{i}")), profile=SAVING
    )
    settled(harness)
    harness.put(make_group("big", 2), *claiming_members("big", 2, 2))
    assert not settled(harness, 30)
    for i in range(4):
        harness.put(*with_claim(f"late{i}"))
        end_with_claim(harness, f"s{i}")
        assert settled(harness) == ({"big": 2} if i == 3 else {})


def crowded(*objects, nodes=3, size=2, profile=SAVING, **fields):
    """A gang that needs whole nodes has waited long enough, behind four small pods on each node."""
    small = (make_pod(f"s{node}{i}", cpu=1, node=f"n{node}") for node in range(nodes) for i in range(4))
    gang = make_gang("big", size, cpu=4, priority=900, preemptionPolicy="Never", **fields)
    harness = ClusterHarness(*slots(nodes), *small, *gang, *objects, profile=profile)
    harness.settle()
    assert not harness.settle(99)
    assert harness.holds_nothing()
    harness.settle(2)
    return harness


@pytest.mark.parametrize("after", [100, 0])
def test_small_pods_stop_passing_a_gang_unless_that_is_turned_off(after):
    harness = crowded(nodes=2, profile=with_args(Coscheduling={"saveRoomAfterSeconds": after}))
    bound = []
    for i, name in enumerate([name for name in harness.manifests if name.startswith("s")]):
        harness.put(make_pod(f"late{i}", cpu=1))
        harness.remove(name)
        bound += harness.settle(2)
    assert bound == (["big"] if after else [f"late{i}" for i in range(8)])
    assert harness.holds_nothing()


def test_the_hold_follows_the_nodes_nearest_to_free_and_blocks_no_other():
    harness = crowded()
    harness.remove("s00", "s01", "s02", "s10", "s20", "s21")
    harness.put(make_pod("a", cpu=1), make_pod("b", cpu=1))
    assert harness.settle(1) == {"a": 1}
    assert held(harness) == ["n0", "n2"]
    assert "2 node(s) had room saved for PodGroup default/big" in harness.why["b"]
    harness.put(make_pod("urgent", cpu=1, priority=901))
    assert harness.settle() == {"urgent": 1}


def test_saved_room_is_lent_to_pods_that_end_in_time():
    harness = crowded(nodes=2)
    harness.remove("s00", "s01")
    deadlines = {"brief": 600, "long": starvation.TERM_SECONDS, "later": 3000}
    harness.put(*(make_pod(name, cpu=1, activeDeadlineSeconds=deadlines[name]) for name in ("long", "brief")))
    assert harness.settle(1) == {"brief": 1}
    harness.wait(1000)
    harness.put(make_pod("later", cpu=1, activeDeadlineSeconds=deadlines["later"]))
    assert not harness.settle(1)
    assert harness.settle(starvation.TERM_SECONDS - 1000) == {"later": 1}


def test_a_hold_that_gets_nowhere_expires():
    harness = crowded(nodes=2)
    harness.remove("s00")
    harness.put(make_pod("small", cpu=1))
    began, bound = harness.now, {}
    while not bound and harness.now < 10**6:
        bound = harness.settle(600)
    assert bound == {"small": 1}
    assert 0 <= harness.now - began - starvation.STALL_TIMEOUT_SECONDS <= starvation.TERM_SECONDS + 600


@pytest.mark.parametrize(
    "event",
    [
        lambda harness: harness.remove("big-0"),
        lambda harness: harness.remove("big-0", "big-1"),
        lambda harness: harness.delete(make_group("big", 2)),
        lambda harness: harness.delete(make_node("n1")),
        lambda harness: harness.put(make_node("n1", taints=["sick:NoSchedule"])),
    ],
)
def test_saved_room_does_not_outlive_its_purpose(event):
    harness = crowded(nodes=2)
    assert held(harness) == ["n0", "n1"]
    event(harness)
    harness.settle(1)
    assert harness.holds_nothing()


def test_a_gang_that_fits_nowhere_leaves_the_turn_to_the_next():
    harness = crowded(*make_gang("next", 1, cpu=4), size=4)
    assert [pod.name for pod in harness.cluster.nominees.pods] == ["next-0"]


def test_a_gang_that_is_refused_although_it_has_room_does_not_keep_taking_the_hold_from_another():
    fussy = built_in(reserve=lambda pod, *_: Reject("no") if pod.name.startswith("a-") else None)
    gangs = *make_gang("a", 2), *make_gang("b", 2, cpu=3)
    harness = ClusterHarness(
        *slots(1, 8), make_pod("busy", cpu=4, node="n0"), *gangs, profile=SAVING, plugins=[fussy]
    )
    for step in range(20):
        if step == 12:
            harness.put(make_pod("news", node="n0"))
        harness.settle(10)
    harness.effects.clear()
    for _ in range(9):
        harness.settle(10)
    assert harness.effects == []
    assert {pod.gang.key for pod in harness.cluster.nominees.pods} == {"default/b"}


def test_room_is_saved_for_a_gang_that_min_resources_holds_back():
    assert len(held(crowded(make_group("big", 2, minResources={"cpu": "8"})))) == 2


def test_nodes_that_daemons_or_servers_keep_busy_are_not_waited_for():
    pods = (
        make_pod(kind, cpu=1, node=f"n{i}", metadata=owned_by(kind))
        for i, kind in enumerate(["DaemonSet", "ReplicaSet"])
    )
    harness = ClusterHarness(
        *slots(3), *pods, make_pod("job", cpu=4, node="n2"), *make_gang("big", 1, cpu=4), profile=SAVING
    )
    harness.settle()
    harness.settle(101)
    assert held(harness) == ["n2"]
    harness.delete(make_node("n2"))
    harness.settle(1)
    assert held(harness) == ["n1"]


def test_saved_room_is_in_one_rack():
    racks = (make_node(f"n{i}", labels={"rack": "ab"[i // 2]}) for i in range(4))
    harness = crowded(*racks, nodes=4, annotations={REQUIRED_TOPOLOGY: "rack"})
    harness.remove("s00", "s01", "s02", "s03", "s20", "s21", "s22", "s30", "s31")
    harness.settle(1)
    assert held(harness) == ["n2", "n3"]


def test_a_replacement_and_a_preemptor_are_not_kept_from_their_room():
    harness = ClusterHarness(
        *slots(2),
        *running_gang("g", "n0", "n1", cpu=2),
        make_pod("low", cpu=2, node="n0", priority=-1),
        profile=SAVING,
    )
    harness.put(make_pod("fixed", cpu=2, node="n1", priority=9), make_pod("middle", cpu=2))
    harness.put(*make_gang("big", 2, cpu=4, priority=900, preemptionPolicy="Never"))
    harness.settle()
    harness.settle(101)
    assert harness.engine.count_reservations()["saved"] == 2
    assert harness.finish_evictions() == ["low"]
    assert harness.settle(1) == {"middle": 1}
    harness.remove("g-1")
    harness.put(*make_members("g", 1, start=2, cpu=2))
    assert harness.settle(1) == {"g": 1}


@pytest.mark.parametrize(("lost", "bound"), [(["g-1"], {"g": 1}), ([], {})], ids=["replacement", "spare"])
def test_a_short_gang_and_one_that_saves_room_do_not_wait_for_each_other(lost, bound):
    gangs = *running_gang("g", "n0", "n1", cpu=4), *make_gang("big", 3, cpu=4)
    harness = ClusterHarness(*slots(3), *gangs, profile=SAVING)
    harness.settle()
    harness.settle(101)
    harness.remove(*lost)
    harness.settle(80)
    assert harness.engine.count_reservations() == {"replacement": 0, "saved": 3}
    harness.put(*make_members("g", 1, start=2, cpu=4))
    assert harness.settle(1) == bound
