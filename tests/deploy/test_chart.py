"""What the chart renders, and that deploy/ matches it. No cluster is needed."""

import re
import subprocess

import pytest
import yaml

from deploy.generate import DEPLOY, VERSION, generate
from scheduler.config.load import parse_config
from scheduler.sandbox.binaries import fetch
from tests.deploy.chart import CHART, EVERYTHING, RELEASED_CHART, HelmError, helm, only, render, render_hooks


def config_of(objects):
    return parse_config(only(objects, "ConfigMap")["data"]["config.yaml"].encode()).document


def test_the_chart_passes_lint():
    assert "0 chart(s) failed" in helm("lint", "--strict", CHART, values=EVERYTHING)


def test_the_chart_the_image_and_the_docs_have_the_package_version():
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert (chart["version"], chart["appVersion"]) == (VERSION, VERSION), "run make manifests"
    (container,) = only(render(), "Deployment")["spec"]["template"]["spec"]["containers"]
    assert container["image"] == f"berth:{VERSION}"
    root = DEPLOY.parent
    pages = "".join(path.read_text() for path in (root / "README.md", *root.glob("docs/*.md")))
    assert set(re.findall(r"berth:(\d+\.\d+\.\d+)", pages)) == {VERSION}
    assert re.findall(r"(?m)^## (.*)", (root / "CHANGELOG.md").read_text())[0] == VERSION


def test_a_copy_of_an_earlier_releases_values_file_renders_the_default_objects():
    first_values = (DEPLOY.parent / "tests" / "released" / "expected" / "chart-defaults.yaml").read_text()
    expected, expected_hooks = render(), render_hooks()
    for text in (first_values, helm("show", "values", RELEASED_CHART)):
        assert render(yaml.safe_load(text)) == expected
        assert render_hooks(yaml.safe_load(text)) == expected_hooks


def test_the_plain_manifests_have_not_drifted():
    for name, text in generate().items():
        assert (DEPLOY / name).read_text() == text, f"deploy/{name} is out of date: run make manifests"


def test_kustomize_points_the_pods_at_a_config_map_named_after_its_content():
    built = subprocess.check_output([fetch("kustomize", "5.8.1") / "kustomize", "build", DEPLOY])
    objects = list(yaml.safe_load_all(built))
    (volume,) = only(objects, "Deployment")["spec"]["template"]["spec"]["volumes"]
    assert volume["configMap"]["name"] == only(objects, "ConfigMap")["metadata"]["name"] != "berth-config"


def test_every_value_is_in_the_schema_and_the_manual():
    values = yaml.safe_load((CHART / "values.yaml").read_text())
    schema = yaml.safe_load((CHART / "values.schema.json").read_text())
    assert values.keys() == schema["properties"].keys() - {"global"}
    manual = (DEPLOY.parent / "docs" / "install.md").read_text()
    assert [key for key in values if not re.search(rf"`{key}[`.]", manual)] == []


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"replica": 3}, "replica"),
        ({"image": {"repository": None}}, "repository"),
        ({"fence": {"enabled": "false"}}, "fence/enabled"),
        ({"fence": None}, "fence"),
        ({"nodePool": "batch"}, "nodePool"),
        ({"schedulerName": "Not A Name"}, "schedulerName"),
        ({"schedulerName": "default-scheduler"}, "allowDefaultScheduler"),
        ({"config": {"profiles": [{"schedulerName": "default-scheduler"}]}}, "allowDefaultScheduler"),
        ({"config": {"profiles": [{"schedulerName": "a"}, {}]}}, r"profiles\[1\].schedulerName"),
        ({"schedulerName": "b", "config": {"profiles": [{"schedulerName": "a"}]}}, "no profile"),
        ({"config": {"leaderElection": {"leaderElect": False}}}, "needs replicas=1"),
        ({"extraArgs": ["--leader-elect=false"]}, "set config.leaderElection"),
        ({"config": {"leaderElection": {"leaseDuration": 15}}}, "leaseDuration"),
        ({"strategy": {"rollingUpdate": {"maxSurge": "0%"}}}, "needs a maxUnavailable"),
        (
            {
                "replicas": 1,
                "strategy": {"type": "RollingUpdate"},
                "config": {"leaderElection": {"leaderElect": False}},
            },
            "needs strategy.type=Recreate",
        ),
        ({"startupProbe": {"periodSeconds": 0}}, "periodSeconds"),
        ({"metrics": {"secure": "false"}}, "metrics/secure"),
        ({"metrics": {"secure": None}}, "secure"),
    ],
)
def test_bad_values_are_refused(values, complaint):
    with pytest.raises(HelmError, match=complaint):
        render(values)


