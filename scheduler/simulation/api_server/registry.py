"""The verbs on single objects, with their preconditions. Simulated controllers call them directly.

Every method raises StatusError. Nothing is validated against a schema, and finalizers are not simulated.
"""

import itertools
import math
import uuid
from collections.abc import Iterable
from typing import Any

from scheduler.kube.client import MERGE_PATCH
from scheduler.model.kind import Resource
from scheduler.model.kinds import POD
from scheduler.simulation.api_server.admission import admit_pod
from scheduler.simulation.api_server.errors import StatusError
from scheduler.simulation.api_server.patches import apply_patch
from scheduler.simulation.api_server.resources import RESOURCES
from scheduler.simulation.api_server.store import Manifest, Store, get_key, with_metadata
from scheduler.simulation.clock import VirtualClock

_SERVER_OWNED_METADATA = (
    "uid",
    "resourceVersion",
    "creationTimestamp",
    "generation",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
)


class Registry:
    def __init__(self, clock: VirtualClock, resources: Iterable[Resource] = RESOURCES) -> None:
        self.clock = clock
        self.store = Store()
        # By apiVersion and kind.
        self.resources = {(resource.api_version, resource.name): resource for resource in resources}
        self._uid_counter = itertools.count(1)

    def get_object(self, resource: Resource, key: str) -> Manifest:
        if (manifest := self.store.get_objects(resource).get(key)) is None:
            raise StatusError(404, f"{resource.resource} {key!r} not found")
        return manifest

    def create_object(self, manifest: Manifest) -> Manifest:
        resource = self.resources[manifest["apiVersion"], manifest["kind"]]
        metadata = _get_client_metadata(manifest) | {
            "uid": str(uuid.UUID(int=next(self._uid_counter))),
            "creationTimestamp": self.clock.format_timestamp(),
            "generation": 1,
        }
        if resource.namespaced:
            metadata.setdefault("namespace", "default")
        manifest = manifest | {"metadata": metadata}
        if resource is POD:
            manifest = admit_pod(manifest, self.store)
        if (key := get_key(manifest)) in self.store.get_objects(resource):
            raise StatusError(409, f"{resource.resource} {key!r} already exists", "AlreadyExists")
        return self.store.put_object(resource, manifest)

    def update_object(self, resource: Resource, manifest: Manifest, subresource: str = "") -> Manifest:
        """Only `subresource` "status" writes the status. An update that changes nothing stores nothing."""
        old = self.get_object(resource, get_key(manifest))
        check_preconditions(old, manifest["metadata"])
        owned = {name: value for name, value in old["metadata"].items() if name in _SERVER_OWNED_METADATA}
        if subresource == "status":
            new = old | {"status": manifest.get("status", {})}
        else:
            new = manifest | {"metadata": _get_client_metadata(manifest) | owned}
            if "status" in old:
                new["status"] = old["status"]
            if new.get("spec") != old.get("spec"):
                new = with_metadata(new, generation=owned.get("generation", 0) + 1)
        return old if new == old else self.store.put_object(resource, new)

    def patch_object(
        self, resource: Resource, key: str, patch: Any, subresource: str = "", content_type: str = MERGE_PATCH
    ) -> Manifest:
        old = self.get_object(resource, key)
        patched = apply_patch(old, patch, content_type)
        check_preconditions(old, {"resourceVersion": patched["metadata"].get("resourceVersion")})
        if patched["metadata"].get("uid") != old["metadata"]["uid"]:
            raise StatusError(422, f"{resource.name} {key!r} is invalid: metadata.uid is immutable")
        return self.update_object(resource, patched, subresource)

    def delete_object(self, resource: Resource, key: str, options: Manifest) -> Manifest:
        """`options` is a DeleteOptions. A bound pod with a grace period remains until it is deleted again."""
        manifest = self.get_object(resource, key)
        check_preconditions(manifest, options.get("preconditions") or {})
        grace_seconds = _get_grace_seconds(manifest, options) if resource is POD else 0
        is_dry_run = bool(options.get("dryRun"))
        if resource is POD and grace_seconds < manifest["metadata"].get(
            "deletionGracePeriodSeconds", math.inf
        ):
            deadline = self.clock.format_timestamp(grace_seconds)
            manifest = with_metadata(
                manifest, deletionTimestamp=deadline, deletionGracePeriodSeconds=grace_seconds
            )
            if not is_dry_run:
                manifest = self.store.put_object(resource, manifest)
        if grace_seconds or is_dry_run:
            return manifest
        self.store.remove_object(resource, key)
        return with_metadata(manifest, resourceVersion=str(self.store.revision))


def check_preconditions(manifest: Manifest, preconditions: Manifest) -> None:
    """Raise a conflict if `preconditions` has a uid or a resourceVersion that `manifest` does not."""
    for field in ("uid", "resourceVersion"):
        expected, actual = preconditions.get(field), manifest["metadata"][field]
        if expected and expected != actual:
            raise StatusError(409, f"{get_key(manifest)} has {field} {actual}, not {expected}")


def _get_client_metadata(manifest: Manifest) -> Manifest:
    return {name: value for name, value in manifest["metadata"].items() if name not in _SERVER_OWNED_METADATA}


def _get_grace_seconds(pod: Manifest, options: Manifest) -> int:
    if not pod["spec"].get("nodeName") or pod["status"].get("phase") in ("Succeeded", "Failed"):
        return 0
    return int(options.get("gracePeriodSeconds", pod["spec"]["terminationGracePeriodSeconds"]))
