"""Gangs, extenders, volumes, waits and preemption, two at a time."""

import pytest

from scheduler import Evict, Plugin, node_filter
from scheduler.engine.effects import (
    AskAboutNodes,
    AskAboutVictims,
    BindPod,
    ClearNomination,
    ReportPluginError,
    ReportSkipped,
    SendWrites,
)
from scheduler.framework.extender import ExtenderError, Failure, NodeVerdicts, VictimVerdicts
from scheduler.framework.interface import Reject, Wait
from scheduler.plugins.gangs.objects import FinishedMember
from scheduler.sdk.adapter import adapt
from tests.support import make_container, make_node, make_pod
from tests.support.engine import (
    GPU,
    TERMINATING,
    ZONE,
    away_from,
    built_in,
    edited,
    namespace,
    near,
    pod_term,
    spread,
    with_args,
)
from tests.support.engine_cluster import ClusterHarness, slots
from tests.support.gangs import LABEL, make_gang, make_group, make_members
from tests.support.storage import DRIVER, bound_pair, make_claim, make_class, make_csi_node, mounts

OPEN = namespace("gate", open="yes")
UNREACHABLE = ["node.kubernetes.io/unreachable:NoSchedule"]


def extender(*verbs, **fields):
    return {
        "urlPrefix": "http://127.0.0.1:9",
        "weight": 1,
        **{f"{verb}Verb": verb for verb in verbs},
        **fields,
    }


def gate(point="permit", verdict=None, only=None):
    """A plugin that holds pods, or the one of that name, until the namespace `gate` is open."""

    def ask(pod, node, cluster):
        shut = only in (None, pod.name) and not cluster.objects.namespace_labels("gate")
        return (verdict or Wait(60)) if shut else None

    return built_in("Gate", **{point: ask})


def of_type(harness, kind):
    return [effect for effect in harness.effects if isinstance(effect, kind)]


def converse(harness, reply):
    """Settle, with `reply` answering each question. It returns what `ClusterHarness.settle` does."""
    answered, placed = len(of_type(harness, AskAboutNodes | AskAboutVictims)), harness.settle()
    while questions := of_type(harness, AskAboutNodes | AskAboutVictims)[answered:]:
        for question in questions:
            harness.engine.answer(question.pod.uid, reply(question))
        answered += len(questions)
        placed += harness.settle()
    return placed


def nodes_of(harness):
    return {bind.pod.name: bind.node for bind in of_type(harness, BindPod)}


def nominations(harness):
    return {pod.name: harness.cluster.nominated_node(pod.uid) for pod in harness.cluster.nominees.pods}


def leaving(pod, reason="PreemptionByScheduler"):
    condition = {"type": "DisruptionTarget", "status": "True", "reason": reason}
    return edited(pod, metadata=TERMINATING, status={"conditions": [condition]})


def with_claims(*plugins):
    members = [make_members("g", 1, start=i, volumes=mounts(f"c{i}"))[0] for i in range(2)]
    claims = [make_claim(f"c{i}", "dynamic") for i in range(2)]
    return ClusterHarness(
        *slots(2), make_class("dynamic", DRIVER), *claims, make_group("g", 2), *members, plugins=plugins
    )


def test_a_gang_that_permit_rejects_writes_no_claim():
    harness = with_claims(gate(verdict=Reject("no"), only="g-1"))
    assert (harness.settle(), of_type(harness, SendWrites), harness.holds_nothing()) == ({}, [], True)
    assert harness.why["g-0"] == "PodGroup default/g: no"


def test_no_claim_is_written_while_any_member_waits_at_permit():
    harness = with_claims(gate(only="g-1"))
    assert (harness.settle(), of_type(harness, SendWrites)) == ({}, [])
    harness.put(OPEN)
    harness.settle()
    assert [write.pod.name for write in of_type(harness, SendWrites)] == ["g-0", "g-1"]


def test_no_claim_is_written_for_a_node_that_stopped_fitting_during_permit():
    harness = with_claims(gate())
    harness.settle()
    harness.put(*(make_node(name, taints=UNREACHABLE) for name in ("n0", "n1")), OPEN)
    assert (harness.settle(), of_type(harness, SendWrites)) == ({}, [])


