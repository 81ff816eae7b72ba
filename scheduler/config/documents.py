"""Reads YAML or JSON as editors and shells save it, and within limits."""

import io
import json
import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec
import yaml

from scheduler.config.errors import ConfigError, quoted

_MAX_DEPTH = 100
# How many values aliases may add to one file, and how many more for each value that is written out in it.
# A long text counts as several.
_MAX_ALIASED_VALUES = 5_000_000
_ALIASED_PER_WRITTEN = 20
_CHARACTERS_PER_VALUE = 16
# Larger JSON was not typed by hand, and is not worth a second pass to look for repeated keys.
_MAX_TYPED_JSON = 2**20
# What pasting leaves in a line, and is hard to see or to suspect.
_PASTED = {
    r" *\t": "a tab for indentation",
    r"[^#]*\xa0": "a no-break space",
    r"```": "a Markdown fence",
    r"\s*//": "a // comment",
}
_MERGE = "tag:yaml.org,2002:merge"
_Base: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class _Loader(_Base):  # type: ignore[misc]
    """`repeats` is as for `parse_documents`."""

    def __init__(self, text: str, repeats: list[str] | None = None) -> None:
        super().__init__(text)
        self._repeats = repeats
        # These now hold merged keys too, which may well repeat their own.
        self._flattened: set[yaml.MappingNode] = set()

    def construct_document(self, node: yaml.Node) -> Any:
        self._flattened.clear()
        return super().construct_document(node)

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        if node in self._flattened:
            return
        for key in _repeated_keys(node):
            if self._repeats is None:
                raise yaml.MarkedYAMLError(None, None, _twice(key.value), key.start_mark)
            self._repeats.append(f"line {key.start_mark.line + 1}: {_twice(key.value)}")
        self._flattened.add(node)
        if any(key.tag == _MERGE for key, _ in node.value):
            if self._repeats is None:
                # By YAML's rule a mapping's own keys beat merged ones. To kubectl the later one wins.
                node.value.sort(key=lambda pair: pair[0].tag != _MERGE)
            node.value = [each for pair in node.value for each in self._expanded(pair)]

    def _expanded(self, pair: tuple[yaml.Node, yaml.Node]) -> list[tuple[yaml.Node, yaml.Node]]:
        alone = yaml.MappingNode("tag:yaml.org,2002:map", [pair])
        super().flatten_mapping(alone)
        return list(alone.value)


def _repeated_keys(node: yaml.MappingNode) -> Iterator[yaml.ScalarNode]:
    seen = set()
    for key, _ in node.value:
        if isinstance(key, yaml.ScalarNode) and key.tag != _MERGE:
            if key.value in seen:
                yield key
            seen.add(key.value)


def _twice(key: str) -> str:
    return f"key {quoted(key)} appears twice"


def _number(loader: Any, node: yaml.ScalarNode) -> Any:
    """To Kubernetes 22:30 is text, and not a number in base 60."""
    return node.value if ":" in node.value else yaml.SafeLoader.yaml_constructors[node.tag](loader, node)


for _tag in ("int", "float"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", _number)
# Kubernetes has no dates, and takes `=` as a word.
for _tag in ("timestamp", "value"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", yaml.SafeLoader.construct_yaml_str)


def read_file(path: Path, max_bytes: int) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except OSError as error:
        raise ConfigError("", f"cannot be read: {error.strerror}") from None
    if len(data) > max_bytes:
        raise ConfigError("", f"is larger than the limit of {max_bytes // 2**20} MiB")
    return data


def decode_text(data: bytes) -> str:
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"line {line}", "is not UTF-8 or UTF-16 text; save the file as UTF-8") from None


def parse_documents(data: bytes, repeats: list[str] | None = None) -> Iterator[Any]:
    """Each document that is not empty. Raises ConfigError.

    A repeated key is an error, as it is to kube-scheduler. With `repeats` it is listed there instead, and
    its last value counts, as it does for kubectl.
    """
    text = decode_text(data)
    try:
        if text.lstrip().startswith("{"):
            try:
                yield _parse_json(text, repeats)
                return
            except msgspec.DecodeError:
                pass  # YAML's flow style starts the same way, and its errors give a line.
        _check_size(text)
        loader: Any = partial(_Loader, repeats=repeats)
        yield from (document for document in yaml.load_all(text, loader) if document is not None)
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, text) from None
    except ConfigError:
        raise
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise ConfigError("", f"not valid YAML or JSON: {str(error).splitlines()[0]}") from None
    except LookupError, TypeError, AttributeError:
        raise ConfigError("", "not valid YAML or JSON: a value does not suit its !! tag") from None


def _syntax_error(error: yaml.MarkedYAMLError, text: str) -> ConfigError:
    problem = f"not valid YAML or JSON: {error.problem}"
    if error.problem_mark is None:
        return ConfigError("", problem)
    line = error.problem_mark.line + 1
    # The parser does not say which character, and may stumble only on the line after it.
    nearby = list(islice(enumerate(io.StringIO(text, None), 1), max(line - 2, 0), line))
    for number, content in reversed(nearby):
        for pattern, name in _PASTED.items():
            if re.match(pattern, content):
                return ConfigError(f"line {line}", f"{problem}; line {number} has {name}")
    return ConfigError(f"line {line}", problem)


def _parse_json(text: str, repeats: list[str] | None) -> Any:
    def look_for_repeats(pairs: list[tuple[str, Any]]) -> None:
        for key, count in Counter(key for key, _ in pairs).items():
            if count > 1:
                if repeats is None:
                    raise ConfigError("", _twice(key))
                repeats.append(_twice(key))

    document = msgspec.json.decode(text)
    if len(text) <= _MAX_TYPED_JSON:
        json.loads(text, object_pairs_hook=look_for_repeats)
    return document


def _check_size(text: str) -> None:
    """Walks the parser's events, which need no recursion, before anything is built from them."""
    sizes: dict[str, int] = {}
    open_collections: list[tuple[str | None, int]] = []
    values = aliased = 0
    event: Any
    for event in yaml.parse(text, _Loader):
        mark = event.start_mark
        if isinstance(event, yaml.ScalarEvent):
            size = 1 + len(event.value) // _CHARACTERS_PER_VALUE
            values += size
            if event.anchor:
                sizes[event.anchor] = size
        elif isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, values))
            values += 1
            if event.anchor:
                sizes[event.anchor] = 2**63  # An alias inside its own anchor never ends.
            if len(open_collections) > _MAX_DEPTH:
                raise yaml.MarkedYAMLError(None, None, f"nested more than {_MAX_DEPTH} deep", mark)
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = open_collections.pop()
            if anchor:
                sizes[anchor] = values - before
        elif isinstance(event, yaml.AliasEvent):
            size = sizes.get(event.anchor or "", 0)
            values, aliased = values + size, aliased + size
            if aliased > _MAX_ALIASED_VALUES + _ALIASED_PER_WRITTEN * (values - aliased):
                problem = f"aliases expand to more than {_MAX_ALIASED_VALUES:,} values"
                raise yaml.MarkedYAMLError(None, None, problem, mark)
