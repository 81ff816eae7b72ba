"""ResourceSlices: the devices that drivers publish."""

import sys
from typing import NamedTuple, override

import msgspec
from msgspec import field

from scheduler.model.quantity import Quantity, parse_nanos
from scheduler.model.selectors import EVERYTHING, NOTHING, NodeTerm, WireNodeSelector, node_terms
from scheduler.model.taints import BLOCKING, Taint
from scheduler.model.values import EMPTY, FrozenMap, Key, Value, Wire
from scheduler.plugins.devices.wire import NotUnderstood, Strict, WireWithSpec, strictly

# The type's name and the value, since 1, true and "1" must differ.
Attribute = tuple[str, int | bool | str]
# A node's name, or the nodes that a network-attached device reaches.
Reach = str | NodeTerm
ALL_NODES = NodeTerm(EVERYTHING)


class _WireAttribute(Strict):
    number: int | None = field(default=None, name="int")
    flag: bool | None = field(default=None, name="bool")
    string: str | None = None
    version: str | None = None


class _WireRange(Strict):
    min: Quantity = 0
    max: Quantity | None = None
    step: Quantity = 0


class _WirePolicy(Strict):
    default: Quantity | None = None
    valid_values: list[Quantity] | None = None
    valid_range: _WireRange | None = None


class _WireCapacity(Strict):
    value: Quantity
    request_policy: _WirePolicy | None = None


class _WireCounter(Strict):
    value: Quantity


class _WireCounterSet(Strict):
    name: str
    counters: dict[str, _WireCounter] | None = None


class _WireConsumption(Strict):
    counter_set: str
    counters: dict[str, _WireCounter] | None = None


class WireTaint(Strict):
    key: str
    effect: str
    value: str = ""
    time_added: str | None = None


class _WireReach(Wire, kw_only=True):
    node_name: str | None = None
    node_selector: WireNodeSelector | None = None
    all_nodes: bool | None = None


class _LooseDevice(_WireReach):
    name: str


class _WireDevice(_LooseDevice, Strict, forbid_unknown_fields=True):
    attributes: dict[str, _WireAttribute] | None = None
    capacity: dict[str, _WireCapacity] | None = None
    consumes_counters: list[_WireConsumption] | None = None
    taints: list[WireTaint] | None = None
    allow_multiple_allocations: bool | None = None
    binds_to_node: bool | None = None
    binding_conditions: list[str] | None = None
    binding_failure_conditions: list[str] | None = None


class _WirePool(Wire):
    name: str
    generation: int = 0
    resource_slice_count: int = 1


class _WireHead(_WireReach):
    driver: str
    pool: _WirePool


class _LooseSpec(_WireHead):
    devices: list[_LooseDevice] | None = None


class _WireSpec(_WireHead, Strict, forbid_unknown_fields=True):
    devices: list[_WireDevice] | None = None
    per_device_node_selection: bool | None = None
    shared_counters: list[_WireCounterSet] | None = None


class DeviceId(NamedTuple):
    driver: str
    pool: str
    name: str

    @override
    def __str__(self) -> str:
        return "/".join(self)


class Capacity(Key, frozen=True):
    """Amounts are in billionths. The fields after `value` are its request policy."""

    value: int
    default: int | None = None
    valid_values: tuple[int, ...] = ()
    least: int = 0
    most: int | None = None
    step: int = 0

    def share(self, requested: int | None) -> int | None:
        """What a request takes of a shared device. None if the policy allows no such share."""
        if requested is None:
            return self.value if self.default is None else self.default
        if self.valid_values:
            return min((value for value in self.valid_values if value >= requested), default=None)
        amount = max(requested, self.least)
        if self.step:
            amount += -(amount - self.least) % self.step
        return amount if self.most is None or amount <= self.most else None


class Counter(Key, frozen=True):
    """How much of it a pool has, or a device consumes."""

    counter_set: str
    name: str
    amount: int


