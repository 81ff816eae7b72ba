"""Which nodes other schedulers' pods compete for. Each method returns a new mask by cluster row."""

from collections.abc import Callable, Mapping
from itertools import chain, islice, repeat

import numpy as np

from scheduler.cache.arrays import Ints, Mask
from scheduler.cache.cluster import Cluster
from scheduler.engine.contention.demand import MAX_SHAPES
from scheduler.engine.contention.foreign_pods import MAX_ASSUMED_SECONDS, ForeignPodTracker
from scheduler.engine.contention.foreign_scheduler import Phase
from scheduler.engine.contention.shapes import NodeMatcher, ShapeGroup, get_allocatable, get_free_capacity

# A refused pod of higher priority has this long to take a node, or preempt on it, before it is fenced again.
_YIELD_SECONDS = 15


class ContestedNodes:
    """Only `find_unfenceable` counts the pods that tolerate the fence, since it changes nothing for them."""

    def __init__(self, cluster: Cluster, tracker: ForeignPodTracker, matcher: NodeMatcher) -> None:
        self._cluster = cluster
        self._tracker = tracker
        self._matcher = matcher

    def find_awaited(self) -> Mask:
        """The nodes that a Pending pod could use once other pods have left."""
        capacity = get_allocatable(self._cluster)
        return self._find_rows(capacity, lambda _, group: not group.shape.tolerates_fence, on_overflow=True)

    def find_unfenceable(self) -> Mask:
        """The nodes that a Pending pod which tolerates the fence could use once other pods have left."""
        capacity = get_allocatable(self._cluster)
        return self._find_rows(capacity, lambda _, group: group.shape.tolerates_fence, on_overflow=True)

    def find_contested(self, now: float) -> Mask:
        """Those of `find_awaited`, and those that a pod like the recent arrivals could use."""
        rows, allocatable = self.find_awaited(), get_allocatable(self._cluster)
        for _, shape in self._tracker.get_recent_shapes(now - MAX_ASSUMED_SECONDS):
            if (
                not shape.tolerates_fence
                and (copies := self._matcher.count_copies(shape, allocatable)) is not None
            ):
                rows |= copies > 0
        return rows

    def find_outranked(self, priority: int, now: float) -> Mask:
        """The nodes that a fence may keep from a pod above `priority`, which has just been refused."""

        def outranks(phase: Phase, group: ShapeGroup) -> bool:
            is_recent = now - group.newest_time < _YIELD_SECONDS
            return _is_refused(phase, group) and group.shape.priority > priority and is_recent

        return self._find_rows(get_allocatable(self._cluster), outranks, on_overflow=False)

    def find_usable_by_refused(self) -> Mask:
        """The nodes whose free capacity a refused pod could use now."""
        return self._find_rows(get_free_capacity(self._cluster), _is_refused, on_overflow=False)

    def _find_rows(
        self, capacity: Mapping[str, Ints], counts: Callable[[Phase, ShapeGroup], bool], *, on_overflow: bool
    ) -> Mask:
        """`on_overflow` says whether every node is in the result if there are too many shapes to visit."""
        rows = np.zeros(len(self._cluster), np.bool_)
        groups = chain.from_iterable(
            zip(repeat(phase), index.find_groups(capacity), strict=False)
            for scheduler in self._tracker.schedulers.values()
            for phase, index in scheduler.pods.items()
            if phase is Phase.REFUSED or not scheduler.is_stalled
        )
        for phase, group in islice(groups, MAX_SHAPES):
            if (
                counts(phase, group)
                and (copies := self._matcher.count_copies(group.shape, capacity)) is not None
            ):
                rows |= np.minimum(copies, group.count_pods(self._cluster)) > 0
        return rows | (on_overflow and next(groups, None) is not None)


def _is_refused(phase: Phase, group: ShapeGroup) -> bool:
    return phase is Phase.REFUSED and not group.shape.tolerates_fence
