"""Reclaim: who gives back what, and the ways in which other schedulers' evictions have gone wrong."""

import pytest

from scheduler.engine.effects import AskAboutVictims, EvictVictims
from scheduler.framework.extender import VictimVerdicts
from scheduler.model.devices import QUOTA_SUFFIX
from scheduler.plugins.quota.report import quota_problems
from tests.support import make_node
from tests.support.device_cluster import gpu_nodes
from tests.support.devices import choice, claiming, make_device_class, make_resource_claim
from tests.support.engine import (
    GPU,
    TERMINATING,
    away_from,
    budget,
    edited,
    pod_term,
    time_for,
    with_args,
)
from tests.support.gangs import REQUIRED_TOPOLOGY
from tests.support.team_cluster import QuotaHarness, filling, gang, job, jobs, nodes, quota

CRITICAL = 2_000_000_000
DEVICES = "gpu" + QUOTA_SUFFIX


def reclaimed(*objects, **options):
    """The world once its first victims have gone, and their names."""
    harness = QuotaHarness(*objects, **options)
    harness.settle()
    return harness, harness.finish_evictions()


def test_a_borrower_gives_back_just_what_is_owed_the_newest_first():
    running = *filling("a", "n0"), *filling("a-more", "n1", priority=5)
    harness, victims = reclaimed(*nodes(2), quota("a", 4), quota("b", 3), *running, *jobs("b", 5))
    assert victims == ["a5", "a6", "a7"]
    assert harness.order() == ["b0", "b1", "b2"]
    assert harness.evicted == []


def test_no_team_is_taken_below_its_min_even_while_its_victims_are_still_leaving():
    harness = QuotaHarness(*nodes(1), quota("a", 6), quota("b", 8), *filling("a", "n0"), *jobs("b", 3))
    harness.settle()
    assert harness.begin_evictions() == ["a6", "a7"]
    harness.put(job("b-late"))
    harness.settle(400)
    assert harness.finish_evictions() == ["a6", "a7"]
    assert sorted(harness.order()) == ["b0", "b1"]


def test_the_team_with_the_highest_share_gives_back_first_and_that_is_checked_after_each_victim():
    running = *filling("a", "n0", 5, priority=9), *filling("c", "n0", 3)
    teams = quota("a", 0), quota("b", 4), quota("c", 0)
    _, victims = reclaimed(*nodes(1), *teams, *running, *jobs("b", 4))
    assert victims == ["a2", "a3", "a4", "c2"]


def test_among_many_nodes_the_highest_share_is_found():
    running = [job(f"a{i}", 8, node=f"n{i}") for i in range(299)]
    teams = quota("a", 8 * 298 + 4), quota("b", 8), quota("c", 0)
    _, victims = reclaimed(*nodes(300), *teams, *running, job("c0", 8, node="n299"), job("b0", 8))
    assert victims == ["c0"]


@pytest.mark.parametrize(
    "pod",
    [job("b0", 2, priority=9), job("b0", 1, preemptionPolicy="Never"), job("c0", 1, priority=9)],
    ids=["beyond its min", "never preempts", "no quota"],
)
def test_only_entitled_work_reclaims(pod):
    assert reclaimed(*nodes(1), quota("a", 0), quota("b", 1), *filling("a", "n0"), pod)[1] == []


@pytest.mark.parametrize(
    "running",
    [
        job("c0", 8, node="n0", priority=-5),
        job("a0", 8, node="n0", priority=CRITICAL),
        job(
            "a0",
            8,
            node="n0",
            metadata={
                "ownerReferences": [{"apiVersion": "apps/v1", "kind": "DaemonSet", "controller": True}]
            },
        ),
    ],
    ids=["no quota", "system-critical", "daemon"],
)
def test_some_pods_are_never_reclaimed(running):
    assert reclaimed(*nodes(1), quota("a", 0), quota("b", 8), running, job("b0", 1))[1] == []


@pytest.mark.parametrize(
    ("pod", "victims"),
    [
        (job("a9", 8, priority=5), ["a0"]),
        (job("b9", 8, priority=5), []),
        (job("e9", 8, priority=5), ["d0"]),
        (job("e9", 8, priority=CRITICAL, nodeSelector={"kubernetes.io/hostname": "n0"}), ["a0"]),
    ],
    ids=["own team", "another team", "no quota", "system-critical"],
)
def test_priority_evicts_within_a_namespace(pod, victims):
    running = job("a0", 8, node="n0", priority=-1), job("d0", 8, node="n1")
    assert reclaimed(*nodes(2), quota("a", 8), quota("b", 0), *running, pod)[1] == victims


