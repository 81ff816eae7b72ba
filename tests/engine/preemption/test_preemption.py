"""Which pods give way, and what happens between the decision and the Binding."""

import pytest

from scheduler.engine.effects import BindPod, ClearNomination, EvictVictims
from tests.support import make_container, make_node, make_pod
from tests.support.engine import (
    GPU,
    TERMINATING,
    ZONE,
    EngineHarness,
    away_from,
    budget,
    edited,
    near,
    pod_term,
    replicas,
    spread,
    with_args,
)

STRICT = with_args(DefaultPreemption={"neverViolateBudgets": True})
WAITING = "preemption: not eligible due to a terminating pod on the nominated node."


def running(name, priority=0, cpu=4, day=1, **fields):
    """On the node named by its first letter."""
    status = day and {"startTime": f"2025-01-{day:02}T00:00:00Z"}
    return make_pod(name, node=name[0], priority=priority, cpu=cpu, status=status, **fields)


def guarded(name, priority=0, cpu=4):
    return running(name, priority, cpu, labels={"app": "guarded"})


def guard(allowed=0, **fields):
    return budget("guard", {"app": "guarded"}, allowed, **fields)


def urgent(name="p", priority=100, cpu=4, **fields):
    return make_pod(name, priority=priority, cpu=cpu, **fields)


def victims(harness, pod):
    preemption = harness.decide(pod).preemption
    return preemption and [victim.name for victim in preemption.victims]


def evicted(effects):
    return [victim.name for each in effects if isinstance(each, EvictVictims) for victim in each.victims]


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        pytest.param([running("a", 100), running("b", 101)], None, id="only lower priorities"),
        pytest.param(
            [running("a", 2), running("b1", 1, 2), running("b2", 1, 2)], ["b1", "b2"], id="top victim"
        ),
        pytest.param(
            [running("a1", 5, 2), running("a2", 4, 2), running("b1", 5, 2), running("b2", 3, 2)],
            ["b1", "b2"],
            id="sum of priorities",
        ),
        pytest.param(
            [running("a1", -5, 2), running("a2", -9, 2), running("b", -5)], ["b"], id="negative sum"
        ),
        pytest.param([running("a1", 0, 2), running("a2", -(2**31), 2, 9), running("b")], ["b"], id="count"),
        pytest.param([running("a", day=2), running("b", day=1)], ["a"], id="latest start"),
        pytest.param([running("a", day=2), running("b", day=None)], ["b"], id="not started"),
        pytest.param([guarded("a"), running("b", 50), guard()], ["b"], id="budget before priority"),
        pytest.param([guarded("a"), running("b", 50), guard(1)], ["a"], id="budget with room"),
        pytest.param(
            [guarded("a1", 0, 2), guarded("a2", 0, 2), running("b", 50), guard(1)], ["b"], id="spent"
        ),
        pytest.param([guarded("a"), running("b", 100), guard()], ["a"], id="budget as a last resort"),
        pytest.param([guarded("a"), running("b", 50), guard(namespace="lab")], ["a"], id="other namespace"),
        pytest.param([guarded("a"), running("b", 50), guard(disruptedPods={"a": ""})], ["a"], id="disrupted"),
        pytest.param([guarded("a"), running("b", 50), budget("all", {}, 0), guard(1)], ["a"], id="empty"),
    ],
)
def test_the_choice_of_node(objects, expected):
    harness = EngineHarness(make_node("a"), make_node("b"), *objects)
    for _ in range(8):  # a tie would break at random
        assert victims(harness, urgent()) == expected


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        ([running("a1", 3, 1), running("a2", 2, 2), running("a3", 1, 1)], ["a2"]),
        ([running("a1", 0, 2, day=2), running("a2", 0, 2, day=1)], ["a1"]),
        ([guarded("a1", 0, 2), running("a2", 50, 2), guard()], ["a2"]),
    ],
)
def test_pods_that_can_stay_are_spared(objects, expected):
    assert victims(EngineHarness(make_node("a"), *objects), urgent(cpu=2)) == expected


