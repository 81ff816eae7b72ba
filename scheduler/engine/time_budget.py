"""How the engine's time is divided. The engine reads no clock, so its caller times each step."""

import math
from collections.abc import Callable
from enum import Enum
from typing import NamedTuple

from scheduler.engine.token_bucket import TokenBucket

# Returns the seconds since the present step began.
Elapsed = Callable[[], float]

STEP_SECONDS = 0.008
# A plan that ends within this time runs alone, so that no pod of lower priority takes its capacity.
_EXCLUSIVE_PLAN_SECONDS = 0.25
# A failed attempt that took longer is charged in full to its namespace.
_COSTLY_ATTEMPT_SECONDS = 0.1


class _Limits(NamedTuple):
    fraction: float
    burst_seconds: float
    debt_seconds: float
    purpose: str


class Share(Enum):
    """The kinds of work that get a bounded fraction of the time, whatever the pods' priority."""

    REQUEUE = _Limits(0.08, 0.25, 0.25, "queueing hints, and the attempts that follow them and fail")
    ORDER = _Limits(0.08, 0.25, 0.25, "the same, for pods that should go before the next active pod")
    ERROR_RETRY = _Limits(0.05, 0.5, 0.5, "attempts after an error")
    RESERVATION = _Limits(0.04, 0.2, 1, "choosing the nodes of a starvation reservation")
    RESERVATION_SCAN = _Limits(0.02, 0.1, 0.1, "finding the unit that gets a starvation reservation")


class TimeBudget:
    def __init__(self) -> None:
        self._buckets = {
            share: TokenBucket(share.value.fraction, share.value.burst_seconds, debt=share.value.debt_seconds)
            for share in Share
        }
        # By namespace: when it has paid for its costly failed attempts.
        self._paid_at: dict[str, float] = {}
        self._plan_credit = _EXCLUSIVE_PLAN_SECONDS
        self.begin(None)

    def begin(self, elapsed: Elapsed | None) -> None:
        """Begin a step. Without a timer, nothing pauses and nothing is charged."""
        self._elapsed = elapsed
        self._limit = STEP_SECONDS

    def has_time(self) -> bool:
        """Whether the present step may go on."""
        return self._elapsed is None or self._elapsed() < self._limit

    def spent(self) -> float:
        """Return the seconds that the present step has taken."""
        return self._elapsed() if self._elapsed else 0

    def resumed(self) -> None:
        """The time so far went on resuming paused work. A longer step keeps that a small part of it."""
        if self._elapsed is not None:
            self._limit = max(self._limit, 3 * self._elapsed())

    def tick(self, now: float) -> None:
        for bucket in self._buckets.values():
            bucket.refill(now)

    def has_share(self, share: Share) -> bool:
        return self._buckets[share].tokens > 0

    def charge(self, share: Share, seconds: float) -> None:
        self._buckets[share].spend(seconds)

    def refund(self, share: Share, seconds: float) -> None:
        self._buckets[share].give_back(seconds)

    def charge_failed_attempt(self, namespace: str, seconds: float, now: float) -> float:
        """Return the earliest time for the unit's next attempt.

        A share's debt is bounded, so that one long attempt cannot stop other namespaces' retries. The rest is
        paid here: all namespaces with costly attempts divide one `Share.REQUEUE` between them.
        """
        if seconds < _COSTLY_ATTEMPT_SECONDS:
            return -math.inf
        paid_at = self._paid_at = {name: time for name, time in self._paid_at.items() if time > now}
        paid_at.setdefault(namespace, now)
        paid_at[namespace] += seconds * len(paid_at) / Share.REQUEUE.value.fraction
        return paid_at[namespace]

    @property
    def plans_go_first(self) -> bool:
        """After its exclusive time, a paused plan gets as much time as all other pods."""
        return self._plan_credit > 0

    @property
    def has_full_plan_credit(self) -> bool:
        return self._plan_credit >= _EXCLUSIVE_PLAN_SECONDS

    def charge_plan_step(self) -> None:
        self._plan_credit = max(self._plan_credit - self.spent(), -_EXCLUSIVE_PLAN_SECONDS)

    def charge_queue_step(self) -> None:
        self._plan_credit += self.spent()

    def reset_plan_credit(self) -> None:
        self._plan_credit = _EXCLUSIVE_PLAN_SECONDS
