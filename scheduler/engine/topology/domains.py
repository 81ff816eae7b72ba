"""The areas in which to try a gang. Counting proposes them, and an attempt with the real filters decides."""

from collections.abc import Callable, Iterator
from random import Random

import numpy as np

from scheduler.cache.arrays import Indices, Ints
from scheduler.cache.cluster import Cluster
from scheduler.cache.rows import Rows
from scheduler.engine.queue.queued_pod import QueuedPodInfo
from scheduler.engine.topology.capacity import (
    MAX_SHAPES,
    CapacityEstimator,
    fill,
    get_domain_numbers,
    get_other_gangs_nominees,
    group_by_shape,
    sum_by,
)
from scheduler.engine.topology.pod_sets import GangPodSet
from scheduler.framework.quota import get_victim_rule
from scheduler.framework.topology import domains_of
from scheduler.model.gangs import Level, Members, TopologyDomain

# Areas that are equally good as to topology, the most promising first. None is the whole cluster.
Round = list[TopologyDomain | None]

# Of one level, an attempt tries this many of the best domains, and as many of the others at random.
_BEST_DOMAINS = 12
_NARROWED_DOMAINS = 4
# Domains are ranked by whether the lowest priority, or the lowest two, would yield enough victims.
_LOW_PRIORITIES = 2


class DomainSelector:
    def __init__(self, parts: list[GangPodSet], surplus: int, cluster: Cluster, random: Random) -> None:
        """`surplus` is how many of the gang's waiting members it can start without."""
        # Some domains that might do were not proposed.
        self.unfinished = False
        self._parts = parts
        self._part_of = {entry: i for i, part in enumerate(parts) for entry in part.members}
        self._surplus = surplus
        self._cluster = cluster
        self._random = random

    def rank(self, entry: QueuedPodInfo) -> int:
        return self._part_of.get(entry, len(self._parts))

    def rounds(self, *, preempt: bool) -> Iterator[Round]:
        """For the first part, and never none. Each is worked out when it is reached. Raises PluginError."""
        return self._rounds(self._parts[0], preempt) if self._parts else iter([[None]])

    def confine(
        self, first: TopologyDomain | None, *, preempt: bool
    ) -> Callable[[QueuedPodInfo], TopologyDomain | None]:
        """Each member's area in one attempt. A later part gets its best, once the earlier ones are placed."""
        chosen = {0: first, len(self._parts): None}

        def area_of(entry: QueuedPodInfo) -> TopologyDomain | None:
            if (i := self.rank(entry)) not in chosen:
                chosen[i] = next(self._rounds(self._parts[i], preempt))[0]
            return chosen[i]

        return area_of

    def _rounds(self, part: GangPodSet, preempt: bool) -> Iterator[Round]:
        cluster = self._cluster
        nominated = (cluster.node(cluster.nominated_node(entry.pod.uid)) for entry in part.members)
        if nodes := list(filter(None, nominated)):
            # Its victims were evicted there.
            level = next((level for level in part.levels if level and all(map(level, nodes))), None)
            yield [TopologyDomain(level, frozenset(filter(None, map(level, nodes)))) if level else None]
        for area in get_occupied_domains(part.members[0], part.levels, cluster):
            yield [area]
        need = max(len(part.members) - self._surplus, 1)
        for level in part.levels:
            count = _Count(part, need, level, cluster, preempt=preempt)
            domains = count.ranked()
            others = domains[_BEST_DOMAINS:].tolist()
            self.unfinished |= len(others) > _BEST_DOMAINS
            tried = domains[:_BEST_DOMAINS].tolist()
            tried += others if len(others) <= _BEST_DOMAINS else self._random.sample(others, _BEST_DOMAINS)
            if not tried and level == part.levels[-1]:
                # The attempt will say how many fit, and why the rest do not.
                tried = [count.find_largest_domain()]
            rounds = [count.narrowed(domains[:_NARROWED_DOMAINS]), [count.area(domain) for domain in tried]]
            yield from filter(None, rounds)


def get_occupied_domains(
    entry: QueuedPodInfo, levels: list[Level | None], cluster: Cluster
) -> list[TopologyDomain]:
    """Where the placed members with the pod's preference are, the narrowest level first."""
    if (gang := entry.pod.gang) is None or not gang.preferred:
        return []
    members = Members(gang.key, preferred=gang.preferred)
    homes = ((level, domains_of(members, level, cluster)) for level in levels[:-1] if level)
    return [TopologyDomain(level, frozenset(domains)) for level, domains in homes if domains]


