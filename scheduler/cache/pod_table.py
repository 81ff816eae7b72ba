"""Pods as columns, for asking about many of them at once: possible victims, or nominated pods."""

from collections.abc import Callable, Iterable
from typing import override

import numpy as np

from scheduler.cache.arrays import Floats, Indices, Ints
from scheduler.cache.cluster_index import ClusterIndex
from scheduler.cache.lru import Lru
from scheduler.cache.nodes import NodeState
from scheduler.cache.usage import amount_reader, usage
from scheduler.model.pod import PodInfo
from scheduler.model.reservations import ReservationKind

_MAX_COLUMNS = 16
# A pod's role. A server does not end by itself, and a daemon stays for as long as its node does. The last two
# are those of placeholder pods.
ORDINARY, SERVER, DAEMON, REPLACEMENT_PLACEHOLDER, STARVATION_PLACEHOLDER = range(5)
_SERVER_CONTROLLERS = ("apps/v1/ReplicaSet/", "apps/v1/StatefulSet/")
_DAEMON_CONTROLLERS = ("apps/v1/DaemonSet/", "v1/Node/")


def gang_code(pod: PodInfo) -> int:
    """Equal for the members of one gang, and 0 for a pod that names none or is terminating."""
    if pod.placeholder is not None:
        return hash(pod.placeholder.owner)
    return hash(pod.gang.key) if pod.gang is not None and not pod.terminating else 0


def get_owner_code(pod: PodInfo) -> int:
    """Return the gang code of the placeholders that hold capacity for this pod."""
    return gang_code(pod) or hash(pod.uid)


def _role(pod: PodInfo) -> int:
    if pod.placeholder is not None:
        return (
            STARVATION_PLACEHOLDER
            if pod.placeholder.kind is ReservationKind.STARVATION
            else REPLACEMENT_PLACEHOLDER
        )
    if pod.controller.startswith(_SERVER_CONTROLLERS):
        return SERVER
    return DAEMON if pod.controller.startswith(_DAEMON_CONTROLLERS) else ORDINARY


class PodTable(ClusterIndex):
    """Slots are dense, and valid only until the next change."""

    def __init__(self) -> None:
        self.pods: list[PodInfo] = []
        self._slot_of: dict[str, int] = {}
        self._rows: Indices = np.zeros(16, np.intp)
        self._priorities: Ints = np.zeros(16, np.int64)
        self._start_times: Floats = np.zeros(16)
        self._namespaces: Ints = np.zeros(16, np.int64)
        self._budget_codes: Ints = np.zeros(16, np.int64)
        self._gangs: Ints = np.zeros(16, np.int64)
        self._roles: Ints = np.zeros(16, np.int64)
        self._amounts: Lru[str, Ints] = Lru(_MAX_COLUMNS)

    def __len__(self) -> int:
        return len(self.pods)

    @property
    def rows(self) -> Indices:
        return self._rows[: len(self.pods)]

    @property
    def priorities(self) -> Ints:
        return self._priorities[: len(self.pods)]

    @property
    def start_times(self) -> Floats:
        return self._start_times[: len(self.pods)]

    @property
    def namespaces(self) -> Ints:
        """The hash of each pod's namespace."""
        return self._namespaces[: len(self.pods)]

    @property
    def budget_codes(self) -> Ints:
        """The index of budgets writes these. A pod comes with -1."""
        return self._budget_codes[: len(self.pods)]

    @property
    def gangs(self) -> Ints:
        return self._gangs[: len(self.pods)]

    @property
    def roles(self) -> Ints:
        return self._roles[: len(self.pods)]

    def slot_of(self, uid: str) -> int | None:
        return self._slot_of.get(uid)

    def slots_of(self, uids: Iterable[str]) -> Indices:
        """Of those that are in the table."""
        return np.array([slot for slot in map(self._slot_of.get, uids) if slot is not None], np.intp)

    def has_amounts(self, resource: str) -> bool:
        return resource in self._amounts

    def amounts(self, resource: str) -> Ints:
        try:
            column = self._amounts.use(resource)
        except KeyError:
            column = self._amounts.keep(resource, np.zeros(len(self._rows), np.int64))
            column[: len(self.pods)] = list(map(amount_reader(resource), self.pods))
        return column[: len(self.pods)]

    @override
    def pod_added(self, pod: PodInfo, row: int) -> None:
        if len(self.pods) == len(self._rows):
            capacity = 2 * len(self._rows)
            self._rows = np.resize(self._rows, capacity)
            self._priorities = np.resize(self._priorities, capacity)
            self._start_times = np.resize(self._start_times, capacity)
            self._namespaces = np.resize(self._namespaces, capacity)
            self._budget_codes = np.resize(self._budget_codes, capacity)
            self._gangs = np.resize(self._gangs, capacity)
            self._roles = np.resize(self._roles, capacity)
            for resource, column in list(self._amounts.items()):
                self._amounts[resource] = np.resize(column, capacity)
        slot = self._slot_of[pod.uid] = len(self.pods)
        self.pods.append(pod)
        self._rows[slot] = row
        self._priorities[slot] = pod.priority
        self._start_times[slot] = pod.start_time
        self._namespaces[slot] = hash(pod.namespace)
        self._budget_codes[slot] = -1
        self._gangs[slot] = gang_code(pod)
        self._roles[slot] = _role(pod)
        if self._amounts:
            amounts = usage(pod)
            for resource, column in self._amounts.items():
                column[slot] = amounts.get(resource, 0)

    @override
    def pod_removed(self, pod: PodInfo, row: int) -> None:
        """The last pod moves into its slot."""
        slot, last = self._slot_of.pop(pod.uid), self.pods.pop()
        if slot < (end := len(self.pods)):
            self.pods[slot] = last
            self._slot_of[last.uid] = slot
            columns = self._rows, self._priorities, self._start_times, self._namespaces, self._budget_codes
            for column in (*columns, self._gangs, self._roles, *self._amounts.values()):
                column[slot] = column[end]


class PlacedPods(PodTable):
    """All pods on nodes. Those that were there before it was made are entered by `fill`."""

    def __init__(self, nodes: Iterable[NodeState], row_of: Callable[[str], int]) -> None:
        super().__init__()
        self._row_of = row_of
        self._missing: dict[str, PodInfo] = {}
        for node in nodes:
            self._missing |= node.pods
        # Their UIDs, the next one last.
        self._order = list(reversed(self._missing))

    def fill(self, most: int | None = None) -> bool:
        """True once none is missing."""
        for _ in range(len(self._order) if most is None else min(most, len(self._order))):
            if (pod := self._missing.pop(self._order.pop(), None)) is not None:
                self.pod_added(pod, self._row_of(pod.node_name))
        return not self._order

    @override
    def pod_removed(self, pod: PodInfo, row: int) -> None:
        if self._missing.pop(pod.uid, None) is None:
            super().pod_removed(pod, row)
