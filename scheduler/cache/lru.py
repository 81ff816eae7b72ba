"""A bounded cache. A cycle reads a dozen of them, and a library's wrappers would add a tenth to its cost."""

from collections import OrderedDict
from collections.abc import Callable


class Lru[K, V](OrderedDict[K, V]):
    """Past its limit it drops the least recently used item, and tells `on_drop`."""

    def __init__(self, limit: int, on_drop: Callable[[K, V], None] | None = None) -> None:
        super().__init__()
        self._limit = limit
        self._on_drop = on_drop

    def use(self, key: K) -> V:
        """Raises KeyError."""
        self.move_to_end(key)
        return self[key]

    def keep(self, key: K, value: V) -> V:
        self[key] = value
        if len(self) > self._limit:
            self.drop_oldest()
        return value

    def drop_oldest(self) -> None:
        key, value = self.popitem(last=False)
        if self._on_drop is not None:
            self._on_drop(key, value)
