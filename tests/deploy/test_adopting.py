"""Follows docs/adopting.md with kubectl and Helm, on an API server that serves MutatingAdmissionPolicy."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from deploy.generate import DEPLOY, helm_program
from scheduler.sandbox.control_plane import ControlPlane
from tests.deploy.chart import CHART, NAMESPACE, HelmError, Release, render
from tests.deploy.hook import run_with_hook
from tests.support import make_deployment, make_node, make_pod, wait_for
from tests.support.cluster import Cluster

PAGE = (DEPLOY.parent / "docs" / "adopting.md").read_text()
ON = {"namespaceOptIn": {"enabled": True}}
KEY = "example.com/pool"
POOL = f"{KEY}=batch"
DEFAULT = "default-scheduler"


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```$", PAGE, re.MULTILINE | re.DOTALL)


@pytest.fixture(scope="module")
def shared_cluster():
    (flags,) = re.findall(r"^--feature-gates=.*", PAGE, re.MULTILINE)
    with ControlPlane(api_server_flags=flags.split()) as plane:
        yield Cluster(plane)


def namespace(name, release=None):
    labels = {"berth.dev/release": release} if release else {}
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}


def admitted(cluster, namespace, **fields):
    """The spec that a new pod would get."""
    pod = make_pod("p", namespace=namespace, **{"schedulerName": None} | fields)
    path = cluster.api.path("Pod", None, namespace)
    return cluster.api.request("POST", path, pod, query={"dryRun": "All"})["spec"]


def stateful_set(name, replicas, **pod):
    return make_deployment(name, replicas, **pod) | {"kind": "StatefulSet"}


def cron_job(name, **pod):
    job = {"template": {"spec": make_pod(name, restartPolicy="Never", **pod)["spec"]}}
    spec = {"schedule": "@daily", "jobTemplate": {"spec": job}}
    return {"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": name}, "spec": spec}


@pytest.mark.usefixtures("kubelet")
def test_from_shadow_to_one_namespace_to_all_and_back(cluster, supervise):
    plane, unused = cluster.plane, set(blocks("sh"))
    directories = (Path(sys.executable).parent, helm_program().parent, plane.program("kubectl").parent)
    env = os.environ | {
        "PATH": os.pathsep.join([*map(str, directories), os.environ["PATH"]]),
        "KUBECONFIG": str(plane.kubeconfig),
        "KUBECACHEDIR": str(plane.directory / "cache"),
    }

    def follow(words):
        """Runs the page's one block that has these words."""
        (block,) = (each for each in blocks("sh") if words in each)
        unused.discard(block)
        command = ["bash", "-eo", "pipefail", "-c", block.replace("--duration 1h", "--duration 1s")]
        done = subprocess.run(
            command, cwd=DEPLOY.parent, env=env, capture_output=True, text=True, timeout=120
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def running(app):
        pods = cluster.api.list(
            "Pod", "shop", labelSelector=f"app={app}", fieldSelector="status.phase=Running"
        )
        return [pod["spec"]["schedulerName"] for pod in pods]

    supervise(plane.start_kube_scheduler(wait=False))
    supervise(plane.start_controller_manager(["deployment", "replicaset", "statefulset"]))
    cluster.create(
        *(make_node(name, labels={"kubernetes.io/os": "linux"}) for name in "ab"),
        namespace("shop"),
        namespace("mail"),
        make_deployment("web", 2, namespace="shop", schedulerName=None),
    )
    wait_for(lambda: running("web") == [DEFAULT] * 2)
    follow("berth shadow")

    follow("helm install")
    berth = Release(cluster, supervise).start()
    follow("label namespace shop")
    wait_for(lambda: follow("--dry-run") == "berth")
    assert "berth-system" in follow("rollout restart")
    wait_for(lambda: running("web") == ["berth"] * 2)
    assert admitted(cluster, "mail")["schedulerName"] == DEFAULT

    follow("notin")
    wait_for(lambda: admitted(cluster, "mail")["schedulerName"] == "berth")
    assert admitted(cluster, "kube-system")["schedulerName"] == DEFAULT

    # The way back must not need Berth. One StatefulSet names it, and the policy sends it the other's pod.
    berth.kill()
    cluster.create(
        stateful_set("db", 1, namespace="shop"),
        stateful_set("cache", 1, namespace="shop", schedulerName=None),
    )
    cluster.kubectl("create", "-f", "-", stdin=json.dumps(cron_job("report")))
    wait_for(lambda: len(cluster.api.list("Pod", "shop", fieldSelector="spec.nodeName=")) == 2)

    def still_named():
        return [line.split()[:3] for line in follow("custom-columns").splitlines()[1:]]

    follow("berth.dev/release-")
    assert still_named() == [["StatefulSet", "shop", "db"], ["CronJob", "default", "report"]]
    cluster.kubectl("delete", "cronjob", "report")
    follow("patch statefulset")
    assert still_named() == []
    wait_for(
        lambda: cluster.api.get("apps/v1/StatefulSet", "db", "shop")["status"]["observedGeneration"] == 2
    )
    assert re.findall(r"shop +(\S+)", follow("get pods")) == ["cache-0", "db-0"]
    follow("delete pods")
    wait_for(lambda: running("db") == running("cache") == [DEFAULT])
    assert follow("get pods") == ""
    run_with_hook(cluster, lambda: follow("helm uninstall"))
    assert running("web") == ["berth"] * 2
    assert cluster.kubectl("get", "mutatingadmissionpolicies,mutatingadmissionpolicybindings") == ""
    assert not unused


def test_the_policy_writes_the_pool_and_leaves_other_pods_alone(cluster, supervise):
    cluster.create(
        *(namespace(name, "batch") for name in ("shop", NAMESPACE)), namespace("theirs", "another")
    )
    release = Release(cluster, supervise, "batch")
    release.helm("install", CHART, values=ON | {"nodePool": POOL})
    wait_for(lambda: admitted(cluster, "shop")["schedulerName"] == "batch")

    toleration = {"key": KEY, "operator": "Equal", "value": "batch", "effect": "NoSchedule"}
    own = {"key": "gpu", "operator": "Exists"}
    for fields in (
        {},
        {"schedulerName": DEFAULT, "nodeSelector": {"disk": "ssd"}, "tolerations": [own]},
        {"nodeSelector": {KEY: "batch"}, "tolerations": [toleration]},
        {"tolerations": [{"operator": "Exists"}]},
    ):
        spec = admitted(cluster, "shop", **fields)
        assert spec["schedulerName"] == "batch"
        assert spec["nodeSelector"] == fields.get("nodeSelector", {}) | {KEY: "batch"}
        assert all(
            spec["tolerations"].count(each) == 1 for each in [toleration, *fields.get("tolerations", ())]
        )

    owner = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "agent", "uid": "1", "controller": True}
    for where, fields in (
        ("shop", {"schedulerName": "other"}),
        ("shop", {"node": "n"}),
        ("shop", {"metadata": {"ownerReferences": [owner]}}),
        ("shop", {"nodeSelector": {KEY: "web"}}),
        (NAMESPACE, {}),
        ("theirs", {}),
    ):
        assert admitted(cluster, where, **fields) == admitted(cluster, "default", **fields)

    # kube-scheduler, whose rules autoscalers use, now sends such a pod to the pool too.
    supervise(cluster.plane.start_kube_scheduler(wait=False))
    cluster.create(
        make_node("roomy", cpu=64),
        make_node("pooled", cpu=2, labels={KEY: "batch"}, taints=[f"{POOL}:NoSchedule"]),
        make_pod("copy") | {"spec": admitted(cluster, "shop", cpu=1) | {"schedulerName": DEFAULT}},
    )
    assert cluster.wait_bound("copy") == "pooled"

    # The schema does not restrict a profile's name.
    name = 'a" + string(1) + "\\ \'<b>\n{{ c }}: #'
    release.helm("upgrade", CHART, values=ON | {"config": {"profiles": [{"schedulerName": name}]}})
    wait_for(lambda: admitted(cluster, "shop")["schedulerName"] == name)
    assert "nodeSelector" not in admitted(cluster, "shop")
    run_with_hook(cluster, lambda: release.helm("uninstall"))


