"""The nodes on which a waiting gang is nearest to fitting, if nothing else is placed there."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from scheduler.cache.arrays import Floats, Ints, Mask
from scheduler.cache.cluster import Cluster
from scheduler.cache.pod_table import DAEMON, SERVER, STARVATION_PLACEHOLDER, PodTable
from scheduler.cache.rows import PodSet, Rows
from scheduler.cache.usage import PODS
from scheduler.engine.queue.queued_pod import QueuedPodInfo
from scheduler.engine.topology.capacity import (
    MAX_SHAPES,
    CapacityEstimator,
    Shape,
    fill,
    get_domain_numbers,
    get_other_gangs_nominees,
    group_by_shape,
    sum_by,
)
from scheduler.engine.topology.pod_sets import split_into_pod_sets
from scheduler.framework.interface import Gang, Grouping
from scheduler.model.gangs import Level


class Choice(NamedTuple):
    # A member and a node, for each place.
    places: list[tuple[QueuedPodInfo, str]]
    # How many members' worth of that capacity is still taken.
    shortfall: float


def choose_reserved_nodes(
    gang: Gang, members: list[QueuedPodInfo], grouping: Grouping, cluster: Cluster
) -> Choice | None:
    """None if the gang would not fit even on emptied nodes. Raises PluginError."""
    parts = split_into_pod_sets(members, grouping, cluster)
    constrained = {entry for part in parts for entry in part.members}
    groups = [(group_by_shape(part.members), part.levels) for part in parts]
    groups.append((group_by_shape(entry for entry in members if entry not in constrained), [None]))
    if sum(len(shapes) for shapes, _ in groups) > MAX_SHAPES:
        return None
    for leaving in _leaving(gang, cluster):
        search = _Search(members[0], leaving, cluster)
        missing_count, later = gang.needed, len(members)
        for shapes, levels in groups:
            later -= sum(shape.members for shape in shapes)
            if missing_count > 0 and shapes:
                missing_count -= next(
                    filter(
                        None,
                        (
                            search.take(shapes, level, missing_count, missing_count - later)
                            for level in levels
                        ),
                    ),
                    0,
                )
        if missing_count <= 0:
            return Choice(search.places, search.shortfall)
    return None


def _leaving(gang: Gang, cluster: Cluster) -> Iterator[PodSet]:
    """The pods that end by themselves. Failing that, servers too, which may be moved or scaled down."""
    table = cluster.placed()
    others = table.gangs != hash(gang.key)
    yield PodSet(table, np.flatnonzero(others & (table.roles < SERVER)))
    if (table.roles == SERVER).any():
        yield PodSet(table, np.flatnonzero(others & (table.roles < DAEMON)))


class _Search:
    def __init__(self, member: QueuedPodInfo, leaving: PodSet, cluster: Cluster) -> None:
        self.places: list[tuple[QueuedPodInfo, str]] = []
        self.shortfall = 0.0
        self._cluster = cluster
        self._leaving = leaving
        self._rivals = get_other_gangs_nominees(member.pod, cluster)
        self._is_saved = np.zeros(len(cluster), np.bool_)
        self._is_saved[cluster.nominees.rows[cluster.nominees.roles == STARVATION_PLACEHOLDER]] = True

    def take(self, shapes: list[Shape], level: Level | None, most: int, least: int) -> int:
        """Take places in one domain of the level. Returns how many, which is none if it would be too few."""
        domains = get_domain_numbers(level, self._cluster)
        within, places, shortfall = domains > 0, list(self.places), 0.0
        for shape in shapes:
            if (need := min(shape.members, most - (len(places) - len(self.places)))) <= 0:
                break
            by_row, cost, within = self._choose_cheapest_nodes(shape, need, domains, within, places)
            names = (
                self._cluster.nodes.infos[row].name
                for row in np.repeat(np.arange(len(by_row)), by_row).tolist()
            )
            places += ((shape.example, name) for name in names)
            shortfall += cost
        if (taken := len(places) - len(self.places)) < least:
            return 0
        self.places, self.shortfall = places, self.shortfall + shortfall
        return taken

    def _choose_cheapest_nodes(
        self, shape: Shape, need: int, domains: Ints, within: Mask, places: list[tuple[QueuedPodInfo, str]]
    ) -> tuple[Ints, float, Mask]:
        """How many places to take on each row, their shortfall, and the rows of their domain."""
        estimator, rows = (
            CapacityEstimator(shape, self._cluster, at_most=False),
            self._add_reserved_pods(places),
        )
        emptied = estimator.places(rows.without(self._leaving)) * within
        now: Floats = np.minimum(estimator.fractions(rows), emptied)
        free = now.astype(np.int64)
        partly = np.minimum(emptied - free, 1)
        # Three items for each row: its free places, the next one, and the rest.
        amounts = np.concatenate([free, partly, emptied - free - partly])
        items = np.flatnonzero(amounts)
        amounts, numbers = amounts[items], items % len(now)
        costs = np.concatenate([np.zeros(len(now)), 1 - (now - free), np.ones(len(now))])[items]
        # Among equals it stays where it is, or else waits for the fewest pods.
        ties = ~self._is_saved[numbers], rows.requested(PODS)[numbers], numbers
        taken = fill(domains[numbers], amounts, need, costs, *ties)
        size = int(domains.max(initial=0)) + 1
        totals = np.bincount(domains[numbers], taken * costs, size)
        kept = sum_by(domains[numbers], taken * self._is_saved[numbers], size)
        best = np.lexsort((-kept, totals, -sum_by(domains[numbers], taken, size)))[0]
        by_row = sum_by(numbers, taken * (domains[numbers] == best), len(now))
        return by_row, float(totals[best]), within & (domains == best)

    def _add_reserved_pods(self, places: list[tuple[QueuedPodInfo, str]]) -> Rows:
        """With the capacity that others hold, and the places that are taken already."""
        cluster, blocking_nominees, table = self._cluster, self._rivals, PodTable()
        if not places:
            return Rows(cluster).adding(blocking_nominees) if blocking_nominees else Rows(cluster)
        for slot, row in (
            zip(blocking_nominees.slots.tolist(), blocking_nominees.rows.tolist(), strict=True)
            if blocking_nominees
            else ()
        ):
            table.pod_added(cluster.nominees.pods[slot], row)
        for entry, node in places:
            table.pod_added(entry.pod, cluster.row_of(node))
        return Rows(cluster).adding(PodSet(table, np.arange(len(table))))
