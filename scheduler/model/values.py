"""Building blocks for small immutable values that many objects share."""

import sys
from collections.abc import Callable, Mapping
from datetime import datetime
from functools import lru_cache, wraps
from typing import Annotated, Any, NoReturn, override

import msgspec

# As the API declares it. A manifest that no API server has checked could otherwise overflow a column.
Int32 = Annotated[int, msgspec.Meta(ge=-(2**31), le=2**31 - 1)]

_INTERNED_ENTRIES = 2048
_INTERNED_BYTES = 8192


class Value(msgspec.Struct, frozen=True, gc=False):
    """Immutable and free of cycles, so the garbage collector never has to visit it."""


class Key(msgspec.Struct, frozen=True, gc=False, cache_hash=True):
    """A value that is looked up often."""


class Wire(msgspec.Struct, rename="camel", gc=False):
    """Part of an API object as JSON spells it. Fields that it does not declare are dropped."""


class FrozenMap[V](dict[str, V]):
    """A dict that can be shared and hashed."""

    __slots__ = ("_hash",)
    _hash: int

    @override
    def __hash__(self) -> int:  # type: ignore[override]
        try:
            return self._hash
        except AttributeError:
            self._hash = hash(frozenset(self.items()))
            return self._hash

    @override
    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenMap, (dict(self),)

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("this mapping is shared and cannot be changed")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse


Labels = FrozenMap[str]
EMPTY: FrozenMap[Any] = FrozenMap()


def interned[**P, V](parse: Callable[P, V]) -> Callable[P, V]:
    """Parse equal JSON once, so that replicas share the result. The first argument is the JSON."""
    plain: Any = parse
    cached = lru_cache(maxsize=_INTERNED_ENTRIES)(plain)

    @wraps(parse)
    def lookup(*args: Any) -> Any:
        return (cached if len(args[0]) <= _INTERNED_BYTES else plain)(*args)

    return lookup  # type: ignore[return-value]


def decoder(wire_type: Any) -> Callable[[bytes], Any]:
    """Decode a field that was kept as raw JSON. Absent and null both give None."""
    decode = msgspec.json.Decoder(wire_type | None).decode
    return lambda raw: decode(raw) if raw else None


def freeze(mapping: Mapping[str, str] | None) -> Labels:
    if not mapping:
        return EMPTY
    return FrozenMap({sys.intern(key): sys.intern(value) for key, value in mapping.items()})


def seconds(timestamp: str | None, default: float) -> float:
    try:
        return datetime.fromisoformat(timestamp).timestamp() if timestamp else default
    except ValueError:
        # An API server also stores the years 0 and 10000.
        return default
