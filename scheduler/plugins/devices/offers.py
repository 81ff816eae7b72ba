"""Which devices suit a request, and how many of them each place has. All like requests share the answer."""

from collections.abc import Iterator
from itertools import product

import numpy as np
from numpy.typing import NDArray

from scheduler.cache.arrays import Indices, Ints, Mask
from scheduler.cache.cluster import Cluster
from scheduler.cache.lru import Lru
from scheduler.model.taints import BLOCKING, Taint, untolerated
from scheduler.plugins.devices.classes import DeviceClass, TaintRule, target
from scheduler.plugins.devices.inventory import Inventory, Stocked
from scheduler.plugins.devices.places import grown
from scheduler.plugins.devices.requests import DeviceCriteria
from scheduler.plugins.devices.selector import Selector
from scheduler.plugins.devices.slices import Device
from scheduler.plugins.devices.work_budget import WorkBudget

# What a request makes of a device. From UNUSABLE on, its selectors do not rule the device out.
UNKNOWN, UNSUITED, UNUSABLE, TAINTED, SUITS, ERROR = range(6)

_MAX_OFFERS = 128
_MAX_SELECTORS = 256
_SLOTS_PER_LOOK = 2048


class Offer:
    """Read it only after `Offers.current` has returned it, and before the cluster changes."""

    def __init__(self) -> None:
        self.verdicts: NDArray[np.int8] = np.zeros(0, np.int8)
        self.layout = 0
        self.is_whole = False
        self.suited: Indices = np.zeros(0, np.intp)
        # By place: the devices that may be candidates, those that suit, and those of them that are free.
        self.selected = self.total = self.free = np.zeros(0, np.int64)
        # By place: the devices that only a search can account for, and those that Berth cannot use.
        self.intricate = self.unusable = self.free
        self.counted_at = 0


class Offers:
    def __init__(self, cluster: Cluster, inventory: Inventory) -> None:
        self._objects = cluster.objects
        self._inventory = inventory
        self._offers: Lru[DeviceCriteria, Offer] = Lru(_MAX_OFFERS)
        self._selectors: Lru[str, Selector] = Lru(_MAX_SELECTORS)

    def forget(self) -> None:
        """A class or a taint rule has changed. The selectors' answers still hold."""
        self._offers.clear()

    def current(self, criteria: DeviceCriteria, effort: WorkBudget) -> Offer | None:
        """None if the effort did not suffice. What was done is kept. The inventory must have caught up."""
        inventory = self._inventory
        offer = (
            self._offers.use(criteria) if criteria in self._offers else self._offers.keep(criteria, Offer())
        )
        if offer.layout != inventory.layout:
            offer.verdicts = grown(offer.verdicts, len(inventory.born))
            offer.verdicts[inventory.born > offer.layout] = UNKNOWN
            offer.layout, offer.is_whole = inventory.layout, False
        if not offer.is_whole:
            if not self._judge_all(criteria, offer, effort):
                return None
            self._count(offer)
        if offer.counted_at != inventory.places.clock:
            free = offer.suited[~inventory.taken[offer.suited]]
            offer.free, offer.counted_at = self._by_place(free), inventory.places.clock
        return offer

    def judge(self, criteria: DeviceCriteria, stocked: Stocked, effort: WorkBudget) -> tuple[int, str]:
        """The verdict, and for UNUSABLE and ERROR a message. `{claim}` in that stands for the claim."""
        device, name = stocked.device, criteria.device_class
        device_class = self._objects.all(DeviceClass)[name]
        effort.spend(2 + len(device_class.selectors) + len(criteria.selectors))
        for owner, selectors in ((f"class {name}", device_class.selectors), ("{claim}", criteria.selectors)):
            for i, expression in enumerate(selectors):
                answer = self._selector(expression, effort).matches(device, effort)
                if answer is False:
                    return UNSUITED, ""
                # Of a device in a slice that Berth does not understand, it has only the name.
                if answer is not True and not stocked.problem:
                    return ERROR, f"{owner}: selector #{i}: {answer}"
        if stocked.problem:
            return UNUSABLE, stocked.problem
        if (criteria.capacity or device.is_shared) and share_of(device, criteria) is None:
            return UNSUITED, ""
        taints = device.taints
        for rule in self._rules_for(device, effort):
            if rule.problem:
                return UNUSABLE, rule.problem
            taints += self._taints_by(rule, device, effort)
        return (TAINTED if taints and untolerated(taints, criteria.tolerations, BLOCKING) else SUITS), ""

    def _judge_all(self, criteria: DeviceCriteria, offer: Offer, effort: WorkBudget) -> bool:
        stock, verdicts = self._inventory.stock, offer.verdicts
        verdicts[self._inventory.place == 0] = UNSUITED
        unknown = np.flatnonzero(verdicts == UNKNOWN)
        if len(unknown) and not self._compile(criteria, effort):
            return False
        for start in range(0, len(unknown), _SLOTS_PER_LOOK):
            for slot in unknown[start : start + _SLOTS_PER_LOOK].tolist():
                if effort.is_spent:
                    return False
                verdicts[slot] = self.judge(criteria, stock[slot], effort)[0]
        return True

    def _compile(self, criteria: DeviceCriteria, effort: WorkBudget) -> bool:
        """Apart from `judge`, which cannot pause between one long selector and the next."""
        for expression in (
            *self._objects.all(DeviceClass)[criteria.device_class].selectors,
            *criteria.selectors,
        ):
            if effort.is_spent:
                return False
            self._selector(expression, effort)
        return True

    def _count(self, offer: Offer) -> None:
        verdicts = offer.verdicts
        offer.suited = np.flatnonzero(verdicts == SUITS)
        offer.total = self._by_place(offer.suited)
        offer.selected = self._by_place(verdicts > UNUSABLE)
        offer.intricate = self._by_place(
            (verdicts == ERROR) | (verdicts == SUITS) & self._inventory.intricate
        )
        offer.unusable = self._by_place(verdicts == UNUSABLE)
        offer.is_whole, offer.counted_at = True, 0

    def _by_place(self, slots: Indices | Mask) -> Ints:
        return np.bincount(self._inventory.place[slots], minlength=len(self._inventory.places))

    def _selector(self, expression: str, effort: WorkBudget) -> Selector:
        try:
            return self._selectors.use(expression)
        except KeyError:
            effort.spend(300 + 10 * len(expression))
            return self._selectors.keep(expression, Selector(expression))

    def _rules_for(self, device: Device, effort: WorkBudget) -> Iterator[TaintRule]:
        if self._objects.all(TaintRule):
            effort.spend(8)
            for parts in product(*((part, None) for part in device.id)):
                yield from self._objects.where(TaintRule, "target", target(*parts))

    def _taints_by(self, rule: TaintRule, device: Device, effort: WorkBudget) -> tuple[Taint, ...]:
        selectors = rule.selectors
        if rule.device_class:
            if (device_class := self._objects.all(DeviceClass).get(rule.device_class)) is None:
                return ()
            selectors += device_class.selectors
        chosen = all(self._selector(each, effort).matches(device, effort) is True for each in selectors)
        return rule.taints if chosen else ()


def share_of(device: Device, criteria: DeviceCriteria) -> dict[str, int] | None:
    """What the request would take of each capacity. None if the device could not give that even if idle."""
    if not criteria.capacity.keys() <= device.capacity.keys():
        return None
    share = {}
    for name, capacity in device.capacity.items():
        amount = capacity.share(criteria.capacity.get(name))
        if amount is None or amount > capacity.value:
            return None
        share[name] = amount
    return share
