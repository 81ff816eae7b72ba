"""Fixtures that run `berth` commands in the test process, on manifests written to files."""

import gc
import itertools
import json
from typing import NamedTuple

import pytest
import yaml

from scheduler.cli import main

JSON = ("-o", "json")


class Result(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code != 2, self.err
        return json.loads(self.out)

    @property
    def nodes(self):
        """From simulate's JSON: each pod's node, by name."""
        return {pod["name"]: pod["node"] for pod in self.json["pods"]}

    @property
    def words(self):
        """The text with its wrapping undone."""
        return " ".join(self.out.split())


def get_suggested_steps(explanation):
    """Return the steps of each suggested change in the JSON of `berth explain`."""
    return [change["steps"] for change in explanation["changes"]]


@pytest.fixture
def write(tmp_path):
    """Saves manifests as YAML, or text or bytes as they are, and returns the path."""
    numbers = itertools.count()

    def save(content, name=None):
        path = tmp_path / (name or f"input-{next(numbers)}.yaml")
        if isinstance(content, list):
            content = yaml.dump_all(content, Dumper=yaml.CSafeDumper)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return str(path)

    return save


@pytest.fixture
def run(write, capsys, monkeypatch, tmp_path):
    """Runs `berth` in this process. A list among the arguments is saved, and passed with -f."""
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "no-kubeconfig"))

    def berth(*arguments):
        argv = []
        for each in arguments:
            argv += ["-f", write(each)] if isinstance(each, list) else [str(each)]
        capsys.readouterr()
        code = main(argv)
        gc.unfreeze()
        return Result(code, *capsys.readouterr())

    return berth
