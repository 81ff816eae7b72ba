"""Versioned objects with one revision counter, as in etcd. A stored manifest is never mutated."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from scheduler.model.kind import Resource

Manifest = dict[str, Any]


class Change(NamedTuple):
    revision: int
    resource: Resource
    key: str
    # None for a creation.
    old: Manifest | None
    # None for a deletion.
    new: Manifest | None


Subscriber = Callable[[Change], None]


def get_key(manifest: Manifest) -> str:
    """Return "namespace/name", or the name alone for a cluster-scoped object."""
    metadata = manifest["metadata"]
    return f"{metadata.get('namespace', '')}/{metadata['name']}".lstrip("/")


def with_metadata(manifest: Manifest, **fields: Any) -> Manifest:
    return manifest | {"metadata": manifest["metadata"] | fields}


class Store:
    def __init__(self) -> None:
        self.revision = 1
        # Reads and watches from an earlier revision fail.
        self.compacted_revision = 1
        # The changes after `compacted_revision`, one for each revision.
        self._changes: list[Change] = []
        self._objects: defaultdict[Resource, dict[str, Manifest]] = defaultdict(dict)
        self._subscribers: defaultdict[Resource, dict[Subscriber, None]] = defaultdict(dict)

    def get_objects(self, resource: Resource) -> Mapping[str, Manifest]:
        """Return a live view, by key."""
        return self._objects[resource]

    def read_snapshot(self, resource: Resource, revision: int) -> dict[str, Manifest]:
        objects = self._objects[resource].copy()
        for change in reversed(self.get_changes(resource, revision)):
            if change.old is None:
                del objects[change.key]
            else:
                objects[change.key] = change.old
        return objects

    def get_changes(self, resource: Resource, after_revision: int) -> list[Change]:
        """`after_revision` must not be less than `compacted_revision`."""
        changes = self._changes[after_revision - self.compacted_revision :]
        return [change for change in changes if change.resource is resource]

    def put_object(self, resource: Resource, manifest: Manifest) -> Manifest:
        """Store `manifest` without validation, and return it with its new resourceVersion."""
        stored = with_metadata(manifest, resourceVersion=str(self.revision + 1))
        key, objects = get_key(stored), self._objects[resource]
        old, objects[key] = objects.get(key), stored
        self._commit_change(resource, key, old, stored)
        return stored

    def remove_object(self, resource: Resource, key: str) -> None:
        self._commit_change(resource, key, self._objects[resource].pop(key), None)

    def compact_history(self) -> None:
        self.compacted_revision = self.revision
        self._changes.clear()

    def subscribe(self, resource: Resource, subscriber: Subscriber) -> None:
        """`subscriber` is called during each write, and must not write itself."""
        self._subscribers[resource][subscriber] = None

    def unsubscribe(self, resource: Resource, subscriber: Subscriber) -> None:
        self._subscribers[resource].pop(subscriber, None)

    def _commit_change(
        self, resource: Resource, key: str, old: Manifest | None, new: Manifest | None
    ) -> None:
        self.revision += 1
        change = Change(self.revision, resource, key, old, new)
        self._changes.append(change)
        for subscriber in list(self._subscribers[resource]):
            subscriber(change)
