"""Keeps a gang's member with the others: a filter that a profile adds for the pods that need it."""

from collections.abc import Iterator
from typing import override

import numpy as np

from scheduler.cache.arrays import Mask
from scheduler.cache.cluster import Cluster
from scheduler.cache.rows import Rows
from scheduler.framework.interface import SKIP, Filter, Grouping, Rejection, Skip
from scheduler.framework.spec import Scope, Spec
from scheduler.model.changes import Change
from scheduler.model.gangs import Level, Members, TopologyDomain
from scheduler.model.pod import PodInfo


class GangTopology(Filter[tuple[TopologyDomain, ...]]):
    spec = Spec("GangTopology", scope=Scope.NODE_SPEC, wakes_on=Change.NODE_LABELS | Change.GROUP)

    def __init__(self, grouping: Grouping) -> None:
        self._grouping = grouping

    @override
    def pre_filter(self, pod: PodInfo, cluster: Cluster) -> tuple[TopologyDomain, ...] | Skip:
        gang = pod.gang
        if gang is None or self._grouping.minimum(pod, cluster) is None:
            return SKIP
        areas = [gang.area] if gang.area else []
        if gang.required:
            level = self._grouping.level(gang.required)
            # Only a relabelled node leaves members in several domains. The fullest then counts.
            home = domains_of(Members(gang.key, required=gang.required), level, cluster)[:1]
            areas.insert(0, TopologyDomain(level, frozenset(home) if home else None))
        return tuple(areas) or SKIP

    @override
    def filter(self, areas: tuple[TopologyDomain, ...], rows: Rows) -> Iterator[Rejection]:
        for area in areas:
            key = area.level.keys[-1]
            yield Rejection(
                rows.domain(area.level) < 0, f"node(s) didn't have the gang's topology label {key}"
            )
            yield Rejection(~inside(area, rows), f"node(s) were outside the gang's {key}")

    @override
    def describe(self, pod: PodInfo, areas: tuple[TopologyDomain, ...], message: str, node: Rows) -> str:
        for area in areas:
            key = area.level.keys[-1]
            if area.domains and message.endswith(f"'s {key}"):
                return f"is outside the gang's {key}={', '.join(sorted(map(domain_name, area.domains)))}"
        return ""


def inside(area: TopologyDomain, rows: Rows) -> Mask:
    classes = rows.cluster.nodes.classes(area.level)
    table = np.full(len(classes.values) + 1, area.domains is None, np.bool_)
    table[[classes.code_of[domain] for domain in area.domains or () if domain in classes.code_of]] = True
    table[-1] = False
    return table[rows.domain(area.level)]


def domains_of(members: Members, level: Level, cluster: Cluster) -> list[tuple[str, ...]]:
    """Those that hold any of the members, the fullest first."""
    if not (counts := cluster.counts.of(members)):
        return []
    classes, (rows, numbers) = cluster.nodes.classes(level), counts.sparse()
    # Nodes without the label have the code -1.
    totals = np.bincount(classes.column.view[rows] + 1, numbers)[1:]
    codes = np.flatnonzero(totals).tolist()
    return [classes.values[code] for code in sorted(codes, key=lambda c: (-totals[c], classes.values[c]))]


def domain_name(domain: tuple[str, ...]) -> str:
    return "/".join(filter(None, domain))
