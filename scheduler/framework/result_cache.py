"""The equivalence cache: a plugin's result over all nodes, kept by state and repaired where nodes changed."""

from collections.abc import Callable, Hashable
from typing import Any, override

import numpy as np
from numpy.typing import NDArray

from scheduler.cache.arrays import Ints
from scheduler.cache.cluster import Cluster
from scheduler.cache.lru import Lru
from scheduler.cache.rows import Rows
from scheduler.framework.spec import Scope
from scheduler.model.quantity import TOO_MUCH

_MAX_ENTRIES = 1024
_SEEN_SLOTS = 4093
_MISSES_BEFORE_LOOKING_AHEAD = 4
# Of values; looking ahead can add as much again.
_MAX_BYTES = 16 * 2**20

_Kernel = Callable[[Any, Rows], NDArray[Any]]


class _OneMore(Rows):
    """All rows, each with the sums that one more pod would leave."""

    __slots__ = ("_amounts",)

    def __init__(self, cluster: Cluster, amounts: dict[str, int]) -> None:
        super().__init__(cluster)
        self._amounts = amounts

    @override
    def requested(self, resource: str) -> Ints:
        amount = self._amounts.get(resource, 0)
        return np.minimum(super().requested(resource), TOO_MUCH - amount) + amount


class _Entry:
    __slots__ = ("ahead", "ahead_generation", "amounts", "generation", "misses", "values")

    def __init__(self, values: NDArray[Any], generation: int) -> None:
        self.values = values
        self.generation = generation
        # What each row's value becomes if a pod of these amounts is the next to change it.
        self.ahead: NDArray[Any] | None = None
        self.amounts: dict[str, int] = {}
        self.ahead_generation = self.misses = 0


class PluginResultCache:
    def __init__(self, cluster: Cluster, *, max_bytes: int = _MAX_BYTES) -> None:
        self._cluster = cluster
        self._entries: Lru[Hashable, _Entry] = Lru(_MAX_ENTRIES, self._dropped)
        self._seen = [0] * _SEEN_SLOTS
        self._bytes = 0
        self._max_bytes = max_bytes

    def over_all(
        self, step: Hashable, state: Hashable, scope: Scope, kernel: _Kernel, sums_only: bool = False
    ) -> NDArray[Any]:
        """`kernel(state, rows)` over all rows. The result is valid until the cluster next changes.

        With `sums_only`, the kernel sees no more of a node's pods than `rows.requested`.
        """
        nodes, key = self._cluster.nodes, (step, state)
        by_spec = scope is Scope.NODE_SPEC
        generation = nodes.spec_generation if by_spec else nodes.generation
        try:
            entry = self._entries.use(key)
        except KeyError:
            values = kernel(state, Rows(self._cluster))
            return self._store(key, values, generation) if not sums_only or self._recurs(key) else values
        if entry.generation == generation:
            return entry.values
        just_added = sums_only and entry.generation + 1 == generation == nodes.last_addition.generation
        if just_added and self._step_ahead(entry, state, kernel):
            return entry.values

        size = len(nodes.infos)
        changed_at = nodes.row_spec_generation if by_spec else nodes.row_generation
        stale = (changed_at[:size] > entry.generation).nonzero()[0]
        if 4 * len(stale) > size:
            return self._store(key, kernel(state, Rows(self._cluster)), generation)
        fresh = kernel(state, Rows(self._cluster, stale)) if len(stale) else entry.values[:0]
        if len(entry.values) != size or entry.values.dtype != fresh.dtype:
            values = np.resize(entry.values, size).astype(np.result_type(entry.values, fresh))
            values[stale] = fresh
            return self._store(key, values, generation)
        entry.values[stale] = fresh
        entry.generation = generation
        return entry.values

    def _step_ahead(self, entry: _Entry, state: Hashable, kernel: _Kernel) -> bool:
        """Repair the row that the last pod went to, from values that were worked out beforehand.

        A kernel takes about as long for one row as for thousands, and replicas come in runs.
        """
        generation, row, row_generation_before, amounts = self._cluster.nodes.last_addition
        if amounts != entry.amounts:
            entry.amounts, entry.ahead, entry.misses = amounts, None, 0
        if entry.ahead is not None and row_generation_before <= entry.ahead_generation:
            entry.values[row] = entry.ahead[row]
            entry.generation = generation
            return True
        # Bin packing returns to one row and never gains, so it pays for a new look only now and then.
        entry.misses += 1
        if entry.misses >= _MISSES_BEFORE_LOOKING_AHEAD + len(entry.values) // 1000:
            entry.ahead = kernel(state, _OneMore(self._cluster, amounts))
            entry.ahead_generation, entry.misses = generation, 0
        return False

    def _recurs(self, key: Hashable) -> bool:
        """Keeping cheap results that are never asked for again only pushes columns out of the CPU cache."""
        fingerprint = hash(key)
        slot = fingerprint % _SEEN_SLOTS
        seen, self._seen[slot] = self._seen[slot], fingerprint
        return seen == fingerprint

    def _store(self, key: Hashable, values: NDArray[Any], generation: int) -> NDArray[Any]:
        if values.base is not None:
            values = values.copy()
        if old := self._entries.pop(key, None):
            self._bytes -= old.values.nbytes
        self._bytes += values.nbytes
        self._entries.keep(key, _Entry(values, generation))
        while self._bytes > self._max_bytes:
            self._entries.drop_oldest()
        return values

    def _dropped(self, key: Hashable, entry: _Entry) -> None:
        self._bytes -= entry.values.nbytes
