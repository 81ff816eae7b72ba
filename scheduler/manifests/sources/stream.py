"""A file of manifests: YAML, or several JSON objects in a row, as jq writes them."""

import json
import re
from collections.abc import Iterable
from typing import Any

from scheduler.config.documents import decode_text, parse_documents
from scheduler.config.errors import ConfigError

_NOT_SPACE = re.compile(r"\S")


def parse_stream(data: bytes, repeats: list[str]) -> Iterable[Any]:
    """Return the documents in `data`, and add duplicate keys to `repeats`. Raises ConfigError."""
    pieces = _split_json(decode_text(data)) if data[:1000].lstrip().startswith(b"{") else []
    if len(pieces) < 2:
        return parse_documents(data, repeats)
    documents: list[Any] = []
    for line, piece in pieces:
        where = f"the object from line {line}"
        own: list[str] = []
        try:
            documents += parse_documents(piece.encode(), own)
        except ConfigError as error:
            raise ConfigError(where, str(error)) from None
        repeats += (f"{where}: {repeat}" for repeat in own)
    return documents


def _split_json(text: str) -> list[tuple[int, str]]:
    """Return each JSON value with its first line number, or an empty list if `text` may be YAML."""
    decoder = json.JSONDecoder()
    pieces: list[tuple[int, str]] = []
    line = 1
    start = end = 0
    while found := _NOT_SPACE.search(text, end):
        line += text.count("\n", start, found.start())
        start = found.start()
        try:
            _, end = decoder.raw_decode(text, start)
        except RecursionError:
            raise ConfigError("", "is nested too deeply") from None
        except ValueError as error:
            # YAML may begin with one JSON object, but no second can follow it directly.
            if not pieces or (len(pieces) == 1 and found[0] != "{"):
                return []
            raise _locate_error(error, line) from None
        pieces.append((line, text[start:end]))
    return pieces


def _locate_error(error: ValueError, first_line: int) -> ConfigError:
    if not isinstance(error, json.JSONDecodeError):
        return ConfigError(f"line {first_line}", f"not valid JSON: {error}")
    # An object that was cut short shows only where the next one starts.
    within = f", in the object from line {first_line}" if error.lineno != first_line else ""
    return ConfigError(f"line {error.lineno}", f"not valid JSON{within}: {error.msg.removesuffix(' at')}")
