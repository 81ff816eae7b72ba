"""What commit 436db24 released that needs a control plane: metrics, snapshots and `berth shadow`'s JSON."""

import json
import subprocess
import sys

import pytest
import yaml

from tests.deploy.chart import NAMESPACE, render
from tests.released.pinned import HERE, fields, stored
from tests.support import gangs, make_node, make_pod, quotas, wait_for
from tests.support.scraping import families

# The type, then the labels.
METRICS = {
    "berth_bind_window": "gauge",
    "berth_devices": "gauge driver state",
    "berth_held_places": "gauge reason",
    "berth_log_lines_dropped_total": "counter stream",
    "berth_loop_lag_seconds": "histogram",
    "berth_quota_borrowed": "gauge team resource",
    "berth_quota_max": "gauge team resource",
    "berth_quota_min": "gauge team resource",
    "berth_quota_reclaimed_pods_total": "counter team",
    "berth_quota_share": "gauge team",
    "berth_quota_used": "gauge team resource",
    "berth_quota_waiting_pods": "gauge team reason",
    "berth_short_gangs": "gauge",
    "berth_troubled_namespaces": "gauge reason",
    "berth_unsettled_binds": "gauge",
    "berth_unsettled_claim_writes": "gauge",
}


@pytest.fixture
def leader(cluster, start_berth):
    """A leader that has scheduled the cluster from which the stored snapshot was taken."""
    cluster.kubectl("apply", "-f", gangs.CRD, "-f", quotas.CRD)
    cluster.kubectl("wait", "--for=condition=Established", "crd", "--all")
    cluster.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}})
    release = render({"quotas": {"enabled": True, "installCRD": True}})
    cluster.create(*(obj for obj in release if obj["kind"] in ("ConfigMap", "Deployment")))
    objects = list(yaml.safe_load_all((HERE / "436db24/cluster.yaml").read_text()))
    cluster.create(*(obj for obj in objects if obj["kind"] != "Pod"))
    election = ("--leader-elect=true", "--leader-elect-resource-namespace", NAMESPACE)
    berth = start_berth(*election, "--config", HERE / "436db24/config.yaml")
    for pod in (obj for obj in objects if obj["kind"] == "Pod"):
        cluster.create(pod)
        if pod["spec"]["schedulerName"] == "berth":
            metadata = pod["metadata"]
            wait_for(lambda m=metadata: cluster.condition(m["name"], m["namespace"]), metadata["name"])
    yield berth
    cluster.kubectl("delete", "customresourcedefinitions", "--all")


def find_missing_metrics(berth):
    found = {}
    for name, family in families(berth).items():
        # The parser removes _total from a counter's name.
        full_name = f"{name}_total" if family.type == "counter" else name
        found[full_name] = [{family.type, *sample.labels} for sample in family.samples]
    return [
        name
        for name, words in METRICS.items()
        if not found.get(name) or not all(set(words.split()) <= sample for sample in found[name])
    ]


def get_fields_by_kind(snapshot):
    return {
        (item["apiVersion"], item["kind"], *field) for item in snapshot["items"] for field in fields(item)
    }


def test_metrics_and_snapshots_keep_their_fields(leader, cluster, run):
    try:
        wait_for(lambda: not find_missing_metrics(leader), "every metric")
    finally:
        assert find_missing_metrics(leader) == []
    snapshot = run("snapshot", "--kubeconfig", cluster.plane.kubeconfig).json
    assert get_fields_by_kind(stored("436db24/snapshot.json")) - get_fields_by_kind(snapshot) == set()


@pytest.fixture
def shadow_report(cluster):
    """The JSON of a shadow run that saw one pod bound to a node whose taint it does not tolerate."""
    cluster.create(make_node("tainted", taints=["a=b:NoSchedule"]), make_pod("p"))
    arguments = ["shadow", "--kubeconfig", cluster.plane.kubeconfig, "--duration", "3s", "-o", "json"]
    command = [sys.executable, "-m", "scheduler", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr.readline().startswith("Judging decisions until")
        binding = {"metadata": {"name": "p"}, "target": {"name": "tainted"}}
        cluster.api.request("POST", "/api/v1/namespaces/default/pods/p/binding", binding)
        output, _ = process.communicate(timeout=60)
    assert process.returncode == 0
    return json.loads(output)


def test_shadow_json_keeps_its_fields(shadow_report):
    assert fields(stored("436db24/expected-shadow.json")) - fields(shadow_report) == set()
