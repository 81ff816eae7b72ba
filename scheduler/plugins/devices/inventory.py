"""Every device of every pool's newest generation, each in a slot of a few columns, and who holds it."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from scheduler.cache.arrays import Indices, Ints, Mask
from scheduler.cache.cluster import Cluster
from scheduler.plugins.devices.claims import Allocation, Result
from scheduler.plugins.devices.places import NOWHERE, Places, grown
from scheduler.plugins.devices.slices import Device, DeviceId, Reach, Slice
from scheduler.plugins.devices.work_budget import WorkBudget

# The slice that defines the set, the set, and the counter.
CounterKey = tuple[str, str, str]


@dataclass(slots=True, eq=False)
class Pool:
    # "driver/pool"
    key: str
    is_complete: bool
    # Why none of its devices is given out.
    problem: str
    # Pools that make pods wait are tried last.
    is_slow: bool
    counters: dict[CounterKey, int] = field(default_factory=dict)
    # By place, its slots there in the order in which they are tried. A place can have a slice and no device.
    slots: dict[int, list[int]] = field(default_factory=dict)
    reaches: list[Reach] = field(default_factory=list)
    # What the devices in use leave of its counters, if that is known.
    left: dict[CounterKey, int] | None = None


@dataclass(slots=True)
class Stocked:
    device: Device
    pool: Pool
    consumes: tuple[tuple[CounterKey, int], ...]
    # Why it is not given out.
    problem: str


class Inventory:
    """It takes in changed slices only when `catch_up` is called."""

    def __init__(self, cluster: Cluster) -> None:
        self.places = Places(cluster)
        self.stock: dict[int, Stocked] = {}
        # It moves whenever the devices do, and `born` has its value at each slot's last change.
        self.layout = 1
        self.born: Ints = np.zeros(0, np.int64)
        self.place: Indices = np.zeros(0, np.intp)
        # Some allocation holds it, or a share of it.
        self.taken: Mask = np.zeros(0, np.bool_)
        # Whether it can be had takes more to tell than `taken`: it is shared, or consumes counters.
        self.intricate: Mask = np.zeros(0, np.bool_)
        self.stale_pools = dict.fromkeys(each.pool for each in cluster.objects.all(Slice).values())
        self.by_driver: Counter[tuple[str, bool]] = Counter()
        self._cluster = cluster
        self._pools: dict[str, Pool] = {}
        self._pools_at: dict[int, dict[str, Pool]] = {}
        self._unsound: set[Pool] = set()
        self._slots: dict[DeviceId, int] = {}
        self._spare: list[int] = []
        self._allocations: dict[str, Allocation] = {}
        # By device, whether or not a slice lists it, and then by claim.
        self._holders: dict[DeviceId, dict[str, list[Result]]] = {}

    def catch_up(self, effort: WorkBudget) -> bool:
        """True once every slice is taken in."""
        while self.stale_pools and not effort.is_spent:
            key, _ = self.stale_pools.popitem()
            self.layout += 1
            self._drop(key)
            if slices := self._cluster.objects.where(Slice, "pool", key):
                newest = max(each.generation for each in slices)
                self._add(key, sorted((each for each in slices if each.generation == newest), key=_name))
            effort.spend(20 + 5 * sum(len(each.devices) for each in slices))
        return not self.stale_pools

    def pools_at(self, node: int) -> list[tuple[Pool, list[int]]]:
        """The pools that reach a node's place, each with its slots that do, in the order of the search."""
        found = [
            (pool, pool.slots[place])
            for place in self.places.reaching(node)
            for pool in self._pools_at.get(place, {}).values()
        ]
        return sorted(found, key=lambda each: (each[0].is_slow, each[0].key))

    def slots_at(self, node: int) -> list[int]:
        return [slot for _, slots in self.pools_at(node) for slot in slots]

    def has_pools(self, place: int) -> bool:
        return place in self._pools_at

    def unsound_places(self) -> Indices:
        """Those of the pools that are incomplete or cannot be used."""
        return np.array([place for pool in self._unsound for place in pool.slots], np.intp)

    def slot_of(self, device: DeviceId) -> int | None:
        return self._slots.get(device)

    def allocation(self, claim: str) -> Allocation | None:
        """The one that is written, or else the one that is promised."""
        return self._allocations.get(claim)

    def hold(self, claim: str, allocation: Allocation | None) -> None:
        old = self._allocations.pop(claim, None)
        if allocation is not None:
            self._allocations[claim] = allocation
        if old == allocation:
            return
        before, after = _exclusive_of(old), _exclusive_of(allocation)
        for device in dict.fromkeys((*before, *after)):
            holders = self._holders.setdefault(device, {})
            holders.pop(claim, None)
            if device in after:
                holders[claim] = after[device]
            if not holders:
                del self._holders[device]
            if (slot := self._slots.get(device)) is not None:
                self._use_changed(slot, bool(holders))

    def holders(self, device: DeviceId) -> Collection[str]:
        return self._holders.get(device, ())

    def uses(self, device: DeviceId, released: Collection[str]) -> list[Result]:
        """What holds the device, leaving out the `released` claims."""
        holders = self._holders.get(device, {})
        return [result for claim, results in holders.items() if claim not in released for result in results]

    def counters_left(self, pool: Pool, released: Collection[str]) -> dict[CounterKey, int]:
        if pool.left is not None and not released:
            return pool.left
        left = pool.counters.copy()
        for slots in pool.slots.values():
            for stocked in map(self.stock.__getitem__, slots):
                if stocked.consumes and self.uses(stocked.device.id, released):
                    for key, amount in stocked.consumes:
                        left[key] -= amount
        if not released:
            pool.left = left
        return left

    def _use_changed(self, slot: int, taken: bool) -> None:
        stocked = self.stock[slot]
        self._tally(slot, -1)
        self.taken[slot] = taken
        self._tally(slot, 1)
        self.places.touch(int(self.place[slot]))
        if stocked.consumes:
            stocked.pool.left = None
            for place in stocked.pool.slots:
                self.places.touch(place)

    def _tally(self, slot: int, sign: int) -> None:
        key = self.stock[slot].device.id.driver, bool(self.taken[slot])
        self.by_driver[key] += sign
        if not self.by_driver[key]:
            del self.by_driver[key]

    def _drop(self, key: str) -> None:
        if (pool := self._pools.pop(key, None)) is None:
            return
        self._unsound.discard(pool)
        for place, slots in pool.slots.items():
            self.places.touch(place, and_its_nodes=True)
            del self._pools_at[place][key]
            if not self._pools_at[place]:
                del self._pools_at[place]
            for slot in slots:
                self._tally(slot, -1)
                self._slots.pop(self.stock.pop(slot).device.id, None)
            self.place[slots] = NOWHERE
            self.born[slots] = self.layout
            self._spare += slots
        for reach in pool.reaches:
            self.places.give_back(reach)

    def _add(self, key: str, slices: list[Slice]) -> None:
        devices = [device for each in slices for device in each.devices]
        is_slow = any(device.binding_conditions for device in devices)
        pool = self._pools[key] = Pool(key, len(slices) == slices[0].count, _problem(slices), is_slow)
        if pool.problem or not pool.is_complete:
            self._unsound.add(pool)
        pool.counters = {
            (each.key, c.counter_set, c.name): c.amount for each in slices for c in each.counters
        }
        reaches = (*(each.reach for each in slices if each.reach), *(device.reach for device in devices))
        places = {reach: self.places.take(reach) for reach in dict.fromkeys(reaches)}
        pool.reaches = list(places)
        for place in places.values():
            pool.slots[place] = []
            self._pools_at.setdefault(place, {})[key] = pool
            self.places.touch(place, and_its_nodes=True)
        homes = {counter_set: home for home, counter_set, _ in pool.counters}
        for each in slices:
            # Up to 1.34 a set serves the slice that defines it. Later it has a slice of its own.
            own = homes | {counter.counter_set: each.key for counter in each.counters} if homes else homes
            for device in each.devices:
                self._fill(_stocked(device, pool, each.key, own), places[device.reach])

    def _fill(self, stocked: Stocked, place: int) -> None:
        slot = self._spare.pop() if self._spare else len(self.stock)
        if slot >= len(self.born):
            size = 2 * slot + 64
            self.born = grown(self.born, size)
            self.place = grown(self.place, size)
            self.taken = grown(self.taken, size)
            self.intricate = grown(self.intricate, size)
        device = stocked.device
        self.stock[slot] = stocked
        self._slots[device.id] = slot
        stocked.pool.slots[place].append(slot)
        self.born[slot] = self.layout
        self.place[slot] = place
        self.taken[slot] = device.id in self._holders
        self.intricate[slot] = device.is_shared or bool(device.consumes)
        self._tally(slot, 1)


