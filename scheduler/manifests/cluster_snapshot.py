"""Converts manifests to model objects: the cluster after admission, before any controller has acted."""

import math
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from scheduler.config.errors import ConfigError, first_few
from scheduler.manifests.defaulting.admission import Admission, default_object
from scheduler.manifests.defaulting.workloads import Workload, make_ephemeral_claims
from scheduler.manifests.kinds import (
    CONFIG_MAP,
    CRD,
    DEPLOYMENT,
    LEASE,
    LIMIT_RANGE,
    NODE_METRICS,
    PRIORITY_CLASS,
    READ,
    RUNTIME_CLASS,
    WORKLOADS,
)
from scheduler.manifests.manifest import DENIED, LIVE, NOT_SERVED, UNLISTED, Body, Manifest, get_nested
from scheduler.manifests.schema.cel_selectors import find_invalid_selectors
from scheduler.manifests.schema.checks import validate_body
from scheduler.manifests.sources.read_record import find_read_record
from scheduler.manifests.sources.releases import find_releases
from scheduler.model.kind import Kind, Object, Resource, Served
from scheduler.model.kinds import (
    POD,
    REPLICA_SET,
)
from scheduler.model.meta import ABSENT
from scheduler.model.node import NodeInfo
from scheduler.model.pod import PodInfo, parse_pod
from scheduler.model.values import Wire, freeze
from scheduler.model.workloads import Namespace
from scheduler.plugins.devices import kinds as devices
from scheduler.plugins.devices.claims import Claim as ResourceClaim
from scheduler.plugins.devices.classes import DeviceClass
from scheduler.plugins.devices.requests import ClaimSpec, parse_spec
from scheduler.plugins.families import KINDS
from scheduler.plugins.quota.kinds import ELASTIC_QUOTA
from scheduler.plugins.quota.objects import Quota
from scheduler.plugins.storage.kinds import CLAIM, STORAGE_CLASS
from scheduler.plugins.storage.objects import Claim

MAX_PODS = 1_000_000


class _WireTemplateSpec(Wire):
    spec: Raw = ABSENT


class _WireTemplate(Wire):
    spec: _WireTemplateSpec


