"""A release keeps its profile and its pool when part of its configuration cannot be used."""

import json

import pytest

from tests.support import make_pod
from tests.support.commands import JSON
from tests.support.engine import HEADER, manifest, named
from tests.support.schedulers import POOL, make_pooled_nodes, make_release, mark_stored

POD = make_pod("p", cpu=8, schedulerName="batch")
PLUGIN = """
from scheduler import Plugin, Reject

class Curfew(Plugin):
    name = "Curfew"

    def pre_filter(self, pod, cluster):
        return Reject("it is too late")
"""


def make_profile_enabling(point, name="Curfew", disabled=()):
    plugins = {point: {"enabled": named(name), "disabled": named(*disabled)}}
    return {"plugins": plugins, "pluginConfig": [{"name": name, "args": {}}]}


def make_cluster(profile=None, **parts):
    return [*make_pooled_nodes(), make_release(profile=profile, nodePool=POOL, **parts)]


@pytest.mark.parametrize("command", [("explain", "p"), ("simulate",), ("capacity",)])
def test_each_command_says_first_that_a_plugin_is_skipped(run, command):
    objects = [*make_cluster(make_profile_enabling("multiPoint")), POD]
    assert run(*command, objects).words.startswith("Warning: Plugin Curfew is skipped, so profile batch may")
    result = run(*command, objects, *JSON).json
    assert ["Curfew is skipped" in each for each in result["warnings"]] == [True]
    assert result["notes"] == result["warnings"]


@pytest.mark.parametrize(
    "profile",
    [
        make_profile_enabling("filter"),
        make_profile_enabling("queueSort", disabled=["*"]),
        make_profile_enabling("bind", disabled=["DefaultBinder"]),
        make_profile_enabling("multiPoint", disabled=["PrioritySort", "Coscheduling", "DefaultBinder"]),
    ],
)
def test_the_rest_of_the_profile_and_the_pool_are_kept(run, profile):
    ignoring = {"name": "NodeResourcesFit", "args": {"ignoredResources": ["example.com/seat"]}}
    objects = make_cluster(profile | {"pluginConfig": [ignoring]})
    pod = make_pod("p", cpu=8, requests={"example.com/seat": 1}, schedulerName="batch")
    assert run("capacity", [*objects, pod], *JSON).json["nodes"] == {"big": 2}


def test_the_users_own_copy_is_run(run, write):
    result = run(
        "explain",
        "p",
        [*make_cluster(make_profile_enabling("preFilter")), POD],
        "--plugin",
        write(PLUGIN, "c.py"),
        *JSON,
    )
    assert (result.json["warnings"], result.json["refusals"][0]["message"]) == ([], "it is too late")


@pytest.mark.parametrize("command", [("explain", "p"), ("simulate",), ("capacity",)])
def test_a_plugin_that_no_profile_enables_is_pointed_out(run, write, command):
    words = run(*command, [*make_cluster(), POD], "--plugin", write(PLUGIN, "c.py")).words
    assert words.startswith("Warning: No profile enables Curfew")


def test_a_scheduler_profile_skips_only_what_its_release_has_accepted(run):
    def explain(profile):
        return run(
            "explain", "p", [*make_cluster(), profile, make_pod("p", cpu=8, schedulerName="late")], *JSON
        )

    spec, labels = make_profile_enabling("preFilter"), {"berth.dev/release": "batch"}
    profile = manifest(
        "berth.dev/v1alpha1", "SchedulerProfile", "late", namespace=None, labels=labels, spec=spec
    )
    accepted = mark_stored(profile) | {"status": {"acceptedSpec": json.dumps(spec)}}
    result = explain(accepted).json
    assert (result["fitsOn"], result["profile"]["source"]) == ("big", "SchedulerProfile late")
    assert "Curfew is skipped, so profile late" in result["warnings"][0]
    # An edit that the release refused leaves the accepted spec in force.
    assert (
        explain(accepted | {"spec": make_profile_enabling("filter", "Typo")}).json["warnings"]
        == result["warnings"]
    )
    assert "unknown plugin 'Curfew'" in explain(profile).err


@pytest.mark.parametrize("parts", [{"config": {"fromANewerBerth": True}}, {"config.yaml": "{not yaml"}])
def test_a_configuration_that_cannot_be_used_keeps_its_name_and_its_pool(run, parts):
    result = run("explain", "p", [*make_cluster(**parts), POD], *JSON).json
    assert (result["fitsOn"], result["standstill"]) == ("big", None)
    assert "the configuration of release batch in namespace ops cannot be used" in result["warnings"][0]


def test_a_comparison_keeps_the_pool(run, write):
    for other in (write([HEADER]), "default"):
        compared = run("simulate", [*make_cluster(), POD], "--compare", other, *JSON).json["compared"]
        assert [pod["node"] for pod in compared["pods"]] == ["big"]
        assert compared["profiles"][0]["source"].endswith(f"node pool {POOL}")


def test_config_says_that_it_leaves_the_pool_out(run, write):
    (warning,) = run("explain", "p", [*make_cluster(), POD], "--config", write([HEADER]), *JSON).json[
        "warnings"
    ]
    assert f"add --node-pool {POOL}" in warning
