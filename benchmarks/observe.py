"""Ways to look at a run that cost this process and the API server next to nothing."""

import contextlib
import http.client
import re
import socket
import ssl
import threading
import time
from pathlib import Path
from urllib.parse import urlsplit

from benchmarks import progress
from benchmarks.workloads import MEASURED
from scheduler.sandbox.errors import SandboxError

_METADATA_ONLY = "application/vnd.kubernetes.protobuf;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
# A protobuf WatchEvent begins with its type: field 1, its length, its text.
_DELETED, _ERROR = b"\n\x07DELETED", b"\n\x05ERROR"
# ObjectMeta's field 5 is the UID. Field 6, the resourceVersion, follows with its length.
_BEFORE_VERSION = re.compile(rb"\x2a\x24[0-9a-f-]{36}\x32(.)", re.DOTALL)
_POD_NAME = re.compile(rb"pod-\d+")


class BenchError(SandboxError):
    """A run that gave no figures."""


def cpu_seconds(pid):
    """Of all its threads. The number is the one that clock_getcpuclockid gives, which Python lacks."""
    return time.clock_gettime(~pid << 3 | 2)


def memory_mib(pid, field="VmHWM"):
    """The peak resident size, or with VmRSS the present one."""
    return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def count_objects(api, kind, namespace):
    page = api.request("GET", api.path(kind, None, namespace), query={"limit": "1"})
    return len(page["items"] or ()) + page["metadata"].get("remainingItemCount", 0)


def wait_until(done, what, process, deadline):
    while not done():
        process.check_running()
        if time.monotonic() > deadline:
            raise BenchError(f"timed out waiting for {what}")
        progress.tick(f"waiting for {what}")
        time.sleep(0.25)


def until_running(plane, process, deadline):
    path, query = (
        plane.api.path("Pod", None, MEASURED),
        {"fieldSelector": "status.phase=Pending", "limit": "1"},
    )
    wait_until(
        lambda: not plane.api.request("GET", path, query=query)["items"], "the pods to run", process, deadline
    )


def settle(*processes):
    """Wait until together they use under 15% of a core."""
    deadline, before = time.monotonic() + 120, float("-inf")
    while (used := sum(cpu_seconds(process.pid) for process in processes)) - before >= 0.15 * 0.5:
        if time.monotonic() > deadline:
            raise BenchError(f"{' and '.join(process.name for process in processes)} never went idle")
        before = used
        time.sleep(0.5)


class BindWatch:
    """Watches the measured pods that have no node. To such a watch, a bind looks like a deletion.

    `on_start` is called at the first change to any of them. With a backlog that is the first bind, or the
    first nomination where pods preempt. With traffic it is the first arrival.
    """

    def __init__(self, plane, on_start, *, names, namespace=MEASURED):
        self.times = []
        self.names = []
        self._plane, self._on_start, self._with_names = plane, on_start, names
        self._problem, self._closing, self._lock = None, False, threading.Lock()
        self._tls = ssl.create_default_context(cafile=plane.credentials.ca_file)
        self._path = plane.api.path("Pod", None, namespace)
        self._version = plane.api.request("GET", self._path, query={"limit": "1"})["metadata"][
            "resourceVersion"
        ]
        self._connect()
        self._thread = threading.Thread(target=self._follow, name="binds", daemon=True)
        self._thread.start()

    def count(self):
        if self._problem:
            raise BenchError(f"the watch on pods ended: {self._problem}")
        return len(self.times)

    def close(self):
        with self._lock, contextlib.suppress(OSError):
            self._closing = True
            self._socket.shutdown(socket.SHUT_RDWR)
        self._thread.join()
        self._connection.close()

    def _connect(self):
        self._connection = http.client.HTTPSConnection(urlsplit(self._plane.server).netloc, context=self._tls)
        self._connection.request(
            "GET",
            f"{self._path}?watch=true&fieldSelector=spec.nodeName%3D&resourceVersion={self._version}",
            headers={"Authorization": f"Bearer {self._plane.credentials.token}", "Accept": _METADATA_ONLY},
        )
        self._socket = self._connection.sock
        self._response = self._connection.getresponse()
        if self._response.status != 200:
            raise BenchError(f"cannot watch pods: HTTP {self._response.status}")

    def _follow(self):
        """A busy API server drops a watch that falls ten events behind. It resumes with none lost."""
        try:
            while True:
                if last := self._read():
                    found = _BEFORE_VERSION.search(last)
                    self._version = last[found.end() :][: found[1][0]].decode()
                with self._lock:
                    if self._closing:
                        return
                    self._connection.close()
                    self._connect()
        except (OSError, ValueError, http.client.HTTPException, BenchError) as error:
            self._problem = str(error) or repr(error)

    def _read(self):
        """Returns the last frame."""
        read, last = self._response.read, None
        while frame := read(int.from_bytes(read(4))):
            if frame.startswith(_ERROR):
                raise BenchError(repr(frame))
            if self._on_start:
                self._on_start()
                self._on_start = None
            if frame.startswith(_DELETED):
                if self._with_names:
                    self.names.append(_POD_NAME.search(frame)[0].decode())
                self.times.append(time.monotonic())
            last = frame
        return last
