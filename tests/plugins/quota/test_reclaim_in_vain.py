"""Reclaim evicts nothing in vain, and waits for nothing in vain."""

from itertools import pairwise

import pytest

from tests.support import make_node
from tests.support.engine import GPU, TERMINATING, ZONE, away_from, pod_term
from tests.support.team_cluster import QuotaHarness, job, nodes, quota

APP = {"app": "x"}


def away():
    return away_from(pod_term("x", ZONE, namespaceSelector={}))


@pytest.mark.parametrize(
    ("owner", "borrower"),
    [({"affinity": away()}, {"labels": APP}), ({"labels": APP}, {"affinity": away()})],
)
def test_a_victims_replacement_cannot_come_back_elsewhere_in_the_zone(owner, borrower):
    zone = [make_node(f"n{i}", resources={GPU: 8}, labels={ZONE: "z"}) for i in range(2)]
    teams = quota("a", 0), quota("b", 8)
    harness = QuotaHarness(*zone, *teams, job("a0", 8, node="n0", **borrower), job("b0", 8, **owner))
    harness.settle()
    assert harness.begin_evictions() == ["a0"]
    harness.put(job("a1", 8, **borrower))
    harness.settle(1)
    harness.finish_evictions()
    assert (harness.settle(11), harness.evicted) == ({"b0": 1}, [])


def test_the_room_stays_held_while_the_binding_is_refused():
    harness = QuotaHarness(*nodes(1), quota("a", 0), quota("b", 8), job("a0", 8, node="n0"), job("b0", 8))
    harness.settle()
    assert harness.finish_evictions() == ["a0"]
    harness.put(job("a1", 8))
    for _ in range(5):
        assert "a1" not in harness.settle(11, refusing=["b0"])
    assert (harness.settle(11), harness.evicted) == ({"b0": 1}, [])


def test_a_pod_whose_room_is_taken_again_and_again_pauses_ever_longer():
    harness = QuotaHarness(*nodes(1), quota("a", 0), quota("b", 8), job("a0", 8, node="n0"), job("b0", 8))
    evicted_at = []
    while harness.now < 3000:
        harness.settle(10)
        if harness.evicted:
            evicted_at.append(harness.now)
            harness.finish_evictions()
            # As another scheduler would, which ignores held room.
            harness.put(job(f"a{len(evicted_at)}", 8, node="n0"))
    gaps = [later - earlier for earlier, later in pairwise(evicted_at)]
    assert len(gaps) == 4
    assert gaps[0] < 60
    assert all(gap >= least for gap, least in zip(gaps[1:], (300, 600, 1200), strict=True))
    assert "it has reclaimed room more than once in vain" in harness.why["b0"]


def test_a_nominee_does_not_wait_for_a_terminating_pod_that_would_not_make_room():
    nominee = job("b0", 8) | {"status": {"nominatedNodeName": "n0"}}
    bystander = job("x0", 0, cpu=1, node="n0", metadata=TERMINATING)
    harness = QuotaHarness(
        *nodes(1), quota("a", 0), quota("b", 8), job("a0", 8, node="n0"), bystander, nominee
    )
    harness.settle()
    assert harness.evicted == ["a0"]


def test_a_gated_pods_nomination_holds_no_room_against_a_higher_priority():
    gated = job("a0", 8, schedulingGates=[{"name": "example.com/g"}])
    gated["status"] = {"nominatedNodeName": "n0"}
    harness = QuotaHarness(*nodes(1), quota("a", 0), quota("b", 8), gated, job("b0", 8, priority=9))
    assert harness.order() == ["b0"]


@pytest.mark.parametrize(("least", "evicted"), [(1, []), (0, ["a-small"])])
def test_a_borrower_cannot_take_over_room_for_which_another_team_went_below_its_min(least, evicted):
    """Team b's replacement would reclaim from a-large, a-small's from team b, and so on."""
    harness = QuotaHarness(
        *nodes(1), quota("a", 4), quota("b", least), job("b0", 8, node="n0"), job("a-small", 4)
    )
    harness.settle()
    assert (harness.finish_evictions(), harness.order()) == (["b0"], ["a-small"])
    harness.put(job("a-large", 8, priority=5))
    harness.settle()
    assert harness.evicted == evicted
