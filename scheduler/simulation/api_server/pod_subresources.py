"""The `binding` and `eviction` subresources of pods. Both raise StatusError."""

from scheduler.kube.client import STRATEGIC_PATCH
from scheduler.model.kinds import POD
from scheduler.simulation.api_server.errors import StatusError
from scheduler.simulation.api_server.patches import apply_patch
from scheduler.simulation.api_server.registry import Registry, check_preconditions
from scheduler.simulation.api_server.store import Manifest


def bind_pod(registry: Registry, key: str, binding: Manifest) -> None:
    """Like the real API server, it checks neither the node's capacity nor that the node exists."""
    pod = registry.get_object(POD, key)
    check_preconditions(pod, binding["metadata"])
    if "deletionTimestamp" in pod["metadata"]:
        raise StatusError(409, f"pod {key} is being deleted, cannot be assigned to a host")
    if node := pod["spec"].get("nodeName"):
        raise StatusError(409, f"pod {key} is already assigned to node {node!r}")
    if pod["spec"].get("schedulingGates"):
        raise StatusError(409, f"pod {key} has non-empty .spec.schedulingGates")
    condition = {"type": "PodScheduled", "status": "True", "reason": None, "message": None}
    patch: Manifest = {"spec": {"nodeName": binding["target"]["name"]}}
    if annotations := binding["metadata"].get("annotations"):
        patch["metadata"] = {"annotations": annotations}
    _store_with_condition(registry, pod, condition, patch)


def evict_pod(registry: Registry, key: str, eviction: Manifest) -> None:
    pod, options = registry.get_object(POD, key), eviction.get("deleteOptions", {})
    if pod["status"]["phase"] == "Running" and "deletionTimestamp" not in pod["metadata"]:
        _charge_disruption_budgets(registry, pod, is_dry_run=bool(options.get("dryRun")))
    check_preconditions(pod, options.get("preconditions") or {})
    if not options.get("dryRun"):
        condition = {"type": "DisruptionTarget", "status": "True", "reason": "EvictionByEvictionAPI"}
        _store_with_condition(registry, pod, condition | {"message": "Eviction API: evicting"}, {})
        registry.delete_object(POD, key, options | {"preconditions": {}})


def _store_with_condition(registry: Registry, pod: Manifest, condition: Manifest, patch: Manifest) -> None:
    times = {"lastProbeTime": None, "lastTransitionTime": registry.clock.format_timestamp()}
    patch = patch | {"status": {"conditions": [condition | times]}}
    registry.store.put_object(POD, apply_patch(pod, patch, STRATEGIC_PATCH))


def _charge_disruption_budgets(registry: Registry, pod: Manifest, *, is_dry_run: bool) -> None:
    resource, metadata = registry.resources["policy/v1", "PodDisruptionBudget"], pod["metadata"]
    for key, budget in list(registry.store.get_objects(resource).items()):
        selector = budget["spec"]["selector"]
        if "matchExpressions" in selector:
            raise StatusError(500, f"matchExpressions in PodDisruptionBudget {key} is not simulated")
        is_selected = selector.get("matchLabels", {}).items() <= metadata.get("labels", {}).items()
        if is_selected and budget["metadata"]["namespace"] == metadata["namespace"]:
            allowed_count = budget.get("status", {}).get("disruptionsAllowed", 0)
            if not allowed_count:
                raise StatusError(429, "Cannot evict pod as it would violate the pod's disruption budget.")
            if not is_dry_run:
                registry.patch_object(
                    resource, key, {"status": {"disruptionsAllowed": allowed_count - 1}}, "status"
                )
