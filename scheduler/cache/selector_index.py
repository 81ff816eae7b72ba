"""Finds the selectors that may match a set of labels without trying them all."""

from collections.abc import Hashable, Iterable, Mapping

from scheduler.model.selectors import Selector

# (namespace, label key, label value). None stands for any.
_Slot = tuple[str | None, str | None, str | None]


class SelectorIndex[T: Hashable]:
    """Files each item under one label that its selector requires."""

    def __init__(self) -> None:
        self._items: dict[_Slot, dict[T, None]] = {}
        self._slots: dict[T, list[_Slot]] = {}
        self._by_key_alone = 0

    def __len__(self) -> int:
        return len(self._slots)

    def add(self, item: T, selector: Selector, namespaces: Iterable[str] | None) -> None:
        listed = () if namespaces is None else tuple(namespaces)
        namespace = listed[0] if len(listed) == 1 else None
        choices: list[list[_Slot]] = [
            [(namespace, requirement.key, value) for value in requirement.values]
            for requirement in selector.requirements
            if requirement.operator == "In"
        ] or [[(namespace, each.key, None)] for each in selector.requirements if each.operator == "Exists"]
        unfiled: list[_Slot] = [(namespace, None, None)]
        slots = min(choices or [unfiled], key=self._crowding)
        self._slots[item] = slots
        self._by_key_alone += _is_by_key(slots)
        for slot in slots:
            self._items.setdefault(slot, {})[item] = None

    def _crowding(self, slots: list[_Slot]) -> int:
        return sum(1 + len(self._items.get(slot, ())) for slot in slots)

    def remove(self, item: T) -> None:
        slots = self._slots.pop(item)
        self._by_key_alone -= _is_by_key(slots)
        for slot in slots:
            del self._items[slot][item]
            if not self._items[slot]:
                del self._items[slot]

    def candidates(self, namespace: str, labels: Mapping[str, str]) -> list[T]:
        """Every item that matches, once, among some that do not."""
        found: list[T] = []
        if items := self._items:
            for scope in (namespace, None):
                found += items.get((scope, None, None), ())
                for key, value in labels.items():
                    found += items.get((scope, key, value), ())
                if self._by_key_alone:
                    for key in labels:
                        found += items.get((scope, key, None), ())
        return found


def _is_by_key(slots: list[_Slot]) -> bool:
    return any(key is not None and value is None for _, key, value in slots[:1])
