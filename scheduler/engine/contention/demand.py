"""What other schedulers may have assumed on each node, as arrays by cluster row."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from scheduler.cache.arrays import Floats, Ints, Mask
from scheduler.cache.cluster import Cluster
from scheduler.cache.rows import Rows
from scheduler.engine.contention.fences import FenceTable
from scheduler.engine.contention.foreign_pods import ARRIVAL_WINDOW_SECONDS, ForeignPodTracker
from scheduler.engine.contention.foreign_scheduler import REACTION_SECONDS, ForeignScheduler, Phase
from scheduler.engine.contention.shapes import NodeMatcher, Shape, ShapeGroup, ShapeIndex
from scheduler.model.pod import ALL_ADDRESSES, HostPort

# Past this many shapes, the rest are assumed to fill every node on which they would count.
MAX_SHAPES = 256
# One node is assumed to get this many times its even share of the next arrival window's pods.
_ARRIVAL_CONCENTRATION = 2
# Another Berth may have sent the Binding of a deferred pod just before it saw our fence.
_DEFERRED_BINDING_SECONDS = 1
_MAX_NAMED_SCHEDULERS = 3


class _Gains(NamedTuple):
    """The gains of capacity whose effects one scheduler may not have written yet."""

    nodes: Mask
    # The nodes that have no fence, or that gained capacity before it.
    is_reachable: Mask
    is_everywhere: bool
    has_devices: bool

    def get_rows(self, shape: Shape) -> Mask:
        """Return the nodes on which a refused pod of the shape may have been assumed."""
        rows = self.is_reachable & (
            self.nodes | self.is_everywhere | (self.has_devices and shape.uses_devices)
        )
        return rows | self.nodes if shape.tolerates_fence else rows

    def get_all_rows(self) -> Mask:
        return self.nodes | (self.is_reachable & (self.is_everywhere or self.has_devices))


class ForeignDemand:
    """An upper bound. It stays one while the tracker is unchanged and no node has more than `free`."""

    def __init__(
        self,
        cluster: Cluster,
        tracker: ForeignPodTracker,
        fences: FenceTable,
        matcher: NodeMatcher,
        free: dict[str, Ints],
        own_name: str,
        now: float,
    ) -> None:
        """`free` is the capacity that other schedulers see. `own_name` is our pod's schedulerName."""
        self.free = free
        self._cluster, self._tracker, self._matcher = cluster, tracker, matcher
        self._amounts: dict[str, Ints] = {}
        self._ports: list[tuple[tuple[HostPort, ...], Mask]] = []
        # Two schedulers that allocate on one node can pick the same device, however many are free.
        self._uses_devices = self._create_mask()
        self._has_device_pods = False
        self._is_closed = self._create_mask()
        self._rows_by_scheduler: dict[str, Mask] = {}
        self._shape_count = 0
        # By cluster row, and infinite for a node with no active fence.
        self._fenced_at = self._spread_times({name: f.active_at for name, f in fences.active.items()})
        self._gained_before_fence = self._spread_times(
            {name: f.gained_at for name, f in fences.active.items()}
        )
        for name, (owner, _) in fences.foreign.items():
            if (row := cluster.row_of(name)) >= 0:
                self._is_closed[row] = self._get_scheduler_rows(owner)[row] = True
        for scheduler in tracker.schedulers.values():
            self._add_scheduler(scheduler, own_name, now)
        self._add_expected_arrivals(now)

    def find_blocked_rows(self, shape: Shape, rows: Rows, free: Mapping[str, Ints]) -> Mask:
        """Return where a pod of the shape could collide with another scheduler's. `free` is by `rows`."""
        blocked = rows.take(self._is_closed).copy()
        for resource, amount in shape.get_amounts().items():
            if resource in self._amounts:
                demand = rows.take(self._amounts[resource])
                blocked |= (demand > 0) & (free[resource] - demand < amount)
        for taken, holders in self._ports if shape.ports else ():
            if _have_conflict(shape.ports, taken):
                blocked |= rows.take(holders)
        if shape.uses_devices:
            blocked |= True if self._shares_device_pools() else rows.take(self._uses_devices)
        return blocked

    def get_schedulers(self, row: int) -> tuple[str, ...]:
        """Return the first few names of the schedulers with demand on the node, or else on any node."""
        names = [name for name, rows in self._rows_by_scheduler.items() if rows[row]]
        return tuple(sorted(names or self._rows_by_scheduler)[:_MAX_NAMED_SCHEDULERS])

    def _shares_device_pools(self) -> bool:
        supplier = self._tracker.supplier
        return self._has_device_pods and supplier is not None and supplier.has_shared_pools(self._cluster)

    def _add_scheduler(self, scheduler: ForeignScheduler, own_name: str, now: float) -> None:
        name, pods = scheduler.name, scheduler.pods
        # Of two Berths, the one with the smaller name goes first, so they never both defer for ever.
        goes_first = scheduler.is_berth and name < own_name
        for group in self._find_groups(name, pods[Phase.LOCATED], None):
            self._add_group(name, group, None)
        since = scheduler.caught_up_at - (1 + goes_first) * REACTION_SECONDS
        gains = self._find_gains(since)
        if not scheduler.is_stalled:
            for group in self._find_groups(name, pods[Phase.UNSETTLED], None):
                # A fence stops the pods that arrive after it.
                rows = None if group.shape.tolerates_fence else self._fenced_at >= group.oldest_time
                if scheduler.is_refusing(group.shape, now):
                    rows = gains.get_rows(group.shape)
                self._add_group(name, group, rows)
            if goes_first:
                rows = self._fenced_at + _DEFERRED_BINDING_SECONDS > now
                for group in self._find_groups(name, pods[Phase.DEFERRED], rows):
                    self._add_group(name, group, rows)
        if pods[Phase.REFUSED] and (rows := gains.get_all_rows()).any():
            for group in self._find_groups(name, pods[Phase.REFUSED], rows):
                self._add_group(name, group, gains.get_rows(group.shape))

    def _find_gains(self, since: float) -> _Gains:
        tracker, gained = self._tracker, self._create_mask()
        for node, gained_at in reversed(tracker.node_gained_at.items()):
            if gained_at <= since:
                break
            if (row := self._cluster.row_of(node)) >= 0:
                gained[row] = True
        is_reachable = self._gained_before_fence > since
        return _Gains(gained, is_reachable, tracker.all_gained_at > since, tracker.devices_gained_at > since)

    def _add_expected_arrivals(self, now: float) -> None:
        """A pod that is created while our Binding is in flight is assumed without knowledge of ours."""
        largest: dict[str, Ints] = {}
        is_unfenced, is_target = self._fenced_at == math.inf, self._create_mask()
        for name, shape in self._tracker.get_recent_shapes(now - ARRIVAL_WINDOW_SECONDS):
            if (copies := self._matcher.count_copies(shape, self.free)) is not None:
                rows = (copies > 0) & is_unfenced
                is_target |= rows
                self._add_exclusive_use(name, shape, rows)
                for resource, amount in shape.get_amounts().items():
                    largest[resource] = np.maximum(largest.get(resource, 0), rows * amount)
        if target_count := int(np.count_nonzero(is_target)):
            count = max(
                math.ceil(_ARRIVAL_CONCENTRATION * len(self._tracker.arrival_times) / target_count), 1
            )
            for resource, amounts in largest.items():
                # Capping before the product keeps it from overflowing.
                self._add_amounts(resource, np.minimum(amounts, self.free[resource] // count + 1) * count)

    def _find_groups(self, name: str, index: ShapeIndex, rows: Mask | None) -> Iterator[ShapeGroup]:
        for group in index.find_groups(self.free, rows):
            self._shape_count += 1
            if self._shape_count > MAX_SHAPES:
                closed = self._fenced_at >= index.get_oldest()[1] if rows is None else rows
                self._is_closed |= closed
                self._get_scheduler_rows(name)[closed] = True
                return
            yield group

    def _add_group(self, name: str, group: ShapeGroup, rows: Mask | None) -> None:
        shape = group.shape
        if (copies := self._matcher.count_copies(shape, self.free)) is None:
            return
        np.minimum(copies, group.count_pods(self._cluster), out=copies)
        if rows is not None:
            copies *= rows
        self._has_device_pods |= shape.uses_devices
        self._add_exclusive_use(name, shape, copies > 0)
        for resource, amount in shape.get_amounts().items():
            self._add_amounts(resource, copies * amount)

    def _add_exclusive_use(self, name: str, shape: Shape, rows: Mask) -> None:
        if rows.any():
            self._get_scheduler_rows(name)[rows] = True
            if shape.ports:
                self._ports.append((shape.ports, rows))
            if shape.uses_devices:
                self._uses_devices |= rows

    def _add_amounts(self, resource: str, amounts: Ints) -> None:
        self._amounts[resource] = np.minimum(self._amounts.get(resource, 0) + amounts, self.free[resource])

    def _get_scheduler_rows(self, name: str) -> Mask:
        if name not in self._rows_by_scheduler and len(self._rows_by_scheduler) >= MAX_SHAPES:
            return self._create_mask()
        return self._rows_by_scheduler.setdefault(name, self._create_mask())

    def _create_mask(self) -> Mask:
        return np.zeros(len(self._cluster), np.bool_)

    def _spread_times(self, times: dict[str, float]) -> Floats:
        # The last item takes the names of nodes that do not exist.
        by_row = np.full(len(self._cluster) + 1, math.inf)
        by_row[list(map(self._cluster.row_of, times))] = list(times.values())
        return by_row[:-1]


def _have_conflict(ports: tuple[HostPort, ...], others: tuple[HostPort, ...]) -> bool:
    addresses: dict[tuple[str, int], set[str]] = {}
    for port in others:
        addresses.setdefault((port.protocol, port.port), set()).add(port.address)
    return any(
        port.address == ALL_ADDRESSES or not taken.isdisjoint((port.address, ALL_ADDRESSES))
        for port in ports
        if (taken := addresses.get((port.protocol, port.port)))
    )
