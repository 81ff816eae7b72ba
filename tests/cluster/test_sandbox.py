import itertools
import os
import re
import shlex
import signal
import socket
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

import pytest

from deploy.generate import CHART, NAMESPACE
from scheduler.sandbox import binaries, control_plane, release
from scheduler.sandbox.api import Api
from scheduler.sandbox.busy import make_busy
from scheduler.sandbox.control_plane import ControlPlane
from scheduler.sandbox.errors import ApiError, SandboxError
from scheduler.sandbox.manifests import read_manifests
from tests.deploy.chart import helm
from tests.support import make_deployment, make_node, make_pod, wait_for

SANDBOX = [sys.executable, "-m", "scheduler", "sandbox"]
EXAMPLES = Path(__file__).parents[2] / "deploy" / "examples"
GPU = "nvidia.com/gpu"


def settled(cluster, name):
    wait_for(lambda: cluster.pod(name)["status"]["phase"] != "Pending", f"the kubelet to see {name}")
    status = cluster.pod(name)["status"]
    return status.get("reason", status["phase"])


def live_processes():
    """Parent by pid, without zombies: in a container nothing may collect an orphan."""
    table = subprocess.check_output(["ps", "-A", "-o", "pid=,ppid=,stat="], text=True)
    rows = map(str.split, table.splitlines())
    return {int(pid): int(parent) for pid, parent, state in rows if not state.startswith("Z")}


def test_loading_keeps_status_and_termination_and_reset_removes_everything(cluster):
    held = {"deletionTimestamp": "2030-01-01T00:00:00Z", "finalizers": ["example.com/hold"]}
    objects = [
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "team"}},
        make_node("n1"),
        make_pod("a", namespace="team", node="n1", metadata=held, status={"phase": "Running"}),
    ]
    for _ in range(2):  # the names are free again after a reset
        cluster.create(*objects)
        pod = cluster.pod("a", "team")
        assert pod["status"]["phase"] == "Running"
        assert "deletionTimestamp" in pod["metadata"]
        cluster.reset()
        assert cluster.api.list("Pod") == cluster.api.list("Node") == []


def test_bulk_create_list_and_watch(cluster):
    _, version = cluster.api.list_with_version("Node")
    cluster.api.create_all(make_node(f"n{i}", zone="ab"[i % 2]) for i in range(40))
    assert len(cluster.api.list("Node", labelSelector="topology.kubernetes.io/zone=a")) == 20
    events = list(islice(cluster.api.watch("Node", since=version, seconds=30), 40))
    assert {(change, node["metadata"]["name"]) for change, node in events} == {
        ("ADDED", f"n{i}") for i in range(40)
    }


def test_refusals_name_the_fault(cluster):
    with pytest.raises(ApiError, match=r'unknown field "spec\.nodeSelecter"'):
        cluster.create(make_pod("a", nodeSelecter={}))
    with pytest.raises(ApiError, match="serves no kind 'Pud'"):
        cluster.api.list("Pud")
    with pytest.raises(SandboxError, match='pods "a" not found'):
        cluster.kubectl("get", "pod", "a")


def test_tokens_and_client_certificates_are_checked(cluster):
    plane = cluster.plane
    with pytest.raises(ApiError) as refusal:
        Api(plane.server, ca_file=plane.credentials.ca_file, token="wrong").list("Pod")
    assert refusal.value.code == 401
    cert, key = plane.credentials.issue("visitor")
    kubeconfig = plane.write_kubeconfig(user={"client-certificate": str(cert), "client-key": str(key)})
    with pytest.raises(SandboxError, match='User "visitor" cannot list'):
        plane.kubectl("--kubeconfig", kubeconfig, "get", "pods")


@pytest.mark.usefixtures("kubelet")
def test_kubelet_runs_what_fits_and_fails_the_rest(cluster):
    cluster.create(make_node("n1", cpu=2, memory="1Gi", pods=2, resources={"example.com/gpu": 1}))
    for name, requests, outcome in [
        ("first", {"cpu": "1500m", "example.com/gpu": 1}, "Running"),
        ("cpu", {"cpu": "501m"}, "OutOfcpu"),
        ("memory", {"memory": "1025Mi"}, "OutOfmemory"),
        ("gpu", {"example.com/gpu": 1}, "OutOfexample.com/gpu"),
        ("exact", {"cpu": "500m", "memory": "1Gi"}, "Running"),
        ("third", {}, "OutOfpods"),
    ]:
        cluster.create(make_pod(name, node="n1", requests=requests))
        assert settled(cluster, name) == outcome
    assert cluster.condition("first", kind="Ready")["status"] == "True"

    cluster.api.delete("Pod", "first", grace=3600)
    wait_for(lambda: not cluster.api.list("Pod", fieldSelector="metadata.name=first"), "the deletion")
    cluster.create(make_pod("successor", node="n1", cpu="1500m"))
    assert settled(cluster, "successor") == "Running"


