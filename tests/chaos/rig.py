"""Two replicas of Berth behind the proxy, with the chart's permissions, and the verdict on what they did."""

import contextlib
import itertools
import json
import signal
from pathlib import Path

from scheduler.sandbox.api import concurrently, identify
from scheduler.sandbox.errors import ApiError
from scheduler.sandbox.manifests import read_manifests
from tests.chaos import workload
from tests.chaos.checker import Checker, cache_differences, writes_without_the_lease
from tests.chaos.history import Audit, Revisions
from tests.support import quotas, wait_for
from tests.support.devices import API
from tests.support.scraping import fetch, metric

ROOT = Path(__file__).parents[2]
CHART = ROOT / "charts" / "berth"
NAMESPACE = "berth-system"
LEASES = "coordination.k8s.io/v1/Lease"
POD_GROUPS = "scheduling.x-k8s.io/v1alpha1/PodGroup"
CLAIMS = f"{API}/ResourceClaim"
# (lease duration, renew deadline). Under the long one, the same process lives through the fault.
LONG_LEASE, SHORT_LEASE = (120, 90), (8, 6)
# A stalled watch takes up to 35 s to be noticed, and the rest is for a busy machine.
TIMEOUT_SECONDS = 120
_serial = itertools.count()


def install_crds(plane):
    plane.kubectl("apply", "-f", CHART / "crds", "-f", CHART / "files" / "podgroups.yaml", "-f", quotas.CRD)
    plane.wait_for_crds()


def new_token(api, account=None):
    """The user name of a service account, a new one by default, and a token for it."""
    if account is None:
        account = f"replica-{next(_serial)}"
        metadata = {"name": account, "namespace": NAMESPACE}
        api.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata})
    path = api.path("ServiceAccount", account, NAMESPACE, "token")
    return account, api.request("POST", path, {"spec": {"expirationSeconds": 86400}})["status"]["token"]


def role_bindings():
    """The chart's roles, for every service account of its namespace."""
    group = {"kind": "Group", "name": f"system:serviceaccounts:{NAMESPACE}"}
    manifests = read_manifests(ROOT / "deploy" / "berth.yaml")
    return [obj | {"subjects": [group]} for obj in manifests if obj["kind"].endswith("RoleBinding")]


def prepare(plane):
    install_crds(plane)
    for obj in read_manifests(ROOT / "deploy" / "berth.yaml"):
        if obj["kind"] in ("Namespace", "ClusterRole", "Role"):
            plane.api.create(obj)
    plane.api.create_all(role_bindings())
    high = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "value": 1000}
    plane.api.create(high | {"metadata": {"name": workload.HIGH}})
    plane.api.create_all(workload.DEVICE_CLASSES)
    for team in workload.TEAMS:
        plane.api.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": team}})


def empty(api):
    api.request("DELETE", api.path(f"{API}/ResourceSlice", None, None))
    api.request("DELETE", api.path(f"{API}/ResourceClaimTemplate", None, "default"))
    for namespace in ("default", workload.SIDE_NAMESPACE):
        api.request("DELETE", api.path("Pod", None, namespace), {"gracePeriodSeconds": 0})
        api.request("DELETE", api.path(quotas.ELASTIC_QUOTA, None, namespace))
    api.request("DELETE", api.path(POD_GROUPS, None, "default"))
    api.request("DELETE", api.path("Node", None, None))
    _remove_claims(api)
    try:
        api.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": workload.SIDE_NAMESPACE}})
    except ApiError as error:
        if error.code != 409:
            raise


def _remove_claims(api):
    """With no help from the claim controller, which need not be running."""

    def let_go(claim):
        with contextlib.suppress(ApiError):
            api.patch(*identify(claim), body={"metadata": {"finalizers": None}})

    def are_gone():
        api.request("DELETE", api.path(CLAIMS, None, "default"))
        if left := api.list(CLAIMS):
            concurrently(let_go, left)
        return not left

    wait_for(are_gone, "the claims to go", timeout=TIMEOUT_SECONDS)


def dump_cache(process):
    """The records that the process logs on SIGUSR2."""
    start = process.log_path.stat().st_size
    process.send_signal(signal.SIGUSR2)

    def dumped():
        with process.log_path.open("rb") as log:
            log.seek(start)
            lines = [line for line in log if b'"event":"cache' in line and line.endswith(b"\n")]
        return lines if lines and b'"cache dumped"' in lines[-1] else process.exit_code is not None

    lines = wait_for(dumped, "the dump of the cache", timeout=TIMEOUT_SECONDS)
    return None if lines is True else [json.loads(line) for line in lines]


