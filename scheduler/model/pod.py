"""Pods."""

import math
import sys
from collections.abc import Hashable
from contextlib import suppress
from functools import lru_cache
from typing import Any, Final

import msgspec

from scheduler.model import limits
from scheduler.model.affinity import (
    ANY_NODE,
    NodePreferences,
    NodeRule,
    PodTerm,
    SpreadConstraint,
    parse_affinity,
    parse_spread,
)
from scheduler.model.coarse_terms import CoarseTerms, parse_coarse_terms
from scheduler.model.devices import (
    DeviceNeeds,
    device_needs,
    without_backed,
)
from scheduler.model.eviction import asks_to_stay, has_local_storage
from scheduler.model.features import needed_features
from scheduler.model.gangs import GANG_EVICTION_CONDITION, Membership, membership_of
from scheduler.model.meta import parse_annotations, parse_controller, parse_labels
from scheduler.model.reservations import Placeholder
from scheduler.model.resources import UNREADABLE, RawContainer, Resources, Role, parse_resources
from scheduler.model.taints import Toleration, parse_tolerations
from scheduler.model.values import EMPTY, FrozenMap, Key, Labels, Value, seconds
from scheduler.model.volumes import ClaimUse, Disk, parse_volumes
from scheduler.model.wire_pod import WirePod, WirePodSpec, WirePodStatus

ALL_ADDRESSES = "0.0.0.0"
# The reason in the PodScheduled condition of a pod that waits for another scheduler's pods to settle.
DEFERRED_REASON: Final = "Deferred"
# In that condition's message, it precedes the reason why no fence can be set.
FENCE_DENIED = "Berth cannot fence a node to claim it"


class HostPort(Key, frozen=True):
    """A port in use on a node. An empty address stands for "on whichever address"."""

    protocol: str
    port: int
    address: str


class NotScheduled(Value, frozen=True):
    """A PodScheduled condition that is False."""

    reason: str
    message: str
    generation: int