def test_preemption_can_resolve_anti_affinity_and_skew():
    harness = EngineHarness(make_node("a", zone="a"), running("a1", cpu=1), *replicas("web", "a"))
    assert victims(harness, urgent(cpu=1, affinity=away_from(pod_term("web", ZONE)))) == ["web-0"]
    harness.put(make_node("b", zone="b", pods=0))
    pod = urgent(cpu=1, labels={"app": "web"}, topologySpreadConstraints=[spread("web")])
    assert victims(harness, pod) == ["web-0"]


def test_evicting_a_pod_does_not_free_a_resource_that_no_node_offers_any_more():
    # The port is the first failure, so that the node looks worth trying.
    containers = [make_container(requests={GPU: 1}, ports=[{"containerPort": 80, "hostPort": 80}])]
    harness = EngineHarness(make_node("a"), running("a", containers=containers))
    assert victims(harness, urgent(containers=containers)) is None
    harness.put(make_node("a", resources={GPU: 1}))
    assert victims(harness, urgent(containers=containers)) == ["a"]


def test_the_message_says_why_each_node_is_no_candidate():
    harness = EngineHarness(
        *map(make_node, "abc"), make_node("small", cpu=1), running("a", 100), guarded("b")
    )
    harness.put(running("c1", 0, 2), guarded("c2", 100, 2))
    assert harness.decide(urgent(affinity=near(pod_term("guarded")))).message.partition("preemption: ")[
        2
    ] == (
        "0/4 nodes are available: 1 Insufficient cpu, 1 No preemption victims found for incoming pod, "
        "1 Preemption is not helpful for scheduling, 1 node(s) didn't match pod affinity rules."
    )


def test_a_pod_that_never_preempts():
    decision = EngineHarness(make_node("a"), running("a")).decide(urgent(preemptionPolicy="Never"))
    assert decision.message.endswith("cpu. preemption: not eligible due to preemptionPolicy=Never.")
    assert decision.preemption is None


def test_the_search_goes_on_until_a_candidate_breaks_no_budget():
    few = with_args(DefaultPreemption={"minCandidateNodesAbsolute": 1, "minCandidateNodesPercentage": 0})
    harness = EngineHarness(
        *map(make_node, "abcdefgh"), *map(guarded, "abcdefg"), running("h", 50), guard(), profile=few
    )
    assert [victims(harness, urgent()) for _ in range(10)] == [["h"]] * 10


def preempting(*others, pod=None, **options):
    """A bench on which p has just asked for the pod on node a to be evicted."""
    victim = running("a")
    harness = EngineHarness(make_node("a"), victim, *others, pod or urgent(), **options)
    report, eviction = harness.run()
    assert (report.message.endswith("Insufficient cpu."), report.nominated_node) == (True, "a")
    assert (eviction.node, evicted([eviction])) == ("a", ["a"])
    return harness, victim, eviction


def test_a_nomination_holds_room_against_all_but_higher_priorities():
    harness, victim, _ = preempting()
    harness.delete(victim)
    assert [harness.feasible(urgent("other", priority)) for priority in (99, 100, 101)] == [[], [], ["a"]]
    harness.put(urgent("equal"))
    # The preemptor skips its backoff once its last victim is gone.
    assert harness.outcomes()[:2] == [("p", "a"), ("equal", None)]


def test_the_nominated_node_is_taken_unscored():
    harness, victim, _ = preempting()
    harness.delete(victim)
    harness.put(make_node("roomier", cpu=64))
    assert harness.outcomes() == [("p", "a")]


def test_a_nominee_can_repel_a_pod_but_not_attract_one():
    nominee = make_pod("db", labels={"app": "db"}, status={"nominatedNodeName": "a"})
    harness = EngineHarness(make_node("a"), make_node("b"), nominee)
    assert harness.feasible(make_pod("p", affinity=away_from(pod_term("db")))) == ["b"]
    assert harness.feasible(make_pod("p", affinity=near(pod_term("db")))) == []


def test_a_nominees_anti_affinity_counts_only_if_the_filter_runs_anyway():
    nominee = make_pod("db", affinity=away_from(pod_term("web")), status={"nominatedNodeName": "a"})
    harness, pod = EngineHarness(*map(make_node, "abc"), nominee), make_pod("p", labels={"app": "web"})
    assert harness.feasible(pod) == ["a", "b", "c"]
    harness.put(make_pod("placed", node="b", affinity=away_from(pod_term("web"))))
    assert harness.feasible(pod) == ["c"]


