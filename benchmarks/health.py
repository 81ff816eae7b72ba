"""Whether a leader answers its probes and renews its lease while it works."""

import itertools
import math
import threading
import time
from datetime import datetime

import urllib3

from benchmarks.observe import BenchError, wait_until
from tests.support.scraping import families, fetch

_EVERY_SECONDS = 0.05


class Health:
    def __init__(self, plane, process):
        self._api, self._process = plane.api, process
        self._answers, self._renewals, self._statuses = [], set(), []
        self._acquired = None
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._follow, name="health", daemon=True)
        self._thread.start()

    def close(self):
        self._stop.set()
        self._thread.join()

    @property
    def leads(self):
        return self._acquired is not None

    def probes(self):
        self.close()
        return {
            "slowest_probe_ms": 1000 * max(self._answers),
            "failed_probes": sum(status != 200 for status in self._statuses),
        }

    def figures(self, bind_times, deadline):
        """The rate counts from the taking of the lease, since a gang is decided before its first bind."""
        last_bind = bind_times[-1] + time.time() - time.monotonic()
        wait_until(
            lambda: max(self._renewals.copy(), default=0) > last_bind, "a renewal", self._process, deadline
        )
        probes = self.probes()
        renewals = sorted({self._acquired, *self._renewals})
        return {
            "pods_per_s_from_lease": len(bind_times) / (last_bind - self._acquired),
            **probes,
            "longest_renewal_gap_s": max(b - a for a, b in itertools.pairwise(renewals)),
        }

    def _follow(self):
        for turn in itertools.count():
            if self._stop.wait(_EVERY_SECONDS):
                return
            asked = time.monotonic()
            try:
                status, _ = fetch(self._process, "/livez")
            except urllib3.exceptions.HTTPError:  # it timed out, or the process ended
                status = 0
            if status or self._answers:
                self._answers.append(time.monotonic() - asked)
                self._statuses.append(status)
            for lease in () if turn % 5 else self._api.list("coordination.k8s.io/v1/Lease", "kube-system"):
                if lease["metadata"]["name"] == "berth":
                    self._acquired = datetime.fromisoformat(lease["spec"]["acquireTime"]).timestamp()
                    self._renewals.add(datetime.fromisoformat(lease["spec"]["renewTime"]).timestamp())


class LoopLag:
    """How late Berth's event loop has been, by its own histogram. Starts from now."""

    def __init__(self, process):
        self._process = process
        self._before = self._buckets()

    def figures(self):
        """The bound of the lowest bucket that holds every new sample."""
        counts = {bound: count - self._before[bound] for bound, count in self._buckets().items()}
        if not counts:
            return {}
        lowest = min(bound for bound, count in counts.items() if count == counts[math.inf])
        # JSON has no infinity. The slowest probe then shows how bad it was.
        return {} if lowest == math.inf else {"loop_lag_ms": 1000 * lowest}

    def _buckets(self):
        try:
            family = families(self._process).get("berth_loop_lag_seconds")
        except urllib3.exceptions.HTTPError as error:
            raise BenchError(f"cannot read the metrics: {error}") from error
        if family is None:
            return {}
        return {float(s.labels["le"]): s.value for s in family.samples if s.name.endswith("_bucket")}
