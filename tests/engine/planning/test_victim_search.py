"""The victim search that a large gang's members share: what it chooses, and how its work grows."""

import random
from collections import Counter

import numpy as np
import pytest

from scheduler.cache.cluster_index import ClusterIndex
from scheduler.engine.planning import victim_search
from scheduler.framework.interface import Rejection
from scheduler.framework.spec import Scope
from scheduler.plugins.quota.quota_index import QuotaIndex
from tests.support import make_node
from tests.support.device_cluster import gpu_nodes
from tests.support.devices import choice, claiming, make_resource_claim
from tests.support.engine import (
    GPU,
    ZONE,
    away_from,
    budget,
    built_in,
    edited,
    near,
    pod_term,
    time_for,
    with_args,
)
from tests.support.team_cluster import QuotaHarness, gang, job, nodes, quota

DEVICES = "gpu.deviceclass.resource.k8s.io/devices"
SIZE = victim_search._MIN_MEMBERS_PER_SHAPE


def fill_nodes(team, node_numbers, gpus=1, **fields):
    """Return pods named TEAM+NODE-INDEX that use all 8 GPUs of each node."""
    return [
        job(f"{team}{number}-{i}", gpus, node=f"n{number}", **fields)
        for number in node_numbers
        for i in range(8 // gpus)
    ]


def run_with_pauses(harness, until=lambda: False):
    """Run steps of a few members each. Return whether `until` became true."""
    while (
        not until()
        and not harness.engine.is_idle
        and harness.engine.schedule_one(harness.now, None, time_for(3))
    ):
        pass
    harness.note(harness.engine.take_effects())
    return until()


def count_victims_by_team(harness):
    assert len(set(harness.evicted)) == len(harness.evicted)
    return Counter(name[0] for name in harness.evicted)


def assert_gang_binds(harness, size):
    """The victims are enough: once they have gone, the gang binds with no further eviction."""
    harness.finish_evictions()
    assert (harness.settle(11).total(), harness.evicted) == (size, [])


class PodChangeCounter(ClusterIndex):
    def __init__(self, cluster):
        self.count = 0

    def pod_added(self, pod, row):
        self.count += 1


def measure_work(monkeypatch, size, *, idle_team_count=0, gpus=8, minimum=0):
    """Reclaim for `size` members, and count the pods, rows and teams that are visited."""
    work = Counter()

    def count_rows(_, rows):
        if rows.is_removing:
            work["rows"] += rows.size
        yield Rejection(np.zeros(rows.size, np.bool_), "never")

    def count_teams(index, team, used, borrowed=QuotaIndex.borrowed):
        work["teams"] += 1
        return borrowed(index, team, used)

    plugin = built_in(filter=count_rows, pre_filter=lambda *_: 0, scope=Scope.NODE_PODS)
    enabled = {"plugins": {"multiPoint": {"enabled": [{"name": "Test"}, {"name": "CapacityScheduling"}]}}}
    quotas = [quota("a", minimum), quota("b", 8 * size), *(quota(f"t{i}", 0) for i in range(idle_team_count))]
    running = fill_nodes("a", range(size * 5 // 4), 2)
    harness = QuotaHarness(*nodes(size * 5 // 4), *quotas, *running, plugins=[plugin], profile=enabled)
    harness.put(*gang("bg", size, gpus))
    counter = harness.cluster.get_index(PodChangeCounter)
    with monkeypatch.context() as patch:
        patch.setattr(QuotaIndex, "borrowed", count_teams)
        run_with_pauses(harness)
    work["pods"] = counter.count
    return harness, work


@pytest.mark.parametrize("gpus", [8, 4, 1])
def test_work_grows_in_proportion_to_the_gang(monkeypatch, gpus):
    (_, small), (harness, large) = (measure_work(monkeypatch, size, gpus=gpus) for size in (SIZE, 5 * SIZE))
    assert len(harness.evicted) == 5 * SIZE * gpus // 2
    assert large["pods"] <= 2 * (5 * SIZE + len(harness.evicted))
    for unit in ("rows", "teams"):
        assert 0 < large[unit] <= 6 * small[unit], unit


def test_an_idle_team_is_visited_once(monkeypatch):
    few, many = (measure_work(monkeypatch, SIZE, idle_team_count=count)[1] for count in (0, 200))
    assert many["teams"] == few["teams"] + 200


def test_a_gang_larger_than_all_that_is_borrowed_searches_no_node(monkeypatch):
    harness, work = measure_work(monkeypatch, 40, minimum=8 * 50 - 8 * 38)
    assert (harness.evicted, work["rows"], work["pods"]) == ([], 0, 0)
    assert "0 of 40 fit" in harness.why["bg-0"]
    harness.put(quota("a", 8 * 10))
    harness.settle(11)
    assert len(harness.evicted) == 4 * 40


def test_the_bound_allows_a_last_victim_that_is_larger_than_what_is_borrowed():
    running = gang("ag", 4, on=[f"n{i}" for i in range(4)])
    harness = QuotaHarness(*nodes(4), quota("a", 31), quota("b", 32), *running, *gang("bg", 4))
    harness.settle()
    assert_gang_binds(harness, 4)


def test_the_bound_skips_a_resource_that_the_profile_ignores():
    profile = with_args(NodeResourcesFit={"ignoredResources": [GPU]})
    running = [job(f"b{i}", 0, cpu=64, node=f"n{i}") for i in range(2)]
    members = gang("bg", 2, 100, priority=9)
    members[1:] = [
        job(f"bg-{i}", 100, cpu=64, priority=9, labels=members[1]["metadata"]["labels"]) for i in (0, 1)
    ]
    harness = QuotaHarness(*nodes(2), *running, *members, profile=profile)
    harness.settle()
    assert sorted(harness.evicted) == ["b0", "b1"]


def test_reclaim_levels_the_shares_of_teams_on_separate_nodes():
    running = *fill_nodes("a", range(50)), *fill_nodes("c", range(50, 80)), *fill_nodes("d", range(80, 90))
    quotas = quota("a", 0), quota("b", 320), quota("c", 0), quota("d", 0)
    harness = QuotaHarness(*nodes(90), *quotas, *running, *gang("bg", 40))
    run_with_pauses(harness)
    assert count_victims_by_team(harness) == {"a": 8 * 30, "c": 8 * 10}
    assert_gang_binds(harness, 40)


def test_reclaim_levels_the_shares_of_teams_on_the_same_nodes():
    running = [job(f"{team}{i}", 4, node=f"n{i}") for team in "ac" for i in range(50)]
    quotas = quota("a", 0), quota("b", 160), quota("c", 40)
    harness = QuotaHarness(*nodes(50), *quotas, *running, *gang("bg", 40, 4))
    run_with_pauses(harness)
    assert count_victims_by_team(harness) == {"a": 25, "c": 15}


def test_a_node_is_used_again_before_a_pod_of_higher_priority_is_evicted():
    running = *fill_nodes("a", range(10), priority=1), *fill_nodes("c", range(10, 60), priority=2)
    harness = QuotaHarness(*nodes(60), *running, *gang("bg", 42, 2, priority=9))
    run_with_pauses(harness)
    assert count_victims_by_team(harness) == {"a": 80, "c": 4}
    assert_gang_binds(harness, 42)


def test_small_members_use_what_the_victims_of_large_members_leave():
    large = gang("bg", SIZE, 6, min_member=2 * SIZE)
    small = [job(f"b-small-{i}", 2, labels=large[1]["metadata"]["labels"]) for i in range(SIZE)]
    running = fill_nodes("a", range(50), 8)
    harness = QuotaHarness(*nodes(50), quota("a", 0), quota("b", 400), *running, *large, *small)
    run_with_pauses(harness)
    assert count_victims_by_team(harness) == {"a": SIZE}
    assert_gang_binds(harness, 2 * SIZE)


@pytest.mark.parametrize(("allowed", "victim_count"), [(40, 40), (39, 0)])
def test_a_budget_counts_the_victims_of_all_members(allowed, victim_count):
    running = fill_nodes("a", range(50), 8, labels={"app": "a"})
    harness = QuotaHarness(
        *nodes(50),
        quota("a", 0),
        quota("b", 320),
        budget("pdb", {"app": "a"}, allowed, namespace="a"),
        *running,
        *gang("bg", 40),
        profile=with_args(DefaultPreemption={"neverViolateBudgets": True}),
    )
    run_with_pauses(harness)
    assert len(harness.evicted) == victim_count


@pytest.mark.parametrize(("min_member", "victim_count"), [(10, 40), (11, 50)])
def test_a_victim_gang_loses_its_spare_members_or_all(min_member, victim_count):
    running = gang("ag", 50, on=[f"n{i}" for i in range(50)], min_member=min_member)
    harness = QuotaHarness(*nodes(50), quota("a", 0), quota("b", 320), *running, *gang("bg", 40))
    run_with_pauses(harness)
    assert len(set(harness.evicted)) == victim_count
    assert_gang_binds(harness, 40)


def test_a_gang_that_awaits_its_victims_evicts_no_more():
    harness = QuotaHarness(*nodes(50), quota("a", 0), quota("b", 320), *fill_nodes("a", range(50), 4))
    harness.put(*gang("bg", 80, 4))
    run_with_pauses(harness)
    victims = harness.begin_evictions()
    harness.remove(*victims[:9])
    harness.evicted = victims[9:]
    harness.wait(11)
    run_with_pauses(harness)
    assert (harness.evicted, harness.engine.gang_attempts["preempting"]) == (victims[9:], 2)
    assert_gang_binds(harness, 80)


def test_a_victim_whose_anti_affinity_covers_a_zone_is_evicted_for_all_its_nodes():
    blocker = job("a-blocker", 8, node="n0", affinity=away_from(pod_term("b", ZONE, namespaces=["b"])))
    cluster = nodes(50, labels={ZONE: "z"})
    harness = QuotaHarness(
        *cluster, quota("a", 0), quota("b", 320), blocker, *fill_nodes("a", range(1, 50), 8)
    )
    harness.put(*gang("bg", 40, labels={"app": "b"}))
    run_with_pauses(harness)
    assert ("a-blocker" in harness.evicted, len(harness.evicted)) == (True, 40)
    assert_gang_binds(harness, 40)


def test_a_member_does_not_rely_on_affinity_to_an_earlier_victim():
    anchor = job("a-anchor", 0, cpu=64, node="n0", labels={"app": "anchor"}, priority=-1)
    running = [job(f"a{i}", 0, cpu=64, node=f"n{i}") for i in range(1, 50)]
    other = job("a-other", 0, node="n49", labels={"app": "anchor"}, priority=99)
    affinity = near(pod_term("anchor", ZONE, namespaces=["a"]))
    harness = QuotaHarness(*nodes(50, labels={ZONE: "z"}), anchor, other, *running)
    harness.put(*gang("bg", 40, 0, cpu=64, priority=9, affinity=affinity))
    run_with_pauses(harness)
    assert ("a-anchor" in harness.evicted, len(harness.evicted)) == (True, 40)
    assert_gang_binds(harness, 40)


@pytest.mark.parametrize("change", ["quota", "taint", "victims end"])
def test_a_change_during_a_pause_is_noticed(change):
    harness = QuotaHarness(*nodes(40), quota("a", 0), quota("b", 320), *fill_nodes("a", range(40), 4))
    harness.put(*gang("bg", 40))
    assert run_with_pauses(harness, until=lambda: len(harness.cluster.assumed) >= 30)
    assert sum(pod.namespace == "a" for pod in harness.cluster.pods.values()) == 80
    node = harness.cluster.pods[min(harness.cluster.assumed)].node_name
    if change == "quota":
        harness.put(quota("a", 8))
    elif change == "taint":
        taints = [{"key": "broken", "effect": "NoSchedule"}]
        harness.put(edited(make_node(node, cpu=64, resources={GPU: 8}), spec={"taints": taints}))
    else:
        harness.remove(*(f"a{i}-0" for i in range(40)))
    run_with_pauses(harness)
    assert sorted(harness.evicted) == sorted(f"a{i}-1" for i in range(40) if change == "victims end")


def test_members_with_their_own_claims_share_the_search():
    def add_claim(pod):
        name = pod["metadata"]["name"]
        claim = make_resource_claim(name, choice(2), namespace=name[0])
        return claim, edited(pod, spec={"resourceClaims": claiming(name)})

    harness = QuotaHarness(*gpu_nodes(*[4] * 40), quota("a", {DEVICES: 0}), quota("b", {DEVICES: 80}))
    harness.put(*(obj for i in range(80) for obj in add_claim(job(f"a{i}", 0))))
    assert len(harness.order()) == 80
    group, *members = gang("bg", 40, 0)
    harness.put(group, *(obj for member in members for obj in add_claim(member)))
    counter = harness.cluster.get_index(PodChangeCounter)
    run_with_pauses(harness)
    assert count_victims_by_team(harness) == {"a": 40}
    assert counter.count <= 5 * 40
    harness.finish_evictions()
    harness.release_claims()
    assert (harness.settle(11), harness.evicted, harness.given_twice()) == ({"bg": 40}, [], [])


def build_random_world(rng):
    running, used = [], Counter()
    for number in range(40):
        gpus = rng.choice([1, 2, 4])
        for i in range(8 // gpus):
            team = rng.choice("acd")
            running.append(job(f"{team}{number}-{i}", gpus, node=f"n{number}", priority=rng.randrange(3)))
            used[team] += gpus
    minimums = {team: rng.randrange(amount // 2) for team, amount in used.items()}
    quotas = [quota(team, minimum) for team, minimum in minimums.items()]
    members = gang("bg", SIZE, rng.choice([1, 2, 3, 4]))
    return QuotaHarness(*nodes(40), *quotas, quota("b", 320), *running, *members), minimums


@pytest.mark.parametrize("seed", range(12))
def test_the_shared_search_agrees_with_one_search_for_each_member(monkeypatch, seed):
    harness, minimums = build_random_world(random.Random(seed))
    run_with_pauses(harness)
    monkeypatch.setattr(victim_search, "_MIN_MEMBERS_PER_SHAPE", SIZE + 1)
    reference, _ = build_random_world(random.Random(seed))
    reference.settle()
    for each in (harness, reference):
        assert_gang_binds(each, SIZE)
    for team, minimum in minimums.items():
        # Only the last victim, of at most 4 GPUs, may take a team below its min.
        assert harness.used()[team] > minimum - 4
        assert abs(harness.used()[team] - reference.used()[team]) <= 8