def test_a_team_reclaims_before_it_preempts_its_own():
    running = job("a0", 8, node="n0", priority=9), job("b0", 8, node="n1", priority=-9)
    assert reclaimed(*nodes(2), quota("a", 0), quota("b", 16), *running, job("b1", 8))[1] == ["a0"]


def test_at_its_max_a_team_makes_way_for_its_own_higher_priority_and_never_passes_the_max():
    harness = QuotaHarness(
        *nodes(2), quota("a", 0, 4), *filling("a", "n0", 4), *jobs("a-high", 2, priority=5)
    )
    assert harness.order() == []
    assert harness.begin_evictions() == ["a2", "a3"]
    assert harness.settle(400) == {}
    assert harness.finish_evictions() == ["a2", "a3"]
    assert sorted(harness.order()) == ["a-high0", "a-high1"]
    assert harness.used() == {"a": 4}


def test_a_gang_at_its_teams_max_makes_way_too():
    harness = QuotaHarness(*nodes(2), quota("a", 0, 4), *filling("a", "n0", 4), *gang("ag", 3, 1, priority=5))
    assert harness.order() == []
    assert harness.begin_evictions() == ["a1", "a2", "a3"]
    assert harness.settle(400) == {}
    assert len(harness.finish_evictions()) == 3
    assert harness.settle() == {"ag": 3}


@pytest.mark.parametrize("after_failover", [False, True])
@pytest.mark.parametrize("rival", ["a-again", "b-high", "c-outsider"])
def test_the_freed_room_goes_to_the_evictor_and_not_to_a_replacement(rival, after_failover):
    teams = *nodes(1), quota("a", 0), quota("b", 8)
    harness = QuotaHarness(*teams, job("a0", 8, node="n0", priority=9), job("b0", 8))
    harness.settle()
    assert harness.begin_evictions() == ["a0"]
    if after_failover:
        nominee = edited(harness.manifests["b0"], status={"nominatedNodeName": "n0"})
        harness = QuotaHarness(harness.manifests["a0"], nominee, *teams)
    harness.put(job(rival, 8, priority=9, preemptionPolicy="Never"))
    harness.settle()
    harness.remove("a0")
    assert harness.order() == ["b0"]


def test_the_quota_is_held_for_the_evictor_too():
    harness = QuotaHarness(*nodes(1), quota("a", 0), quota("b", 4, 4), *filling("a", "n0"), job("b0", 4))
    harness.settle()
    harness.put(*nodes(1, gpus=1, start=1), job("b1", 1))
    assert harness.order() == []
    assert (harness.reasons["b1"], harness.used()["b"]) == ("QuotaExceeded", 4)


def test_equal_jobs_do_not_evict_each_other():
    harness, victims = reclaimed(
        *nodes(1), quota("a", 4), quota("b", 4), job("a0", 8, node="n0"), job("b0", 8)
    )
    assert (victims, harness.settle(400), harness.evicted) == ([], {}, [])


def test_teams_that_are_each_over_in_another_resource_come_to_rest():
    teams = quota("a", {GPU: 8, "cpu": 1}), quota("b", {GPU: 1, "cpu": 64})
    running = job("a0", 0, cpu=64, node="n0"), job("b0", 8, node="n0")
    harness, victims = reclaimed(*nodes(1), *teams, *running, job("a1", 8), job("b1", 0, cpu=64))
    assert victims == ["a0", "b0"]
    harness.put(job("a0", 0, cpu=64), job("b0", 8))
    assert sorted(harness.order()) == ["a1", "b1"]
    assert (harness.settle(400), harness.evicted) == ({}, [])


def test_a_victim_must_use_what_its_team_borrows():
    teams = quota("a", {GPU: 8, "cpu": 1}), quota("b", {GPU: 8, "cpu": 64})
    running = job("a-cpu", 0, cpu=32, node="n0"), job("a-gpu", 8, node="n0")
    assert reclaimed(*nodes(1), *teams, *running, job("b0", 1))[1] == []


