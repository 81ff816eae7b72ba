"""An ElasticQuota, and what is wrong with it that no other object bears on."""

import math

from msgspec import field

from scheduler.model.meta import WireObject, parse_annotations
from scheduler.model.quantity import Quantity, format_amount, parse_amount, parse_nanos
from scheduler.model.values import FrozenMap, Value, Wire, seconds

WEIGHT = "berth.dev/weight"
_WEIGHTS = 0.001, 1_000_000
_MAX_RESOURCES = 32


class Quota(Value, frozen=True):
    key: str
    namespace: str
    name: str
    uid: str
    created: float
    # No amount in `min` is above that in `max`.
    min: FrozenMap[int]
    max: FrozenMap[int]
    weight: float
    # Each names a field, and says what Berth makes of it.
    problems: tuple[str, ...]


class _WireSpec(Wire):
    min: dict[str, Quantity] | None = None
    max: dict[str, Quantity] | None = None


class WireQuota(WireObject):
    spec: _WireSpec = field(default_factory=_WireSpec)


def quota_from_wire(wire: WireQuota) -> Quota:
    """Raises ValueError for an amount that is no quantity, which the API server would not store."""
    meta, problems = wire.metadata, list[str]()
    least = _amounts("spec.min", wire.spec.min or {}, problems)
    most = _amounts("spec.max", wire.spec.max or {}, problems)
    for resource, amount in least.items():
        if amount > most.get(resource, amount):
            low, high = format_amount(resource, most[resource]), format_amount(resource, amount)
            problems.append(
                f"spec.min has {high} {resource}, above the {low} of spec.max, so it counts as {low}"
            )
            least[resource] = most[resource]
    weight = _weight(parse_annotations(bytes(meta.annotations)).get(WEIGHT, "1"), problems)
    created = seconds(meta.creation_timestamp, math.inf)
    amounts = FrozenMap(least), FrozenMap(most)
    return Quota(meta.key, meta.namespace, meta.name, meta.uid, created, *amounts, weight, tuple(problems))


def _amounts(path: str, quantities: dict[str, Quantity], problems: list[str]) -> dict[str, int]:
    names = sorted(quantities)
    if len(names) > _MAX_RESOURCES:
        problems.append(f"{path} names {len(names)} resources, and only the first {_MAX_RESOURCES} count")
    amounts = {}
    for name in names[:_MAX_RESOURCES]:
        if name.startswith(("requests.", "limits.", "count/")):
            problems.append(f"{path} names {name[:100]!r}, which is ignored: name a resource as a pod does")
            continue
        amounts[name] = parse_amount(name, quantities[name])
        if parse_nanos(quantities[name]) < 0:
            problems.append(f"{path} has a negative amount of {name}, which counts as 0")
    return amounts


def _weight(text: str, problems: list[str]) -> float:
    lowest, highest = _WEIGHTS
    try:
        weight = float(text)
    except ValueError:
        weight = math.nan
    if lowest <= weight <= highest:
        return weight
    problems.append(
        f"annotation {WEIGHT} is {text[:40]!r}, not a number from {lowest} to {highest}, so it is 1"
    )
    return 1.0
