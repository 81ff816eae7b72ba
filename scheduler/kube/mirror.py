"""Decodes the listed objects and watch events of one kind, and passes them to a sink.

An object that cannot be read spoils only itself. An error in the sink is a bug, and is never caught here.
"""

from collections.abc import Callable
from typing import Any, Protocol

import msgspec
import structlog
from msgspec import Raw
from msgspec.structs import replace

from scheduler.kube.client import decode
from scheduler.kube.errors import Refused
from scheduler.kube.nesting import flattened
from scheduler.kube.salvage import salvage
from scheduler.kube.time_slices import TimeSlices
from scheduler.model.kind import Kind, Object
from scheduler.model.kinds import NODE, POD
from scheduler.model.meta import Meta

# Told each object's JSON, or None once it is gone.
Tap = Callable[[Object, bytes | None], None]

log = structlog.get_logger()


class Sink(Protocol):
    def upsert(self, obj: Object, now: float) -> None: ...

    def delete(self, obj: Object, now: float) -> None: ...


class _Event[T](msgspec.Struct, gc=False):
    type: str
    object: T


class _Identity(msgspec.Struct):
    uid: str = ""
    name: str = ""
    namespace: str = ""
    resourceVersion: str = ""


class _Identified(msgspec.Struct):
    metadata: _Identity = msgspec.field(default_factory=_Identity)
    code: int = 500


class Mirror:
    """It remembers what the sink holds, so that it can take back what a new list leaves out."""

    def __init__(self, kind: Kind, sink: Sink, tap: Tap | None) -> None:
        self._kind = kind
        self._sink = sink
        self._tap = tap
        # A pod made again under its name is another pod. Anything else takes the place of its namesake.
        self._keyed_by_uid = kind is POD
        # A node may have been cordoned. Of anything else, what we knew before is safer than nothing.
        self._forgets_unreadable = kind is NODE
        self._decode_object = msgspec.json.Decoder(kind.wire).decode
        self._decode_event = msgspec.json.Decoder(_Event[kind.wire]).decode  # type: ignore[name-defined]
        self._known: dict[str, Object] = {}
        # A heartbeat changes nothing that we read of a node, and a node's images are slow to convert.
        self._fingerprints: dict[str, int] | None = {} if kind is NODE else None

    def __len__(self) -> int:
        return len(self._known)

    def apply_listed(self, raw: Raw, now: float) -> str:
        """The object's key, for `sweep`. Raises ApiError if not even that can be read."""
        return self._apply_object(raw, now, deleted=False)

    async def sweep(self, listed: set[str]) -> None:
        """Delete every object whose key is not among these."""
        slices = TimeSlices()
        for key in list(self._known):
            if key not in listed:
                self._forget(key, slices.began_at)
            if slices.spent:
                await slices.pause()

    def apply_event(self, line: bytes, now: float) -> tuple[str, bool]:
        """The event's resourceVersion, and whether it is a change rather than a bookmark. Raises ApiError."""
        if self._tap is not None:
            return self._apply_in_two_passes(line, now)
        # Nearly every event is a change to a readable object, and takes one pass over its JSON.
        try:
            event = self._decode_event(line)
            obj = self._convert(event.object) if event.type in ("MODIFIED", "ADDED") else None
        except ValueError, RecursionError:
            return self._apply_in_two_passes(line, now)
        meta = event.object.metadata
        if obj is not None:
            self._keep(self._key(meta), obj, now)
        elif event.type == "DELETED":
            self._forget(self._key(meta), now)
        else:
            return self._apply_in_two_passes(line, now)
        return meta.resource_version, True

    def _apply_in_two_passes(self, line: bytes, now: float) -> tuple[str, bool]:
        event = decode(line, _Event[Raw])
        identified: _Identified = decode(event.object, _Identified)
        if event.type == "ERROR":
            raise Refused(identified.code, bytes(event.object))
        is_change = event.type != "BOOKMARK"
        if is_change:
            self._apply_object(event.object, now, deleted=event.type == "DELETED")
        return identified.metadata.resourceVersion, is_change

    def _apply_object(self, raw: Raw, now: float, *, deleted: bool) -> str:
        try:
            wire = self._decode_object(raw)
            obj = None if deleted else self._convert(wire)
        except ValueError, RecursionError:
            return self._apply_unreadable(raw, now, deleted=deleted)
        key = self._key(wire.metadata)
        if obj is None:
            self._forget(key, now)
        else:
            self._keep(key, obj, now)
            if self._tap is not None:
                self._tap(obj, bytes(raw))
        return key

    def _apply_unreadable(self, raw: Raw, now: float, *, deleted: bool) -> str:
        meta = decode(raw, _Identified).metadata
        key = self._key(meta)
        self._forget_fingerprint(key)
        obj, problem = salvage(self._kind, bytes(raw))
        if problem:
            name = f"{meta.namespace}/{meta.name}".lstrip("/")
            log.error("cannot read an object", resource=self._kind.resource, name=name, error=problem)
        if deleted or (obj is None and self._forgets_unreadable):
            self._forget(key, now)
        elif obj is not None:
            self._keep(key, obj, now)
            if self._tap is not None:
                self._tap(obj, flattened(bytes(raw)))
        return key

    def _convert(self, wire: Any) -> Object:
        if self._fingerprints is None:
            return self._kind.convert(wire)
        key = self._key(wire.metadata)
        unversioned = replace(wire, metadata=replace(wire.metadata, resource_version=""))
        fingerprint = hash(msgspec.msgpack.encode(unversioned))
        if self._fingerprints.pop(key, None) == fingerprint:
            obj = self._known[key]
        else:
            obj = self._kind.convert(wire)
        self._fingerprints[key] = fingerprint
        return obj

    def _key(self, meta: Meta | _Identity) -> str:
        return meta.uid if self._keyed_by_uid else f"{meta.namespace}/{meta.name}"

    def _keep(self, key: str, obj: Object, now: float) -> None:
        self._known[key] = obj
        self._sink.upsert(obj, now)

    def _forget_fingerprint(self, key: str) -> None:
        if self._fingerprints:
            self._fingerprints.pop(key, None)

    def _forget(self, key: str, now: float) -> None:
        self._forget_fingerprint(key)
        if (obj := self._known.pop(key, None)) is not None:
            self._sink.delete(obj, now)
            if self._tap is not None:
                self._tap(obj, None)
