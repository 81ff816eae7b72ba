"""How many pods with like claims each node could take at most, by counting devices."""

from collections import Counter

import numpy as np

from scheduler.cache.arrays import Floats
from scheduler.cache.rows import Rows
from scheduler.plugins.devices.demand import Demand
from scheduler.plugins.devices.index import DeviceIndex
from scheduler.plugins.devices.requests import DeviceCriteria, Requests
from scheduler.plugins.devices.verdicts import EFFORT
from scheduler.plugins.devices.what_if import WhatIf
from scheduler.plugins.devices.work_budget import WorkBudget


def own_requests(demand: Demand, pod_uid: str) -> tuple[Requests, ...]:
    """Those that each like pod makes anew. A claim that the pod does not own may be one that all share."""
    return tuple(claim.spec.requests for claim in demand.unallocated if claim.controller_uid == pod_uid)


def of(demand: Demand, pod_uid: str, rows: Rows, what_if: WhatIf | None) -> Floats:
    """Infinite where counting gives no bound."""
    device_index, effort, most = (
        rows.cluster.get_index(DeviceIndex),
        WorkBudget(EFFORT),
        np.full(rows.size, np.inf),
    )
    claims = own_requests(demand, pod_uid)
    if (
        not claims
        or not device_index.catch_up(effort)
        or (offers := device_index.prospects(claims).offers(effort)) is None
    ):
        return most
    counts = Counter[DeviceCriteria]()
    for choices in (choices for claim in claims for choices in claim.each):
        if len(choices) == 1 and not choices[0].admin:
            counts[choices[0].criteria] += max(choices[0].count, 1)
    places = device_index.inventory.places
    of_rows = rows.take(places.of_rows)
    # Which devices the removed pods would free takes a search, so all are taken to be.
    emptied = what_if is not None and what_if.from_victims and rows.is_removing
    for criteria, count in counts.items():
        offer = offers[criteria]
        room = places.spread(offer.total if emptied else offer.free)[of_rows] / count
        most = np.minimum(most, np.where(places.spread(offer.intricate)[of_rows] > 0, np.inf, room))
    return most if demand.rows is None else np.where(rows.take(demand.rows), most, np.inf)
