"""Which nodes each plugin lets through, and what it says of the rest."""

import pytest

from tests.support import make_container, make_node, make_pod
from tests.support.engine import (
    GPU,
    TERMINATING,
    ZONE,
    EngineHarness,
    away_from,
    edited,
    expression,
    namespace,
    near,
    node_terms,
    pod_term,
    replicas,
    service,
    spread,
    with_args,
)


def test_the_message_counts_first_failures_and_sorts_them_as_text():
    tainted = [make_node(f"t{i}", cpu=1, taints=["a:NoSchedule"]) for i in range(10)]
    harness = EngineHarness(*tainted, make_node("s1", cpu=1), make_node("s2", cpu=1, memory=1))
    harness.put(make_node("c", taints=["a:NoSchedule"], unschedulable=True))
    assert harness.decide(make_pod("p", cpu=2, memory=2)).message == (
        "0/13 nodes are available: 1 Insufficient memory, 1 node(s) were unschedulable, "
        "10 node(s) had untolerated taint(s), 2 Insufficient cpu. "
        "preemption: 0/13 nodes are available: 13 Preemption is not helpful for scheduling."
    )


def test_no_nodes():
    assert EngineHarness().decide(make_pod("p")).message == "no nodes available to schedule pods"


@pytest.mark.parametrize(
    ("toleration", "feasible"),
    [
        ({"key": "other", "operator": "Exists"}, []),
        ({"key": "k"}, ["bare"]),
        ({"key": "k", "value": "v"}, ["evicts", "repels"]),
        ({"key": "k", "operator": "Equal", "value": "v", "effect": "NoExecute"}, ["evicts"]),
        ({"key": "k", "operator": "Exists"}, ["bare", "evicts", "repels"]),
        ({"key": "node.kubernetes.io/unschedulable", "operator": "Exists"}, ["cordoned"]),
        ({"operator": "Exists", "effect": "NoSchedule"}, ["bare", "cordoned", "repels"]),
    ],
)
def test_tolerations(toleration, feasible):
    taints = {"bare": "k:NoSchedule", "evicts": "k=v:NoExecute", "repels": "k=v:NoSchedule"}
    harness = EngineHarness(*(make_node(name, taints=[taint]) for name, taint in taints.items()))
    harness.put(make_node("cordoned", unschedulable=True), make_node("soft", taints=["k:PreferNoSchedule"]))
    assert harness.feasible(make_pod("p", tolerations=[toleration])) == [*feasible, "soft"]


def zones(*objects, **options):
    """Nodes a1, a2 and b1 are in zones a and b; node x is in none."""
    nodes = [make_node(name, zone=name[0]) for name in ("a1", "a2", "b1")]
    return EngineHarness(*nodes, make_node("x"), *objects, **options)


def in_zone(zone):
    return {"matchExpressions": [expression(ZONE, "In", zone)]}


def by_name(*names, operator="In"):
    return {"matchFields": [expression("metadata.name", operator, name) for name in names]}


@pytest.mark.parametrize(
    ("fields", "feasible"),
    [
        ({"nodeSelector": {ZONE: "a"}}, ["a1", "a2"]),
        ({"affinity": node_terms(in_zone("b"), by_name("x"), {})}, ["b1", "x"]),
        ({"affinity": node_terms(in_zone("a") | by_name("a1", operator="NotIn"))}, ["a2"]),
        ({"affinity": node_terms(by_name("a1"), by_name("b1")), "nodeSelector": {ZONE: "b"}}, ["b1"]),
        ({"affinity": node_terms({})}, []),
        ({"affinity": node_terms()}, []),
    ],
)
def test_node_affinity(fields, feasible):
    assert zones().feasible(make_pod("p", **fields)) == feasible


