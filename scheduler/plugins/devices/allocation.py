"""From the devices that a search picked to a claim's `status.allocation`."""

import uuid
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw

from scheduler.model.async_writes import Now
from scheduler.model.quantity import NANO
from scheduler.model.selectors import NODE_NAME_FIELD, NodeTerm, Requirement
from scheduler.plugins.devices.claims import Allocation, Claim, WireAllocation, allocation_from_wire
from scheduler.plugins.devices.classes import DeviceClass
from scheduler.plugins.devices.requests import WireToleration, covers
from scheduler.plugins.devices.search import Pick
from scheduler.plugins.devices.wire import Config


class Promise(NamedTuple):
    """An allocation that is not written yet."""

    allocation: Allocation
    body: dict[str, Any]


def promise_for(
    claim: Claim, picks: Sequence[Pick], node: str, classes: Mapping[str, DeviceClass]
) -> Promise:
    devices: dict[str, Any] = {"results": [_result(claim, i, pick) for i, pick in enumerate(picks)]}
    body: dict[str, Any] = {"devices": devices}
    if term := _node_term(picks, node):
        body["nodeSelector"] = {"nodeSelectorTerms": [term]}
    allocation = allocation_from_wire(msgspec.convert(body, WireAllocation))
    if config := _config(claim, picks, classes):
        devices["config"] = config
    return Promise(allocation, body | {"allocationTimestamp": Now()})


def _result(claim: Claim, index: int, pick: Pick) -> dict[str, Any]:
    choice, device = pick.choice, pick.device
    driver, pool, name = device.id
    tolerations = zip(choice.criteria.tolerations, choice.toleration_seconds, strict=True)
    optional = {
        "adminAccess": choice.admin,
        # Without them, the pod would be evicted for a taint that it tolerates.
        "tolerations": [WireToleration(t.key, t.operator, t.value, t.effect, s) for t, s in tolerations],
        "bindingConditions": device.binding_conditions,
        "bindingFailureConditions": device.failure_conditions,
    }
    if pick.share is not None:
        seed = f"{claim.key} {claim.uid} {claim.resource_version} {index}"
        optional["shareID"] = str(uuid.uuid5(uuid.NAMESPACE_URL, seed))
        optional["consumedCapacity"] = {name: _quantity(nanos) for name, nanos in pick.share.items()}
    result = {"request": choice.name, "driver": driver, "pool": pool, "device": name}
    return result | {key: value for key, value in optional.items() if value}


def _quantity(nanos: int) -> str:
    for power in range(6, 0, -1):
        if nanos and not nanos % (1024**power * NANO):
            return f"{nanos // (1024**power * NANO)}{'KMGTPE'[power - 1]}i"
    return f"{nanos}n" if nanos % NANO else str(nanos // NANO)


def _node_term(picks: Sequence[Pick], node: str) -> dict[str, Any]:
    """Empty if the devices are available on every node."""
    reaches = [pick.device.reach for pick in picks]
    terms = [reach for reach in reaches if isinstance(reach, NodeTerm)]
    if len(terms) < len(reaches) or any(pick.device.binds_to_node for pick in picks):
        return {"matchFields": [{"key": NODE_NAME_FIELD, "operator": "In", "values": [node]}]}
    parts = {
        "matchExpressions": _requirements(each for term in terms for each in term.labels.requirements),
        "matchFields": _requirements(each for term in terms for each in term.names),
    }
    return {key: value for key, value in parts.items() if value}


def _requirements(requirements: Iterable[Requirement]) -> list[dict[str, Any]]:
    distinct = sorted({(each.key, each.operator, *sorted(each.values)) for each in requirements})
    return [{"key": key, "operator": operator, "values": values} for key, operator, *values in distinct]


def _config(claim: Claim, picks: Sequence[Pick], classes: Mapping[str, DeviceClass]) -> list[dict[str, Any]]:
    """The classes' first, so that the claim's own overrides it."""
    class_of = {pick.choice.name: pick.choice.criteria.device_class for pick in picks}
    entries = [
        _entry("FromClass", config, [request for request, its in class_of.items() if its == name])
        for name in dict.fromkeys(class_of.values())
        for config in classes[name].config
    ]
    return entries + [
        _entry("FromClaim", config, config.requests)
        for config in claim.spec.config
        if not config.requests or any(covers(config.requests, request) for request in class_of)
    ]


def _entry(source: str, config: Config, requests: Sequence[str]) -> dict[str, Any]:
    opaque = {"driver": config.driver, "parameters": Raw(config.parameters)}
    return {"source": source, "requests": requests, "opaque": opaque}
