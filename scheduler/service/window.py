"""Sizes the window of Bindings in flight, and tells the work queues when a request is late.

Both follow the round trip. A write is late only if a read that was sent long after it has come back, so while
the API server is slow or away for everybody, no namespace is blamed and no slot is given up.
"""

import asyncio
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from scheduler.kube.client import Client
from scheduler.kube.round_trip import SAMPLES, RoundTrip
from scheduler.kube.work_queue import WorkQueue
from scheduler.kube.writer import Writer

# The engine decides no further ahead than the window, so its choices are fresh when they land.
MIN_WINDOW = 32
_MAX_WINDOW = 256
# Each place is a connection, whose handshake costs as much as five pods. So the window begins with enough
# for the lower rate, and grows while the API server keeps up. The higher is about what one core can do.
_BINDS_PER_SECOND = (700, 1500)
# Replies are taken in batches, so the window is never full for long.
_HEADROOM = 2.5
_COUNT_SECONDS = 0.5
_MIN_REPLY_TIMEOUT_SECONDS = 0.25
_REPLY_TIMEOUT_ROUND_TRIPS = 4
_MEASURE_SECONDS = 2


class Window:
    def __init__(
        self,
        client: Client,
        qps: float,
        binds: WorkQueue[Any],
        events: WorkQueue[Any],
        queues: Mapping[Writer, Sequence[WorkQueue[Any]]],
        done: Callable[[], None],
    ) -> None:
        """The window is the limit of `binds`. `queues` has every queue, under the writer that it uses."""
        self._binds = binds
        self._events = events
        self._queues = queues
        self._done = done
        # Under a rate limit, about half a second's worth.
        self._most = min(_MAX_WINDOW, int(qps / 2) + 1) if qps > 0 else _MAX_WINDOW
        self._round_trip = RoundTrip(client, lambda: binds.load + events.load >= MIN_WINDOW // 4)
        self._suspicious = asyncio.Event()
        self._rate = 0.0
        self._counted, self._counted_at = 0, time.monotonic()
        self._resize()

    @property
    def size(self) -> int:
        return self._binds.limit

    @property
    def rate_limited(self) -> bool:
        return self._most < MIN_WINDOW

    async def calibrate(self) -> None:
        """Call it before any bind. It keeps the best of a few answers, and does nothing once it has one."""
        if not self._round_trip.shortest:
            for _ in range(SAMPLES):
                await self._measure()

    async def run(self) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_MEASURE_SECONDS):
                    await self._suspicious.wait()
            await self._measure()
            self._suspicious.clear()

    def tick(self, now: float) -> None:
        if (seconds := now - self._counted_at) >= _COUNT_SECONDS:
            self._rate = (self._binds.finished - self._counted) / seconds
            self._counted, self._counted_at = self._binds.finished, now
            self._resize()
        for writer, queues in self._queues.items():
            for queue in queues:
                if queue.load and queue.has_late_jobs(now, _timeout(self._round_trip.shortest, writer)):
                    self._suspicious.set()

    async def _measure(self) -> None:
        sent_at = time.monotonic()
        seconds = await self._round_trip.measure()
        if seconds is None:
            await asyncio.sleep(_MIN_REPLY_TIMEOUT_SECONDS)
            return
        self._resize()
        for writer, queues in self._queues.items():
            for queue in queues:
                queue.review(sent_at, _timeout(seconds, writer))
        self._done()

    def _resize(self) -> None:
        least, most = _BINDS_PER_SECOND
        rate = min(max(_HEADROOM * self._rate, least), most)
        desired = max(MIN_WINDOW, int(self._round_trip.shortest * rate))
        self._binds.limit = min(desired, self._most)
        # Each bind brings an Event.
        self._events.limit = max(MIN_WINDOW, self._binds.limit)


def _timeout(round_trip: float, writer: Writer) -> float:
    """Waiting for our own rate limit is no fault of a namespace."""
    return max(_MIN_REPLY_TIMEOUT_SECONDS, _REPLY_TIMEOUT_ROUND_TRIPS * (round_trip + writer.delay))
