"""Finds a node where a pod's claims have or can get devices, and allocates them before the pod is bound."""

from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, override
from urllib.parse import quote

import numpy as np

from scheduler.cache.arrays import Floats, Scores
from scheduler.cache.cluster import Cluster
from scheduler.cache.pod_table import REPLACEMENT_PLACEHOLDER
from scheduler.cache.rows import Rows
from scheduler.framework.args import Args
from scheduler.framework.failure import NoRemedy, SchedulingFailure
from scheduler.framework.filtering import Attempt, Diagnosis
from scheduler.framework.interface import (
    SKIP,
    Capacity,
    PreBind,
    PreEnqueue,
    Reject,
    Rejection,
    Reserve,
    Score,
    Skip,
    Supplier,
    Wait,
    WarmUp,
    Write,
)
from scheduler.framework.nominated_pods import get_blocking_nominees
from scheduler.framework.preemption import PostFilter
from scheduler.framework.scoring import share_of_max
from scheduler.framework.spec import ArgumentError, Spec
from scheduler.framework.victim_rule import VictimRule
from scheduler.model.async_writes import Notice
from scheduler.model.changes import Change, Changes
from scheduler.model.duration import NOT_A_DURATION, duration_seconds
from scheduler.model.kind import Object
from scheduler.model.pod import PodInfo
from scheduler.plugins.devices import capacity, counting, extended, verdicts, wording
from scheduler.plugins.devices.allocation import promise_for
from scheduler.plugins.devices.claims import Claim
from scheduler.plugins.devices.classes import DeviceClass
from scheduler.plugins.devices.demand import Demand, demands_of, named_claims, on_row, outage, supplied_to
from scheduler.plugins.devices.feasibility import FITS, outcome_of
from scheduler.plugins.devices.index import DeviceIndex
from scheduler.plugins.devices.kinds import DEVICES
from scheduler.plugins.devices.requests import Requests
from scheduler.plugins.devices.search import Pick
from scheduler.plugins.devices.slices import Slice
from scheduler.plugins.devices.what_if import WhatIf
from scheduler.plugins.devices.wire import API
from scheduler.plugins.devices.work_budget import WorkBudget

# A warm-up has this many slices of this much effort. What is left then is left to a later attempt.
_SLICES = 400
_SLICE_EFFORT = 5000
_NOTHING_TO_SAY = NoRemedy("", keep_nomination=True)


class DynamicResourcesArgs(Args, frozen=True):
    # Accepted and not used: Berth bounds its search by steps.
    filter_timeout: str = "10s"
    binding_timeout: str = "10m"


class _State(NamedTuple):
    demands: list[Demand]
    what_if: WhatIf | None
    pod_uid: str


@dataclass(frozen=True, slots=True)
class _Deallocation(NoRemedy):
    """It is carried out only if the pod really is refused. `explain` asks PostFilter too."""

    claim: str = ""


@dataclass(slots=True)
class _Reservation:
    claims: list[str]
    # What the pod's status must say about the claim for its extended resources.
    extended_status: dict[str, Any] | None
    announced: set[str] = field(default_factory=set)


