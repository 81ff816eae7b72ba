"""Pending pods grouped by shape, and the nodes on which a shape is feasible."""

from collections import Counter, OrderedDict
from collections.abc import Hashable, Iterator, Mapping
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from scheduler.cache.arrays import Ints, Mask
from scheduler.cache.cluster import Cluster
from scheduler.cache.lru import Lru
from scheduler.cache.pod_table import PodTable
from scheduler.cache.rows import Rows
from scheduler.cache.usage import PODS
from scheduler.framework.node_rules import count_untolerated, get_named_nodes, matches_rule
from scheduler.model.affinity import ANY_NODE, NodeRule
from scheduler.model.pod import HostPort, PodInfo
from scheduler.model.taints import BLOCKING, CORDON, FENCE, Toleration
from scheduler.model.values import FrozenMap

_TOLERATE_ALL = (Toleration(operator="Exists"),)
_IS_CORDONED = attrgetter("unschedulable")
_MAX_CACHED_MASKS = 512
# A pod with more is taken to match every node, so that its rules cannot make a step long.
_MAX_EXPRESSIONS = 16
_MAX_TOLERATIONS = 64
# With at most this many shapes, a vectorized prefilter costs more than it saves.
_MIN_SHAPES_TO_PREFILTER = 8
_MAX_PREFILTER_RESOURCES = 12


class Shape(NamedTuple):
    """The fields of a pod that determine where it may be assumed, and what it takes there."""

    priority: int
    # Without `pods`, and without the extended resources that devices back.
    requests: FrozenMap[int]
    node_rule: NodeRule
    tolerations: tuple[Toleration, ...]
    ports: tuple[HostPort, ...]
    uses_devices: bool
    # Each pod can go to one node only, as a DaemonSet's does. That node is not part of the shape.
    is_pinned: bool
    # Equal for pods that get the same verdict. None if claims of its own can set a pod apart.
    template: Hashable

    @property
    def tolerates_fence(self) -> bool:
        return any(toleration.tolerates(FENCE) for toleration in self.tolerations)

    def get_amounts(self) -> dict[str, int]:
        return {**self.requests, PODS: 1}


def get_pinned_node(pod: PodInfo) -> str:
    """Return the only node that the pod's affinity allows by name, or an empty string."""
    names = get_named_nodes(pod.node_rule)
    return next(iter(names)) if names is not None and len(names) == 1 else ""


def build_shape(pod: PodInfo, supplied: frozenset[str], *, is_pinned: bool) -> Shape:
    """`supplied` names the pod's extended resources that devices can back."""
    requests = pod.requests
    if supplied:
        requests = FrozenMap({name: amount for name, amount in requests.items() if name not in supplied})
    return Shape(
        pod.priority,
        requests,
        ANY_NODE if is_pinned or _count_expressions(pod.node_rule) > _MAX_EXPRESSIONS else pod.node_rule,
        # Tolerations past a limit were not read.
        _TOLERATE_ALL if pod.problem or len(pod.tolerations) > _MAX_TOLERATIONS else pod.tolerations,
        pod.ports,
        bool(supplied or (pod.devices and pod.devices.claims)),
        is_pinned,
        None if is_pinned or pod.volumes or pod.devices else (pod.terms, pod.spread),
    )


def _count_expressions(rule: NodeRule) -> int:
    terms = rule.terms or ()
    return len(rule.selector.requirements) + sum(1 + len(t.labels.requirements) + len(t.names) for t in terms)


class ShapeGroup:
    """The pods of one shape in one index."""

    __slots__ = ("added_at", "pinned_counts", "representative", "shape")

    def __init__(self, shape: Shape, representative: PodInfo) -> None:
        self.shape = shape
        self.representative = representative
        # By pod UID, the oldest first.
        self.added_at: OrderedDict[str, float] = OrderedDict()
        # By node name, for a pinned shape.
        self.pinned_counts: Counter[str] = Counter()

    @property
    def oldest_time(self) -> float:
        return next(iter(self.added_at.values()))

    @property
    def newest_time(self) -> float:
        return next(reversed(self.added_at.values()))

    def count_pods(self, cluster: Cluster) -> Ints | int:
        """Return how many pods could go to one node: by cluster row if the shape is pinned."""
        if not self.shape.is_pinned:
            return len(self.added_at)
        # The last item takes the names of nodes that do not exist.
        counts = np.zeros(len(cluster) + 1, np.int64)
        counts[list(map(cluster.row_of, self.pinned_counts))] = list(self.pinned_counts.values())
        return counts[:-1]


