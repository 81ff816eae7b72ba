"""Each plugin's weighted scores, worked out by hand."""

import pytest

from tests.support import make_container, make_node, make_pod
from tests.support.engine import (
    GPU,
    HOSTNAME,
    PREFERRED,
    ZONE,
    EngineHarness,
    edited,
    expression,
    manifest,
    near,
    pod_term,
    replicas,
    service,
    spread,
    with_args,
)
from tests.support.in_process import score_table

FIT, BALANCE = "NodeResourcesFit", "NodeResourcesBalancedAllocation"


def test_taints_count_against_the_most_tainted_feasible_node():
    soft = [f"{key}:PreferNoSchedule" for key in "abcde"]
    harness = EngineHarness(*(make_node(f"n{count}", taints=soft[:count]) for count in (0, 1, 3)))
    harness.put(make_node("infeasible", taints=soft, pods=0))
    assert harness.scores(make_pod("p"), "TaintToleration") == [300, 3 * 67, 0]
    assert harness.scores(make_pod("p", tolerations=[{"operator": "Exists"}]), "TaintToleration") == [300] * 3


def test_preferred_node_affinity():
    terms = [
        {"weight": weight, "preference": {"matchExpressions": [expression(ZONE, "In", *zones)]}}
        for weight, zones in ((20, "ab"), (10, "a"))
    ]
    harness = EngineHarness(*(make_node(zone, zone=zone) for zone in "abc"))
    assert harness.scores(make_pod("p", affinity={"nodeAffinity": {PREFERRED: terms}}), "NodeAffinity") == [
        200,
        2 * 66,
        0,
    ]
    assert harness.scores(make_pod("p"), "NodeAffinity") is None


def ratio(*points):
    shape = [{"utilization": x, "score": y} for x, y in points]
    return {"type": "RequestedToCapacityRatio", "requestedToCapacityRatio": {"shape": shape}}


def weights(by_name):
    return {"resources": [{"name": name, "weight": weight} for name, weight in by_name.items()]}


# With the pod, node a has 75% of its cpu and 25% of its memory in use, and node b 33.3% and 12.5%.
@pytest.mark.parametrize(
    ("strategy", "scores"),
    [
        ({"type": "LeastAllocated"}, [50, 76]),  # (66 + 87) div 2
        ({"type": "MostAllocated"}, [50, 22]),
        ({"type": "MostAllocated"} | weights({"cpu": 3, "memory": 1}), [62, 27]),
        ({"type": "MostAllocated"} | weights({"cpu": 1, GPU: 9}), [75, 33]),  # the pod wants no GPU
        (ratio((0, 0), (100, 10)), [50, 23]),  # 22.5 rounds up
        (ratio((30, 0), (60, 10)), [100, 10]),  # memory scores 0 and leaves the average
        (ratio((0, 10), (70, 0)), [65, 68]),  # falling lines round toward zero: 100 - 35; (53 + 83) / 2
    ],
)
def test_scoring_strategies(strategy, scores):
    harness = EngineHarness(
        make_node("a", cpu=4, memory="4Gi", resources={GPU: 2}),
        make_node("b", cpu=3, memory="8Gi"),
        make_pod("old", node="a", cpu=2, memory=0),
        profile=with_args(NodeResourcesFit={"scoringStrategy": strategy}),
    )
    assert harness.scores(make_pod("p", cpu=1, memory="1Gi"), FIT) == scores


def test_unnamed_requests_have_defaults_for_fit_and_none_for_balance():
    harness = EngineHarness(
        *(make_node(name, cpu=1, memory="1000Mi") for name in "ab"), make_pod("old", node="a")
    )
    assert harness.scores(make_pod("p"), FIT) == [70, 85]
    assert harness.scores(make_pod("p", cpu=0, memory=0), FIT) == [85, 100]
    assert harness.scores(make_pod("p"), BALANCE) is None
    assert harness.scores(make_pod("p", cpu="500m"), BALANCE) == [75, 75]


def test_pod_level_requests_count_for_fit_only_once_the_pod_is_placed():
    pod_level = {"resources": {"requests": {"cpu": "500m"}}}
    harness = EngineHarness(*(make_node(name, cpu=1, memory="1000Mi") for name in "ab"))
    harness.put(make_pod("old", node="a", **pod_level))
    assert harness.scores(make_pod("p", **pod_level), FIT) == [50, 85]


def test_a_resource_that_a_node_lacks_is_left_out():
    harness = EngineHarness(
        make_node("a", cpu=0, memory=0), make_node("b", memory=0), make_node("c", memory=0, cpu=1)
    )
    assert harness.scores(make_pod("p"), FIT) == [0, 97, 90]
    assert harness.scores(make_pod("p", cpu=1), BALANCE) == [100, 100]


