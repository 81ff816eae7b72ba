"""Real etcd and kube-apiserver on loopback, and the programs that can be started against them."""

import base64
import json
import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self

import urllib3

from scheduler.sandbox.api import Api, Object
from scheduler.sandbox.binaries import KUBERNETES_VERSION, find_program
from scheduler.sandbox.credentials import Credentials
from scheduler.sandbox.errors import ApiError, SandboxError
from scheduler.sandbox.processes import PortTaken, Process, ProcessGroup, free_port

_CRD = "apiextensions.k8s.io/v1/CustomResourceDefinition"
# No node lifecycle controller: these nodes send no heartbeats, and it would evict their pods.
CONTROLLERS = (
    "daemonset",
    "deployment",
    "disruption",
    "ephemeral-volume",
    "garbagecollector",
    "job",
    "namespace",
    "persistentvolume-binder",
    "pv-protection",
    "pvc-protection",
    "replicaset",
    "replicationcontroller",
    "resourceclaim-controller",
    "serviceaccount",
    "statefulset",
)


class ControlPlane:
    """A context manager. Leaving it, or dying in it, ends every process it started and removes its files.

    To inject a fault, call `etcd.kill()` or `api_server.kill()`, and later the matching `restart_` method.
    """

    api: Api
    kubeconfig: Path  # the administrator's
    credentials: Credentials
    directory: Path
    etcd: Process
    api_server: Process

    def __init__(
        self,
        *,
        kubernetes_version: str = KUBERNETES_VERSION,
        controller_manager: bool = False,
        kubelet: bool = False,
        api_server_flags: Sequence[str] = (),
        etcd_data: Path | None = None,
    ) -> None:
        """`etcd_data` is a folder that `save_etcd_data` wrote. The cluster starts from a copy of it."""
        self._etcd_data = etcd_data
        self._version = kubernetes_version
        self._with_controller_manager = controller_manager
        self._with_kubelet = kubelet
        self._api_server_flags = api_server_flags

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self._group = ProcessGroup()
            stack.callback(self._group.close)
            self.directory = self._group.directory
            self.credentials = Credentials(self.directory)
            if self._etcd_data is not None:
                shutil.copytree(self._etcd_data, self._group.fast_directory / "etcd")
            self.etcd = _on_free_port(self._start_etcd)
            self.api_server = _on_free_port(self._start_api_server)
            self.api = Api(self.server, ca_file=self.credentials.ca_file, token=self.credentials.token)
            stack.callback(self.api.close)
            self.kubeconfig = self.write_kubeconfig()
            if self._with_controller_manager:
                self.controller_manager = self.start_controller_manager()
            if self._with_kubelet:
                self.kubelet = self.start_kubelet()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    @property
    def server(self) -> str:
        return self.api_server.url

    def program(self, name: str) -> Path:
        return find_program(name, self._version)

    def write_kubeconfig(
        self, *, token: str | None = None, server: str | None = None, user: Object | None = None
    ) -> Path:
        """A new kubeconfig, by default the administrator's. `user` is a whole user entry."""
        authority = base64.b64encode(self.credentials.ca_file.read_bytes()).decode()
        cluster = {"server": server or self.server, "certificate-authority-data": authority}
        if user is None:
            user = {"token": self.credentials.token if token is None else token}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": "sandbox", "user": user}],
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": "sandbox"}}],
            "current-context": "sandbox",
        }
        return self._write("kubeconfig", config)

    def kubectl(self, *arguments: str | Path, stdin: str = "") -> str:
        """Run kubectl as the administrator, and return what it printed."""
        flags = [f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.directory / 'kubectl'}"]
        command = [self.program("kubectl"), *flags, *arguments]
        done = subprocess.run(command, input=stdin, capture_output=True, text=True, check=False)
        if done.returncode:
            raise SandboxError(f"kubectl {' '.join(map(str, arguments))}: {done.stderr.strip()}")
        return done.stdout

    def wait_for_crds(self) -> None:
        """Until every CRD is established and in discovery. `kubectl wait` fails on one that is too new."""
        self.api_server.wait_until(lambda: all(map(self._is_served, self.api.list(_CRD))))

    def _is_served(self, crd: Object) -> bool:
        spec, conditions = crd["spec"], crd["status"]["conditions"] or ()
        if not any(each["type"] == "Established" and each["status"] == "True" for each in conditions):
            return False
        for version in (each["name"] for each in spec["versions"] if each["served"]):
            try:
                served = self.api.request("GET", f"/apis/{spec['group']}/{version}")["resources"]
            except ApiError:
                return False
            if spec["names"]["plural"] not in (each["name"] for each in served):
                return False
        return True

    def restart_etcd(self) -> None:
        """Kill etcd if it runs, and start it on the same port and data."""
        self.etcd.kill()
        self.etcd = self._start_etcd(_port(self.etcd))

    def restart_api_server(self) -> None:
        """Kill the API server if it runs, and start it on the same port."""
        self.api_server.kill()
        self.api_server = self._start_api_server(_port(self.api_server))

    def save_etcd_data(self, directory: Path) -> None:
        """Stop the API server and etcd, and copy etcd's data to a new folder."""
        self.api_server.kill()
        self.etcd.stop()
        shutil.copytree(self._group.fast_directory / "etcd", directory)

    def start_process(self, name: str, command: Sequence[str | Path]) -> Process:
        """Any other program that must end with the control plane."""
        return self._group.start(name, command)

    def start_controller_manager(self, controllers: Sequence[str] = CONTROLLERS) -> Process:
        flags = [
            f"--kubeconfig={self.kubeconfig}",
            f"--controllers={','.join(controllers)}",
            "--leader-elect=false",
            "--kube-api-qps=2000",
            "--kube-api-burst=4000",
            f"--flex-volume-plugin-dir={self.directory / 'flex'}",  # it would create one under /usr
        ]
        return _on_free_port(lambda port: self._serve("kube-controller-manager", port, flags, "/healthz"))

    def start_kubelet(self, lifelike_namespace: str | None = None) -> Process:
        command = [
            sys.executable,
            "-m",
            "scheduler.sandbox.kubelet",
            self.server,
            str(self.credentials.ca_file),
            *filter(None, [lifelike_namespace]),
        ]
        process = self._group.start("kubelet", command, env={"BERTH_SANDBOX_TOKEN": self.credentials.token})
        process.wait_until(lambda: "watching" in process.log())
        return process

    def start_kube_scheduler(self, config: Object | None = None, *flags: str, wait: bool = True) -> Process:
        """The real kube-scheduler, synced if `wait`. `config` holds KubeSchedulerConfiguration fields."""
        config = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "leaderElection": {"leaderElect": False},
            **(config or {}),
        }
        config["clientConnection"] = {
            "kubeconfig": str(self.kubeconfig),
            **config.get("clientConnection", {}),
        }
        arguments = [
            f"--config={self._write('kube-scheduler', config)}",
            "--authorization-always-allow-paths=/healthz,/livez,/readyz,/metrics",
            *flags,
        ]
        ready_paths = ["/readyz"] if wait else []
        return _on_free_port(lambda port: self._serve("kube-scheduler", port, arguments, *ready_paths))

    def start_berth(
        self,
        *arguments: str | Path,
        kubeconfig: Path | None = None,
        env: Mapping[str, str] | None = None,
        wait: bool = True,
    ) -> Process:
        """`berth run`, ready unless `wait` is false. Its probes and metrics are under the process's `url`."""

        def start(port: int) -> Process:
            command = [sys.executable, "-m", "scheduler", "run"]
            command += ["--kubeconfig", str(kubeconfig or self.kubeconfig), "--port", str(port)]
            process = self._group.start(
                "berth", [*command, *arguments], url=f"http://127.0.0.1:{port}", env=env
            )
            if wait:
                process.wait_until(lambda: self._answers(f"{process.url}/readyz"))
            return process

        return _on_free_port(start)

    def _start_etcd(self, port: int) -> Process:
        url = f"http://127.0.0.1:{port}"
        command = [
            str(self.program("etcd")),
            f"--data-dir={self._group.fast_directory / 'etcd'}",
            f"--listen-client-urls={url}",
            f"--advertise-client-urls={url}",
            "--listen-peer-urls=http://127.0.0.1:0",
            f"--quota-backend-bytes={8 * 2**30}",
        ]
        process = self._group.start("etcd", command, url=url)
        # Its own log, not its port: after a lost race, another sandbox's etcd would answer there.
        process.wait_until(lambda: "ready to serve client requests" in process.log())
        return process

    def _start_api_server(self, port: int) -> Process:
        flags = [
            f"--etcd-servers={self.etcd.url}",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--authorization-mode=RBAC",
            f"--token-auth-file={self.credentials.token_file}",
            f"--client-ca-file={self.credentials.ca_file}",
            f"--service-account-key-file={self.credentials.key_file}",
            f"--service-account-signing-key-file={self.credentials.key_file}",
            "--service-account-issuer=berth-sandbox",
            # Each waits for a controller that may not be running.
            "--disable-admission-plugins=TaintNodesByCondition,ServiceAccount",
            *self._api_server_flags,
        ]
        return self._serve("kube-apiserver", port, flags, "/readyz", "/api/v1/namespaces/default")

    def _serve(self, name: str, port: int, flags: Sequence[str], *ready_paths: str) -> Process:
        command = [
            str(self.program(name)),
            "--bind-address=127.0.0.1",
            f"--secure-port={port}",
            f"--tls-cert-file={self.credentials.cert_file}",
            f"--tls-private-key-file={self.credentials.key_file}",
            *flags,
        ]
        process = self._group.start(name, command, url=f"https://127.0.0.1:{port}")
        token = self.credentials.token if name == "kube-apiserver" else None
        process.wait_until(lambda: all(self._answers(process.url + path, token) for path in ready_paths))
        return process

    def _answers(self, url: str, token: str | None = None) -> bool:
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        with urllib3.PoolManager(ca_certs=str(self.credentials.ca_file), retries=False, timeout=5) as pool:
            try:
                return pool.request("GET", url, headers=headers).status == 200
            except urllib3.exceptions.HTTPError:
                return False

    def _write(self, name: str, content: Object) -> Path:
        path = self._group.new_path(name, ".json")
        path.write_text(json.dumps(content, indent=2))
        return path


def _port(process: Process) -> int:
    return int(process.url.rpartition(":")[2])


def _on_free_port(start: Callable[[int], Process]) -> Process:
    for _ in range(4):
        try:
            return start(free_port())
        except PortTaken:
            continue
    return start(free_port())
