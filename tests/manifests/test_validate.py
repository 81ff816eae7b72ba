"""`berth validate`."""

import io
import json
import sys

import pytest
import yaml

from deploy.generate import DEPLOY
from tests.deploy.chart import render
from tests.support import make_node, make_pod
from tests.support.engine import HEADER, manifest, named, with_args

PLUGINS = DEPLOY / "examples" / "plugins"
TYPO = {"plugins": {"score": {"enabled": named("NodeAfinity")}}}


def make_profile(name, spec, **parts):
    return manifest("berth.dev/v1alpha1", "SchedulerProfile", name, namespace=None, spec=spec) | parts


def make_extender_config(**tls):
    return HEADER | {"extenders": [{"urlPrefix": "https://127.0.0.1:1", "tlsConfig": tls}]}


def test_all_that_the_project_ships_passes(run):
    code, out, err = run("validate", "--strict", "-R", DEPLOY, "--plugin", PLUGINS)
    assert (code, err) == (0, "")
    assert "plugin CheaperNode: ok\n" in out
    assert f"{DEPLOY}/config.yaml: ok\n" in out
    assert f"{DEPLOY}/profiles/real-load.yaml: SchedulerProfile real-load: ok\n" in out


def test_the_configuration_in_a_rendered_chart_is_checked(run):
    code, out, _ = run("validate", "--strict", render({}))
    assert code == 0
    assert out.endswith(": data.config.yaml: ok\n")


TOKEN = {"metricProvider": {"type": "Prometheus", "address": "http://127.0.0.1:1", "token": "t"}}
FAULTS = [
    ([HEADER | {"profiles": [TYPO]}], "profiles[0].plugins.score.enabled[0].name: unknown plugin"),
    ([HEADER | {"kind": "KubeSchedulerConfig"}], "kind: is 'KubeSchedulerConfig', and must be"),
    ([HEADER | {"leaderElection": {"leaseDuration": "5s"}}], "leaderElection.leaseDuration: must be longer"),
    ([HEADER, HEADER], "must hold one configuration, and holds 2 documents"),
    (yaml.safe_dump(HEADER) + "parallelism: 1\nparallelism: 2", "line 4: not valid YAML or JSON: key"),
    ([{"apiVersion": "v1", "kind": "Policy"}], "kind: Policy files are retired"),
    ([make_extender_config(caFile="/ca", insecur=True)], "extenders[0].tlsConfig: unknown field 'insecur'"),
    ([make_extender_config(caData="AAAA")], "extenders[0].tlsConfig: cannot be used"),
    (
        [manifest("v1", "ConfigMap", "c", data={"c.json": json.dumps(HEADER | {"profile": []})})],
        "ConfigMap default/c: data.c.json: unknown field 'profile'",
    ),
    ([make_profile("p", TYPO)], "SchedulerProfile p: spec.plugins.score.enabled[0].name: unknown plugin"),
    ([make_profile("p", TYPO, status={"acceptedSpec": "{}"})], "SchedulerProfile p: spec.plugins.score"),
    ([make_profile("p", {}, sepc={})], "SchedulerProfile p: unknown field 'sepc'; did you mean 'spec'?"),
    (
        [make_profile("p", {}, metadata={"name": "p", "label": {}})],
        "SchedulerProfile p: metadata: unknown field",
    ),
    ([make_profile("Packer", {})], "SchedulerProfile Packer: metadata.name: 'Packer' must be lower-case"),
    ([make_profile("p", {}, kind="SchedulerProfil")], "document 1: kind: 'SchedulerProfil' is unknown"),
    (
        [make_profile("p", with_args(NodeLoadFit=TOKEN))],
        "SchedulerProfile p: spec.pluginConfig[0].args.metric",
    ),
    (
        [make_profile("default-scheduler", {})],
        "SchedulerProfile default-scheduler: spec.schedulerName: release",
    ),
    (
        [make_profile("a", {}), make_profile("b", {"schedulerName": "a"})],
        "SchedulerProfile b: spec.schedulerName: 'a'",
    ),
    ([make_pod("p")], "holds no KubeSchedulerConfiguration and no SchedulerProfile"),
    ("", "holds no KubeSchedulerConfiguration and no SchedulerProfile"),
    ('{"a":' * 200_000, "is nested too deeply"),
    ("a: [", "line 2: not valid YAML"),
]


