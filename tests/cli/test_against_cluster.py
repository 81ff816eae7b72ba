"""The offline commands beside a real API server, real controllers and `berth run`."""

import json
import os
import random
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
import yaml

from deploy.generate import DEPLOY
from scheduler.engine.binding.decision_record import ANNOTATION
from scheduler.manifests.cluster_snapshot import ClusterSnapshot
from scheduler.manifests.sources.files import ManifestReader
from scheduler.model.pod import parse_pod
from tests.deploy.chart import only, render
from tests.manifests import random_manifests
from tests.support import make_container, make_deployment, make_node, make_pod, wait_for
from tests.support.commands import JSON
from tests.support.engine import bound, manifest, spread
from tests.support.load import node_metrics, serve_node_metrics

SECRET = "hunter2"


@pytest.fixture
def live(cluster, run):
    return lambda *arguments: run(*arguments, "--kubeconfig", cluster.plane.kubeconfig)


@pytest.fixture
def tidy(cluster):
    """Removes what the cluster's reset does not know of."""
    yield
    cluster.kubectl("delete", "limitranges", "--all", "--all-namespaces")
    cluster.kubectl("delete", "customresourcedefinitions", "--all")


def get_scheduling_fields(pod):
    fields = ("resources", "priority", "may_preempt", "node_rule", "terms", "ports")
    return {name: getattr(pod, name) for name in fields} | {"tolerations": set(pod.tolerations)}


