"""From a pod to the claims that it needs, or to the reason why it cannot have them yet."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from scheduler.cache.arrays import Mask
from scheduler.cache.cluster import Cluster
from scheduler.cache.rows import Rows
from scheduler.framework.interface import Reject
from scheduler.model import limits
from scheduler.model.kind import Served
from scheduler.model.pod import PodInfo
from scheduler.plugins.devices import extended
from scheduler.plugins.devices.claims import MAX_CONSUMERS, Allocation, Claim
from scheduler.plugins.devices.classes import DeviceClass
from scheduler.plugins.devices.index import DeviceIndex
from scheduler.plugins.devices.kinds import CLAIM, CLASS, SLICE, TAINT_RULE
from scheduler.plugins.devices.requests import Requests
from scheduler.plugins.devices.wire import API


class Demand(NamedTuple):
    """What a pod needs on some nodes. Nodes differ in the extended resources that they offer themselves."""

    # By cluster row. None for all.
    rows: Mask | None
    # With the allocation that each has or is promised.
    allocated: list[tuple[Claim, Allocation]]
    unallocated: list[Claim]
    # The extended resources that devices must back there.
    backed: frozenset[str]

    @property
    def requests(self) -> tuple[Requests, ...]:
        return tuple(claim.spec.requests for claim in self.unallocated)


def outage(cluster: Cluster) -> str:
    """Why Berth cannot tell which devices are free."""
    served = cluster.objects.all(Served)
    for kind in (CLAIM, SLICE, CLASS, TAINT_RULE):
        state = served.get(kind.key)
        if state is None and kind is not TAINT_RULE:
            return f"pod needs devices, and the cluster does not serve {kind.plural} in {API}"
        if state and not state.readable:
            return f"pod needs devices, and Berth cannot list and watch {kind.resource}"
        if state and not state.current:
            return f"pod needs devices, and Berth is catching up on {kind.resource}"
    return ""


def named_claims(pod: PodInfo, cluster: Cluster) -> list[Claim] | Reject:
    """Those of `spec.resourceClaims`, each once."""
    if not pod.devices:
        return []
    claims: dict[str, Claim] = {}
    for ref in pod.devices.claims:
        if not ref.claim:
            return Reject(f'pod "{pod.key}": ResourceClaim for "{ref.name}" not created yet')
        claim = cluster.objects.all(Claim).get(f"{pod.namespace}/{ref.claim}")
        if claim is None:
            return Reject(f'could not find ResourceClaim "{pod.namespace}/{ref.claim}"')
        if claim.terminating:
            return Reject(f'resourceclaim "{claim.name}" is being deleted')
        if ref.template and claim.controller_uid != pod.uid:
            return Reject(f"ResourceClaim {claim.key} was not created for pod {pod.key} (pod is not owner)")
        claims[claim.key] = claim
    return list(claims.values())


def demands_of(pod: PodInfo, supplied: Collection[str], cluster: Cluster) -> list[Demand] | Reject:
    claims = named_claims(pod, cluster)
    if isinstance(claims, Reject):
        return claims
    if problem := limits.BACKED_RESOURCES.problem(len(supplied)):
        return Reject(problem)
    demands = []
    for rows, backed in _kinds_of_node(sorted(supplied), cluster):
        made = [extended.claim_for(pod, extended.requests_for(pod, backed), cluster)] if backed else []
        demand = Demand(rows, [], [], backed)
        for claim in (*claims, *made):
            if problem := _file(claim, pod, demand, cluster):
                return Reject(problem)
        if problem := limits.DEVICE_REQUESTS.problem(sum(len(each.choices) for each in demand.requests)):
            return Reject(problem)
        demands.append(demand)
    return demands


def on_row(demands: list[Demand], row: int) -> Demand:
    return next(demand for demand in demands if demand.rows is None or demand.rows[row])


def _kinds_of_node(supplied: list[str], cluster: Cluster) -> list[tuple[Mask | None, frozenset[str]]]:
    if not supplied:
        return [(None, frozenset())]
    rows, codes = Rows(cluster), np.zeros(len(cluster), np.int64)
    for bit, resource in enumerate(supplied):
        codes[rows.allocatable(resource) == 0] += 1 << bit
    return [
        (codes == code, frozenset(each for bit, each in enumerate(supplied) if code >> bit & 1))
        for code in np.flatnonzero(np.bincount(codes)).tolist()
    ]


def _file(claim: Claim, pod: PodInfo, demand: Demand, cluster: Cluster) -> str:
    """Add the claim to the demand, or say why the pod cannot have it."""
    intents = cluster.get_index(DeviceIndex).intents
    if claim.terminating:
        return f'resourceclaim "{claim.name}" is being deleted'
    if intents.is_in_flux(claim.key, pod.uid):
        return f"resource claim {claim.key} is in the process of being allocated"
    if allocation := claim.allocation or intents.promised(claim.key):
        others = {*(each.uid for each in claim.consumers), *intents.users(claim.key)} - {pod.uid}
        if len(others) >= MAX_CONSUMERS:
            return f"resource claim {claim.key} has {MAX_CONSUMERS} users, which is the most that it can have"
        demand.allocated.append((claim, allocation))
        return ""
    if claim.spec.problem:
        return f"resource claim {claim.key} {claim.spec.problem}"
    for choice in claim.spec.requests.choices:
        device_class = cluster.objects.all(DeviceClass).get(choice.criteria.device_class)
        if device_class is None:
            return f"request {choice.name}: device class {choice.criteria.device_class} does not exist"
        if device_class.problem:
            return f"request {choice.name}: {device_class.problem}"
    demand.unallocated.append(claim)
    return ""


def supplied_to(pod: PodInfo, cluster: Cluster) -> frozenset[str]:
    """The pod's extended resources that some class backs."""
    if pod.devices is None or not pod.devices.extended or not cluster.objects.all(DeviceClass):
        return frozenset()
    resources = {each.resource for each in pod.devices.extended}
    return frozenset(each for each in resources if extended.class_for(each, cluster))
