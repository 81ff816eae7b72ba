"""The API server's defaulting and default admission plugins, for the fields that scheduling reads.

Bodies must have passed `validate_body`, and are modified in place. An object that the server would reject
raises ConfigError.
"""

from collections.abc import Iterable

from scheduler.config.errors import ConfigError, quoted
from scheduler.manifests.defaulting.limit_ranges import Ranges, apply_defaults, check_claim, check_pod
from scheduler.manifests.manifest import Body, get_nested
from scheduler.model.kind import Resource
from scheduler.model.kinds import (
    NAMESPACE,
    NODE,
    REPLICATION_CONTROLLER,
)
from scheduler.model.pod import parse_pod
from scheduler.model.quantity import format_amount, parse_amount
from scheduler.model.resources import Resources, is_extended
from scheduler.plugins.storage.kinds import DEFAULT_CLASS_MARKS, VOLUME

_SYSTEM_CLASSES = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}
_TOLERATED = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")


class Admission:
    def __init__(
        self,
        *,
        priority_classes: Iterable[Body],
        runtime_classes: Iterable[Body],
        limit_ranges: Iterable[Body],
        storage_classes: Iterable[Body],
        tolerate_extended: bool = False,
    ) -> None:
        self._tolerate_extended = tolerate_extended
        self._priorities: dict[str, Body] = {name: {"value": v} for name, v in _SYSTEM_CLASSES.items()}
        self._priorities |= {each["metadata"]["name"]: each for each in priority_classes}
        defaults = [each for each in self._priorities.values() if each.get("globalDefault")]
        self._default_priority = min(defaults, key=lambda each: each.get("value", 0), default={})
        self._runtimes = {each["metadata"]["name"]: each for each in runtime_classes}
        self._limits: dict[str, Ranges] = {}
        for each in limit_ranges:
            meta = each["metadata"]
            items = [(meta["name"], item) for item in get_nested(each, "spec", "limits") or ()]
            self._limits.setdefault(meta["namespace"], []).extend(items)
        marked = sorted(
            (each["metadata"] for each in storage_classes if _is_default(each)), key=lambda m: m["name"]
        )
        # The newest wins. One that is yet to be created is newer than any, and "9" sorts after every date.
        newest: Body = max(marked, key=lambda meta: meta.get("creationTimestamp") or "9", default={})
        self._default_storage_class = newest.get("name")

    def admit_claim(self, claim: Body, path: str) -> None:
        check_claim(claim, self._limits.get(claim["metadata"]["namespace"], []), path)
        legacy = get_nested(claim, "metadata", "annotations", "volume.beta.kubernetes.io/storage-class")
        if self._default_storage_class and legacy is None:
            claim.setdefault("spec", {}).setdefault("storageClassName", self._default_storage_class)

    def admit_pod(self, pod: Body, *, stored: bool = False, path: str = "spec") -> None:
        """A stored pod may have been edited by hand, so it gets those defaults that are safe to repeat."""
        spec = pod["spec"]
        containers = [*spec.get("initContainers", ()), *spec["containers"]]
        for container in containers:
            resources = container.setdefault("resources", {})
            resources["requests"] = resources.get("limits", {}) | resources.get("requests", {})
            if spec.get("hostNetwork"):
                for port in container.get("ports", ()):
                    port["hostPort"] = port.get("hostPort") or port.get("containerPort", 0)
        _default_pod_requests(spec)
        spec["schedulerName"] = spec.get("schedulerName") or "default-scheduler"
        if not stored or "priority" not in spec:
            self._set_priority(spec, path, stored)
        if stored:
            return
        ranges = self._limits.get(pod["metadata"]["namespace"], [])
        apply_defaults(containers, ranges, path)
        _check_pod_requests(spec, path)
        check_pod(spec, ranges, path)
        _add_default_tolerations(spec)
        if self._tolerate_extended:
            _tolerate_extended_resources(spec, containers)
        self._apply_runtime_class(spec, path)
        _merge_label_keys(spec, pod["metadata"].get("labels", {}))

    def _set_priority(self, spec: Body, path: str, stored: bool) -> None:
        name = spec.get("priorityClassName")
        chosen = self._priorities.get(name) if name else {} if stored else self._default_priority
        if chosen is None and "priority" not in spec:
            raise ConfigError(
                f"{path}.priorityClassName", f"no PriorityClass is named {quoted(name)}; add it with -f"
            )
        # Without a PriorityClass, an explicit priority is accepted as it is.
        if chosen and (name or "priority" not in spec):
            spec["priority"] = chosen.get("value", 0)
            spec.setdefault("preemptionPolicy", chosen.get("preemptionPolicy", "PreemptLowerPriority"))

    def _apply_runtime_class(self, spec: Body, path: str) -> None:
        name = spec.get("runtimeClassName")
        if not name or (name not in self._runtimes and "overhead" in spec):
            return
        if name not in self._runtimes:
            raise ConfigError(
                f"{path}.runtimeClassName", f"no RuntimeClass is named {quoted(name)}; add it with -f"
            )
        runtime = self._runtimes[name]
        if overhead := get_nested(runtime, "overhead", "podFixed"):
            spec["overhead"] = overhead
        for key, value in (get_nested(runtime, "scheduling", "nodeSelector") or {}).items():
            if spec.setdefault("nodeSelector", {}).setdefault(key, value) != value:
                raise ConfigError(f"{path}.nodeSelector.{key}", f"conflicts with RuntimeClass {name}")
        spec["tolerations"] += get_nested(runtime, "scheduling", "tolerations") or ()


