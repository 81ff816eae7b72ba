"""The ReplicaSet controller: it creates pods until `spec.replicas` are active. It never deletes one."""

import itertools
from collections import defaultdict
from collections.abc import Callable

from scheduler.model.kinds import POD
from scheduler.simulation.api_server.registry import Registry
from scheduler.simulation.api_server.store import Change, Manifest


class ReplicaSetController:
    def __init__(self, registry: Registry, get_delay_seconds: Callable[[], float]) -> None:
        """`get_delay_seconds` gives the time that the controller takes to react to one change."""
        self._registry = registry
        self._get_delay_seconds = get_delay_seconds
        self._resource = registry.resources["apps/v1", "ReplicaSet"]
        # By ReplicaSet key: the keys of its pods that are neither finished nor terminating.
        self._active_pods: defaultdict[str, set[str]] = defaultdict(set)
        self._suffixes = itertools.count()
        registry.store.subscribe(self._resource, lambda change: self._schedule_sync(change.key))
        registry.store.subscribe(POD, self._observe_pod)

    def _observe_pod(self, change: Change) -> None:
        pod = change.new or change.old
        assert pod is not None
        for owner in pod["metadata"].get("ownerReferences", ()):
            key = f"{pod['metadata']['namespace']}/{owner['name']}"
            if owner["kind"] != "ReplicaSet":
                continue
            if change.new and _is_active(change.new):
                self._active_pods[key].add(change.key)
            elif change.key in self._active_pods[key]:
                self._active_pods[key].remove(change.key)
                self._schedule_sync(key)

    def _schedule_sync(self, key: str) -> None:
        self._registry.clock.call_later(self._get_delay_seconds(), self._create_missing_pods, key)

    def _create_missing_pods(self, key: str) -> None:
        if (replica_set := self._registry.store.get_objects(self._resource).get(key)) is None:
            return
        metadata, spec = replica_set["metadata"], replica_set["spec"]
        for _ in range(spec["replicas"] - len(self._active_pods[key])):
            pod_metadata = spec["template"]["metadata"] | {
                "name": f"{metadata['name']}-{next(self._suffixes)}",
                "namespace": metadata["namespace"],
                "ownerReferences": [build_owner_reference(replica_set)],
            }
            header = {"apiVersion": "v1", "kind": "Pod"}
            self._registry.create_object(
                header | {"metadata": pod_metadata, "spec": spec["template"]["spec"]}
            )


def build_owner_reference(owner: Manifest) -> Manifest:
    identity = {"name": owner["metadata"]["name"], "uid": owner["metadata"]["uid"]}
    return {"apiVersion": owner["apiVersion"], "kind": owner["kind"], "controller": True} | identity


def _is_active(pod: Manifest) -> bool:
    is_finished = pod["status"]["phase"] in ("Succeeded", "Failed")
    return not is_finished and "deletionTimestamp" not in pod["metadata"]
