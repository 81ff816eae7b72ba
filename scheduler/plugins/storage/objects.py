"""Claims, volumes, classes, and what CSI drivers say about nodes."""

import sys

from msgspec import Raw, field

from scheduler.model.affinity import BETA_REGION, BETA_ZONE, REGION, ZONE
from scheduler.model.meta import ABSENT, WireObject, controller_of, parse_annotations, parse_labels
from scheduler.model.quantity import Quantity, parse_amount
from scheduler.model.selectors import (
    EVERYTHING,
    NOTHING,
    Requirement,
    Selector,
    WireLabelSelector,
    WireNodeSelector,
    label_selector,
    node_terms,
)
from scheduler.model.values import FrozenMap, Labels, Value, Wire, decoder, interned
from scheduler.model.volumes import MIGRATED, ZONE_KEYS, WireVolumeSource, disks_of

SELECTED_NODE = "volume.kubernetes.io/selected-node"
NO_PROVISIONER = ("", "kubernetes.io/no-provisioner")
BETA_CLASS = "volume.beta.kubernetes.io/storage-class"
_MIGRATED_PLUGINS = "storage.alpha.kubernetes.io/migrated-plugins"

# Nodes that match any of the selectors.
Reach = tuple[Selector, ...]
ANYWHERE: Reach = (EVERYTHING,)


class Claim(Value, frozen=True, kw_only=True):
    key: str
    uid: str
    resource_version: str
    controller_uid: str
    storage_class: str
    size: int
    access_modes: tuple[str, ...]
    volume_mode: str
    attributes_class: str
    selector: Selector
    volume_name: str
    # The PV controller has finished binding it.
    bound: bool
    selected_node: str
    lost: bool
    terminating: bool

    @property
    def name(self) -> str:
        return self.key.partition("/")[2]


class Volume(Value, frozen=True, kw_only=True):
    key: str
    resource_version: str
    labels: Labels
    storage_class: str
    size: int
    access_modes: tuple[str, ...]
    volume_mode: str
    attributes_class: str
    reach: Reach
    # Empty unless a CSI driver serves it.
    driver: str
    handle: str
    in_tree: bool
    # For an in-tree disk with zones: its plugin, and its reach on nodes where CSI has taken that over.
    migration: tuple[str, Reach] | None
    claim_key: str
    claim_uid: str
    available: bool
    terminating: bool

    def is_meant_for(self, claim: Claim) -> bool:
        return self.claim_key == claim.key and self.claim_uid in ("", claim.uid)

    def reaches(self, node_labels: Labels, csi_node: CSINode | None) -> bool:
        reach = self.reach
        if self.migration and csi_node and self.migration[0] in csi_node.migrated:
            reach = self.migration[1]
        return any(selector.matches(node_labels) for selector in reach)


class StorageClass(Value, frozen=True):
    key: str
    provisioner: str
    waits_for_consumer: bool
    reach: Reach


class CSINode(Value, frozen=True):
    key: str
    # The most volumes that can be attached, by driver.
    limits: FrozenMap[int]
    # The in-tree plugins whose volumes a CSI driver serves there.
    migrated: tuple[str, ...]
    # Those that are installed, with a limit or without.
    drivers: frozenset[str]


class CSIDriver(Value, frozen=True):
    key: str
    reports_capacity: bool
    # Pods with its volumes may go only to nodes whose CSINode lists it.
    must_be_installed: bool


class StorageCapacity(Value, frozen=True):
    key: str
    storage_class: str
    nodes: Selector
    # -1 if unknown.
    largest_volume: int


class Attachment(Value, frozen=True):
    key: str
    node: str
    driver: str
    volume_name: str


class _WirePhase(Wire):
    phase: str = ""


class _WireRequests(Wire):
    requests: dict[str, Quantity] | None = None


class _WireClaimSpec(Wire):
    access_modes: list[str] | None = None
    resources: _WireRequests = field(default_factory=_WireRequests)
    selector: WireLabelSelector | None = None
    storage_class_name: str | None = None
    volume_mode: str | None = None
    volume_attributes_class_name: str | None = None
    volume_name: str = ""


class WireClaim(WireObject):
    spec: _WireClaimSpec = field(default_factory=_WireClaimSpec)
    status: _WirePhase = field(default_factory=_WirePhase)