def test_extenders_filter_score_and_bind_a_gang():
    harness = ClusterHarness(
        *slots(3, cpu=2), *make_gang("g", 3), extenders=[extender("filter", "prioritize", "bind")]
    )
    placed = converse(harness, lambda ask: NodeVerdicts(frozenset(ask.nodes) - {"n0"}, scores={"n2": 1000}))
    assert (placed, nodes_of(harness)) == ({"g": 3}, {"g-0": "n2", "g-1": "n2", "g-2": "n1"})
    assert all(bind.extender for bind in of_type(harness, BindPod))


@pytest.mark.parametrize(
    ("answer", "why"),
    [
        (ExtenderError("down"), "PodGroup default/g: down"),
        (
            NodeVerdicts(frozenset(), {"n0": Failure("no licence", resolvable=False)}),
            "PodGroup default/g: 1 of 2 fit: 0/1 nodes are available: 1 no licence.",
        ),
    ],
)
def test_an_extender_that_stops_one_member_stops_the_gang(answer, why):
    harness = ClusterHarness(*slots(1), *make_gang("g", 2), extenders=[extender("filter")])
    assert not converse(
        harness, lambda ask: answer if ask.pod.name == "g-1" else NodeVerdicts(frozenset(ask.nodes))
    )
    assert (harness.why["g-0"], harness.holds_nothing()) == (why, True)


@pytest.mark.parametrize(("allowed", "evicted"), [(["n1"], ["low-n1"]), ([], [])])
def test_an_extender_chooses_a_gangs_victims(allowed, evicted):
    lows = [make_pod(f"low-n{i}", cpu=4, node=f"n{i}", priority=i) for i in range(2)]
    harness = ClusterHarness(
        *slots(2), *lows, *make_gang("g", 2, priority=9), extenders=[extender("filter", "preempt")]
    )

    def reply(ask):
        assert {"low-n0", "low-n1"} <= {pod.name for pod in harness.cluster.pods.values()}
        if isinstance(ask, AskAboutVictims):
            return VictimVerdicts({node: ask.candidates[node] for node in allowed})
        # It still sees the first member's victim there.
        return NodeVerdicts(frozenset(), dict.fromkeys(ask.nodes, Failure("in use", resolvable=True)))

    assert not converse(harness, reply)
    assert harness.evicted == evicted
    assert nominations(harness) == ({"g-0": "n1", "g-1": "n1"} if evicted else {})


def asking_gang(*others):
    """One member of two holds half of the one node, and the extender is yet to answer for the other."""
    managed = extender("filter", managedResources=[{"name": GPU, "ignoredByScheduler": True}])
    harness = ClusterHarness(
        *slots(1), *others, *make_gang("g", 2, cpu=2, requests={GPU: 1}), extenders=[managed]
    )
    harness.settle()
    harness.engine.answer(harness.effects[-1].pod.uid, NodeVerdicts(frozenset({"n0"})))
    harness.settle()
    assert harness.engine.waiting == 1
    return harness, harness.effects[-1].pod.uid


def test_other_pods_and_gangs_go_past_a_gang_that_waits_for_an_extender():
    harness, _ = asking_gang()
    harness.put(make_pod("solo", cpu=1), *make_gang("plain", 2, cpu="100m"))
    assert harness.settle() == {"solo": 1, "plain": 2}


def test_nobody_is_refused_or_evicted_for_room_that_a_trial_gives_back():
    harness, asked = asking_gang(
        make_pod("low", cpu="100m", node="n0", priority=-1), make_node("n0", cpu="4100m")
    )
    harness.put(make_pod("solo", cpu="2100m"))
    assert (harness.settle(), harness.evicted, harness.why) == ({}, [], {})
    harness.engine.answer(asked, ExtenderError("down"))
    assert (harness.settle(), harness.evicted) == ({"solo": 1}, [])


def test_a_member_that_comes_during_its_gangs_trial_follows_it():
    harness, asked = asking_gang()
    harness.put(*make_members("g", 1, start=2, cpu=0))
    assert (harness.settle(), harness.why) == ({}, {})
    harness.engine.answer(asked, NodeVerdicts(frozenset({"n0"})))
    assert harness.settle() == {"g": 3}


