"""What one tenant does while the measured pods arrive, one each second."""

import contextlib
import time
from dataclasses import dataclass

from benchmarks.observe import cpu_seconds, wait_until
from tests.support import tenants
from tests.support.tenants import NOISY
from tests.support.webhook import Webhook


class Trouble:
    # Fields of the scheduler's profile.
    profile = None
    # Whether a pod that is never bound is a figure to report, rather than a run that failed.
    may_starve = False

    def around(self, plane):
        """A context that the scheduler starts in."""
        return contextlib.nullcontext()

    def begin(self, api, process, deadline):
        """Once the scheduler is ready, and before the first measured pod."""

    def each_second(self, api, i):
        pass

    def figures(self, api, process, deadline):
        """Called at once after `begin`, while the measured pods arrive."""
        return {}


@dataclass
class BehindWebhook(Trouble):
    status: int = 200
    delay: float = 0

    def around(self, plane):
        self._webhook = Webhook(plane, NOISY, status=self.status, delay=self.delay)
        return self._webhook

    def begin(self, api, process, deadline):
        wait_until(lambda: self._webhook.binds, "a bind to reach the webhook", process, deadline)


@dataclass
class CostlyPod(Trouble):
    terms: int

    def begin(self, api, process, deadline):
        api.create(tenants.with_broad_terms(self.terms))


@dataclass
class PreemptingGang(Trouble):
    size: int

    def begin(self, api, process, deadline):
        self._used = cpu_seconds(process.pid)
        api.create_all(tenants.gang("gang", self.size))

    def figures(self, api, process, deadline):
        def is_bound():
            return not api.list("Pod", NOISY, fieldSelector="spec.nodeName=")

        wait_until(lambda: tenants.is_planned(api), "the gang's plan", process, deadline)
        used = cpu_seconds(process.pid) - self._used
        wait_until(is_bound, "the gang's binds", process, deadline)
        return {"plan_cpu_s": used}


@dataclass
class Hopeless(Trouble):
    """The pods that can never be placed are in the scenario's layers."""

    seconds: int
    profile: dict | None = None
    may_starve = True

    def begin(self, api, process, deadline):
        wait_until(
            lambda: all(tenants.verdicts(api, NOISY).values()), "the first attempts", process, deadline
        )

    def each_second(self, api, i):
        tenants.end_a_pod(api, i)

    def figures(self, api, process, deadline):
        began, used = time.monotonic(), cpu_seconds(process.pid)
        wait_until(lambda: time.monotonic() - began >= self.seconds, "the churn to end", process, deadline)
        return {"core_share": (cpu_seconds(process.pid) - used) / (time.monotonic() - began)}
