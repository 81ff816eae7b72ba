"""Quotas: how much a team may use, whose turn it is, and what is said of a quota that is amiss."""

import pytest

from scheduler.config.profiles import build_profile
from scheduler.config.schema import ProfileSpec
from scheduler.config.strict import convert
from scheduler.engine.requeue import evaluator
from scheduler.model.kind import Served
from scheduler.plugins.quota.kinds import ELASTIC_QUOTA
from scheduler.plugins.quota.report import quota_problems, team_uses
from tests.support.engine import GPU, TERMINATING, configure, edited, named
from tests.support.engine_cluster import ClusterHarness
from tests.support.gangs import LABEL
from tests.support.quotas import SHARING
from tests.support.team_cluster import QuotaHarness, filling, gang, job, jobs, nodes, quota

CRITICAL = 2_000_000_000
PLUGIN = named("CapacityScheduling")


def test_a_team_borrows_all_that_is_idle_even_beyond_the_sum_of_all_minimums():
    harness = QuotaHarness(*nodes(2), quota("a", 2), quota("b", 2), *jobs("a", 17))
    assert len(harness.order()) == 16
    assert harness.used() == {"a": 16, "b": 0}
    assert harness.reasons == {"a16": "Unschedulable"}


def test_a_pod_stopped_by_max_says_so_under_a_reason_that_buys_no_node():
    harness = QuotaHarness(
        *nodes(2), quota("a", 2, 6), job("a0", 4), job("a1", 4), job("a2", 2), job("a3", 0)
    )
    assert sorted(harness.order()) == ["a0", "a2", "a3"]
    assert harness.reasons == {"a1": "QuotaExceeded"}
    assert harness.why["a1"] == f"ElasticQuota a/quota has a max of 6 {GPU}: 6 in use, and the pod needs 4"


@pytest.mark.parametrize("cluster", [[], nodes(1, gpus=2), nodes(2)], ids=["none", "too small", "ample"])
def test_max_is_the_reason_whatever_else_is_lacking(cluster):
    big = gang("ag", 2, 4, spec={"minResources": {GPU: 8}})
    harness = QuotaHarness(*cluster, quota("a", 2, 3), job("a0", 4), *big)
    assert harness.order() == []
    assert set(harness.reasons.values()) == {"QuotaExceeded"}
    assert harness.why["ag-1"] == (
        f"PodGroup a/ag: ElasticQuota a/quota has a max of 3 {GPU}: 0 in use, and 2 members need 8"
    )


def test_the_reason_follows_the_team_to_its_max_and_back():
    harness = QuotaHarness(*nodes(1, gpus=4), quota("a", 0, 8), job("a-big", 8))
    harness.settle()
    assert harness.reasons == {"a-big": "Unschedulable"}
    harness.put(job("a-small", 1))
    harness.settle(), harness.settle()
    assert harness.reasons == {"a-big": "QuotaExceeded"}
    harness.remove("a-small")
    harness.settle()
    assert harness.reasons == {"a-big": "Unschedulable"}


@pytest.mark.parametrize("change", ["a pod ends", "max is raised", "the quota is deleted"])
def test_a_pod_at_the_max_goes_as_soon_as_it_may(change):
    harness = QuotaHarness(*nodes(1), quota("a", 1, 1), *jobs("a", 2))
    assert harness.order() == ["a0"]
    match change:
        case "a pod ends":
            harness.put(edited(harness.manifests["a0"], status={"phase": "Succeeded"}))
        case "max is raised":
            harness.put(quota("a", 1, 2))
        case _:
            harness.delete(quota("a", 1, 1))
    assert harness.order() == ["a1"]


def test_use_counts_every_schedulers_pods_and_those_that_terminate_but_none_that_wait():
    others = job("a0", 2, node="n0", schedulerName="default-scheduler")
    leaving = job("a1", 1, node="n0", metadata=TERMINATING)
    harness = QuotaHarness(*nodes(1), quota("a", 8, 8), others, leaving, job("a2", 6), job("a3", 5))
    assert harness.order() == ["a3"]
    assert harness.used() == {"a": 8}


