"""Devices where pods are imagined gone or nominated. Each such node takes a search, so only some get one."""

import numpy as np
from numpy.typing import NDArray

from scheduler.cache.cluster import Cluster
from scheduler.cache.rows import Rows
from scheduler.framework.interface import Reject
from scheduler.model.pod import PodInfo
from scheduler.plugins.devices.classes import DeviceClass
from scheduler.plugins.devices.demand import Demand, demands_of, on_row, supplied_to
from scheduler.plugins.devices.feasibility import FITS, LACKS, UNJUDGED, outcome_of
from scheduler.plugins.devices.index import DeviceIndex
from scheduler.plugins.devices.requests import Requests
from scheduler.plugins.devices.work_budget import WorkBudget

_EFFORT = 30_000
# Preemption looks at each of them again for every pod that it might spare.
_MAX_CANDIDATES = 32


class WhatIf:
    """For one attempt of a pod that may preempt for devices, or that meets room held for a gang."""

    def __init__(self, cluster: Cluster, *, from_victims: bool) -> None:
        self.from_victims = from_victims
        self._cluster = cluster
        self._device_index = cluster.get_index(DeviceIndex)
        self._device_index.turn += 1
        # A large prime, so that one attempt after another begins at nodes far apart.
        self._start = self._device_index.turn * 7919
        self._known: dict[tuple[int, frozenset[str], tuple[Requests, ...]], int] = {}

    def revise(self, demand: Demand, outcomes: NDArray[np.int8], rows: Rows) -> None:
        """Change the outcomes of the rows where devices would be freed, or taken by nominated pods."""
        device_index, effort = self._device_index, WorkBudget(_EFFORT)
        prospects, numbers = device_index.prospects(demand.requests), rows.numbers
        places = device_index.inventory.places.of_rows[numbers]
        frees = self.from_victims and (rows.is_removing or self._cluster.dry_run is not None)
        if not (frees or rows.is_what_if) or (offers := prospects.offers(effort)) is None:
            return
        hopeful = (outcomes == FITS) & rows.gaining_pods()
        if frees:
            may_free = rows.losing_pods() | self._with_vacated()[places]
            hopeful |= (outcomes == LACKS) & may_free & prospects.has_enough(offers)[places]
        if demand.rows is not None:
            hopeful &= rows.take(demand.rows)
        positions, gained = np.roll(np.flatnonzero(hopeful), self._start), 0
        before = outcomes.copy()
        outcomes[positions] = UNJUDGED
        for position in map(int, positions):
            if effort.is_spent or gained == _MAX_CANDIDATES:
                break
            row = int(numbers[position])
            gone = {pod.uid for pod in rows.lost_on(row)}
            released = self.released(int(places[position]), gone, demand, effort) if frees else frozenset()
            blocking_nominees = self.get_nominee_requests(rows.gained_on(row), row, demand)
            outcomes[position] = before[position]
            if released or blocking_nominees:
                outcomes[position] = self._search(
                    row, released, (*blocking_nominees, *demand.requests), effort
                )
                gained += bool(before[position] != FITS == outcomes[position])

    def released(self, node: int, gone: set[str], demand: Demand, effort: WorkBudget) -> frozenset[str]:
        """The claims on the devices of a node's place that would have no user left, not even this pod."""
        inventory = self._device_index.inventory
        slots = inventory.slots_at(node)
        claims = {key for slot in slots for key in inventory.holders(inventory.stock[slot].device.id)}
        claims -= {claim.key for claim, _ in demand.allocated}
        effort.spend(10 + len(slots) + 3 * len(claims) + len(gone))
        return frozenset(key for key in claims if self._device_index.is_held_only_by(key, gone))

    def _with_vacated(self) -> NDArray[np.bool_]:
        inventory = self._device_index.inventory
        counts = np.zeros(len(inventory.places), np.int64)
        for allocation in filter(None, map(inventory.allocation, self._device_index.vacated)):
            for result in allocation.results:
                if (slot := inventory.slot_of(result.device)) is not None:
                    counts[inventory.place[slot]] = 1
        return inventory.places.spread(counts) > 0

    def get_nominee_requests(self, nominees: list[PodInfo], row: int, ours: Demand) -> tuple[Requests, ...]:
        """Those of the nominated pods and gangs' stand-ins on a node."""
        cluster, classes = self._cluster, self._cluster.objects.all(DeviceClass)
        held: list[Requests] = []
        # By the claim's key, since nominees may share one.
        claimed: dict[str, Requests] = {}
        for pod in nominees:
            if pod.placeholder is not None:
                held += pod.placeholder.devices if isinstance(pod.placeholder.devices, tuple) else ()
            elif pod.devices is not None and self.from_victims:
                demands = demands_of(pod, supplied_to(pod, cluster), cluster)
                if not isinstance(demands, Reject):
                    claimed |= {claim.key: claim.spec.requests for claim in on_row(demands, row).unallocated}
        for claim in ours.unallocated:
            claimed.pop(claim.key, None)
        held = [
            each for each in held if all(choice.criteria.device_class in classes for choice in each.choices)
        ]
        return (*held, *claimed.values())

    def _search(
        self, row: int, released: frozenset[str], claims: tuple[Requests, ...], effort: WorkBudget
    ) -> int:
        key = row, released, claims
        if key not in self._known:
            prospects = self._device_index.prospects(claims)
            if (offers := prospects.offers(effort)) is None:
                return UNJUDGED
            search = prospects.search(int(self._device_index.inventory.places.of_rows[row]), offers, released)
            self._known[key] = FITS if outcome_of(search)[0] == FITS else LACKS
            effort.spend(search.cost)
        return self._known[key]
