"""Checks of the harness itself: that it is repeatable, that it notices a difference, and what it covers."""

from dataclasses import replace

import pytest

from tests.differential.oracle import Judged, play
from tests.differential.profiles import PACKING, PROFILES, configuration
from tests.differential.scenario import generate
from tests.differential.verdict import Verdict, differences


def verdicts_of(cluster, seed, decisions, profiles=PROFILES):
    history = play(cluster, generate(seed, decisions), configuration(profiles))
    return [event.verdict for event in history if isinstance(event, Judged)]


@pytest.fixture(scope="module")
def verdicts(shared_cluster):
    """kube-scheduler's. Cluster 9 is the first to refuse a pod for other pods' anti-affinity."""
    return [verdict for seed in (1, 2, 3, 9) for verdict in verdicts_of(shared_cluster, seed, 50)]


def test_kube_scheduler_agrees_with_itself(shared_cluster, verdicts):
    again = verdicts_of(shared_cluster, 1, 50)
    assert list(map(differences, verdicts[:50], again, strict=True)) == [[]] * 50


def test_a_bin_packing_kube_scheduler_is_told_apart(shared_cluster, verdicts):
    packing = [PACKING | {"schedulerName": profile["schedulerName"]} for profile in PROFILES]
    packed = verdicts_of(shared_cluster, 1, 30, packing)
    lines = [line for found in map(differences, verdicts[:30], packed, strict=True) for line in found]
    assert any(line.startswith("NodeResourcesFit on") for line in lines)
    assert any(line.startswith("winner") for line in lines)


def test_most_probes_have_a_choice_and_some_are_refused(verdicts):
    assert sum(len(verdict.feasible) > 1 for verdict in verdicts) > 0.6 * len(verdicts)
    assert 0.1 < sum(verdict.winner is None for verdict in verdicts) / len(verdicts) < 0.3


def test_every_plugin_tells_nodes_apart(verdicts):
    tables = [table for verdict in verdicts for table in verdict.scores.items()]
    assert {plugin for plugin, by_node in tables if len(set(by_node.values())) > 1} == {
        "ImageLocality",
        "InterPodAffinity",
        "NodeAffinity",
        "NodeResourcesBalancedAllocation",
        "NodeResourcesFit",
        "PodTopologySpread",
        "TaintToleration",
    }


@pytest.mark.parametrize(
    "reason",
    [
        "were unschedulable",
        "untolerated taint",
        "Pod's node affinity/selector",
        "free ports",
        "Too many pods",
        "Insufficient cpu",
        "Insufficient memory",
        "Insufficient nvidia.com/gpu",
        "topology spread constraints",
        "match pod affinity rules",
        "match pod anti-affinity rules",
        "existing pods anti-affinity rules",
    ],
)
def test_refusals_cover_the_filters(verdicts, reason):
    assert any(reason in verdict.refusal for verdict in verdicts if verdict.refusal)


def test_storage_and_preemption_are_covered(shared_cluster):
    def judged(seed, **kinds):
        history = play(shared_cluster, generate(seed, 70, **kinds), configuration(PROFILES))
        return [event.verdict for event in history if isinstance(event, Judged)]

    preempting = judged(3, preemption=True)
    assert sum(bool(verdict.victims) for verdict in preempting) > 10
    assert any(len(verdict.victims) > 1 for verdict in preempting)
    assert any("preemptionPolicy=Never" in (verdict.preemption or "") for verdict in preempting)
    refusals = " ".join(verdict.refusal or "" for verdict in judged(4, volumes=True, preemption=True))
    reasons = [
        "no available disk",
        "ReadWriteOncePod",
        "max volume count",
        "PersistentVolume's node affinity",
        "available persistent volumes",
        "enough free storage",
        "volume zone",
    ]
    assert [reason for reason in reasons if reason not in refusals] == []


PLACED = Verdict("a", frozenset("abc"), {"Fit": {"a": 9, "b": 9, "c": 1}})
REFUSED = Verdict.refused("0/1 nodes are available: 1 Too many pods. preemption: no victims.")


@pytest.mark.parametrize(
    ("expected", "changes", "rows"),
    [
        (PLACED, {"winner": "b"}, []),
        (PLACED, {"winner": "c"}, ["winner"]),
        (PLACED, {"feasible": frozenset("ab")}, ["c is feasible"]),
        (PLACED, {"scores": {"Fit": {"a": 9, "b": 9, "c": 2}}}, ["Fit on c"]),
        (PLACED, {"scores": PLACED.scores | {"Extra": {"a": 0}}}, ["Extra on a"]),
        (REFUSED, {"refusal": "0/1 nodes are available: 1 Insufficient cpu."}, ["refusal"]),
        (REFUSED, {"preemption": None}, ["preemption"]),
        (REFUSED, {"nominated": "a", "victims": frozenset("v")}, ["nominated", "victims"]),
    ],
)
def test_each_kind_of_difference_is_reported(expected, changes, rows):
    assert [line.partition(":")[0] for line in differences(expected, replace(expected, **changes))] == rows