class ShapeIndex:
    def __init__(self) -> None:
        self.groups: dict[Shape, ShapeGroup] = {}
        # By pod UID: its group and its pinned node, in the order of insertion.
        self._members: OrderedDict[str, tuple[ShapeGroup, str]] = OrderedDict()
        # One row for each group. It is built when there first are too many groups to visit.
        self._table: PodTable | None = None
        self._group_by_uid: dict[str, ShapeGroup] = {}
        self._group_count = 0

    def __len__(self) -> int:
        return len(self._members)

    def add(self, pod: PodInfo, shape: Shape, pinned_node: str, now: float) -> None:
        group = self.groups.get(shape)
        if group is None:
            self._group_count += 1
            resources = replace(pod.resources, requests=shape.requests)
            representative = replace(pod, uid=str(self._group_count), resources=resources)
            group = self.groups[shape] = ShapeGroup(shape, representative)
            self._group_by_uid[representative.uid] = group
            if self._table is not None:
                self._table.pod_added(representative, 0)
        group.added_at[pod.uid] = now
        if pinned_node:
            group.pinned_counts[pinned_node] += 1
        self._members[pod.uid] = group, pinned_node

    def remove(self, uid: str) -> tuple[float, Shape]:
        """Return the time at which the pod was added, and its shape."""
        group, pinned_node = self._members.pop(uid)
        added_at = group.added_at.pop(uid)
        if pinned_node:
            group.pinned_counts[pinned_node] -= 1
            if not group.pinned_counts[pinned_node]:
                del group.pinned_counts[pinned_node]
        if not group.added_at:
            del self.groups[group.shape], self._group_by_uid[group.representative.uid]
            if self._table is not None:
                self._table.pod_removed(group.representative, 0)
        return added_at, group.shape

    def is_oldest_of_shape(self, uid: str) -> bool:
        return next(iter(self._members[uid][0].added_at)) == uid

    def get_oldest(self) -> tuple[str, float, Shape]:
        """Return the UID, the time and the shape of the pod that was added first."""
        uid, (group, _) = next(iter(self._members.items()))
        return uid, group.added_at[uid], group.shape

    def find_groups(self, capacity: Mapping[str, Ints], rows: Mask | None = None) -> Iterator[ShapeGroup]:
        """Yield at least the groups whose requests fit `capacity` (by cluster row) on one of `rows`."""
        if len(self.groups) <= _MIN_SHAPES_TO_PREFILTER:
            yield from self.groups.values()
            return
        if self._table is None:
            self._table = PodTable()
            for group in self.groups.values():
                self._table.pod_added(group.representative, 0)
        may_fit = np.ones(len(self._table), np.bool_)
        for resource in list(capacity)[:_MAX_PREFILTER_RESOURCES]:
            amounts = capacity[resource] if rows is None else capacity[resource][rows]
            may_fit &= self._table.amounts(resource) <= amounts.max(initial=0)
        for slot in np.flatnonzero(may_fit):
            yield self._group_by_uid[self._table.pods[slot].uid]


class NodeMatcher:
    """Applies node selectors, node affinity, taints and cordons, as any scheduler does."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._masks: Lru[tuple[NodeRule, tuple[Toleration, ...]], Mask | None] = Lru(_MAX_CACHED_MASKS)
        self._generation = -1

    def match_nodes(self, shape: Shape) -> Mask | None:
        """Return a read-only mask by cluster row, or None if no node matches."""
        if self._generation != self._cluster.nodes.spec_generation:
            self._generation = self._cluster.nodes.spec_generation
            self._masks.clear()
        key = shape.node_rule, shape.tolerations
        if key in self._masks:
            return self._masks.use(key)
        rows = Rows(self._cluster)
        matches = matches_rule(shape.node_rule, rows)
        if matches.any():
            matches &= count_untolerated(shape.tolerations, BLOCKING, rows) == 0
            if not any(toleration.tolerates(CORDON) for toleration in shape.tolerations):
                matches &= ~rows.map(_IS_CORDONED, bool, np.bool_)
        return self._masks.keep(key, matches if matches.any() else None)

    def count_copies(self, shape: Shape, capacity: Mapping[str, Ints]) -> Ints | None:
        """Return how many pods of the shape fit in `capacity` on each node, or None if none fits."""
        if not shape.requests.keys() <= capacity.keys() or (matches := self.match_nodes(shape)) is None:
            return None
        copies: Ints = capacity[PODS] * matches
        for resource, amount in shape.requests.items():
            np.minimum(copies, capacity[resource] // amount, out=copies)
        return copies if copies.any() else None


def get_allocatable(cluster: Cluster) -> dict[str, Ints]:
    """Return, by resource and cluster row, the capacity of the nodes with no pod on them."""
    rows = Rows(cluster)
    return {name: rows.allocatable(name) for name in (PODS, *cluster.nodes.offered_resources)}


def get_free_capacity(cluster: Cluster) -> dict[str, Ints]:
    """Return new arrays of what the nodes' pods leave free, by resource and cluster row."""
    rows = Rows(cluster)
    return {
        name: np.maximum(allocatable - rows.requested(name), 0)
        for name, allocatable in get_allocatable(cluster).items()
    }
