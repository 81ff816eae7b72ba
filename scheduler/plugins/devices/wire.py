"""What the kinds of resource.k8s.io share on the wire.

Their specs are read strictly: to ignore a field that a later Kubernetes adds could hand out hardware wrongly.
"""

import re

import msgspec
from msgspec import Raw

from scheduler.model.meta import ABSENT, WireObject
from scheduler.model.values import Key, Wire

API = "resource.k8s.io/v1"

_UNKNOWN = re.compile(r"Object contains unknown field `(.*?)`(?: - at `\$(.*)`)?")
_INDEX = re.compile(r"\[[^\]]*\]")


class Strict(Wire, forbid_unknown_fields=True):
    pass


class WireWithSpec(WireObject):
    spec: Raw = ABSENT


class _WireExpression(Strict):
    expression: str


class WireSelector(Strict):
    cel: _WireExpression


class _WireOpaque(Strict):
    driver: str
    parameters: Raw = ABSENT


class WireConfig(Strict):
    opaque: _WireOpaque
    requests: list[str] | None = None


class Config(Key, frozen=True):
    """Opaque configuration for a driver."""

    driver: str
    # JSON, which is passed on as it came.
    parameters: bytes
    # Empty for all of them.
    requests: tuple[str, ...]


class NotUnderstood(Exception):
    """The message completes a sentence about the object."""


def strictly[S: "Strict"](raw: bytes, spec: type[S]) -> S:
    """Raises NotUnderstood for an unknown field, and ValueError if the spec is malformed."""
    try:
        return msgspec.json.decode(raw if raw not in (b"", b"null") else b"{}", type=spec)
    except msgspec.ValidationError as error:
        if unknown := _UNKNOWN.fullmatch(str(error)):
            path = f"spec{_INDEX.sub('', unknown[2] or '')}.{unknown[1]}"
            raise NotUnderstood(f"has the field {path}, which Berth does not understand") from None
        message = str(error)
        located = message.replace("`$", "`$.spec") if "`$" in message else f"{message} - at `$.spec`"
        raise msgspec.ValidationError(located) from None


def expressions(selectors: list[WireSelector] | None) -> tuple[str, ...]:
    return tuple(selector.cel.expression for selector in selectors or ())


def configs(wires: list[WireConfig] | None) -> tuple[Config, ...]:
    return tuple(
        Config(wire.opaque.driver, bytes(wire.opaque.parameters) or b"{}", tuple(wire.requests or ()))
        for wire in wires or ()
    )
