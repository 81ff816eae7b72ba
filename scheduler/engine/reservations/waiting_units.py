"""The units that lack capacity, and the order in which they may get a starvation reservation."""

import heapq
import math
from collections.abc import Callable, Collection, Generator, Hashable
from dataclasses import dataclass

from scheduler.engine.queue.queued_pod import QueuedPodInfo
from scheduler.engine.queue.scheduling_queue import SchedulingQueue
from scheduler.engine.time_budget import TimeBudget
from scheduler.framework.interface import CreationOrder
from scheduler.framework.quota import FairShareKey

_MAX_PODS_PER_TEAM = 8
_YOUNGEST = CreationOrder(math.inf, 0, "")

type _Rank = tuple[FairShareKey, int, CreationOrder]


@dataclass(slots=True)
class WaitingUnit:
    # It may get a reservation from this time on.
    due_at: float
    # The change count at which a reservation was last found to be of no use.
    seen: int = -1
    # It had the capacity then, and failed all the same.
    had_capacity: bool = False


class WaitingUnits:
    def __init__(self, queue: SchedulingQueue, budget: TimeBudget) -> None:
        # By gang key, or by the UID of a pod that is in no gang.
        self.units: dict[str, WaitingUnit] = {}
        # Incremented by `put`.
        self.version = 0
        # The earliest `due_at` that was still to come at the last scan.
        self.next_due_at = math.inf
        self._queue = queue
        self._budget = budget

    def put(self, key: str, unit: WaitingUnit) -> None:
        self.units[key] = unit
        self.version += 1

    def get_entries(self, key: str) -> Collection[QueuedPodInfo]:
        entry = self._queue.entries.get(key)
        return self._queue.gangs.get(key, ()) if entry is None else (entry,)

    def rank_units(
        self, has_news: Callable[[WaitingUnit], bool], owner: str, now: float
    ) -> Generator[None, None, list[str]]:
        """Return the keys of the due units in order, and drop those that are gone. It yields to pause.

        Of a team's single pods it keeps `owner` and a few more: one of each size, by priority.
        """
        keys: list[str] = []
        single_pods: dict[str, dict[Hashable, QueuedPodInfo]] = {}
        self.next_due_at = math.inf
        for key in list(self.units):
            if (unit := self.units.get(key)) is None or not self.get_entries(key):
                self.units.pop(key, None)
            elif unit.due_at > now:
                self.next_due_at = min(self.next_due_at, unit.due_at)
            elif has_news(unit):
                if (entry := self._queue.entries.get(key)) is None or key == owner:
                    keys.append(key)
                else:
                    pod = entry.pod
                    single_pods.setdefault(pod.namespace, {}).setdefault((pod.priority, pod.resources), entry)
            if not self._budget.has_time():
                yield
        for by_size in single_pods.values():
            entries = heapq.nlargest(_MAX_PODS_PER_TEAM, by_size.values(), key=lambda each: each.pod.priority)
            keys += (entry.pod.uid for entry in entries)
        ranks: dict[str, _Rank] = {}
        for key in keys:
            if entry := next(iter(self.get_entries(key)), None):
                ranks[key] = self._get_rank(entry)
            if not self._budget.has_time():
                yield
        return sorted(ranks, key=ranks.__getitem__)

    def _get_rank(self, entry: QueuedPodInfo) -> _Rank:
        evaluator = self._queue.quota_evaluator
        # A team's gangs are ordered together with its single pods, which have no creation order.
        age = CreationOrder(entry.arrived_at, 0, "") if evaluator.is_in_team(entry) else entry.creation_order
        return evaluator.turn(entry), -entry.pod.priority, age or _YOUNGEST