@pytest.mark.parametrize(
    ("reason", "args"),
    [("EvictionByEvictionAPI", {"neverViolateBudgets": True}), ("PreemptionByScheduler", {})],
)
def test_a_new_leader_keeps_a_gangs_nominations_and_evicts_no_second_victim(reason, args):
    pods = (
        leaving(make_pod("victim", cpu=2, node="n0"), reason),
        make_pod("cheaper", cpu=2, node="n1", priority=-1),
    )
    gang = make_gang("g", 2, priority=9, status={"nominatedNodeName": "n0"})
    harness = ClusterHarness(*slots(2, cpu=2), *pods, *gang, profile=with_args(DefaultPreemption=args))
    for i in range(3):
        harness.put(make_node(f"tiny-{i}", cpu=0))
        assert (harness.settle(11), harness.evicted, nominations(harness)) == (
            {},
            [],
            {"g-0": "n0", "g-1": "n0"},
        )
    harness.remove("victim")
    assert harness.settle(11) == {"g": 2}


class EvictAny(Plugin):
    name = "EvictAny"

    def post_filter(self, pod, reasons, cluster):
        node = next(node for node in cluster.nodes if not any(each.terminating for each in node.pods))
        return Evict(node.name, node.pods)


def test_a_new_leader_does_not_ask_a_users_post_filter_for_a_second_victim():
    pods = (
        leaving(make_pod("victim", cpu=4, node="n0"), "EvictionByEvictionAPI"),
        make_pod("other", cpu=4, node="n1"),
    )
    only_theirs = {
        "multiPoint": {"enabled": [{"name": "EvictAny"}], "disabled": [{"name": "DefaultPreemption"}]}
    }
    urgent = make_pod("p", cpu=4, priority=9, status={"nominatedNodeName": "n0"})
    harness = ClusterHarness(
        *slots(2), *pods, urgent, plugins=[adapt(EvictAny)], profile={"plugins": only_theirs}
    )
    assert (harness.settle(), harness.evicted) == ({}, [])
    harness.put(make_node("n0", taints=UNREACHABLE), make_node("tiny", cpu=0))
    assert (harness.settle(11), harness.evicted) == ({}, ["other"])


def test_a_gang_moves_on_from_a_victim_that_never_ends():
    lows = [make_pod(f"low-{i}", cpu=4, node=f"n{i}", priority=i) for i in range(4)]
    harness = ClusterHarness(*slots(4), *lows, *make_gang("g", 2, cpu=4, priority=9))
    assert (harness.settle(), harness.evicted) == ({}, ["low-0", "low-1"])
    harness.put(leaving(lows[0]), make_node("n0", taints=UNREACHABLE))
    harness.remove("low-1")
    assert (harness.settle(11), harness.evicted[2:]) == ({}, ["low-2"])
    harness.remove("low-2")
    assert (harness.settle(11), sorted(nodes_of(harness).values())) == ({"g": 2}, ["n1", "n2"])


def test_a_gang_whose_stuck_victim_has_no_substitute_lets_go_of_its_room():
    lows = [make_pod(f"low-{i}", cpu=4, node=f"n{i}") for i in range(2)]
    harness = ClusterHarness(*slots(2), *lows, *make_gang("g", 2, cpu=4, priority=9))
    harness.settle()
    harness.put(make_node("n0", taints=UNREACHABLE), make_pod("small", cpu=1))
    harness.remove("low-1")
    assert (harness.settle(11), nominations(harness)) == ({"small": 1}, {})


DB = make_pod("db", node="n0", labels={"app": "db"})