class _Count:
    """How many of a part's members each domain of one level could hold. Valid until the cluster changes."""

    def __init__(
        self, part: GangPodSet, need: int, level: Level | None, cluster: Cluster, *, preempt: bool
    ) -> None:
        self._cluster, self._level, self._need, self._preempt = cluster, level, need, preempt
        self._narrowest = part.levels[0] if part.levels[0] != level else None
        self._widest = part.levels[-2] if len(part.levels) > 1 else None
        self._domains = get_domain_numbers(level, cluster)
        self._size = int(self._domains.max(initial=1)) + 1
        shapes = group_by_shape(part.members)
        self._largest = shapes[0].members
        estimators = [CapacityEstimator(shape, cluster, at_most=True) for shape in shapes[:MAX_SHAPES]]
        # By domain: as things are, and then with more and more victims gone.
        self._capacity_by_domain: list[Ints] = []
        for rows in _build_what_if_rows(shapes[0].example, cluster, preempt=preempt):
            places = [estimator.places(rows) for estimator in estimators]
            capacity_by_domain = np.full(self._size, sum(shape.members for shape in shapes[MAX_SHAPES:]))
            for shape, each in zip(shapes, places, strict=False):
                capacity_by_domain += np.minimum(sum_by(self._domains, each, self._size), shape.members)
            capacity_by_domain[0] = 0
            self._capacity_by_domain.append(capacity_by_domain)
            # By row, for the largest members.
            self._places = places[0]

    def ranked(self) -> Indices:
        """The domains that could hold enough, the best first."""
        viable = np.flatnonzero(self._capacity_by_domain[-1] >= self._need)
        capacity = sum_by(self._domains, self._places, self._size)
        pieces = np.zeros(self._size, np.int64)
        if self._narrowest is not None:
            parents, _, taken = self._split_into_subdomains(min(self._largest, self._need))
            pieces = np.bincount(parents[taken > 0], minlength=self._size)
        victims = (np.array(self._capacity_by_domain) >= self._need).argmax(axis=0)
        return viable[
            np.lexsort([key[viable] for key in (capacity, pieces, -self._capacity_by_domain[0], victims)])
        ]

    def find_largest_domain(self) -> int:
        return 1 + int(self._capacity_by_domain[-1][1:].argmax()) if self._domains.any() else 0

    def area(self, domain: int) -> TopologyDomain | None:
        if self._level is None or not domain:
            return None
        return TopologyDomain(
            self._level, frozenset((self._cluster.nodes.classes(self._level).values[domain - 1],))
        )

    def narrowed(self, domains: Indices) -> Round:
        """Within each domain, as few of the narrowest level's as hold the members."""
        if self._narrowest is None or not len(domains):
            return []
        values, areas = (
            self._cluster.nodes.classes(self._narrowest).values,
            dict[TopologyDomain | None, None](),
        )
        # The smaller members may fit beside the largest, or may need as much capacity again.
        for need in dict.fromkeys((min(self._largest, self._need), self._need)):
            parents, capacity, taken = self._split_into_subdomains(need)
            for domain in domains.tolist():
                chosen = np.flatnonzero((parents == domain) & (taken > 0))
                if taken[chosen].sum() < need:
                    continue
                # The last need not be the roomiest that is left, only the tightest that is enough.
                last = chosen[taken[chosen].argmin()]
                if not self._preempt:
                    enough = (
                        (parents == domain)
                        & (taken == 0)
                        & (capacity >= taken[last])
                        & (capacity < capacity[last])
                    )
                    chosen[chosen == last] = (
                        np.where(enough, capacity, capacity[last]).argmin() if enough.any() else last
                    )
                areas[
                    TopologyDomain(self._narrowest, frozenset(values[each - 1] for each in chosen.tolist()))
                ] = None
        return list(areas)

    def _split_into_subdomains(self, need: int) -> tuple[Ints, Ints, Ints]:
        """For each narrowest domain: its domain of this level, its places, and how many are taken."""
        pieces = get_domain_numbers(self._narrowest, self._cluster)
        size = int(pieces.max(initial=0)) + 1
        capacity = sum_by(pieces, self._places, size)
        parents, around = np.zeros(size, np.int64), np.zeros(size, np.int64)
        parents[pieces] = self._domains
        parents[0] = capacity[0] = 0
        # Among equals, those of one wide domain go together.
        wide = get_domain_numbers(self._widest, self._cluster)
        around[pieces] = sum_by(wide, self._places, 1)[wide] * size + wide
        return parents, capacity, fill(parents, capacity, need, -capacity, -around)


def _build_what_if_rows(example: QueuedPodInfo, cluster: Cluster, *, preempt: bool) -> Iterator[Rows]:
    pod, rows = example.pod, Rows(cluster)
    if blocking_nominees := get_other_gangs_nominees(pod, cluster):
        rows = rows.adding(blocking_nominees)
    yield rows
    if preempt and pod.may_preempt and example.profile.preempts:
        rule = get_victim_rule(pod, cluster, pod.gang.key if pod.gang else "")
        lower = rule.allowed(cluster)
        ranks = rule.ranks(lower.table, lower.slots)
        for rank in np.unique(ranks)[:-1][:_LOW_PRIORITIES].tolist():
            yield rows.removing(lower, ranks <= rank)
        yield rows.without(lower)