def test_the_final_victims_are_all_owed_even_where_the_newest_are_not():
    # Taking the four newest would leave the team at 4, under its min. The oldest alone straddles it.
    running = (
        job("a-old", 4, node="n0", started=0),
        *(job(f"a{i}", 1, node="n0", started=9) for i in range(4)),
    )
    _, victims = reclaimed(*nodes(1), quota("a", 7), quota("b", 4), *running, job("b0", 4))
    assert victims == ["a-old"]


def test_of_the_victims_that_are_owed_the_one_that_frees_what_is_lacking_is_found():
    running = job("a0", 2, cpu=2, node="n0"), job("a1", 4, cpu=4, node="n0")
    wide = job("a-wide", 2, cpu=8, node="n0", priority=9)
    cluster = *nodes(1, cpu=16), quota("a", 6), quota("b", 2)
    assert reclaimed(*cluster, *running, wide, job("b0", 2, cpu=8))[1] == ["a-wide"]


def test_gpus_are_not_freed_across_nodes_for_a_pod_that_needs_them_on_one():
    running = [
        pod for i in range(4) for pod in (job(f"a{i}", 2, node=f"n{i}"), job(f"c{i}", 6, node=f"n{i}"))
    ]
    assert reclaimed(*nodes(4), quota("a", 0), quota("b", 8), quota("c", 24), *running, job("b0", 8))[1] == []


def test_a_pod_that_would_need_more_than_is_owed_says_so():
    harness, victims = reclaimed(*nodes(1), quota("a", 6), quota("b", 4), *filling("a", "n0"), job("b0", 4))
    assert victims == []
    assert harness.why["b0"].endswith("1 Reclaim would take more than a team has borrowed.")


def test_nothing_is_evicted_where_the_amounts_fit_and_affinity_does_not():
    running = job("a0", 7, node="n0"), job("c0", 1, node="n0", labels={"app": "noisy"})
    pod = job("b0", 4, affinity=away_from(pod_term("noisy", namespaces=["c"])))
    assert reclaimed(*nodes(1), quota("a", 0), quota("b", 8), *running, pod)[1] == []


def test_a_victim_no_longer_counts_for_anti_affinity():
    running = job("a-noisy", 1, node="n0", labels={"app": "noisy"}, started=0), job("a1", 1, node="n0")
    pod = job("b0", 1, affinity=away_from(pod_term("noisy", namespaces=["a"])))
    harness, victims = reclaimed(*nodes(1), quota("a", 1), quota("b", 8), *running, pod)
    assert (victims, harness.order()) == (["a-noisy"], ["b0"])


def test_nothing_is_evicted_for_a_gang_that_still_could_not_start():
    running = job("a0", 8, node="n0"), job("a1", 8, node="n1")
    harness, victims = reclaimed(*nodes(2), quota("a", 8), quota("b", 16), *running, *gang("bg", 2))
    assert (victims, harness.holds_nothing(), harness.reasons["bg-0"]) == ([], True, "Unschedulable")


def test_a_gang_reclaims_only_if_all_of_it_is_within_the_min():
    running = job("a0", 8, node="n0"), job("a1", 8, node="n1")
    assert reclaimed(*nodes(2), quota("a", 0), quota("b", 15), *running, *gang("bg", 2))[1] == []


def test_a_gang_with_min_resources_and_a_launcher_reclaims_and_starts_whole():
    running = job("a0", 8, cpu=64, node="n0"), job("a1", 8, cpu=64, node="n1")
    group, *workers = gang("bg", 2, min_member=3, spec={"minResources": {GPU: 16}})
    launcher = gang("bg", 3, 0, cpu=1)[-1]
    harness, victims = reclaimed(
        *nodes(2), quota("a", 0), quota("b", 16), *running, group, launcher, *workers
    )
    assert (victims, harness.settle()) == (["a0", "a1"], {"bg": 3})


def test_a_gang_reclaims_within_one_rack():
    racks = [make_node(f"n{i}", resources={GPU: 8}, labels={"rack": f"r{i // 2}"}) for i in range(4)]
    running = [job(f"{team}{i}", 8, node=f"n{i}") for i, team in enumerate("acaa")]
    waiting = gang("bg", 2, metadata={"annotations": {REQUIRED_TOPOLOGY: "rack"}})
    harness, victims = reclaimed(*racks, quota("a", 0), quota("b", 16), *running, *waiting)
    assert (victims, harness.settle()) == (["a2", "a3"], {"bg": 2})