class Device(Value, frozen=True):
    id: DeviceId
    reach: Reach
    # Both by name as published. A name with no domain is in the driver's.
    attributes: FrozenMap[Attribute] = EMPTY
    capacity: FrozenMap[Capacity] = EMPTY
    consumes: tuple[Counter, ...] = ()
    # Only those that keep requests away.
    taints: tuple[Taint, ...] = ()
    is_shared: bool = False
    binds_to_node: bool = False
    binding_conditions: tuple[str, ...] = ()
    failure_conditions: tuple[str, ...] = ()

    def attribute(self, qualified: str) -> Attribute | None:
        return self.attributes.get(qualified) or self.attributes.get(self.bare(qualified))

    def bare(self, qualified: str) -> str:
        """The name without its domain, if that is the driver's."""
        domain, _, name = qualified.partition("/")
        return name if domain == self.id.driver else qualified


class Slice(Value, frozen=True):
    key: str
    # "driver/pool"
    pool: str
    generation: int
    # How many slices the pool has in this generation.
    count: int
    # None if each device has its own.
    reach: Reach | None
    devices: tuple[Device, ...]
    counters: tuple[Counter, ...] = ()
    # Why Berth cannot use it. Its devices then have only their names.
    problem: str = ""


def slice_from_wire(wire: WireWithSpec) -> Slice:
    spec: _LooseSpec | _WireSpec
    try:
        spec, problem = strictly(bytes(wire.spec), _WireSpec), ""
    except NotUnderstood as error:
        spec, problem = msgspec.json.decode(wire.spec, type=_LooseSpec), f"a ResourceSlice {error}"
    driver, pool, reach = sys.intern(spec.driver), spec.pool, _reach(spec)
    devices = tuple(
        _device(DeviceId(driver, pool.name, sys.intern(each.name)), reach or _reach(each), each)
        for each in spec.devices or ()
    )
    sets = spec.shared_counters if isinstance(spec, _WireSpec) else None
    counters = tuple(counter for each in sets or () for counter in _counters(each.name, each.counters))
    return Slice(
        wire.metadata.name,
        f"{driver}/{pool.name}",
        pool.generation,
        pool.resource_slice_count,
        reach,
        devices,
        counters,
        problem,
    )


def blocking(wires: list[WireTaint] | None) -> tuple[Taint, ...]:
    """The API has it that any other effect, known or not, does nothing."""
    return tuple(Taint(each.key, each.value, each.effect) for each in wires or () if each.effect in BLOCKING)


def _reach(wire: _WireReach) -> Reach | None:
    if wire.node_name:
        return sys.intern(wire.node_name)
    if terms := node_terms(wire.node_selector):
        if len(terms) > 1:
            raise ValueError("spec.nodeSelector must have exactly one term")
        return terms[0]
    return ALL_NODES if wire.all_nodes else None


def _device(identity: DeviceId, reach: Reach | None, wire: _LooseDevice) -> Device:
    reach = reach or NodeTerm(NOTHING)
    if not isinstance(wire, _WireDevice):
        return Device(identity, reach)
    consumed = wire.consumes_counters or ()
    return Device(
        identity,
        reach,
        FrozenMap({sys.intern(name): _attribute(each) for name, each in (wire.attributes or {}).items()}),
        FrozenMap({sys.intern(name): _capacity(each) for name, each in (wire.capacity or {}).items()}),
        tuple(counter for each in consumed for counter in _counters(each.counter_set, each.counters)),
        blocking(wire.taints),
        bool(wire.allow_multiple_allocations),
        bool(wire.binds_to_node),
        tuple(wire.binding_conditions or ()),
        tuple(wire.binding_failure_conditions or ()),
    )


def _attribute(wire: _WireAttribute) -> Attribute:
    if wire.string is not None:
        return "string", sys.intern(wire.string)
    if wire.version is not None:
        return "version", sys.intern(wire.version)
    if wire.number is not None:
        return "int", wire.number
    if wire.flag is None:
        raise ValueError("an attribute needs one of int, bool, string and version")
    return "bool", wire.flag


def _capacity(wire: _WireCapacity) -> Capacity:
    if (policy := wire.request_policy) is None:
        return Capacity(parse_nanos(wire.value))
    within = policy.valid_range or _WireRange()
    return Capacity(
        parse_nanos(wire.value),
        None if policy.default is None else parse_nanos(policy.default),
        tuple(map(parse_nanos, policy.valid_values or ())),
        parse_nanos(within.min),
        None if within.max is None else parse_nanos(within.max),
        parse_nanos(within.step),
    )


def _counters(counter_set: str, wires: dict[str, _WireCounter] | None) -> list[Counter]:
    return [Counter(counter_set, name, parse_nanos(each.value)) for name, each in (wires or {}).items()]
