"""The defaults and the priority that the API server gives a new pod."""

from scheduler.simulation.api_server.errors import StatusError
from scheduler.simulation.api_server.resources import PRIORITY_CLASS
from scheduler.simulation.api_server.store import Manifest, Store

_DEFAULT_SPEC = {"schedulerName": "default-scheduler", "terminationGracePeriodSeconds": 30}
_GATED_CONDITION = {
    "type": "PodScheduled",
    "status": "False",
    "reason": "SchedulingGated",
    "message": "Scheduling is blocked due to non-empty scheduling gates",
}


def admit_pod(pod: Manifest, store: Store) -> Manifest:
    priority_class: Manifest = {}
    if name := pod["spec"].get("priorityClassName"):
        if name not in store.get_objects(PRIORITY_CLASS):
            raise StatusError(403, f"no PriorityClass with name {name} was found")
        priority_class = store.get_objects(PRIORITY_CLASS)[name]
    priority = {
        "priority": priority_class.get("value", 0),
        "preemptionPolicy": priority_class.get("preemptionPolicy", "PreemptLowerPriority"),
    }
    status: Manifest = {"phase": "Pending"}
    if pod["spec"].get("schedulingGates"):
        status["conditions"] = [_GATED_CONDITION]
    return pod | {"spec": _DEFAULT_SPEC | pod["spec"] | priority, "status": status}