class ClusterSnapshot:
    """The objects of one input. Construction raises ConfigError.

    Workloads have no pods until `simulation.controllers.workloads.expand_workloads` is called.
    """

    def __init__(
        self, manifests: Iterable[Manifest], namespace: str = "default", *, tolerate_extended: bool = False
    ) -> None:
        self.notes: list[str] = []
        self.manifests: dict[Resource, dict[str, Manifest]] = {kind: {} for kind in READ}
        self.objects: dict[type, dict[str, Any]] = {}
        # The keys of claims that no PV controller has seen yet.
        self.new_claims: list[str] = []
        self.claim_templates: dict[str, ClaimSpec] = {}
        # The keys of the ResourceClaims that were made here from templates.
        self.made_claims: set[str] = set()
        # Several for one node make up its history.
        self.node_metrics: list[Manifest] = []
        # Pods and workloads, in the order of the input.
        self.pod_sources: list[Manifest] = []
        # By key: the cluster's quotas that others in the input take the place of.
        self.replaced_quotas: dict[str, Quota] = {}
        self._uids: set[str] = set()
        self._redefined: list[str] = []
        for manifest in manifests:
            self._index_manifest(manifest, namespace)
        self.releases = list(find_releases(self.manifests[CONFIG_MAP].values()))
        self.record = find_read_record(self.manifests[CONFIG_MAP].values())
        # When the cluster was read, in seconds since the epoch. None if the input does not say.
        self.read_at: float | None = self.record.read_at
        if self._redefined:
            self.notes.append(
                f"The last definition of an object counts, as for kubectl: {first_few(self._redefined)}."
            )
        self.admission = Admission(
            priority_classes=self._get_bodies(PRIORITY_CLASS),
            runtime_classes=self._get_bodies(RUNTIME_CLASS),
            limit_ranges=self._get_bodies(LIMIT_RANGE),
            storage_classes=self._get_bodies(STORAGE_CLASS),
            tolerate_extended=tolerate_extended,
        )
        # Pods go last, so that a claim in the input comes before one that a pod would make.
        for kind in sorted(KINDS, key=lambda kind: kind is POD):
            for manifest in self.manifests[kind].values():
                self._load_object(kind, manifest)
            if kind.optional and self._is_served(kind):
                self.put(Served(kind.key, readable=not (kind.needed_by and self.was_denied(kind))))
        for manifest in self.manifests[devices.TEMPLATE].values():
            self._load_template(manifest)
        for name in {m.namespace for m in self.pod_sources} - self.get_objects(Namespace).keys():
            self.put(Namespace(name, freeze({"kubernetes.io/metadata.name": name})))

    def get_objects[T](self, cls: type[T]) -> dict[str, T]:
        """Return the objects of type `cls`, by key."""
        return self.objects.setdefault(cls, {})

    @property
    def pods(self) -> dict[str, PodInfo]:
        return self.get_objects(PodInfo)

    @property
    def nodes(self) -> dict[str, NodeInfo]:
        return self.get_objects(NodeInfo)

    def put(self, obj: Object) -> None:
        self.get_objects(type(obj))[obj.key] = obj

    def list_pending_pods(self) -> list[PodInfo]:
        return [p for p in self.pods.values() if not (p.node_name or p.finished or p.terminating)]

    def list_new_pods(self) -> list[PodInfo]:
        """Return the Pending pods that no API server has stored."""
        stored = {key for key, manifest in self.manifests[POD].items() if manifest.stored}
        return [pod for pod in self.list_pending_pods() if pod.key not in stored]

    def add_claims(self, claims: Iterable[Claim]) -> None:
        """Add claims that a controller creates for a pod. An existing claim is left unchanged."""
        for claim in claims:
            if claim.key not in self.get_objects(Claim):
                self.put(claim)
                self.new_claims.append(claim.key)

    def was_denied(self, kind: Kind) -> bool:
        """Whether the reader lacked permission to list `kind`. Only on-demand kinds record this."""
        return self._get_unlisted_reason(kind) == DENIED

    def add_note_once(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)

    def list_workloads(self) -> list[Manifest]:
        """Return the workloads to expand: those that come from files and have a pod template."""
        found = [
            manifest
            for manifest in self.pod_sources
            if manifest.kind is not POD
            and manifest.source != LIVE
            and self._is_current(manifest)
            and manifest.get_field("spec", "template")
        ]
        # A Deployment makes the pods of its ReplicaSets itself.
        deployments = {manifest.key for manifest in found if manifest.kind is DEPLOYMENT}
        return [manifest for manifest in found if get_owning_deployment(manifest) not in deployments]

    @contextmanager
    def open_workload(self, manifest: Manifest) -> Iterator[Workload]:
        """Yield the manifest's Workload. An error in the block is reported against `manifest`."""
        body = validate_body(manifest)
        with manifest.wrap_errors():
            yield Workload(manifest.kind, body, self.admission)

    def make_replacement(self, pod: PodInfo) -> PodInfo:
        """Return `pod` as its controller would recreate it."""
        manifest = self.manifests[POD].get(pod.key)
        annotations = pod.annotations
        # A bound pod's model keeps no annotations, so they come from its manifest.
        if manifest is not None and isinstance(
            written := manifest.get_field("metadata", "annotations"), dict
        ):
            annotations = freeze({str(key): str(value) for key, value in written.items()})
        # Nor does it keep the requests that devices could back.
        could_be_backed = pod.resources.has_extended or (pod.devices and pod.devices.extended_claim)
        if manifest is not None and could_be_backed and self.get_objects(DeviceClass):
            body = validate_body(manifest)
            self.admission.admit_pod(body, stored=manifest.stored)
            body["spec"].pop("nodeName", None)
            body.get("status", {}).pop("extendedResourceClaimStatus", None)
            new = parse_pod(body)
            needs = new.devices and replace(new.devices, claims=pod.devices.claims if pod.devices else ())
            pod = replace(pod, resources=new.resources, devices=needs)
        return replace(
            pod,
            node_name="",
            nominated_node="",
            annotations=annotations,
            phase="Pending",
            start_time=math.inf,
            terminating=False,
        )

    def _index_manifest(self, manifest: Manifest, namespace: str) -> None:
        manifest.namespace = (manifest.namespace or namespace) if manifest.kind.namespaced else ""
        if manifest.kind is NODE_METRICS:
            self.node_metrics.append(manifest)
            return
        known = self.manifests[manifest.kind]
        earlier = known.get(manifest.key)
        if (
            earlier
            and manifest.kind is devices.CLAIM
            and (allocated := _select_allocated_claim(earlier, manifest))
        ):
            known[manifest.key] = allocated
            self.add_note_once(f"{manifest.title} is allocated, so it keeps its spec and its devices.")
            return
        if earlier and manifest.kind is ELASTIC_QUOTA and (earlier.stored or manifest.stored):
            with suppress(ValueError):
                quota = _decode_object(ELASTIC_QUOTA, earlier if earlier.stored else manifest)
                assert isinstance(quota, Quota)
                self.replaced_quotas.setdefault(manifest.key, quota)
        if earlier and not earlier.stored:
            if manifest.stored or manifest.data == earlier.data:
                return
            if manifest.kind not in (CONFIG_MAP, CRD, LEASE):
                sources = " and ".join(dict.fromkeys((earlier.source, manifest.source)))
                self._redefined.append(f"{manifest.title} is defined twice in {sources}")
        known[manifest.key] = manifest
        if manifest.kind is POD or manifest.kind in WORKLOADS:
            self.pod_sources.append(manifest)

    def _is_served(self, kind: Kind) -> bool:
        # A cluster has an add-on's kind only if the input shows it.
        if kind.needed_by and kind.resource not in self.manifests[CRD]:
            return bool(self.get_objects(kind.model))
        return self._get_unlisted_reason(kind) != NOT_SERVED or bool(self.get_objects(kind.model))

    def _get_unlisted_reason(self, kind: Kind) -> object:
        definition = self.manifests[CRD].get(kind.resource)
        return definition and definition.get_field("metadata", "annotations", UNLISTED)

    def _is_current(self, manifest: Manifest) -> bool:
        return self.manifests[manifest.kind][manifest.key] is manifest

    def _get_bodies(self, kind: Resource) -> list[Body]:
        return [validate_body(manifest) for manifest in self.manifests[kind].values()]

    def _check_manifest(self, manifest: Manifest) -> Body | None:
        """Return the validated body, or None if `manifest` is decoded without validation."""
        if isinstance(manifest.data, Raw):
            return None
        try:
            return validate_body(manifest)
        except ConfigError as error:
            # The API server admits some objects that fail validation. One must not invalidate a snapshot.
            is_lenient = manifest.kind.group == devices.CLAIM.group or manifest.kind is ELASTIC_QUOTA
            if not (manifest.stored and is_lenient):
                raise
            self.notes.append(str(error))
            return None

    def _load_object(self, kind: Kind, manifest: Manifest) -> None:
        body = self._check_manifest(manifest)
        try:
            obj = (
                _decode_object(kind, manifest)
                if body is None
                else kind.parse(self._admit_object(manifest, body))
            )
        except ValueError as error:
            self._skip_manifest(manifest, error)
            return
        if body and kind in devices.KINDS and kind is not devices.SLICE:
            self._note_selectors(manifest, body)
        if isinstance(obj, PodInfo):
            # A pod that was copied by hand may have kept its UID.
            obj = replace(obj, uid=obj.key) if obj.uid in self._uids else obj
            self._uids.add(obj.uid)
        elif isinstance(obj, Quota) and (manifest.stored or obj.key in self.replaced_quotas):
            # Age decides between two in one namespace. An edit keeps its own, and a new one is the youngest.
            created = self.replaced_quotas.get(obj.key, obj).created
            obj = replace(obj, created=min(created, sys.float_info.max))
        self.put(obj)

    def _load_template(self, manifest: Manifest) -> None:
        body = self._check_manifest(manifest)
        try:
            template = msgspec.json.decode(_encode_json(body or manifest.data), type=_WireTemplate)
            self.claim_templates[manifest.key] = parse_spec(bytes(template.spec.spec))
        except ValueError as error:
            self._skip_manifest(manifest, str(error).replace("`$.spec.devices", "`$.spec.spec.devices"))
            return
        if body:
            self._note_selectors(manifest, body)

    def _skip_manifest(self, manifest: Manifest, problem: object) -> None:
        if not manifest.stored:
            raise manifest.make_error(problem) from None
        # The scheduler, too, passes over what it cannot read.
        self.notes.append(f"{manifest.title} cannot be read, and is left out: {problem}")

    def _note_selectors(self, manifest: Manifest, body: Body) -> None:
        """Add a note, not an error: an API server may support a CEL function that Berth lacks."""
        if not manifest.stored:
            self.notes += (
                str(manifest.make_error(each)) for each in find_invalid_selectors(body.get("spec"))
            )

    def _admit_object(self, manifest: Manifest, body: Body) -> Body:
        uid = body["metadata"].setdefault("uid", manifest.key)
        default_object(manifest.kind, body)
        if manifest.kind is POD:
            self.admission.admit_pod(body, stored=manifest.stored)
            if not manifest.stored:
                self.add_claims(make_ephemeral_claims(body, uid, self.admission))
        elif manifest.kind is CLAIM and not manifest.stored:
            self.admission.admit_claim(body, "spec")
            self.new_claims.append(manifest.key)
        elif manifest.kind in WORKLOADS and not manifest.stored and not get_nested(body, "spec", "template"):
            self.notes.append(f"{manifest.title} has no spec.template, so it makes no pods.")
        return body


