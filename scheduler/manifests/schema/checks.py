"""Validates a manifest against the API's schema, so that a misspelt field or value is reported.

The fields come from the `kubernetes` package's models, or from a custom kind's declaration. Fields that
cannot affect scheduling are omitted.
"""

import difflib
import importlib
import re
from collections.abc import Callable, Iterable
from functools import cache
from types import ModuleType
from typing import Any

from msgspec import Raw

from scheduler.config.errors import ConfigError, quoted, suggestion, unknown_field
from scheduler.manifests.kinds import NODE_METRICS, WORKLOADS
from scheduler.manifests.manifest import Body, Manifest
from scheduler.manifests.schema import devices as device_schema
from scheduler.manifests.schema import quotas as quota_schema
from scheduler.model.kind import Resource, Schema
from scheduler.model.kinds import POD
from scheduler.model.quantity import parse_nanos
from scheduler.model.resources import is_extended
from scheduler.model.selectors import WireRequirement, key_problem, requirement_problem
from scheduler.model.taints import COMPARISONS, comparable
from scheduler.plugins.core.allocation import NATIVE
from scheduler.plugins.quota.kinds import ELASTIC_QUOTA

_QUANTITIES = "Dict[str, quantity]"
# The type of a field that is left out.
_UNREAD = "unread"
# fmt: off
_AMOUNT_FIELDS = frozenset({
    "requests", "limits", "overhead", "capacity", "allocatable", "allocatedResources", "podFixed", "default",
    "defaultRequest", "min", "max", "maxLimitRequestRatio",
})
_OMITTED_FIELDS = frozenset({
    "args", "command", "env", "envFrom", "lifecycle", "livenessProbe", "readinessProbe", "startupProbe",
    "securityContext", "volumeMounts", "volumeDevices", "managedFields", "ephemeralContainers", "dnsConfig",
    "hostAliases", "configMap", "secret", "projected", "downwardAPI", "emptyDir", "hostPath", "strategy",
    "updateStrategy", "podFailurePolicy", "nodeInfo", "state", "lastState", "parameters", "volumeAttributes",
    "imagePullSecrets",
})
# One level of indentation too many puts these into a part that is left out.
_MISPLACED_FIELDS = frozenset({
    "resources", "requests", "limits", "ports", "containers", "initContainers", "volumes", "nodeSelector",
    "affinity", "tolerations", "topologySpreadConstraints", "schedulerName", "priorityClassName", "nodeName",
    "runtimeClassName",
})
# fmt: on
_POD_PARTS = ("V1PodSpec", "V1Container", "V1Volume")
_COMMON_FIELDS = {"apiVersion": "str", "kind": "str", "metadata": "V1ObjectMeta"}
# Fields that the package lacks, or gives a type that does not serve here.
_OVERRIDES = {
    "V1PodSpec": {"workloadRef": "object"},
    "V1ServiceSpec": {"ports": "object"},
    "V1CSIStorageCapacity": {"capacity": "quantity", "maximumVolumeSize": "quantity"},
    **device_schema.OVERRIDES,
}
_EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")
_SET_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist")
_ACCESS_MODES = ("ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany", "ReadWriteOncePod")
_PREEMPTION = ("PreemptLowerPriority", "Never")
_VOLUME_CHOICES = {"accessModes": _ACCESS_MODES, "volumeMode": ("Filesystem", "Block")}
# Typed in, as are the ranges and the required fields: the package's models have no enums, and the API's
# OpenAPI document lacks some enums and every range. A test compares these with the enums that it has.
CHOICES: dict[str, dict[str, tuple[str, ...]]] = {
    "V1Taint": {"effect": _EFFECTS},
    "V1Toleration": {"effect": _EFFECTS, "operator": ("Equal", "Exists", *COMPARISONS)},
    "V1NodeSelectorRequirement": {"operator": (*_SET_OPERATORS, "Gt", "Lt")},
    "V1LabelSelectorRequirement": {"operator": _SET_OPERATORS},
    "V1TopologySpreadConstraint": {
        "whenUnsatisfiable": ("DoNotSchedule", "ScheduleAnyway"),
        "nodeAffinityPolicy": ("Honor", "Ignore"),
        "nodeTaintsPolicy": ("Honor", "Ignore"),
    },
    "V1PodSpec": {"preemptionPolicy": _PREEMPTION},
    "V1PodStatus": {"phase": ("Pending", "Running", "Succeeded", "Failed", "Unknown")},
    "V1PriorityClass": {"preemptionPolicy": _PREEMPTION},
    "V1Container": {"restartPolicy": ("Always", "Never", "OnFailure")},
    "V1ContainerRestartRule": {"action": ("Restart", "RestartAllContainers")},
    "V1ContainerPort": {"protocol": ("TCP", "UDP", "SCTP")},
    "V1StorageClass": {"volumeBindingMode": ("Immediate", "WaitForFirstConsumer")},
    "V1PersistentVolumeClaimSpec": _VOLUME_CHOICES,
    "V1PersistentVolumeSpec": _VOLUME_CHOICES,
    "V1LimitRangeItem": {"type": ("Container", "Pod", "PersistentVolumeClaim")},
    **device_schema.CHOICES,
}
_REQUIRED = {
    "V1Pod": ("spec",),
    "V1PodTemplateSpec": ("spec",),
    "V1PodSpec": ("containers",),
    "V1Deployment": ("spec",),
    "V1DeploymentSpec": ("template",),
    "V1DaemonSet": ("spec",),
    "V1DaemonSetSpec": ("template",),
    "V1Job": ("spec",),
    "V1JobSpec": ("template",),
    "V1Taint": ("key", "effect"),
    "V1NodeSelector": ("nodeSelectorTerms",),
    "V1NodeSelectorRequirement": ("key", "operator"),
    "V1LabelSelectorRequirement": ("key", "operator"),
    "V1PodAffinityTerm": ("topologyKey",),
    "V1WeightedPodAffinityTerm": ("weight", "podAffinityTerm"),
    "V1PreferredSchedulingTerm": ("weight", "preference"),
    "V1TopologySpreadConstraint": ("maxSkew", "topologyKey", "whenUnsatisfiable"),
    "V1EphemeralVolumeSource": ("volumeClaimTemplate",),
    "V1PersistentVolumeClaimVolumeSource": ("claimName",),
    **device_schema.REQUIRED,
}
# Fields with labels, or a label's key or value, where an invalid character would silently match nothing.
_LABEL_FIELDS = {
    "V1ObjectMeta": ("labels",),
    "V1PodSpec": ("nodeSelector",),
    "V1LabelSelector": ("matchLabels",),
    "V1Taint": ("key", "value"),
    "V1Toleration": ("key",),
    "V1PodAffinityTerm": ("topologyKey",),
    "V1TopologySpreadConstraint": ("topologyKey",),
}
# kubectl reads 1e6 as a number, and PyYAML as text.
_SCIENTIFIC = re.compile(r"-?[0-9]+(\.[0-9]*)?[eE]\+?[0-9]+")
_INT32 = 2**31 - 1
_RANGES = {
    "weight": (1, 100),
    "maxSkew": (1, _INT32),
    "minDomains": (1, _INT32),
    "hostPort": (0, 65535),
    "containerPort": (0, 65535),
    "priority": (-_INT32 - 1, _INT32),
    "value": (-_INT32 - 1, _INT32),
} | dict.fromkeys(("replicas", "parallelism", "completions", "start"), (0, _INT32))