@pytest.mark.parametrize(("content", "words"), FAULTS, ids=[words[:50] for _, words in FAULTS])
def test_a_fault_is_named_with_its_file_object_and_field(run, write, content, words):
    path = write(content)
    code, _, err = run("validate", path)
    assert code == 2
    assert err.startswith(f"berth validate: {path}: {words}")
    assert err.count("\n") == 1


def test_every_bad_file_is_reported_and_names_stay_text(run, write, tmp_path):
    (
        write([make_profile("a", TYPO)], "a\x1b.yaml"),
        write([make_profile("a", {})], "b\x9b.yaml"),
        write("[", "c.yaml"),
    )
    code, out, err = run("validate", tmp_path, tmp_path / "absent")
    assert (code, out) == (2, f"{tmp_path}/b\\x9b.yaml: SchedulerProfile a: ok\n")
    files = {line.split(": ")[1].rpartition("/")[2] for line in err.splitlines()}
    assert files == {"a\\x1b.yaml", "c.yaml", "absent"}
    assert run("validate").code == 2


def test_a_warning_fails_only_a_strict_check(run, monkeypatch):
    objects = [make_profile("p", {"plugins": {"score": {"disabled": named("ImageLocalty")}}})]
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(yaml.safe_dump_all(objects).encode())))
    assert run("validate", "-") == (
        0,
        "stdin: SchedulerProfile p: ok\n",
        "berth validate: warning: stdin: SchedulerProfile p: spec.plugins.score.disabled[0] has no effect: "
        "unknown plugin 'ImageLocalty'; did you mean 'ImageLocality'?\n",
    )
    assert run("validate", "--strict", objects).code == 2


def test_profiles_are_checked_beside_their_releases_configuration_and_flags(run, write):
    source = {"type": "Prometheus", "address": "https://127.0.0.1:1", "tokenFile": "/in/the/pod"}
    spec = {"plugins": {"filter": {"enabled": named("NodeLoadFit")}}}
    spec |= with_args(NodeLoadFit={"metricProvider": source})
    objects = [make_profile("p", spec)]
    config = write([make_extender_config(caFile="/in/the/pod") | {"profiles": [spec]}])
    assert "may have a tokenFile or caFile only if" in run("validate", objects).err
    assert run("validate", config, objects).code == 0
    assert run("validate", "--config", config, [HEADER], objects).code == 0
    assert run("validate", "--allow-default-scheduler", [make_profile("default-scheduler", {})]).code == 0


def test_plugin_files_are_loaded_and_serve_the_profiles(run, write):
    objects = [make_profile("p", {"plugins": {"score": {"enabled": named("CheaperNode")}}})]
    assert "needs --plugin" in run("validate", objects).err
    assert run("validate", PLUGINS / "cheaper_node.py", objects).code == 0
    broken = write("print('hello')\n1 / 0\n", "broken.py")
    code, out, err = run("validate", broken)
    assert (code, out) == (2, "")
    assert f"berth validate: {broken}: ZeroDivisionError" in err
    assert run("validate", write("x = 1\n".encode("utf-16-le"), "wide.py")).err.endswith("null bytes\n")


def test_simulate_blames_a_profiles_own_field_and_repeats_its_warnings(run, write):
    cluster = [make_node("n1"), make_pod("p")]
    path = write([make_profile("p", TYPO)])
    assert f"{path}: SchedulerProfile p: spec.plugins." in run("simulate", cluster, "--config", path).err
    path = write([make_profile("p", {}, sepc={})])
    assert "unknown field 'sepc'" in run("simulate", cluster, "--config", path).err
    path = write([make_profile("p", with_args(Peaks={}))])
    (note,) = run("simulate", cluster, "--config", path, "-o", "json").json["notes"]
    assert note.startswith(f"In {path}, spec.pluginConfig[0] has no effect: Peaks is a Go plugin")
