"""Rows: some nodes, seen as arrays. A what-if gives each row its own added and removed pods."""

from collections.abc import Callable, Hashable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scheduler.cache.arrays import Floats, Indices, Ints, Mask
from scheduler.cache.cluster import Cluster
from scheduler.cache.countable import count_in
from scheduler.cache.nodes import Feature
from scheduler.cache.pod_table import PodTable
from scheduler.model.node import NodeInfo
from scheduler.model.pod import PodInfo
from scheduler.model.quantity import TOO_MUCH

_NO_PODS: Mask = np.zeros(0, np.bool_)
_NOTHING_FREED: dict[str, Ints] = {}


class PodSet:
    """Some pods of a PodTable. What each adds to a sum or a count is worked out once."""

    def __init__(
        self, table: PodTable, slots: Indices, *, rows: Indices | None = None, by_node: bool = False
    ) -> None:
        """`rows` files the pods under other nodes than their own.

        `by_node` says that the slots are sorted by row, which makes sums several times faster.
        """
        self.table = table
        self.slots = slots
        self.rows: Indices = table.rows[slots] if rows is None else rows
        self._amounts: dict[Hashable, Ints] = {}
        self._sums: dict[str, Ints] = {}
        self._firsts = np.flatnonzero(np.diff(self.rows, prepend=-1)) if by_node and len(slots) else None
        self._sorted: tuple[Indices, Indices] | None = None

    def subset(self, chosen: Mask | Indices) -> PodSet:
        return PodSet(self.table, self.slots[chosen], rows=self.rows[chosen])

    def amounts(self, resource: str) -> Ints:
        if resource not in self._amounts:
            self._amounts[resource] = self.table.amounts(resource)[self.slots]
        return self._amounts[resource]

    def counts(self, what: Hashable, possible: Callable[[], Mask] | None) -> Ints:
        """`possible` gives the cluster's rows on which a pod can count at all; the others are not visited."""
        if what not in self._amounts:
            counts = self._amounts[what] = np.zeros(len(self.slots), np.int64)
            visit = np.flatnonzero(possible()[self.rows]) if possible else np.arange(len(counts))
            counts[visit] = [count_in(self.table.pods[slot], what) for slot in self.slots[visit].tolist()]
        return self._amounts[what]

    def by_row[S: np.number](self, amounts: NDArray[S], cluster: Cluster) -> NDArray[S]:
        """One amount for each pod, summed by cluster row."""
        sums = np.zeros(len(cluster), amounts.dtype)
        if self._firsts is None:
            np.add.at(sums, self.rows, amounts)
        else:
            sums[self.rows[self._firsts]] = np.add.reduceat(amounts, self._firsts)
        return sums

    def sums(self, resource: str, cluster: Cluster) -> Ints:
        """By cluster row, saturating at TOO_MUCH."""
        if resource not in self._sums:
            amounts = self.amounts(resource)
            roughly = self.by_row(amounts.astype(np.float64), cluster)
            self._sums[resource] = np.where(roughly < TOO_MUCH, self.by_row(amounts, cluster), TOO_MUCH)
        return self._sums[resource]

    def on_row(self, row: int, chosen: Mask | None = None) -> list[PodInfo]:
        if self._sorted is None:
            order = np.argsort(self.rows)
            self._sorted = order, self.rows[order]
        order, rows = self._sorted
        here = order[rows.searchsorted(row) : rows.searchsorted(row, "right")]
        return [
            self.table.pods[slot]
            for slot in self.slots[here if chosen is None else here[chosen[here]]].tolist()
        ]