def test_a_pod_does_not_preempt_again_while_its_victim_lingers():
    harness, _, _ = preempting()
    harness.put(make_node("b"), running("b", -1))
    [report] = harness.run()
    assert (report.message.endswith(WAITING), report.nominated_node) == (True, "a")


def test_a_restarted_scheduler_keeps_waiting_for_the_victim():
    condition = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}
    victim = edited(running("a"), metadata=TERMINATING, status={"conditions": [condition]})
    harness = EngineHarness(make_node("a"), victim, urgent(status={"nominatedNodeName": "a"}))
    [report] = harness.run()
    assert report.message.endswith(WAITING)
    harness.delete(victim)
    assert harness.outcomes() == [("p", "a")]


def test_a_nomination_to_a_node_that_no_longer_suits_is_dropped():
    harness, _, _ = preempting()
    harness.put(make_node("a", cpu=1))
    [report] = harness.run()
    assert report.nominated_node == ""


def test_a_stale_status_does_not_undo_a_nomination_and_deleting_the_pod_does():
    pod = urgent()
    harness, victim, _ = preempting(pod=pod)
    harness.put(edited(pod, metadata={"resourceVersion": "2"}))
    harness.delete(victim)
    assert harness.feasible(urgent("other")) == []
    harness.delete(pod)
    assert harness.feasible(urgent("other")) == ["a"]


def test_a_higher_priority_takes_over_the_nomination_and_evicts_nobody_twice():
    harness, victim, _ = preempting()
    harness.put(urgent("boss", 200))
    effects = harness.run()
    assert [effect.pod.name for effect in effects if isinstance(effect, ClearNomination)] == ["p"]
    assert evicted(effects) == []
    harness.delete(victim)
    assert [effect.pod.name for effect in harness.run() if isinstance(effect, BindPod)] == ["boss"]


def test_a_failed_eviction_is_tried_again_after_a_backoff():
    harness, _, eviction = preempting()
    harness.engine.eviction_failed(eviction.pod.uid, eviction.victims, "forbidden", harness.now)
    [report] = harness.run()
    assert (report.reason, report.message, report.nominated_node) == ("SchedulerError", "forbidden", "a")
    harness.wait(1)
    assert evicted(harness.run()) == ["a"]


def test_a_failed_eviction_does_not_strand_another_pod_that_counted_on_it():
    first = urgent(cpu=2)
    harness, _, eviction = preempting(pod=first)
    harness.put(urgent("second", cpu=2))
    [report] = harness.run()
    assert report.nominated_node == "a"
    harness.delete(first)
    harness.run()
    harness.engine.eviction_failed(eviction.pod.uid, eviction.victims, "timeout", harness.now)
    harness.wait(10)
    assert evicted(harness.run()) == ["a"]


def test_never_violate_budgets_waits_for_the_budget():
    harness = EngineHarness(make_node("a"), guarded("a"), guard(), urgent(), profile=STRICT)
    [report] = harness.run()
    assert report.message.endswith("1 Preemption would violate a PodDisruptionBudget.")
    harness.put(guard(1))
    _, eviction = harness.run()
    assert (evicted([eviction]), eviction.by_eviction) == (["a"], True)


def test_never_violate_budgets_counts_evictions_under_way():
    harness = EngineHarness(
        *map(make_node, "ab"), *map(guarded, "ab"), guard(1), urgent(), urgent("q"), profile=STRICT
    )
    assert len(evicted(harness.run())) == 1


def test_never_violate_budgets_passes_over_a_pod_with_two_budgets():
    budgets = guard(5), budget("second", {"app": "guarded"}, 5)
    harness = EngineHarness(*map(make_node, "ab"), guarded("a"), running("b", 50), *budgets, profile=STRICT)
    assert victims(harness, urgent()) == ["b"]


def test_never_violate_budgets_needs_no_budget_for_a_pod_that_is_leaving():
    leaving = edited(guarded("a"), metadata=TERMINATING)
    harness = EngineHarness(*map(make_node, "ab"), leaving, running("b", 50), guard(), profile=STRICT)
    harness.put(urgent(status={"nominatedNodeName": "a"}))
    [report] = harness.run()
    assert report.message.endswith(WAITING)
    harness = EngineHarness(make_node("a"), leaving, guard(), profile=STRICT)
    assert victims(harness, urgent()) == ["a"]
