"""One leader on a cluster that tenants share, and the verdict on how it served the bystanders."""

import json
import sys
import time

from benchmarks.observe import cpu_seconds
from scheduler.sandbox.errors import ApiError
from tests.chaos.checker import Checker
from tests.chaos.history import Revisions
from tests.chaos.rig import LEASES, NAMESPACE, POD_GROUPS, SHORT_LEASE, TIMEOUT_SECONDS
from tests.support import etcd, tenants, wait_for
from tests.support.configs import write_config
from tests.support.tenants import BYSTANDERS, NOISY

# Five times the benchmark's target, so that a busy machine makes no difference.
SERVED_WITHIN = 15


class Tenancy:
    def __init__(self, plane, directory):
        self.plane = plane
        self.api = plane.api
        self.berth = None
        self._directory = directory
        self._arrived = 0
        self._history = []
        for obj in tenants.setting():
            try:
                self.api.create(obj)
            except ApiError as error:
                if error.code != 409:
                    raise
        self._empty()
        self._revisions = Revisions(plane.etcd.url)
        self._checker = Checker(served=BYSTANDERS)

    def close(self):
        if self.berth:
            self.berth.kill()
            lines = [line[:300] for line in self.berth.log().splitlines() if '"level":"info"' not in line]
            print("--- berth ---", *lines[-20:], sep="\n")
            print("--- the noisy tenant ---", *list(tenants.verdicts(self.api, NOISY).items())[:3], sep="\n")
        self._empty()

    def _empty(self):
        etcd.wipe(self.plane)
        for kind, namespace in ((POD_GROUPS, NOISY), (LEASES, NAMESPACE)):
            self.api.request("DELETE", self.api.path(kind, None, namespace))

    def store(self, objects):
        """Only before `start`."""
        etcd.store(self.plane, objects)

    def start(self, profile=None, *, stderr=None):
        """Returns once it leads. `stderr` is a path to write to in place of the log."""
        command = [
            sys.executable,
            "-m",
            "scheduler",
            "run",
            f"--kubeconfig={self.plane.kubeconfig}",
            "--port=0",
        ]
        command += [
            *write_config(self._directory, profiles=[profile or {}], podMaxBackoffSeconds=1),
            f"--leader-elect-resource-namespace={NAMESPACE}",
            f"--leader-elect-lease-duration={SHORT_LEASE[0]}s",
            f"--leader-elect-renew-deadline={SHORT_LEASE[1]}s",
            "--leader-elect-retry-period=500ms",
        ]
        if stderr:
            command = ["sh", "-c", 'exec "$@" 2>"$0"', stderr, *command]
        self.berth = self.plane.start_process("berth", command)
        self._first_lease = self.wait(self._lease, "a leader")

    def _lease(self):
        return next((lease["spec"] for lease in self.api.list(LEASES, NAMESPACE)), None)

    def wait(self, check, what, timeout=TIMEOUT_SECONDS):
        """Fails at once if the leader ends."""
        __tracebackhide__ = True

        def supervised():
            assert self.berth.exit_code is None, f"the leader ended:\n{self.berth.log()[-500:]}"
            return check()

        return wait_for(supervised, what, timeout=timeout, pause=0.2)

    def node_of(self, name, namespace=NOISY):
        return self.api.get("Pod", name, namespace)["spec"].get("nodeName")

    def unbound(self, namespace):
        return len(self.api.list("Pod", namespace, fieldSelector="spec.nodeName="))

    def messages(self, name, namespace=NOISY):
        """All that the pod's conditions have ever said, as one text."""
        self._catch_up()
        versions = (c.obj for c in self._history if c.obj and c.key == f"/registry/pods/{namespace}/{name}")
        return json.dumps([pod["status"].get("conditions") for pod in versions])

    def arrive(self, count, *, pause=0.3, **fields):
        """Bystanders, one after another."""
        for _ in range(count):
            self.api.create(tenants.bystander(self._arrived, **fields))
            self._arrived += 1
            time.sleep(pause)

    def churn(self, seconds):
        """Each second a pod ends and a bystander arrives. Returns the share of a core that Berth used."""
        began, used = time.monotonic(), cpu_seconds(self.berth.pid)
        for i in range(seconds):
            tenants.end_a_pod(self.api, i)
            self.arrive(1, pause=1)
        return (cpu_seconds(self.berth.pid) - used) / (time.monotonic() - began)

    def check(self):
        """The bystanders were served, no guarantee was broken, and the leader kept its Lease."""
        # The history's times are in whole seconds.
        overdue = time.monotonic() + SERVED_WITHIN + 1
        self.wait(lambda: not self.unbound(BYSTANDERS) or time.monotonic() > overdue, "the bystanders")
        self._catch_up()
        violations = [*self._checker.violations, *self._checker.unserved(SERVED_WITHIN, time.time())]
        assert not violations, f"{len(violations)} violations: {violations[:5]}"
        before = self._lease()
        self.wait(lambda: self._lease()["renewTime"] != before["renewTime"], "a renewal of the Lease")
        for field in ("holderIdentity", "acquireTime"):
            assert self._lease()[field] == self._first_lease[field], "the leader lost its Lease"
        log = self.berth.log()
        assert "internal error" not in log, log[-3000:]

    def _catch_up(self):
        changes = self._revisions.new()
        self._history += changes
        self._checker.read(changes)
