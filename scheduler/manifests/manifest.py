"""One object of the input."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
from msgspec import Raw

from scheduler.config.errors import ConfigError
from scheduler.model.kind import Resource

Body = dict[str, Any]

LIVE = "the cluster"
# It marks the ConfigMap in which a snapshot keeps one release's settings.
RELEASE_MARK = "berth.dev/snapshot-of-release"
# On the definition of a kind that otherwise counts as served, it says why a read of the cluster has none.
UNLISTED = "berth.dev/unlisted"
NOT_SERVED = "not served"
DENIED = "denied"
# On a Lease in a snapshot, this annotation replaces the managedFields.
RENEWED_AT = "berth.dev/renewed-at"


class Manifest(msgspec.Struct, gc=False):
    source: str
    kind: Resource
    namespace: str
    name: str
    # It came out of an API server, so admission has already been applied to it.
    stored: bool
    # Raw from a cluster, and for a large file's bound pods. Those are not checked, and seldom become dicts.
    data: Raw | Body

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name

    @property
    def title(self) -> str:
        return f"{self.kind.name} {self.key}"

    def copy_body(self) -> Body:
        """Return a mutable copy of the object."""
        try:
            data = self.data if isinstance(self.data, Raw) else msgspec.json.encode(self.data)
            body: Body = msgspec.json.decode(data)
        except TypeError:
            raise self.make_error("a key is not a string; put quotes around keys such as on and no") from None
        except ValueError as error:
            raise self.make_error(error) from None
        return body

    def get_field(self, *path: str) -> Any:
        """Return the unvalidated value at `path`, or None. The caller must not modify it."""
        return get_nested(self.copy_body() if isinstance(self.data, Raw) else self.data, *path)

    def make_error(self, problem: object) -> ConfigError:
        return ConfigError(f"{self.source}: {self.title}", str(problem))

    @contextmanager
    def wrap_errors(self) -> Iterator[None]:
        """Convert a ValueError in the block to a ConfigError that names this manifest."""
        try:
            yield
        except ValueError as error:
            raise self.make_error(error) from None


def get_renewal_write_time(lease: Body) -> str:
    """Return when the API server stored the last renewal, or "". `renewTime` uses the holder's clock."""
    for entry in get_nested_list(lease, "metadata", "managedFields"):
        if get_nested(entry, "fieldsV1", "f:spec", "f:renewTime") is not None:
            return str(entry.get("time") or "")
    return str(get_nested(lease, "metadata", "annotations", RENEWED_AT) or "")


def get_nested(value: Any, *path: str) -> Any:
    """Return the value at the path, or None if a key is missing or a parent is not a mapping."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def get_nested_list(value: Any, *path: str) -> list[Any]:
    """Return the list at the path, or an empty list."""
    found = get_nested(value, *path)
    return found if isinstance(found, list) else []