def test_max_caps_any_resource_and_only_for_pods_that_ask_for_it():
    capped = quota("a", {GPU: 1}, {GPU: 1, "cpu": "1500m", "pods": 4})
    pods = job("a1", 0, cpu=1), job("a2", 0, cpu=1), *jobs("a-none", 3, 0)
    harness = QuotaHarness(*nodes(1), capped, job("a0", 4, node="n0"), *pods)
    assert harness.order() == ["a1", "a-none0", "a-none1"]
    assert harness.why["a2"] == "ElasticQuota a/quota has a max of 1.5 CPU: 1 in use, and the pod needs 1"


def test_a_gang_starts_within_max_and_its_spare_members_stop_at_it():
    harness = QuotaHarness(*nodes(1), quota("a", 0, 5), *gang("ag", 4, 2, min_member=2))
    assert harness.settle() == {"ag": 2}
    assert harness.reasons == {"ag-2": "QuotaExceeded", "ag-3": "QuotaExceeded"}


def test_a_lost_members_quota_is_held_for_its_replacement():
    group, *members = gang("ag", 2, 4, on=["n0", "n0"])
    harness = QuotaHarness(*nodes(2), quota("a", 0, 8), group, *members)
    harness.remove("ag-1")
    harness.put(job("a-other", 4))
    assert harness.order() == []
    assert "4 in use, 4 held for its other work, and the pod needs 4" in harness.why["a-other"]
    harness.put(gang("ag", 3, 4)[-1])
    assert harness.order() == ["ag"]


def test_entitled_work_goes_first_whatever_its_priority_and_its_place_in_its_team():
    waiting = job("a0", 1, priority=9), job("b-big", 4, priority=5), job("c0", 1), job("b-small", 1)
    harness = QuotaHarness(*nodes(1), *waiting, job("s0", 1, priority=CRITICAL), quota("a", 0), quota("b", 1))
    assert harness.order() == ["s0", "b-small", "a0", "b-big", "c0"]


@pytest.mark.parametrize(("weight", "split"), [(None, [12, 12]), (3, [6, 18]), ("0.5", [16, 8])])
def test_what_is_borrowed_is_split_by_weight(weight, split):
    teams = quota("a", 4), quota("b", 4, weight=weight)
    harness = QuotaHarness(*nodes(4), *teams, *jobs("a", 40, priority=7), *jobs("b", 40))
    harness.settle()
    assert [used - 4 for used in harness.used().values()] == split


def test_a_share_is_the_largest_over_the_resources():
    teams = (quota(team, {GPU: 0, "cpu": 0}) for team in "ab")
    running = job("a-cpu", 1, cpu=48, node="n0"), job("b-gpu", 4, cpu=1, node="n0")
    harness = QuotaHarness(*nodes(1), *teams, *running, job("a0", 3), job("b0", 3))
    assert [team.share for team in team_uses(harness.cluster).values()] == [0.75, 0.5]
    assert harness.order() == ["b0"]


@pytest.mark.parametrize("time_for_reviews", [True, False])
def test_freed_room_goes_to_the_waiting_team_that_borrows_least(time_for_reviews, monkeypatch):
    running = *filling("a-on", "n0", 6), *filling("b-on", "n0", 2)
    harness = QuotaHarness(*nodes(1), quota("a", 0), quota("b", 0), *running, *jobs("a", 9), *jobs("b", 9))
    harness.settle()
    if not time_for_reviews:
        monkeypatch.setattr(evaluator.RequeueEvaluator, "step", lambda *_, **__: False)
    for i, winner in enumerate(["b0", "b1"]):
        harness.remove(f"a-on{i}")
        harness.put(job(f"a-new{i}"))
        assert harness.order() == [winner]


def test_churn_that_helps_no_waiting_pod_costs_no_attempt():
    teams = quota("a", 8), quota("b", 8), quota("c", 0, 1)
    waiting = *jobs("a", 9, 4), *jobs("b", 9, 4), *jobs("c", 9, 4), *gang("bg", 2, 4)
    harness = QuotaHarness(*nodes(1), *teams, job("a-on", 6, node="n0"), *waiting)
    harness.settle()
    harness.effects.clear()
    for _ in range(3):
        harness.put(job("d0", 1, node="n0"))
        harness.settle(11)
        harness.remove("d0")
        harness.settle(11)
    assert harness.effects == []