def get_owning_deployment(manifest: Manifest) -> str | None:
    """Return the key of the Deployment that owns a ReplicaSet, or None."""
    owners = manifest.get_field("metadata", "ownerReferences") if manifest.kind is REPLICA_SET else None
    if isinstance(owners, list):
        for owner in owners:
            if get_nested(owner, "kind") == DEPLOYMENT.name:
                return f"{manifest.namespace}/{get_nested(owner, 'name')}"
    return None


def _select_allocated_claim(*versions: Manifest) -> Manifest | None:
    """Return the cluster's ResourceClaim if applying the file's would leave it unchanged."""
    stored, applied = sorted(versions, key=lambda each: not each.stored)
    if not stored.stored or applied.stored or applied.get_field("status"):
        return None
    try:
        claim = _decode_object(devices.CLAIM, stored)
    except ValueError:
        return None
    return stored if isinstance(claim, ResourceClaim) and claim.allocation else None


def _encode_json(data: Raw | Body) -> Raw | bytes:
    try:
        return data if isinstance(data, Raw) else msgspec.json.encode(data)
    except TypeError:
        raise ValueError("a key is not a string; put quotes around keys such as on and no") from None


def _decode_object(kind: Kind, manifest: Manifest) -> Object:
    wire = msgspec.json.decode(_encode_json(manifest.data), type=kind.wire)
    wire.metadata.namespace = manifest.namespace
    return kind.convert(wire)
