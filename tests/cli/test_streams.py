"""Output that goes to a terminal, or to a reader that has gone."""

import json
import os
import subprocess
import sys

import pytest

from scheduler.manifests.sources.snapshot import encode_json
from tests.support import make_node, make_pod
from tests.support.engine import HEADER

CONTROLS = "\x1b\x85\x9b\u202e\u2066"


def test_json_escapes_controls_and_keeps_their_value(run, write):
    objects = [make_node("n1"), make_pod("p", schedulerName=CONTROLS)]
    config = write([HEADER], "not-utf8-\udcff.yaml")
    for command in (["simulate"], ["explain", "p"], ["capacity"]):
        result = run(*command, objects, "--config", config, "-o", "json")
        assert result.out.replace("\n", "").isprintable()
        assert repr(CONTROLS) in repr(result.json)
    snapshot = b"".join(encode_json(objects)).decode()
    assert snapshot.replace("\n", "").isprintable()
    assert json.loads(snapshot)["items"] == objects


@pytest.mark.parametrize(
    ("line", "gone", "code"),
    [
        ("--help", "stdout", 0),
        ("sandbox --demo", "stdout", 141),
        ("simulate -f {manifests}", "stdout", 1),
        ("simulate -f absent.yaml", "stderr", 2),
        ("validate {config}", "stdout", 0),
    ],
)
def test_a_reader_that_has_gone_causes_no_traceback(write, monkeypatch, line, gone, code):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    files = {"manifests": write([make_node("n1"), make_pod("p", cpu=9)]), "config": write([HEADER])}
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "wb") as pipe:
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, gone: pipe}
        done = subprocess.run([sys.executable, "-m", "scheduler", *line.format(**files).split()], **streams)
    assert (done.returncode, done.stdout or done.stderr or b"") == (code, b"")