class _WireReference(Wire):
    namespace: str = ""
    name: str = ""
    uid: str = ""


class _WireCSISource(Wire):
    driver: str = ""
    volume_handle: str = ""


class _WireNodeAffinity(Wire):
    required: WireNodeSelector | None = None


class _WireVolumeSpec(WireVolumeSource):
    access_modes: list[str] | None = None
    capacity: dict[str, Quantity] | None = None
    claim_ref: _WireReference | None = None
    csi: _WireCSISource | None = None
    node_affinity: Raw = ABSENT
    storage_class_name: str = ""
    volume_mode: str | None = None
    volume_attributes_class_name: str | None = None


class WireVolume(WireObject):
    spec: _WireVolumeSpec = field(default_factory=_WireVolumeSpec)
    status: _WirePhase = field(default_factory=_WirePhase)


class _WireTopologyLabel(Wire):
    key: str = ""
    values: list[str] | None = None


class _WireTopologyTerm(Wire):
    match_label_expressions: list[_WireTopologyLabel] | None = None


class WireStorageClass(WireObject):
    provisioner: str = ""
    volume_binding_mode: str | None = None
    allowed_topologies: list[_WireTopologyTerm] | None = None


class _WireCount(Wire):
    count: int | None = None


class _WireNodeDriver(Wire):
    name: str = ""
    allocatable: _WireCount | None = None


class _WireCSINodeSpec(Wire):
    drivers: list[_WireNodeDriver] | None = None


class WireCSINode(WireObject):
    spec: _WireCSINodeSpec = field(default_factory=_WireCSINodeSpec)


class _WireCSIDriverSpec(Wire):
    storage_capacity: bool | None = None
    prevent_pod_scheduling_if_missing: bool | None = None


class WireCSIDriver(WireObject):
    spec: _WireCSIDriverSpec = field(default_factory=_WireCSIDriverSpec)


class WireStorageCapacity(WireObject):
    storage_class_name: str = ""
    node_topology: WireLabelSelector | None = None
    capacity: Quantity | None = None
    maximum_volume_size: Quantity | None = None


class _WireAttachmentSource(Wire):
    persistent_volume_name: str | None = None


class _WireAttachmentSpec(Wire):
    attacher: str = ""
    node_name: str = ""
    source: _WireAttachmentSource = field(default_factory=_WireAttachmentSource)


class WireAttachment(WireObject):
    spec: _WireAttachmentSpec = field(default_factory=_WireAttachmentSpec)


_decode_affinity = decoder(_WireNodeAffinity)


@interned
def _reach(raw: bytes) -> Reach:
    affinity: _WireNodeAffinity = _decode_affinity(raw) or _WireNodeAffinity()
    terms = node_terms(affinity.required)
    # A volume's affinity is matched against labels alone; matchFields is passed over.
    return ANYWHERE if terms is None else tuple(term.labels for term in terms)


def _migrated_reach(reach: Reach, labels: Labels, zone_key: str) -> Reach:
    """Upstream's translateTopologyFromInTreeToCSI: zones go by the driver's own label."""
    keys = {requirement.key for selector in reach for requirement in selector.requirements}
    old = next((key for among in (keys, labels) for key in (ZONE, BETA_ZONE) if key in among), ZONE)
    renamed = {old: zone_key} | ({BETA_REGION: REGION} if old == BETA_ZONE else {})
    added = set()
    if old not in keys and old in labels:
        added.add(Requirement(zone_key, "In", frozenset(labels[old].split("__"))))
    return tuple(
        Selector(
            frozenset(added).union(
                Requirement(renamed.get(r.key, r.key), r.operator, r.values) for r in selector.requirements
            )
        )
        for selector in reach
    )


def _size(quantities: dict[str, Quantity] | None) -> int:
    return parse_amount("storage", (quantities or {}).get("storage", 0))


