"""Reduces objects to the fields that scheduling reads. Each kind has an allowlist, so no new field leaks."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
import yaml

from scheduler.config.documents import parse_documents
from scheduler.config.errors import ConfigError
from scheduler.manifests.kinds import CONFIG_MAP, LEASE, READ, SCHEDULER_PROFILE
from scheduler.manifests.manifest import RENEWED_AT, Body, Manifest, get_renewal_write_time
from scheduler.model.kind import Shape, keep
from scheduler.model.kinds import POD
from scheduler.model.meta import LAST_APPLIED

_METADATA = keep(
    "name namespace uid resourceVersion creationTimestamp deletionTimestamp labels annotations",
    ownerReferences=keep("apiVersion kind name uid controller"),
)
_ANNOTATIONS = ("berth.dev/", *(prefix for kind in READ for prefix in kind.annotations))
_CONDITIONS = ("PodScheduled", "DisruptionTarget", "PodResizePending")
_SECRET_KEY = re.compile(r"token|password|secret|credential|api_?key|authorization|headers", re.IGNORECASE)
_URL = re.compile(r"([a-z][a-z0-9+.-]*://).*", re.IGNORECASE | re.DOTALL)


def encode_json(objects: Iterable[Body]) -> Iterator[bytes]:
    """Yield a List with one item on each line, for grep and diff."""
    yield b'{"apiVersion":"v1","kind":"List","items":['
    for number, obj in enumerate(objects):
        yield (b",\n" if number else b"\n") + _encode_line(obj)
    yield b"\n]}\n"


def _encode_line(obj: Body) -> bytes:
    """msgspec is faster, but does not escape non-ASCII control characters, which a terminal interprets."""
    data = msgspec.json.encode(obj)
    return data if data.isascii() else json.dumps(obj, separators=(",", ":")).encode()


def encode_yaml(objects: Iterable[Body]) -> Iterator[bytes]:
    yield b"apiVersion: v1\nkind: List\nitems:\n"
    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    for obj in objects:
        yield yaml.dump([obj], Dumper=dumper, sort_keys=False).encode()


def reduce_manifest(manifest: Manifest, annotations: tuple[str, ...] = ()) -> Body:
    """Return the allowlisted fields. `annotations` are additional annotation prefixes to keep."""
    kind = manifest.kind
    obj: Body = {"apiVersion": kind.api_version, "kind": kind.name}
    obj |= _select_fields(manifest.copy_body(), {"metadata": _METADATA, **kind.snapshot})
    meta = obj["metadata"]
    requested = {
        k: v for k, v in meta.pop("annotations", {}).items() if k.startswith(_ANNOTATIONS + annotations)
    }
    # It repeats the whole manifest, secrets included, so it goes even if a prefix matches it.
    requested.pop(LAST_APPLIED, None)
    if kind is LEASE and (written := get_renewal_write_time(manifest.copy_body())):
        requested[RENEWED_AT] = written
    if requested:
        meta["annotations"] = requested
    if kind is POD:
        _trim_pod(obj["spec"], obj.setdefault("status", {}))
    elif kind is CONFIG_MAP and "config.yaml" in obj["data"]:
        obj["data"]["config.yaml"] = _redact_text(obj["data"]["config.yaml"])
    elif kind is SCHEDULER_PROFILE:
        obj["spec"] = _redact_value(obj.get("spec", {}))
        if accepted := obj.pop("status", {}).get("acceptedSpec"):
            obj["status"] = {"acceptedSpec": _redact_text(accepted)}
    return obj


def _select_fields(value: Any, shape: Shape) -> Any:
    if isinstance(value, list):
        return [_select_fields(item, shape) for item in value]
    return {
        key: item if shape[key] is None else _select_fields(item, shape[key])
        for key, item in value.items()
        if key in shape and item is not None
    }


def _trim_pod(spec: Body, status: Body) -> None:
    if volumes := [volume for volume in spec.pop("volumes", ()) if len(volume) > 1]:
        spec["volumes"] = volumes
    for container in (*spec.get("initContainers", ()), *spec.get("containers", ())):
        if mounts := [mount for mount in container.pop("volumeMounts", ()) if mount]:
            container["volumeMounts"] = mounts
    if conditions := [each for each in status.pop("conditions", ()) if each.get("type") in _CONDITIONS]:
        status["conditions"] = conditions


def _redact_text(text: str) -> str:
    try:
        documents = list(parse_documents(text.encode()))
    except ConfigError:
        return ""
    return msgspec.json.encode(_redact_value(documents[0])).decode() if documents else ""


def _redact_value(value: Any, key: str = "") -> Any:
    """Plugin arguments have no fixed schema, so likely secrets are matched by a denylist."""
    if isinstance(value, dict):
        return {
            name: _redact_value(item, key if _SECRET_KEY.search(key) else str(name))
            for name, item in value.items()
            if name not in ("tlsConfig", "clientConnection")
        }
    if isinstance(value, list):
        return [_redact_value(item, key) for item in value]
    if not isinstance(value, str):
        return 0 if type(value) in (int, float) and _SECRET_KEY.search(key) else value
    if url := _URL.fullmatch(value):
        return f"{url[1]}redacted.invalid"
    return "redacted" if value and _SECRET_KEY.search(key) else value
