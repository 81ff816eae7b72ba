"""`berth shadow` beside the real kube-scheduler, under a role that can only read."""

import json
import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from random import Random

import pytest
import yaml

from scheduler.sandbox.api import ApiError
from tests.chaos.workload import DEVICE_CLASSES, HIGH, SIDE_NAMESPACE, Burst, pod
from tests.support import make_node, wait_for
from tests.support.engine import manifest

ZONE = "topology.kubernetes.io/zone"


@pytest.fixture
def reader(cluster):
    """Its kubeconfig."""
    role = yaml.safe_load((Path(__file__).parents[2] / "deploy" / "reader.yaml").read_text())
    assert {verb for rule in role["rules"] for verb in rule["verbs"]} == {"get", "list", "watch"}
    cluster.create(manifest("v1", "ServiceAccount", "shadow"), role)
    cluster.kubectl(
        "create",
        "clusterrolebinding",
        "shadow",
        "--clusterrole=berth-reader",
        "--serviceaccount=default:shadow",
    )
    return cluster.plane.write_kubeconfig(token=cluster.kubectl("create", "token", "shadow").strip())


@contextmanager
def shadowing(kubeconfig, *arguments):
    command = [sys.executable, "-m", "scheduler", "shadow", "--kubeconfig", kubeconfig, *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr.readline().startswith("Judging decisions until")
            yield process
        finally:
            process.kill()


def bind(cluster, name, node):
    binding = {"apiVersion": "v1", "kind": "Binding", "metadata": {"name": name}, "target": {"name": node}}
    cluster.api.request("POST", f"/api/v1/namespaces/default/pods/{name}/binding", binding)


def spread(name):
    selector = {"matchLabels": {"app": "spread"}}
    rule = {
        "maxSkew": 1,
        "topologyKey": ZONE,
        "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": selector,
    }
    return pod(name, cpu="100m", labels={"app": "spread"}, topologySpreadConstraints=[rule])


def churn(cluster, rng, arrivals, nodes):
    """Pods come in small batches, while others are deleted and nodes are tainted, cordoned and relabelled."""
    names = []
    while arrivals:
        batch, arrivals = arrivals[:6], arrivals[6:]
        cluster.api.create_all(each | {"spec": each["spec"] | {"schedulerName": ""}} for each in batch)
        names += ((each["metadata"]["name"], each["metadata"]["namespace"]) for each in batch)
        for _ in range(2):
            try:
                cluster.api.delete("v1/Pod", *names.pop(rng.randrange(len(names))))
            except ApiError as error:
                # Preemption came first.
                if error.code != 404:
                    raise
        taints = [{"key": "for", "value": "now", "effect": "NoSchedule"}] * (rng.random() < 0.3)
        change = rng.choice(
            [
                {"spec": {"taints": taints}},
                {"spec": {"unschedulable": rng.random() < 0.3}},
                {"metadata": {"labels": {ZONE: rng.choice("abc")}}},
            ]
        )
        cluster.api.patch("v1/Node", f"node-{rng.randrange(nodes)}", body=change)
        time.sleep(rng.uniform(0, 0.3))


def test_only_the_pod_that_was_bound_by_hand_is_reported(cluster, supervise, reader, pytestconfig):
    rng, nodes = Random(pytestconfig.getoption("seed")), pytestconfig.getoption("nodes")
    burst = Burst(rng, nodes)
    high = manifest("scheduling.k8s.io/v1", "PriorityClass", HIGH, namespace=None, value=1000)
    side = manifest("v1", "Namespace", SIDE_NAMESPACE, namespace=None)
    cluster.create(
        high, side, *DEVICE_CLASSES, *(each for each in burst.setting if each["kind"] != "PodGroup")
    )
    arrivals = [*burst.backlog, *burst.preemptors, *(spread(f"spread-{i}") for i in range(nodes))]
    rng.shuffle(arrivals)
    supervise(cluster.plane.start_kube_scheduler())
    with shadowing(reader, "-o", "json") as shadow:
        churn(cluster, rng, arrivals, nodes)
        cluster.create(pod("by-hand", schedulerName="nobody"))
        bind(cluster, "by-hand", "tainted")
        time.sleep(3)
        shadow.send_signal(signal.SIGINT)
        report = json.loads(shadow.communicate(timeout=60)[0])
    print(report)
    (found,) = report["disagreements"]
    assert (shadow.returncode, found["namespace"], found["name"]) == (0, "default", "by-hand")
    assert "bound to tainted" in found["message"]
    assert [rule["plugin"] for rule in found["rules"]] == ["TaintToleration"]
    counts = report["byScheduler"]["default-scheduler"]
    assert report["pods"] > len(arrivals) / 2
    assert min(counts["bound"], counts["refused"]) > nodes / 4
    assert counts["agreed"] > 0.7 * (counts["bound"] + counts["refused"])
    assert sum(report["ranks"].values()) > nodes
    assert report["notes"] == report["warnings"] == []


def test_it_ends_by_itself_and_judges_by_the_given_configuration(cluster, reader, tmp_path):
    config = tmp_path / "config.yaml"
    head = "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n"
    config.write_text(head + "profiles: [{plugins: {filter: {disabled: [{name: TaintToleration}]}}}]")
    cluster.create(make_node("n", taints=["a=b:NoSchedule"]), pod("p"))
    with shadowing(reader, "--duration", "4s", "--config", config) as shadow:
        bind(cluster, "p", "n")
        wait_for(lambda: shadow.poll() is not None, "its end")
        report = re.match(
            r"No disagreement in (\d+)s. Berth agrees with 1 of 1 decision", shadow.stdout.read()
        )
        assert 4 <= int(report[1]) < 10


@pytest.mark.parametrize(
    ("arguments", "message"),
    [((), "cannot follow the cluster"), (("--duration", "1 hour"), "argument --duration")],
)
def test_a_user_without_rights_or_a_bad_duration_is_told_so(cluster, arguments, message):
    kubeconfig = cluster.plane.write_kubeconfig(token="wrong")
    command = [sys.executable, "-m", "scheduler", "shadow", "--kubeconfig", kubeconfig, *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
