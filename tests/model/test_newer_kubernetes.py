"""What Kubernetes 1.35 to 1.37 added, from manifests: each rule alone, and with preemption and gangs."""

import pytest

from scheduler.engine.effects import ReportFailure, ReportWaiting
from scheduler.framework.interface import Reject, Wait
from tests.support import make_container, make_node, make_pod
from tests.support.engine import HOSTNAME, EngineHarness, built_in, configure, edited, named, replicas, spread
from tests.support.engine_cluster import ClusterHarness
from tests.support.gangs import make_gang
from tests.support.in_process import parse_object
from tests.support.newer import (
    MOUNT_OPTIONS,
    RESTART_ALL,
    USER_NAMESPACES,
    comparing,
    declaring,
    mounting,
    pod_level,
    restarting,
)
from tests.support.storage import (
    DRIVER,
    bound_pair,
    make_claim,
    make_class,
    make_csi_node,
    make_driver,
    mounts,
)

NO_FEATURE = "node(s) didn't match Pod's required features"
NO_DRIVER = f"{DRIVER} CSI driver is not installed on the node"
INSISTING = make_driver(preventPodSchedulingIfMissing=True)


@pytest.mark.parametrize(
    ("spec", "feasible"),
    [
        ({}, "all mounts old restart users"),
        ({"containers": [restarting(action="Restart")]}, "all mounts old restart users"),
        ({"containers": [mounting()], "hostNetwork": True}, "all mounts old restart users"),
        ({"hostUsers": False}, "all mounts old restart users"),
        ({"hostNetwork": True, "hostUsers": True}, "all mounts old restart users"),
        ({"containers": [make_container("first"), restarting()]}, "all restart"),
        ({"initContainers": [restarting("init")]}, "all restart"),
        ({"hostNetwork": True, "hostUsers": False}, "all users"),
        ({"containers": [mounting("noexec")]}, "all mounts"),
        ({"containers": [mounting("noexec"), restarting("second")]}, "all"),
    ],
)
def test_a_node_must_declare_every_feature_that_the_pod_needs(spec, feasible):
    features = {"restart": RESTART_ALL, "users": USER_NAMESPACES, "mounts": MOUNT_OPTIONS}
    harness = EngineHarness(*(declaring(make_node(name), feature) for name, feature in features.items()))
    harness.put(make_node("old"), declaring(make_node("all"), "Unheard", *features.values()))
    assert harness.feasible(make_pod("p", **spec)) == feasible.split()


def test_the_filter_on_features_can_be_disabled():
    profile = {"plugins": {"multiPoint": {"disabled": named("NodeDeclaredFeatures")}}}
    assert EngineHarness(make_node("n"), profile=profile).feasible(
        make_pod("p", containers=[restarting()])
    ) == ["n"]


# For each rule: a pod's fields, what makes a node unfit for it and then fit, and the reason.
RULES = {
    "feature": (
        {"initContainers": [restarting("init")]},
        lambda name: [make_node(name)],
        lambda name: [declaring(make_node(name), RESTART_ALL)],
        NO_FEATURE,
    ),
    "driver": (
        {"volumes": mounts("data")},
        lambda name: [make_node(name), make_csi_node(name, {"other": 5}), INSISTING, *bound_pair("data")],
        lambda name: [make_csi_node(name, {DRIVER: None})],
        NO_DRIVER,
    ),
    "toleration": (
        {"tolerations": comparing("Gt", "900")},
        lambda name: [make_node(name, taints=["sla=900:NoSchedule"])],
        lambda name: [make_node(name, taints=["sla=950:NoSchedule"])],
        "node(s) had untolerated taint(s)",
    ),
}
each_rule = pytest.mark.parametrize(("fields", "unfit", "mend", "reason"), RULES.values(), ids=RULES)


@each_rule
def test_a_refused_pod_is_woken_when_its_node_is_mended(fields, unfit, mend, reason):
    harness = ClusterHarness(
        *unfit("n"), make_pod("p", **fields), make_pod("plain", tolerations=[{"operator": "Exists"}])
    )
    assert harness.settle() == {"plain": 1}
    assert f"1 {reason}. preemption: 0/1 nodes are available: 1 Preemption is not helpful" in harness.why["p"]
    harness.put(*mend("n"))
    assert harness.settle(2) == {"p": 1}


@each_rule
def test_nobody_is_evicted_from_a_node_until_it_is_mended(fields, unfit, mend, reason):
    harness = ClusterHarness(
        *unfit("n"), make_pod("low", cpu=4, node="n"), make_pod("p", cpu=4, priority=1, **fields)
    )
    assert (harness.settle(), harness.evicted) == ({}, [])
    assert reason in harness.why["p"]
    harness.put(*mend("n"))
    assert (harness.settle(2), harness.evicted) == ({}, ["low"])


@each_rule
def test_a_gang_waits_whole_until_enough_nodes_are_mended(fields, unfit, mend, reason):
    harness = ClusterHarness(*unfit("a"), *unfit("b"), *mend("a"), *make_gang("g", 2, cpu=4, **fields))
    assert harness.settle() == {}
    assert harness.holds_nothing()
    assert any(reason in message for message in harness.why.values())
    harness.put(*mend("b"))
    assert harness.settle(2) == {"g": 2}


