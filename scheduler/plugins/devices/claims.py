"""ResourceClaims, and what they have been allocated."""

from msgspec import field

from scheduler.model.meta import Meta, controller_of
from scheduler.model.quantity import Quantity, parse_nanos
from scheduler.model.selectors import NodeTerm, WireNodeSelector, node_terms
from scheduler.model.values import EMPTY, FrozenMap, Key, Value, Wire
from scheduler.plugins.devices.requests import ClaimSpec, parse_spec
from scheduler.plugins.devices.slices import DeviceId
from scheduler.plugins.devices.wire import WireWithSpec

FINALIZER = "resource.kubernetes.io/delete-protection"
# The API's limit on reservedFor.
MAX_CONSUMERS = 256


class _WireMeta(Meta):
    finalizers: list[str] | None = None


class _WireDeviceRef(Wire):
    driver: str
    pool: str
    device: str
    share_id: str | None = field(default=None, name="shareID")


class _WireResult(_WireDeviceRef):
    request: str = ""
    admin_access: bool | None = None
    consumed_capacity: dict[str, Quantity] | None = None
    binding_conditions: list[str] | None = None
    binding_failure_conditions: list[str] | None = None


class _WireResults(Wire):
    results: list[_WireResult] | None = None


class WireAllocation(Wire):
    devices: _WireResults | None = None
    node_selector: WireNodeSelector | None = None


class _WireCondition(Wire):
    type: str = ""
    status: str = ""


class _WireDeviceStatus(_WireDeviceRef):
    conditions: list[_WireCondition] | None = None


class Consumer(Key, frozen=True, rename="camel", omit_defaults=True):
    """An entry of reservedFor."""

    resource: str
    name: str
    uid: str
    api_group: str = ""


class _WireStatus(Wire):
    allocation: WireAllocation | None = None
    reserved_for: tuple[Consumer, ...] | None = None
    devices: list[_WireDeviceStatus] | None = None


class WireClaim(WireWithSpec):
    metadata: _WireMeta
    status: _WireStatus | None = None


class Result(Value, frozen=True):
    """One device of an allocation."""

    device: DeviceId
    admin: bool = False
    # Empty unless the device is shared. Then `consumed` is this share's capacity, in billionths.
    share: str = ""
    consumed: FrozenMap[int] = EMPTY
    binding_conditions: tuple[str, ...] = ()
    failure_conditions: tuple[str, ...] = ()
    # Only reports read it.
    request: str = ""


class Allocation(Value, frozen=True):
    results: tuple[Result, ...]
    # None if it is available on every node.
    terms: tuple[NodeTerm, ...] | None

    def is_same(self, other: Allocation) -> bool:
        """Not by equality, since an API server drops the fields of features that it has off."""
        devices = [result.device for result in self.results]
        return self.terms == other.terms and devices == [result.device for result in other.results]


class Claim(Value, frozen=True, kw_only=True):
    key: str
    namespace: str
    name: str
    # Both are empty for a claim that Berth has yet to create.
    uid: str = ""
    resource_version: str = ""
    controller_uid: str
    terminating: bool = False
    finalizers: tuple[str, ...] = ()
    spec: ClaimSpec
    allocation: Allocation | None = None
    consumers: tuple[Consumer, ...] = ()
    # The conditions that drivers report as true: each a device, its share, and the condition's type.
    conditions: frozenset[tuple[DeviceId, str, str]] = frozenset()

    def is_reserved_for(self, uid: str) -> bool:
        return any(consumer.uid == uid for consumer in self.consumers)

    def has_failed(self) -> bool:
        return any(
            (result.device, result.share, condition) in self.conditions
            for result in (self.allocation.results if self.allocation else ())
            for condition in result.failure_conditions
        )

    def awaited_conditions(self) -> list[str]:
        return [
            f"{condition} of device {result.device}"
            for result in (self.allocation.results if self.allocation else ())
            for condition in result.binding_conditions
            if (result.device, result.share, condition) not in self.conditions
        ]


def claim_from_wire(wire: WireClaim) -> Claim:
    meta, status = wire.metadata, wire.status or _WireStatus()
    owner = controller_of(bytes(meta.owner_references))
    return Claim(
        key=meta.key,
        namespace=meta.namespace,
        name=meta.name,
        uid=meta.uid or meta.key,
        resource_version=meta.resource_version,
        controller_uid=owner.uid if owner else "",
        terminating=meta.deletion_timestamp is not None,
        finalizers=tuple(meta.finalizers or ()),
        spec=parse_spec(bytes(wire.spec)),
        allocation=allocation_from_wire(status.allocation) if status.allocation is not None else None,
        consumers=status.reserved_for or (),
        conditions=frozenset(
            (_identity(device), device.share_id or "", condition.type)
            for device in status.devices or ()
            for condition in device.conditions or ()
            if condition.status == "True"
        ),
    )


def allocation_from_wire(wire: WireAllocation) -> Allocation:
    results = (wire.devices.results if wire.devices else None) or ()
    return Allocation(tuple(map(_result, results)), node_terms(wire.node_selector))


def _identity(wire: _WireDeviceRef) -> DeviceId:
    return DeviceId(wire.driver, wire.pool, wire.device)


def _result(wire: _WireResult) -> Result:
    consumed = wire.consumed_capacity
    return Result(
        _identity(wire),
        bool(wire.admin_access),
        wire.share_id or "",
        FrozenMap({name: parse_nanos(amount) for name, amount in consumed.items()}) if consumed else EMPTY,
        tuple(wire.binding_conditions or ()),
        tuple(wire.binding_failure_conditions or ()),
        wire.request,
    )