def test_node_affinity_messages():
    harness = zones(
        profile=with_args(NodeAffinity={"addedAffinity": node_terms(in_zone("a"))["nodeAffinity"]})
    )
    assert harness.reasons(make_pod("p", nodeSelector={ZONE: "b"})) == (
        "2 node(s) didn't match Pod's node affinity/selector, "
        "2 node(s) didn't match scheduler-enforced node affinity"
    )
    assert harness.reasons(make_pod("p", cpu=9, affinity=node_terms(by_name("a1")))) == (
        "1 Insufficient cpu, 3 node(s) didn't satisfy plugin(s) [NodeAffinity]"
    )
    assert (
        harness.reasons(make_pod("p", affinity=node_terms(by_name("a1", "a2"))))
        == "pod affinity terms conflict"
    )


def listening(port, **fields):
    return [make_container(ports=[{"containerPort": 80, "hostPort": 80} | port], **fields)]


@pytest.mark.parametrize(
    ("held", "requested", "clash"),
    [
        ({}, {"protocol": "TCP"}, True),
        ({}, {"protocol": "UDP"}, False),
        ({}, {"hostPort": 81}, False),
        ({"hostPort": 0}, {"hostPort": 0}, False),
        ({}, {"hostIP": "192.0.2.1"}, True),
        ({"hostIP": "192.0.2.1"}, {"hostIP": ""}, True),
        ({"hostIP": "192.0.2.1"}, {"hostIP": "192.0.2.1"}, True),
        ({"hostIP": "192.0.2.1"}, {"hostIP": "192.0.2.2"}, False),
        ({"hostIP": "::"}, {"hostIP": "2001:db8::1"}, False),
    ],
)
def test_host_ports(held, requested, clash):
    harness = EngineHarness(make_node("n"), make_pod("old", node="n", containers=listening(held)))
    reasons = harness.reasons(make_pod("p", containers=listening(requested)))
    assert reasons == ("1 node(s) didn't have free ports for the requested pod ports" if clash else "")


def test_a_sidecar_holds_its_port_and_an_init_container_does_not():
    harness = EngineHarness(
        make_node("a"), make_node("b"), make_pod("init", node="a", initContainers=listening({}))
    )
    harness.put(make_pod("sidecar", node="b", initContainers=listening({}, restartPolicy="Always")))
    assert harness.feasible(make_pod("p", containers=listening({}))) == ["a"]


@pytest.mark.parametrize(
    ("running", "incoming", "reasons"),
    [
        ({"cpu": 3}, {"cpu": 1}, ""),
        ({"cpu": 3}, {"cpu": "1001m"}, "1 Insufficient cpu"),
        ({"cpu": 9}, {"cpu": 0, "memory": 1}, ""),
        ({"cpu": 4, "schedulerName": "another", "metadata": TERMINATING}, {"cpu": 1}, "1 Insufficient cpu"),
        ({"cpu": 4, "status": {"phase": "Failed"}}, {"cpu": 4}, ""),
        ({"resources": {"requests": {"memory": "16Gi"}}}, {"memory": 1}, "1 Insufficient memory"),
        ({"requests": {GPU: 1}}, {"requests": {GPU: 2}}, f"1 Insufficient {GPU}"),
        ({}, {"requests": {"hugepages-1Gi": "1Gi"}}, "1 Insufficient hugepages-1Gi"),
        ({}, {"requests": {"ephemeral-storage": 1}}, "1 Insufficient ephemeral-storage"),
        ({}, {"memory": "16Ei"}, "1 Insufficient memory"),
        ({}, {"containers": [make_container(memory="4Ei")] * 4}, "1 Insufficient memory"),
        ({"cpu": "unreadable"}, {"cpu": "1m"}, "1 Insufficient cpu"),
    ],
)
def test_resources(running, incoming, reasons):
    harness = EngineHarness(make_node("n", resources={GPU: 2}), make_pod("old", node="n", **running))
    assert harness.reasons(make_pod("p", **incoming)) == reasons