def test_without_an_election_two_pods_never_overlap():
    objects = render({"replicas": 1, "config": {"leaderElection": {"leaderElect": False}}})
    assert only(objects, "Deployment")["spec"]["strategy"] == {"type": "Recreate"}
    assert not config_of(objects).leader_election.leader_elect
    assert "leases" not in str(objects)


def test_values_for_the_strategy_and_the_probes_replace_only_what_they_name():
    values = {"strategy": {"rollingUpdate": {"maxUnavailable": "50%"}}, "startupProbe": {"periodSeconds": 9}}
    spec = only(render(values), "Deployment")["spec"]
    assert spec["strategy"]["rollingUpdate"] == {"maxSurge": 1, "maxUnavailable": "50%"}
    probe = spec["template"]["spec"]["containers"][0]["startupProbe"]
    assert (probe["periodSeconds"], probe["failureThreshold"]) == (9, 60)
    recreated = only(render({"strategy": {"type": "Recreate"}}), "Deployment")
    assert recreated["spec"]["strategy"] == {"type": "Recreate"}


def test_with_no_cluster_to_look_at_changed_files_get_a_new_config_map_and_the_old_one_is_pruned_last():
    def maps(source):
        return [obj for obj in render({"plugins": {"a.py": source}}) if obj["kind"] == "ConfigMap"]

    awkward = '  \n---\nx = "{{ y }}"\t\n\n\n'
    (config, plugins), (same_config, other_plugins) = maps(awkward), maps("x = 1")
    assert config == same_config
    assert plugins["metadata"]["name"] != other_plugins["metadata"]["name"]
    assert (plugins["data"], plugins["immutable"]) == ({"a.py": awkward}, True)
    assert plugins["metadata"]["annotations"] == {"argocd.argoproj.io/sync-options": "PruneLast=true"}


def test_one_value_keeps_budgets_in_every_profile_and_grants_evictions():
    tuned = {"name": "DefaultPreemption", "args": {"minCandidateNodesAbsolute": 7}}
    profiles = [{"schedulerName": "a"}, {"schedulerName": "b", "pluginConfig": [tuned]}]
    objects = render({"neverViolateBudgets": True, "config": {"profiles": profiles}})
    assert [[entry.args for entry in p.plugin_config] for p in config_of(objects).profiles] == [
        [{"neverViolateBudgets": True}],
        [{"neverViolateBudgets": True, "minCandidateNodesAbsolute": 7}],
    ]
    assert "pods/eviction" in str(only(objects, "ClusterRole", "berth"))
    assert "pods/eviction" not in str(render())


TMPDIR = {"name": "TMPDIR", "value": "/dev/shm"}


@pytest.mark.parametrize(
    ("values", "env"),
    [
        ({}, [TMPDIR]),
        ({"extraEnv": [TMPDIR | {"value": "/more"}]}, [TMPDIR | {"value": "/more"}]),
        ({"extraVolumeMounts": [{"name": "more", "mountPath": "/tmp/"}]}, None),
    ],
)
def test_the_read_only_container_has_a_temporary_folder_unless_the_user_gives_one(values, env):
    (container,) = only(render(values), "Deployment")["spec"]["template"]["spec"]["containers"]
    assert (container["securityContext"]["readOnlyRootFilesystem"], container.get("env")) == (True, env)


def test_extras_reach_the_pod():
    volume, mount = {"name": "more", "emptyDir": {}}, {"name": "more", "mountPath": "/more"}
    values = {
        "image": {"repository": "example.com/berth", "digest": "sha256:" + "0" * 64},
        "extraArgs": ["--flag=a: b"],
        "extraEnv": [{"name": "A", "value": "1"}],
        "extraVolumes": [volume],
        "extraVolumeMounts": [mount],
        "tolerations": [{"operator": "Exists"}],
        "priorityClassName": "system-cluster-critical",
    }
    objects = render(values, name="2.0")
    spec = only(objects, "Deployment")["spec"]["template"]["spec"]
    (container,) = spec["containers"]
    assert container["image"] == "example.com/berth@sha256:" + "0" * 64
    assert (container["args"][-1], container["env"]) == ("--flag=a: b", [TMPDIR, *values["extraEnv"]])
    assert (spec["volumes"][-1], container["volumeMounts"][-1]) == (volume, mount)
    assert spec["tolerations"] == values["tolerations"]
    assert spec["priorityClassName"] == "system-cluster-critical"
    assert "PriorityClass" not in [obj["kind"] for obj in objects]
    assert config_of(objects).profiles[0].scheduler_name == "2.0"