class DynamicResources(
    PreEnqueue, Capacity[_State], WarmUp, PostFilter, Score[list[Demand]], Reserve, PreBind, Supplier
):
    spec = Spec(
        "DynamicResources",
        args=DynamicResourcesArgs,
        wakes_on=DEVICES | Change.NODE_LABELS | Change.NODE_ALLOCATABLE,
        # An error on one node ends the attempt, so only nodes that could take the pod may have a say.
        costly=True,
        weight=2,
    )
    evicts = False

    def __init__(self, args: DynamicResourcesArgs) -> None:
        if (timeout := duration_seconds(args.binding_timeout)) is None:
            raise ArgumentError("bindingTimeout", NOT_A_DURATION)
        self._timeout = timeout
        # By pod UID, from Reserve until the pod's claims are ready or it backs out.
        self._reservations: dict[str, _Reservation] = {}

    @override
    def supplies(self, pod: PodInfo, cluster: Cluster) -> frozenset[str]:
        supplied = supplied_to(pod, cluster)
        # During an outage the pod can still go to a node that offers the resource itself.
        return supplied if supplied and not outage(cluster) else frozenset()

    @override
    def pre_enqueue(self, pod: PodInfo, cluster: Cluster) -> Reject | None:
        """An outage does not hold the pod here, so that its attempt can tell the user."""
        if pod.devices is None or not pod.devices.claims or outage(cluster):
            return None
        claims = named_claims(pod, cluster)
        if not isinstance(claims, Reject):
            return None
        # Only a refusal withdraws a reservation, such as one that the last leader wrote.
        return None if any(claim.is_reserved_for(pod.uid) for claim in _stored(pod, cluster)) else claims

    @override
    def warm_up(self, pod: PodInfo, cluster: Cluster) -> Iterator[None]:
        for _ in range(_SLICES):
            demands = self._demands(pod, cluster)
            if not isinstance(demands, list):
                return
            device_index, effort = cluster.get_index(DeviceIndex), WorkBudget(_SLICE_EFFORT)
            open_demands = (demand for demand in demands if demand.unallocated)
            if device_index.catch_up(effort) and all(
                device_index.prospects(d.requests).advance(effort) for d in open_demands
            ):
                return
            yield

    @override
    def pre_filter(self, pod: PodInfo, cluster: Cluster) -> _State | Skip | Reject:
        if pod.devices is None:
            return SKIP
        demands = self._demands(pod, cluster)
        if not isinstance(demands, list):
            return demands
        from_victims = pod.devices.from_victims
        if from_victims or (cluster.nominees.roles >= REPLACEMENT_PLACEHOLDER).any():
            return _State(demands, WhatIf(cluster, from_victims=from_victims), pod.uid)
        return _State(demands, None, pod.uid)

    @override
    def filter(self, state: _State, rows: Rows) -> Iterator[Rejection]:
        for demand in state.demands:
            yield from verdicts.rejections(demand, rows, state.what_if)

    @override
    def capacity(self, state: _State, rows: Rows) -> Floats:
        places = np.full(rows.size, np.inf)
        for demand in state.demands:
            places = np.minimum(places, capacity.of(demand, state.pod_uid, rows, state.what_if))
        return places

    @override
    def to_hold(self, pod: PodInfo, node: str, cluster: Cluster) -> tuple[Requests, ...]:
        if pod.devices is None:
            return ()
        if not pod.node_name:
            demands = self._demands(pod, cluster)
            row = cluster.row_of(node)
            return capacity.own_requests(on_row(demands, row), pod.uid) if isinstance(demands, list) else ()
        stored = cluster.objects.all(Claim)
        names = (*(ref.claim for ref in pod.devices.claims), pod.devices.extended_claim)
        claims = filter(None, (stored.get(f"{pod.namespace}/{name}") for name in dict.fromkeys(names)))
        # A claim that others use keeps its devices anyway.
        return tuple(
            claim.spec.requests
            for claim in claims
            if all(each.uid == pod.uid for each in claim.consumers) and not claim.spec.problem
        )

    @override
    def get_demand_key(self, pod: PodInfo, cluster: Cluster) -> Hashable:
        demands = self._demands(pod, cluster)
        if not isinstance(demands, list):
            return demands
        return tuple((each.requests, *(claim.key for claim, _ in each.allocated)) for each in demands)

    @override
    def claimed(self, pod: PodInfo, cluster: Cluster) -> dict[str, Counter[str]]:
        return counting.claimed(pod, cluster)

    @override
    def aliases(self, resource: str, cluster: Cluster) -> tuple[str, ...]:
        return counting.aliases(resource, cluster)

    @override
    def count(self, resource: str, cluster: Cluster) -> int | None:
        return counting.total(resource, cluster)

    @override
    def frees_devices(self, old: Object | None, new: Object | None) -> bool:
        if isinstance(old, Claim):
            return old.allocation is not None and not (isinstance(new, Claim) and new.allocation)
        return isinstance(new, Slice)

    @override
    def has_shared_pools(self, cluster: Cluster) -> bool:
        return cluster.get_index(DeviceIndex).inventory.places.has_shared

    @override
    def recheck(self, state: _State, rows: Rows) -> Iterator[Rejection]:
        """Reserve has left no claim without an allocation or a promise, and PreBind checks those."""
        for demand in state.demands:
            yield from verdicts.rejections(demand._replace(unallocated=[]), rows, None)

    @override
    def describe(self, pod: PodInfo, state: _State, message: str, node: Rows) -> str:
        row = int(node.numbers[0])
        demand = on_row(state.demands, row)
        if message == verdicts.CANNOT_ALLOCATE:
            return wording.lack(demand, row, node.cluster)
        if message != verdicts.NOT_AVAILABLE:
            return wording.fault(demand, row, message, node.cluster)
        return "; ".join(
            f"claim {claim.name} "
            + ("has a device that failed to attach" if claim.has_failed() else "has its devices elsewhere")
            for claim, allocation in demand.allocated
            if not verdicts.available(claim, allocation, node)[0]
        )

    @override
    def post_filter(self, attempt: Attempt, diagnosis: Diagnosis, rule: VictimRule) -> NoRemedy:
        pod, cluster = attempt.pod, attempt.cluster
        if pod.devices is None or not (pod.devices.claims or pod.devices.supplied):
            return _NOTHING_TO_SAY
        if attempt.refused and attempt.refused[0].plugin is not self:
            return _NOTHING_TO_SAY
        state = next((state for step, state in attempt.steps if step.plugin is self), None)
        if state is None:
            return NoRemedy("no new claims to deallocate", keep_nomination=True)
        intents = cluster.get_index(DeviceIndex).intents
        for reason in diagnosis.reasons:
            # Where the other claims cannot be allocated either, freeing this one would gain nothing.
            if (reason.plugin, reason.message) != (self.name, verdicts.NOT_AVAILABLE):
                continue
            for claim, allocation in (each for demand in state.demands for each in demand.allocated):
                users = {*(consumer.uid for consumer in claim.consumers), *intents.users(claim.key)}
                if (
                    users <= {pod.uid}
                    and not verdicts.available(claim, allocation, Rows(cluster, reason.rows)).all()
                ):
                    message = "deallocation of ResourceClaim completed"
                    return _Deallocation(message, claim=claim.key)
        return NoRemedy("still not schedulable", keep_nomination=True)

    @override
    def pre_score(self, pod: PodInfo, feasible: Rows) -> list[Demand] | Skip:
        if pod.devices is None or not pod.devices.claims:
            return SKIP
        demands = self._demands(pod, feasible.cluster)
        if not isinstance(demands, list):
            return SKIP
        requests = (choices for demand in demands for claim in demand.requests for choices in claim.each)
        return demands if any(len(choices) > 1 for choices in requests) else SKIP

    @override
    def score(self, demands: list[Demand], rows: Rows) -> Scores:
        device_index, scores = rows.cluster.get_index(DeviceIndex), np.zeros(rows.size, np.int64)
        for demand in demands:
            prospects = device_index.prospects(demand.requests)
            prospects.advance(WorkBudget(verdicts.EFFORT))
            here = prospects.scores[rows.take(device_index.inventory.places.of_rows)]
            scores += here if demand.rows is None else here * rows.take(demand.rows)
        return scores

    @override
    def normalize(self, demands: list[Demand], raw: Scores) -> Scores:
        return share_of_max(raw)

    @override
    def reserve(self, pod: PodInfo, node: str, cluster: Cluster) -> Reject | None:
        if pod.devices is None:
            return None
        demands = self._demands(pod, cluster)
        if isinstance(demands, Reject):
            return demands
        if demands is SKIP and not pod.devices.extended_claim:
            return None
        row, intents = cluster.row_of(node), cluster.get_index(DeviceIndex).intents
        demand = Demand(None, [], [], frozenset()) if demands is SKIP else on_row(demands, row)
        picks = _picks(pod, demand, row, cluster) if demand.unallocated else []
        if picks is None:
            return Reject(verdicts.CANNOT_ALLOCATE)
        for i, claim in enumerate(demand.unallocated):
            its = [pick for pick in picks if pick.claim == i]
            intents.join(claim, pod, promise_for(claim, its, node, cluster.objects.all(DeviceClass)))
        for claim, _ in demand.allocated:
            intents.join(claim, pod, None)
        status = None
        if requests := extended.requests_for(pod, demand.backed):
            status = extended.status(extended.claim_for(pod, requests, cluster), requests)
        keys = [claim.key for claim in (*demand.unallocated, *(claim for claim, _ in demand.allocated))]
        self._reservations[pod.uid] = _Reservation(keys, status)
        return None

    @override
    def unreserve(self, pod: PodInfo, node: str, cluster: Cluster) -> Changes:
        reservation = self._reservations.pop(pod.uid, None)
        if reservation is None:
            return Change.NONE
        intents = cluster.get_index(DeviceIndex).intents
        intents.failures.pop(pod.uid, None)
        for key in reservation.claims:
            intents.leave(key, pod.uid)
        return DEVICES

    @override
    def pre_bind(self, pod: PodInfo, node: str, cluster: Cluster) -> Wait | Reject | None:
        if pod.devices is None or (reservation := self._reservations.get(pod.uid)) is None:
            return None
        intents = cluster.get_index(DeviceIndex).intents
        if failure := intents.failures.get(pod.uid):
            return Reject(failure)
        # Nothing is given away on the strength of a cache that may be behind.
        if reservation.claims and (problem := outage(cluster)):
            return Wait(self._timeout, problem, _status_write(pod, reservation))
        awaited = []
        for key in reservation.claims:
            intents.proceed(key, pod)
            claim = cluster.objects.all(Claim).get(key)
            if claim is None or not claim.is_reserved_for(pod.uid):
                awaited.append(f"claim {key} is not reserved for the pod")
            elif claim.has_failed():
                return Reject(f"claim {claim.name} failed to bind")
            elif conditions := claim.awaited_conditions():
                awaited.append(f"device binding timeout: {conditions[0]} is not true")
                _announce(pod, node, claim, reservation, cluster)
        if writes := _status_write(pod, reservation):
            awaited.append("the pod's status does not name the claim for its extended resources")
        if awaited:
            return Wait(self._timeout, awaited[0], writes)
        if pod.devices.extended:
            for claim in extended.claims_of(pod, cluster):
                if claim.key not in reservation.claims:
                    intents.withdraw(claim, pod)
        # The claims now say all that the promises did.
        self.unreserve(pod, node, cluster)
        return None

    @override
    def refused(self, pod: PodInfo, failure: SchedulingFailure, cluster: Cluster) -> None:
        """A pod that waits holds no device. Nobody else would free them while the pod exists."""
        if pod.devices is None or outage(cluster):
            return
        chosen = {note.claim for note in failure.notes if isinstance(note, _Deallocation)}
        # A gang's trial gets no PostFilter, and an idle allocation could pin a member to a node for ever.
        frees_all = bool(failure.gang) and not failure.error
        for claim in _stored(pod, cluster):
            idle = frees_all or claim.key in chosen
            cluster.get_index(DeviceIndex).intents.withdraw(claim, pod, even_if_unreserved=idle)

    def _demands(self, pod: PodInfo, cluster: Cluster) -> list[Demand] | Skip | Reject:
        supplied = self.supplies(pod, cluster)
        if pod.devices is None or not (pod.devices.claims or supplied):
            return SKIP
        if problem := outage(cluster):
            return Reject(problem)
        return demands_of(pod, supplied, cluster)