def test_an_older_gang_does_not_take_another_teams_turn():
    harness = QuotaHarness(*nodes(2), quota("a", 0), quota("b", 16), *gang("ag", 2), *gang("bg", 2))
    assert harness.settle() == {"bg": 2}
    assert harness.evicted == []


def test_a_paused_namespace_keeps_its_place():
    harness = QuotaHarness(*nodes(1), quota("a", 8), *jobs("a", 2), job("b0"))
    harness.engine.pause(frozenset({"a"}))
    assert harness.order() == ["b0"]
    harness.put(job("b1"))
    harness.engine.pause(frozenset())
    assert harness.order() == ["a0", "a1", "b1"]


def test_a_waiting_gpu_job_blocks_no_other_work():
    waiting = job("a-stuck", 16, priority=9), *gang("ag", 2, 16), job("a-cpu", 0, cpu=1), job("b0")
    harness = QuotaHarness(*nodes(1), quota("a", 64), quota("b", 0), *waiting)
    assert sorted(harness.order()) == ["a-cpu", "b0"]


def test_a_job_that_fits_nowhere_holds_no_quota():
    harness = QuotaHarness(*nodes(1), quota("a", 16, 16), job("a-stuck", 16), *gang("ag", 2, 8))
    harness.settle(), harness.settle(7200), harness.settle(2)
    harness.put(job("a0", 8))
    assert harness.order() == ["a0"]


def test_without_the_plugin_quotas_mean_nothing():
    harness = ClusterHarness(*nodes(1), quota("a", 0, 1), *jobs("a", 2))
    assert len(harness.settle()) == 2
    assert harness.cluster.teams is None


def test_pods_wait_while_the_quotas_cannot_be_read():
    harness = QuotaHarness(*nodes(1), job("a0"))
    harness.engine.upsert(Served(ELASTIC_QUOTA.key, readable=False), 0)
    assert harness.order() == []
    assert "cannot list and watch elasticquotas.scheduling.x-k8s.io" in harness.why["a0"]
    harness.engine.upsert(Served(ELASTIC_QUOTA.key), 0)
    assert harness.settle(1) == {"a0": 1}


@pytest.mark.parametrize(
    ("bad", "problem", "starts"),
    [
        (quota("a", 6, 2), f"spec.min has 6 {GPU}, above the 2 of spec.max, so it counts as 2", 2),
        (quota("a", 2, -1), f"spec.max has a negative amount of {GPU}, which counts as 0", 0),
        (quota("a", 1, 1, weight="heavy"), "annotation berth.dev/weight is 'heavy', not a number from", 1),
        (quota("a", 1, 1, weight="nan"), "annotation berth.dev/weight is 'nan'", 1),
        (quota("a", 1, 1, weight=0), "annotation berth.dev/weight is '0'", 1),
        (quota("a", None, 1), f"spec.min lacks {GPU}, which another quota guarantees", 1),
        (quota("a", 1, {f"requests.{GPU}": 1}), f"spec.max names 'requests.{GPU}', which is ignored", 4),
        (quota("a", 1, {f"x.io/r{i}": 1 for i in range(40)}), "spec.max names 40 resources", 4),
    ],
)
def test_a_quota_that_is_amiss_is_reported_and_stops_no_other_team(bad, problem, starts):
    harness = QuotaHarness(*nodes(1), bad, quota("b", 4), *jobs("a", 8), *jobs("b", 4))
    harness.settle()
    assert harness.used() == {"a": starts, "b": 4}
    problems = quota_problems(harness.cluster)
    assert problems["a/quota"][0].startswith(problem)
    assert problems["b/quota"] == []


def test_of_two_quotas_in_a_namespace_the_older_counts():
    old = quota("a", 1, 1, name="z", created="2030-01-01T00:00:00Z")
    new = quota("a", {"cpu": 1}, 4, name="new", created="2030-01-02T00:00:00Z")
    harness = QuotaHarness(*nodes(1), new, old, quota("b", 1), *jobs("a", 8))
    assert len(harness.order()) == 1
    assert quota_problems(harness.cluster) == {
        "a/z": ["the namespace has 2 ElasticQuotas, and only this, the oldest, counts"],
        "a/new": ["it is ignored, since the namespace has an older ElasticQuota, z"],
        "b/quota": [],
    }
    harness.delete(old)
    assert len(harness.order()) == 3