@pytest.mark.parametrize("pool", ["pool=-", "a..b/pool=x", "pool.=x", 'pool=x" || true'])
def test_a_pool_that_would_make_pods_invalid_is_refused(pool):
    served = ["--api-versions", "admissionregistration.k8s.io/v1/MutatingAdmissionPolicy"]
    with pytest.raises(HelmError, match="nodePool"):
        render(ON | {"nodePool": pool}, flags=served)


def test_the_kustomize_patch_gives_workloads_the_scheduler_and_the_pool(cluster, tmp_path):
    pod = {"schedulerName": DEFAULT, "nodeSelector": {"disk": "ssd"}}
    cron = cron_job("cron", **pod)
    job = cron | {"kind": "Job", "spec": cron["spec"]["jobTemplate"]["spec"]}
    agent = make_deployment("agent", 1, **pod) | {"kind": "DaemonSet"}
    del agent["spec"]["replicas"]
    workloads = [make_deployment("web", 1, **pod), stateful_set("db", 1, **pod), job, cron, agent]
    (tmp_path / "app.yaml").write_text(yaml.safe_dump_all(workloads))
    (patch,) = blocks("yaml")
    (tmp_path / "kustomization.yaml").write_text(f"resources: [app.yaml]\n{patch}")

    created = cluster.kubectl("create", "-k", tmp_path, "--dry-run=server", "-o", "yaml")
    made = list(yaml.safe_load_all(created))
    assert len(made) == len(workloads)
    for obj in made:
        spec = obj["spec"].get("jobTemplate", obj)["spec"]["template"]["spec"]
        if obj["kind"] == "DaemonSet":
            assert spec["schedulerName"] == DEFAULT
        else:
            assert (spec["schedulerName"], spec["nodeSelector"]) == ("berth", {"disk": "ssd", KEY: "batch"})
            assert spec["tolerations"] == [{"key": KEY, "value": "batch", "effect": "NoSchedule"}]
