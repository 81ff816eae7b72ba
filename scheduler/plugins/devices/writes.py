"""The writes to a ResourceClaim. Each names the version that it was made from."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple
from urllib.parse import quote

from scheduler.model import protobuf
from scheduler.model.async_writes import ConditionalWrite
from scheduler.model.changes import Changes
from scheduler.model.pod import PodInfo
from scheduler.plugins.devices import extended
from scheduler.plugins.devices.claims import FINALIZER, Claim, Consumer
from scheduler.plugins.devices.wire import API


class Writes(NamedTuple):
    claim: Claim
    pod: PodInfo
    on_refusal: Callable[[str], Changes]

    def create(self) -> ConditionalWrite:
        return self._write("POST", "", extended.manifest(self.claim, self.pod))

    def protect(self) -> ConditionalWrite:
        """The status subresource ignores finalizers, so this is a request of its own."""
        metadata = self._version() | {"finalizers": [*self.claim.finalizers, FINALIZER]}
        appended = protobuf.field(1, protobuf.field(14, FINALIZER))
        return self._write("PATCH", "", {"metadata": metadata}, appended)

    def allocate(self, allocation: dict[str, Any], consumers: Sequence[Consumer]) -> ConditionalWrite:
        """Not a merge patch, which would drop the nulls in a driver's parameters."""
        metadata = self._version() | {"name": self.claim.name}
        status = {"allocation": allocation, "reservedFor": consumers}
        body = {"apiVersion": API, "kind": "ResourceClaim", "metadata": metadata, "status": status}
        return self._write("PUT", "status", body)

    def reserve(self, consumers: Sequence[Consumer]) -> ConditionalWrite:
        entries = (
            protobuf.field(
                2, *map(protobuf.field, (3, 4, 5), (each.resource, each.name, each.uid), strict=True)
            )
            for each in consumers
        )
        return self._status({"reservedFor": [*self.claim.consumers, *consumers]}, protobuf.field(3, *entries))

    def keep_only(self, consumers: Sequence[Consumer]) -> ConditionalWrite:
        return self._status({"reservedFor": consumers})

    def deallocate(self) -> ConditionalWrite:
        """The finalizer stays. The claim controller removes it when the claim is deleted."""
        return self._status(dict.fromkeys(("allocation", "reservedFor", "devices")))

    def _version(self) -> dict[str, Any]:
        return {"resourceVersion": self.claim.resource_version}

    def _status(self, status: dict[str, Any], appended: bytes = b"") -> ConditionalWrite:
        return self._write("PATCH", "status", {"metadata": self._version(), "status": status}, appended)

    def _write(
        self, method: Literal["POST", "PUT", "PATCH"], subresource: str, body: Any, appended: bytes = b""
    ) -> ConditionalWrite:
        claim = self.claim
        namespace, name = quote(claim.namespace, safe=""), quote(claim.name, safe="")
        return ConditionalWrite(
            pod=self.pod,
            method=method,
            object_path=f"/apis/{API}/namespaces/{namespace}/resourceclaims/{name}",
            subresource=subresource,
            resource_version=claim.resource_version,
            body=body,
            appended=appended,
            on_refusal=self.on_refusal,
        )
