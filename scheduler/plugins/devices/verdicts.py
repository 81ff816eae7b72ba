"""From a pod's demands to the rows that they rule out, in Kubernetes' words."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from numpy.typing import NDArray

from scheduler.cache.arrays import Mask
from scheduler.cache.rows import Rows
from scheduler.framework.interface import Failure, Rejection, Unjudged
from scheduler.framework.node_rules import matches_term
from scheduler.plugins.devices.claims import Allocation, Claim
from scheduler.plugins.devices.demand import Demand
from scheduler.plugins.devices.feasibility import (
    FAULTY,
    FITS,
    LACKS,
    TOO_HARD,
    UNJUDGED,
    AllocationFeasibility,
)
from scheduler.plugins.devices.index import DeviceIndex
from scheduler.plugins.devices.search import Fault
from scheduler.plugins.devices.what_if import WhatIf
from scheduler.plugins.devices.work_budget import WorkBudget

CANNOT_ALLOCATE = "cannot allocate all claims"
NOT_AVAILABLE = "resourceclaim not available on the node"
TIMED_OUT = "timed out trying to allocate devices"
# For what the warm-up has left undone, or has not been asked to do.
EFFORT = 20_000


def rejections(demand: Demand, rows: Rows, what_if: WhatIf | None) -> Iterator[Rejection]:
    concerned = np.ones(rows.size, np.bool_) if demand.rows is None else rows.take(demand.rows)
    if demand.unallocated:
        device_index, effort = rows.cluster.get_index(DeviceIndex), WorkBudget(EFFORT)
        prospects = device_index.prospects(demand.requests)
        places = rows.take(device_index.inventory.places.of_rows)
        if not device_index.catch_up(effort):
            yield Unjudged(concerned, TIMED_OUT)
            return
        prospects.advance(effort)
        outcomes = np.where(concerned, prospects.outcomes[places], FITS).astype(np.int8)
        if what_if is not None:
            what_if.revise(demand, outcomes, rows)
        if (outcomes != FITS).any():
            may_preempt = what_if is not None and what_if.from_victims
            yield from _unallocatable(demand, prospects, outcomes, places, may_preempt=may_preempt)
        concerned = concerned & (outcomes == FITS)
    for claim, allocation in demand.allocated:
        yield Rejection(concerned & ~available(claim, allocation, rows), NOT_AVAILABLE)


def available(claim: Claim, allocation: Allocation, rows: Rows) -> Mask:
    reached = np.full(rows.size, allocation.terms is None, np.bool_)
    for term in allocation.terms or ():
        reached |= matches_term(term, rows)
    return np.zeros(rows.size, np.bool_) if claim.has_failed() else reached


def _unallocatable(
    demand: Demand,
    prospects: AllocationFeasibility,
    outcomes: NDArray[np.int8],
    places: NDArray[np.intp],
    *,
    may_preempt: bool,
) -> Iterator[Rejection]:
    yield Unjudged(outcomes == UNJUDGED, TIMED_OUT, may_preempt)
    yield Rejection(outcomes == TOO_HARD, TIMED_OUT)
    if (offers := prospects.offers(WorkBudget(0))) is None:
        return
    if (faulty := outcomes == FAULTY).any():
        try:
            prospects.search(int(places[faulty.argmax()]), offers).run()
        except Fault as fault:
            yield Failure(faulty, fault.about([claim.key for claim in demand.unallocated]))
        else:
            raise AssertionError("a search that failed has not failed again")
    lacks = outcomes == LACKS
    resolvable = partial(_where, prospects.has_enough(offers), places) if may_preempt else False
    yield Rejection(lacks, CANNOT_ALLOCATE, resolvable, final=False)
    for problem, nodes in prospects.problems(offers):
        yield Rejection(lacks & nodes[places], problem, resolvable, final=False)


def _where(by_place: Mask, places: NDArray[np.intp]) -> Mask:
    return by_place[places]
