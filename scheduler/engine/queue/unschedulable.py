"""The pods that wait for a change, in equivalence classes that share one verdict.

A change costs the same however many pods wait: it only marks buckets of classes as due for a review.
"""

import heapq
import itertools
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field

from scheduler.engine.queue.queued_pod import QueuedPodInfo
from scheduler.framework.failure import SchedulingFailure
from scheduler.framework.quota import FairShareKey
from scheduler.model.changes import Changes

# Each class is in one bucket, or in none while it is under review or one of its pods is being retried.
type _Bucket = dict[EquivalenceClass, None]


@dataclass(slots=True, eq=False)
class EquivalenceClass:
    """Like pods that were refused alike, or the members of one gang, or one gated pod."""

    key: Hashable
    wakes_on: Changes
    # None for a gated pod.
    failure: SchedulingFailure | None
    # The one that has gone longest without news comes first.
    entries: OrderedDict[QueuedPodInfo, None] = field(default_factory=OrderedDict)
    bucket: _Bucket | None = None
    # The change log's count when a review last found that none of them would fare better.
    reviewed: int = 0
    # What that review rested on, and the nodes' generation then, so that the next can skip unchanged nodes.
    basis: object = None
    generation: int = 0

    @property
    def first(self) -> QueuedPodInfo:
        return next(iter(self.entries))


@dataclass(slots=True)
class _Due:
    """One namespace's classes. A round goes by priority and ends before the next, so none starves."""

    bucket: _Bucket = field(default_factory=dict)
    round: list[EquivalenceClass] = field(default_factory=list)


