"""What a pod asks of Dynamic Resource Allocation."""

from collections.abc import Iterable
from functools import lru_cache

from msgspec.structs import replace

from scheduler.model.quantity import Quantity, parse_amount
from scheduler.model.resources import Resources, is_extended
from scheduler.model.values import FrozenMap, Key, Wire, decoder

# Followed by a class's name, it is a resource that stands for the devices of that class.
CLASS_PREFIX = "deviceclass.resource.kubernetes.io/"
# After a class's name, it is what a quota calls those devices.
QUOTA_SUFFIX = ".deviceclass.resource.k8s.io/devices"


class WireClaimRef(Wire):
    name: str = ""
    resource_claim_name: str | None = None
    resource_claim_template_name: str | None = None


class _WireMapping(Wire):
    resource_name: str = ""


class WireExtendedStatus(Wire):
    resource_claim_name: str = ""
    request_mappings: list[_WireMapping] | None = None


class _WireResources(Wire):
    requests: dict[str, Quantity] | None = None


class ClaimRef(Key, frozen=True):
    name: str
    # The ResourceClaim. For a template it is empty until the claim controller has made one.
    claim: str
    template: str


class ContainerRequest(Key, frozen=True):
    """An extended resource that one container requests."""

    container: str
    resource: str
    count: int
    # Its name in the claim, should devices back it.
    request: str


class DeviceNeeds(Key, frozen=True):
    claims: tuple[ClaimRef, ...]
    # Kept only until the pod has a node.
    extended: tuple[ContainerRequest, ...]
    # The claim that backs those, as the pod's status names it.
    extended_claim: str
    # The profile fills in the rest for each attempt.
    # The extended resources that devices can back, on nodes that do not offer them.
    supplied: frozenset[str] = frozenset()
    # Whether devices count as free once the pods that hold them are preempted.
    from_victims: bool = False


_decode_resources = decoder(_WireResources)


def device_needs(
    specs: list[WireClaimRef] | None,
    statuses: list[WireClaimRef] | None,
    containers: Iterable[tuple[str, bytes]],
    backed: WireExtendedStatus | None,
) -> DeviceNeeds | None:
    """`containers` has each one's name and the JSON of its resources, init containers first."""
    claims = _claim_refs(specs or [], statuses or [])
    extended = tuple(
        request
        for index, (name, raw) in enumerate(containers)
        for request in (_cached_requests if len(raw) < 1024 else _requests)(index, name, raw)
    )
    if not (claims or extended or backed):
        return None
    return DeviceNeeds(claims, extended, backed.resource_claim_name if backed else "")


def _claim_refs(specs: list[WireClaimRef], statuses: list[WireClaimRef]) -> tuple[ClaimRef, ...]:
    made = {status.name: status.resource_claim_name for status in statuses}
    refs = []
    for spec in specs:
        template = spec.resource_claim_template_name or ""
        claim = made.get(spec.name) if template else spec.resource_claim_name
        # A status that names no claim says that none is needed.
        if claim or not template or spec.name not in made:
            refs.append(ClaimRef(spec.name, claim or "", template))
    return tuple(refs)


def without_backed(resources: Resources, status: WireExtendedStatus) -> Resources:
    """What a bound pod takes from devices, it does not take from its node's allocatable."""
    backed = {mapping.resource_name for mapping in status.request_mappings or ()}
    kept = {name: amount for name, amount in resources.requests.items() if name not in backed}
    return replace(resources, requests=FrozenMap(kept))


def _may_be_backed(resource: str) -> bool:
    return is_extended(resource) or resource.startswith(CLASS_PREFIX)


def _requests(index: int, container: str, raw: bytes) -> tuple[ContainerRequest, ...]:
    wire: _WireResources | None = _decode_resources(raw)
    requests = (wire.requests if wire else None) or {}
    return tuple(
        ContainerRequest(container, name, count, f"container-{index}-request-{place}")
        for place, name in enumerate(sorted(requests))
        if _may_be_backed(name) and (count := parse_amount(name, requests[name]))
    )


_cached_requests = lru_cache(maxsize=1024)(_requests)
