"""Wakes unschedulable pods, but only those that a change could help, and within a share of the time."""

import math

from scheduler.engine.queue.queued_pod import QueuedPodInfo
from scheduler.engine.queue.scheduling_queue import SchedulingQueue
from scheduler.engine.queue.unschedulable import EquivalenceClass
from scheduler.engine.requeue.hints import QueueingHints
from scheduler.engine.time_budget import Share, TimeBudget
from scheduler.model.changes import Change, first_name

# A pod is tried again after this long, in case a plugin goes by something that Berth does not watch.
_MAX_UNSCHEDULABLE_SECONDS = 300
_SWEEP_SECONDS = 30
_RECHECK_SECONDS = 0.5


class RequeueEvaluator:
    def __init__(self, queue: SchedulingQueue, hints: QueueingHints, budget: TimeBudget) -> None:
        self._queue = queue
        self._unschedulable_pods = queue.unschedulable_pods
        self._hints = hints
        self._budget = budget
        self._swept_at = -math.inf
        # Classes reviewed while a gang's attempt held capacity. Undoing an attempt announces no change.
        self._behind_gang_attempt: dict[EquivalenceClass, None] = {}
        # Those that were passed over for deferred pods, and when they were last made due.
        self._behind_deferral: dict[EquivalenceClass, None] = {}
        self._rechecked_at = -math.inf

    def tick(self, now: float) -> None:
        if now - self._rechecked_at >= _RECHECK_SECONDS:
            self._rechecked_at = now
            self._make_due(self._behind_deferral)
        if now - self._swept_at >= _SWEEP_SECONDS:
            self._swept_at = now
            for equivalence_class in self._unschedulable_pods.equivalence_classes.values():
                if equivalence_class.bucket is not None and _is_overdue(equivalence_class.first, now):
                    self._unschedulable_pods.make_due(equivalence_class)

    def step(self, now: float, *, attempt_holds_capacity: bool) -> bool:
        """Review one equivalence class. False if none is due, or there is no time left for that."""
        if (
            not self._budget.has_share(Share.REQUEUE)
            or (equivalence_class := self._unschedulable_pods.take_due()) is None
        ):
            return False
        self._review(equivalence_class, Share.REQUEUE, now, attempt_holds_capacity)
        return True

    def step_before(self, entry: QueuedPodInfo, now: float, *, attempt_holds_capacity: bool) -> bool:
        """Review one class whose team's turn comes before this pod's, or one gang that is older."""
        if not self._budget.has_share(Share.ORDER):
            return False
        equivalence_class = None
        if entry.profile.sharing is not None:
            equivalence_class = self._unschedulable_pods.take_before(entry, self._queue.quota_evaluator.turn)
        if equivalence_class is None and (
            entry.creation_order is None
            or (equivalence_class := self._unschedulable_pods.take_older_gang(entry)) is None
        ):
            self._budget.charge(Share.ORDER, self._budget.spent())
            return False
        self._review(equivalence_class, Share.ORDER, now, attempt_holds_capacity)
        return True

    def _review(
        self, equivalence_class: EquivalenceClass, share: Share, now: float, attempt_holds_capacity: bool
    ) -> None:
        entry, log, failure = equivalence_class.first, self._queue.changes, equivalence_class.failure
        changes = log.since(max(equivalence_class.reviewed, entry.seen))
        cause = ""
        if _is_overdue(entry, now):
            cause = "UnschedulableTimeout"
        elif changes & equivalence_class.wakes_on:
            # Quotas change seldom, and the pod's message may quote one.
            if failure is not None and self._hints.is_behind_deferred_pods(entry, failure):
                self._behind_deferral[equivalence_class] = None
            elif (
                failure is None
                or changes & Change.QUOTA & equivalence_class.wakes_on
                or self._hints.could_help(equivalence_class, failure, log.since(equivalence_class.reviewed))
            ):
                cause = first_name(changes & equivalence_class.wakes_on)
            elif attempt_holds_capacity:
                self._behind_gang_attempt[equivalence_class] = None
            else:
                equivalence_class.reviewed = log.count
        # An attempt is paid for in advance, or many costly ones could be woken before the first had failed.
        seconds = self._budget.spent() + (entry.cost if cause else 0)
        self._budget.charge(share, seconds)
        self._unschedulable_pods.charge(entry.pod.namespace, seconds)
        if cause:
            entry.paid = seconds
            self._queue.requeue_first_pod(equivalence_class, now, cause)
        else:
            self._unschedulable_pods.wait_for_changes(equivalence_class)

    def end_gang_attempt(self) -> None:
        self._make_due(self._behind_gang_attempt)

    def _make_due(self, equivalence_classes: dict[EquivalenceClass, None]) -> None:
        for equivalence_class in equivalence_classes:
            if equivalence_class.bucket is not None:
                self._unschedulable_pods.make_due(equivalence_class)
        equivalence_classes.clear()

    def refund(self, entry: QueuedPodInfo) -> None:
        """The attempt led somewhere, so its time does not count."""
        self._budget.refund(Share.REQUEUE, entry.paid)
        self._unschedulable_pods.charge(entry.pod.namespace, -entry.paid)
        entry.paid = 0


def _is_overdue(entry: QueuedPodInfo, now: float) -> bool:
    return now - max(entry.queued_at, entry.attempt_at) >= _MAX_UNSCHEDULABLE_SECONDS
