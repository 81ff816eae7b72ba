"""Queues of plans that take several steps. Each runs one plan at a time, and other pods bypass it.

Extenders often keep state and expect one pod at a time, so the units that need the same extenders share a
queue. The gangs that need none share another, since two concurrent attempts could each take half of the
capacity. Pods with many caches to fill have one for each namespace. The queues run round-robin.
"""

import heapq
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from scheduler.engine.cycle.extenders import Steps
from scheduler.engine.unit import Plan, Unit
from scheduler.framework.extender import Answer, Extender

# As with our own binds, the engine decides no further ahead of an extender that binds.
_MAX_BINDS = 16
# The extenders that have a say, or else a namespace; and whether an extender binds.
_Key = tuple[frozenset[Extender] | str, bool]


@dataclass(slots=True, eq=False)
class PlanTask:
    """A unit whose plan is being made."""

    unit: Unit
    # Among equal priorities, the lowest goes first.
    ticket: int
    steps: Steps[Plan] | None = None
    # The UID of the pod that the extenders are being asked about, and then their answer.
    asked_about: str = ""
    answer: Answer | None = None
    # How many paused attempts had been undone when it began, and whether it has been planned once already.
    undone_before: int = 0
    is_retry: bool = False
    # The time that its earlier steps took.
    seconds: float = 0
    # Those that this one's attempt may have been in the way of. They are planned again when it ends.
    deferred: list[PlanTask] = field(default_factory=list)


@dataclass(slots=True, eq=False)
class _PlanQueue:
    waiting: list[tuple[int, int, PlanTask]] = field(default_factory=list)
    current: PlanTask | None = None
    compact_at: int = 64


class PlanQueues:
    def __init__(self, binds_with_extender: Callable[[], int]) -> None:
        self._plan_queues: dict[_Key, _PlanQueue] = {}
        self._binds_with_extender = binds_with_extender

    def __bool__(self) -> bool:
        return bool(self._plan_queues)

    def join(self, task: PlanTask) -> None:
        members = task.unit.members
        extenders = frozenset(each for entry in members for each in entry.profile.extenders_for(entry.pod))
        self._join(task, (extenders, any(entry.profile.binder(entry.pod) for entry in members)))

    def join_costly(self, task: PlanTask) -> None:
        self._join(task, (task.unit.members[0].pod.namespace, False))

    def _join(self, task: PlanTask, key: _Key) -> None:
        plan_queue = self._plan_queues.setdefault(key, _PlanQueue())
        if len(plan_queue.waiting) >= plan_queue.compact_at:
            # Drop the lone pods that were deleted while they waited. A gang's job has to be ended properly.
            kept = (item for item in plan_queue.waiting if item[2].unit.gang or item[2].unit.planning())
            plan_queue.waiting = sorted(kept)
            plan_queue.compact_at = max(64, 2 * len(plan_queue.waiting))
        heapq.heappush(plan_queue.waiting, (-task.unit.members[0].pod.priority, task.ticket, task))

    def under_way(self) -> Iterator[PlanTask]:
        return (
            plan_queue.current for plan_queue in self._plan_queues.values() if plan_queue.current is not None
        )

    def next(self) -> PlanTask | None:
        """A job that can take a step. None if all wait for an extender."""
        for key, plan_queue in self._plan_queues.items():
            if plan_queue.current is None:
                if key[1] and self._binds_with_extender() >= _MAX_BINDS:
                    continue
                plan_queue.current = heapq.heappop(plan_queue.waiting)[2]
            if not plan_queue.current.asked_about:
                self._plan_queues[key] = self._plan_queues.pop(key)
                return plan_queue.current
        return None

    def leave(self, task: PlanTask) -> None:
        for key, plan_queue in list(self._plan_queues.items()):
            if plan_queue.current is task:
                plan_queue.current = None
                if not plan_queue.waiting:
                    del self._plan_queues[key]
