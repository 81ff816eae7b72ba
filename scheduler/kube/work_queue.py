"""Bounds how many requests of one sort are in flight, and shares them fairly between namespaces.

Namespaces take turns at a few *slots*. A job that is late gives up its slot and runs on in a *spare* place. A
namespace whose jobs are late is *slow*: its jobs start in spare places, so they hold up nobody else.
"""

import math
import time
from collections import OrderedDict, deque
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any, Protocol

# Slow namespaces start jobs in only a quarter of the spare places. The rest is for jobs that turn out late.
_SPARE_PER_SLOW_PLACE = 4
# A slow namespace has recovered after this many prompt jobs in a row, or this long with nothing to do.
_PROMPT_TO_RECOVER = 8
_IDLE_SECONDS_TO_RECOVER = 10


class StartTask(Protocol):
    def __call__(self, work: Coroutine[Any, Any, None], /, *, name: str) -> object: ...


@dataclass(slots=True, eq=False)
class _Lane[T]:
    """One namespace's work."""

    namespace: str
    # Each item, with the number of requests that it takes.
    waiting: deque[tuple[T, int]] = field(default_factory=deque)
    running: int = 0
    # How many of the running jobs are in spare places.
    in_spare: int = 0
    finished_at: float = -math.inf
    prompt_at: float = -math.inf
    prompt_in_a_row: int = 0


@dataclass(slots=True, eq=False)
class _Job[T]:
    lane: _Lane[T]
    item: T
    requests: int
    started_at: float

    def is_late(self, now: float, timeout: float) -> bool:
        return now - self.started_at > timeout * self.requests