@pytest.mark.usefixtures("tidy", "berth")
def test_seeded_manifests_get_the_same_answer_offline(cluster, run, write, pytestconfig):
    """Ties break at random, so each pod is compared on the cluster as the real run has left it."""
    rng, verdicts = random.Random(pytestconfig.getoption("seed")), Counter()
    objects = random_manifests.generate_admission_objects(rng)
    cluster.create(*objects)
    for number in range(max(pytestconfig.getoption("decisions") // 8, 40)):
        pod = random_manifests.generate_pod(rng, f"p{number}")
        name, namespace, path = f"p{number}", pod["metadata"]["namespace"], write([*objects, pod])
        reader = ManifestReader()
        reader.read_paths([path])
        (stored,) = cluster.create(pod)
        assert get_scheduling_fields(
            ClusterSnapshot(reader.manifests).pods[f"{namespace}/{name}"]
        ) == get_scheduling_fields(parse_pod(stored))

        condition = wait_for(lambda: cluster.condition(name, namespace), "a verdict")  # noqa: B023
        (simulated,) = run("simulate", "-f", path, *JSON).json["pods"]
        if condition["status"] == "False":
            assert (simulated["node"], simulated["message"]) == (None, condition["message"])
            verdicts["refused"] += 1
            cluster.api.delete("Pod", name, namespace)
            continue
        real = cluster.pod(name, namespace)
        record = json.loads(real["metadata"]["annotations"][ANNOTATION])
        objects.append(bound(pod, real["spec"]["nodeName"]))
        contest = run("explain", f"{namespace}/{name}", objects, *JSON).json["recomputed"]
        assert (contest["feasible"], contest["tied"]) == (record["feasible"], record.get("tied", 1))
        assert contest["standings"][0]["node"] == real["spec"]["nodeName"]
        assert list(contest["standings"][0]["scores"].values()) == record.get("scores", [[0, []]])[0][1]
        assert simulated["node"] == real["spec"]["nodeName"] or contest["tied"] > 1
        verdicts["bound"] += 1
    assert min(verdicts["refused"], verdicts["bound"]) >= 5


@pytest.mark.usefixtures("berth", "controller_manager")
def test_workloads_end_up_as_under_the_real_controllers(cluster, run, live):
    def like(kind, version, name, *, drop, **pod):
        spec = make_deployment(name, 1, **pod)["spec"]
        return manifest(version, kind, name, spec={key: spec[key] for key in spec if key not in drop})

    nodes = [make_node(f"n{i}", zone=f"zone-{i}") for i in range(3)]
    nodes += [make_node("cordoned", unschedulable=True), make_node("tainted", taints=["a:NoSchedule"])]
    job = like("Job", "batch/v1", "batch", drop=("replicas", "selector"), cpu=9, restartPolicy="Never")
    job["spec"] |= {"parallelism": 3, "completions": 2}
    workloads = [
        make_deployment("web", 6, cpu=1, topologySpreadConstraints=[spread("web")]),
        like("DaemonSet", "apps/v1", "agent", drop=("replicas",), cpu="100m"),
        like("StatefulSet", "apps/v1", "db", drop=(), nodeSelector={"kubernetes.io/hostname": "n1"}),
        job,
    ]
    offline = run("simulate", nodes, workloads, *JSON).json["pods"]
    expected = Counter((pod["name"].partition("-")[0], pod["node"]) for pod in offline)
    cluster.create(*nodes, *workloads)

    def placements():
        pods = [pod for pod in cluster.api.list("Pod") if pod["status"].get("conditions")]
        return Counter((pod["metadata"]["labels"]["app"], pod["spec"].get("nodeName")) for pod in pods)

    wait_for(lambda: placements() == expected, f"the placements {expected}")
    # Applied again they make nothing new, and a larger Deployment makes the difference.
    assert live("simulate", workloads, "--ignore-pending", *JSON).nodes == {"batch-0": None, "batch-1": None}
    workloads[0]["spec"]["replicas"] = 8
    assert len(live("simulate", workloads[:1], "--ignore-pending", *JSON).nodes) == 2


def test_the_record_rides_on_the_binding_and_can_be_switched_off(cluster, start_berth, live):
    cluster.create(make_node("small"), make_node("large", cpu=16))
    start_berth()
    start_berth("--scheduler-name=quiet", "--record-decisions=false")
    cluster.create(make_pod("a", cpu=2))
    cluster.wait_bound("a")
    answer = live("explain", "a", *JSON).json
    assert answer["recorded"] == answer["recomputed"]
    assert [standing["node"] for standing in answer["recorded"]["standings"]] == ["large", "small"]
    assert len(cluster.pod("a")["metadata"]["annotations"][ANNOTATION]) < 250

    cluster.create(make_pod("b", schedulerName="quiet"))
    cluster.wait_bound("b")
    assert "annotations" not in cluster.pod("b")["metadata"]
    assert "Nothing. Berth did not bind this pod" in live("explain", "b").out
    (container,) = only(render({"recordDecisions": False}), "Deployment")["spec"]["template"]["spec"][
        "containers"
    ]
    assert "--record-decisions=false" in container["args"]


@pytest.mark.usefixtures("tidy")
def test_a_snapshot_answers_as_the_cluster_does_and_holds_no_secret(cluster, live, run, write):
    extender = {"urlPrefix": f"http://me:{SECRET}@127.0.0.1:1/{SECRET}", "prioritizeVerb": "p", "weight": 1}
    release = render({"nodePool": "pool=batch", "config": {"extenders": [extender]}})
    parts = [only(release, "ConfigMap"), only(release, "Deployment")]
    cluster.create(manifest("v1", "Namespace", parts[0]["metadata"]["namespace"], namespace=None), *parts)
    cluster.kubectl(
        "apply", "-f", DEPLOY / "crds.yaml", "-f", DEPLOY.parent / "charts/berth/files/podgroups.yaml"
    )
    cluster.plane.wait_for_crds()
    cluster.kubectl("apply", "-f", DEPLOY / "profiles" / "bin-packing.yaml")
    container = make_container(cpu=3, env=[{"name": "KEY", "value": SECRET}], command=[SECRET], args=[SECRET])
    container["livenessProbe"] = {"exec": {"command": [SECRET]}}
    leaky = {"containers": [container], "metadata": {"annotations": {"note": SECRET, "my.io/rack": "r1"}}}
    gang = {"scheduling.x-k8s.io/pod-group": "train"}
    cluster.create(
        make_node("inside", labels={"pool": "batch"}),
        make_node("outside"),
        make_pod("there", node="inside", **leaky),
        make_pod("stuck", cpu=2),
        make_pod("packed", schedulerName="bin-packing"),
        make_pod("foreign", cpu=2, schedulerName="default-scheduler"),
        make_pod("member", labels=gang),
        manifest("scheduling.x-k8s.io/v1alpha1", "PodGroup", "train", spec={"minMember": 2}),
        manifest("v1", "Secret", "s", stringData={"key": SECRET}),
    )
    workload = make_deployment("idle", 0, containers=[container]) | {"kind": "ReplicaSet"}
    cluster.kubectl("apply", "-f", "-", stdin=json.dumps(workload))

    serve_node_metrics(cluster.plane)
    cluster.kubectl("create", "-f", "-", stdin=json.dumps(node_metrics("inside", cpu=1)))

    answer = live("simulate", *JSON)
    assert answer.nodes == {"stuck": None, "packed": "inside", "foreign": "outside", "member": None}
    assert {used["schedulerName"]: used["source"] for used in answer.json["profiles"]} == {
        "berth": "release berth in namespace berth-system, node pool pool=batch",
        "bin-packing": "SchedulerProfile bin-packing",
        "default-scheduler": "built in",
    }
    for form in ("json", "yaml"):
        text = live("snapshot", "-o", form).out
        assert SECRET not in text
        assert "my.io/rack" not in text
        assert {"NodeMetrics", "PodGroup"} < {item["kind"] for item in yaml.safe_load(text)["items"]}
        path = write(text)
        for command in (("simulate",), ("explain", "stuck"), ("explain", "member"), ("capacity", "stuck")):
            assert run(*command, "-f", path) == live(*command)
    assert "my.io/rack" in live("snapshot", "--keep-annotation", "my.io/").out


def test_kubectl_berth_needs_only_the_right_to_list(cluster):
    rules = [{"apiGroups": [""], "resources": ["nodes", "pods"], "verbs": ["list"]}]
    cluster.create(
        make_node("n1"),
        make_pod("big", cpu=5),
        manifest("v1", "ServiceAccount", "reader"),
        manifest("rbac.authorization.k8s.io/v1", "ClusterRole", "reader", namespace=None, rules=rules),
    )
    cluster.kubectl(
        "create", "clusterrolebinding", "r", "--clusterrole=reader", "--serviceaccount=default:reader"
    )
    kubeconfig = cluster.plane.write_kubeconfig(token=cluster.kubectl("create", "token", "reader").strip())
    command = [cluster.plane.program("kubectl"), "berth", "explain", "big", "--context", "sandbox"]
    environment = os.environ | {"PATH": str(Path(sys.executable).parent), "KUBECONFIG": str(kubeconfig)}
    words = " ".join(subprocess.check_output(command, env=environment, text=True).split())
    assert "needs 5 CPU, 4 free" in words
    assert "could not be listed, and are taken not to exist: " in words
    assert "Berth's own configuration could not be read" in words
