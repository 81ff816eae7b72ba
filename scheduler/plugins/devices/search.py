"""Finds devices for a pod's claims on one node: depth first, and the first full answer wins.

It tries sets of devices and not their orders, and only one of several devices that no request can tell apart.
"""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from itertools import takewhile
from typing import NamedTuple

from scheduler.plugins.devices.inventory import CounterKey, Inventory, Pool, Stocked
from scheduler.plugins.devices.offers import ERROR, SUITS, UNUSABLE, Offer, Offers, share_of
from scheduler.plugins.devices.requests import ALL, MAX_DEVICES, Choice, Constraint, DeviceCriteria, Requests
from scheduler.plugins.devices.slices import Attribute, Device
from scheduler.plugins.devices.work_budget import WorkBudget

_MAX_EFFORT = 20_000
# The search recurses once for each device.
_MAX_PICKS = 256


class Pick(NamedTuple):
    # The claim's place among those of the search.
    claim: int
    choice: Choice
    slot: int
    device: Device
    # What it takes of a shared device.
    share: Mapping[str, int] | None


class Fault(Exception):
    """What Kubernetes counts as an error, and not as a lack of devices."""

    def __init__(self, claim: int, template: str) -> None:
        super().__init__(template)
        self.claim = claim

    def about(self, keys: Sequence[str]) -> str:
        return str(self).replace("{claim}", f"claim {keys[self.claim]}", 1)


class SearchLimitExceeded(Exception):
    """The search reached its bound."""


def check_size(claim: int, least: int) -> None:
    if least > MAX_DEVICES:
        message = f"number of requested devices {least} exceeds the claim limit of {MAX_DEVICES}"
        raise Fault(claim, "{claim}: " + message)