def turnstile(answers):
    """Permit gives each pod the answer under its name."""
    return built_in(permit=lambda pod, node, cluster: answers.get(pod.name))


@each_rule
def test_a_pod_that_waited_is_not_bound_to_a_node_that_became_unfit(fields, unfit, mend, reason):
    answers = {"p": Wait(60)}
    harness = ClusterHarness(*unfit("n"), *mend("n"), make_pod("p", **fields), plugins=[turnstile(answers)])
    assert (harness.settle(), harness.engine.waiting) == ({}, 1)
    harness.put(*unfit("n"))
    answers.clear()
    assert harness.settle(1) == {}
    harness.settle(2)
    assert reason in harness.why["p"]


def test_only_a_driver_that_asks_for_it_must_be_installed():
    harness = EngineHarness(*map(make_node, ("bare", "full", "other", "ready")), *bound_pair("data"))
    harness.put(make_class("dynamic", DRIVER), make_claim("new", "dynamic"))
    harness.put(make_csi_node("other", {"other": 1}), make_csi_node("ready", {DRIVER: None}))
    harness.put(make_csi_node("full", {DRIVER: 0}))
    pods = [make_pod("p", volumes=mounts(claim)) for claim in ("data", "new")]
    for driver, feasible in ((INSISTING, ["ready"]), (make_driver(), ["bare", "other", "ready"])):
        harness.put(driver)
        assert list(map(harness.feasible, pods)) == [feasible] * 2
    harness.put(INSISTING)
    # The last node takes the row of a deleted one.
    harness.delete(make_node("bare"))
    assert harness.feasible(pods[0]) == ["ready"]
    harness.delete(make_csi_node("ready", {}))
    assert harness.reasons(pods[0]) == f"1 node(s) exceed max volume count, 2 {NO_DRIVER}"


@pytest.mark.parametrize(
    ("operator", "value", "feasible"),
    [
        ("Gt", "900", "1000"),
        ("Lt", "900", "0 95"),
        ("Gt", "-1", "0 1000 900 95"),
        ("Lt", "0", ""),
        ("Gt", "090", ""),
        ("Gt", "+9", ""),
        ("Lt", "high", ""),
        ("Lt", str(2**63), ""),
    ],
)
def test_gt_and_lt_compare_the_taints_number_with_the_tolerations(operator, value, feasible):
    levels = ("0", "95", "900", "1000", "0950", "9.5", "gold", "", str(2**63))
    harness = EngineHarness(
        *(make_node(level or "blank", taints=[f"sla={level}:NoSchedule"]) for level in levels)
    )
    assert harness.feasible(make_pod("p", tolerations=comparing(operator, value))) == feasible.split()
    assert harness.feasible(make_pod("p", tolerations=comparing(operator, value, effect="NoExecute"))) == []


def test_comparisons_count_in_scores_and_in_spreading():
    harness = EngineHarness(*(make_node(f"n{n}", taints=[f"sla={n}:PreferNoSchedule"]) for n in (1, 3)))
    assert harness.scores(make_pod("p", tolerations=comparing("Gt", "2")), "TaintToleration") == [0, 300]

    harness = EngineHarness(
        *(make_node(f"n{n}", taints=[f"sla={n}:NoSchedule"]) for n in (1, 3)), *replicas("web", "n3")
    )
    fields = {"topologySpreadConstraints": [spread("web", HOSTNAME, nodeTaintsPolicy="Honor")]}
    pods = [make_pod("p", labels={"app": "web"}, tolerations=comparing("Gt", n), **fields) for n in "02"]
    assert list(map(harness.feasible, pods)) == [["n1"], ["n3"]]


@pytest.mark.parametrize(
    ("sizes", "millicores"),
    [
        ((1, 3, 2), 3000),
        ((1, 2, 3), 3000),
        ((4, 1, 1, "Deferred"), 4000),
        ((4, 1, 2, "Infeasible"), 2000),
        ((4, None, None, "Infeasible"), 4000),
        ((2,), 2000),
    ],
)
def test_a_pod_that_is_resized_as_a_whole_holds_the_larger_size(sizes, millicores):
    pod = parse_object(make_pod("p", cpu="500m", memory=7, overhead={"cpu": "10m"}, **pod_level(*sizes)))
    assert pod.requests == {"cpu": millicores + 10, "memory": 7}
    assert pod.resources.scored_placed == (millicores + 10, 7)


def test_the_pods_status_counts_only_for_what_the_pod_itself_requests():
    """The kubelet reads it back from the cgroup, with the overhead, and with rounding."""
    status = {"resources": {"requests": {"cpu": "1001m"}}, "allocatedResources": {"cpu": "1", "memory": "9"}}
    assert parse_object(make_pod("p", cpu=1, memory=7, status=status)).requests == {"cpu": 1000, "memory": 7}
    status["conditions"] = [{"type": "PodResizePending", "status": "True", "reason": "Infeasible"}]
    pod = make_pod("p", cpu=1, status=status, resources={"requests": {"memory": "99", "hugepages-2Mi": "4"}})
    assert parse_object(pod).requests == {"cpu": 1000, "memory": 9, "hugepages-2Mi": 4}


