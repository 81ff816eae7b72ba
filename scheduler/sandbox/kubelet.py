"""One process that stands in for every node's kubelet. It runs no containers.

It marks bound pods Running, fails those that overfill their node, and finishes deletions. While the API
server is away it keeps trying. A pod bound to a missing node is looked at again at the next relist.

Given a namespace, it serves that one alone, and writes each pod's status in a real kubelet's steps. That
costs the API server several times as much, so it is for the benchmark.
"""

import os
import sys
import time
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from scheduler.model.node import parse_node
from scheduler.model.pod import parse_pod
from scheduler.sandbox import pod_status
from scheduler.sandbox.api import Api, Object, identify
from scheduler.sandbox.errors import ApiError

_BOUND = "spec.nodeName!="
_RELIST_SECONDS = 60
_FIRST_CHECKED = ("pods", "cpu", "memory", "ephemeral-storage")


class _Kubelets:
    def __init__(self, api: Api, lifelike_namespace: str | None = None) -> None:
        self._api = api
        self._lifelike_namespace = lifelike_namespace
        # By node name, then pod UID. A rejected pod is kept, holding nothing, so that it stays rejected.
        self._held: defaultdict[str, dict[str, Mapping[str, int]]] = defaultdict(dict)

    def list_and_watch(self) -> None:
        namespace = self._lifelike_namespace
        pods, version = self._api.list_with_version("Pod", namespace, fieldSelector=_BOUND)
        print(f"watching from {len(pods)} bound pods", flush=True)
        self._held.clear()
        # Running pods keep their room, and the rest compete for what is left.
        pods.sort(key=lambda pod: (pod["status"]["phase"] == "Pending", pod["metadata"]["creationTimestamp"]))
        for pod in pods:
            self._handle("ADDED", pod)
        for change, pod in self._api.watch(
            "Pod", namespace, since=version, seconds=_RELIST_SECONDS, fieldSelector=_BOUND
        ):
            self._handle(change, pod)

    def _handle(self, change: str, pod: Object) -> None:
        try:
            self._sync(change, pod)
        except (ApiError, ValueError) as error:
            if isinstance(error, ApiError) and error.code not in (404, 409, 422):
                raise
            print(f"skipped pod {pod['metadata']['name']}: {error}", flush=True)

    def _sync(self, change: str, pod: Object) -> None:
        metadata = pod["metadata"]
        phase = pod["status"]["phase"]
        uid = metadata["uid"]
        held = self._held[pod["spec"]["nodeName"]]
        if change == "DELETED" or phase in ("Succeeded", "Failed"):
            held.pop(uid, None)
        elif phase != "Pending":
            held[uid] = _requests(pod)
        elif uid not in held and "deletionTimestamp" not in metadata:
            self._admit(pod, held)
        if change != "DELETED" and metadata.get("deletionGracePeriodSeconds"):
            self._api.delete(*identify(pod), uid=uid)

    def _admit(self, pod: Object, held: dict[str, Mapping[str, int]]) -> None:
        allocatable = parse_node(self._api.get("Node", pod["spec"]["nodeName"])).allocatable
        requests = _requests(pod)
        rejection = _rejection(requests, list(held.values()), allocatable)
        held[pod["metadata"]["uid"]] = {} if rejection else requests
        steps = pod_status.lifelike_steps(pod) if self._lifelike_namespace else [pod_status.running(pod)]
        for status in [rejection] if rejection else steps:
            patch = {"metadata": {"uid": pod["metadata"]["uid"]}, "status": status}
            self._api.patch(*identify(pod), body=patch, subresource="status", strategic=True)


def _requests(pod: Object) -> Mapping[str, int]:
    return {**parse_pod(pod).requests, "pods": 1}


def _rejection(
    requests: Mapping[str, int], others: list[Mapping[str, int]], allocatable: Mapping[str, int]
) -> Object | None:
    for resource in (*_FIRST_CHECKED, *sorted(requests.keys() - _FIRST_CHECKED)):
        if "/" in resource and resource not in allocatable:
            continue  # a kubelet takes an extended resource that it lacks to be managed elsewhere
        requested = requests.get(resource, 0)
        capacity = allocatable.get(resource, 0)
        used = sum(other.get(resource, 0) for other in others)
        if requested and requested > capacity - used:
            return {
                "phase": "Failed",
                "reason": f"OutOf{resource}",
                "message": f"Pod was rejected: Node didn't have enough resource: {resource}, "
                f"requested: {requested}, used: {used}, capacity: {capacity}",
            }
    return None


def main() -> None:
    server, ca_file, *namespace = sys.argv[1:]
    api = Api(server, ca_file=Path(ca_file), token=os.environ["BERTH_SANDBOX_TOKEN"])
    kubelets = _Kubelets(api, *namespace)
    while True:
        try:
            kubelets.list_and_watch()
        except ApiError as error:
            print(f"will list again: {error}", flush=True)
            time.sleep(0.5)


if __name__ == "__main__":
    main()