class Replica:
    def __init__(self, plane, proxy, lease):
        self.account, token = new_token(plane.api)
        self.tokens, self._token_file = [], plane.directory / f"{self.account}.token"
        self.give(token)
        self.process = plane.start_berth(
            "--log-level=debug",
            f"--config={Path(__file__).with_name('config.yaml')}",
            f"--leader-elect-resource-namespace={NAMESPACE}",
            f"--leader-elect-lease-duration={lease[0]}s",
            f"--leader-elect-renew-deadline={lease[1]}s",
            "--leader-elect-retry-period=500ms",
            f"--plugin={Path(__file__).with_name('raising_plugin.py')}",
            kubeconfig=plane.write_kubeconfig(server=proxy.url, user={"tokenFile": str(self._token_file)}),
            wait=False,
        )
        self.killed = False

    def give(self, token):
        self.tokens.append(token)
        self._token_file.with_suffix(".next").write_text(token)
        self._token_file.with_suffix(".next").rename(self._token_file)

    def kill(self):
        self.killed = True
        self.process.kill()

    def terminate(self):
        self.killed = True
        self.process.send_signal(signal.SIGTERM)

    @property
    def leads(self):
        return "took the lease" in self.process.log() and self.process.exit_code is None


class ServiceHarness:
    def __init__(self, plane, proxy, records):
        self.plane, self.api, self.proxy = plane, plane.api, proxy
        self.replicas, self._retired, self._lease = [], [], None
        self._audit, self._writes = Audit(records), []

    def begin(self, lease):
        """An empty cluster and two ready replicas. Those of the last run stay, if they were started alike."""
        self.proxy.allow_binds()
        empty(self.api)
        if self._lease != lease:
            self.stop()
            self._lease = lease
            self.replicas = [Replica(self.plane, self.proxy, self._lease) for _ in range(2)]
        self._revisions, self.checker = Revisions(self.plane.etcd.url), Checker()
        self.wait(lambda: all(fetch(r.process, "/readyz")[0] == 200 for r in self.replicas), "both replicas")
        self.leader()

    def stop(self):
        for replica in self.replicas:
            replica.process.send_signal(signal.SIGTERM)
        for replica in self.replicas:
            replica.process.stop()
        self.replicas, self._lease = [], None
        self.api.request("DELETE", self.api.path(LEASES, None, NAMESPACE))

    def read_history(self):
        """Return the checker, with every change so far."""
        return self.checker.read(self._revisions.new())

    def leader(self):
        return self.wait(lambda: next((r for r in self.replicas if r.leads), None), "a leader")

    def wait(self, check, what, pause=0.03):
        """Meanwhile it restarts a replica that ends, as a kubelet would."""
        __tracebackhide__ = True

        def supervised():
            for index, replica in enumerate(self.replicas):
                if replica.process.exit_code is not None:
                    log = replica.process.log()
                    excused = replica.killed or "lost the lease" in log or "address already in use" in log
                    assert excused, f"a replica ended by itself:\n{log[-3000:]}"
                    self._retired.append(replica)
                    self.replicas[index] = Replica(self.plane, self.proxy, self._lease)
            return check()

        return wait_for(supervised, what, timeout=TIMEOUT_SECONDS, pause=pause)

    def resume(self, binds=8):
        """Let the burst go on, and return once it has, with more binds in flight."""
        target = self.proxy.binds + binds
        self.proxy.allow_binds()
        self.wait(lambda: self.proxy.binds >= target, "the burst to go on")

    def come_to_rest(self):
        """What is still unsettled when our patience ends: normally nothing."""
        self.proxy.allow_binds()
        self.wait(lambda: not self.proxy.busy, "late requests to land")
        try:
            self.wait(lambda: not any(self._unrest()) or self.checker.violations, "rest", pause=0.2)
        except AssertionError as error:
            if not str(error).startswith("waited"):
                raise
            return list(self._unrest())
        return []

    def verdict(self, stray_writes=0):
        """Every violation since `begin`, but for so many writes without the Lease."""
        unrest = self.come_to_rest()
        self.read_history()
        self._writes = [write for write in self._writes if write.resource == "leases"] + self._audit.new()
        self._check_logs()
        unlawful = list(writes_without_the_lease(self._writes))
        return [*self.checker.violations, *unrest, *unlawful[stray_writes:]]

    def _unrest(self):
        yield from self.read_history().unfinished()
        for replica in self.replicas:
            if fetch(replica.process, "/readyz")[0] == 200 and (dump := dump_cache(replica.process)):
                yield from cache_differences(dump, self.api.list("Node"), self.api.list("Pod"))
                # It counts promises too, so this finds one that was never kept nor dropped.
                taken = metric(replica.process, "berth_devices", state="allocated")
                if taken != self.checker.devices.in_use:
                    yield ("cache", "devices", f"cached {taken}, listed {self.checker.devices.in_use}")
                # No run ends with a gang that waits for a replacement, or that has a right to saved room.
                if held := metric(replica.process, "berth_held_places"):
                    yield ("hold", replica.account, f"room is held for {held} members")
            else:
                yield ("not ready", replica.account)

    def _check_logs(self):
        for replica in [*self._retired, *self.replicas]:
            log = replica.process.log()
            assert "internal error" not in log, log[-3000:]
            # A token's last part is its signature.
            assert not any(token.rpartition(".")[2] in log for token in replica.tokens)
        self._retired = []

    def report(self):
        for replica in [*self._retired, *self.replicas]:
            lines = replica.process.log().splitlines()
            notable = [line[:300] for line in lines if '"level":"info"' not in line and '"cache' not in line]
            print(f"--- {replica.account} ---", *notable[-40:], sep="\n")