def init_container(spec, actual):
    held = {"name": "init", "resources": {"requests": {"cpu": str(actual)}}}
    return {"initContainers": [make_container("init", cpu=spec)], "status": {"initContainerStatuses": [held]}}


@pytest.mark.parametrize("sized", [pod_level, init_container])
def test_the_room_of_a_shrinking_pod_is_free_only_once_the_kubelet_says_so(sized):
    def old(actual):
        return make_pod("old", node="n", metadata={"uid": "old"}, **sized(1, actual))

    harness = ClusterHarness(make_node("n"), old(3), make_pod("p", cpu=1, priority=0), *make_gang("g", 2))
    assert harness.settle() == {"p": 1}
    harness.put(old(1))
    assert harness.settle(2) == {"g": 2}


@pytest.mark.parametrize("sized", [pod_level, init_container])
def test_a_shrinking_victim_frees_all_that_it_holds(sized):
    harness = ClusterHarness(
        make_node("n"), make_pod("old", node="n", **sized(1, 3)), make_pod("small", cpu=1, node="n")
    )
    harness.put(make_pod("p", cpu=3, priority=1))
    assert (harness.settle(), harness.evicted) == ({}, ["old"])


def test_an_empty_spread_selector_counts_the_namespace_in_scores_and_among_victims():
    def pod(when, **fields):
        constraint = spread("", HOSTNAME, when, labelSelector={})
        return make_pod("p", topologySpreadConstraints=[constraint], **fields)

    harness = ClusterHarness(make_node("a"), make_node("b"), make_pod("low", node="a"))
    assert harness.scores(pod("ScheduleAnyway"), "PodTopologySpread") == [0, 200]
    harness.put(make_node("b", unschedulable=True), pod("DoNotSchedule", priority=1))
    assert (harness.settle(), harness.evicted) == ({}, ["low"])


def nominations(harness):
    waiting = (effect.pod for effect in harness.effects if isinstance(effect, ReportWaiting))
    return [(pod.name, harness.engine.get_waiting_node(pod.uid)) for pod in waiting]


@pytest.mark.parametrize("point", ["permit", "pre_bind"])
@pytest.mark.parametrize(("enabled", "expected"), [(True, ["g-0", "g-1", "p"]), (False, [])])
def test_each_pod_that_waits_is_nominated_once_with_the_rest_of_its_gang(point, enabled, expected):
    plugin = built_in(**{point: lambda pod, node, cluster: Wait(60) if pod.name in ("p", "g-1") else None})
    harness = ClusterHarness(
        make_node("n"), make_pod("p"), make_pod("quick"), *make_gang("g", 2), plugins=[plugin]
    )
    harness.engine.nominate_waiting_pods(enabled)
    assert harness.settle() + harness.settle(5) == {"quick": 1}
    assert sorted(nominations(harness)) == [(name, "n") for name in expected]


@pytest.mark.parametrize("late", [False, True])
def test_a_failed_wait_holds_no_room_whenever_the_watch_shows_its_nomination(late):
    answers, pod = {"p": Wait(60)}, make_pod("p", cpu=3)
    shown = edited(pod, status={"nominatedNodeName": "n"})
    harness = ClusterHarness(make_node("n"), pod, plugins=[turnstile(answers)])
    harness.engine.nominate_waiting_pods(True)
    harness.settle()
    harness.put(pod if late else shown, make_pod("beside", cpu=1))
    assert harness.settle() == {"beside": 1}

    answers["p"] = Reject("no")
    harness.wait(1)
    (failure,) = (effect for effect in harness.engine.take_effects() if isinstance(effect, ReportFailure))
    harness.put(shown)
    assert (failure.nominated_node, harness.holds_nothing()) == ("", True)


def test_the_next_leader_keeps_a_waiting_pod_on_its_node():
    pod = make_pod("p", cpu=1, status={"nominatedNodeName": "small"})
    assert EngineHarness(make_node("small", cpu=1), make_node("large", cpu=64), pod).outcomes() == [
        ("p", "small")
    ]


def test_the_plugins_of_the_gang_api_may_be_named_and_its_pods_are_still_refused():
    plugins = {
        "multiPoint": {"enabled": named("GangScheduling", "TopologyPlacementGenerator", "PodGroupPodsCount")},
        "permit": {"enabled": named("GangScheduling")},
        "placementScore": {"enabled": [{"name": "NodeResourcesFit", "weight": 3}]},
        "podGroupPostFilter": {"disabled": named("*")},
    }
    harness = EngineHarness(make_node("n"), profile={"plugins": plugins})
    harness.put(make_pod("plain"), make_pod("grouped", schedulingGroup={"podGroupName": "g"}))
    assert harness.outcomes() == [("plain", "n"), ("grouped", None)]
    assert configure({"plugins": plugins}).profiles[0].permits == ()
