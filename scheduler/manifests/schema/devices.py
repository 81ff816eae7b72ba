"""Schema rules for the device kinds. `checks` merges them into its own tables."""

import re
from collections import Counter
from collections.abc import Callable, Iterable

from scheduler.config.errors import ConfigError, quoted, suggestion
from scheduler.manifests.manifest import Body, get_nested

OVERRIDES = {
    "V1DeviceCapacity": {"value": "quantity"},
    "V1Counter": {"value": "quantity"},
    "V1CapacityRequestPolicy": {"default": "quantity", "validValues": "List[quantity]"},
    "V1CapacityRequestPolicyRange": dict.fromkeys(("min", "max", "step"), "quantity"),
    "V1DeviceRequestAllocationResult": {"consumedCapacity": "Dict[str, quantity]"},
    # Only 1.34 has these two.
    "V1DeviceTaintSelector": {"deviceClassName": "str", "selectors": "List[V1DeviceSelector]"},
}
_MODES: dict[str, tuple[str, ...]] = {"allocationMode": ("ExactCount", "All")}
_EFFECTS = ("NoSchedule", "NoExecute")
CHOICES: dict[str, dict[str, tuple[str, ...]]] = {
    "V1ExactDeviceRequest": _MODES,
    "V1DeviceSubRequest": _MODES,
    "V1DeviceTaint": {"effect": (*_EFFECTS, "None")},
    "V1DeviceToleration": {"effect": _EFFECTS, "operator": ("Equal", "Exists")},
}
REQUIRED = {
    "V1ResourceSlice": ("spec",),
    "V1ResourceSliceSpec": ("driver", "pool"),
    "V1ResourcePool": ("name", "resourceSliceCount"),
    "V1Device": ("name",),
    "V1DeviceCapacity": ("value",),
    "V1DeviceTaint": ("key", "effect"),
    "V1DeviceTaintRule": ("spec",),
    "V1DeviceTaintRuleSpec": ("taint",),
    "V1DeviceSelector": ("cel",),
    "V1CELDeviceSelector": ("expression",),
    "V1ResourceClaimTemplate": ("spec",),
    "V1ResourceClaimTemplateSpec": ("spec",),
    "V1DeviceRequest": ("name",),
    "V1ExactDeviceRequest": ("deviceClassName",),
    "V1DeviceSubRequest": ("name", "deviceClassName"),
    "V1PodResourceClaim": ("name",),
}
_REACHES = ("nodeName", "nodeSelector", "allNodes")
_NAME = re.compile(r"[A-Za-z0-9]([-A-Za-z0-9.]*[A-Za-z0-9])?")


def _require_one_of(*fields: str) -> Callable[[Body, str], None]:
    def check(body: Body, path: str) -> None:
        if sum(bool(body.get(field)) for field in fields) != 1:
            raise ConfigError(path, f"needs exactly one of {', '.join(fields)}")

    return check


def _check_names(body: Body, path: str, *fields: str) -> None:
    """An invalid character in a name would silently match nothing."""
    for field in fields:
        if (name := body.get(field)) and not _NAME.fullmatch(name):
            raise ConfigError(f"{path}.{field}", f"{quoted(name)} is not a name")


def _check_unique_names(items: Iterable[Body], path: str) -> None:
    for name, number in Counter(item["name"] for item in items).items():
        if number > 1:
            raise ConfigError(path, f"the name {quoted(name)} is used twice")


def _check_name_exists(name: str, names: list[str], what: str, path: str) -> None:
    if name not in names:
        raise ConfigError(path, f"{quoted(name)} is not in {what}; {suggestion(name, names)}")


def _check_slice(spec: Body, path: str) -> None:
    _require_one_of(*_REACHES, "perDeviceNodeSelection")(spec, path)
    _check_names(spec, path, "driver", "nodeName")
    if spec["pool"]["resourceSliceCount"] < 1:
        raise ConfigError(f"{path}.pool.resourceSliceCount", "must be at least 1")
    _check_unique_names(spec.get("devices", ()), f"{path}.devices")
    if spec.get("perDeviceNodeSelection"):
        for i, device in enumerate(spec.get("devices", ())):
            _require_one_of(*_REACHES)(device, f"{path}.devices[{i}]")


def _check_attribute(attribute: Body, path: str) -> None:
    if len(attribute) != 1:
        raise ConfigError(path, "needs exactly one of int, bool, string, version")


def _check_device_request(choice: Body, path: str) -> None:
    """The API server treats a count of 0 as unset."""
    _check_names(choice, path, "deviceClassName")
    if choice.get("count", 0) < 0:
        raise ConfigError(f"{path}.count", "must be at least 1")
    if choice.get("count") and choice.get("allocationMode") == "All":
        raise ConfigError(f"{path}.count", "must be left out when the allocationMode is All")


def _check_request(request: Body, path: str) -> None:
    _require_one_of("exactly", "firstAvailable")(request, path)
    _check_unique_names(request.get("firstAvailable", ()), f"{path}.firstAvailable")


def _check_constraint(constraint: Body, path: str) -> None:
    _require_one_of("matchAttribute", "distinctAttribute")(constraint, path)
    for field in ("matchAttribute", "distinctAttribute"):
        if (name := constraint.get(field)) and "/" not in name:
            raise ConfigError(f"{path}.{field}", f"{quoted(name)} needs its domain, as in example.com/model")


def _check_claim(devices: Body, path: str) -> None:
    """A constraint on a misspelt request would silently have no effect."""
    requests = devices.get("requests", ())
    _check_unique_names(requests, f"{path}.requests")
    names = [each["name"] for each in requests]
    names += [f"{each['name']}/{sub['name']}" for each in requests for sub in each.get("firstAvailable", ())]
    for part in ("constraints", "config"):
        for i, entry in enumerate(devices.get(part, ())):
            for name in entry.get("requests", ()):
                _check_name_exists(name, names, "the claim's requests", f"{path}.{part}[{i}].requests")


def _check_claim_reference(reference: Body, path: str) -> None:
    fields = "resourceClaimName", "resourceClaimTemplateName"
    _require_one_of(*fields)(reference, path)
    _check_names(reference, path, *fields)


def _check_pod(spec: Body, path: str) -> None:
    """A container that names a claim which the pod lacks would silently get no device."""
    _check_unique_names(spec.get("resourceClaims", ()), f"{path}.resourceClaims")
    names = [each["name"] for each in spec.get("resourceClaims", ())]
    for part in ("initContainers", "containers"):
        for i, container in enumerate(spec.get(part, ())):
            for use in get_nested(container, "resources", "claims") or ():
                where = f"{path}.{part}[{i}].resources.claims"
                _check_name_exists(use.get("name", ""), names, "the pod's resourceClaims", where)


RULES: dict[str, Callable[[Body, str], None]] = {
    "V1ResourceSliceSpec": _check_slice,
    "V1DeviceAttribute": _check_attribute,
    "V1DeviceClaim": _check_claim,
    "V1DeviceRequest": _check_request,
    "V1ExactDeviceRequest": _check_device_request,
    "V1DeviceSubRequest": _check_device_request,
    "V1DeviceConstraint": _check_constraint,
    "V1PodResourceClaim": _check_claim_reference,
    "V1PodSpec": _check_pod,
}
