"""Refreshes the web page's data within a share of one core, and only while a client polls."""

import asyncio
import math
import time
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import NamedTuple, Protocol

import msgspec

from scheduler.config.errors import ConfigError
from scheduler.explain.cluster_status_builder import ClusterStatusBuilder
from scheduler.explain.pending_workloads import PendingWorkload
from scheduler.explain.render.cluster_status import format_headline
from scheduler.manifests.manifest import Manifest
from scheduler.model.kinds import POD
from scheduler.model.pod import PodInfo
from scheduler.ui import views
from scheduler.ui.views import Json

# After a refresh, sleep this many times its duration, and at least _MIN_IDLE_SECONDS.
_IDLE_TIME_FACTOR = 2
_MIN_IDLE_SECONDS = 0.3
_POLL_SECONDS = 20
_CLIENT_TIMEOUT_SECONDS = 60
_REMEDY_TTL_SECONDS = 30


class Source(Protocol):
    # The API server's address, or the files' names.
    title: str
    is_live: bool

    @property
    def problem(self) -> str:
        """The error that may make the data stale, or ""."""

    def get_builder_factory(self) -> Callable[[], ClusterStatusBuilder] | None:
        """Return a function that builds the current status in another thread, or None while loading."""

    async def fetch_manifest(self, pod: PodInfo) -> Manifest | None:
        """Fetch the manifest of a pod for which the snapshot has none."""


class _CachedRemedy(NamedTuple):
    found_at: float
    nearest: str
    remedy: str | None


class Viewer:
    """A ClusterStatusBuilder is not thread-safe, so one worker thread runs all calls on it."""

    def __init__(self, source: Source, changed: asyncio.Event) -> None:
        self._source = source
        self._changed = changed
        self._thread = ThreadPoolExecutor(1, "survey")
        self._builder: ClusterStatusBuilder | None = None
        self._overview: Json = {"status": None, "map": None, "headline": "", "updatedAt": None}
        self._remedies: dict[Hashable, _CachedRemedy] = {}
        self._error = ""
        # It rises whenever the page has something new to show. A restarted server does not repeat one.
        self._version = int(time.time() * 1000)
        self._published = asyncio.Event()
        self._published_problem = ""
        self._polled = asyncio.Event()
        self._polled_at = time.monotonic()

    async def run(self) -> None:
        try:
            while True:
                await self._changed.wait()
                while time.monotonic() - self._polled_at > _CLIENT_TIMEOUT_SECONDS:
                    self._polled.clear()
                    await self._polled.wait()
                self._changed.clear()
                start_time = time.monotonic()
                await self._refresh()
                await asyncio.sleep(
                    max(_IDLE_TIME_FACTOR * (time.monotonic() - start_time), _MIN_IDLE_SECONDS)
                )
        finally:
            self._thread.shutdown(wait=False, cancel_futures=True)

    async def wait_for_overview(self, after: int) -> Json:
        """Return the overview when its version differs from `after`, or after _POLL_SECONDS."""
        self._polled_at = time.monotonic()
        self._polled.set()
        if after == self._version:
            with suppress(TimeoutError):
                async with asyncio.timeout(_POLL_SECONDS):
                    await self._published.wait()
        source, problem = self._source, self._source.problem or self._error
        state = "live" if source.is_live else "files"
        if problem or self._builder is None:
            state = "disconnected" if problem else "loading"
        header = {"version": self._version, "state": state, "problem": problem, "source": source.title}
        return header | (self._overview if after != self._version else {})

    async def get_node(self, name: str) -> Json | None:
        return (
            None
            if self._builder is None
            else await self._run_in_worker(views.render_node, self._builder, name)
        )

    async def search_objects(self, text: str) -> Json | None:
        return (
            None
            if self._builder is None
            else await self._run_in_worker(views.search_objects, self._builder, text)
        )

    async def get_pod(self, key: str) -> Json | None:
        if (builder := self._builder) is None or (pod := builder.snapshot.pods.get(key)) is None:
            return None
        manifest = None if key in builder.snapshot.manifests[POD] else await self._source.fetch_manifest(pod)
        return await self._run_in_worker(_explain_pod, builder, pod, manifest)

    async def _run_in_worker[T](self, function: Callable[..., T], *args: object) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, partial(function, *args))

    async def _refresh(self) -> None:
        if self._source.problem != self._published_problem:
            self._published_problem = self._source.problem
            self._publish()
        if self._source.problem or (builder_factory := self._source.get_builder_factory()) is None:
            return
        try:
            builder = await self._run_in_worker(builder_factory)
        except Exception as error:
            # The object that caused the error may be deleted before the next refresh.
            self._error = str(error) if isinstance(error, ConfigError) else f"{type(error).__name__}: {error}"
            self._publish()
            return
        workloads = builder.list_workloads_needing_remedy()
        self._remedies = {
            workload.key: self._remedies[workload.key]
            for workload in workloads
            if workload.key in self._remedies
        }
        for workload in workloads:
            if known := self._remedies.get(workload.key):
                workload.nearest, workload.remedy = known.nearest, known.remedy
        self._builder = builder
        self._error = ""
        self._overview = {
            "map": await self._run_in_worker(views.render_node_map, builder),
            "updatedAt": time.time(),
        } | _render_status(builder)
        self._publish()
        if due := list(filter(self._needs_remedy, workloads)):
            # One at a time, so that a click waits for one at most.
            for workload in due:
                await self._run_in_worker(builder.find_remedy, workload)
                self._remedies[workload.key] = _CachedRemedy(
                    time.monotonic(), workload.nearest, workload.remedy
                )
            self._overview |= _render_status(builder)
            self._publish()

    def _needs_remedy(self, workload: PendingWorkload) -> bool:
        known = self._remedies.get(workload.key)
        return time.monotonic() - (known.found_at if known else -math.inf) > _REMEDY_TTL_SECONDS

    def _publish(self) -> None:
        self._version += 1
        self._published.set()
        self._published = asyncio.Event()


def _render_status(builder: ClusterStatusBuilder) -> Json:
    return {"status": msgspec.to_builtins(builder.status), "headline": format_headline(builder.status)}


def _explain_pod(builder: ClusterStatusBuilder, pod: PodInfo, manifest: Manifest | None) -> Json:
    if manifest is not None:
        builder.snapshot.manifests[POD][pod.key] = manifest
    return views.render_pod(builder, pod)