@pytest.mark.usefixtures("kubelet", "controller_manager")
def test_a_deployment_becomes_available_under_kube_scheduler(cluster, supervise):
    cluster.create(make_node("n1"), make_deployment("web", 3))
    supervise(cluster.plane.start_kube_scheduler({"profiles": [{"schedulerName": "berth"}]}))
    wait_for(lambda: cluster.api.get("apps/v1/Deployment", "web")["status"].get("availableReplicas") == 3)


def test_a_taken_port_and_restarts_are_survived(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        ports, free_port = [taken.getsockname()[1]], control_plane.free_port
        monkeypatch.setattr(control_plane, "free_port", lambda: ports.pop() if ports else free_port())
        with ControlPlane(kubelet=True) as plane:
            plane.api.create(make_node("n1"))
            plane.api_server.kill()
            with pytest.raises(ApiError):
                plane.api.list("Node")
            plane.restart_etcd()
            plane.restart_api_server()
            plane.api.create(make_pod("a", node="n1"))
            wait_for(lambda: plane.api.get("Pod", "a")["status"]["phase"] == "Running")
    assert None not in (plane.etcd.exit_code, plane.api_server.exit_code, plane.kubelet.exit_code)
    assert not plane.directory.exists()


def test_a_failed_start_shows_the_log_and_cleans_up():
    plane = ControlPlane(api_server_flags=["--no-such-flag"])
    with pytest.raises(SandboxError, match="unknown flag: --no-such-flag"), plane:
        pass
    assert plane.etcd.exit_code is not None
    assert not plane.directory.exists()


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 0), (signal.SIGKILL, -signal.SIGKILL)])
def test_the_command_serves_kubectl_and_leaves_nothing_behind(number, code):
    with subprocess.Popen([*SANDBOX, "--nodes", "3"], stdout=subprocess.PIPE, text=True) as sandbox:
        try:
            exports = []
            for line in sandbox.stdout:
                if "export" in line:
                    exports.append(line)
                if "Ctrl-C" in line:
                    break
            assert len(exports) == 2
            script = "".join(exports) + 'kubectl --cache-dir "${KUBECONFIG%/*}/cache" get nodes -o name'
            nodes = subprocess.check_output(["sh", "-c", script], text=True).split()
            assert nodes == ["node/node-1", "node/node-2", "node/node-3"]
            children = {pid for pid, parent in live_processes().items() if parent == sandbox.pid}
            assert len(children) == 6
            sandbox.send_signal(number)
            assert sandbox.wait(30) == code
        finally:
            sandbox.kill()
    directory = Path(exports[0].strip().partition("=")[2]).parent
    wait_for(lambda: not children & live_processes().keys() and not directory.exists(), "the clean-up")


def test_the_example_for_devices_runs_on_gpu_nodes(tmp_path):
    example = (
        (EXAMPLES.parents[1] / "docs" / "devices.md").read_text().split("```yaml")[1].partition("```")[0]
    )
    (tmp_path / "example.yaml").write_text(example)
    with subprocess.Popen([*SANDBOX, "--gpu-nodes", "1"], stdout=subprocess.PIPE, text=True) as sandbox:
        try:
            lines = itertools.takewhile(lambda line: "Ctrl-C" not in line, sandbox.stdout)
            script = "".join(line for line in lines if "export" in line) + (
                'k() { kubectl --cache-dir cache "$@"; }; k apply -f example.yaml'
                " && k wait --for=condition=Ready --timeout=60s pod/train"
                " && k get resourceclaims -o jsonpath='{..results[0].pool}/{..results[0].device}'"
            )
            output = subprocess.check_output(["sh", "-c", script], text=True, cwd=tmp_path)
            assert output.endswith("gpu-node-1/gpu-2")
        finally:
            sandbox.terminate()