class UnschedulablePods:
    def __init__(self) -> None:
        self.equivalence_classes: dict[Hashable, EquivalenceClass] = {}
        self._class_of: dict[QueuedPodInfo, EquivalenceClass] = {}
        # Those that are whole gangs.
        self._gangs: dict[EquivalenceClass, None] = {}
        # By the changes that they wait for.
        self._waiting_by_changes: dict[Changes, _Bucket] = {}
        self._changed_buckets: list[_Bucket] = []
        self._due: dict[str, _Due] = {}
        # The namespace that has had the least time for its reviews goes next.
        self._turns: list[tuple[float, int, str]] = []
        self._spent: dict[str, float] = {}
        self._floor = 0.0
        self._serial = itertools.count()

    def __iter__(self) -> Iterator[QueuedPodInfo]:
        return iter(self._class_of)

    @property
    def any_due(self) -> bool:
        return bool(self._turns or self._changed_buckets)

    def add(
        self,
        entry: QueuedPodInfo,
        key: Hashable,
        wakes_on: Changes,
        failure: SchedulingFailure | None,
        *,
        missed: bool,
    ) -> None:
        """`missed` says that a change which it waits for came during its attempt."""
        equivalence_class = self.equivalence_classes.get(key)
        if equivalence_class is None:
            equivalence_class = self.equivalence_classes[key] = EquivalenceClass(key, wakes_on, failure)
            self.wait_for_changes(equivalence_class)
            if failure is not None and entry.failed_as_gang(failure):
                self._gangs[equivalence_class] = None
        equivalence_class.entries[entry] = None
        self._class_of[entry] = equivalence_class
        if missed:
            if entry.seen < equivalence_class.first.seen:
                equivalence_class.entries.move_to_end(entry, last=False)
            equivalence_class.reviewed = min(equivalence_class.reviewed, entry.seen)
            if equivalence_class.bucket is not None:
                self.make_due(equivalence_class)

    def remove(self, entry: QueuedPodInfo) -> None:
        equivalence_class = self._class_of.pop(entry)
        del equivalence_class.entries[entry]
        if not equivalence_class.entries:
            del self.equivalence_classes[equivalence_class.key]
            self._gangs.pop(equivalence_class, None)
            self._move_to_bucket(equivalence_class, None)

    def notice(self, changes: Changes) -> None:
        for wakes_on in [wakes_on for wakes_on in self._waiting_by_changes if wakes_on & changes]:
            self._changed_buckets.append(self._waiting_by_changes.pop(wakes_on))

    def wait_for_changes(self, equivalence_class: EquivalenceClass) -> None:
        self._move_to_bucket(
            equivalence_class, self._waiting_by_changes.setdefault(equivalence_class.wakes_on, {})
        )

    def make_due(self, equivalence_class: EquivalenceClass) -> None:
        namespace = equivalence_class.first.pod.namespace
        if namespace not in self._due:
            self._due[namespace] = _Due()
            self._wait_for_turn(namespace)
        self._move_to_bucket(equivalence_class, self._due[namespace].bucket)

    def take_due(self) -> EquivalenceClass | None:
        """The caller reviews it, and then puts it to sleep or makes it due again."""
        self._make_changed_due()
        while self._turns:
            spent, _, namespace = self._turns[0]
            if self._spent[namespace] > spent:
                heapq.heappop(self._turns)
                self._wait_for_turn(namespace)
            elif (next_up := self._next_in(self._due[namespace])) is not None:
                self._floor = spent
                self._move_to_bucket(next_up, None)
                return next_up
            else:
                heapq.heappop(self._turns)
                del self._due[namespace]
        self._spent.clear()
        self._floor = 0
        return None

    def take_older_gang(self, entry: QueuedPodInfo) -> EquivalenceClass | None:
        """As `take_due`, but the oldest of the due gangs that should go before this member's."""
        oldest, creation_order = None, entry.creation_order
        for equivalence_class in self._gangs:
            if equivalence_class.bucket is None or equivalence_class.bucket is self._waiting_by_changes.get(
                equivalence_class.wakes_on
            ):
                continue
            first = equivalence_class.first
            if (
                first.pod.priority == entry.pod.priority
                and creation_order
                and first.creation_order
                and first.creation_order < creation_order
            ):
                oldest, creation_order = equivalence_class, first.creation_order
        if oldest is not None:
            self._move_to_bucket(oldest, None)
        return oldest

    def take_before(
        self, entry: QueuedPodInfo, turn: Callable[[QueuedPodInfo], FairShareKey]
    ) -> EquivalenceClass | None:
        """As `take_due`, but of the team whose turn comes first, if that is before this pod's."""
        self._make_changed_due()
        firsts = [next(iter(due.bucket)) for due in self._due.values() if due.bucket]
        best = min(firsts, key=lambda equivalence_class: turn(equivalence_class.first), default=None)
        if best is None or turn(best.first) >= turn(entry):
            return None
        self._move_to_bucket(best, None)
        return best

    def charge(self, namespace: str, seconds: float) -> None:
        if namespace in self._spent:
            self._spent[namespace] += seconds

    def _make_changed_due(self) -> None:
        while self._changed_buckets:
            for equivalence_class in list(self._changed_buckets.pop()):
                self.make_due(equivalence_class)

    def _wait_for_turn(self, namespace: str) -> None:
        if len(self._spent) > 2 * len(self._due) + 1024:
            self._spent = {name: spent for name, spent in self._spent.items() if name in self._due}
        # Time that a namespace did not use earlier is not saved up.
        spent = self._spent[namespace] = max(self._spent.get(namespace, 0), self._floor)
        heapq.heappush(self._turns, (spent, next(self._serial), namespace))

    def _next_in(self, due: _Due) -> EquivalenceClass | None:
        while due.bucket:
            if not due.round:
                due.round = sorted(due.bucket, key=_get_review_order)
            if (equivalence_class := due.round.pop()) in due.bucket:
                return equivalence_class
        return None

    def _move_to_bucket(self, equivalence_class: EquivalenceClass, bucket: _Bucket | None) -> None:
        if equivalence_class.bucket is not None:
            del equivalence_class.bucket[equivalence_class]
            if (
                not equivalence_class.bucket
                and self._waiting_by_changes.get(equivalence_class.wakes_on)
                is equivalence_class.bucket
                is not bucket
            ):
                del self._waiting_by_changes[equivalence_class.wakes_on]
        equivalence_class.bucket = bucket
        if bucket is not None:
            bucket[equivalence_class] = None


def _get_review_order(equivalence_class: EquivalenceClass) -> tuple[int, int]:
    first = equivalence_class.first
    return first.pod.priority, -first.ticket
