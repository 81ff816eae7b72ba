"""Waiting pods are woken precisely, share their verdicts, and get a bounded share of the time."""

import math
from collections import Counter

import pytest

from scheduler.engine.effects import BindPod, EvictVictims, ReportFailure
from scheduler.engine.requeue import evaluator, hints
from scheduler.framework.failure import NoRemedy
from scheduler.framework.interface import Reject
from tests.engine.history import History
from tests.support import make_node, make_pod
from tests.support.engine import (
    GPU,
    ZONE,
    EngineHarness,
    away_from,
    budget,
    built_in,
    edited,
    pod_term,
    time_for,
    with_args,
)
from tests.support.engine_cluster import ClusterHarness, slots
from tests.support.gangs import make_gang, make_group, make_members
from tests.support.storage import bound_pair, mounts

STRICT = with_args(DefaultPreemption={"neverViolateBudgets": True})


@pytest.fixture
def probed(monkeypatch):
    """The name of the pod of each probe."""
    names, could_help = [], hints.QueueingHints.could_help

    def spy(self, equivalence_class, *rest):
        names.append(equivalence_class.first.pod.name)
        return could_help(self, equivalence_class, *rest)

    monkeypatch.setattr(hints.QueueingHints, "could_help", spy)
    return names


def end_a_pod(harness, node="n0"):
    pod = make_pod("brief", node=node, priority=999)
    harness.put(pod)
    harness.delete(pod)


@pytest.mark.parametrize("seed", range(12))
def test_no_pod_that_fits_or_could_preempt_is_left_waiting(seed, monkeypatch):
    monkeypatch.setattr(evaluator, "_MAX_UNSCHEDULABLE_SECONDS", math.inf)
    history = History(seed, 3 + seed % 4)
    for name in history.node_names:
        history.add_node(name)
        history.add_pod()
    waited = 0
    for _ in range(40):
        for _ in range(4):
            history.step()
        for _ in range(2):
            history.now += 11
            history.engine.tick(history.now)
            while history.schedule():
                pass
        for pod in history.pending():
            verdict = history.expected(pod)
            assert not verdict.feasible, pod["metadata"]["name"]
            assert not verdict.preemption or pod["status"].get("nominatedNodeName"), pod["metadata"]["name"]
            waited += 1
    assert waited > 10


def test_like_pods_share_one_probe_and_only_as_many_are_tried_as_fit(probed):
    running = [make_pod(f"running-{i}", cpu=2, node="n0") for i in range(2)]
    harness = EngineHarness(*slots(1), *running, *(make_pod(f"p{i}", cpu=2) for i in range(50)))
    assert len(harness.run()) == 50
    end_a_pod(harness)
    assert (harness.outcomes(), probed) == ([], ["p0"])
    harness.delete(running[0])
    assert (harness.outcomes(), probed) == ([("p0", "n0")], ["p0", "p0", "p1"])


def test_the_waiting_pod_of_highest_priority_gets_the_room_before_a_new_one():
    running = make_pod("running", cpu=4, node="n0", priority=9)
    harness = EngineHarness(*slots(1), running, *(make_pod(f"p{i}", cpu=4, priority=i) for i in (1, 3, 2)))
    harness.run()
    harness.wait(11)
    harness.delete(running)
    harness.put(make_pod("new", cpu=4))
    assert harness.outcomes()[0] == ("p3", "n0")


def test_a_change_is_judged_on_the_node_that_changed():
    seen = []

    def spy(attempt, diagnosis, rule):
        seen.append(int(diagnosis.resolvable.sum()))
        return NoRemedy("")

    full = [make_pod(f"full-{i}", cpu=4, node=f"n{i}", labels={"app": "a"}) for i in range(20)]
    plugin = built_in(post_filter=spy)
    profile = STRICT | {"plugins": {"multiPoint": {"enabled": [{"name": "Test"}]}}}
    harness = EngineHarness(
        *slots(20),
        *full,
        budget("a", {"app": "a"}, 0),
        make_pod("p", cpu=4, priority=9),
        plugins=[plugin],
        profile=profile,
    )
    assert harness.outcomes() == [("p", None)]
    for node in ("n0", "n1", "n2"):
        end_a_pod(harness, node)
        assert harness.outcomes() == []
    assert seen == [20, 20, 1, 1]
    harness.put(budget("a", {"app": "a"}, 1))
    assert [type(effect) for effect in harness.run()] == [ReportFailure, EvictVictims]