@pytest.mark.parametrize("place", [{"node": "n"}, {"status": {"nominatedNodeName": "n"}}])
def test_sums_over_a_node_neither_wrap_nor_lose_their_way_back(place):
    giants = [make_pod(f"giant-{i}", memory="4Ei", **place) for i in range(4)]
    harness = EngineHarness(make_node("n", memory=10), make_pod("small", node="n", memory=3))
    for giant in giants:
        harness.put(giant)
        assert harness.feasible(make_pod("p", memory=1)) == []
    harness.delete(*giants)
    assert [harness.feasible(make_pod("p", memory=amount)) for amount in (7, 8)] == [["n"], []]


def test_a_saturated_request_fits_not_even_a_saturated_node():
    assert EngineHarness(make_node("n", memory="40E")).feasible(make_pod("p", memory="41E")) == []


def test_a_node_with_nothing_allocatable_takes_no_pod():
    harness = EngineHarness(make_node("n") | {"status": {}})
    assert harness.reasons(make_pod("p")) == "1 Too many pods"
    assert harness.reasons(make_pod("p", cpu=1)) == "1 Insufficient cpu, 1 Too many pods"


def test_only_extended_resources_can_be_ignored():
    args = {"ignoredResources": ["a.io/x", "cpu"], "ignoredResourceGroups": ["b.io"]}
    harness = EngineHarness(make_node("n"), profile=with_args(NodeResourcesFit=args))
    pod = make_pod("p", cpu=5, requests={"a.io/x": 1, "a.io/y": 1, "b.io/z": 1})
    assert harness.reasons(pod) == "1 Insufficient a.io/y, 1 Insufficient cpu"


def spreading(constraint=None, labels=None, **fields):
    constraints = [spread("web") | (constraint or {})]
    return make_pod("p", labels=labels or {"app": "web"}, topologySpreadConstraints=constraints, **fields)


@pytest.mark.parametrize(
    ("running", "pod", "feasible"),
    [
        (replicas("web", "a1"), spreading(), "b1"),
        (replicas("web", "a1", "b1", "x"), spreading(), "a1 a2 b1"),
        (replicas("web", "a1"), spreading({"maxSkew": 2}), "a1 a2 b1"),
        (replicas("web", "a1"), spreading(labels={"app": "other"}), "a1 a2 b1"),
        (replicas("web", "a1", metadata=TERMINATING), spreading(), "a1 a2 b1"),
        (replicas("web", "a1", namespace="other"), spreading(), "a1 a2 b1"),
        (replicas("db", "a1"), spreading({"labelSelector": {}}), "b1"),
        (replicas("db", "a1", namespace="other"), spreading({"labelSelector": {}}), "a1 a2 b1"),
        (replicas("web", "a1"), spreading({"labelSelector": None}), "a1 a2 b1"),
        (replicas("web", "a1"), spreading({"matchLabelKeys": ["v"]}, {"app": "web", "v": "2"}), "a1 a2 b1"),
        (replicas("web", "a1"), spreading({"matchLabelKeys": ["v"]}), "b1"),
        (replicas("web", "a1", "b1"), spreading({"minDomains": 3}), ""),
        (replicas("web", "a1"), spreading(nodeSelector={ZONE: "a"}), "a1 a2"),
        (replicas("web", "a1"), spreading({"nodeAffinityPolicy": "Ignore"}, nodeSelector={ZONE: "a"}), ""),
    ],
)
def test_spread(running, pod, feasible):
    assert zones(*running).feasible(pod) == feasible.split()


def test_an_empty_tainted_zone_holds_the_minimum_down_unless_taints_are_honored():
    harness = zones(make_node("b1", zone="b", taints=["k:NoSchedule"]), *replicas("web", "a1"))
    assert harness.reasons(spreading()) == (
        "1 node(s) didn't match pod topology spread constraints (missing required label), "
        "1 node(s) had untolerated taint(s), 2 node(s) didn't match pod topology spread constraints"
    )
    assert harness.feasible(spreading({"nodeTaintsPolicy": "Honor"})) == ["a1", "a2"]


