"""Paged lists. Every page of one list is read at the revision of the first."""

from collections.abc import Mapping

from scheduler.model.kind import Resource
from scheduler.simulation.api_server.errors import StatusError
from scheduler.simulation.api_server.selection import Selection
from scheduler.simulation.api_server.store import Manifest, Store


def list_page(store: Store, resource: Resource, namespace: str, query: Mapping[str, str]) -> Manifest:
    revision_text, _, last_key = query.get("continue", "").partition(":")
    revision = int(revision_text or store.revision)
    if revision < store.compacted_revision:
        raise StatusError(410, f"the continue token's revision {revision} is compacted")
    objects, selection = store.read_snapshot(resource, revision), Selection(namespace, query)
    keys = sorted(key for key, manifest in objects.items() if key > last_key and selection.matches(manifest))
    limit = int(query.get("limit", 0)) or len(keys)
    metadata: Manifest = {"resourceVersion": str(revision)}
    if len(keys) > limit:
        metadata["continue"] = f"{revision}:{keys[limit - 1]}"
        if "fieldSelector" not in query:
            metadata["remainingItemCount"] = len(keys) - limit
    header = {"apiVersion": resource.api_version, "kind": f"{resource.name}List"}
    return header | {"metadata": metadata, "items": [objects[key] for key in keys[:limit]]}
