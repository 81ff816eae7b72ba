"""Entries in order. An entry leaves a heap by moving to another state, which makes its item stale."""

import heapq
from collections.abc import Set
from typing import Any

from scheduler.engine.queue.queued_pod import QueuedPodInfo

# (key, the entry's ticket when it was pushed, the entry)
_Item = tuple[Any, int, QueuedPodInfo]
_FIRST_COMPACTION = 1024


class Heap:
    def __init__(self) -> None:
        self._items: list[_Item] = []
        self._compact_at = _FIRST_COMPACTION

    def push(self, key: Any, entry: QueuedPodInfo) -> None:
        if len(self._items) >= self._compact_at:
            self._items = [item for item in self._items if item[1] == item[2].ticket]
            heapq.heapify(self._items)
            self._compact_at = max(_FIRST_COMPACTION, 2 * len(self._items))
        heapq.heappush(self._items, (key, entry.ticket, entry))

    def top(self) -> _Item | None:
        items = self._items
        while items:
            if items[0][1] == items[0][2].ticket:
                return items[0]
            heapq.heappop(items)
        return None

    def pop(self) -> _Item:
        return heapq.heappop(self._items)


class PausableHeap(Heap):
    """It passes over the entries of paused namespaces. They keep their places for when the pause ends."""

    def __init__(self) -> None:
        super().__init__()
        # Moving them back at the end of each pause would cost a backlog's length every time.
        self._passed_over: dict[str, Heap] = {}

    def first_item(self, paused: Set[str]) -> _Item | None:
        best = self.top()
        while best is not None and paused and best[2].pod.namespace in paused:
            key, _, entry = self.pop()
            self._passed_over.setdefault(entry.pod.namespace, Heap()).push(key, entry)
            best = self.top()
        if self._passed_over:
            for namespace, heap in list(self._passed_over.items()):
                if (item := heap.top()) is None:
                    del self._passed_over[namespace]
                elif namespace not in paused and (best is None or item[:2] < best[:2]):
                    best = item
        return best