def validate_body(manifest: Manifest) -> Body:
    """Return a copy without nulls, with quantities as strings and the name and namespace filled in.

    Raises ConfigError. A stored object may come from a newer server, so an unknown field or value in one is
    an error only if it resembles a known one.
    """
    kind = manifest.kind
    with manifest.wrap_errors():
        body = manifest.copy_body() if isinstance(manifest.data, Raw) else manifest.data
        # What a server sent is trusted, unless pods will be made from it.
        if not isinstance(manifest.data, Raw) or kind is POD or kind in WORKLOADS:
            model, fields = _get_model(kind, body)
            written, body = body, _check_object(body, model, fields, "", manifest.stored)
            if kind is ELASTIC_QUOTA and not manifest.stored:
                quota_schema.check_quota(written)
    body |= {"apiVersion": kind.api_version, "kind": kind.name}
    body["metadata"] |= {"name": manifest.name, "namespace": manifest.namespace}
    return body


def _get_model(kind: Resource, body: Body) -> tuple[str, Schema]:
    """Return the kind's model name in this module's tables, and its fields."""
    if kind.schema:
        return kind.key, {**_COMMON_FIELDS, **kind.schema}
    model = kind.api_version.rpartition("/")[2].capitalize() + kind.name
    # A model's name has no group, so a custom kind must not be taken for its namesake in Kubernetes.
    built_in = "." not in kind.group or kind.group.endswith(".k8s.io")
    # Where two groups share a name, as for ResourceClaim, the package puts the group before it.
    for name in (kind.group.partition(".")[0].capitalize() + model, model):
        if built_in and hasattr(_import_models(), name):
            return name, _get_fields(name)
    return kind.key, dict.fromkeys(body, "object") | _COMMON_FIELDS


def _import_models() -> ModuleType:
    """Import on first use: it is slow, and most of a snapshot needs no validation."""
    return importlib.import_module("kubernetes.client.models")