class Search:
    def __init__(
        self,
        claims: Sequence[Requests],
        node: int,
        inventory: Inventory,
        judge: Offers,
        offers: Mapping[DeviceCriteria, Offer],
        released: Collection[str] = (),
    ) -> None:
        """`node` is a place. The devices of the `released` claims count as free."""
        self.effort = WorkBudget(_MAX_EFFORT)
        self._requests = [(i, choices) for i, claim in enumerate(claims) for choices in claim.each]
        self._inventory = inventory
        self._judge = judge
        self._released = released
        self._pools = inventory.pools_at(node)
        slots = [slot for _, slots in self._pools for slot in slots]
        self._verdicts = {
            criteria: dict(zip(slots, offer.verdicts[slots].tolist(), strict=True))
            for criteria, offer in offers.items()
        }
        self.effort.spend(30 + len(slots) * (1 + len(offers)))
        constraints = (each for claim in claims for choice in claim.choices for each in choice.constraints)
        self._attributes = list(dict.fromkeys(each.attribute for each in constraints))
        self._picks: list[Pick] = []
        self._picks_of: dict[int, list[Pick]] = {}
        self._sizes = [0] * len(claims)
        self._values: dict[tuple[int, Constraint], list[Attribute]] = {}
        self._counters: dict[Pool, dict[CounterKey, int]] = {}
        self._in_use: dict[int, Counter[str] | None] = {}
        self._likenesses: dict[int, Hashable] = {}

    @property
    def cost(self) -> int:
        return _MAX_EFFORT - self.effort.left

    def run(self) -> list[Pick] | None:
        """None if there is no answer. Raises Fault or TooHard."""
        least = [0] * len(self._sizes)
        for claim, choices in self._requests:
            least[claim] += min(choice.count or len(self._all(claim, choice)) for choice in choices)
        for claim, count in enumerate(least):
            check_size(claim, count)
        # Count first, or a request that is hopeless by itself fails anew for each answer to those before.
        if not any(ERROR in verdicts.values() for verdicts in self._verdicts.values()):
            for claim, choices in self._requests[1:]:
                if not any(self._suffice(self._candidates(claim, each), each.count) for each in choices):
                    return None
        return self._picks if self._serve(0) else None

    def could_take(self, slot: int, choice: Choice) -> bool:
        """Whether the device, which must suit the choice, is free for it. Constraints play no part."""
        return (
            self._is_free(slot, 0, choice) and self._has_room(slot, choice, ()) and self._has_counters(slot)
        )

    def _all(self, claim: int, choice: Choice) -> list[int]:
        """The devices that a request for all of them means, whatever earlier requests took."""
        for pool, _ in self._pools:
            if not pool.is_complete or pool.problem:
                state = "is currently being updated" if not pool.is_complete else "is currently invalid"
                asks = (
                    f"request {choice.own_name}: asks for all devices, but resource pool {pool.key} {state}"
                )
                raise Fault(claim, "{claim}, " + asks)
        slots = []
        for slot, verdict in self._verdicts[choice.criteria].items():
            if verdict == ERROR:
                raise self._fault(claim, choice, slot)
            if verdict >= UNUSABLE and self._has_room(slot, choice, ()):
                slots.append(slot)
        return slots

    def _candidates(self, claim: int, choice: Choice) -> list[int]:
        verdicts = self._verdicts[choice.criteria]
        self.effort.spend(len(verdicts))
        return [
            slot for slot, each in verdicts.items() if each >= SUITS and self._is_free(slot, claim, choice)
        ]

    def _suffice(self, slots: list[int], count: int) -> bool:
        return len(slots) >= count or any(self._inventory.stock[slot].device.is_shared for slot in slots)

    def _serve(self, request: int) -> bool:
        """This request and all after it."""
        if request == len(self._requests):
            return True
        claim, choices = self._requests[request]
        for choice in choices:
            slots, count = self._candidates(claim, choice), choice.count
            if count == ALL:
                every = self._all(claim, choice)
                slots, count = list(takewhile(set(slots).__contains__, every)), len(every)
                # Kubernetes takes them in order, so it meets a broken constraint before a later one in use.
                if not slots or (len(slots) < count and not choice.constraints):
                    continue
            if self._sizes[claim] + count <= MAX_DEVICES and self._pick(request, choice, slots, count):
                return True
        return False

    def _pick(self, request: int, choice: Choice, slots: list[int], count: int) -> bool:
        """`count` more devices from among `slots`, and then the later requests."""
        if not count:
            return self._serve(request + 1)
        claim, verdicts = self._requests[request][0], self._verdicts[choice.criteria]
        tried: set[Hashable] = set()
        for position, slot in enumerate(slots[:1] if choice.count == ALL else slots):
            self.effort.spend(4 + len(slots) // 16)
            if self.effort.is_spent or len(self._picks) >= _MAX_PICKS:
                raise SearchLimitExceeded
            if verdicts[slot] == ERROR:
                raise self._fault(claim, choice, slot)
            if (
                choice.count != ALL
                and len(slots) - position < count
                and not self._suffice(slots[position:], count)
            ):
                # Kubernetes goes on to the end, and so meets any error that lies there.
                if (faulty := next((s for s in slots[position:] if verdicts[s] == ERROR), None)) is not None:
                    raise self._fault(claim, choice, faulty)
                break
            if tried and self._likeness(slot) in tried:
                continue
            if (pick := self._take(claim, choice, slot)) is not None:
                # One request can have several shares of one device.
                again = pick.share is not None and choice.count != ALL
                if self._pick(request, choice, slots[position + (not again) :], count - 1):
                    return True
                self._take_back(pick)
            tried.add(self._likeness(slot))
        return False

    def _likeness(self, slot: int) -> Hashable:
        """Equal for devices of which, if one is no good at this point, none is."""
        if self._inventory.intricate[slot] or self._picks_of.get(slot):
            return slot
        if slot not in self._likenesses:
            device = self._inventory.stock[slot].device
            self._likenesses[slot] = (
                self._used(slot) is None,
                *(verdicts[slot] for verdicts in self._verdicts.values()),
                *map(device.attribute, self._attributes),
            )
        return self._likenesses[slot]

    def _used(self, slot: int) -> Counter[str] | None:
        """What allocations hold of each capacity. None if one holds the whole device."""
        if slot not in self._in_use:
            used: Counter[str] | None = Counter()
            if self._inventory.taken[slot]:
                device = self._inventory.stock[slot].device
                uses = self._inventory.uses(device.id, self._released)
                self.effort.spend(len(uses))
                if uses and not (device.is_shared and all(use.share for use in uses)):
                    used = None
                else:
                    used = sum((Counter(use.consumed) for use in uses), Counter[str]())
            self._in_use[slot] = used
        return self._in_use[slot]

    def _is_free(self, slot: int, claim: int, choice: Choice) -> bool:
        picks = [pick for pick in self._picks_of.get(slot, ()) if pick.share is None]
        if choice.admin:
            return all(pick.claim != claim for pick in picks)
        return not picks and (not self._inventory.taken[slot] or self._used(slot) is not None)

    def _has_room(self, slot: int, choice: Choice, picks: Iterable[Pick]) -> bool:
        device = self._inventory.stock[slot].device
        if not device.is_shared or (share := share_of(device, choice.criteria)) is None:
            return True
        shares = [self._used(slot) or {}, share, *(pick.share or {} for pick in picks)]
        return all(
            sum(each.get(name, 0) for each in shares) <= capacity.value
            for name, capacity in device.capacity.items()
        )

    def _has_counters(self, slot: int) -> bool:
        stocked = self._inventory.stock[slot]
        consumes = self._newly_consumed(slot, stocked)
        return all(self._left(stocked.pool)[key] >= amount for key, amount in consumes)

    def _take(self, claim: int, choice: Choice, slot: int) -> Pick | None:
        stocked = self._inventory.stock[slot]
        device = stocked.device
        picks = self._picks_of.setdefault(slot, [])
        if not (self._has_room(slot, choice, picks) and self._has_counters(slot)):
            return None
        if not all(self._keeps(claim, constraint, device) for constraint in choice.constraints):
            if choice.count == ALL:
                why = f"cannot add device {device.id} because a claim constraint would not be satisfied"
                raise Fault(claim, "{claim}, " + f"request {choice.own_name}: {why}")
            return None
        for key, amount in self._newly_consumed(slot, stocked):
            self._left(stocked.pool)[key] -= amount
        for constraint in choice.constraints:
            value = device.attribute(constraint.attribute)
            assert value is not None
            self._values[claim, constraint].append(value)
        pick = Pick(
            claim, choice, slot, device, share_of(device, choice.criteria) if device.is_shared else None
        )
        self._picks.append(pick)
        picks.append(pick)
        self._sizes[claim] += 1
        return pick

    def _take_back(self, pick: Pick) -> None:
        stocked = self._inventory.stock[pick.slot]
        self._picks.pop()
        self._picks_of[pick.slot].pop()
        self._sizes[pick.claim] -= 1
        for constraint in pick.choice.constraints:
            self._values[pick.claim, constraint].pop()
        for key, amount in self._newly_consumed(pick.slot, stocked):
            self._left(stocked.pool)[key] += amount

    def _newly_consumed(self, slot: int, stocked: Stocked) -> tuple[tuple[CounterKey, int], ...]:
        """A shared device consumes its counters once, however many share it.

        Admin access needs counters too, as in Kubernetes, though its allocation then holds none.
        """
        self.effort.spend(len(stocked.consumes))
        if not (stocked.consumes and stocked.device.is_shared):
            return stocked.consumes
        is_in_use = self._picks_of.get(slot) or self._inventory.uses(stocked.device.id, self._released)
        return () if is_in_use else stocked.consumes

    def _left(self, pool: Pool) -> dict[CounterKey, int]:
        if pool not in self._counters:
            self._counters[pool] = self._inventory.counters_left(pool, self._released).copy()
        return self._counters[pool]

    def _keeps(self, claim: int, constraint: Constraint, device: Device) -> bool:
        value, others = (
            device.attribute(constraint.attribute),
            self._values.setdefault((claim, constraint), []),
        )
        if value is None:
            return False
        return value not in others if constraint.distinct else not others or value == others[0]

    def _fault(self, claim: int, choice: Choice, slot: int) -> Fault:
        return Fault(claim, self._judge.judge(choice.criteria, self._inventory.stock[slot], self.effort)[1])
