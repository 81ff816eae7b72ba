"""Members above the minimum are evicted singly, and then their gang goes whole."""

import itertools
import random

import pytest

from scheduler.engine.effects import EvictVictims, FinishEviction
from scheduler.framework.victim_gangs import GANG_STAYS
from scheduler.plugins.gangs.objects import FinishedMember
from tests.engine.reservations.test_policies import owned_by
from tests.support import make_node, make_pod
from tests.support.engine import HOSTNAME, budget, edited, time_for, with_args
from tests.support.engine_cluster import ClusterHarness, running_gang, slots
from tests.support.gangs import LABEL, make_gang, make_group, make_members
from tests.support.in_process import parse_object

STRICT = with_args(DefaultPreemption={"neverViolateBudgets": True})
MARKED = {"conditions": [{"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}]}


def victims_of(*objects, **options):
    harness = ClusterHarness(*objects, **options)
    harness.settle()
    return sorted(harness.evicted)


def urgent(name="p", cpu=4):
    return make_pod(name, cpu=cpu, priority=9)


def test_a_small_pod_takes_the_whole_gang_and_is_bound():
    harness = ClusterHarness(*slots(3), *running_gang("g", "n0", "n1", "n2", cpu=4), urgent(cpu=1))
    harness.settle()
    (effect,) = (each for each in harness.effects if isinstance(each, EvictVictims))
    assert effect.whole == {"default/g"}
    assert harness.finish_evictions() == ["g-0", "g-1", "g-2"]
    assert harness.settle(1) == {"p": 1}
    assert harness.holds_nothing()


def test_members_above_the_minimum_go_singly_even_for_pods_in_quick_succession():
    harness = ClusterHarness(
        *slots(4), *running_gang("g", "n0", "n1", "n2", "n3", min_member=3, cpu=4), urgent()
    )
    harness.settle()
    assert len(harness.evicted) == 1
    harness.put(urgent("q"))
    harness.settle()
    assert set(harness.evicted) == {"g-0", "g-1", "g-2", "g-3"}


@pytest.mark.parametrize("rest_goes", [True, False])
def test_a_replacement_does_not_join_members_that_are_being_evicted(rest_goes):
    pinned = edited(urgent(), spec={"nodeSelector": {HOSTNAME: "n0"}})
    harness = ClusterHarness(*slots(3), *running_gang("g", "n0", "n1", "n2", cpu=4), pinned)
    harness.settle()
    (effect,) = (each for each in harness.effects if isinstance(each, EvictVictims))
    first, *rest = sorted(effect.victims, key=lambda victim: victim.node_name == effect.node)
    harness.remove(first.name)
    harness.put(*make_members("g", 1, start=3, cpu=4))
    assert not harness.settle(1)
    if rest_goes:
        harness.remove(*(victim.name for victim in rest))
    else:
        harness.remove("p")
        harness.engine.eviction_failed(effect.pod.uid, rest, "", harness.now)
    assert harness.settle(2) == ({"p": 1} if rest_goes else {"g": 1})


def test_members_that_have_succeeded_leave_more_to_spare():
    harness = ClusterHarness(*slots(3), *running_gang("g", "n0", "n1", "n2", cpu=4))
    harness.engine.upsert(FinishedMember("default/g-9", "default/g", "", True), 0)
    harness.put(urgent())
    harness.settle()
    assert len(harness.evicted) == 1


@pytest.mark.parametrize(("succeeded", "victims"), [(1, 1), (2, 2)], ids=["of this run", "of an earlier run"])
def test_another_controllers_members_count_unless_they_were_a_whole_run(succeeded, victims):
    harness = ClusterHarness(
        *slots(2), *running_gang("g", "n0", "n1", cpu=4, metadata=owned_by("Job", "second"))
    )
    for i in range(succeeded):
        harness.engine.upsert(FinishedMember(f"default/old-{i}", "default/g", "first", True), 0)
    harness.put(urgent())
    harness.settle()
    assert len(harness.evicted) == victims


@pytest.mark.parametrize(("singles", "expected"), [(2, ["s0", "s1"]), (4, ["g-0", "g-1", "g-2"])])
def test_the_whole_gang_counts_against_single_pods(singles, expected):
    others = [make_pod(f"s{i}", cpu=4 // singles, node="n3") for i in range(singles)]
    assert victims_of(*slots(4), *running_gang("g", "n0", "n1", "n2", cpu=4), *others, urgent()) == expected


def test_on_one_node_a_single_pod_goes_before_a_member_however_old():
    old = make_pod("old", cpu=2, node="n0", status={"startTime": "2020-01-01T00:00:00Z"})
    gang = running_gang("g", "n0", "n1", cpu=2, status={"startTime": "2030-01-01T00:00:00Z"})
    full = make_pod("full", cpu=2, node="n1", priority=9)
    assert victims_of(*slots(2), old, *gang, full, urgent(cpu=2)) == ["old"]


def test_a_pod_is_spared_where_the_gangs_room_is_enough():
    single = make_pod("single", cpu=1, node="n0")
    assert victims_of(*slots(1), single, *running_gang("g", "n0", "n0", "n0"), urgent(cpu=2)) == [
        "g-0",
        "g-1",
        "g-2",
    ]


def test_the_one_node_without_a_gang_is_found_among_many():
    gangs = [obj for i in range(0, 600, 2) for obj in running_gang(f"g{i}", f"n{i}", f"n{i + 1}", cpu=4)]
    assert victims_of(*slots(601), *gangs, make_pod("single", cpu=4, node="n600"), urgent()) == ["single"]


@pytest.mark.parametrize("sizes", [(2, 2, 4), (2, 4), (1, 2, 3, 4), (2, 2, 4, 6)])
@pytest.mark.parametrize("seed", range(3))
def test_a_gang_breaks_one_other_where_that_will_do(sizes, seed):
    nodes = iter(range(sum(sizes)))
    gangs = (
        running_gang(f"g{i}of{size}", *(f"n{next(nodes)}" for _ in range(size)), cpu=4)
        for i, size in enumerate(sizes)
    )
    harness = ClusterHarness(
        *slots(sum(sizes)), *itertools.chain(*gangs), *make_gang("big", 4, cpu=4, priority=9), seed=seed
    )
    harness.settle()
    assert [name.partition("of")[2] for name in harness.finish_evictions()] == ["4-0", "4-1", "4-2", "4-3"]
    assert harness.settle(2) == {"big": 4}


def test_two_small_gangs_go_before_a_very_large_one():
    large = running_gang("large", *(f"n{i}" for i in range(4, 14)), cpu=4)
    small = *running_gang("a", "n0", "n1", cpu=4), *running_gang("b", "n2", "n3", cpu=4)
    assert victims_of(*slots(14), *large, *small, *make_gang("big", 4, cpu=4, priority=9)) == [
        "a-0",
        "a-1",
        "b-0",
        "b-1",
    ]


@pytest.mark.parametrize("profile", [None, STRICT])
def test_a_budget_counts_the_whole_gang(profile):
    others = running_gang("other", "n2", "n3", "n4", cpu=4)
    objects = *slots(5), *running_gang("g", "n0", "n1", cpu=4), budget("b", {LABEL: "g"}, 1)
    assert victims_of(*objects, *others, urgent(), profile=profile) == ["other-0", "other-1", "other-2"]


def test_a_gang_stays_until_its_budget_allows_all_of_it_to_go():
    harness = ClusterHarness(
        *slots(2),
        *running_gang("g", "n0", "n1", cpu=4),
        budget("b", {LABEL: "g"}, 1),
        urgent(),
        profile=STRICT,
    )
    harness.settle()
    assert harness.why["p"].endswith("2 Preemption would violate a PodDisruptionBudget.")
    harness.put(budget("b", {LABEL: "g"}, 2))
    harness.settle(2)
    assert sorted(harness.evicted) == ["g-0", "g-1"]


@pytest.mark.parametrize("remedy", ["minimum", "leader"])
def test_a_gang_with_a_member_that_cannot_be_evicted_stays(remedy):
    leader = make_members("g", 1, start=1, node="small", priority=9)
    objects = make_node("small", cpu=1), *running_gang("g", "n0", min_member=2, cpu=4), *leader
    harness = ClusterHarness(*slots(1), *objects, urgent())
    harness.settle()
    assert not harness.evicted
    assert f"1 {GANG_STAYS}" in harness.why["p"]
    if remedy == "minimum":
        harness.put(make_group("g", 1))
    else:
        harness.remove("g-1")
    harness.settle(2)
    assert harness.evicted == ["g-0"]


def test_a_spare_member_does_not_break_its_own_gang():
    spare = make_members("g", 1, start=2, cpu=4, priority=9)
    assert victims_of(*slots(2), *running_gang("g", "n0", "n1", cpu=4), *spare) == []


def test_without_coscheduling_members_are_single_pods():
    profile = {"plugins": {"multiPoint": {"disabled": [{"name": "Coscheduling"}]}}}
    assert len(victims_of(*slots(2), *running_gang("g", "n0", "n1", cpu=4), urgent(), profile=profile)) == 1


def test_a_gang_with_a_refused_member_is_the_last_resort():
    harness = ClusterHarness(
        *slots(5),
        *running_gang("a", "n0", "n1", cpu=4),
        *running_gang("b", "n2", "n3", "n4", cpu=4),
        urgent(),
    )
    harness.settle()
    effect = next(each for each in harness.effects if isinstance(each, EvictVictims))
    harness.evicted.clear()
    harness.engine.eviction_failed(effect.pod.uid, effect.victims, "no", 0, refused=effect.victims[0].uid)
    harness.settle(2)
    assert sorted(harness.evicted) == ["b-0", "b-1", "b-2"]


def test_a_spare_member_that_dies_during_a_trial_is_noticed():
    harness = ClusterHarness(*slots(4), *running_gang("g", "n0", "n1", "n2", "n3", min_member=2, cpu=4))
    harness.put(
        make_node("small", cpu=1),
        *make_members("g", 1, start=4, node="small"),
        *make_gang("big", 3, cpu=4, priority=9),
    )
    while len(harness.cluster.assumed) < 3 and harness.engine.schedule_one(0, elapsed=time_for(1)):
        if harness.cluster.assumed and "g-4" in harness.manifests and len(harness.cluster.assumed) == 2:
            harness.remove("g-4")
    harness.settle()
    harness.settle(2)
    assert sorted(harness.evicted) == ["g-0", "g-1", "g-2", "g-3"]


@pytest.mark.parametrize(("marked", "finished"), [((0, 1), 1), ((0,), 0)])
def test_a_new_leader_finishes_an_eviction_that_stopped_half_way(marked, finished):
    group, *members = running_gang("g", "n0", "n1", min_member=3)
    members = [edited(pod, status=MARKED) if i in marked else pod for i, pod in enumerate(members)]
    harness = ClusterHarness(*members, group, *slots(2))
    for _ in range(3):
        harness.settle(1)
    effects = [each for each in harness.effects if isinstance(each, FinishEviction)]
    assert [len(each.victims) for each in effects] == [2] * finished
    for effect in effects:
        harness.engine.eviction_failed(effect.pod.uid, effect.victims, "no", harness.now)
        harness.effects.clear()
        harness.settle(1)
        assert not harness.effects
        harness.settle(10)
        assert [type(each) for each in harness.effects] == [FinishEviction]


@pytest.mark.parametrize("seed", range(150))
def test_victims_make_room_strand_nobody_and_are_found_if_there_are_any(seed):
    rng, nodes = random.Random(seed), [f"n{i}" for i in range(4)]
    minimums = {name: rng.randint(1, 4) for name in "abc"}
    pods = []
    for node in nodes:
        for cpu in rng.choice([(4,), (2, 2), (1, 1, 2), (1, 3)]):
            gang = rng.choice([*minimums, None])
            labels = {LABEL: gang} if gang else {}
            priority = rng.choice([0, 0, 0, 3, 9])
            pods.append(make_pod(f"p{len(pods)}", cpu=cpu, node=node, labels=labels, priority=priority))
    requested = rng.randint(1, 4)
    groups = (make_group(name, minimum) for name, minimum in minimums.items())
    victims = set(victims_of(*slots(4), *groups, *pods, urgent("urgent", requested), seed=seed))
    infos = list(map(parse_object, pods))

    def is_sound(gone):
        for name, minimum in minimums.items():
            members = {pod.name for pod in infos if pod.labels.get(LABEL) == name}
            if members & gone and 0 < len(members - gone) < minimum:
                return False
        freed = (
            sum(pod.requests["cpu"] for pod in infos if pod.name in gone and pod.node_name == node)
            for node in nodes
        )
        return max(freed) >= 1000 * requested

    lower = [pod.name for pod in infos if pod.priority < 9]
    subsets = (set(each) for size in range(len(lower) + 1) for each in itertools.combinations(lower, size))
    assert victims <= set(lower)
    assert is_sound(victims) if victims else not any(map(is_sound, subsets))
