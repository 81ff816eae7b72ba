"""Which objects a list or a watch includes."""

from collections.abc import Mapping
from typing import Any

from scheduler.simulation.api_server.errors import StatusError
from scheduler.simulation.api_server.store import Manifest


class Selection:
    def __init__(self, namespace: str, query: Mapping[str, str]) -> None:
        if "labelSelector" in query:
            raise StatusError(400, "labelSelector is not simulated")
        # Each is a field's path, a value, and whether the field must differ from it.
        self._terms = [(["metadata", "namespace"], namespace, False)] if namespace else []
        for term in filter(None, query.get("fieldSelector", "").split(",")):
            field, _, value = term.partition("=")
            self._terms.append((field.rstrip("!").split("."), value.lstrip("="), field.endswith("!")))

    def matches(self, manifest: Manifest) -> bool:
        return all((_get_field(manifest, path) != value) == negated for path, value, negated in self._terms)


def _get_field(manifest: Manifest, path: list[str]) -> Any:
    for name in path[:-1]:
        manifest = manifest.get(name, {})
    return manifest.get(path[-1], "")
