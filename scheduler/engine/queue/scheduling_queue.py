"""The scheduling queue: the state of every pending pod of ours, and the order of those that are ready."""

import math
from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

from scheduler.cache.cluster import Cluster
from scheduler.engine.queue.change_log import ChangeLog
from scheduler.engine.queue.deferred import DeferredPods
from scheduler.engine.queue.heaps import Heap
from scheduler.engine.queue.queued_pod import QueuedPodInfo
from scheduler.engine.queue.quota_evaluator import QuotaEvaluator
from scheduler.engine.queue.states import NEXT, State
from scheduler.engine.queue.team_heap import TeamHeap
from scheduler.engine.queue.unschedulable import EquivalenceClass, UnschedulablePods
from scheduler.engine.time_budget import Share, TimeBudget
from scheduler.engine.token_bucket import TokenBucket
from scheduler.framework.failure import SchedulingFailure
from scheduler.framework.interface import CreationOrder
from scheduler.framework.profile import Profile
from scheduler.model.changes import Changes
from scheduler.model.pod import PodInfo

_READY = frozenset({State.ACTIVE, State.BACKOFF})
_PARKED = frozenset({State.UNSCHEDULABLE, State.GATED})
_ENDS_DEFERRAL = frozenset({State.GATED, State.WAITING, State.BINDING, State.GONE})
# With nothing else to do, pods leave backoff early. Early attempts that fail again are rate-limited, or a
# busy cluster would keep a crowd of hopeless pods, and one core, spinning.
_WASTED_ATTEMPTS_PER_SECOND = 20
_WASTED_ATTEMPTS_BURST = 500
# A gang wastes an attempt for each member at once, so the bucket may go this far below zero.
_WASTED_ATTEMPTS_DEBT = 100


@dataclass(frozen=True, slots=True)
class Backoff:
    initial: float = 1
    maximum: float = 10

    def after(self, failures: int) -> float:
        return min(self.initial * 2.0 ** min(failures - 1, 60), self.maximum)