def test_balance_of_three_resources_is_their_standard_deviation():
    harness = EngineHarness(
        make_node("a", cpu=1, memory=8, resources={GPU: 2}),
        make_node("b", cpu=2, memory=2, resources={GPU: 2}),
        profile=with_args(NodeResourcesBalancedAllocation=weights({"cpu": 1, "memory": 1, GPU: 1})),
    )
    # The deviation of 1, 1/8 and 1/2 is 0.358.
    assert harness.scores(make_pod("p", cpu=1, memory=1, requests={GPU: 1}), BALANCE) == [64, 100]


@pytest.mark.parametrize(
    ("images", "score"),
    [
        (["host:5000/app"], 48),  # 100 * (500 - 23) div (1000 - 23)
        (["host:5000/app", "absent"], 24),
        (["host:5000/app:2"], 0),
        (["tiny:1"], 0),
        (["vast:1"], 100),
    ],
)
def test_image_locality(images, score):
    sizes = {"host:5000/app:latest": 1000, "tiny:1": 40, "vast:1": 9000}
    held = [{"names": [name], "sizeBytes": size * 2**20} for name, size in sizes.items()]
    harness = EngineHarness(edited(make_node("a"), status={"images": held}), make_node("b"))
    pod = make_pod("p", containers=[make_container(image=image) for image in images])
    assert harness.scores(pod, "ImageLocality") == [score, 0]


def test_soft_spread_ignores_nodes_without_the_key():
    harness = EngineHarness(
        *(make_node(z, zone=z) for z in "abc"), make_node("x"), *replicas("web", *"aaabx")
    )
    pod = make_pod("p", topologySpreadConstraints=[spread("web", when="ScheduleAnyway", maxSkew=2)])
    # round(count * ln 5 + 1) is 6, 3 and 1.
    assert harness.scores(pod, "PodTopologySpread") == [2 * 16, 2 * 66, 200, 0]


@pytest.mark.parametrize(
    "owner",
    [
        service("web", {"app": "web"}),
        manifest("v1", "ReplicationController", "web", spec={"selector": {"app": "web"}}),
        manifest("apps/v1", "ReplicaSet", "web", spec={"selector": {"matchLabels": {"app": "web"}}}),
        manifest("apps/v1", "StatefulSet", "web", spec={"selector": {"matchLabels": {"app": "web"}}}),
    ],
    ids=lambda owner: owner["kind"],
)
def test_system_spread_defaults(owner):
    reference = {"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": "web", "controller": True}
    pod = make_pod("p", labels={"app": "web"}, metadata={"ownerReferences": [reference]})
    harness = EngineHarness(
        make_node("a", zone="z"), make_node("b", zone="z"), make_node("x"), *replicas("web", "a")
    )
    assert harness.scores(pod, "PodTopologySpread") is None
    harness.put(owner)
    # a: ln 5 + 2 + ln 4 + 4 rounds to 9; b: 2 + ln 4 + 4 to 7; x, which has no zone: 2.
    assert harness.scores(pod, "PodTopologySpread") == [2 * 22, 2 * 44, 200]


def rather(kind, **weight_by_app):
    terms = [{"weight": w, "podAffinityTerm": pod_term(app, HOSTNAME)} for app, w in weight_by_app.items()]
    return {kind: {PREFERRED: terms}}


def test_pod_affinity_divides_before_it_multiplies():
    harness = EngineHarness(*map(make_node, "abc"), *replicas("db", "a"), *replicas("log", "b"))
    pod = make_pod("p", affinity=rather("podAffinity", db=100, log=29))
    assert harness.scores(pod, "InterPodAffinity") == [200, 2 * 28, 0]


@pytest.mark.parametrize(
    ("args", "scores"),
    [
        ({}, [200, 0, 2 * 75]),
        ({"hardPodAffinityWeight": 3}, [200, 0, 2 * 50]),
        ({"hardPodAffinityWeight": 0}, [200, 0, 200]),
        ({"ignorePreferredTermsOfExistingPods": True}, None),
    ],
)
def test_the_terms_of_placed_pods_score_too(args, scores):
    harness = EngineHarness(*map(make_node, "abc"), profile=with_args(InterPodAffinity=args))
    harness.put(make_pod("fond", node="a", affinity=near(pod_term("web"))))
    harness.put(make_pod("shy", node="b", affinity=rather("podAntiAffinity", web=3)))
    assert harness.scores(make_pod("p", labels={"app": "web"}), "InterPodAffinity") == scores


def test_ties_break_at_random_among_the_best():
    harness = EngineHarness(*map(make_node, "abc"), make_node("worse", taints=["k:PreferNoSchedule"]))
    assert {harness.decide(make_pod("p")).node for _ in range(60)} == set("abc")


def test_a_lone_feasible_node_is_not_scored():
    decision = EngineHarness(make_node("a"), make_node("b", pods=0)).decide(make_pod("p"))
    assert (decision.node, score_table(decision)) == ("a", {})
