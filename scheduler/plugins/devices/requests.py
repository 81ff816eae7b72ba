"""A ResourceClaim's spec: the devices that it asks for."""

from typing import Annotated

from msgspec import Meta

from scheduler.model.quantity import Quantity, parse_nanos
from scheduler.model.taints import Toleration
from scheduler.model.values import EMPTY, FrozenMap, Key, interned
from scheduler.plugins.devices.wire import (
    Config,
    NotUnderstood,
    Strict,
    WireConfig,
    WireSelector,
    configs,
    expressions,
    strictly,
)

# The API's limit on one claim's allocation.
MAX_DEVICES = 32
# As a count: every device that matches.
ALL = 0


class WireToleration(Strict, omit_defaults=True):
    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""
    toleration_seconds: int | None = None


class _WireCapacity(Strict):
    requests: dict[str, Quantity] | None = None


class _WireChoice(Strict):
    device_class_name: str
    selectors: list[WireSelector] | None = None
    allocation_mode: str = ""
    count: Annotated[int, Meta(ge=0, le=2**63 - 1)] = 0
    tolerations: list[WireToleration] | None = None
    capacity: _WireCapacity | None = None


class _WireExact(_WireChoice):
    admin_access: bool | None = None


class _WireSubrequest(_WireChoice, kw_only=True):
    name: str


class _WireRequest(Strict):
    name: str
    exactly: _WireExact | None = None
    first_available: list[_WireSubrequest] | None = None


class _WireConstraint(Strict):
    requests: list[str] | None = None
    match_attribute: str | None = None
    distinct_attribute: str | None = None


class _WireDevices(Strict):
    requests: list[_WireRequest] | None = None
    constraints: list[_WireConstraint] | None = None
    config: list[WireConfig] | None = None


class _WireSpec(Strict):
    devices: _WireDevices | None = None


class DeviceCriteria(Key, frozen=True):
    """All that decides whether one device suits a request, whatever is in use."""

    device_class: str
    selectors: tuple[str, ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    # In billionths.
    capacity: FrozenMap[int] = EMPTY


class Constraint(Key, frozen=True):
    # Its place in the claim, which tells it from another on the same attribute.
    index: int
    attribute: str
    # The devices' values must all differ, rather than all be equal.
    distinct: bool


class Choice(Key, frozen=True):
    """An `exactly`, or one of a `firstAvailable`."""

    # "request" or "request/subrequest".
    name: str
    criteria: DeviceCriteria
    count: int
    admin: bool = False
    constraints: tuple[Constraint, ...] = ()
    # For each toleration. They do not bear on allocation, but its results repeat them.
    toleration_seconds: tuple[int | None, ...] = ()

    @property
    def own_name(self) -> str:
        return self.name.rpartition("/")[2]


class Requests(Key, frozen=True):
    """All that the search reads of a claim: each request's choices, in order of preference."""

    each: tuple[tuple[Choice, ...], ...] = ()

    @property
    def choices(self) -> list[Choice]:
        return [choice for choices in self.each for choice in choices]


class ClaimSpec(Key, frozen=True):
    requests: Requests = Requests()
    config: tuple[Config, ...] = ()
    # Why Berth cannot allocate it. It completes a sentence about the claim.
    problem: str = ""


@interned
def parse_spec(raw: bytes) -> ClaimSpec:
    """Raises ValueError if it is malformed."""
    try:
        devices = strictly(raw, _WireSpec).devices or _WireDevices()
        constraints = devices.constraints or []
        each = tuple(_choices(request, constraints) for request in devices.requests or ())
    except NotUnderstood as error:
        return ClaimSpec(problem=str(error))
    return ClaimSpec(Requests(each), configs(devices.config))


def covers(names: tuple[str, ...] | list[str] | None, choice: str) -> bool:
    """Whether the `requests` of a constraint or a configuration include this choice."""
    return not names or choice in names or choice.partition("/")[0] in names


def _choices(wire: _WireRequest, constraints: list[_WireConstraint]) -> tuple[Choice, ...]:
    if (wire.exactly is None) == (not wire.first_available):
        raise ValueError(f"request {wire.name} needs exactly one of exactly and firstAvailable")
    if wire.exactly is not None:
        return (_choice(wire.name, wire.exactly, constraints),)
    return tuple(_choice(f"{wire.name}/{sub.name}", sub, constraints) for sub in wire.first_available or ())


def _choice(name: str, wire: _WireChoice, constraints: list[_WireConstraint]) -> Choice:
    if wire.allocation_mode not in ("", "ExactCount", "All"):
        raise NotUnderstood(f"has the allocationMode {wire.allocation_mode}, which Berth does not understand")
    tolerations = wire.tolerations or ()
    for toleration in tolerations:
        if toleration.operator not in ("", "Equal", "Exists"):
            raise NotUnderstood(f"has the operator {toleration.operator}, which Berth does not understand")
    capacity = (wire.capacity.requests if wire.capacity else None) or {}
    criteria = DeviceCriteria(
        wire.device_class_name,
        expressions(wire.selectors),
        tuple(Toleration(each.key, each.operator, each.value, each.effect) for each in tolerations),
        FrozenMap({key: parse_nanos(amount) for key, amount in capacity.items()}),
    )
    return Choice(
        name,
        criteria,
        ALL if wire.allocation_mode == "All" else wire.count or 1,
        isinstance(wire, _WireExact) and bool(wire.admin_access),
        tuple(_constraint(i, each) for i, each in enumerate(constraints) if covers(each.requests, name)),
        tuple(each.toleration_seconds for each in tolerations),
    )


def _constraint(index: int, wire: _WireConstraint) -> Constraint:
    attribute = wire.match_attribute or wire.distinct_attribute
    if not attribute or (wire.match_attribute and wire.distinct_attribute):
        raise ValueError(f"constraint {index} needs exactly one of matchAttribute and distinctAttribute")
    return Constraint(index, attribute, not wire.match_attribute)
