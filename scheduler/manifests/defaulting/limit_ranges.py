"""Applies LimitRange defaults to pods, and raises ConfigError for pods and claims that violate one."""

from collections.abc import Iterator
from typing import NamedTuple

from scheduler.config.errors import ConfigError
from scheduler.manifests.manifest import Body, get_nested
from scheduler.model.pod import parse_pod
from scheduler.model.quantity import NANO, format_amount, parse_nanos

# Each item of a namespace's LimitRanges, with its LimitRange's name.
Ranges = list[tuple[str, Body]]


class _Amount(NamedTuple):
    nanos: int
    text: str


_Amounts = dict[str, _Amount]


def apply_defaults(containers: list[Body], ranges: Ranges, path: str) -> None:
    for name, item in _filter_by_type("Container", ranges):
        default = item.get("max", {}) | item.get("default", {})
        default_request = item.get("min", {}) | default | item.get("defaultRequest", {})
        for container in containers:
            resources = container["resources"]
            limits = resources["limits"] = default | resources.get("limits", {})
            requests = resources["requests"] = default_request | resources["requests"]
            for resource in sorted(requests.keys() & limits.keys()):
                if parse_nanos(requests[resource]) > parse_nanos(limits[resource]):
                    raise ConfigError(
                        _get_container_path(container, path),
                        f"the {resource} request of {requests[resource]} is above the default limit of "
                        f"{limits[resource]} in LimitRange {name}",
                    )


def check_pod(spec: Body, ranges: Ranges, path: str) -> None:
    for name, item in _filter_by_type("Container", ranges):
        for container in (*spec.get("initContainers", ()), *spec["containers"]):
            requests, limits = (
                _parse_amounts(container["resources"][part]) for part in ("requests", "limits")
            )
            for problem in _find_violations(item, requests, limits):
                raise ConfigError(_get_container_path(container, path), f"the {problem} in LimitRange {name}")
    for name, item in _filter_by_type("Pod", ranges):
        for problem in _find_violations(item, _sum_amounts(spec, "requests"), _sum_amounts(spec, "limits")):
            raise ConfigError(path, f"the pod's {problem} in LimitRange {name}")


def check_claim(claim: Body, ranges: Ranges, path: str) -> None:
    """Check the claim's request against both bounds. Its limits are ignored."""
    for name, item in _filter_by_type("PersistentVolumeClaim", ranges):
        request = get_nested(claim, "spec", "resources", "requests", "storage") or "0"
        for bound, sign, problem in (("min", -1, "below the minimum"), ("max", 1, "above the maximum")):
            allowed = get_nested(item, bound, "storage")
            if allowed is not None and sign * (parse_nanos(request) - parse_nanos(allowed)) > 0:
                raise ConfigError(
                    f"{path}.resources",
                    f"the storage request of {request} is {problem} of {allowed} in LimitRange {name}",
                )


def _filter_by_type(kind: str, ranges: Ranges) -> Ranges:
    return [(name, item) for name, item in ranges if item.get("type") == kind]


def _get_container_path(container: Body, path: str) -> str:
    return f"{path}.containers[{container.get('name', '')}].resources"


def _parse_amounts(quantities: Body) -> _Amounts:
    return {name: _Amount(parse_nanos(quantity), str(quantity)) for name, quantity in quantities.items()}


def _sum_amounts(spec: Body, part: str) -> _Amounts:
    """Return the pod's requests or limits. Both are summed by the rule for requests."""

    def as_requests(holder: Body) -> Body:
        return holder | {"resources": {"requests": get_nested(holder, "resources", part) or {}}}

    lists = {
        key: [as_requests(each) for each in spec.get(key, ())] for key in ("containers", "initContainers")
    }
    whole = as_requests({"resources": spec.get("resources")})
    total = parse_pod({"metadata": {}, "spec": lists | whole}).resources
    return {
        name: _Amount(amount * (NANO // 1000 if name == "cpu" else NANO), format_amount(name, amount))
        for name, amount in (dict.fromkeys(total.zeroed, 0) | dict(total.requests)).items()
    }


def _find_violations(item: Body, requests: _Amounts, limits: _Amounts) -> Iterator[str]:
    for resource, least in _parse_amounts(item.get("min", {})).items():
        if resource not in requests:
            yield f"{resource} request must be set, to meet the minimum of {least.text}"
        for side, amount in (("request", requests.get(resource)), ("limit", limits.get(resource))):
            if amount and amount.nanos < least.nanos:
                yield f"{resource} {side} of {amount.text} is below the minimum of {least.text}"
    for resource, most in _parse_amounts(item.get("max", {})).items():
        if resource not in limits:
            yield f"{resource} limit must be set, to meet the maximum of {most.text}"
        for side, amount in (("limit", limits.get(resource)), ("request", requests.get(resource))):
            if amount and amount.nanos > most.nanos:
                yield f"{resource} {side} of {amount.text} is above the maximum of {most.text}"
    for resource, ratio in _parse_amounts(item.get("maxLimitRequestRatio", {})).items():
        rule = f"the maxLimitRequestRatio of {ratio.text}"
        request, limit = requests.get(resource), limits.get(resource)
        if not (request and request.nanos and limit and limit.nanos):
            yield f"{resource} request and limit must both be above 0, to meet {rule}"
        # In floating point and in thousandths, to round as the server's limitRequestRatioConstraint does.
        elif limit.nanos / request.nanos * 1000 > ratio.nanos * 1000 / NANO:
            yield f"{resource} limit of {limit.text} and request of {request.text} break {rule}"
