"""Turns parsed YAML into typed structs, refusing what they do not declare."""

import re
from functools import cache
from typing import Any

import msgspec
from msgspec import inspect

from scheduler.config.errors import ConfigError, quoted, suggestion, unknown_field

_type_info = cache(inspect.type_info)
_AT = re.compile(r"(.*?)(?: - at `(?:key` in `)?\$(.*)`)?", re.DOTALL)
_WORDS = {
    "int": "a whole number",
    "float": "a number",
    "str": "a string",
    "bool": "true or false",
    "array": "a list",
    "object": "a mapping",
}


def convert[T](value: Any, target: type[T], path: str) -> T:
    """Raises ConfigError with the full path. A null field counts as absent, as it does in Kubernetes."""
    cleaned = _clean(value, _type_info(target), path)  # type: ignore[arg-type]
    try:
        return msgspec.convert(cleaned, target)
    except msgspec.ValidationError as error:
        problem, at = _AT.fullmatch(str(error)).groups("")  # type: ignore[union-attr]
        problem = problem.replace(" | null", "").replace("Object missing required field", "needs the field")
        problem = re.sub(r"`(int|float|str|bool|array|object)`", lambda match: _WORDS[match[1]], problem)
        raise ConfigError((path + at).lstrip("."), problem[:1].lower() + problem[1:]) from None


def _clean(value: Any, info: inspect.Type, path: str) -> Any:
    if isinstance(info, inspect.Metadata):
        return _clean(value, info.type, path)
    if isinstance(info, inspect.UnionType):
        members = [member for member in info.types if not isinstance(member, inspect.NoneType)]
        return _clean(value, members[0], path) if len(members) == 1 and value is not None else value
    if isinstance(info, inspect.StructType) and isinstance(value, dict):
        fields = {field.encode_name: field.type for field in info.fields}
        for key in value:
            if key not in fields:
                raise ConfigError(path, unknown_field(key, fields))
        prefix = f"{path}." if path else ""
        return {
            key: _clean(item, fields[key], prefix + key) for key, item in value.items() if item is not None
        }
    if isinstance(info, inspect.CollectionType) and isinstance(value, list):
        return [_clean(item, info.item_type, f"{path}[{i}]") for i, item in enumerate(value)]
    if isinstance(info, inspect.LiteralType) and value not in info.values:
        raise ConfigError(
            path, f"{quoted(value)} is not allowed; {suggestion(str(value), map(str, info.values))}"
        )
    if isinstance(info, inspect.IntType) and isinstance(value, float) and value.is_integer():
        return int(value)
    return value