def test_a_pod_that_leaves_one_node_can_open_another():
    nodes = make_node("n0", zone="a", cpu=0), make_node("n1", zone="a")
    repels = make_pod("repels", node="n0", affinity=away_from(pod_term("web", ZONE)))
    harness = EngineHarness(*nodes, repels, make_pod("p", cpu=1, labels={"app": "web"}))
    harness.run()
    end_a_pod(harness)
    assert harness.outcomes() == []
    harness.delete(repels)
    assert harness.outcomes() == [("p", "n1")]


def test_a_pod_whose_reason_changes_says_so_and_waits_for_the_new_one():
    running = make_pod("running", cpu=4, node="n0")
    harness = ClusterHarness(*slots(1), running, make_pod("p", cpu=1, volumes=mounts("data")))
    harness.settle()
    assert '"data" not found' in harness.why["p"]
    harness.put(*bound_pair("data"))
    assert (harness.settle(11), "Insufficient cpu" in harness.why["p"]) == ({}, True)
    harness.remove("running")
    assert harness.settle(11) == {"p": 1}


def test_a_gang_is_not_tried_again_while_there_is_too_little_room():
    nodes = [make_node(f"n{i}", resources={GPU: 1}) for i in range(3)]
    members = [
        make_members("g", 1, start=i, requests={GPU: 1}, labels={"index": str(i)}, priority=9)[0]
        for i in range(4)
    ]
    harness = ClusterHarness(*nodes, make_pod("low", cpu=1, node="n0"), make_group("g", 4), *members)
    for _ in range(5):
        assert not harness.settle(11)
        end_a_pod(harness)
    assert harness.engine.gang_attempts["unschedulable"] == 1
    harness.put(make_node("n3", resources={GPU: 1}))
    assert harness.settle() == {"g": 4}


def test_news_of_one_pod_group_wakes_no_other_gang(probed):
    harness = ClusterHarness(
        *slots(1), *(obj for name in "abc" for obj in (make_group(name, 3), *make_members(name, 2)))
    )
    harness.settle()
    harness.effects.clear()
    end_a_pod(harness)
    harness.put(make_group("other", 1), make_group("b", 2))
    assert (harness.settle(11), probed) == ({"b": 2}, [])
    assert {type(effect) for effect in harness.effects} == {BindPod}


class Timed(EngineHarness):
    """Its clock moves with the cost of each step, and one pod ends each second."""

    def __init__(self, *objects, plugins, **options):
        self.busy, self.bound, self.cost = Counter(), {}, 0
        super().__init__(*objects, plugins=plugins, **options)

    def spend(self, pod, seconds):
        self.cost += seconds
        self.busy[pod.namespace] += seconds

    def run_for(self, seconds):
        end, second = self.now + seconds, math.floor(self.now)
        while self.now < end:
            if self.now >= second:
                end_a_pod(self)
                second += 1
            self.cost = 0.0001
            busy = self.engine.schedule_one(self.now, None, lambda: self.cost)
            self.bound |= {e.pod.name: self.now for e in self.engine.take_effects() if isinstance(e, BindPod)}
            self.wait(self.cost if busy else 0.1)


@pytest.mark.parametrize("fault", ["refused", "error"])
def test_hopeless_retries_get_a_bounded_share_whatever_their_priority(fault):
    def reserve(pod, node, cluster):
        if pod.namespace == "hopeless":
            harness.spend(pod, 0.05)
            return Reject("never") if fault == "refused" else 1 / 0
        return None

    hopeless = [
        make_pod(f"h{i}", namespace="hopeless", priority=100, labels={"i": str(i)}) for i in range(100)
    ]
    harness = Timed(*slots(1), *hopeless, plugins=[built_in(reserve=reserve)])
    harness.run_for(10)
    harness.busy.clear()
    harness.run_for(100)
    assert 2 < harness.busy["hopeless"] < 10


def test_one_namespaces_costly_reviews_do_not_hold_up_anothers():
    def pre_filter(pod, cluster):
        harness.spend(pod, 0.05 if pod.namespace == "costly" else 0)

    costly = [
        make_pod(f"c{i}", cpu=9, namespace="costly", priority=100, labels={"i": str(i)}) for i in range(100)
    ]
    running = make_pod("running", cpu=4, node="n0", priority=100)
    plugin = built_in(pre_filter=pre_filter, filter=lambda *_: [])
    harness = Timed(*slots(1), running, *costly, make_pod("p", cpu=1), plugins=[plugin])
    harness.run_for(20)
    harness.delete(running)
    harness.run_for(2)
    assert list(harness.bound) == ["p"]


