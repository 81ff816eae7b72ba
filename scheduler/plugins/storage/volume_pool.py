"""The unclaimed volumes of one StorageClass, laid out to match claims on all nodes at once."""

from array import array
from bisect import bisect
from collections.abc import Hashable, Iterable
from operator import attrgetter

import numpy as np

from scheduler.cache.arrays import Ints
from scheduler.cache.lru import Lru
from scheduler.model.node import NodeInfo
from scheduler.model.selectors import Selector
from scheduler.plugins.storage.objects import Claim, Reach, Volume

NO_VOLUME = np.iinfo(np.int64).max
_MAX_SORTS_OF_CLAIM = 128
_traits = attrgetter("labels", "access_modes", "volume_mode", "attributes_class")
_order = attrgetter("size", "key")


class NodeFinder:
    """Finds the rows that match a selector through one of its labels. It is dropped when nodes change."""

    def __init__(self, nodes: list[NodeInfo]) -> None:
        self._nodes = nodes
        self._rows_with: dict[str, dict[str | None, list[int]]] = {}

    def rows(self, selector: Selector) -> list[int]:
        choices = [self._having(r.key, r.values) for r in selector.requirements if r.operator == "In"]
        rows = min(choices, key=len) if choices else list(range(len(self._nodes)))
        if len(selector.requirements) == len(choices) <= 1:
            return rows
        return [row for row in rows if selector.matches(self._nodes[row].labels)]

    def _having(self, key: str, values: Iterable[str]) -> list[int]:
        if key not in self._rows_with:
            by_value = self._rows_with[key] = {}
            for row, node in enumerate(self._nodes):
                if key in node.labels:
                    by_value.setdefault(node.labels[key], []).append(row)
        return [row for value in values for row in self._rows_with[key].get(value, ())]


def is_like(volume: Volume, claim: Claim) -> bool:
    """What even a volume that is set aside for the claim must have in common with it."""
    return (volume.volume_mode, volume.attributes_class) == (claim.volume_mode, claim.attributes_class)


class _Offers:
    """For one sort of claim: by group, the numbers of its smallest suitable volumes, the best first."""

    def __init__(self, numbers: Ints) -> None:
        self.numbers = numbers
        self.stale_groups: set[int] = set()


