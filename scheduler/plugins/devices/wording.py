"""The facts behind a refusal on one node, for `berth explain`."""

from functools import lru_cache

from scheduler.cache.cluster import Cluster
from scheduler.plugins.devices.classes import DeviceClass
from scheduler.plugins.devices.demand import Demand
from scheduler.plugins.devices.feasibility import FITS, outcome_of
from scheduler.plugins.devices.index import DeviceIndex
from scheduler.plugins.devices.offers import ERROR, SUITS, TAINTED, UNUSABLE
from scheduler.plugins.devices.requests import ALL, Choice, DeviceCriteria, Requests
from scheduler.plugins.devices.selector import Selector
from scheduler.plugins.devices.work_budget import WorkBudget

_ENOUGH = 10**9
_MAX_SELECTOR_CHARACTERS = 120
_selector = lru_cache(maxsize=64)(Selector)


def lack(demand: Demand, row: int, cluster: Cluster) -> str:
    """The requests that cannot be served even alone, or else all of them."""
    device_index = cluster.get_index(DeviceIndex)
    node = int(device_index.inventory.places.of_rows[row])
    requests = [choices for claim in demand.requests for choices in claim.each]
    unserved = [choices for choices in requests if not _fits_alone(choices, node, device_index)]
    text = "; ".join(
        "; or ".join(_facts(choice, node, device_index) for choice in choices)
        for choices in unserved or requests
    )
    return text if unserved else f"cannot serve these together: {text}"


def fault(demand: Demand, row: int, message: str, cluster: Cluster) -> str:
    """If the message is that of a selector which failed here, it with the selector and the device."""
    device_index, effort = cluster.get_index(DeviceIndex), WorkBudget(_ENOUGH)
    inventory = device_index.inventory
    pools = inventory.pools_at(int(inventory.places.of_rows[row]))
    stock = [inventory.stock[slot] for _, slots in pools for slot in slots]
    asked = ((claim, each.criteria) for claim in demand.unallocated for each in claim.spec.requests.choices)
    for claim, criteria in asked:
        for stocked in stock:
            verdict, text = device_index.offers.judge(criteria, stocked, effort)
            if verdict == ERROR and text.replace("{claim}", f"claim {claim.key}", 1) == message:
                selectors = (
                    cluster.objects.all(DeviceClass)[criteria.device_class].selectors + criteria.selectors
                )
                failing = next(
                    s for s in selectors if _selector(s).matches(stocked.device, effort) is not True
                )
                return f"{message}; on device {stocked.device.id.name}, in {_short(failing)}"
    return ""


def _short(expression: str) -> str:
    text = " ".join(expression.split())
    return text if len(text) <= _MAX_SELECTOR_CHARACTERS else f"{text[:_MAX_SELECTOR_CHARACTERS]}..."


def _fits_alone(choices: tuple[Choice, ...], node: int, device_index: DeviceIndex) -> bool:
    prospects = device_index.prospects((Requests((choices,)),))
    offers = prospects.offers(WorkBudget(_ENOUGH))
    return offers is not None and outcome_of(prospects.search(node, offers))[0] == FITS


def _facts(choice: Choice, node: int, device_index: DeviceIndex) -> str:
    inventory, criteria, effort = device_index.inventory, choice.criteria, WorkBudget(_ENOUGH)
    slots = inventory.slots_at(node)
    whole_class = DeviceCriteria(criteria.device_class)
    of_class = [
        s for s in slots if device_index.offers.judge(whole_class, inventory.stock[s], effort)[0] >= UNUSABLE
    ]
    verdicts = {slot: device_index.offers.judge(criteria, inventory.stock[slot], effort)[0] for slot in slots}
    suited = [slot for slot, verdict in verdicts.items() if verdict == SUITS]
    tainted = sum(verdict == TAINTED for verdict in verdicts.values())
    free = _count_free(choice, suited, node, device_index)
    text = f"needs {'all' if choice.count == ALL else choice.count} of class {criteria.device_class}"
    if criteria.selectors:
        text += f" matching {_short(' and '.join(criteria.selectors))}"
    if criteria.capacity:
        text += f" with enough {' and '.join(criteria.capacity)}"
    for constraint in choice.constraints:
        text += f", {'differing' if constraint.distinct else 'alike'} in {constraint.attribute}"
    text += f"; {len(of_class)} on the node, {len(suited) + tainted} match, "
    return text + (f"{tainted} tainted, " if tainted else "") + f"{free} free"


def _count_free(choice: Choice, slots: list[int], node: int, device_index: DeviceIndex) -> int:
    prospects = device_index.prospects((Requests(((choice,),)),))
    if not slots or (offers := prospects.offers(WorkBudget(_ENOUGH))) is None:
        return 0
    search = prospects.search(node, offers)
    return sum(search.could_take(slot, choice) for slot in slots)