def _is_default(storage_class: Body) -> bool:
    return any(
        get_nested(storage_class, "metadata", "annotations", key) == "true" for key in DEFAULT_CLASS_MARKS
    )


def _sum_container_requests(spec: Body) -> Resources:
    """Return the total requests of the pod's containers."""
    parts = {key: spec[key] for key in ("containers", "initContainers") if key in spec}
    return parse_pod({"metadata": {}, "spec": parts}).resources


def _check_pod_requests(spec: Body, path: str) -> None:
    if not (requests := get_nested(spec, "resources", "requests")):
        return
    totals = _sum_container_requests(spec)
    for resource, quantity in requests.items():
        if (needed := totals.requests.get(resource, 0)) > parse_amount(resource, quantity):
            raise ConfigError(
                f"{path}.resources.requests.{resource}",
                f"{quantity} is below the {format_amount(resource, needed)} that the containers request",
            )


def _default_pod_requests(spec: Body) -> None:
    """With pod-level limits, a missing pod-level request is the containers' sum, or else the limit."""
    if limits := get_nested(spec, "resources", "limits"):
        totals = _sum_container_requests(spec)
        summed = {
            name: f"{totals.requests.get(name, 0)}{unit}"
            for name, unit in (("cpu", "m"), ("memory", ""))
            if name in totals.requests or name in totals.zeroed
        }
        spec["resources"]["requests"] = limits | summed | spec["resources"].get("requests", {})


def _tolerate_extended_resources(spec: Body, containers: list[Body]) -> None:
    """The admission plugin ExtendedResourceToleration."""
    names = {name for each in containers for name in each["resources"]["requests"] if is_extended(name)}
    requested = ({"key": name, "operator": "Exists", "effect": "NoSchedule"} for name in sorted(names))
    spec["tolerations"] += [each for each in requested if each not in spec["tolerations"]]


def _add_default_tolerations(spec: Body) -> None:
    own = spec.setdefault("tolerations", [])
    covered = {each.get("key", "") for each in own if each.get("effect", "") in ("", "NoExecute")}
    own += (
        {"key": key, "operator": "Exists", "effect": "NoExecute"}
        for key in _TOLERATED
        if covered.isdisjoint(("", key))
    )


def _merge_label_keys(spec: Body, labels: dict[str, str]) -> None:
    """Only for pod affinity: the spreading plugin reads its own matchLabelKeys."""
    for side in ("podAffinity", "podAntiAffinity"):
        for entries in (get_nested(spec, "affinity", side) or {}).values():
            for entry in entries:
                _merge_into_term(entry.get("podAffinityTerm", entry), labels)


def _merge_into_term(term: Body, labels: dict[str, str]) -> None:
    if "labelSelector" not in term:
        return
    for field, operator in (("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn")):
        for key in term.get(field, ()):
            if key in labels:
                expression = {"key": key, "operator": operator, "values": [labels[key]]}
                term["labelSelector"].setdefault("matchExpressions", []).append(expression)


def default_object(kind: Resource, body: Body) -> None:
    """Apply the defaults of a kind that depend on no other object."""
    if kind is NODE:
        status = body.setdefault("status", {})
        status.setdefault("allocatable", status.get("capacity", {}))
    elif kind is NAMESPACE:
        meta = body["metadata"]
        meta.setdefault("labels", {})["kubernetes.io/metadata.name"] = meta["name"]
    elif kind is VOLUME:
        body.setdefault("status", {}).setdefault("phase", "Available")
    elif kind is REPLICATION_CONTROLLER and (
        labels := get_nested(body, "spec", "template", "metadata", "labels")
    ):
        body["spec"].setdefault("selector", labels)
