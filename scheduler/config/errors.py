"""Errors in what users hand in."""

import difflib
from collections.abc import Iterable, Sequence


class ConfigError(ValueError):
    """The message names the field, and is fit to show without a traceback."""

    def __init__(self, path: str, problem: str) -> None:
        super().__init__(f"{path}: {problem}" if path else problem)


def quoted(value: object) -> str:
    """Short, and with control characters escaped, so that it stays text in a terminal."""
    text = repr(value)
    return text if len(text) <= 80 else f"{text[:77]}..."


def first_few(items: Sequence[str], most: int = 5) -> str:
    return "; ".join(items[:most]) + (f"; and {len(items) - most:,} more" if len(items) > most else "")


def closest(word: str, valid: Iterable[str], cutoff: float) -> str | None:
    """Whatever its case. `cutoff` is how alike the two must be, from 0 to 1."""
    by_lower = {name.lower(): name for name in valid}
    close = difflib.get_close_matches(word.lower()[:200], by_lower, n=1, cutoff=cutoff)
    return by_lower[close[0]] if close else None


def suggestion(word: str, valid: Iterable[str]) -> str:
    names = sorted(set(valid))
    if meant := closest(word, names, 0.6):
        return f"did you mean {meant!r}?"
    return f"expected one of {', '.join(names)}" if names else "there are none here"


def unknown_field(key: object, valid: Iterable[str]) -> str:
    return f"unknown field {quoted(key)}; {suggestion(str(key), valid)}"