@cache
def _get_fields(model: str) -> Schema:
    cls = getattr(_import_models(), model)
    fields = {cls.attribute_map[name]: kind for name, kind in cls.openapi_types.items()}
    for name, kind in fields.items():
        if name in _OMITTED_FIELDS:
            fields[name] = _UNREAD
        elif name in _AMOUNT_FIELDS and kind == "Dict[str, str]":
            fields[name] = _QUANTITIES
    return fields | _OVERRIDES.get(model, {})


def _check_value(value: Any, kind: str | Schema, path: str, stored: bool) -> Any:
    if not isinstance(kind, str):
        return _check_object(_check_mapping(value, path), "", kind, path, stored)
    if kind in ("str", "datetime"):
        if not isinstance(value, str):
            hint = "" if isinstance(value, list | dict) else "; quote it"
            raise ConfigError(path, f"{quoted(value)} must be a string{hint}")
        return value
    if kind == "object":
        return _convert_whole_floats(value)
    if kind == "quantity":
        return _check_quantity(value, path)
    if kind == "int":
        return _check_integer(value, path)
    if kind == "bool":
        if not isinstance(value, bool):
            raise ConfigError(path, f"{quoted(value)} must be true or false, without quotes")
        return value
    if kind.startswith("List["):
        if not isinstance(value, list):
            raise ConfigError(path, "must be a list")
        return [
            _check_value(item, kind[len("List[") : -1], f"{path}[{i}]", stored)
            for i, item in enumerate(value)
        ]
    if kind.startswith("Dict["):
        inner = kind[len("Dict[str, ") : -1]
        blank = {"str": "", "datetime": "", "quantity": "0"}.get(inner)
        return {
            _format_key(key): _check_value(blank if item is None else item, inner, f"{path}.{key}", stored)
            for key, item in _check_mapping(value, path).items()
        }
    return _check_object(_check_mapping(value, path), kind, _get_fields(kind), path, stored)


