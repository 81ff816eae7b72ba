"""Output to a pipe that is read late, or never."""

import os
import queue
import subprocess
import sys

import pytest

from scheduler.telemetry.log_stream import NonBlockingLogStream

LINE = b"x" * 1023 + b"\n"
FLOOD = """
import logging, sys, structlog
from scheduler.telemetry import logs

with logs.configure("info", "json"):
    for i in range(2000):
        structlog.get_logger().info("ours", padding="x" * 100)
        logging.getLogger("library").warning("theirs")
        print("printed" * 20)
        print("printed", file=sys.stderr)
"""


@pytest.fixture
def pipe():
    read, write = os.pipe()
    with open(read, "rb") as reader, open(write, "wb") as writer:
        yield reader, writer.fileno()


@pytest.mark.parametrize("blocking", [True, False])
def test_past_the_bound_whole_lines_are_dropped_and_reported_once_there_is_room(pipe, blocking):
    reader, descriptor = pipe
    os.set_blocking(descriptor, blocking)
    losses = queue.Queue()
    log_stream = NonBlockingLogStream(descriptor, losses.put)
    for _ in range(6000):
        log_stream.write(LINE)
    assert log_stream.crowded
    assert not log_stream.drain(0, 0)
    kept = 6000 - log_stream.dropped
    assert 4096 <= kept < 6000
    assert reader.read(kept * len(LINE)) == LINE * kept
    assert log_stream.drain(30, 30)
    assert (losses.get_nowait(), losses.qsize()) == (log_stream.dropped, 0)


def test_lines_for_a_reader_that_has_gone_are_counted(pipe):
    reader, descriptor = pipe
    reader.close()
    log_stream = NonBlockingLogStream(descriptor, print)
    log_stream.write(LINE * 3)
    assert (log_stream.drain(30, 30), log_stream.dropped) == (True, 3)


def test_nothing_is_lost_at_exit():
    done = subprocess.run([sys.executable, "-c", FLOOD], capture_output=True, text=True, check=True)
    assert [done.stderr.count(word) for word in ("ours", "theirs", "printed")] == [2000] * 3
    assert done.stdout.count("\n") == 2000


def test_a_reader_that_has_stopped_does_not_prevent_the_exit(pipe):
    _, descriptor = pipe
    done = subprocess.run([sys.executable, "-c", FLOOD], stdout=descriptor, stderr=descriptor, timeout=120)
    assert done.returncode == 0