def claim_from_wire(wire: WireClaim) -> Claim:
    meta, spec = wire.metadata, wire.spec
    annotations, owner = (
        parse_annotations(bytes(meta.annotations)),
        controller_of(bytes(meta.owner_references)),
    )
    return Claim(
        key=meta.key,
        uid=meta.uid,
        resource_version=meta.resource_version,
        controller_uid=owner.uid if owner else "",
        storage_class=sys.intern(annotations.get(BETA_CLASS, spec.storage_class_name or "")),
        size=_size(spec.resources.requests),
        access_modes=tuple(map(sys.intern, spec.access_modes or ())),
        volume_mode=sys.intern(spec.volume_mode or "Filesystem"),
        attributes_class=spec.volume_attributes_class_name or "",
        selector=EVERYTHING if spec.selector is None else label_selector(spec.selector),
        volume_name=spec.volume_name,
        bound=bool(spec.volume_name) and "pv.kubernetes.io/bind-completed" in annotations,
        selected_node=annotations.get(SELECTED_NODE, ""),
        lost=wire.status.phase == "Lost",
        terminating=meta.deletion_timestamp is not None,
    )


def volume_from_wire(wire: WireVolume) -> Volume:
    meta, spec, claim = wire.metadata, wire.spec, wire.spec.claim_ref
    driver, handle = (spec.csi.driver, spec.csi.volume_handle) if spec.csi else ("", "")
    labels, reach, migration = parse_labels(bytes(meta.labels)), _reach(bytes(spec.node_affinity)), None
    for disk in disks_of(spec):
        driver, handle = MIGRATED.get(disk.plugin, ""), disk.name
        if disk.plugin in ZONE_KEYS:
            migration = disk.plugin, _migrated_reach(reach, labels, ZONE_KEYS[disk.plugin])
    return Volume(
        key=meta.name,
        resource_version=meta.resource_version,
        labels=labels,
        storage_class=sys.intern(
            parse_annotations(bytes(meta.annotations)).get(BETA_CLASS, spec.storage_class_name)
        ),
        size=_size(spec.capacity),
        access_modes=tuple(map(sys.intern, spec.access_modes or ())),
        volume_mode=sys.intern(spec.volume_mode or "Filesystem"),
        attributes_class=spec.volume_attributes_class_name or "",
        reach=reach,
        migration=migration,
        driver=sys.intern(driver),
        handle=handle,
        in_tree=spec.csi is None,
        claim_key=f"{claim.namespace}/{claim.name}" if claim else "",
        claim_uid=claim.uid if claim else "",
        available=wire.status.phase == "Available",
        terminating=meta.deletion_timestamp is not None,
    )


def class_from_wire(wire: WireStorageClass) -> StorageClass:
    reach = tuple(
        Selector(frozenset(Requirement(label.key, "In", frozenset(label.values or ())) for label in labels))
        if (labels := term.match_label_expressions)
        else NOTHING
        for term in wire.allowed_topologies or ()
    )
    waits = wire.volume_binding_mode == "WaitForFirstConsumer"
    return StorageClass(wire.metadata.name, wire.provisioner, waits, reach or ANYWHERE)


def csi_node_from_wire(wire: WireCSINode) -> CSINode:
    limits = {
        sys.intern(driver.name): driver.allocatable.count
        for driver in wire.spec.drivers or ()
        if driver.allocatable and driver.allocatable.count is not None
    }
    migrated = parse_annotations(bytes(wire.metadata.annotations)).get(_MIGRATED_PLUGINS, "").split(",")
    drivers = frozenset(sys.intern(driver.name) for driver in wire.spec.drivers or ())
    return CSINode(wire.metadata.name, FrozenMap(limits), tuple(map(sys.intern, migrated)), drivers)


def csi_driver_from_wire(wire: WireCSIDriver) -> CSIDriver:
    spec = wire.spec
    return CSIDriver(
        wire.metadata.name, bool(spec.storage_capacity), bool(spec.prevent_pod_scheduling_if_missing)
    )


def capacity_from_wire(wire: WireStorageCapacity) -> StorageCapacity:
    limit = wire.capacity if wire.maximum_volume_size is None else wire.maximum_volume_size
    size = -1 if limit is None else parse_amount("storage", limit)
    return StorageCapacity(
        wire.metadata.key, wire.storage_class_name, label_selector(wire.node_topology), size
    )


def attachment_from_wire(wire: WireAttachment) -> Attachment:
    spec = wire.spec
    return Attachment(
        wire.metadata.name, spec.node_name, spec.attacher, spec.source.persistent_volume_name or ""
    )
