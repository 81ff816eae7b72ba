"""Nodes."""

import sys
from typing import Any

import msgspec
from msgspec import Raw, field

from scheduler.model.meta import ABSENT, WireObject, parse_annotations, parse_labels
from scheduler.model.quantity import TOO_MUCH, Quantity, parse_amount
from scheduler.model.taints import Taint, parse_taints
from scheduler.model.values import FrozenMap, Labels, Value, Wire, decoder, freeze, interned


class _WireSpec(Wire):
    unschedulable: bool = False
    taints: Raw = ABSENT


class _WireCondition(Wire):
    type: str = ""
    status: str = ""


class _WireImage(Wire):
    names: list[str] | None = None
    size_bytes: int = 0


class _WireStatus(Wire):
    capacity: Raw = ABSENT
    allocatable: Raw = ABSENT
    conditions: list[_WireCondition] | None = None
    images: Raw = ABSENT
    declared_features: Raw = ABSENT


class WireNode(WireObject):
    spec: _WireSpec = field(default_factory=_WireSpec)
    status: _WireStatus = field(default_factory=_WireStatus)


class NodeInfo(Value, frozen=True, kw_only=True):
    """Heartbeats leave it equal. Amounts are millicores for cpu and whole units for the rest."""

    name: str
    uid: str
    labels: Labels
    annotations: Labels
    unschedulable: bool
    taints: tuple[Taint, ...]
    capacity: FrozenMap[int]
    allocatable: FrozenMap[int]
    # Status ("True", "False" or "Unknown") by condition type.
    conditions: Labels
    # Size in bytes by image name.
    images: FrozenMap[int]
    # What its kubelet declares that it can do.
    features: frozenset[str]
    # The Berth whose fence it has. That taint is not among `taints`.
    fence_owner: str = ""

    @property
    def key(self) -> str:
        return self.name


_decode_quantities = decoder(dict[str, Quantity])
_decode_images = decoder(list[_WireImage])
_decode_names = decoder(list[str])


@interned
def _amounts(raw: bytes) -> FrozenMap[int]:
    amounts = {name: parse_amount(name, q) for name, q in (_decode_quantities(raw) or {}).items()}
    return FrozenMap({sys.intern(name): min(a, TOO_MUCH - 1) for name, a in amounts.items() if a > 0})


@interned
def _images(raw: bytes) -> FrozenMap[int]:
    images: list[_WireImage] = _decode_images(raw) or []
    return FrozenMap({sys.intern(name): i.size_bytes for i in reversed(images) for name in i.names or ()})


@interned
def _features(raw: bytes) -> frozenset[str]:
    return frozenset(_decode_names(raw) or ())


def node_from_wire(wire: WireNode) -> NodeInfo:
    meta, status = wire.metadata, wire.status
    taints, fence_owner = parse_taints(bytes(wire.spec.taints))
    return NodeInfo(
        name=sys.intern(meta.name),
        uid=meta.uid,
        labels=parse_labels(bytes(meta.labels)),
        annotations=parse_annotations(bytes(meta.annotations)),
        unschedulable=wire.spec.unschedulable,
        taints=taints,
        fence_owner=fence_owner,
        capacity=_amounts(bytes(status.capacity)),
        allocatable=_amounts(bytes(status.allocatable)),
        conditions=freeze({condition.type: condition.status for condition in status.conditions or ()}),
        images=_images(bytes(status.images)),
        features=_features(bytes(status.declared_features)),
    )


def parse_node(obj: dict[str, Any]) -> NodeInfo:
    return node_from_wire(msgspec.json.decode(msgspec.json.encode(obj), type=WireNode))
