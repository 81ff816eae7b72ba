"""An upper bound on what preemption can free, so that a gang that cannot fit needs no victim search."""

from itertools import islice
from random import Random

import numpy as np
from msgspec.structs import replace

from scheduler.cache.cluster import Cluster
from scheduler.cache.rows import Rows
from scheduler.engine.queue.queued_pod import QueuedPodInfo
from scheduler.framework.interface import Gang
from scheduler.framework.quota import get_victim_rule
from scheduler.model.quantity import TOO_MUCH
from scheduler.model.values import FrozenMap

_MAX_RESOURCES = 4
# Covers the rounding of float sums.
_TOLERANCE = 1 + 1e-9


def lacks_resources(members: list[QueuedPodInfo], gang: Gang, cluster: Cluster) -> bool:
    """Return whether the members need more of some resource than is free plus what victims could free.

    False proves nothing. Raises PluginError.
    """
    highest = max(members, key=lambda entry: entry.pod.priority)
    if any(entry.profile is not highest.profile for entry in members) or highest.profile.adapt:
        return False
    rule, rows = get_victim_rule(highest.pod, cluster, gang.key), Rows(cluster)
    allowed = rule.allowed(cluster)
    for resource in islice(highest.pod.requests, _MAX_RESOURCES):
        needed = sum(sorted(entry.pod.requests.get(resource, 0) for entry in members)[: gang.needed])
        free = (rows.allocatable(resource) - rows.requested(resource)).clip(0).sum(dtype=np.float64)
        if (
            needed > free
            and needed > (free + rule.get_freeable_amount(allowed, resource)) * _TOLERANCE
            and _is_enforced(resource, highest, cluster)
        ):
            return True
    return False


def _is_enforced(resource: str, entry: QueuedPodInfo, cluster: Cluster) -> bool:
    """Return whether no node can exceed its allocatable. A profile may ignore it, or devices back it."""
    pod = entry.pod
    oversized = replace(pod, resources=replace(pod.resources, requests=FrozenMap({resource: TOO_MUCH})))
    attempt = entry.profile.attempt(oversized, cluster, Random(0))
    return not attempt.places(Rows(cluster), at_most=True).astype(np.int64).any()