@pytest.mark.parametrize("point", ["permit", "pre_bind"])
@pytest.mark.parametrize(
    ("fields", "news", "is_bound"),
    [
        pytest.param({"affinity": away_from(pod_term("db"))}, DB, False, id="its anti-affinity"),
        pytest.param({}, edited(DB, spec={"affinity": away_from(pod_term("web"))}), False, id="another's"),
        pytest.param(
            {"volumes": mounts("a")}, edited(DB, spec={"volumes": mounts("b")}), False, id="attach limit"
        ),
        # Berth's own later placements could bring these two about, so they are no reason to back out.
        pytest.param(
            {"topologySpreadConstraints": [spread("web", ZONE)]},
            edited(DB, metadata={"labels": {"app": "web"}}),
            True,
            id="skew",
        ),
        pytest.param(
            {"affinity": near(pod_term("web"))},
            make_pod("later", node="full", labels={"app": "web"}),
            True,
            id="first of its kind",
        ),
    ],
)
def test_a_pod_that_waited_is_judged_by_what_has_been_seen_since(point, fields, news, is_bound):
    nodes = make_node("n0", zone="a"), make_node("full", zone="b", pods=0)
    storage = *bound_pair("a"), *bound_pair("b"), make_csi_node("n0", {DRIVER: 1})
    harness = ClusterHarness(
        *nodes, *storage, make_pod("p", labels={"app": "web"}, **fields), plugins=[gate(point)]
    )
    assert (harness.settle(), harness.engine.waiting) == ({}, 1)
    harness.put(news, OPEN)
    assert harness.settle() == ({"p": 1} if is_bound else {})


def resized(pod, cpu):
    return edited(pod, spec={"containers": [make_container(cpu=cpu)]})


@pytest.mark.parametrize(
    ("before", "after", "placed"), [(1, 3, {"p": 1}), (3, 1, {"p": 1, "rival": 1}), (1, 5, {"rival": 1})]
)
def test_a_pod_that_is_resized_while_it_waits_counts_at_its_new_size(before, after, placed):
    pod = make_pod("p", cpu=before)
    harness = ClusterHarness(*slots(1), pod, plugins=[gate(only="p")])
    harness.settle()
    harness.put(resized(pod, after), make_pod("rival", cpu=2))
    early = harness.settle()
    harness.put(OPEN)
    assert early + harness.settle(1) == placed


def test_a_pod_that_is_resized_while_its_binding_is_under_way_counts_at_its_new_size():
    pod = make_pod("p", cpu=1)
    harness = ClusterHarness(*slots(1), pod)
    harness.run()
    harness.put(resized(pod, 3), make_pod("rival", cpu=2))
    assert harness.outcomes() == [("rival", None)]


def test_a_pod_that_is_resized_during_an_extender_call_is_judged_at_its_new_size():
    pod = make_pod("p", cpu=1)
    harness = ClusterHarness(*slots(1), pod, extenders=[extender("filter")])
    harness.settle()
    harness.put(resized(pod, 5))
    harness.engine.answer(pod["metadata"]["uid"], NodeVerdicts(frozenset({"n0"})))
    assert (harness.settle(), "Insufficient cpu" in harness.why["p"]) == ({}, True)


@pytest.mark.parametrize("options", [{"extenders": [extender("filter")]}, {"plugins": [gate()]}])
def test_a_pod_that_begins_to_terminate_on_its_way_is_not_bound(options):
    pod = make_pod("p")
    harness = ClusterHarness(*slots(1), pod, **options)
    harness.settle()
    harness.put(edited(pod, metadata=TERMINATING), OPEN)
    harness.engine.answer(pod["metadata"]["uid"], NodeVerdicts(frozenset({"n0"})))
    assert (harness.settle(1), harness.holds_nothing(), len(of_type(harness, ReportSkipped))) == ({}, True, 1)


def test_a_gang_is_not_bound_if_a_member_leaves_it_while_it_waits():
    harness = ClusterHarness(*slots(1), *make_gang("g", 2), plugins=[gate()])
    harness.settle()
    harness.put(edited(harness.manifests["g-0"], metadata={"labels": {}}), OPEN)
    assert (harness.settle(), harness.why["g-1"]) == ({}, "PodGroup default/g: a member has left the gang")


def test_a_gang_fits_although_a_users_filter_refuses_one_member_by_name():
    @node_filter("NotZero")
    def not_zero(pod, node):
        return Reject("not this one") if pod.name == "g-0" else None

    harness = ClusterHarness(*slots(1), make_group("g", 2), *make_members("g", 3), plugins=[adapt(not_zero)])
    assert (harness.settle(), sorted(nodes_of(harness))) == ({"g": 2}, ["g-1", "g-2"])


