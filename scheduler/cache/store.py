"""The cluster's objects other than nodes and pods, kept and indexed as their kinds' rows say."""

from collections.abc import Iterable, Mapping
from typing import Any

from scheduler.cache.selector_index import SelectorIndex
from scheduler.model.changes import Changes
from scheduler.model.kind import Kind, Object, Served, Stored
from scheduler.model.pod import PodInfo


class Store:
    def __init__(self, kinds: Iterable[Stored]) -> None:
        kinds = list(kinds)
        self._rows = {kind.model: kind for kind in kinds}
        self._rows_by_key = {kind.key: kind for kind in kinds if isinstance(kind, Kind)}
        self._objects: dict[type, dict[str, Any]] = {model: {} for model in (*self._rows, Served)}
        # By class, by field, by the field's value, and by key.
        self._indexes: dict[type, dict[str, dict[str, dict[str, Any]]]] = {
            kind.model: {field: {} for field in kind.indexes} for kind in kinds
        }
        self._selectors = {kind.model: SelectorIndex[Any]() for kind in kinds if kind.selects_pods}

    def all[T: Object](self, cls: type[T]) -> Mapping[str, T]:
        """By key: "namespace/name", or the name alone for a cluster-scoped kind."""
        return self._objects[cls]

    def where[T: Object](self, cls: type[T], field: str, value: str) -> list[T]:
        """By an indexed field. Empty values are not indexed."""
        return list(self._indexes[cls][field].get(value, {}).values())

    def selecting[T: Object](self, cls: type[T], pod: PodInfo) -> list[T]:
        candidates = self._selectors[cls].candidates(pod.namespace, pod.labels)
        return [obj for obj in candidates if obj.selector.matches(pod.labels)]

    def wakes(self, obj: Object) -> Changes:
        return (self._rows_by_key[obj.key] if isinstance(obj, Served) else self._rows[type(obj)]).wakes

    def describes_gangs(self, served: Served) -> bool:
        return bool(self._rows_by_key[served.key].gang_field)

    def gang_of(self, obj: Object) -> str:
        row = self._rows.get(type(obj))
        return getattr(obj, row.gang_field) if row and row.gang_field else ""

    def put(self, obj: Any) -> None:
        self.remove(obj)
        cls = type(obj)
        self._objects[cls][obj.key] = obj
        for field, index in self._indexes.get(cls, {}).items():
            if value := getattr(obj, field):
                index.setdefault(value, {})[obj.key] = obj
        if cls in self._selectors:
            self._selectors[cls].add(obj, obj.selector, [obj.namespace])

    def remove(self, obj: Object) -> None:
        cls = type(obj)
        old = self._objects[cls].pop(obj.key, None)
        if old is None:
            return
        for field, index in self._indexes.get(cls, {}).items():
            if value := getattr(old, field):
                del index[value][old.key]
                if not index[value]:
                    del index[value]
        if cls in self._selectors:
            self._selectors[cls].remove(old)
