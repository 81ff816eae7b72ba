"""Fills a cluster with the objects of `busy_objects`, in an order that always gives the same picture."""

import time

from scheduler.config.load import DEFAULT_NAME
from scheduler.sandbox import busy_objects
from scheduler.sandbox.api import Api, Object
from scheduler.sandbox.errors import SandboxError
from scheduler.sandbox.manifests import load
from scheduler.sandbox.processes import Process

_TIMEOUT = 60.0
_SELECTED_NODE = "volume.kubernetes.io/selected-node"


def make_busy(api: Api, berth: Process) -> None:
    """Returns once every pod runs or is stuck.

    The control plane needs its controller manager and kubelet, and `berth` is from `release.install`.
    """
    api.create_all(busy_objects.nodes())
    load(api, busy_objects.teams())
    # Each step settles before the next, or work that is meant to wait could take the room first.
    services, running, stuck = (
        busy_objects.service_pods(),
        busy_objects.running_work(),
        busy_objects.stuck_work(),
    )
    for objects in (services, running, stuck):
        load(api, objects)
        _settle(api, berth, objects)


def _settle(api: Api, berth: Process, objects: list[Object]) -> None:
    deadline = time.monotonic() + _TIMEOUT
    while unsettled := _unsettled(api, objects):
        berth.check_running()
        if time.monotonic() > deadline:
            raise SandboxError(
                f"after {_TIMEOUT:.0f} s, these have missing or untried pods: {', '.join(unsettled)}. "
                f"They need a profile named {DEFAULT_NAME}"
            )
        time.sleep(0.2)


def _unsettled(api: Api, objects: list[Object]) -> list[str]:
    pods = api.list("Pod")
    provisioning = {
        claim["metadata"]["name"]
        for claim in api.list("PersistentVolumeClaim")
        if _SELECTED_NODE in claim["metadata"].get("annotations", {})
    }
    settled = [pod["metadata"] for pod in pods if _is_settled(pod, provisioning)]
    unsettled = []
    for obj in objects:
        name = obj["metadata"]["name"]
        if obj["kind"] == "Pod":
            done = any(pod["name"] == name for pod in settled)
        else:
            count = obj.get("spec", {}).get("replicas", obj.get("spec", {}).get("parallelism", 0))
            own = [pod for pod in settled if pod.get("labels", {}).get("app") == name]
            done = sum("ownerReferences" in pod for pod in own) >= count
        if not done:
            unsettled.append(name)
    return unsettled


def _is_settled(pod: Object, provisioning: set[str]) -> bool:
    spec, status = pod["spec"], pod["status"]
    if "nodeName" in spec:
        return bool(status["phase"] != "Pending")
    claims = {volume.get("persistentVolumeClaim", {}).get("claimName") for volume in spec.get("volumes", ())}
    refused = any(condition["type"] == "PodScheduled" for condition in status.get("conditions", ()))
    return refused or spec["schedulerName"] != DEFAULT_NAME or bool(claims & provisioning)
