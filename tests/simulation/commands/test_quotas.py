"""`berth simulate` and `berth capacity` under quotas, and with quotas that are about to change."""

import pytest

from tests.support.commands import JSON
from tests.support.engine import GPU, TERMINATING
from tests.support.quota_cluster import make_configuration, make_full_cluster, mark_all_stored
from tests.support.team_cluster import filling, job, jobs, nodes, quota


@pytest.fixture
def config(write):
    return "--config", write(make_configuration())


def teams(result):
    return {each["namespace"]: each for each in result.json["teams"]}


@pytest.mark.parametrize("order", [1, -1])
def test_a_changed_quota_alone_says_what_starts_and_what_is_reclaimed(run, config, order):
    cluster = mark_all_stored(*make_full_cluster(), quota("a", 8), quota("b", 0, 2), *jobs("b", 5))
    files = [cluster, [quota("a", 4), quota("b", 3, 3)]][::order]
    words = run("simulate", *files, *config).words
    assert f"a {GPU} 8 5 4 (was 8) none b {GPU} 0 3 3 (was 0) 3 (was 2)" in words
    assert "b: 3 pods would start, 2 pods would be stopped by its max." in words
    assert "for pods within their own team's a/a7 from n0, for b/b0" in words
    result = run("simulate", *files, *config, *JSON)
    assert [pod["name"] for pod in result.json["pods"] if pod["overMax"]] == ["b3", "b4"]
    assert [pod["name"] for pod in result.json["evicted"] if pod["reclaimed"]] == ["a7", "a6", "a5"]
    a = teams(result)["a"]
    assert (a["usedBefore"], a["reclaimed"], a["replaced"]["min"]) == ({GPU: 8}, 3, {GPU: 8})


def test_with_no_pod_to_place_it_still_shows_the_teams(run, config):
    result = run(
        "simulate",
        mark_all_stored(*make_full_cluster(), quota("a", 8)),
        [quota("a", 4, 6, weight=2)],
        *config,
    )
    assert result.code == 0
    assert f"It ends 2 {GPU} over its max, which alone evicts nothing." in result.words
    assert "Its weight is 2, and was 1." in result.words


def test_an_edit_keeps_its_age_and_a_new_quota_is_the_youngest(run, config):
    old = quota("a", 1, name="z", created="2020-01-01T00:00:00Z")
    cluster = mark_all_stored(
        *nodes(1), old, quota("a", 2, name="y", created="2021-01-01T00:00:00Z"), quota("b", 1)
    )
    found = teams(
        run("simulate", cluster, [quota("a", 3, name="z"), quota("b", 4, name="new")], *config, *JSON)
    )
    assert [each["resources"][GPU]["min"] for each in found.values()] == [3, 1]
    assert "ElasticQuota b/new: it is ignored" in found["b"]["problems"][1]


def test_use_before_is_from_before_a_drain(run, config):
    cluster = mark_all_stored(*make_full_cluster(), *nodes(1, start=1), quota("a", 2, 6))
    a = teams(run("simulate", cluster, "--drain", "n0", *config, *JSON))["a"]
    assert (a["usedBefore"][GPU], a["resources"][GPU]["used"], a["overMax"]) == (8, 6, 2)


def test_pods_that_are_leaving_make_room_and_are_not_counted_as_evicted(run, config):
    running = *filling("a", "n0", 7), job("a7", node="n0", metadata=TERMINATING)
    cluster = mark_all_stored(*nodes(1), *running, quota("a", 4), quota("b", 4))
    output = run("simulate", cluster, [job("b0", 2)], *config, *JSON)
    assert (output.nodes, [each["name"] for each in output.json["evicted"]]) == ({"b0": "n0"}, ["a6"])


def test_a_reclaim_that_is_under_way_ends(run, config):
    victim, pod = job("a0", 8, node="n0", metadata=TERMINATING), job("b0", 8)
    pod["status"] = {"nominatedNodeName": "n0"}
    output = run(
        "simulate", mark_all_stored(*nodes(1), victim, pod, quota("a", 0), quota("b", 8)), *config, *JSON
    )
    assert (output.nodes, output.json["evicted"]) == ({"b0": "n0"}, [])
    assert teams(output)["a"]["resources"][GPU]["used"] == 0


def test_a_comparison_shows_what_turning_quotas_on_would_do(run, config):
    cluster = mark_all_stored(*make_full_cluster(), quota("a", 4), quota("b", 4), job("b0"))
    result = run("simulate", cluster, "--compare", config[1])
    assert "Pending only under A: b/b0 Teams under B" in result.words
    assert "The ElasticQuotas have no effect, since profile default lacks" in result.words


def test_capacity_stops_at_the_max(run, config):
    arguments = "capacity", mark_all_stored(*nodes(2), quota("a", 2, 5)), [job("a0")], *config
    words, output = run(*arguments).words, run(*arguments, *JSON).json
    assert "Its team's max stops the next, so more nodes would not help." in words
    assert f"Any node: ElasticQuota a/quota has a max of 5 {GPU}: 5 in use" in words
    assert (output["count"], output["overMax"]) == (5, True)
    output = run("capacity", mark_all_stored(*nodes(1), quota("a", 2, 50)), [job("a0")], *config, *JSON).json
    assert (output["count"], output["overMax"]) == (8, False)