def test_a_long_plan_takes_turns_with_other_pods_and_a_short_one_does_not():
    def bound_first(seconds_per_member):
        def pre_filter(pod, cluster):
            harness.spend(pod, seconds_per_member if pod.priority else 0)

        plugin = built_in(pre_filter=pre_filter, filter=lambda *_: [])
        harness = Timed(
            *slots(30), *make_gang("g", 100, priority=9), make_pod("solo", cpu=1), plugins=[plugin]
        )
        harness.run_for(10)
        assert len(harness.bound) == 101
        return min(harness.bound, key=harness.bound.get), harness.bound["solo"] < 0.5

    assert bound_first(0.001) == ("g-0", True)
    assert bound_first(0.05) == ("solo", True)


def test_a_victim_that_the_api_server_refuses_gives_way_to_a_dearer_one():
    lows = [make_pod(f"low-{i}", cpu=4, node=f"n{i}", priority=i) for i in range(2)]
    harness = ClusterHarness(*slots(2), *lows, make_pod("p", cpu=4, priority=9))
    for _ in range(3):
        harness.settle(11)
        eviction = [effect for effect in harness.effects if isinstance(effect, EvictVictims)][-1]
        harness.engine.eviction_failed(
            eviction.pod.uid, eviction.victims, "no", harness.now, refused=eviction.victims[0].uid
        )
    assert harness.evicted == ["low-0", "low-1", "low-0"]
    harness.wait(300)
    assert not harness.cluster.unevictable


@pytest.mark.parametrize("labels", [{}, {"app": "a"}])
@pytest.mark.parametrize(("profile", "victim"), [(STRICT, "dearer"), (None, "protected")])
def test_an_empty_budget_selector_counts_only_for_the_eviction_api(labels, profile, victim):
    protected = make_pod("protected", cpu=4, node="n0", labels=labels)
    dearer = make_pod("dearer", cpu=4, node="n1", namespace="other", priority=1)
    everything = edited(budget("all", {}, 0), spec={"selector": {}})
    harness = ClusterHarness(
        *slots(2), protected, dearer, everything, make_pod("p", cpu=4, priority=9), profile=profile
    )
    assert (harness.settle(), harness.evicted) == ({}, [victim])


def test_a_victim_that_is_relabelled_out_of_its_budget_wakes_the_preemptor():
    low = make_pod("low", cpu=4, node="n0", labels={"app": "a"})
    harness = ClusterHarness(
        *slots(1), low, budget("a", {"app": "a"}, 0), make_pod("p", cpu=4, priority=9), profile=STRICT
    )
    assert (harness.settle(), harness.evicted) == ({}, [])
    harness.put(edited(low, metadata={"labels": {"app": "b"}}))
    assert (harness.settle(11), harness.evicted) == ({}, ["low"])


def test_a_waiting_pod_that_another_writer_nominates_leaves_its_cohort():
    running, first, second = make_pod("running", cpu=4, node="n0"), make_pod("a", cpu=4), make_pod("b", cpu=4)
    harness = ClusterHarness(*slots(1), running, first, second)
    harness.settle()
    harness.put(edited(second, status={"nominatedNodeName": "n0"}))
    harness.remove("running")
    assert harness.settle(11) == {"b": 1}


def test_room_that_a_failed_trial_held_goes_to_a_pod_that_was_probed_meanwhile():
    running = make_pod("running", cpu=4, node="n0")
    harness = ClusterHarness(*slots(1), running, make_pod("p", cpu=4))
    harness.settle()
    harness.wait(11)
    # Only the last member cannot fit, so the others hold room until the trial's end.
    members = [*make_members("g", 30, cpu="100m"), *make_members("g", 1, start=30, nodeSelector={"no": "no"})]
    harness.put(make_node("n1", cpu=1), make_group("g", 31), *members)
    harness.engine.schedule_one(harness.now)
    harness.engine.schedule_one(harness.now, None, time_for(1))
    harness.remove("running")
    harness.put(make_node("n0", cpu=4, labels={"new": "label"}))
    for _ in range(200):
        harness.wait(0.05)
        harness.engine.schedule_one(harness.now, None, time_for(1))
    assert harness.settle(11) == {"p": 1}