def test_one_victim_is_taken_where_one_will_do():
    running = *filling("a", "n0"), job("a-big", 8, node="n1", started=0)
    assert reclaimed(*nodes(2), quota("a", 0), quota("b", 8), *running, job("b0", 8))[1] == ["a-big"]


@pytest.mark.parametrize("team", "ac")
def test_room_that_is_being_freed_is_waited_for(team):
    leaving = job(f"{team}-done", 8, node="n150", metadata=TERMINATING, labels={"app": "x"})
    running = [job(f"a{i}", 8, node=f"n{i}", priority=-1) for i in range(150)]
    guard = budget("x", {"app": "x"}, 0, namespace=team)
    harness, victims = reclaimed(
        *nodes(151), quota("a", 0), quota("b", 8), *running, leaving, guard, job("b0", 8)
    )
    assert victims == []
    harness.put(job("a-new", 8, priority=9, preemptionPolicy="Never"))
    harness.remove(f"{team}-done")
    assert harness.order() == ["b0"]


def test_a_protected_team_does_not_end_the_search():
    running = job("a0", 8, node="n0", labels={"app": "x"}), job("c0", 8, node="n1"), job("d0", 8, node="n2")
    teams = quota("a", 0), quota("b", 8), quota("c", 8), quota("d", 7)
    strict = with_args(DefaultPreemption={"neverViolateBudgets": True})
    guard = budget("x", {"app": "x"}, 0, namespace="a")
    assert reclaimed(*nodes(3), *teams, *running, guard, job("b0", 8), profile=strict)[1] == ["d0"]


@pytest.mark.parametrize(("requested", "victims"), [(1, 1), (2, 2), (3, 4)])
def test_a_gang_loses_its_spare_members_singly_and_then_goes_whole(requested, victims):
    running = gang("ag", 4, on=["n0", "n1", "n2", "n3"], min_member=2, priority=9)
    harness = QuotaHarness(*nodes(4), quota("a", 8), quota("b", 24), *running, *jobs("b", requested, 8))
    harness.settle()
    assert len(harness.finish_evictions()) == victims
    assert len(harness.order()) == requested


def test_a_gang_that_straddles_its_min_goes_whole_and_its_replacement_starts_no_second_round():
    running = gang("ag", 2, on=["n0", "n1"], priority=9)
    harness, victims = reclaimed(*nodes(2), quota("a", 15), quota("b", 1), *running, job("b0", 1))
    assert victims == ["ag-0", "ag-1"]
    assert next(each for each in harness.effects if isinstance(each, EvictVictims)).reclaimed == {"a"}
    harness.put(*gang("ag", 2, priority=9))
    assert harness.order() == ["b0"]
    assert (harness.settle(400), harness.evicted) == ({}, [])


def test_a_waiting_pod_reclaims_once_another_team_goes_over_its_min():
    cluster = *nodes(1), *nodes(1, gpus=1, start=1), quota("a", 8), quota("b", 8)
    harness, victims = reclaimed(*cluster, job("a0", 8, node="n0"), job("b0", 8))
    assert victims == []
    harness.put(job("a1", 1))
    harness.settle()
    assert harness.evicted == ["a0"]


def test_a_waiting_pod_reclaims_once_its_own_team_has_shrunk():
    cluster = *nodes(1), *nodes(1, gpus=1, start=1), quota("a", 0), quota("b", 8)
    harness, victims = reclaimed(*cluster, job("a0", 8, node="n0"), job("b1", 1, node="n1"), job("b0", 8))
    harness.put(*nodes(1, gpus=0, start=2))
    assert (victims, harness.settle(), harness.evicted) == ([], {}, [])
    harness.remove("b1")
    harness.settle()
    assert harness.evicted == ["a0"]