def _convert_whole_floats(value: Any) -> Any:
    """Some tools write 2 as 2.0, and kubectl sends that as 2."""
    if isinstance(value, dict):
        return {key: _convert_whole_floats(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_convert_whole_floats(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _check_mapping(value: Any, path: str) -> Body:
    if not isinstance(value, dict):
        raise ConfigError(path, "must be a mapping")
    return value


def _format_key(key: object) -> str:
    """Format a key that YAML parsed as a number or a boolean, as kubectl does."""
    return str(key).lower() if isinstance(key, bool) else str(key)


def _check_object(value: Body, model: str, fields: Schema, path: str, stored: bool) -> Body:
    prefix = f"{path}." if path else ""
    result: Body = {}
    for key, item in value.items():
        if key not in fields:
            if stored and not _is_likely_typo(str(key), fields):
                # It stays, since a device's spec is refused for a field that Berth does not understand.
                result[_format_key(key)] = item
                continue
            # A place to define anchors, by Compose's and GitLab's conventions.
            if not path and str(key).startswith(("x-", ".")):
                continue
            raise ConfigError(path, unknown_field(key, fields))
        if fields[key] == _UNREAD:
            if not stored and key != "ephemeralContainers" and model in _POD_PARTS:
                _reject_misplaced_fields(item, prefix + key)
            if key == "volumeMounts" and (mounts := _check_mount_options(item, prefix + key, stored)):
                result[key] = mounts
            elif model == "V1Volume" and key in ("emptyDir", "hostPath") and isinstance(item, dict):
                # All that counts is whether the pod keeps files on its node.
                result[key] = {"medium": "Memory"} if item.get("medium") == "Memory" else {}
        elif item is not None:
            result[key] = _check_value(item, fields[key], prefix + key, stored)
    for key in _REQUIRED.get(model, ()):
        if result.get(key) in (None, "", []):
            raise ConfigError(path, f"needs the field {key}")
    for key, choices in CHOICES.get(model, {}).items():
        given = result.get(key) or []
        for word in given if isinstance(given, list) else [given]:
            if word not in choices and (not stored or _is_likely_typo(word, choices)):
                raise ConfigError(prefix + key, f"{quoted(word)} is not allowed; {suggestion(word, choices)}")
    if not stored:
        for key in _LABEL_FIELDS.get(model, ()):
            _check_labels(key, result.get(key), prefix + key)
        if model in _RULES:
            _RULES[model](result, path)
    return result


def _check_mount_options(mounts: Any, path: str, stored: bool) -> list[Body]:
    """Only this field of a volume mount affects scheduling: it requires a node feature."""
    field = "bindMountOptions"
    return [
        {field: _check_value(mount[field], "List[str]", f"{path}[{i}].{field}", stored)}
        for i, mount in enumerate(mounts if isinstance(mounts, list) else ())
        if isinstance(mount, dict) and mount.get(field)
    ]


def _reject_misplaced_fields(part: Any, path: str) -> None:
    for item in part if isinstance(part, list) else [part]:
        if isinstance(item, dict) and (is_on_ineligible_node := item.keys() & _MISPLACED_FIELDS):
            raise ConfigError(
                path, f"unknown field {quoted(min(is_on_ineligible_node))}; is it indented too far?"
            )


def _is_likely_typo(word: str, known: Iterable[str]) -> bool:
    """An added word is not a typo: new fields tend to extend an existing name."""
    nodes_by_reasons = [name.lower() for name in known if abs(len(name) - len(word)) <= 2]
    return bool(difflib.get_close_matches(word.lower(), nodes_by_reasons, n=1, cutoff=0.8))


def _check_integer(value: Any, path: str) -> int:
    if isinstance(value, str) and _SCIENTIFIC.fullmatch(value):
        value = float(value)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if not isinstance(value, int) or isinstance(value, bool):
        hint = ", without quotes" if isinstance(value, str) else ""
        raise ConfigError(path, f"{quoted(value)} must be a whole number{hint}")
    low, high = _RANGES.get(path.rpartition(".")[2], (-(2**63), 2**63 - 1))
    if not low <= value <= high:
        raise ConfigError(path, f"must be from {low:,} to {high:,}")
    return value


def _check_quantity(value: Any, path: str) -> str:
    try:
        negative = parse_nanos(value) < 0
    except ValueError as error:
        raise ConfigError(path, str(error)) from None
    if negative:
        raise ConfigError(path, "must not be negative")
    return str(value)


def _check_labels(field: str, given: str | dict[str, str] | None, path: str) -> None:
    """`field` holds a label map, or one label's value or key."""
    if not given:
        return
    if isinstance(given, dict):
        labels = given
    elif field == "value":
        labels = {"key": given}
    else:
        labels = {given: ""}
    for key, value in labels.items():
        if problem := requirement_problem(WireRequirement(key, "In", [value])):
            raise ConfigError(path, problem)


def _check_resources(resources: Body, path: str) -> None:
    limits = resources.get("limits", {})
    for part in ("requests", "limits"):
        for name, amount in resources.get(part, {}).items():
            known = "/" in name or name in NATIVE or name.startswith("hugepages-")
            if not known or key_problem(name):
                raise ConfigError(
                    f"{path}.{part}", f"unknown resource {quoted(name)}; {suggestion(name, NATIVE)}"
                )
            if is_extended(name) and parse_nanos(amount) % 10**9:
                raise ConfigError(f"{path}.{part}.{name}", f"{amount} must be a whole number")
            if name in limits and parse_nanos(amount) > parse_nanos(limits[name]):
                raise ConfigError(f"{path}.{part}.{name}", f"{amount} is above the limit of {limits[name]}")


def _check_resource_names(body: Body, path: str) -> None:
    """Reject a name that is close to a standard resource's, because it would silently have no effect."""
    known = (*NATIVE, "pods", "storage")
    for part in ("capacity", "allocatable", "usage", "requests"):
        for name in body.get(part, ()):
            if name not in known and _is_likely_typo(name, known):
                problem = f"unknown resource {quoted(name)}; {suggestion(name, known)}"
                raise ConfigError(f"{path}.{part}".lstrip("."), problem)


def _check_requirement(requirement: Body, path: str) -> None:
    wire = WireRequirement(requirement["key"], requirement["operator"], requirement.get("values"))
    # A node's name, unlike a label's value, may be long.
    if ".matchFields[" in path:
        if wire.key != "metadata.name":
            raise ConfigError(f"{path}.key", "must be metadata.name")
    elif problem := requirement_problem(wire):
        raise ConfigError(path, problem)


def _check_toleration(toleration: Body, path: str) -> None:
    operator, value = toleration.get("operator"), toleration.get("value", "")
    if operator not in COMPARISONS:
        _check_labels("value", value, f"{path}.value")
    elif comparable(value) is None:
        raise ConfigError(f"{path}.value", f"{operator} needs a whole number with no leading zero or plus")
    exists = operator == "Exists"
    if not exists and not toleration.get("key"):
        raise ConfigError(f"{path}.operator", "must be Exists when there is no key")
    if exists and value:
        raise ConfigError(f"{path}.value", "must be empty when the operator is Exists")


_RULES: dict[str, Callable[[Body, str], None]] = {
    "V1ResourceRequirements": _check_resources,
    "V1NodeStatus": _check_resource_names,
    NODE_METRICS.key: _check_resource_names,
    "V1VolumeResourceRequirements": _check_resource_names,
    "V1NodeSelectorRequirement": _check_requirement,
    "V1LabelSelectorRequirement": _check_requirement,
    "V1Toleration": _check_toleration,
    **device_schema.RULES,
}