class WorkQueue[T]:
    """Runs `work` on each item: a namespace's in order of arrival, and at most `limit + spare` at once.

    A worker takes items until none is left, so a backlog costs no task per item. An error in `work` is a
    bug: it ends the worker's task, for the owner of `start` to report. No job is late until `review` says so.
    """

    def __init__(
        self, name: str, work: Callable[[T], Awaitable[None]], limit: int, start: StartTask, *, spare: int = 0
    ) -> None:
        """By default there are four spare places for each slot."""
        self.limit = limit
        self.waiting = self.finished = 0
        self._spare = spare or _SPARE_PER_SLOW_PLACE * limit
        self._name = name
        self._work = work
        self._start = start
        self._lanes: dict[str, _Lane[T]] = {}
        # In the order of their turns: the slow lanes, and the other lanes that have items waiting.
        self._slow: OrderedDict[str, _Lane[T]] = OrderedDict()
        self._turns: OrderedDict[str, _Lane[T]] = OrderedDict()
        self._waiting_for_slots = 0
        self._in_slots: dict[_Job[T], None] = {}
        self._in_spare = 0
        self._timeout = math.inf

    @property
    def unfinished(self) -> int:
        return self.waiting + len(self._in_slots) + self._in_spare

    @property
    def load(self) -> int:
        """The items that hold a slot or wait for one."""
        return self._waiting_for_slots + len(self._in_slots)

    @property
    def slow(self) -> frozenset[str]:
        return frozenset(self._slow)

    def crowded(self, rounds: int = 1) -> list[str]:
        """The slow namespaces that have enough work to fill their share of places `rounds` times."""
        if not self._slow:
            return []
        enough = rounds * self._share()
        return [name for name, lane in self._slow.items() if lane.running + len(lane.waiting) >= enough]

    def submit(self, namespace: str, item: T, *, requests: int = 1) -> None:
        """An item that takes several `requests`, one after another, has that much longer until it is late."""
        lane = self._lanes.get(namespace)
        if lane is None:
            lane = self._lanes[namespace] = _Lane(namespace)
        lane.waiting.append((item, requests))
        self.waiting += 1
        if namespace not in self._slow:
            self._turns[namespace] = lane
            self._waiting_for_slots += 1
        self._fill()

    def shed(self) -> None:
        """Drop the newest item of the namespace that has the most waiting. Call it only if several wait."""
        lane = max(self._lanes.values(), key=lambda lane: len(lane.waiting))
        lane.waiting.pop()
        self.waiting -= 1
        if lane.namespace not in self._slow:
            self._waiting_for_slots -= 1
            if not lane.waiting:
                del self._turns[lane.namespace]
                self._forget_if_idle(lane)

    def has_late_jobs(self, now: float, timeout: float) -> bool:
        return any(job.is_late(now, timeout) for job in self._in_slots)

    def review(self, now: float, timeout: float) -> None:
        """Take the slots of the jobs that by `now` had spent more than `timeout` seconds on a request."""
        self._timeout = timeout
        for job in [job for job in self._in_slots if job.is_late(now, timeout)]:
            lane = job.lane
            if self._in_spare < self._spare:
                del self._in_slots[job]
                self._in_spare += 1
                lane.in_spare += 1
            # A few late jobs among prompt ones say nothing about their namespace.
            if now - lane.prompt_at > timeout or lane.in_spare >= self.limit:
                self.mark_slow(lane.namespace)
        for lane in list(self._slow.values()):
            if not lane.running and not lane.waiting and now - lane.finished_at > _IDLE_SECONDS_TO_RECOVER:
                self._recover(lane)
        self._fill()

    def mark_slow(self, namespace: str) -> None:
        """The namespace must have a job running."""
        lane = self._lanes[namespace]
        lane.prompt_in_a_row = 0
        if namespace not in self._slow:
            self._slow[namespace] = lane
            self._turns.pop(namespace, None)
            self._waiting_for_slots -= len(lane.waiting)

    def _recover(self, lane: _Lane[T]) -> None:
        del self._slow[lane.namespace]
        if lane.waiting:
            self._turns[lane.namespace] = lane
            self._waiting_for_slots += len(lane.waiting)
        self._forget_if_idle(lane)

    def _forget_if_idle(self, lane: _Lane[T]) -> None:
        if not lane.running and not lane.waiting:
            del self._lanes[lane.namespace]

    def _share(self) -> int:
        """How many jobs each slow namespace may run."""
        return max(1, min(self.limit, self._spare // _SPARE_PER_SLOW_PLACE // len(self._slow)))

    def _fill(self) -> None:
        while job := self._next():
            self._start(self._drain(job), name=self._name)

    def _next(self) -> _Job[T] | None:
        if self._turns and len(self._in_slots) < self.limit:
            namespace, lane = self._turns.popitem(last=False)
            job = self._begin(lane)
            self._waiting_for_slots -= 1
            self._in_slots[job] = None
            if lane.waiting:
                self._turns[namespace] = lane
            return job
        if self._slow and self._in_spare < self._spare // _SPARE_PER_SLOW_PLACE:
            share = self._share()
            for namespace, lane in self._slow.items():
                if lane.waiting and lane.running < share:
                    self._slow.move_to_end(namespace)
                    self._in_spare += 1
                    lane.in_spare += 1
                    return self._begin(lane)
        return None

    def _begin(self, lane: _Lane[T]) -> _Job[T]:
        item, requests = lane.waiting.popleft()
        self.waiting -= 1
        lane.running += 1
        return _Job(lane, item, requests, time.monotonic())

    async def _drain(self, job: _Job[T] | None) -> None:
        while job is not None:
            try:
                await self._work(job.item)
            finally:
                self._finish(job)
            job = self._next()
            # A namespace that has just recovered can use more than this one place.
            self._fill()

    def _finish(self, job: _Job[T]) -> None:
        lane = job.lane
        lane.running -= 1
        self.finished += 1
        if job in self._in_slots:
            del self._in_slots[job]
        else:
            self._in_spare -= 1
            lane.in_spare -= 1
        now = lane.finished_at = time.monotonic()
        if job.is_late(now, self._timeout):
            lane.prompt_in_a_row = 0
        else:
            lane.prompt_at = now
            lane.prompt_in_a_row += 1
        if lane.namespace not in self._slow:
            self._forget_if_idle(lane)
        elif lane.prompt_in_a_row >= _PROMPT_TO_RECOVER:
            self._recover(lane)
