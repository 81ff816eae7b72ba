"""Finds the CEL selectors in a manifest that do not compile."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any


def find_invalid_selectors(value: Any, path: str = "spec") -> Iterator[str]:
    """Yield the path and the compile error of each invalid selector."""
    if isinstance(value, list):
        for i, item in enumerate(value):
            yield from find_invalid_selectors(item, f"{path}[{i}]")
    elif isinstance(value, dict):
        for key, item in value.items():
            if key != "cel":
                yield from find_invalid_selectors(item, f"{path}.{key}")
            elif problem := _get_compile_error(item["expression"]):
                yield f"{path}.cel.expression: does not compile: {problem}"


@lru_cache(maxsize=256)
def _get_compile_error(expression: str) -> str:
    # The library is slow to import, and most inputs have no selector.
    from scheduler.plugins.devices.cel import Program

    try:
        Program(expression)
    except ValueError as error:
        return str(error)
    return ""
