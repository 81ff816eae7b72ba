"""Running gangs whose capacity alone might do for a waiting gang, which would spare all others."""

import numpy as np

from scheduler.cache.cluster import Cluster
from scheduler.cache.rows import Rows
from scheduler.cache.usage import PODS
from scheduler.engine.topology.capacity import CapacityEstimator, Shape
from scheduler.framework.interface import Gang
from scheduler.framework.quota import get_victim_rule
from scheduler.framework.topology import inside
from scheduler.model.gangs import TopologyDomain

_MOST = 3


def find_single_victim_gangs(
    gang: Gang, shape: Shape, area: TopologyDomain | None, most_pods: int, cluster: Cluster
) -> list[str]:
    """The keys of the cheapest few. It counts only one resource, so an attempt must confirm them."""
    pod, rows = shape.example.pod, Rows(cluster)
    rule = get_victim_rule(pod, cluster, gang.key)
    lower, estimator = rule.allowed(cluster), CapacityEstimator(shape, cluster, at_most=True)
    usable = estimator.places(rows.without(lower)) > 0
    if area is not None:
        usable &= inside(area, rows)
    lacking = min(shape.members, gang.needed) - int(estimator.places(rows)[usable].sum())
    members = lower.subset(lower.table.gangs[lower.slots] != 0)
    _, examples, gangs, sizes = np.unique(
        members.table.gangs[members.slots], return_index=True, return_inverse=True, return_counts=True
    )
    pairs, pair_of = np.unique(gangs * len(cluster) + members.rows, return_inverse=True)
    pair_gangs, pair_rows = np.divmod(pairs, len(cluster))
    resource = min(pod.requests, key=lambda name: ("/" not in name, name), default=PODS)
    if resource == PODS or (
        pod.devices is not None and (pod.devices.claims or not rows.allocatable(resource).any())
    ):
        gains = np.bincount(pair_of, minlength=len(pairs)) * float(shape.members)
    else:
        free = (rows.allocatable(resource) - rows.requested(resource)).clip(0)[pair_rows]
        freed = np.bincount(pair_of, members.amounts(resource), len(pairs))
        gains = (free + freed) // pod.requests[resource] - free // pod.requests[resource]
    enough = np.bincount(pair_gangs, gains * usable[pair_rows], len(sizes)) >= max(lacking, 1)
    found = np.flatnonzero(enough & (sizes <= most_pods))
    slots = members.slots[examples[found]]
    cheapest = slots[np.lexsort((sizes[found], rule.ranks(members.table, slots)))[:_MOST]]
    return [member.key for slot in cheapest.tolist() if (member := members.table.pods[slot].gang)]
