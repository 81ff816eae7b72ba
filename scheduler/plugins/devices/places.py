"""Where devices are. Each node is a place, and so is each set of nodes that shared hardware reaches.

Arrays by place stay valid when nodes come and go, unlike arrays by row.
"""

from collections import Counter

import numpy as np
from numpy.typing import NDArray

from scheduler.cache.arrays import Indices, Ints, Mask
from scheduler.cache.cluster import Cluster
from scheduler.cache.rows import Rows
from scheduler.framework.node_rules import matches_term
from scheduler.model.node import NodeInfo
from scheduler.model.selectors import NodeTerm
from scheduler.plugins.devices.slices import Reach

# The place of no device and no node.
NOWHERE = 0
_NO_PLACES: Indices = np.zeros(0, np.intp)


def grown[S: np.generic](array: NDArray[S], size: int) -> NDArray[S]:
    """With zeros added, if it is shorter."""
    return array if len(array) >= size else np.concatenate([array, np.zeros(size - len(array), array.dtype)])


class Places:
    def __init__(self, cluster: Cluster) -> None:
        # It moves with every change to a place, and `touched` has its value at each place's last.
        self.clock = 1
        self.touched: Ints = np.zeros(64, np.int64)
        self._cluster = cluster
        self._numbers: dict[Reach, int] = {}
        self._users: Counter[Reach] = Counter()
        self._spare: list[int] = []
        # For each shared place: its term, and the places of the nodes that it reaches.
        self._shared: dict[int, tuple[NodeTerm, Indices]] = {}
        self._pairs: tuple[Indices, Indices] | None = None
        self.of_rows: Indices = np.array([self.take(node.name) for node in cluster.nodes.infos], np.intp)

    def __len__(self) -> int:
        """The length of an array by place."""
        return len(self.touched)

    @property
    def has_shared(self) -> bool:
        return bool(self._shared)

    def take(self, reach: Reach) -> int:
        """Its number, which stays the same until every user has called `give_back`."""
        self._users[reach] += 1
        place = self._numbers.get(reach)
        if place is None:
            place = self._numbers[reach] = self._spare.pop() if self._spare else len(self._numbers) + 1
            if place >= len(self):
                self.touched = grown(self.touched, 2 * place)
            if isinstance(reach, NodeTerm):
                self._shared[place] = reach, self.of_rows[matches_term(reach, Rows(self._cluster))]
                self._pairs = None
            self.touch(place)
        return place

    def give_back(self, reach: Reach) -> None:
        self._users[reach] -= 1
        if not self._users[reach]:
            del self._users[reach]
            place = self._numbers.pop(reach)
            self._spare.append(place)
            if self._shared.pop(place, None):
                self._pairs = None

    def touch(self, place: int, *, and_its_nodes: bool = False) -> None:
        self.clock += 1
        self.touched[place] = self.clock
        if and_its_nodes and place in self._shared:
            self.touched[self._shared[place][1]] = self.clock

    def node_changed(self, old: NodeInfo | None, new: NodeInfo | None) -> None:
        node = new or old
        assert node is not None
        if old is None:
            self.of_rows = np.append(self.of_rows, self.take(node.name))
        elif new is not None and new.labels == old.labels:
            return
        place = self._numbers[node.name]
        self.touch(place)
        for shared, (term, nodes) in self._shared.items():
            was = old is not None and term.matches(old.name, old.labels)
            if was != (new is not None and term.matches(new.name, new.labels)):
                self._shared[shared] = term, nodes[nodes != place] if was else np.append(nodes, place)
                self._pairs = None
        if new is None:
            # The cache has moved its last row into the gap.
            self.of_rows = np.where(self.of_rows == place, self.of_rows[-1], self.of_rows)[:-1]
            self.give_back(node.name)

    def reaching(self, node: int) -> list[int]:
        """A node's own place, and the shared ones that reach it."""
        if not self._shared:
            return [node]
        nodes, shared = self._all_pairs()
        return [node, *shared[nodes.searchsorted(node) : nodes.searchsorted(node, "right")].tolist()]

    def spread(self, counts: Ints) -> Ints:
        """For each node's place, the sum over all the places that reach it."""
        counts = grown(counts, len(self))
        if not self._shared:
            return counts
        nodes, shared = self._all_pairs()
        return counts + np.bincount(nodes, counts[shared], len(self)).astype(np.int64)

    def last_touched(self, relevant: Mask) -> Ints:
        """For each node's place, the clock at its last change or that of a relevant shared place."""
        if not self._shared:
            return self.touched
        nodes, shared = self._all_pairs()
        touched, counted = self.touched.copy(), relevant[shared]
        np.maximum.at(touched, nodes[counted], self.touched[shared[counted]])
        return touched

    def _all_pairs(self) -> tuple[Indices, Indices]:
        """A node's place and a shared one that reaches it, sorted by the first."""
        if self._pairs is None:
            reached = [nodes for _, nodes in self._shared.values()]
            nodes = np.concatenate([_NO_PLACES, *reached])
            shared = np.repeat(list(self._shared), list(map(len, reached)))
            order = np.argsort(nodes, kind="stable")
            self._pairs = nodes[order], shared[order]
        return self._pairs
