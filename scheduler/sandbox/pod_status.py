"""The status that the stand-in kubelet gives a pod that it starts."""

import hashlib

from scheduler.kube.timestamps import timestamp
from scheduler.sandbox.api import Object

_CONDITIONS = ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady")


def running(pod: Object) -> Object:
    """The least that makes a pod Running and Ready."""
    now = timestamp()
    state = {"ready": True, "started": True, "restartCount": 0, "state": {"running": {"startedAt": now}}}
    return {
        "phase": "Running",
        "startTime": now,
        "conditions": [
            {"type": condition, "status": "True", "lastTransitionTime": now}
            for condition in ("Initialized", "ContainersReady", "Ready")
        ],
        "containerStatuses": [
            {"name": container["name"], "image": container["image"], **state}
            for container in pod["spec"]["containers"]
        ],
    }


def lifelike_steps(pod: Object) -> list[Object]:
    """A real kubelet's three writes, with all their fields: containers are created, start, and turn ready."""
    now = timestamp()
    return [
        _status(pod, now, started=started, ready=ready)
        for started, ready in ((False, False), (True, False), (True, True))
    ]


def _status(pod: Object, now: str, *, started: bool, ready: bool) -> Object:
    containers = pod["spec"]["containers"]
    unready = f"containers with unready status: [{' '.join(each['name'] for each in containers)}]"
    conditions = []
    for name, holds in zip(_CONDITIONS, (started, True, ready, ready), strict=True):
        explained = not holds and name.endswith("Ready")
        conditions.append(
            {
                "type": name,
                "status": str(holds),
                "lastTransitionTime": now,
                "observedGeneration": pod["metadata"]["generation"],
                "reason": "ContainersNotReady" if explained else None,
                "message": unready if explained else None,
            }
        )
    host, own = _address(pod["spec"]["nodeName"]), _address(pod["metadata"]["uid"])
    return {
        "observedGeneration": pod["metadata"]["generation"],
        "phase": "Running" if started else "Pending",
        "startTime": now,
        "conditions": conditions,
        "hostIP": host,
        "hostIPs": [{"ip": host}],
        **({"podIP": own, "podIPs": [{"ip": own}]} if started else {}),
        "containerStatuses": [
            _container(pod, each, now, started=started, ready=ready) for each in containers
        ],
    }


def _container(pod: Object, container: Object, now: str, *, started: bool, ready: bool) -> Object:
    status = {
        "name": container["name"],
        "image": container["image"],
        "imageID": "",
        "ready": ready,
        "started": started,
        "restartCount": 0,
        "state": {"waiting": {"reason": "ContainerCreating"}},
        "volumeMounts": [
            {"name": mount["name"], "mountPath": mount["mountPath"]}
            | ({"readOnly": True, "recursiveReadOnly": "Disabled"} if mount.get("readOnly") else {})
            for mount in container.get("volumeMounts", ())
        ],
    }
    if not started:
        return status
    return status | {
        "state": {"running": {"startedAt": now}},
        "imageID": f"{container['image'].rpartition(':')[0]}@sha256:{_digest(container['image']).hex()}",
        "containerID": f"containerd://{_digest(pod['metadata']['uid'] + container['name']).hex()}",
        "resources": container["resources"],
        "allocatedResources": container["resources"].get("requests"),
        "user": {"linux": {"uid": 1000, "gid": 1000, "supplementalGroups": [1000]}},
    }


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()


def _address(seed: str) -> str:
    return "10.{}.{}.{}".format(*_digest(seed))
