"""The mix: the commonest shapes among the placed pods that request a scarce resource.

It depends only on which pods are placed, and not on the order in which they came. So a new leader and the
offline commands find the same mix, and an undone transaction leaves it as it was.
"""

from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import override

import numpy as np

from scheduler.cache.arrays import Floats, Indices, Ints
from scheduler.cache.cluster import Cluster
from scheduler.cache.cluster_index import ClusterIndex
from scheduler.model.pod import PodInfo

MAX_SHAPES = 48
_LEVELS = 8 * 64

# The levels of a pod's requests for the scarce resource, CPU and memory.
Shape = tuple[int, int, int]
# A weight, and the shape that has it.
Weighted = tuple[int, Shape]


def level(amount: int) -> int:
    """Amounts that agree in their four leading bits share a level, so there are eight to each doubling."""
    bits = amount.bit_length()
    return 8 * bits + (amount << 4 >> bits & 7)


def levels(amounts: Floats) -> Ints:
    """`level` of each whole number, read from its exponent and first three bits. Negative for 0 or less."""
    leading = amounts.view(np.int64) >> 49
    leading -= 8 * 1022
    return leading


def _weight(count: int) -> int:
    """Rounded down to a power of two, so that most pods leave the mix, and thus the memo, as it is."""
    return 1 << count.bit_length() >> 1


class Mix:
    """Tells what share of its pods would fit in some room, at a cost that its size does not affect."""

    __slots__ = ("_hash", "_offsets", "_shares", "shapes")

    def __init__(self, shapes: tuple[Weighted, ...]) -> None:
        self.shapes = shapes
        self._hash = hash(shapes)
        # The table has an axis for each resource, and on it a place for each level that some shape has.
        # Place 0 is for room that is too small for all of them.
        requested = np.array([shape for _, shape in shapes], np.intp).reshape(-1, 3).T
        present = np.zeros((3, _LEVELS), np.intp)
        np.put_along_axis(present, requested, 1, axis=1)
        places = present.cumsum(axis=1)
        table = np.zeros(tuple(places[:, -1] + 1))
        table[tuple(np.take_along_axis(places, requested, axis=1))] = [weight for weight, _ in shapes]
        for axis in range(3):
            table.cumsum(axis, out=table)
        self._shares: Floats = table.ravel() / max(table[-1, -1, -1], 1)
        # By resource and level: how far along `_shares` that takes one.
        self._offsets: Indices = places * (np.array(table.strides)[:, None] // table.itemsize)

    @override
    def __hash__(self) -> int:
        return self._hash

    @override
    def __eq__(self, other: object) -> bool:
        return isinstance(other, Mix) and self.shapes == other.shapes

    def share_fitting(self, scarce: Floats, cpu: Floats, memory: Floats) -> Floats:
        """For each node, given what is free on it."""
        position = self._offsets[0].take(levels(scarce), mode="clip")
        position += self._offsets[1].take(levels(cpu), mode="clip")
        position += self._offsets[2].take(levels(memory), mode="clip")
        shares: Floats = self._shares.take(position)
        return shares


class Shapes(ClusterIndex):
    """A count for each shape that is placed now. Nothing is kept for each pod, or of pods that have gone."""

    def __init__(self, cluster: Cluster, resource: str) -> None:
        self._resource = resource
        self._counts: Counter[Shape] = Counter()
        alike = Counter(
            pod.requests
            for pod in cluster.pods.values()
            if resource in pod.requests and cluster.row_of(pod.node_name) >= 0
        )
        for requests, count in alike.items():
            self._counts[self._shape(requests)] += count
        # Ascending. Of equally common shapes the larger rank higher, as their room is the easier to lose.
        self._ranked = sorted((_weight(count), shape) for shape, count in self._counts.items())
        self._mix = Mix(())
        self._reranked = True

    def __len__(self) -> int:
        return len(self._ranked)

    def mix(self) -> Mix:
        if self._reranked:
            self._reranked = False
            if (commonest := tuple(self._ranked[-MAX_SHAPES:])) != self._mix.shapes:
                self._mix = Mix(commonest)
        return self._mix

    @override
    def pod_added(self, pod: PodInfo, row: int) -> None:
        self._count(pod.requests, 1)

    @override
    def pod_removed(self, pod: PodInfo, row: int) -> None:
        self._count(pod.requests, -1)

    def _shape(self, requests: Mapping[str, int]) -> Shape:
        cpu, memory = requests.get("cpu", 0), requests.get("memory", 0)
        return level(requests[self._resource]), level(cpu), level(memory)

    def _count(self, requests: Mapping[str, int], change: int) -> None:
        if self._resource not in requests:
            return
        shape = self._shape(requests)
        count = self._counts.pop(shape, 0)
        if count + change:
            self._counts[shape] = count + change
        old, new = _weight(count), _weight(count + change)
        if old != new:
            self._reranked = True
            if old:
                del self._ranked[bisect_left(self._ranked, (old, shape))]
            if new:
                insort(self._ranked, (new, shape))


@dataclass(frozen=True, slots=True)
class ShapesOf:
    """For `Cluster.get_index`. Profiles that pack the same resource share one index."""

    resource: str

    def __call__(self, cluster: Cluster) -> Shapes:
        return Shapes(cluster, self.resource)