@pytest.mark.parametrize("news", ["the borrower shrinks", "the gang's team grows"])
def test_a_paused_trial_evicts_nothing_that_is_no_longer_owed(news):
    running = [job(f"a{i}", 8, node=f"n{i}") for i in range(3)]
    cluster = *nodes(3), *nodes(1, gpus=1, start=3), quota("a", 1), quota("b", 24)
    harness = QuotaHarness(*cluster, *running, job("a-small", 1, node="n3"), *gang("bg", 3))
    while len(harness.cluster.assumed) < 2:
        assert harness.engine.schedule_one(0, None, time_for(1))
    if news == "the borrower shrinks":
        harness.put(quota("a", 9))
    else:
        harness.put(job("b-other", 1, node="n3"))
    harness.settle()
    assert harness.evicted == []


def test_an_extender_cannot_choose_more_than_is_owed():
    extenders = [{"urlPrefix": "http://127.0.0.1:1", "preemptVerb": "preempt"}]
    running = filling("a", "n0")
    for extra, victims in ((0, ["a7"]), (1, [])):
        harness = QuotaHarness(
            *nodes(1), quota("a", 7), quota("b", 1), *running, job("b0"), extenders=extenders
        )
        (question,) = (each for each in harness.run() if isinstance(each, AskAboutVictims))
        uids = (*question.candidates["n0"].victims, *(pod["metadata"]["uid"] for pod in running[:extra]))
        harness.engine.answer(
            question.pod.uid, VictimVerdicts({"n0": question.candidates["n0"]._replace(victims=uids)})
        )
        harness.settle()
        assert harness.evicted == victims


def after_an_hour(*objects):
    harness = QuotaHarness(*objects)
    for seconds in (0, 3601, 2):
        harness.settle(seconds)
    return harness


@pytest.mark.parametrize(("least", "passes"), [(0, ["b-small"]), (16, [])])
@pytest.mark.parametrize("big", [gang("a-big", 2), jobs("a-big", 3, 8)], ids=["gang", "lone pods"])
def test_small_jobs_do_not_starve_a_large_one_and_only_entitled_ones_pass_a_borrower(big, least, passes):
    size = 2 if big[0]["kind"] == "PodGroup" else 1
    running = [job(f"c{i}", 4, node=f"n{i}") for i in range(size)]
    harness = after_an_hour(*nodes(size), quota("a", least), quota("b", 1), quota("d", 0), *running, *big)
    harness.put(job("b-small", 1), job("d-small", 1, priority=9))
    assert harness.order() == passes
    assert "had room saved for a workload in another namespace" in harness.why["d-small"]
    harness.remove(*(pod["metadata"]["name"] for pod in running), *passes)
    assert harness.order() == (["a-big"] * 2 if size == 2 else ["a-big0"])
    assert harness.holds_nothing()


def test_no_room_is_saved_for_a_lone_pod_without_a_quota():
    harness = after_an_hour(*nodes(1), quota("a", 0), job("c0", 4, node="n0"), job("x-big", 8))
    assert harness.holds_nothing()


def test_saved_room_does_not_give_a_team_more_than_its_share():
    running = job("a0", 4, node="n0"), job("a1", 2, node="n1"), job("c0", 2, node="n1")
    harness = after_an_hour(*nodes(2), quota("a", 0), quota("b", 0), *running, *gang("ag", 2))
    harness.put(*jobs("b", 8))
    assert len(harness.order()) == 6
    harness.put(job("a2", 1, node="n0"))
    assert len(harness.order()) == 1


def with_devices(name, *requests, claim=None, **fields):
    pod = job(name, 0, resourceClaims=claiming(claim or name), **fields)
    return [pod] if claim else [make_resource_claim(name, *requests, namespace=name[0]), pod]


def test_devices_count_by_class_and_a_shared_claim_counts_once():
    pods = *with_devices("a0", choice(2)), *with_devices("a1", claim="a0"), *with_devices("a2", choice(2))
    harness = QuotaHarness(*gpu_nodes(8), quota("a", {DEVICES: 9}, {DEVICES: 3}), *pods)
    assert sorted(harness.order()) == ["a0", "a1"]
    assert harness.used(DEVICES) == {"a": 2}
    assert (
        harness.why["a2"] == f"ElasticQuota a/quota has a max of 3 {DEVICES}: 2 in use, and the pod needs 2"
    )
    harness.put(quota("a", {DEVICES: 9}))
    assert "and the cluster has 8," in quota_problems(harness.cluster)["a/quota"][0]