def test_a_gang_passes_over_its_own_member_for_a_dearer_victim():
    members = *make_members("g", 1, node="n0"), *make_members("g", 1, start=1, priority=9)
    harness = ClusterHarness(
        *slots(2, cpu=1), make_group("g", 2), *members, make_pod("other", cpu=1, node="n1", priority=1)
    )
    assert (harness.settle(), harness.evicted) == ({}, ["other"])


@pytest.mark.parametrize("order", ["pod", "relabelled", "pod, then its node"])
def test_a_gang_whose_last_member_turns_up_bound_goes_at_once(order):
    harness = ClusterHarness(*slots(1), make_group("g", 2), *make_members("g", 1))
    assert not harness.settle()
    (last,) = make_members("g", 1, start=1, node="new" if "node" in order else "n0", schedulerName="other")
    if order == "relabelled":
        harness.put(edited(last, metadata={"labels": {}}))
    harness.put(last)
    if "node" in order:
        assert not harness.settle(11)
        harness.put(make_node("new"))
    assert harness.settle() == {"g": 1}


@pytest.mark.parametrize(
    ("finished", "owner", "is_bound"),
    [
        pytest.param([("job", True), ("job", True), ("job", False)], "job", True, id="the Job's last retry"),
        pytest.param([("a", True), ("a", True), ("b", False)], "b", True, id="one of several Jobs"),
        pytest.param([("", True), ("", True)], "", True, id="bare pods"),
        pytest.param([("job", True), ("job", False), ("job", False)], "job", False, id="two to retry"),
        pytest.param([("old", True), ("old", True), ("old", False)], "new", False, id="a new Job"),
        pytest.param([("", True)] * 3, "", False, id="bare pods, run again"),
    ],
)
def test_members_that_succeeded_count_toward_their_own_run(finished, owner, is_bound):
    reference = {"apiVersion": "batch/v1", "kind": "Job", "name": owner, "uid": owner, "controller": True}
    metadata = {"ownerReferences": [reference]} if owner else {}
    harness = ClusterHarness(*slots(1), make_group("g", 3), *make_members("g", 1, metadata=metadata))
    assert not harness.settle()
    for i, (controller, succeeded) in enumerate(finished):
        harness.engine.upsert(
            FinishedMember(f"default/done-{i}", "default/g", controller, succeeded), harness.now
        )
    assert harness.settle() == ({"g": 1} if is_bound else {})


@pytest.mark.parametrize("pods", [[make_pod("p", cpu=4, priority=9)], make_gang("g", 2, priority=9)])
def test_deleting_a_node_clears_the_nominations_to_it(pods):
    harness = ClusterHarness(*slots(1), make_pod("low", cpu=4, node="n0"), *pods)
    harness.settle()
    nominees = set(nominations(harness))
    harness.delete(make_node("n0"))
    harness.settle()
    assert nominations(harness) == {}
    assert {effect.pod.name for effect in of_type(harness, ClearNomination)} == nominees != set()


@pytest.mark.parametrize("nodes", [0, 1])
def test_a_nomination_to_a_node_that_went_before_this_leader_came_is_cleared(nodes):
    pod = make_pod("p", cpu=9, preemptionPolicy="Never", status={"nominatedNodeName": "gone"})
    [report] = ClusterHarness(*slots(nodes), pod).run()
    assert report.nominated_node == ""


@pytest.mark.parametrize(
    "pods", [[make_pod("g-0")], make_gang("g", 2, cpu=3)], ids=["at Permit", "in a trial"]
)
def test_an_error_in_unreserve_is_reported(pods):
    def unreserve(pod, node, cluster):
        raise KeyError("boom")

    leaky = built_in("Leaky", reserve=lambda *_: None, unreserve=unreserve, permit=lambda *_: Reject("no"))
    harness = ClusterHarness(*slots(1), *pods, plugins=[leaky])
    assert (harness.settle(), harness.holds_nothing()) == ({}, True)
    assert [(each.pod.name, each.message) for each in of_type(harness, ReportPluginError)] == [
        ("g-0", "running Unreserve plugin \"Leaky\": KeyError: 'boom'")
    ]


