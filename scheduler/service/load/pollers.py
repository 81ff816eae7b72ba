"""Polls each source of node load that a running profile uses, and hands the engine its samples.

A source that is down costs no scheduling: its readings age out, and nodes then go by their requests.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial

import structlog
from msgspec import Raw
from prometheus_client import Metric

from scheduler.engine.engine import Engine
from scheduler.framework.profile import Profile
from scheduler.kube.client import Client
from scheduler.kube.errors import ApiError
from scheduler.kube.listing import fetch_page
from scheduler.plugins.load.index import LoadIndex
from scheduler.plugins.load.providers import load_sources
from scheduler.plugins.load.samples import (
    METRICS_API,
    History,
    LoadSample,
    LoadSource,
    Reading,
    read_node_metrics,
)
from scheduler.service.gauges import family
from scheduler.service.load.prometheus import Prometheus, PrometheusError
from scheduler.service.tasks import Tasks

_POLL_SECONDS = 15
# How long a new profile is held back for its first sample.
_FIRST_POLL_SECONDS = 3

log = structlog.get_logger()


class _Poller:
    def __init__(self, source: LoadSource, client: Client, engine: Engine) -> None:
        self.polled = asyncio.Event()
        self.problem = "not polled yet"
        self.succeeded_at = 0.0
        self._source = source
        self._engine = engine
        self._history = History(source, relative=source.endpoint is not None)
        self._read: Callable[[], Awaitable[list[Reading]]] = (
            Prometheus(source, source.endpoint).read if source.endpoint else partial(_read_api, client)
        )

    async def run(self) -> None:
        while True:
            readings = await self._poll()
            sample = await asyncio.to_thread(self._history.sample, readings, time.time())
            self._engine.upsert(sample, time.monotonic())
            self.polled.set()
            await asyncio.sleep(self._source.interval)

    async def _poll(self) -> list[Reading]:
        readings = []
        problem = ""
        try:
            async with asyncio.timeout(_POLL_SECONDS):
                readings = await self._read()
            if readings:
                self.succeeded_at = time.time()
            else:
                problem = "it has no readings for any node"
        except TimeoutError:
            problem = f"no answer in {_POLL_SECONDS} s"
        except (ApiError, PrometheusError) as error:
            problem = str(error)
        if problem != self.problem:
            if problem:
                log.warning("cannot read node load", source=self._source.name, error=problem)
            else:
                log.info("reading node load", source=self._source.name)
        self.problem = problem
        return readings


async def _read_api(client: Client) -> list[Reading]:
    # metrics-server does not page its lists.
    page = await fetch_page(client, f"/apis/{METRICS_API}/v1beta1/nodes", {})
    return await asyncio.to_thread(_readings, page.items or [], time.time())


def _readings(items: list[Raw], now: float) -> list[Reading]:
    """A node whose object cannot be read counts as unmeasured."""
    readings = []
    for item in items:
        with suppress(ValueError, RecursionError):
            readings += read_node_metrics(bytes(item), now)
    return readings


class LoadPollers:
    """Standbys poll too, so that a new leader has a full window."""

    def __init__(self, client: Client, engine: Engine, tasks: Tasks) -> None:
        self._client = client
        self._engine = engine
        self._tasks = tasks
        self._running: dict[LoadSource, tuple[_Poller, asyncio.Task[None]]] = {}

    async def follow(self, profiles: Iterable[Profile]) -> None:
        """Poll the sources of these profiles and no others. It waits briefly for the first samples."""
        desired = load_sources(profiles)
        started = []
        for source in desired - self._running.keys():
            poller = _Poller(source, self._client, self._engine)
            self._running[source] = poller, self._tasks.start(poller.run(), f"load {source.name}")
            started.append(poller)
        with suppress(TimeoutError):
            async with asyncio.timeout(_FIRST_POLL_SECONDS):
                for poller in started:
                    await poller.polled.wait()
        for source in self._running.keys() - desired:
            self._running.pop(source)[1].cancel()
            self._engine.delete(LoadSample(source, {}), time.monotonic())

    def metrics(self) -> Iterator[Metric]:
        """Sources that share an address show as the worst of them."""
        up: dict[str, float] = {}
        succeeded: dict[str, float] = {}
        unmeasured: dict[str, float] = {}
        for source, (poller, _) in self._running.items():
            name = source.name
            loads = self._engine.cluster.get_index(LoadIndex)
            up[name] = min(up.get(name, 1), float(not poller.problem))
            succeeded[name] = min(succeeded.get(name, poller.succeeded_at), poller.succeeded_at)
            unmeasured[name] = max(unmeasured.get(name, 0), loads.count_unmeasured(source))
        yield family("berth_load_source_up", "1 if the last poll for node load gave readings.", "source", up)
        yield family(
            "berth_load_last_success_timestamp_seconds",
            "When a poll last gave readings.",
            "source",
            succeeded,
        )
        yield family("berth_load_unmeasured_nodes", "Nodes with no fresh reading.", "source", unmeasured)