def _stored(pod: PodInfo, cluster: Cluster) -> list[Claim]:
    """Those of the pod's claims that exist."""
    assert pod.devices is not None
    stored = cluster.objects.all(Claim)
    named = (stored.get(f"{pod.namespace}/{ref.claim}") for ref in pod.devices.claims)
    return [*filter(None, named), *extended.claims_of(pod, cluster)]


def _picks(pod: PodInfo, demand: Demand, row: int, cluster: Cluster) -> list[Pick] | None:
    device_index, effort = cluster.get_index(DeviceIndex), WorkBudget(verdicts.EFFORT)
    prospects, node = device_index.prospects(demand.requests), int(device_index.inventory.places.of_rows[row])
    if not device_index.catch_up(effort) or (offers := prospects.offers(effort)) is None:
        return None
    if (blocking_nominees := get_blocking_nominees(pod, cluster)) is not None:
        # Of the ways to serve the pod, take one that leaves the node's nominees theirs.
        theirs = WhatIf(cluster, from_victims=True).get_nominee_requests(
            blocking_nominees.on_row(row), row, demand
        )
        if theirs and (
            all_offers := (jointly := device_index.prospects((*demand.requests, *theirs))).offers(effort)
        ):
            outcome, picks = outcome_of(jointly.search(node, all_offers))
            if outcome == FITS:
                return [pick for pick in picks if pick.claim < len(demand.unallocated)]
    outcome, picks = outcome_of(prospects.search(node, offers))
    if outcome != FITS and (dry_run := cluster.dry_run) is not None:
        released = WhatIf(cluster, from_victims=True).released(node, dry_run.victims, demand, effort)
        outcome, picks = outcome_of(prospects.search(node, offers, released))
        dry_run.was_needed = True
    return picks if outcome == FITS else None


def _status_write(pod: PodInfo, reservation: _Reservation) -> tuple[Write, ...]:
    status = reservation.extended_status
    assert pod.devices is not None
    if pod.devices.extended_claim == (status["resourceClaimName"] if status else ""):
        return ()
    path = f"/api/v1/namespaces/{quote(pod.namespace, safe='')}/pods/{quote(pod.name, safe='')}/status"
    body = {"metadata": {"uid": pod.uid}, "status": {"extendedResourceClaimStatus": status}}
    return (Write("PATCH", path, body),)


def _announce(pod: PodInfo, node: str, claim: Claim, reservation: _Reservation, cluster: Cluster) -> None:
    if claim.key not in reservation.announced:
        reservation.announced.add(claim.key)
        regarding = {"apiVersion": API, "kind": "ResourceClaim", "namespace": claim.namespace}
        regarding |= {"name": claim.name, "uid": claim.uid}
        message = f"waiting for binding conditions for device on node {node}"
        cluster.get_index(DeviceIndex).notify(Notice(pod, regarding, "BindingConditionsPending", message))