def _name(each: Slice) -> str:
    return each.key


def _exclusive_of(allocation: Allocation | None) -> dict[DeviceId, list[Result]]:
    """Admin access takes nothing from anyone."""
    if not allocation:
        return {}
    held: dict[DeviceId, list[Result]] = {}
    for result in allocation.results:
        if not result.admin:
            held.setdefault(result.device, []).append(result)
    return held


def _problem(slices: list[Slice]) -> str:
    if problem := next((each.problem for each in slices if each.problem), ""):
        return problem
    names = Counter(device.id for each in slices for device in each.devices)
    twice = next((device for device, count in names.items() if count > 1), None)
    return f"pool {twice.pool} is invalid: duplicate device name {twice.name}" if twice else ""


def _stocked(device: Device, pool: Pool, its_slice: str, homes: dict[str, str]) -> Stocked:
    if not device.consumes:
        return Stocked(device, pool, (), pool.problem)
    consumes = tuple(
        ((homes.get(c.counter_set, ""), c.counter_set, c.name), c.amount) for c in device.consumes
    )
    problem = pool.problem
    if not pool.is_complete and any(key[0] != its_slice for key, _ in consumes):
        # A device in a slice that is yet to come may be using the counters.
        problem = problem or f"resource pool {pool.key} is currently being updated"
    if unknown := [key for key, _ in consumes if key not in pool.counters]:
        problem = problem or f"pool {device.id.pool} is invalid: no counter {'/'.join(unknown[0][1:])}"
    return Stocked(device, pool, tuple(each for each in consumes if each[0] in pool.counters), problem)