def test_a_claim_counts_as_the_most_that_it_could_get_until_it_is_allocated():
    harness = QuotaHarness(
        *gpu_nodes(4), quota("a", None, {DEVICES: 6}), *with_devices("a0", [choice(8), choice(2)])
    )
    assert harness.order() == []
    harness.put(quota("a", None, {DEVICES: 8}))
    assert harness.order() == ["a0"]
    assert harness.used(DEVICES) == {"a": 2}


def test_reclaim_frees_devices_and_holds_them_for_the_evictor():
    teams = quota("a", {DEVICES: 2}), quota("b", {DEVICES: 2})
    harness = QuotaHarness(*gpu_nodes(4), *teams, *(obj for i in range(4) for obj in with_devices(f"a{i}")))
    assert len(harness.order()) == 4
    harness.put(*with_devices("b0", choice(2)), *with_devices("b1"))
    harness.settle()
    assert len(harness.finish_evictions()) == 2
    harness.put(*with_devices("a-again", priority=9, preemptionPolicy="Never"))
    harness.settle()
    harness.release_claims()
    assert harness.settle(2) == {"b0": 1}
    assert (harness.used(DEVICES), harness.evicted, harness.given_twice()) == ({"a": 2, "b": 2}, [], [])


def test_a_class_and_the_extended_resource_that_it_backs_are_one_resource():
    teams = quota("a", {DEVICES: 3}, {DEVICES: 3}), quota("b", {GPU: 3}, {GPU: 3})
    pods = [obj for team in "ab" for obj in (*with_devices(f"{team}0", choice(2)), *jobs(f"{team}-plain", 2))]
    harness = QuotaHarness(
        *gpu_nodes(8, resources={GPU: 8}), make_device_class(extendedResourceName=GPU), *teams, *pods
    )
    assert sorted(harness.order()) == ["a-plain0", "a0", "b-plain0", "b0"]
    assert not any(quota_problems(harness.cluster).values())


@pytest.mark.parametrize(
    ("limits", "evictor"), [(({DEVICES: 2},), "b0"), (({DEVICES: 4}, {DEVICES: 4}), "a-urgent")]
)
def test_pods_that_share_a_claim_go_together(limits, evictor):
    sharer = job("a1", 0, resourceClaims=claiming("a0"))
    teams = quota("a", *limits), quota("b", {DEVICES: 2})
    harness = QuotaHarness(*gpu_nodes(4), *teams, *with_devices("a0", choice(4)), sharer)
    assert len(harness.order()) == 2
    harness.put(*with_devices(evictor, choice(2), priority=9))
    harness.settle()
    assert sorted(harness.evicted) == ["a0", "a1"]


def test_a_driver_starts_if_its_team_could_reclaim_its_gangs_min_resources():
    driver = gang("bs", 1, 0, cpu=1, spec={"minResources": {GPU: "4"}})
    harness = QuotaHarness(*nodes(1), quota("a", 0), quota("b", 8), *filling("a", "n0"), *driver)
    assert (harness.settle(), harness.evicted) == ({"bs": 1}, [])


def test_a_pod_that_is_resized_past_its_teams_min_can_be_reclaimed():
    teams = quota("a", {"cpu": 4}), quota("b", {"cpu": 6})
    harness = QuotaHarness(*nodes(1, cpu=8), *teams, job("a0", 0, cpu=4, node="n0"), job("b0", 0, cpu=6))
    harness.settle()
    assert harness.evicted == []
    harness.put(
        edited(harness.manifests["a0"], spec={"containers": job("a0", 0, cpu=6)["spec"]["containers"]})
    )
    harness.settle(11)
    assert harness.evicted == ["a0"]


@pytest.mark.parametrize("news", [quota("a", 8), quota("b", 0)])
def test_a_quota_that_changes_while_an_extender_is_asked_counts(news):
    extenders = [{"urlPrefix": "http://127.0.0.1:1", "preemptVerb": "preempt"}]
    teams = quota("a", 0), quota("b", 8)
    harness = QuotaHarness(*nodes(1), *teams, *filling("a", "n0"), job("b0", 8), extenders=extenders)
    (question,) = (each for each in harness.run() if isinstance(each, AskAboutVictims))
    harness.put(news)
    harness.engine.answer(question.pod.uid, VictimVerdicts(question.candidates))
    harness.settle()
    assert harness.evicted == []
