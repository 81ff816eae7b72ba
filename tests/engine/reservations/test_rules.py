"""Who may use a reservation, and that its upkeep grows no faster than the work. Work is counted in calls."""

import sys

import pytest

from scheduler.engine.time_budget import STEP_SECONDS
from scheduler.plugins.gangs.objects import FinishedMember
from tests.support import make_node
from tests.support.engine import edited, time_for, with_args
from tests.support.engine_cluster import ClusterHarness, running_gang, slots
from tests.support.gangs import LABEL, make_gang, make_group, make_members
from tests.support.quotas import SHARING
from tests.support.team_cluster import gang, job, nodes, quota

SAVING = with_args(Coscheduling={"saveRoomAfterSeconds": 100})


def count_calls(function):
    """Return the number of Python calls and generator resumptions that `function` makes."""
    call_count = 0

    def profile(frame, event, argument):
        nonlocal call_count
        call_count += event == "call"

    sys.setprofile(profile)
    try:
        function()
    finally:
        sys.setprofile(None)
    return call_count


def test_a_replacement_is_not_charged_for_its_teams_starvation_reservation():
    running = *gang("arun", 2, on=["n0", "n1"]), job("b0", 8, node="n2")
    harness = ClusterHarness(*nodes(4), quota("a", 24, 32), quota("b", 8), *running, profile=SHARING | SAVING)
    harness.remove("arun-1")
    harness.put(*gang("anext", 3))
    for seconds in (0, 101, 40):
        harness.settle(seconds)
    assert harness.engine.count_reservations() == {"replacement": 0, "saved": 3}
    harness.put(job("arun-2", 8, labels={LABEL: "arun"}))
    assert harness.settle(1) == {"arun": 1}


@pytest.mark.parametrize("trick", ["raises minMember", "replaces a small member with a large one"])
@pytest.mark.parametrize("has_reservation", [False, True])
def test_a_running_gang_gains_no_precedence_by_growing(trick, has_reservation):
    anchors = running_gang("g", "n0", *["n0"] * (trick != "raises minMember"), cpu=0)
    waiting = make_gang("train", 1, cpu=4, priority=1000, preemptionPolicy="Never")
    harness = ClusterHarness(
        *slots(1), *anchors, *make_members("old", 1, cpu=4, node="n0"), *waiting, profile=SAVING
    )
    harness.settle()
    harness.settle(101 * has_reservation)
    if trick == "raises minMember":
        harness.put(make_group("g", 2))
    else:
        harness.remove("g-1")
    harness.remove("old-0")
    harness.put(*make_members("g", 1, start=5, cpu=4))
    assert harness.settle(1) == {"train": 1}


def test_a_gang_that_has_reached_a_raised_minimum_gets_replacements_up_to_it():
    harness = ClusterHarness(*slots(2), *running_gang("g", "n0", cpu=4))
    harness.put(make_group("g", 2), *make_members("g", 1, start=1, cpu=4))
    assert harness.settle() == {"g": 1}
    harness.remove("g-1")
    assert harness.engine.count_reservations()["replacement"] == 1


def count_calls_to_fail_gang(size):
    harness = ClusterHarness(make_node("n", pods=size), *running_gang("g", *["n"] * size, cpu=0))
    call_count = count_calls(lambda: harness.remove(*list(harness.manifests)))
    assert harness.holds_nothing()
    return call_count


def count_calls_to_list_finished(count):
    harness = ClusterHarness(*slots(1), *running_gang("g", "n0", min_member=10**6))
    members = [FinishedMember(f"default/done-{i}", "default/g", "", True) for i in range(count)]
    return count_calls(lambda: [harness.engine.upsert(member, 0) for member in members])


@pytest.mark.parametrize("measure", [count_calls_to_fail_gang, count_calls_to_list_finished])
def test_ten_times_the_members_cost_at_most_twelve_times_the_calls(measure):
    assert measure(300) <= 12 * measure(30)


def test_a_long_backlog_is_ranked_in_steps_and_not_in_the_tick():
    def count_tick_calls(gang_count):
        harness = ClusterHarness(*slots(1), *make_members("old", 1, cpu=4, node="n0"), profile=SAVING)
        harness.put(*(obj for i in range(gang_count) for obj in make_gang(f"g{i}", 1, cpu=4)))
        harness.settle()
        harness.settle(90)
        call_count = count_calls(lambda: harness.wait(20))
        step_count = 0
        while harness.engine.schedule_one(harness.now, None, time_for(50)):
            step_count += 1
        return call_count, step_count

    (small_calls, small_steps), (large_calls, large_steps) = count_tick_calls(10), count_tick_calls(100)
    assert (large_calls, large_steps > small_steps) == (small_calls, True)


def test_a_costly_failed_attempt_is_paid_in_full_by_its_namespace_alone():
    harness = ClusterHarness(*slots(1), *make_members("old", 1, cpu=4, node="n0"))
    harness.put(*make_gang("costly", 2, cpu=3))
    cost_seconds = 100 * STEP_SECONDS
    assert harness.engine.schedule_one(harness.now, None, lambda: cost_seconds)
    harness.settle()
    others = (edited(obj, metadata={"namespace": "other"}) for obj in make_gang("other", 1, cpu=1))
    harness.put(*others, make_node("n1", cpu=7))
    assert harness.settle(1) == {"other": 1}
    assert not harness.settle(cost_seconds / 0.08 - 2)
    assert harness.settle(2) == {"costly": 2}
