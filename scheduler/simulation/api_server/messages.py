"""Requests to the API server, and its responses."""

from collections.abc import Mapping
from dataclasses import dataclass

import msgspec

from scheduler.model.values import EMPTY
from scheduler.simulation.api_server.store import Manifest
from scheduler.simulation.api_server.watch import Watch


@dataclass(frozen=True, slots=True)
class Request:
    method: str
    path: str
    query: Mapping[str, str] = EMPTY
    body: bytes = b""
    content_type: str = "application/json"
    user: str = ""


@dataclass(frozen=True, slots=True)
class Response:
    status: int
    body: Manifest | None = None
    headers: Mapping[str, str] = EMPTY
    # Instead of a body. The caller starts it.
    watch: Watch | None = None

    def encode_body(self) -> bytes:
        return msgspec.json.encode(self.body)