class Rows:
    """Arrays that come from here may be shared: read them, never write to them."""

    __slots__ = ("_added", "_freed", "_gone", "_removed", "cluster", "index", "size")

    def __init__(self, cluster: Cluster, index: Indices | None = None) -> None:
        self.cluster = cluster
        self.size = len(cluster) if index is None else len(index)
        self.index: slice | Indices = slice(self.size) if index is None else index
        self._added: PodSet | None = None
        self._removed: PodSet | None = None
        self._gone = _NO_PODS
        self._freed = _NOTHING_FREED

    def __len__(self) -> int:
        return self.size

    @property
    def is_what_if(self) -> bool:
        return self._added is not None or self._removed is not None

    @property
    def is_removing(self) -> bool:
        return self._removed is not None

    @property
    def numbers(self) -> Indices:
        """Each row's number in the cluster."""
        return np.arange(self.size) if isinstance(self.index, slice) else self.index

    def subset(self, positions: Indices) -> Rows:
        return self._copy(positions if isinstance(self.index, slice) else self.index[positions])

    def adding(self, pods: PodSet) -> Rows:
        rows = self._copy(self.index)
        rows._added = pods
        return rows

    def removing(self, pods: PodSet, gone: Mask) -> Rows:
        """Without those of `pods` for which `gone` is true."""
        rows = self._copy(self.index)
        rows._removed, rows._gone, rows._freed = pods, gone, {}
        return rows

    def without(self, pods: PodSet) -> Rows:
        return self.removing(pods, np.ones(len(pods.slots), np.bool_))

    def _copy(self, index: slice | Indices) -> Rows:
        rows = Rows(self.cluster, None if isinstance(index, slice) else index)
        rows._added, rows._removed, rows._gone = self._added, self._removed, self._gone
        rows._freed = self._freed
        return rows

    def take[S: np.generic](self, by_cluster_row: NDArray[S]) -> NDArray[S]:
        return by_cluster_row[self.index]

    def allocatable(self, resource: str) -> Ints:
        """Millicores for cpu, whole units for the rest; `pods` is a resource too."""
        return self.cluster.nodes.allocatable(resource).view[self.index]

    def requested(self, resource: str) -> Ints:
        """The sum over the node's pods, in the units of `allocatable`."""
        total = self.cluster.nodes.requested(resource).view[self.index]
        if self._removed is not None and total.any():
            if resource not in self._freed:
                self._freed[resource] = self._removed.by_row(
                    self._removed.amounts(resource) * self._gone, self.cluster
                )
            # What a saturated sum would fall to is not known.
            total = np.where(
                total < TOO_MUCH, np.maximum(total - self._freed[resource][self.index], 0), total
            )
        if self._added is not None:
            added = self._added.sums(resource, self.cluster)[self.index]
            total = np.minimum(total, TOO_MUCH - added) + added
        return total

    def added(self, resource: str) -> Floats | float:
        """The part of `requested` that the what-if adds."""
        if self._added is None:
            return 0.0
        return self._added.sums(resource, self.cluster)[self.index].astype(np.float64)

    def domain(self, feature: Feature) -> Ints:
        """A code for each node's value of a label, equal where the values are, and -1 where there is none."""
        return self.cluster.nodes.classes(feature).column.view[self.index]

    def map[S: np.generic](
        self, feature: Feature, function: Callable[[Any], Any], dtype: type[S]
    ) -> NDArray[S]:
        """`function` of each node's value of a label or feature, or of None. Runs once per value."""
        classes = self.cluster.nodes.classes(feature)
        codes = classes.column.view[self.index]
        if self.size < len(classes.values):
            present, codes = np.unique(codes, return_inverse=True)
            table = [function(classes.values[code] if code >= 0 else None) for code in present.tolist()]
        else:
            table = [*map(function, classes.values), function(None)]
        return np.array(table, dtype)[codes]

    def count(self, what: Hashable) -> Ints:
        """How many of each node's pods match a PodSelector or hold a mark."""
        counts = self.take(self.cluster.counts.of(what).dense(len(self.cluster)))
        return counts + self.count_change(what) if self.is_what_if else counts

    def count_change(self, what: Hashable) -> Ints:
        """By how much the what-if changes `count`."""
        change = np.zeros(self.size, np.int64)
        if self._removed is not None:
            counts = self._removed.counts(
                what, lambda: self.cluster.counts.of(what).dense(len(self.cluster)) > 0
            )
            change -= self.take(self._removed.by_row(counts * self._gone, self.cluster))
        if self._added is not None:
            change += self.take(self._added.by_row(self._added.counts(what, None), self.cluster))
        return change

    def gaining_pods(self) -> Mask:
        """Where the what-if adds any."""
        if self._added is None:
            return np.zeros(self.size, np.bool_)
        return np.isin(self.numbers, self._added.rows)

    def losing_pods(self) -> Mask:
        if self._removed is None:
            return np.zeros(self.size, np.bool_)
        return self.take(np.bincount(self._removed.rows[self._gone], minlength=len(self.cluster)) > 0)

    def lost(self) -> PodSet | None:
        """The pods that the what-if removes, from these rows or others."""
        return self._removed and self._removed.subset(self._gone)

    def gained_on(self, row: int) -> list[PodInfo]:
        return self._added.on_row(row) if self._added else []

    def lost_on(self, row: int) -> list[PodInfo]:
        return self._removed.on_row(row, self._gone) if self._removed else []

    def node_at(self, position: int) -> NodeInfo:
        return self.cluster.nodes.infos[position if isinstance(self.index, slice) else self.index[position]]

    def nodes(self) -> Iterable[NodeInfo]:
        infos = self.cluster.nodes.infos
        return infos if isinstance(self.index, slice) else [infos[row] for row in self.index.tolist()]

    def pods_on(self, row: int) -> list[PodInfo]:
        """The pods on the node with this number in the cluster."""
        pods = self.cluster.nodes.states[row].pods
        gone = {pod.uid for pod in self.lost_on(row)}
        return [pod for uid, pod in pods.items() if uid not in gone] + self.gained_on(row)
