"""Selects the pods that a PodDisruptionBudget covers, and computes its allowed disruptions."""

import math
from collections.abc import Iterable

from msgspec.structs import replace

from scheduler.cache.objects import Objects
from scheduler.config.errors import ConfigError
from scheduler.manifests.cluster_snapshot import ClusterSnapshot
from scheduler.manifests.manifest import Body
from scheduler.model.kinds import BUDGET
from scheduler.model.pod import PodInfo
from scheduler.model.workloads import Budget

# Charts often carry a status of zeros. It takes one of these above zero to show that a controller wrote it.
_STATUS_FIELDS = ("observedGeneration", "disruptionsAllowed")


def find_covered_pods(snapshot: ClusterSnapshot, pods: Iterable[PodInfo]) -> dict[str, list[PodInfo]]:
    """Return the `pods` that each budget selects, by the budget's key."""
    if not snapshot.get_objects(Budget):
        return {}
    index = Objects([BUDGET])
    for budget in snapshot.get_objects(Budget).values():
        index.put(budget)
    found: dict[str, list[PodInfo]] = {}
    for pod in pods:
        for budget in index.budgets_of(pod):
            found.setdefault(budget.key, []).append(pod)
    return found


def compute_budget_statuses(snapshot: ClusterSnapshot) -> None:
    """Set each new budget's status as the disruption controller would, with every bound pod ready."""
    by_budget = find_covered_pods(
        snapshot, (p for p in snapshot.pods.values() if not (p.finished or p.terminating))
    )
    for key, manifest in snapshot.manifests[BUDGET].items():
        if manifest.stored or any(manifest.get_field("status", field) for field in _STATUS_FIELDS):
            continue
        spec = manifest.get_field("spec") or {}
        pods = by_budget.get(key, [])
        with manifest.wrap_errors():
            if spec.get("maxUnavailable") is not None:
                needed = max(len(pods) - _resolve_int_or_percent(spec, "maxUnavailable", len(pods)), 0)
            else:
                needed = _resolve_int_or_percent(spec, "minAvailable", len(pods))
        healthy = sum(bool(pod.node_name) for pod in pods)
        snapshot.put(replace(snapshot.get_objects(Budget)[key], disruptions_allowed=max(healthy - needed, 0)))


def _resolve_int_or_percent(spec: Body, field: str, total: int) -> int:
    text = str(spec.get(field) or 0)
    if not text.removesuffix("%").isdecimal():
        raise ConfigError(f"spec.{field}", "must be a whole number or a percentage")
    return math.ceil(int(text[:-1]) * total / 100) if text.endswith("%") else int(text)