def test_the_demo_reports_placements_and_the_pending_pod():
    output = subprocess.check_output([*SANDBOX, "--demo"], text=True)
    zones = re.findall(r"^web-\S+ +Running +node-\d +zone-(\w)", output, re.MULTILINE)
    assert sorted(zones) == list("aabbcc")
    assert re.search(r"^train +Running +gpu-1", output, re.MULTILINE)
    assert "Why report is Pending:\n  0/5 nodes are available: 1 node(s) had untolerated taint" in output
    explained = output.partition("$ berth explain report\n")[2]
    assert "needs 12 CPU" in explained
    assert "Not for this pod: 1 node for pods that use nvidia.com/gpu" in explained
    assert "- lower the CPU request to" in explained
    assert explained.endswith("No pod has a priority below this one's 0.\n")
    assert max(map(len, output.splitlines())) <= 80


def test_a_plugin_decides_and_the_printed_commands_are_given_it():
    command = [*SANDBOX, "--nodes", "3", "--plugin", "plugins", "--config", "plugins/config.yaml"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=EXAMPLES) as sandbox:
        try:
            lines = list(itertools.takewhile(lambda line: "Ctrl-C" not in line, sandbox.stdout))
            status, ui = (shlex.split(line) for line in lines if "--kubeconfig" in line)
            assert ui == ["ui" if word == "status" else word for word in status]
            script = "".join(line for line in lines if "export" in line) + (
                'k() { kubectl --cache-dir "${KUBECONFIG%/*}/cache" "$@"; }'
                "; k label node node-2 example.com/hourly-price=1"
                # Pods and nodes come on separate watches. The selector holds the pod until the price is seen.
                " && k label node node-2 node-1 node-3 priced=yes && k run a --image=a"
                ' --overrides=\'{"spec": {"schedulerName": "berth", "nodeSelector": {"priced": "yes"}}}\''
                " && k wait --for=condition=Ready --timeout=60s pod/a && k get pod a -o yaml"
            )
            pod = subprocess.check_output(["sh", "-c", script], text=True)
            assert "nodeName: node-2" in pod, pod
            assert "CheaperNode" in pod
            explain = [*("explain" if word == "ui" else word for word in ui), "a"]
            explained = subprocess.check_output(explain, text=True, env={"PATH": os.defpath}, cwd="/")
            assert "CheaperNode" in explained
        finally:
            sandbox.terminate()


def test_the_crds_are_the_charts():
    originals = [*CHART.glob("crds/*.yaml"), *CHART.glob("files/*.yaml")]
    copies = {path.name: path.read_text() for path in release.CRDS.iterdir()}
    assert copies == {path.name: path.read_text() for path in originals}, (
        f"copy the chart's to {release.CRDS}"
    )


class TestBusy:
    @pytest.fixture(scope="class")
    @staticmethod
    def plane():
        with ControlPlane(controller_manager=True, kubelet=True) as plane:
            make_busy(plane.api, release.install(plane, quotas=True))
            yield plane

    def test_work_waits_for_many_causes(self, plane):
        waiting = plane.api.list("Pod", fieldSelector="status.phase!=Running")
        causes = {
            "large-model": (1, f"24 Insufficient {GPU}"),
            "ablation": (4, "0 of 4 fit"),
            "augment": (2, f"has a max of 40 {GPU}"),
            "align": (3, "3 of 4 members exist"),
            "evaluate": (1, "SchedulingGated"),
            "tokenize": (1, "breth"),
            "web": (3, "didn't match pod anti-affinity rules"),
            "orders-db": (1, "persistentVolumeClaim"),
            "search-index": (1, "unbound immediate PersistentVolumeClaims"),
        }
        apps = Counter(pod["metadata"]["labels"]["app"] for pod in waiting)
        assert apps == {app: count for app, (count, _) in causes.items()}
        for app, (_, cause) in causes.items():
            assert cause in str([pod for pod in waiting if pod["metadata"]["labels"]["app"] == app]), app

    def test_many_gpus_are_free_but_no_whole_node(self, plane):
        free = {node["metadata"]["name"]: 8 for node in plane.api.list("Node", labelSelector="pool=gpu")}
        for pod in plane.api.list("Pod", fieldSelector="status.phase=Running"):
            if gpus := pod["spec"]["containers"][0]["resources"]["requests"].get(GPU):
                free[pod["spec"]["nodeName"]] -= int(gpus)
        assert (len(free), sum(free.values()), max(free.values())) == (24, 29, 6)

    def test_explain_finds_the_quotas_with_no_flag(self, plane):
        command = [
            *SANDBOX[:-1],
            "explain",
            "large-model",
            "-n",
            "inference",
            "--kubeconfig",
            plane.kubeconfig,
        ]
        assert re.search(rf"{GPU} +44 +8 +44 +80", subprocess.check_output(command, text=True))
        assert plane.api.get("coordination.k8s.io/v1/Lease", "berth", "kube-system")["spec"]["holderIdentity"]

    def test_the_chart_installs_and_its_pods_run_and_nothing_is_evicted(self, plane):
        def placements():
            pods = plane.api.list("Pod", labelSelector="app")
            return {pod["metadata"]["uid"]: pod["spec"].get("nodeName") for pod in pods}

        before = placements()
        values = {"podGroups": {"installCRD": True}, "quotas": {"installCRD": True}}
        helm("install", "berth", CHART, "-n", NAMESPACE, "--create-namespace", values=values, plane=plane)
        wait_for(
            lambda: len(plane.api.list("Pod", NAMESPACE, fieldSelector="status.phase=Running")) == 2,
            "the chart's pods",
        )
        assert placements() == before
        assert plane.api.list("Event", fieldSelector="reason=Preempted") == []


