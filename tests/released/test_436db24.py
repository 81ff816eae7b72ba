"""What commit 436db24 released in addition to 0.1.0: commands, flags, JSON output and chart values.

That commit's code wrote `snapshot.json` and the `expected-*` files in `436db24/`. Do not regenerate them.
"""

import re

import pytest
import yaml

from tests.deploy.chart import CHART, helm, only, render
from tests.released.pinned import assert_keeps, stored
from tests.released.test_commands import CLUSTER, INPUT, PROFILE, SWITCH, exit_code

TOLERATE = {"--tolerate-extended-resources": SWITCH}
# In the format of test_commands.FLAGS.
FLAGS = {
    "explain": {**TOLERATE, "-l --selector": ["app=web"]},
    "simulate": TOLERATE,
    "capacity": TOLERATE,
    "status": {**INPUT, **TOLERATE},
    "ui": {
        **{forms: values for forms, values in INPUT.items() if forms != "-o --output"},
        **TOLERATE,
        "--port": ["0", "65535"],
        "--no-browser": SWITCH,
    },
    "shadow": {
        **CLUSTER,
        **PROFILE,
        "--duration": ["90s", "1h"],
        "-o --output": ["text", "wide", "json"],
        "--profile": ["name"],
    },
    "validate": {
        "-f --filename": ["file", "-"],
        "-R --recursive": SWITCH,
        "--config": ["samples/config.yaml"],
        "--plugin": ["plugin.py"],
        "--scheduler-name": ["name"],
        "--allow-default-scheduler": SWITCH,
        "--strict": SWITCH,
    },
    "sandbox": {"--busy": SWITCH, "--gpu-nodes": ["2"], "--plugin": ["plugin.py"]},
}
# By command line.
EXPECTED_JSON = stored("436db24/expected-json.yaml")
EXPECTED_CHART = stored("436db24/expected-chart.yaml")


@pytest.mark.parametrize("command", FLAGS)
def test_flags_are_listed_and_accept_their_values(command, capsys):
    assert exit_code(command, "--help") == 0
    help_text = capsys.readouterr().out
    for forms, values in FLAGS[command].items():
        pattern = r"^ +" + r"(?: \S+)?, ".join(forms.split()) + r"(?![\w-])"
        assert re.search(pattern, help_text, re.MULTILINE), forms
        for value in values:
            argument = forms.split()[-1] + ("" if value is None else f"={value}")
            assert exit_code(command, argument, "--help") == 0, argument


@pytest.mark.parametrize(
    ("expected_code", "line"),
    [
        (0, "status -f 436db24/snapshot.json"),
        (2, "status -f absent.yaml"),
        (2, "shadow --kubeconfig absent"),
        (2, "validate scenarios/ties.yaml"),
        (2, "validate"),
    ],
)
def test_exit_codes(run, expected_code, line):
    assert run(*line.split()).code == expected_code


def test_validate_lists_the_valid_objects(run):
    result = run("validate", "--strict", "436db24/config.yaml", "436db24/cluster.yaml")
    assert (result.code, result.err) == (0, "")
    assert result.out == stored("436db24/expected-validate.yaml")


@pytest.mark.parametrize("line", EXPECTED_JSON)
def test_the_stored_snapshot_gives_the_same_json(run, line):
    result = run(*line.split(), "-f", "436db24/snapshot.json", "-o", "json")
    assert_keeps(result.json, EXPECTED_JSON[line])


def test_chart_defaults_are_unchanged():
    assert_keeps(yaml.safe_load(helm("show", "values", CHART)), EXPECTED_CHART["defaults"])


@pytest.mark.parametrize("case", EXPECTED_CHART["cases"], ids=lambda case: case["name"])
def test_chart_values_render_the_same_objects(case):
    objects = render(
        case["values"], flags=("--api-versions", "admissionregistration.k8s.io/v1/MutatingAdmissionPolicy")
    )
    spec = only(objects, "Deployment")["spec"]
    assert spec["strategy"] == case["strategy"]
    assert_keeps(spec["template"]["spec"]["containers"][0], case["probes"])
    assert set(case["kinds"]) <= {obj["kind"] for obj in objects}
    (config,) = (obj["data"]["config.yaml"] for obj in objects if "config.yaml" in obj.get("data", ()))
    assert_keeps(yaml.safe_load(config)["profiles"], case["profiles"])
