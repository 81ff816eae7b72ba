"""Victims and other terminating pods: for how long they are waited for, and gang evictions that stop."""

from datetime import UTC, datetime

import pytest

from scheduler.engine.effects import ClearGangEvictionMark, FinishEviction
from scheduler.engine.evictions import MAX_TERMINATION_WAIT_SECONDS, OVERDUE_SECONDS
from scheduler.model.gangs import GANG_EVICTION_CONDITION
from tests.support import make_node, make_pod
from tests.support.engine import edited
from tests.support.engine_cluster import ClusterHarness, running_gang, slots
from tests.support.gangs import make_gang
from tests.support.quotas import SHARING
from tests.support.team_cluster import job, nodes, quota

PREEMPTED = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}
# What is left once the disruption controller has reset DisruptionTarget.
RESET_MARKS = [
    {"type": "DisruptionTarget", "status": "False"},
    {"type": GANG_EVICTION_CONDITION, "status": "True"},
]


def create_world(*objects, **options):
    """The wall clock equals the engine's."""
    harness = ClusterHarness(**options)
    harness.engine.set_wall_clock(0, 0)
    harness.put(*objects)
    return harness


def terminate(pod, deadline, *conditions):
    metadata = {"deletionTimestamp": datetime.fromtimestamp(deadline, UTC).isoformat()}
    return edited(pod, metadata=metadata, status={"conditions": list(conditions)})


def start_preemption(form):
    """Return the world, and the name of the one victim, which is terminating with 30 s of grace."""
    preemptor = (
        make_gang("high", 1, cpu=4, priority=9) if form == "gang" else [make_pod("high", cpu=4, priority=9)]
    )
    harness = create_world(*slots(2), *(make_pod(f"n{i}", cpu=4, node=f"n{i}") for i in range(2)), *preemptor)
    harness.settle()
    victim = harness.evicted.pop()
    harness.put(terminate(harness.manifests[victim], 30, PREEMPTED))
    return harness, victim


@pytest.mark.parametrize("form", ["pod", "gang"])
def test_a_preemptor_moves_on_when_its_victims_node_becomes_unreachable(form):
    harness, victim = start_preemption(form)
    harness.settle(10)
    harness.put(make_node(victim, taints=["node.kubernetes.io/unreachable:NoSchedule"]))
    harness.settle(2)
    assert len(harness.finish_evictions()) == 1
    assert harness.settle(2) == {"high": 1}


@pytest.mark.parametrize("form", ["pod", "gang"])
def test_a_preemptor_stops_waiting_for_a_victim_that_is_past_its_grace_period(form):
    harness, victim = start_preemption(form)
    harness.settle(30 + OVERDUE_SECONDS - 1)
    assert not harness.evicted
    harness.settle(2)
    harness.settle(2)
    assert harness.finish_evictions() == list({"n0", "n1"} - {victim})
    assert harness.settle(2) == {"high": 1}


@pytest.mark.parametrize(("deadline", "expected"), [(MAX_TERMINATION_WAIT_SECONDS, []), (10**7, ["b1"])])
def test_entitled_work_waits_for_a_terminating_pod_only_if_that_ends_soon(deadline, expected):
    running = terminate(job("c0", 8, node="n0"), deadline), job("b1", 8, node="n1")
    quotas = quota("a", 16), quota("b", 0), quota("c", 0)
    harness = create_world(*nodes(2), *quotas, *running, job("a0", 8), profile=SHARING)
    harness.settle()
    assert harness.evicted == expected


def test_a_pod_past_its_grace_period_does_not_count_against_max():
    stuck = terminate(job("a0", 8, node="n0"), 30)
    harness = create_world(*nodes(2), quota("a", 8, 8), stuck, job("a1", 8), job("a2", 8), profile=SHARING)
    assert not harness.settle()
    assert not harness.settle(30 + OVERDUE_SECONDS - 1)
    assert harness.settle(2) == {"a1": 1}
    assert not harness.settle(400)


def create_marked_gang(min_member):
    group, *members = running_gang("g", "n0", "n1", min_member=min_member)
    return create_world(
        *slots(2), group, *(edited(pod, status={"conditions": RESET_MARKS}) for pod in members)
    )


def test_a_half_finished_gang_eviction_is_finished_after_disruption_target_was_reset():
    harness = create_marked_gang(min_member=3)
    harness.settle(1)
    harness.settle(600)
    assert [(type(each), len(each.victims)) for each in harness.effects if hasattr(each, "victims")] == [
        (FinishEviction, 2)
    ]
    assert not any(isinstance(each, ClearGangEvictionMark) for each in harness.effects)


def test_the_marks_of_an_eviction_that_never_began_are_cleared():
    harness = create_marked_gang(min_member=2)
    harness.settle(100)
    assert not harness.effects
    harness.settle(30)
    assert [type(each) for each in harness.effects] == [ClearGangEvictionMark] * 2
