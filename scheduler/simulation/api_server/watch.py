"""One watch request: the changes to a resource after a revision, as lines of JSON."""

from collections.abc import Callable, Mapping

import msgspec

from scheduler.model.kind import Resource
from scheduler.simulation.api_server.errors import StatusError
from scheduler.simulation.api_server.selection import Selection
from scheduler.simulation.api_server.store import Change, Manifest, Store, with_metadata
from scheduler.simulation.clock import VirtualClock

_DEFAULT_TIMEOUT_SECONDS = 1800


class Watch:
    def __init__(
        self, clock: VirtualClock, store: Store, resource: Resource, namespace: str, query: Mapping[str, str]
    ) -> None:
        self.resource = resource
        self._clock = clock
        self._store = store
        self._selection = Selection(namespace, query)
        self._query = query
        self._write: Callable[[bytes], None] | None = None

    def start(self, write: Callable[[bytes], None]) -> None:
        """`write` receives each event, and then empty bytes when the watch ends."""
        self._write = write
        revision = int(self._query.get("resourceVersion") or 0)
        if not revision:
            for manifest in filter(self._selection.matches, self._store.get_objects(self.resource).values()):
                self._send_event("ADDED", manifest)
        elif revision < self._store.compacted_revision:
            self.expire()
            return
        else:
            for change in self._store.get_changes(self.resource, revision):
                self._send_change(change)
        self._store.subscribe(self.resource, self._send_change)
        self._clock.call_later(
            int(self._query.get("timeoutSeconds", _DEFAULT_TIMEOUT_SECONDS)), self._time_out
        )

    def expire(self) -> None:
        """End it with 410 Gone."""
        self._send_event("ERROR", StatusError(410, "too old resource version").build_status())
        self._end_stream()

    def stop(self) -> None:
        self._store.unsubscribe(self.resource, self._send_change)
        self._write = None

    def _time_out(self) -> None:
        if self._query.get("allowWatchBookmarks") == "true":
            header = {"apiVersion": self.resource.api_version, "kind": self.resource.name}
            self._send_event(
                "BOOKMARK", header | {"metadata": {"resourceVersion": str(self._store.revision)}}
            )
        self._end_stream()

    def _end_stream(self) -> None:
        if self._write is not None:
            self._write(b"")
        self.stop()

    def _send_change(self, change: Change) -> None:
        old = change.old if change.old and self._selection.matches(change.old) else None
        if change.new and self._selection.matches(change.new):
            self._send_event("MODIFIED" if old else "ADDED", change.new)
        elif old:
            self._send_event("DELETED", with_metadata(old, resourceVersion=str(change.revision)))

    def _send_event(self, event_type: str, manifest: Manifest) -> None:
        if self._write is not None:
            self._write(msgspec.json.encode({"type": event_type, "object": manifest}) + b"\n")
