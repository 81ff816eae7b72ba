"""Groups nodes into pools, and computes each pool's free and usable capacity."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from scheduler.cache.arrays import Ints, Mask
from scheduler.cache.cluster import Cluster
from scheduler.cache.rows import PodSet, Rows
from scheduler.cache.usage import PODS
from scheduler.model.node import NodeInfo
from scheduler.model.taints import BLOCKING
from scheduler.plugins.devices.index import DeviceIndex
from scheduler.plugins.devices.slices import Slice
from scheduler.plugins.devices.work_budget import WorkBudget

# Appended to a driver's name, this forms the resource name of its devices.
DEVICES = " devices"
# What GKE, EKS, Karpenter and AKS label a pool's nodes with.
POOL_LABELS = (
    "cloud.google.com/gke-nodepool",
    "eks.amazonaws.com/nodegroup",
    "karpenter.sh/nodepool",
    "kubernetes.azure.com/agentpool",
)
_MAX_RESOURCES = 16
_UNLIMITED_WORK = 10**12


class ResourceCapacity(NamedTuple):
    """One resource, by row. The requests of nominated pods count as used."""

    total: Ints
    used: Ints

    @property
    def free(self) -> Ints:
        return (self.total - self.used).clip(0)


class PoolCapacity(msgspec.Struct, frozen=True):
    total: int
    free: int
    # What is free on the nodes that can take another pod, and the most on any one of them.
    usable: int
    largest: int


class Pool(msgspec.Struct, frozen=True):
    name: str
    nodes: int
    # Those that are cordoned or not ready.
    closed: int
    resources: dict[str, PoolCapacity]


def is_unavailable(node: NodeInfo) -> bool:
    return node.unschedulable or node.conditions.get("Ready", "True") != "True"


def get_pool_name(node: NodeInfo, declared: Sequence[str]) -> str:
    """`declared` are the node pools of Berth's releases, as KEY=VALUE. A permanent taint also names one."""
    for pool in declared:
        key, _, value = pool.partition("=")
        if node.labels.get(key) == value:
            return pool
    if name := next(filter(None, map(node.labels.get, POOL_LABELS)), None):
        return name
    for taint in node.taints:
        if taint.effect in BLOCKING and not taint.is_passing:
            return f"{taint.key}={taint.value}" if taint.value else taint.key
    return "default"


def get_capacities(cluster: Cluster) -> dict[str, ResourceCapacity]:
    """Return the capacity by resource: extended resources and devices, then CPU, memory and pods."""
    rows, nominees = Rows(cluster), cluster.nominees
    if len(nominees):
        rows = rows.adding(PodSet(nominees, np.arange(len(nominees))))
    offers = {node.allocatable for node in cluster.nodes.infos}
    scarce = sorted({name for each in offers for name, amount in each.items() if amount and "/" in name})
    found = {
        name: ResourceCapacity(rows.allocatable(name), rows.requested(name))
        for name in scarce[:_MAX_RESOURCES]
    }
    found |= _get_device_capacities(cluster)
    return found | {
        name: ResourceCapacity(rows.allocatable(name), rows.requested(name))
        for name in ("cpu", "memory", PODS)
    }


def list_pools(
    cluster: Cluster, names: Sequence[str], by_resource: Mapping[str, ResourceCapacity]
) -> list[Pool]:
    """`names` is the pool of each row. Pools with extended resources sort first, then larger pools."""
    closed = np.array([is_unavailable(node) for node in cluster.nodes.infos], np.bool_)
    takes_pods = ~closed & (by_resource[PODS].free > 0)
    for name in ("cpu", "memory"):
        takes_pods &= (by_resource[name].free > 0) | (by_resource[name].total == 0)
    distinct, codes = np.unique(np.array(names, np.str_), return_inverse=True)
    found = []
    for code, name in enumerate(distinct.tolist()):
        rows = codes == code
        supplies = {
            resource: _sum_capacity(capacity, rows, takes_pods)
            for resource, capacity in by_resource.items()
            if resource != PODS and capacity.total[rows].any()
        }
        found.append(Pool(name, int(rows.sum()), int(closed[rows].sum()), supplies))
    return sorted(found, key=lambda pool: (pool.resources.keys() <= {"cpu", "memory"}, -pool.nodes))


def _sum_capacity(capacity: ResourceCapacity, rows: Mask, takes_pods: Mask) -> PoolCapacity:
    free = capacity.free
    usable = free[rows & takes_pods].tolist()
    return PoolCapacity(
        sum(capacity.total[rows].tolist()), sum(free[rows].tolist()), sum(usable), max(usable, default=0)
    )


def _get_device_capacities(cluster: Cluster) -> dict[str, ResourceCapacity]:
    """Count only the devices that are local to one node."""
    if not cluster.objects.all(Slice):
        return {}
    device_index, found = cluster.get_index(DeviceIndex), dict[str, ResourceCapacity]()
    device_index.catch_up(WorkBudget(_UNLIMITED_WORK))
    for slot, stocked in device_index.inventory.stock.items():
        device, name = stocked.device, stocked.device.id.driver + DEVICES
        if not isinstance(device.reach, str) or (row := cluster.row_of(device.reach)) < 0:
            continue
        if name not in found:
            found[name] = ResourceCapacity(np.zeros(len(cluster), np.int64), np.zeros(len(cluster), np.int64))
        found[name].total[row] += 1
        found[name].used[row] += device_index.inventory.taken[slot]
    return dict(sorted(found.items())[:_MAX_RESOURCES])
