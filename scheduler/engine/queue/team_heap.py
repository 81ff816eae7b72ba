"""Entries in order, team by team. A team's turn changes with each pod that starts, so it is no heap key."""

import heapq
from collections.abc import Hashable, Set
from dataclasses import dataclass, field
from typing import Any, override

from scheduler.engine.queue.heaps import Heap, PausableHeap
from scheduler.engine.queue.queued_pod import QueuedPodInfo
from scheduler.engine.queue.quota_evaluator import QuotaEvaluator
from scheduler.framework.quota import FairShareKey, Tier

# (its unit's turn, its key, its ticket when it was pushed, the entry)
_Head = tuple[FairShareKey, Any, int, QueuedPodInfo]
_MAX_SIZES = 32


@dataclass(slots=True)
class _Lane:
    """One namespace's entries. Those of one size are all entitled or none is, so only the first is judged."""

    by_size: dict[Hashable, Heap] = field(default_factory=dict)
    head: _Head | None = None

    def get_heap(self, size: Hashable) -> Heap:
        if size not in self.by_size and len(self.by_size) >= _MAX_SIZES:
            size = None
        if size not in self.by_size:
            self.by_size[size] = Heap()
        return self.by_size[size]


class TeamHeap(PausableHeap):
    """Entries whose profile does not share the cluster cost no more than in a plain heap."""

    def __init__(self, quota_evaluator: QuotaEvaluator) -> None:
        super().__init__()
        self._quota_evaluator = quota_evaluator
        self._lanes: dict[str, _Lane] = {}
        # An item is stale unless it is its lane's head.
        self._heads: list[_Head] = []
        self._unranked: set[str] = set()

    @override
    def push(self, key: Any, entry: QueuedPodInfo) -> None:
        if entry.profile.sharing is None:
            Heap.push(self, key, entry)
            return
        namespace = entry.pod.namespace
        if namespace not in self._lanes:
            self._lanes[namespace] = _Lane()
        self._lanes[namespace].get_heap(entry.gang or entry.pod.resources).push(key, entry)
        self._unranked.add(namespace)

    def turn_changed(self, namespace: str) -> None:
        if namespace in self._lanes:
            self._unranked.add(namespace)

    def first(self, paused: Set[str]) -> QueuedPodInfo | None:
        plain = self.first_item(paused)
        if not self._lanes or (head := self._first_head(paused)) is None:
            return plain[2] if plain else None
        return (
            plain[2] if plain and (self._quota_evaluator.turn(plain[2]), *plain[:2]) < head[:3] else head[3]
        )

    def _first_head(self, paused: Set[str]) -> _Head | None:
        while True:
            for namespace in self._unranked - paused:
                self._rank(namespace)
            if not self._heads:
                return None
            head = self._heads[0]
            namespace = head[3].pod.namespace
            if (lane := self._lanes.get(namespace)) is not None and lane.head is head:
                if head[2] == head[3].ticket and namespace not in paused:
                    return head
                self._unranked.add(namespace)
            heapq.heappop(self._heads)

    def _rank(self, namespace: str) -> None:
        self._unranked.remove(namespace)
        lane, firsts = self._lanes[namespace], []
        for size, heap in list(lane.by_size.items()):
            if (item := heap.top()) is None:
                del lane.by_size[size]
            else:
                firsts.append(item)
        lane.head = None
        for item in sorted(firsts):
            head = self._quota_evaluator.turn(item[2]), *item
            lane.head = min(lane.head or head, head)
            if head[0].tier is not Tier.OTHER or not self._quota_evaluator.is_in_team(item[2]):
                break
        if lane.head is None:
            del self._lanes[namespace]
        elif len(self._heads) > 2 * len(self._lanes) + 64:
            self._heads = [each.head for each in self._lanes.values() if each.head is not None]
            heapq.heapify(self._heads)
        else:
            heapq.heappush(self._heads, lane.head)
