"""What Berth 0.1.0 released. Later releases may add to it, and must keep all of it working.

The files in `expected` and `samples` came from that release, so do not regenerate them from later code.
`test_436db24*.py` pin what the next release added, with the files in `436db24`.
These tests import nothing private, so that they outlive any rewrite.
"""

import json
from pathlib import Path

import yaml

HERE = Path(__file__).parent


def stored(name):
    text = (HERE / name).read_text()
    return json.loads(text) if name.endswith(".json") else yaml.safe_load(text)


def assert_keeps(now, released, path="$"):
    """Equal in value and in type, except that a mapping may have gained keys."""
    assert type(now) is type(released), f"{path} was {released!r}, and is {now!r}"
    if isinstance(released, dict):
        for key, value in released.items():
            assert key in now, f"{path}.{key} is gone"
            assert_keeps(now[key], value, f"{path}.{key}")
    elif isinstance(released, list):
        assert len(now) == len(released), f"{path} was {released!r}, and is {now!r}"
        for i, value in enumerate(released):
            assert_keeps(now[i], value, f"{path}[{i}]")
    else:
        assert now == released, f"{path} was {released!r}, and is {now!r}"


def fields(value, path="$"):
    """Each path in a JSON value, with its type. The items of a list share one path."""
    found = {(path, type(value).__name__)}
    if isinstance(value, dict):
        found = found.union(*(fields(item, f"{path}.{key}") for key, item in value.items()))
    elif isinstance(value, list):
        found = found.union(*(fields(item, f"{path}[]") for item in value))
    return found