class PodInfo(Value, frozen=True, kw_only=True):
    uid: str
    namespace: str
    name: str
    resource_version: str
    generation: int
    labels: Labels
    # Kept only until the pod has a node.
    annotations: Labels
    # "<apiVersion>/<kind>/<namespace>/<name>" of the controlling owner, and its UID.
    controller: str
    controller_uid: str
    scheduler_name: str
    node_name: str
    nominated_node: str
    priority: int
    may_preempt: bool
    resources: Resources
    node_rule: NodeRule
    node_preferences: NodePreferences
    terms: tuple[PodTerm, ...]
    # In place of `terms`, if its affinity is invalid or past a limit. Empty if that cannot be read at all.
    coarse_terms: CoarseTerms | None
    spread: tuple[SpreadConstraint, ...]
    tolerations: tuple[Toleration, ...]
    ports: tuple[HostPort, ...]
    images: tuple[str, ...]
    volumes: tuple[ClaimUse | Disk, ...]
    # None if it has no claim, and no extended resource that devices could back.
    devices: DeviceNeeds | None
    # What its node must declare.
    features: frozenset[str]
    gates: tuple[str, ...]
    # None if it names no gang.
    gang: Membership | None
    # Seconds since the epoch. Read only for a gang's members.
    created: float
    # Its activeDeadlineSeconds, or 0.
    deadline: int
    phase: str
    # Seconds since the epoch; infinite until a kubelet starts the pod.
    start_time: float
    terminating: bool
    # Seconds since the epoch at which its grace period ends; infinite unless it is terminating.
    termination_deadline: float
    preempted: bool
    has_gang_eviction_mark: bool
    # It has local storage, or an annotation against eviction. Preemption takes no notice.
    stays: bool
    not_scheduled: NotScheduled | None
    # Why Berth cannot judge this pod. It then stays Pending.
    problem: str
    # Set by the engine on the copy of a pod that holds a reservation.
    placeholder: Placeholder | None = None

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def controlled_by(self) -> tuple[str, str]:
        """The controller's kind and name. Both are empty for a bare pod."""
        if not self.controller:
            return "", ""
        kind, _, name = self.controller.split("/")[-3:]
        return kind, name

    @property
    def requests(self) -> FrozenMap[int]:
        return self.resources.requests

    @property
    def finished(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    @property
    def needs(self) -> Hashable:
        """All that built-in filters and preemption read of a pending pod. Status writes leave it equal.

        Two pods with equal needs get one verdict, and a decision holds for as long as they stay equal.
        """
        return (
            self.namespace,
            self.labels,
            self.controller,
            self.priority,
            self.may_preempt,
            self.resources,
            self.node_rule,
            self.terms,
            self.spread,
            self.tolerations,
            self.ports,
            self.volumes,
            self.devices,
            self.features,
            self.gang,
            self.deadline,
            self.terminating,
            self.problem,
        )

    @property
    def marks(self) -> tuple[Hashable, ...]:
        """What the pod holds on its node besides resources. The cache counts each mark by node."""
        marks: tuple[Hashable, ...] = self.volumes
        if self.terms:
            marks += self.terms + tuple(term.broad for term in self.terms if term.broad)
        if self.coarse_terms is not None:
            marks += (self.coarse_terms,)
        if self.ports:
            marks += self.ports + tuple(HostPort(port.protocol, port.port, "") for port in self.ports)
        if self.gang is not None and not self.terminating:
            marks += self.gang.marks
        return marks


@lru_cache(maxsize=1024)
def _tagged(*images: str) -> tuple[str, ...]:
    return tuple(image if ":" in image.rpartition("/")[2] else f"{image}:latest" for image in images)


def _containers(
    spec: WirePodSpec, status: WirePodStatus
) -> tuple[tuple[RawContainer, ...], tuple[HostPort, ...], tuple[str, ...]]:
    statuses = {}
    if status.container_statuses or status.init_container_statuses:
        statuses = {
            s.name: s for s in (status.container_statuses or []) + (status.init_container_statuses or [])
        }
    raws, ports, images = [], [], []
    for init, containers in ((True, spec.init_containers), (False, spec.containers)):
        for container in containers or ():
            role: Role = "main" if not init else "sidecar" if container.restart_policy == "Always" else "init"
            actual = statuses.get(container.name)
            if actual is None:
                raws.append((role, bytes(container.resources), b"", b""))
            else:
                resized = bytes(actual.resources), bytes(actual.allocated_resources)
                raws.append((role, bytes(container.resources), *resized))
            images.append(container.image)
            for port in container.ports or ():
                if port.host_port > 0 and role != "init":
                    ports.append(
                        HostPort(port.protocol or "TCP", port.host_port, port.host_ip or ALL_ADDRESSES)
                    )
    return tuple(raws), tuple(ports), _tagged(*images) if len(images) < 16 else _tagged.__wrapped__(*images)


def _unsupported(spec: WirePodSpec) -> str:
    if spec.resource_claims and (problem := limits.RESOURCE_CLAIMS.problem(len(spec.resource_claims))):
        return problem
    if spec.workload_ref is not None or spec.scheduling_group is not None:
        return "pod belongs to a scheduling.k8s.io group, which Berth does not implement"
    return ""


def _problem(field: str, error: ValueError) -> str:
    return str(error) if isinstance(error, limits.PastLimit) else f"{field} cannot be read: {error}"


def pod_from_wire(wire: WirePod) -> PodInfo:
    """A part that cannot be read becomes `problem`, so the rest of the pod still counts on its node."""
    meta, spec, status = wire.metadata, wire.spec, wire.status
    namespace = sys.intern(meta.namespace or "default")
    problem = _unsupported(spec)

    not_scheduled, preempted, has_gang_eviction_mark, resize_infeasible = None, False, False, False
    for condition in status.conditions or ():
        if condition.type == "PodScheduled":
            if condition.status == "False":
                not_scheduled = NotScheduled(
                    condition.reason, condition.message, condition.observed_generation
                )
        elif condition.type == "DisruptionTarget":
            preempted = condition.status == "True" and condition.reason == "PreemptionByScheduler"
        elif condition.type == GANG_EVICTION_CONDITION:
            has_gang_eviction_mark = condition.status == "True"
        elif condition.type == "PodResizePending":
            resize_infeasible = condition.reason == "Infeasible"

    containers, ports, images = _containers(spec, status)
    pod_level = None
    if spec.resources:
        pod_level = bytes(spec.resources), bytes(status.resources), bytes(status.allocated_resources)
    try:
        resources = parse_resources(containers, pod_level, bytes(spec.overhead), resize_infeasible)
    except ValueError as error:
        resources, problem = UNREADABLE, f"pod's resources cannot be read: {error}"
    devices, backed = None, status.extended_resource_claim_status
    if spec.resource_claims or resources.has_extended or backed:
        asking = () if spec.node_name else (*(spec.init_containers or ()), *(spec.containers or ()))
        named = ((each.name, bytes(each.resources)) for each in asking if resources.has_extended)
        devices = device_needs(spec.resource_claims, status.resource_claim_statuses, named, backed)
        if backed and spec.node_name:
            resources = without_backed(resources, backed)
    coarse_terms = None
    try:
        rule, preferences, terms = parse_affinity(bytes(spec.affinity), bytes(spec.node_selector), namespace)
    except ValueError as error:
        rule, preferences, terms, problem = ANY_NODE, (), (), _problem("spec.affinity", error)
        coarse_terms = CoarseTerms()
        with suppress(ValueError):
            coarse_terms = parse_coarse_terms(bytes(spec.affinity), namespace)
    try:
        constraints = spec.topology_spread_constraints
        spread = parse_spread(bytes(constraints)) if constraints else ()
    except ValueError as error:
        spread, problem = (), _problem("spec.topologySpreadConstraints", error)
    try:
        tolerations = parse_tolerations(bytes(spec.tolerations))
    except limits.PastLimit as error:
        tolerations, problem = (), str(error)

    labels = parse_labels(bytes(meta.labels))
    volumes = parse_volumes(spec.volumes, namespace, meta.name) if spec.volumes else ()
    # The counts are summed first, since nearly every pod is far below the smallest of these limits.
    if (
        len(labels) + len(containers) + len(resources.requests) + len(ports) + len(volumes)
        > limits.RESOURCES.most
    ):
        problem = (
            problem
            or limits.LABELS.problem(len(labels))
            or limits.CONTAINERS.problem(len(containers))
            or limits.RESOURCES.problem(len(resources.requests))
            or limits.HOST_PORTS.problem(len(ports))
            or limits.VOLUMES.problem(len(volumes))
        )
        if len(ports) > limits.HOST_PORTS.most:
            # If it runs, it holds them on every address. That bounds the ports that the cache counts.
            ports = tuple({HostPort(port.protocol, port.port, ALL_ADDRESSES) for port in ports})

    wires = spec.containers or ()
    features = needed_features(
        [*spec.init_containers, *wires] if spec.init_containers else wires, spec.host_network, spec.host_users
    )
    controller, controller_uid = parse_controller(bytes(meta.owner_references), namespace)
    annotations = bytes(meta.annotations)
    gang = membership_of(annotations, labels, namespace, controller, controller_uid)
    return PodInfo(
        uid=meta.uid or f"{namespace}/{meta.name}",
        namespace=namespace,
        name=meta.name,
        resource_version=meta.resource_version,
        generation=meta.generation,
        labels=labels,
        annotations=EMPTY if spec.node_name else parse_annotations(annotations),
        controller=controller,
        controller_uid=controller_uid,
        scheduler_name=sys.intern(spec.scheduler_name),
        node_name=sys.intern(spec.node_name),
        nominated_node=status.nominated_node_name,
        priority=spec.priority or 0,
        may_preempt=spec.preemption_policy != "Never",
        resources=resources,
        node_rule=rule,
        node_preferences=preferences,
        terms=terms,
        coarse_terms=coarse_terms,
        spread=spread,
        tolerations=tolerations,
        ports=ports,
        images=images,
        volumes=volumes,
        devices=devices,
        features=features,
        gates=tuple(gate.name for gate in spec.scheduling_gates) if spec.scheduling_gates else (),
        gang=gang,
        created=seconds(meta.creation_timestamp, math.inf) if gang else math.inf,
        deadline=spec.active_deadline_seconds or 0,
        phase=sys.intern(status.phase),
        start_time=seconds(status.start_time, math.inf),
        terminating=meta.deletion_timestamp is not None,
        termination_deadline=seconds(meta.deletion_timestamp, math.inf),
        preempted=preempted,
        has_gang_eviction_mark=has_gang_eviction_mark,
        stays=asks_to_stay(annotations) or (spec.volumes is not None and has_local_storage(spec.volumes)),
        not_scheduled=not_scheduled,
        problem=problem,
    )


def parse_pod(obj: dict[str, Any]) -> PodInfo:
    return pod_from_wire(msgspec.json.decode(msgspec.json.encode(obj), type=WirePod))