@pytest.mark.usefixtures("berth", "controller_manager")
def test_the_examples_behave_as_their_comments_say(cluster):
    cluster.create(*(make_node(f"node-{zone}", zone=f"zone-{zone}") for zone in "abc"))
    cluster.kubectl("apply", "-f", EXAMPLES)
    assert cluster.wait_bound("zone-b-only") == "node-b"
    assert "3 Insufficient cpu" in cluster.wait_pending("too-big")

    def web_nodes():
        return sorted(
            pod["spec"].get("nodeName", "") for pod in cluster.api.list("Pod", labelSelector="app=web")
        )

    wait_for(lambda: web_nodes() == sorted(["node-a", "node-b", "node-c"] * 2), "an even spread")


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["--nodes", "-1"], 2, "not a whole number"),
        (["--demo", "--gpu-nodes", "1"], 2, "--gpu-nodes: not allowed with argument --demo"),
        (["--busy", "--nodes", "1"], 2, "--nodes: not allowed with argument --busy"),
        (["--plugin", "missing.py"], 2, "'missing.py' is not a file or folder"),
        (["--config", "missing.yaml"], 2, "'missing.yaml' is not a file"),
        (["--kubernetes-version", "../latest"], 1, "'../latest' is not a version"),
    ],
)
def test_bad_arguments_are_named(arguments, code, message):
    env = {name: value for name, value in os.environ.items() if name != "KUBEBUILDER_ASSETS"}
    done = subprocess.run([*SANDBOX, *arguments], capture_output=True, text=True, env=env, check=False)
    assert done.returncode == code
    assert message in done.stderr
    assert "Traceback" not in done.stderr


def test_kubebuilder_assets_come_first(tmp_path, monkeypatch):
    (tmp_path / "etcd").touch()
    monkeypatch.setenv("KUBEBUILDER_ASSETS", str(tmp_path))
    assert binaries.find_program("etcd") == tmp_path / "etcd"
    monkeypatch.setenv("KUBEBUILDER_ASSETS", str(tmp_path / "missing"))
    with pytest.raises(SandboxError, match="is not a folder"):
        binaries.find_program("etcd")


def test_concurrent_callers_fetch_once(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with ThreadPoolExecutor() as pool:
        (directory,) = set(pool.map(binaries.fetch, ["etcd"] * 3, ["3.4.16"] * 3))
    assert directory.is_relative_to(tmp_path / "berth")
    assert "3.4.16" in subprocess.check_output([directory / "etcd", "--version"], text=True)
    assert capsys.readouterr().err.count("Fetching") == 1


def test_a_failed_fetch_says_why_and_caches_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with pytest.raises(SandboxError, match=r"cannot fetch etcd 0\.0\.1 from conda-forge"):
        binaries.fetch("etcd", "0.0.1")
    assert not list(tmp_path.glob("berth/etcd*"))
    monkeypatch.setitem(sys.modules, "rattler", None)
    with pytest.raises(SandboxError, match=r"needs py-rattler.*\[sandbox\]"):
        binaries.fetch("etcd", "3.4.16")


def test_a_bad_manifest_is_named(tmp_path):
    path = tmp_path / "pods.yaml"
    path.write_text("{apiVersion: v1, kind: Pod, metadata: {}}\n---\nkind: Pod\n")
    with pytest.raises(SandboxError, match=r"pods\.yaml: document 2 needs apiVersion"):
        read_manifests(path)
