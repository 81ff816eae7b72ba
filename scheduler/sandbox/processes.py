"""Child processes and scratch folders that cannot outlive their owner."""

import contextlib
import itertools
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from scheduler.sandbox.errors import SandboxError

_START_TIMEOUT = 120.0
_STOP_TIMEOUT = 15.0
_TMPFS = "/dev/shm"
_TMPFS_ROOM = 2**30  # containers often have 64 MiB there, less than etcd's first log segment


class PortTaken(SandboxError):
    """Another process bound the port between our choosing and using it."""


def free_port() -> int:
    """A loopback port below the ephemeral range, so that no outgoing connection takes it during a restart."""
    for port in random.SystemRandom().sample(range(20000, 32000), 100):
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port
    raise SandboxError("found no free port on 127.0.0.1 between 20000 and 32000")


class Process:
    """A running program. Its output goes to `log_path`; `url` is where it listens, if it does."""

    def __init__(self, name: str, child: subprocess.Popen[bytes], log_path: Path, url: str) -> None:
        self.name = name
        self.pid = child.pid
        self.log_path = log_path
        self.url = url
        self._child = child

    @property
    def exit_code(self) -> int | None:
        return self._child.poll()

    def log(self) -> str:
        return self.log_path.read_text(errors="replace")

    def send_signal(self, number: int) -> None:
        self._child.send_signal(number)

    def wait(self, timeout: float = _STOP_TIMEOUT) -> int:
        return self._child.wait(timeout)

    def kill(self) -> int:
        self._child.kill()
        return self._child.wait()

    def stop(self) -> int:
        """Ask it to end, and kill it if it does not. Returns the exit code."""
        self._child.terminate()
        try:
            return self.wait()
        except subprocess.TimeoutExpired:
            return self.kill()

    def check_running(self) -> None:
        if self.exit_code is not None:
            kind = PortTaken if "address already in use" in self.log().lower() else SandboxError
            raise kind(f"{self.name} exited with code {self.exit_code}:\n{self._last_lines()}")

    def wait_until(self, ready: Callable[[], bool]) -> None:
        deadline = time.monotonic() + _START_TIMEOUT
        while not ready():
            self.check_running()
            if time.monotonic() > deadline:
                self.kill()
                raise SandboxError(
                    f"{self.name} was not ready in {_START_TIMEOUT:.0f} s:\n{self._last_lines()}"
                )
            time.sleep(0.05)

    def _last_lines(self) -> str:
        return "\n".join(self.log().splitlines()[-15:])


class ProcessGroup:
    """Starts processes in a group of their own, led by the reaper, out of reach of the terminal's Ctrl-C."""

    def __init__(self) -> None:
        roomy = os.access(_TMPFS, os.W_OK) and shutil.disk_usage(_TMPFS).free > _TMPFS_ROOM
        self.directory = Path(tempfile.mkdtemp(prefix="berth-"))
        self.fast_directory = Path(tempfile.mkdtemp(prefix="berth-", dir=_TMPFS if roomy else self.directory))
        self._processes: list[Process] = []
        self._serial = itertools.count(1)
        self._reaper = subprocess.Popen(
            [
                sys.executable,
                "-I",
                "-S",
                Path(__file__).with_name("reaper.py"),
                self.fast_directory,
                self.directory,
            ],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )

    def new_path(self, name: str, suffix: str) -> Path:
        return self.directory / f"{name}-{next(self._serial)}{suffix}"

    def start(
        self, name: str, command: Sequence[str | Path], *, url: str = "", env: Mapping[str, str] | None = None
    ) -> Process:
        log_path = self.new_path(name, ".log")
        with log_path.open("wb") as log:
            try:
                child = subprocess.Popen(
                    command,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    env={**os.environ, **(env or {})},
                    process_group=self._reaper.pid,
                )
            except OSError as error:
                raise SandboxError(f"cannot run {command[0]}: {error.strerror}") from error
        process = Process(name, child, log_path, url)
        self._processes = [*(other for other in self._processes if other.exit_code is None), process]
        return process

    def close(self) -> None:
        # The data is thrown away, so there is nothing for a graceful stop to save.
        os.killpg(self._reaper.pid, signal.SIGKILL)
        for process in self._processes:
            process.kill()
        self._reaper.communicate()
        shutil.rmtree(self.fast_directory, ignore_errors=True)
        shutil.rmtree(self.directory, ignore_errors=True)