class SchedulingQueue:
    def __init__(
        self,
        cluster: Cluster,
        backoff: Backoff,
        budget: TimeBudget,
        gate: Callable[[QueuedPodInfo], Changes | None],
        sort_key: Callable[[QueuedPodInfo], Any],
        creation_order: Callable[[QueuedPodInfo], CreationOrder | None],
    ) -> None:
        """`gate` gives None if the pod may be queued, or else the changes after which to ask again."""
        self.entries: dict[str, QueuedPodInfo] = {}
        # The entries by gang, and the gangs that have had a member queued since someone last looked.
        self.gangs: dict[str, dict[QueuedPodInfo, None]] = {}
        self.requeued_gangs: dict[str, None] = {}
        self.sizes = dict.fromkeys(State, 0)
        # By (state, cause), since the start.
        self.arrivals: Counter[tuple[str, str]] = Counter()
        self.changes = ChangeLog()
        self.unschedulable_pods = UnschedulablePods()
        self.deferred = DeferredPods()
        # The namespaces whose pods are passed over for now.
        self.paused: frozenset[str] = frozenset()
        self._backoff = backoff
        self._budget = budget
        self._gate = gate
        self._sort_key = sort_key
        self._get_creation_order = creation_order
        self.quota_evaluator = QuotaEvaluator(cluster, self.gangs)
        self._active = TeamHeap(self.quota_evaluator)
        # Gangs' members that are active or may leave backoff early, the oldest gang of each priority first.
        self._by_seniority = TeamHeap(self.quota_evaluator)
        # The pods in backoff, by its end, and in the order in which they may leave it early.
        self._due = Heap()
        self._early = TeamHeap(self.quota_evaluator)
        # Those in backoff after an error, by its end.
        self._failed = Heap()
        # Each was woken on behalf of its equivalence class, whose review goes on when its attempt begins.
        self._requeued_first_pods: dict[QueuedPodInfo, EquivalenceClass] = {}
        self._tickets = 0
        self._waste = TokenBucket(
            _WASTED_ATTEMPTS_PER_SECOND, _WASTED_ATTEMPTS_BURST, debt=_WASTED_ATTEMPTS_DEBT
        )

    def add(self, pod: PodInfo, profile: Profile, now: float) -> None:
        entry = self.entries[pod.uid] = QueuedPodInfo(pod, profile, now, now)
        self.requeue(entry, now, "UnschedulablePodAdd")

    def remove(self, entry: QueuedPodInfo) -> None:
        del self.entries[entry.pod.uid]
        self.move(entry, State.GONE)
        if entry.gang:
            self._set_gang_key(entry, "")

    def first(self) -> QueuedPodInfo | None:
        for namespace in self.quota_evaluator.take_changed():
            for heap in (self._active, self._by_seniority, self._early):
                heap.turn_changed(namespace)
        entry = self._active.first(self.paused)
        if entry is None and self._waste.tokens >= 1:
            entry = self._early.first(self.paused)
        return entry

    def get_oldest_gang_member(self) -> QueuedPodInfo | None:
        return self._by_seniority.first(self.paused)

    def rank(self, entry: QueuedPodInfo) -> None:
        """File a member by its gang's creation order, if that is news. It may be ready already."""
        if entry.creation_order is None and entry.state in _READY:
            self._rank(entry)

    def _rank(self, entry: QueuedPodInfo) -> None:
        entry.creation_order = self._get_creation_order(entry) if entry.gang else None
        may_go_early = not entry.errors and entry.throttled_until == -math.inf
        if entry.creation_order is not None and (entry.state is State.ACTIVE or may_go_early):
            self._by_seniority.push((-entry.pod.priority, entry.creation_order), entry)

    def take(self, entry: QueuedPodInfo, now: float) -> None:
        """Begin an attempt."""
        self._update_gang_key(entry)
        entry.early = entry.state is State.BACKOFF
        entry.woken = False
        self.move(entry, State.PLANNING)
        entry.attempts += 1
        entry.attempt_at = now
        if entry.attempts == 1:
            entry.first_attempt_at = now

    def reject(
        self,
        entry: QueuedPodInfo,
        failure: SchedulingFailure,
        wakes_on: Changes,
        now: float,
        *,
        seen: int,
        key: Hashable,
    ) -> None:
        """`seen` is the change log's count as of the verdict, and `key` names the equivalence class."""
        entry.errors = 0
        if failure.deferral is None:
            self.deferred.discard(entry)
            self._waste.spend(entry.early)
            entry.rejections += 1
            entry.queued_at = now
            entry.retry_at = now + self._backoff.after(entry.rejections)
        else:
            # It keeps its position in the queue, and has no backoff.
            self.deferred.add(entry, failure, failure.deferral, now)
            entry.retry_at = -math.inf
        entry.rejected_by = failure.plugins
        entry.seen = seen
        self.move(entry, State.UNSCHEDULABLE, "ScheduleAttemptFailure")
        missed = bool(self.changes.since(seen) & wakes_on)
        self.unschedulable_pods.add(entry, key, wakes_on, failure, missed=missed)
        if entry.woken:
            self.requeue(entry, now, "ScheduleAttemptFailure")

    def fail(self, entry: QueuedPodInfo, now: float) -> None:
        """No change to the cluster is known to mend an error, so the pod is simply tried again later."""
        self.deferred.discard(entry)
        entry.errors += 1
        entry.queued_at = now
        entry.retry_at = now + self._backoff.after(entry.errors)
        entry.rejected_by = ()
        self.requeue(entry, now, "ScheduleAttemptFailure")

    def activate(self, entry: QueuedPodInfo, now: float, cause: str) -> None:
        """Without backoff."""
        entry.retry_at = -math.inf
        self.requeue(entry, now, cause)

    def activate_at_arrival_position(self, entry: QueuedPodInfo, now: float, cause: str) -> None:
        """As `activate`, and ahead of the pods of its priority that arrived later."""
        entry.queued_at = entry.arrived_at
        self.activate(entry, now, cause)

    def isolate(self, entry: QueuedPodInfo, now: float) -> None:
        """The pod has a reservation of its own. Its next failure takes it out of its equivalence class."""
        if not entry.has_own_reservation:
            entry.has_own_reservation = True
            self.wake(entry, now)

    def throttle(self, entries: list[QueuedPodInfo], seconds: float, now: float) -> None:
        """Charge a failed attempt that took `seconds`, and delay the next one if it was costly."""
        if entries:
            throttled_until = self._budget.charge_failed_attempt(entries[0].pod.namespace, seconds, now)
            for entry in entries:
                entry.throttled_until = throttled_until

    def wake(self, entry: QueuedPodInfo, now: float, cause: str = "ScheduleAttemptFailure") -> None:
        """The pod is worth another try. If an attempt is under way, that is once it has failed."""
        if entry.state is State.UNSCHEDULABLE:
            self.requeue(entry, now, cause)
        else:
            entry.woken = True

    def requeue(self, entry: QueuedPodInfo, now: float, cause: str) -> None:
        if (wakes_on := self._gate(entry)) is not None:
            entry.seen = self.changes.count
            self.move(entry, State.GATED, cause)
            self.unschedulable_pods.add(entry, entry, wakes_on, None, missed=False)
            return
        if entry.state is State.GATED:
            entry.arrived_at = now
        self._update_gang_key(entry)
        if entry.gang:
            self.requeued_gangs[entry.gang] = None
        key = self._sort_key(entry)
        if entry.throttled_until <= now:
            entry.throttled_until = -math.inf
        if entry.throttled_until > now:
            self.move(entry, State.BACKOFF, cause)
            self._due.push(entry.throttled_until, entry)
        elif entry.retry_at <= now:
            self.move(entry, State.ACTIVE, cause)
            self._active.push(key, entry)
        elif entry.errors:
            self.move(entry, State.BACKOFF, cause)
            self._failed.push(entry.retry_at, entry)
        else:
            self.move(entry, State.BACKOFF, cause)
            self._due.push(entry.retry_at, entry)
            self._early.push(key, entry)
        if entry.gang or entry.creation_order:
            self._rank(entry)

    def requeue_first_pod(self, equivalence_class: EquivalenceClass, now: float, cause: str) -> None:
        """Wake the class's first pod. The others wait, since it may take all free capacity."""
        entry = equivalence_class.first
        if entry.profile.sharing is not None:
            # In backoff it would lose its team's turn. The review has paid for its attempt.
            entry.retry_at = -math.inf
        self.requeue(entry, now, cause)
        if equivalence_class.entries and entry.state in _READY:
            self._requeued_first_pods[entry] = equivalence_class
        elif equivalence_class.entries:
            self.unschedulable_pods.make_due(equivalence_class)

    def notice(self, changes: Changes) -> None:
        """The cluster has changed."""
        if changes:
            self.changes.add(changes)
            if self.unschedulable_pods.equivalence_classes:
                self.unschedulable_pods.notice(changes)

    def tick(self, now: float) -> None:
        self._waste.refill(now)
        while (due := self._due.top()) is not None and due[0] <= now:
            self.requeue(due[2], now, "BackoffComplete")
        # A gang is one attempt, however many of its members come out of backoff.
        paid_for: set[Hashable] = set()
        while (due := self._failed.top()) is not None and due[0] <= now:
            entry = due[2]
            if (unit := entry.gang or entry) not in paid_for:
                if not self._budget.has_share(Share.ERROR_RETRY):
                    break
                self._budget.charge(Share.ERROR_RETRY, entry.cost)
                paid_for.add(unit)
            self.requeue(entry, now, "BackoffComplete")

    def move(self, entry: QueuedPodInfo, state: State, cause: str = "") -> None:
        """Every change of state goes through here."""
        old = entry.state
        assert state in NEXT[old], f"pod {entry.pod.key} cannot go from {old} to {state}"
        if old in _PARKED:
            self.unschedulable_pods.remove(entry)
        elif (
            self._requeued_first_pods
            and state not in _READY
            and (equivalence_class := self._requeued_first_pods.pop(entry, None))
            and equivalence_class.entries
        ):
            self.unschedulable_pods.make_due(equivalence_class)
        if self.deferred.groups and state in _ENDS_DEFERRAL:
            self.deferred.discard(entry)
        if cause and state is not old:
            self.arrivals[state, cause] += 1
        self.sizes[old] -= 1
        self.sizes[state] += 1
        self._tickets += 1
        entry.state = state
        entry.ticket = self._tickets

    def _update_gang_key(self, entry: QueuedPodInfo) -> None:
        if (gang := entry.get_current_gang_key()) != entry.gang:
            self._set_gang_key(entry, gang)

    def _set_gang_key(self, entry: QueuedPodInfo, gang: str) -> None:
        if entry.gang:
            del self.gangs[entry.gang][entry]
            if not self.gangs[entry.gang]:
                del self.gangs[entry.gang]
                self.requeued_gangs.pop(entry.gang, None)
        entry.gang = gang
        if gang:
            self.gangs.setdefault(gang, {})[entry] = None
