"""A kind that is declared in its row and nowhere else is read from files, snapshots and clusters."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import make_node, make_pod
from tests.support.engine import manifest
from tests.support.fake_lists import serving

SCRIPT = Path(__file__).with_name("second_pod_group.py")
CONFIG = """\
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles: [{plugins: {multiPoint: {enabled: [{name: Teams}]}}}]
"""
TEAMS = "/apis/teams.example.com/v1/podgroups"
NODE = make_node("n1")
POD = make_pod("p", labels={"scheduling.x-k8s.io/pod-group": "train"})
# The two PodGroups have the same namespace and name too.
GANG = manifest("scheduling.x-k8s.io/v1alpha1", "PodGroup", "train", spec={"minMember": 2})
TEAM = manifest("teams.example.com/v1", "PodGroup", "train", spec={"queue": "night", "password": "hunter2"})
TEAM["metadata"]["annotations"] = {"teams.example.com/owner": "ada", "note": "hunter2"}


def berth(*arguments):
    return subprocess.run([sys.executable, SCRIPT, *arguments], capture_output=True, text=True)


@pytest.fixture
def explain(write):
    """Explains the pod with the new plugin enabled, and returns the JSON."""

    def run(*arguments):
        done = berth("explain", "p", "--config", write(CONFIG), "-o", "json", *arguments)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return run


@pytest.fixture
def lists():
    """What the server lists, by path."""
    return {
        "/api/v1/nodes": [NODE],
        "/api/v1/pods": [POD],
        "/apis/scheduling.x-k8s.io/v1alpha1/podgroups": [GANG],
        TEAMS: [TEAM],
    }


@pytest.fixture
def kubeconfig(lists, write):
    with serving(lists) as config:
        yield write([config])


def test_files_hold_both_kinds(explain, write):
    answer = explain("-f", write([NODE, POD, GANG, TEAM]))
    assert (answer["message"], answer["notes"]) == ("queues: ['night']", [])


def test_one_kind_being_served_says_nothing_of_the_other(explain, write):
    assert explain("-f", write([NODE, POD, GANG]))["message"] == "not served"
    assert "Some pods name a PodGroup, and there is none" in str(explain("-f", write([NODE, POD, TEAM])))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"spec": {"queu": "night"}}, "spec: unknown field 'queu'; did you mean 'queue'?"),
        ({"apiVersion": "teams.example.com/v2"}, "a PodGroup needs teams.example.com/v1"),
    ],
)
def test_a_file_is_checked_against_its_own_row(write, change, words):
    assert words in berth("simulate", "-f", write([NODE, TEAM | change])).stderr


def test_a_snapshot_keeps_what_each_row_names(explain, kubeconfig, write):
    text = berth("snapshot", "--kubeconfig", kubeconfig).stdout
    gang, team = sorted(
        (item for item in json.loads(text)["items"] if item["kind"] == "PodGroup"),
        key=lambda item: item["apiVersion"],
    )
    assert (gang["spec"], team["spec"]) == ({"minMember": 2}, {"queue": "night"})
    assert team["metadata"]["annotations"] == {"teams.example.com/owner": "ada"}
    assert explain("-f", write(text))["message"] == "queues: ['night']"


@pytest.mark.parametrize(
    ("teams", "message"), [([TEAM], "queues: ['night']"), ([], "queues: []"), (None, "not served")]
)
def test_a_cluster_may_have_some_or_none_or_lack_the_kind(explain, kubeconfig, lists, teams, message):
    lists[TEAMS] = teams
    assert explain("--live", "--kubeconfig", kubeconfig)["message"] == message