def test_minimums_beyond_the_cluster_are_reported_until_it_grows():
    harness = QuotaHarness(
        *nodes(1), quota("a", 6), quota("b", 6), quota("c", 0), *jobs("a", 6), *jobs("b", 6)
    )
    assert len(harness.order()) == 8
    assert harness.evicted == []
    text = (
        f"the minimums of all quotas add up to 12 {GPU}, and the cluster has 8, so not all can be met at once"
    )
    assert quota_problems(harness.cluster) == {"a/quota": [text], "b/quota": [text], "c/quota": []}
    harness.put(*nodes(1, start=1))
    assert not any(quota_problems(harness.cluster).values())


@pytest.mark.parametrize(
    ("plugins", "reclaims"),
    [
        ({"multiPoint": {"enabled": PLUGIN}}, True),
        ({"multiPoint": {"enabled": PLUGIN, "disabled": named("DefaultPreemption")}}, True),
        (
            {
                "preFilter": {"enabled": PLUGIN},
                "postFilter": {"enabled": PLUGIN, "disabled": named("*")},
                "reserve": {"enabled": PLUGIN},
            },
            True,
        ),
        ({"preFilter": {"enabled": PLUGIN}, "postFilter": {"disabled": named("DefaultPreemption")}}, False),
    ],
)
def test_configurations_from_scheduler_plugins_carry_over(plugins, reclaims):
    teams = quota("a", 0), quota("b", 1, 1)
    harness = QuotaHarness(
        *nodes(1), *teams, *filling("a", "n0"), *jobs("b", 2), profile={"plugins": plugins}
    )
    harness.settle()
    assert harness.evicted == ["a7"] * reclaims
    harness.put(*nodes(1, start=1))
    assert len(harness.order()) == 1


@pytest.mark.parametrize(
    ("plugins", "heeds"),
    [({}, True), ({"multiPoint": {"disabled": PLUGIN}}, False), ({"preFilter": {"disabled": PLUGIN}}, False)],
)
def test_a_scheduler_profile_heeds_quotas_if_the_configuration_does(plugins, heeds):
    spec = convert({"plugins": plugins}, ProfileSpec, "spec")
    assert (build_profile(spec, "x", configure(SHARING).registry, "spec").sharing is not None) == heeds
    assert build_profile(spec, "x", configure({}).registry, "spec").sharing is None


def test_an_entitled_pod_goes_first_from_behind_any_number_of_its_teams_large_ones():
    waiting = *jobs("a-big", 300, 16), job("a-small", 1), job("b0", 8, priority=5)
    assert QuotaHarness(*nodes(1), quota("a", 1), quota("b", 0), *waiting).order() == ["a-small"]


def test_a_pod_that_becomes_entitled_in_the_queue_goes_first():
    running = job("a0", 4, node="n0"), job("x0", 4, node="n0")
    waiting = (
        job("a-big", 8, priority=3),
        job("a-small", 4),
        job("b0", 4, priority=5),
        job("x1", 0, priority=9),
    )
    harness = QuotaHarness(*nodes(1), quota("a", 4), quota("b", 0), *running, *waiting)
    harness.engine.schedule_one(harness.now)
    harness.remove("a0")
    assert (harness.order(), harness.evicted) == (["x1", "a-small"], [])


def test_a_gang_starts_with_its_smaller_members_if_only_those_are_within_max():
    members = *gang("ag", 2, 2), job("ag-big", 4, labels={LABEL: "ag"})
    harness = QuotaHarness(*nodes(3), quota("a", 0, 4), *members)
    assert (harness.settle(), harness.reasons) == ({"ag": 2}, {"ag-big": "QuotaExceeded"})


def test_only_the_resources_that_most_quotas_name_are_counted():
    many = {f"example.com/r{i:02}": 1 for i in range(20)}
    harness = QuotaHarness(*nodes(1), quota("a", many), quota("b", 4), quota("c", 4))
    problems = quota_problems(harness.cluster)
    assert any("example.com/r19 is ignored, since all quotas" in each for each in problems["a/quota"])
    assert not any("is ignored" in each for each in problems["b/quota"])
