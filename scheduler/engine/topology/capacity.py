"""Counts the places for a gang's members on all nodes at once, without placing any."""

from collections.abc import Hashable, Iterable
from random import Random
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from scheduler.cache.arrays import Floats, Indices, Ints
from scheduler.cache.cluster import Cluster
from scheduler.cache.pod_table import get_owner_code
from scheduler.cache.rows import PodSet, Rows
from scheduler.engine.queue.queued_pod import QueuedPodInfo
from scheduler.framework.filtering import Attempt
from scheduler.framework.nominated_pods import get_blocking_nominees
from scheduler.model.affinity import HOSTNAME
from scheduler.model.gangs import Level
from scheduler.model.pod import PodInfo

MAX_SHAPES = 8
_NO_TIES = Random(0)


class Shape(NamedTuple):
    """Members that need the same capacity."""

    example: QueuedPodInfo
    members: int


def get_size_sort_key(pod: PodInfo) -> tuple[object, ...]:
    """A sort key for members: small pods placed first could take a large one's only capacity."""
    requests = pod.requests
    devices = sum(amount for name, amount in requests.items() if "/" in name)
    return -pod.priority, -devices, -requests.get("cpu", 0), -requests.get("memory", 0), pod.name


def group_by_shape(members: Iterable[QueuedPodInfo]) -> list[Shape]:
    """The largest first."""
    by_needs: dict[Hashable, list[QueuedPodInfo]] = {}
    for entry in members:
        pod = entry.pod
        claims = pod.devices and tuple(ref.template or ref.claim for ref in pod.devices.claims)
        needs = pod.priority, pod.resources, pod.node_rule, pod.tolerations, pod.ports, pod.features, claims
        by_needs.setdefault((entry.profile, pod.gang, needs, _is_alone_on_node(pod)), []).append(entry)
    shapes = (Shape(entries[0], len(entries)) for entries in by_needs.values())
    return sorted(shapes, key=lambda shape: get_size_sort_key(shape.example.pod))


class CapacityEstimator:
    """One shape's filters, prepared against the cluster as it is now. Raises PluginError."""

    def __init__(self, shape: Shape, cluster: Cluster, *, at_most: bool) -> None:
        """With `at_most` it never counts too few. Otherwise it takes all to be just like the example."""
        pod = shape.example.pod
        self._most = 1.0 if _is_alone_on_node(pod) else np.inf
        self._at_most = at_most
        if at_most:
            pod = replace(pod, volumes=(), terms=(), spread=())
        elif pod.devices is not None:
            pod = replace(pod, devices=replace(pod.devices, from_victims=True))
        self._attempt: Attempt = shape.example.profile.attempt(pod, cluster, _NO_TIES)

    def fractions(self, rows: Rows) -> Floats:
        return np.minimum(self._attempt.places(rows, at_most=self._at_most), self._most)

    def places(self, rows: Rows) -> Ints:
        return self.fractions(rows).astype(np.int64)


def get_other_gangs_nominees(pod: PodInfo, cluster: Cluster) -> PodSet | None:
    """Those that hold capacity against a member, without its own gang's nominees."""
    blocking_nominees = get_blocking_nominees(pod, cluster)
    return blocking_nominees and blocking_nominees.subset(
        blocking_nominees.table.gangs[blocking_nominees.slots] != get_owner_code(pod)
    )


def get_domain_numbers(level: Level | None, cluster: Cluster) -> Ints:
    """By row, from 1 on, and 0 for a node in no domain. With no level, the cluster is one domain."""
    return Rows(cluster).domain(level) + 1 if level else np.ones(len(cluster), np.int64)


def sum_by(groups: Ints | Indices, amounts: Ints, size: int) -> Ints:
    return np.bincount(groups, amounts, size).astype(np.int64)


def fill(groups: Ints, amounts: Ints, need: int, *keys: NDArray[np.generic]) -> Ints:
    """How much of each item is taken, if each group takes its own, ordered by the keys, up to the need."""
    order = np.lexsort((*reversed(keys), groups))
    before = amounts[order].cumsum() - amounts[order]
    before -= before[np.searchsorted(groups[order], groups[order])]
    taken = np.empty(len(order), np.int64)
    taken[order] = np.clip(need - before, 0, amounts[order])
    return taken


def _is_alone_on_node(pod: PodInfo) -> bool:
    """Whether two such pods cannot share a node."""
    return bool(pod.ports) or any(
        term.anti
        and not term.weight
        and term.topology_key == HOSTNAME
        and term.matches(pod.namespace, pod.labels, {})
        for term in pod.terms
        if not term.namespace_selector or not term.namespace_selector.requirements
    )
