"""A node has headroom for a pod that still fits after every pod that other schedulers may have assumed."""

from collections import Counter
from collections.abc import Hashable, Sequence

import numpy as np

from scheduler.cache.arrays import Ints, Mask, among
from scheduler.cache.cluster import Cluster
from scheduler.cache.rows import Rows
from scheduler.engine.contention.demand import ForeignDemand
from scheduler.engine.contention.fences import FenceTable
from scheduler.engine.contention.foreign_pods import ForeignPodTracker
from scheduler.engine.contention.shapes import NodeMatcher, Shape, build_shape, get_free_capacity
from scheduler.framework.failure import Deferral, SchedulingFailure
from scheduler.model.changes import Change
from scheduler.model.pod import FENCE_DENIED, PodInfo

# As the plugin that refused a pod, in metrics.
HEADROOM = "Headroom"


class Headroom:
    """Each `pod` parameter is the pod as its profile sees it."""

    def __init__(
        self, cluster: Cluster, tracker: ForeignPodTracker, fences: FenceTable, matcher: NodeMatcher
    ) -> None:
        # The time of the last tick.
        self.now = 0.0
        self._cluster = cluster
        self._tracker = tracker
        self._fences = fences
        self._matcher = matcher
        self._demand: ForeignDemand | None = None
        self._demand_key: Hashable = None
        self._demand_generation = -1

    @property
    def is_needed(self) -> bool:
        """If False, every node has headroom for every pod."""
        return bool(self._tracker.schedulers or self._tracker.arrival_times or self._fences.foreign)

    def has_headroom(self, pod: PodInfo, row: int) -> bool:
        """Check one node. Our own placements since the demand was computed only make it an overestimate."""
        rows, demand = Rows(self._cluster, np.array([row])), self._demand
        if demand is not None and self._demand_key == self._get_key(pod):
            nodes = self._cluster.nodes
            requested, allocatable = nodes.states[row].requested, nodes.infos[row].allocatable
            free = {name: max(allocatable.get(name, 0) - requested.get(name, 0), 0) for name in demand.free}
            if all(amount <= demand.free[name][row] for name, amount in free.items()):
                arrays = {name: np.array([amount]) for name, amount in free.items()}
                if not demand.find_blocked_rows(get_own_shape(pod), rows, arrays)[0]:
                    return True
        return not self.find_blocked_rows(pod, rows)[0]

    def find_blocked_rows(self, pod: PodInfo, rows: Rows) -> Mask:
        demand = self._get_demand(pod)
        free = {name: rows.take(amounts) for name, amounts in demand.free.items()}
        return demand.find_blocked_rows(get_own_shape(pod), rows, free)

    def narrow_rows(self, pod: PodInfo, feasible: Rows) -> tuple[Rows, bool]:
        """Return the rows with headroom and True, or else the rows on which to wait for it and False."""
        blocked = self.find_blocked_rows(pod, feasible)
        if not blocked.all():
            return feasible.subset(np.flatnonzero(~blocked)), True
        for nodes, is_preferred in ((self._fences.fences, True), (self._fences.foreign, False)):
            numbers = np.array([row for row in map(self._cluster.row_of, nodes) if row >= 0], np.intp)
            if (chosen := among(feasible.numbers, numbers) == is_preferred).any():
                return feasible.subset(np.flatnonzero(chosen)), False
        return feasible, False

    def get_schedulers(self, pod: PodInfo, row: int) -> tuple[str, ...]:
        return self._get_demand(pod).get_schedulers(row)

    def check_assumed_pods(self, pods: Sequence[tuple[PodInfo, str]], *, devices: bool) -> tuple[str, ...]:
        """Return the schedulers for which these assumed pods, each with its node, leave no headroom.

        `devices` is False once the pods' devices have been allocated.
        """
        cluster, taken = self._cluster, dict[int, Counter[str]]()
        shapes = [(get_own_shape(pod), row) for pod, node in pods if (row := cluster.row_of(node)) >= 0]
        for shape, row in shapes:
            taken.setdefault(row, Counter()).update(shape.get_amounts())
        free = get_free_capacity(cluster)
        for row, amounts in taken.items():
            for resource in amounts.keys() & free.keys():
                free[resource][row] += amounts[resource]
        demand = self._compute_demand(free, pods[0][0])
        by_shape: dict[Shape, list[int]] = {}
        for shape, row in shapes:
            by_shape.setdefault(shape._replace(uses_devices=devices and shape.uses_devices), []).append(row)
        # Each pod is judged as the last of those on its node.
        left = get_free_capacity(cluster)
        for shape, numbers in by_shape.items():
            rows, own = Rows(cluster, np.array(numbers, np.intp)), shape.get_amounts()
            before = {name: rows.take(amounts) + own.get(name, 0) for name, amounts in left.items()}
            if (blocked := demand.find_blocked_rows(shape, rows, before)).any():
                return demand.get_schedulers(numbers[blocked.argmax()])
        return ()

    def build_refusal(self, deferral: Deferral, gang_title: str = "") -> SchedulingFailure:
        names = deferral.schedulers
        message = (
            f"Deferred for scheduler{'s' * (len(names) > 1)} {', '.join(names)}, whose pending pods "
            "may already be assumed on the nodes that fit."
        )
        if self._fences.denial:
            message += f" {FENCE_DENIED}: {self._fences.denial}"
        return SchedulingFailure(
            message,
            plugins=(HEADROOM,),
            wakes_on=Change.HEADROOM,
            keep_nomination=True,
            gang=gang_title,
            deferral=deferral,
        )

    def _get_key(self, pod: PodInfo) -> Hashable:
        return self._tracker.version, self._cluster.nodes.spec_generation, pod.scheduler_name

    def _get_demand(self, pod: PodInfo) -> ForeignDemand:
        key, generation = self._get_key(pod), self._cluster.nodes.generation
        if self._demand is None or (key, generation) != (self._demand_key, self._demand_generation):
            self._demand = self._compute_demand(get_free_capacity(self._cluster), pod)
            self._demand_key, self._demand_generation = key, generation
        return self._demand

    def _compute_demand(self, free: dict[str, Ints], pod: PodInfo) -> ForeignDemand:
        return ForeignDemand(
            self._cluster, self._tracker, self._fences, self._matcher, free, pod.scheduler_name, self.now
        )


def get_own_shape(pod: PodInfo) -> Shape:
    """An extended resource that devices can back still counts on a node that offers it."""
    shape = build_shape(pod, frozenset(), is_pinned=False)
    return shape._replace(uses_devices=True) if pod.devices is not None and pod.devices.supplied else shape