@pytest.mark.parametrize("setback", ["a node fills", "an extender fails"])
def test_a_gang_keeps_its_room_through_a_setback_while_its_victims_leave(setback):
    pods = leaving(make_pod("victim", cpu=4, node="n0")), make_pod("next", cpu=4, node="n2", priority=9)
    members = [
        make_members("g", 1, start=i, cpu=4, priority=9, status={"nominatedNodeName": f"n{i}"})[0]
        for i in range(2)
    ]
    extenders = [extender("filter")] if "extender" in setback else []
    harness = ClusterHarness(*slots(3), *pods, make_group("g", 2), *members, extenders=extenders)
    if not extenders:
        harness.put(make_pod("passing", cpu=1, node="n1", priority=99))
    assert not converse(harness, lambda _: ExtenderError("down"))
    assert (nominations(harness), harness.evicted) == ({"g-0": "n0", "g-1": "n1"}, [])


def test_a_node_that_a_victim_left_during_the_trial_is_still_put_to_the_extender():
    lows = [make_pod(f"low-{i}", cpu=4, node=f"n{i}", priority=i) for i in range(2)]
    harness = ClusterHarness(
        *slots(2), *lows, *make_gang("g", 2, cpu=2, priority=9), extenders=[extender("filter")]
    )

    def refuse(ask):
        if "low-0" in harness.manifests:
            harness.remove("low-0")
        return NodeVerdicts(frozenset(), dict.fromkeys(ask.nodes, Failure("in use", resolvable=True)))

    assert not converse(harness, refuse)


@pytest.mark.parametrize("size", [1, 2])
@pytest.mark.parametrize(
    "news",
    [
        pytest.param(lambda harness: harness.engine.set_profiles([], harness.now), id="its profile goes"),
        pytest.param(lambda harness: harness.put(make_node("empty")), id="a node comes"),
        pytest.param(lambda harness: harness.remove("g-0"), id="a pod goes"),
    ],
)
def test_nobody_is_evicted_for_a_plan_that_news_has_made_needless(size, news):
    pods = make_gang("g", 2, priority=9) if size == 2 else [make_pod("g-0", cpu=1, priority=9)]
    harness = ClusterHarness(
        *slots(1), make_pod("low", cpu=4, node="n0"), *pods, extenders=[extender("preempt")]
    )
    [question] = harness.run()
    news(harness)
    harness.engine.answer(question.pod.uid, VictimVerdicts(question.candidates))
    harness.settle()
    assert harness.evicted == []


def test_nobody_is_evicted_for_a_gang_whose_group_grew_meanwhile():
    harness = ClusterHarness(
        *slots(1),
        make_pod("low", cpu=4, node="n0"),
        *make_gang("g", 2, priority=9),
        extenders=[extender("preempt")],
    )
    [question] = harness.run()
    harness.put(make_group("g", 3))
    harness.engine.answer(question.pod.uid, VictimVerdicts(question.candidates))
    assert (harness.settle(), harness.evicted) == ({}, [])
    assert harness.why["g-0"].endswith("2 of 3 members exist.")


def test_a_whole_gang_backs_off_after_a_failed_eviction():
    harness = ClusterHarness(*slots(1), make_pod("low", cpu=4, node="n0"), *make_gang("g", 3, priority=9))
    harness.settle()
    eviction = harness.effects[-1]
    harness.engine.eviction_failed(eviction.pod.uid, eviction.victims, "forbidden", harness.now)
    assert (harness.settle(0.5), harness.evicted, set(harness.why.values())) == ({}, ["low"], {"forbidden"})
    assert (harness.settle(0.5), harness.evicted) == ({}, ["low", "low"])


@pytest.mark.parametrize("options", [{"extenders": [extender("filter")]}, {"plugins": [gate()]}])
def test_a_pod_that_joins_a_gang_on_its_way_is_not_bound_alone(options):
    pod = make_pod("p")
    harness = ClusterHarness(*slots(1), make_group("g", 2), pod, **options)
    harness.settle()
    harness.put(edited(pod, metadata={"labels": {LABEL: "g"}}), OPEN)
    harness.engine.answer(pod["metadata"]["uid"], NodeVerdicts(frozenset({"n0"})))
    assert (harness.settle(1), harness.settle(1)) == ({}, {})
    assert harness.why["p"].endswith("1 of 2 members exist.")
