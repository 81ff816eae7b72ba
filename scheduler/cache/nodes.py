"""Nodes as columns. Rows are dense: the last node moves into the row of one that is deleted.

A column is built when it is first asked for and kept current from then on.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np

from scheduler.cache.arrays import Column, Indices, Ints
from scheduler.cache.lru import Lru
from scheduler.cache.usage import ALWAYS_KEPT
from scheduler.model.node import NodeInfo
from scheduler.model.pod import PodInfo
from scheduler.model.quantity import TOO_MUCH

# A label key, or a function of a node. None means that the node has no value for it.
Feature = str | Callable[[NodeInfo], Hashable]

_MAX_FEATURES = 512


class Addition(NamedTuple):
    """A pod was added to a row, which made this generation."""

    generation: int
    row: int
    row_generation_before: int
    amounts: dict[str, int]


class NodeState:
    """All that is known under one node name. Pods can precede their Node and outlive it."""

    __slots__ = ("info", "nominees", "pods", "requested", "row")

    def __init__(self) -> None:
        self.info: NodeInfo | None = None
        self.row = -1
        self.pods: dict[str, PodInfo] = {}
        self.nominees: dict[str, PodInfo] = {}
        # Python integers, so a sum is exact however large it gets.
        self.requested: dict[str, int] = {}


class Classes:
    """The nodes classed by a feature: each row has the index of its value in `values`, or -1 for none.

    A table with one spare item at the end can thus be indexed by the codes directly.
    """

    __slots__ = ("_feature", "code_of", "column", "values")

    def __init__(self, feature: Feature, nodes: list[NodeInfo], capacity: int) -> None:
        self._feature = feature
        self.values: list[Any] = []
        self.code_of: dict[Hashable, int] = {}
        self.column = Column(capacity, [self.encode(node) for node in nodes])

    def encode(self, node: NodeInfo) -> int:
        feature = self._feature
        value = node.labels.get(feature) if isinstance(feature, str) else feature(node)
        if value is None:
            return -1
        code = self.code_of.setdefault(value, len(self.values))
        if code == len(self.values):
            self.values.append(value)
        return code


class ImageHolders:
    __slots__ = ("_array", "rows", "size")

    def __init__(self, size: int) -> None:
        self.size = size
        self.rows: set[int] = set()
        self._array: Indices | None = None

    def toggle(self, row: int) -> None:
        self.rows ^= {row}
        self._array = None

    def as_array(self) -> Indices:
        if self._array is None:
            self._array = np.fromiter(self.rows, np.intp, len(self.rows))
        return self._array


class NodeTable:
    def __init__(self) -> None:
        self.states: list[NodeState] = []
        self.infos: list[NodeInfo] = []
        self.images: dict[str, ImageHolders] = {}
        # Each counter rises with every change; each array holds the counter's value at a row's last change.
        self.generation = 0
        self.spec_generation = 0
        self.row_generation: Ints = np.zeros(64, np.int64)
        self.row_spec_generation: Ints = np.zeros(64, np.int64)
        self.last_addition = Addition(0, 0, 0, {})
        self._label_keys: Counter[str] = Counter()
        self._offered: Counter[str] = Counter()
        self._reset_columns(64)

    def _reset_columns(self, capacity: int) -> None:
        self._capacity = capacity
        self._allocatable: dict[str, Column] = {}
        self._requested: dict[str, Column] = {}
        self._classes: Lru[Feature, Classes] = Lru(_MAX_FEATURES)
        self._zeros = Column(capacity, [])
        self._unlabelled = Classes("", [], capacity)
        self._unlabelled.column.data[:] = -1

    @property
    def offered_resources(self) -> Iterable[str]:
        """The resources that some node has."""
        return self._offered.keys()

    def labelled(self, key: str) -> int:
        """How many nodes have the label key."""
        return self._label_keys.get(key, 0)

    def allocatable(self, resource: str) -> Column:
        column = self._allocatable.get(resource)
        if column is None:
            if resource not in self._offered:
                return self._zeros
            values = [node.allocatable.get(resource, 0) for node in self.infos]
            column = self._allocatable[resource] = Column(self._capacity, values)
        return column

    def requested(self, resource: str) -> Column:
        """Saturates at TOO_MUCH. All zero for a resource that no node offers."""
        column = self._requested.get(resource)
        if column is None:
            if resource not in self._offered and resource not in ALWAYS_KEPT:
                return self._zeros
            values = [min(state.requested.get(resource, 0), TOO_MUCH) for state in self.states]
            column = self._requested[resource] = Column(self._capacity, values)
        return column

    def count_overcommitted(self) -> int:
        over = np.zeros(len(self.infos), np.bool_)
        for resource in list(self._offered):
            over |= self.requested(resource).view[: len(over)] > self.allocatable(resource).view[: len(over)]
        return int(np.count_nonzero(over))

    def classes(self, feature: Feature) -> Classes:
        if feature in self._classes:
            return self._classes.use(feature)
        if isinstance(feature, str) and feature not in self._label_keys:
            return self._unlabelled
        return self._classes.keep(feature, Classes(feature, self.infos, self._capacity))

    def append(self, state: NodeState, node: NodeInfo) -> None:
        if len(self.states) == self._capacity:
            self._reset_columns(2 * self._capacity)
            self.row_generation = np.resize(self.row_generation, self._capacity)
            self.row_spec_generation = np.resize(self.row_spec_generation, self._capacity)
        state.row = len(self.states)
        self.states.append(state)
        self.infos.append(node)
        self._write(state, node)

    def update(self, state: NodeState, node: NodeInfo) -> None:
        self._erase(state.row)
        self._write(state, node)
        self._drop_unoffered()

    def remove(self, state: NodeState) -> None:
        row, last = state.row, self.states[-1]
        self._erase(row)
        if last is not state:
            self._erase(last.row)
            self.states[row], last.row = last, row
            self._write(last, self.infos[-1])
        self.states.pop()
        self.infos.pop()
        state.row, state.info = -1, None
        self.generation += 1
        self.spec_generation = self.generation
        self._drop_unoffered()

    def use(self, state: NodeState, amounts: dict[str, int], sign: int) -> None:
        requested, row, columns = state.requested, state.row, self._requested
        for name, amount in amounts.items():
            total = requested[name] = requested.get(name, 0) + sign * amount
            if not total:
                del requested[name]
            if row >= 0 and name in columns:
                columns[name].data[row] = total if total < TOO_MUCH else TOO_MUCH
        if sign > 0 and row >= 0:
            self.last_addition = Addition(self.generation + 1, row, self.row_generation.item(row), amounts)
        self.touch(row)

    def touch(self, row: int) -> None:
        if row >= 0:
            self.generation += 1
            self.row_generation[row] = self.generation

    def _write(self, state: NodeState, node: NodeInfo) -> None:
        row = state.row
        state.info = self.infos[row] = node
        self._label_keys.update(node.labels.keys())
        self._offered.update(node.allocatable.keys())
        for name, size in node.images.items():
            if name not in self.images:
                self.images[name] = ImageHolders(size)
            self.images[name].toggle(row)
        for name, column in self._allocatable.items():
            column.data[row] = node.allocatable.get(name, 0)
        for name, column in self._requested.items():
            column.data[row] = min(state.requested.get(name, 0), TOO_MUCH)
        for feature, classes in list(self._classes.items()):
            try:
                classes.column.data[row] = classes.encode(node)
                # Values are never taken out, so start afresh once most have no node left.
                keep = len(classes.values) <= 2 * len(self.infos) + 64
            except Exception:
                # A plugin's feature failed. It fails again when the plugin next asks, and is blamed then.
                keep = False
            if not keep:
                del self._classes[feature]
        self.touch(row)
        self.row_spec_generation[row] = self.spec_generation = self.generation

    def _erase(self, row: int) -> None:
        node = self.infos[row]
        for counter, names in ((self._label_keys, node.labels), (self._offered, node.allocatable)):
            for name in names:
                counter[name] -= 1
                if not counter[name]:
                    del counter[name]
        for name in node.images:
            self.images[name].toggle(row)
            if not self.images[name].rows:
                del self.images[name]

    def _drop_unoffered(self) -> None:
        for columns in (self._allocatable, self._requested):
            for name in columns.keys() - self._offered.keys() - ALWAYS_KEPT:
                del columns[name]