def test_default_constraints_apply_to_pods_of_a_service():
    constraint = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}
    args = with_args(PodTopologySpread={"defaultingType": "List", "defaultConstraints": [constraint]})
    harness, pod = zones(*replicas("web", "a1"), profile=args), make_pod("p", labels={"app": "web"})
    assert len(harness.feasible(pod)) == 4
    harness.put(service("web", {"app": "web"}))
    assert harness.feasible(pod) == ["b1"]


@pytest.mark.parametrize(
    ("running", "affinity", "feasible"),
    [
        (replicas("db", "a1"), near(pod_term("db")), "a1"),
        (replicas("db", "a1", metadata=TERMINATING), near(pod_term("db", ZONE)), "a1 a2"),
        ([], near(pod_term("db")), ""),
        ([], near(pod_term("web", ZONE)), "a1 a2 b1"),
        (replicas("web", "x"), near(pod_term("web", ZONE)), "a1 a2 b1"),
        (replicas("web", "b1"), near(pod_term("web", ZONE)), "b1"),
        (replicas("db", "a1") + replicas("log", "a1"), near(pod_term("db"), pod_term("log")), ""),
        (replicas("db", "a1", "x"), away_from(pod_term("db", ZONE)), "b1 x"),
        (replicas("db", "a1") + replicas("log", "x"), away_from(pod_term("db"), pod_term("log")), "a2 b1"),
        (replicas("db", "a1", affinity=away_from(pod_term("web", ZONE))), {}, "b1 x"),
        (replicas("db", "a1", namespace="shop", affinity=away_from(pod_term("web"))), {}, "a1 a2 b1 x"),
    ],
)
def test_pod_affinity(running, affinity, feasible):
    assert (
        zones(*running).feasible(make_pod("p", labels={"app": "web"}, affinity=affinity)) == feasible.split()
    )


@pytest.mark.parametrize(
    ("scope", "feasible"),
    [
        ({}, "a1"),
        ({"namespaces": ["lab"]}, "b1"),
        ({"namespaceSelector": {}}, "a1 a2 b1"),
        # As upstream: a selector that accepts no labels at all takes in every namespace.
        ({"namespaceSelector": {"matchExpressions": [expression("env", "DoesNotExist")]}}, "a1 a2 b1"),
        ({"namespaceSelector": {"matchLabels": {"env": "prod"}}}, "a2"),
        ({"namespaceSelector": {"matchLabels": {"env": "prod"}}, "namespaces": ["lab"]}, "a2 b1"),
    ],
)
def test_a_terms_namespaces(scope, feasible):
    harness = zones(namespace("shop", env="prod"), namespace("lab"), *replicas("db", "a1"))
    harness.put(*replicas("db", "a2", namespace="shop"), *replicas("db", "b1", namespace="lab"))
    assert harness.feasible(make_pod("p", affinity=near(pod_term("db", **scope)))) == feasible.split()


def test_pod_affinity_messages():
    harness = zones(*replicas("db", "a1", affinity=away_from(pod_term("web", ZONE))))
    pod = make_pod(
        "p", labels={"app": "web"}, affinity=near(pod_term("db", ZONE)) | away_from(pod_term("db"))
    )
    assert harness.reasons(pod) == (
        "1 node(s) didn't match pod anti-affinity rules, "
        "1 node(s) didn't satisfy existing pods anti-affinity rules, "
        "2 node(s) didn't match pod affinity rules"
    )


def test_pods_count_whenever_their_node_exists():
    node, pod = make_node("n"), make_pod("old", node="n", cpu=4)
    harness, probe = EngineHarness(pod, node), make_pod("p", cpu=1)
    assert harness.feasible(probe) == []
    harness.delete(node)
    harness.put(edited(node, metadata={"uid": "recreated"}))
    assert harness.feasible(probe) == []
    harness.delete(pod)
    assert harness.feasible(probe) == ["n"]