class VolumePool:
    """Volumes are numbered as they come, and ranked by size and name. Those of one reach form a group."""

    def __init__(self, volumes: Iterable[Volume], finder: NodeFinder, nodes: int) -> None:
        self.volumes: list[Volume] = []
        self._finder = finder
        self._nodes = nodes
        self._numbers: dict[str, int] = {}
        self._free_count = 0
        # By volume number.
        self._free = array("b")
        self._sizes = array("q")
        self._kinds = array("q")
        self._groups = array("q")
        self._ranks = array("q")
        # The numbers, in order of rank.
        self._ranked = array("q")
        # The numbers of the distinct traits and reaches, a volume of each kind, and each group's volumes.
        self._kind_of: dict[Hashable, int] = {}
        self._group_of: dict[Reach, int] = {}
        self._examples: list[Volume] = []
        self._members: list[list[int]] = []
        # One item for each pair of a group and a row that it reaches.
        self._pair_rows = array("q")
        self._pair_groups = array("q")
        self._offers: Lru[Hashable, _Offers] = Lru(_MAX_SORTS_OF_CLAIM)
        # The free volumes that `fill` has yet to enter, the smallest last.
        self._missing = {volume.key: volume for volume in sorted(volumes, key=_order, reverse=True)}

    def fill(self, most: int | None = None) -> bool:
        """True once none is missing."""
        if count := len(self._missing) if most is None else min(most, len(self._missing)):
            self._add([self._missing.popitem()[1] for _ in range(count)])
        return not self._missing

    @property
    def is_mostly_taken(self) -> bool:
        """Volumes are never taken out, so it is then worth making anew."""
        return len(self.volumes) > 2 * self._free_count + 1024

    def mark(self, volume: Volume, *, free: bool) -> None:
        self._missing.pop(volume.key, None)
        number = self._numbers.get(volume.key)
        if number is not None:
            old = self.volumes[number]
            if free and (_traits(old), old.size, old.reach) == (_traits(volume), volume.size, volume.reach):
                self.volumes[number] = volume
                return self._set_free(number, True)
            self._set_free(number, False)
        return self._add([volume]) if free else None

    def match(self, claim: Claim, taken: list[Ints]) -> Ints:
        """By row, the number of the smallest volume that suits the claim, or NO_VOLUME.

        `taken` holds the results for the pod's earlier claims, whose volumes this one cannot have.
        """
        self.fill()
        best = np.full(self._nodes, NO_VOLUME)
        if not self._free_count:
            return best
        rows, groups = np.array(self._pair_rows, np.intp), np.array(self._pair_groups, np.intp)
        earlier = np.array([numbers[rows] for numbers in taken], np.int64).reshape(len(taken), len(rows))
        offers = np.full(len(rows), NO_VOLUME)
        # Of a group's first n + 1 candidates, one is not among n that are taken.
        for by_group in self._offers_for(claim, len(taken) + 1):
            open_ = offers == NO_VOLUME
            offered = by_group[groups]
            if not (open_ & (offered != NO_VOLUME)).any():
                break
            offers = np.where(open_ & (earlier != offered).all(axis=0), offered, offers)
        made = offers != NO_VOLUME
        return self._smallest(offers[made], rows[made], self._nodes)

    def _add(self, volumes: list[Volume]) -> None:
        """They are free, and come in order of rank."""
        numbers = range(len(self.volumes), len(self.volumes) + len(volumes))
        self.volumes += volumes
        self._numbers.update(zip([volume.key for volume in volumes], numbers, strict=True))
        self._sizes.extend([volume.size for volume in volumes])
        self._kinds.extend(self._kinds_of(volumes))
        self._groups.extend(groups := self._groups_of(volumes))
        for number, group in zip(numbers, groups, strict=True):
            self._members[group].append(number)
        self._free.extend([True] * len(volumes))
        self._free_count += len(volumes)
        for offers in self._offers.values():
            offers.stale_groups.update(groups)
        self._rank(numbers)

    def _kinds_of(self, volumes: list[Volume]) -> list[int]:
        kinds = [self._kind_of.setdefault(traits, len(self._kind_of)) for traits in map(_traits, volumes)]
        for volume, kind in zip(volumes, kinds, strict=True):
            if kind == len(self._examples):
                self._examples.append(volume)
        return kinds

    def _groups_of(self, volumes: list[Volume]) -> list[int]:
        groups = [self._group_of.setdefault(volume.reach, len(self._group_of)) for volume in volumes]
        for volume, group in zip(volumes, groups, strict=True):
            if group == len(self._members):
                self._members.append([])
                rows = [row for selector in volume.reach for row in self._finder.rows(selector)]
                self._pair_rows.extend(rows)
                self._pair_groups.extend([group] * len(rows))
        return groups

    def _rank(self, numbers: range) -> None:
        for place, number in enumerate(numbers):
            rank = bisect(self._ranked, _order(self.volumes[number]), key=lambda n: _order(self.volumes[n]))
            if rank == len(self._ranked):
                # The rest are larger still.
                self._ranks.extend(range(rank, len(self.volumes)))
                self._ranked.extend(numbers[place:])
                return
            _make_way(self._ranks, rank)
            self._ranks.append(rank)
            self._ranked.insert(rank, number)

    def _set_free(self, number: int, free: bool) -> None:
        self._free_count += free - self._free[number]
        self._free[number] = free
        for offers in self._offers.values():
            offers.stale_groups.add(self._groups[number])

    def _offers_for(self, claim: Claim, depth: int) -> Ints:
        """Remembered by the sort of claim, and repaired only for the groups whose volumes have changed."""
        key = claim.size, claim.access_modes, claim.volume_mode, claim.attributes_class, claim.selector, depth
        if key not in self._offers:
            every = np.arange(len(self.volumes))
            return self._offers.keep(key, _Offers(self._best_by_group(claim, every, depth))).numbers
        offers = self._offers.use(key)
        if stale := list(offers.stale_groups):
            if missing := len(self._members) - offers.numbers.shape[1]:
                offers.numbers = np.pad(offers.numbers, ((0, 0), (0, missing)))
            numbers = np.array([number for group in stale for number in self._members[group]])
            offers.numbers[:, stale] = self._best_by_group(claim, numbers, depth)[:, stale]
            offers.stale_groups.clear()
        return offers.numbers

    def _best_by_group(self, claim: Claim, numbers: Ints, depth: int) -> Ints:
        suitable = np.array([_suits(example, claim) for example in self._examples], np.bool_)
        large_enough = _at(self._sizes, numbers) >= claim.size
        numbers = numbers[(_at(self._free, numbers) > 0) & large_enough & suitable[_at(self._kinds, numbers)]]
        best = np.full((depth, len(self._members)), NO_VOLUME)
        for rank in range(depth):
            if not len(numbers):
                break
            groups = _at(self._groups, numbers)
            best[rank] = self._smallest(numbers, groups, len(self._members))
            numbers = numbers[numbers != best[rank][groups]]
        return best

    def _smallest(self, numbers: Ints, places: Ints, length: int) -> Ints:
        """For each place, the smallest of the volumes that are offered there, or NO_VOLUME."""
        best = np.full(length, NO_VOLUME)
        np.minimum.at(best, places, _at(self._ranks, numbers))
        found = best != NO_VOLUME
        best[found] = _at(self._ranked, best[found])
        return best


def _make_way(ranks: array[int], rank: int) -> None:
    view = np.frombuffer(ranks, np.int64)
    view += view >= rank


def _at(values: array[int], numbers: Ints) -> Ints:
    """Without copying the rest."""
    found: Ints = np.frombuffer(values, values.typecode)[numbers]
    return found


def _suits(volume: Volume, claim: Claim) -> bool:
    has_modes = all(mode in volume.access_modes for mode in claim.access_modes)
    return has_modes and is_like(volume, claim) and claim.selector.matches(volume.labels)
