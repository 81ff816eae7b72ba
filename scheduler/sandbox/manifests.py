"""Builds nodes, and loads manifests into an API server with the state that a plain create would drop."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from scheduler.sandbox.api import Api, Object, identify
from scheduler.sandbox.errors import SandboxError

_LONG_GRACE = 365 * 24 * 3600


def make_node(
    name: str,
    *,
    cpu: str | int = 4,
    memory: str | int = "16Gi",
    pods: int = 110,
    resources: Mapping[str, str | int] | None = None,
    zone: str | None = None,
    labels: Mapping[str, str] | None = None,
    taints: Sequence[str] = (),
    **spec: Any,
) -> Object:
    """A Ready node. Taints are written as for kubectl, `key=value:Effect`; other keywords go in its spec."""
    amounts = {"cpu": cpu, "memory": memory, "pods": pods, **(resources or {})}
    allocatable = {resource: str(amount) for resource, amount in amounts.items()}
    topology = {"kubernetes.io/hostname": name} | ({"topology.kubernetes.io/zone": zone} if zone else {})
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {**topology, **(labels or {})}},
        "spec": {"taints": [_taint(text) for text in taints], **spec},
        "status": {
            "capacity": dict(allocatable),
            "allocatable": allocatable,
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    }


def make_linux_node(name: str, *, labels: Mapping[str, str] | None = None, **options: Any) -> Object:
    """As `make_node`, with the labels that a kubelet adds and that charts select by."""
    platform = {"kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"}
    return make_node(name, labels={**platform, **(labels or {})}, **options)


def _taint(text: str) -> Object:
    pair, _, effect = text.partition(":")
    key, _, value = pair.partition("=")
    return {"key": key, "value": value, "effect": effect}


def read_manifests(path: Path) -> list[Object]:
    try:
        with path.open("rb") as file:
            documents = [document for document in yaml.safe_load_all(file) if document is not None]
    except (OSError, yaml.YAMLError) as error:
        raise SandboxError(f"{path}: {error}") from error
    for number, document in enumerate(documents, start=1):
        if not isinstance(document, dict) or not {"apiVersion", "kind", "metadata"} <= document.keys():
            raise SandboxError(f"{path}: document {number} needs apiVersion, kind and metadata")
    return documents


def load(api: Api, objects: Iterable[Object]) -> list[Object]:
    """Create the objects in order, and return them as stored."""
    return [load_one(api, obj) for obj in objects]


def load_one(api: Api, obj: Object) -> Object:
    """Create an object, then give it its status, and leave it terminating if it has a deletionTimestamp."""
    stored = api.create(obj)
    if obj.get("status") and obj["kind"] != "Node":  # only a Node keeps its status on create
        stored = api.set_status(*identify(stored), status=obj["status"])
    if obj["metadata"].get("deletionTimestamp"):
        stored = api.delete(*identify(stored), grace=_LONG_GRACE)
    return stored
