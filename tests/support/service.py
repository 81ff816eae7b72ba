"""A stand-in for both Client and Writer that gives canned replies, and the parts that effects need."""

import asyncio
import json
import time
from collections import deque
from contextlib import asynccontextmanager
from typing import NamedTuple

from scheduler.kube.errors import Refused
from scheduler.service.effects.events import Events
from scheduler.service.tasks import Tasks
from scheduler.telemetry.metrics import Metrics
from tests.support.engine import EngineHarness, edited

OK = {}


def refused(status, message="no", retry_after=""):
    return Refused(status, json.dumps({"message": message}).encode(), retry_after)


def at(version, obj):
    return edited(obj, metadata={"resourceVersion": str(version)})


class Late(NamedTuple):
    seconds: float
    reply: object


class Request(NamedTuple):
    method: str
    path: str
    body: object
    query: dict
    at: float


class Script:
    """Each request takes the next reply: JSON, bytes, an error to raise, `Late`, or a stream for a watch.

    Once they run out it gives `then`. Without that, the request hangs.
    """

    def __init__(self, *replies, then=None):
        self.client = self
        self.replies = deque(replies)
        self.requests = []
        self._then = then

    @property
    def calls(self):
        """Such as "POST binding": each request's method and the end of its path."""
        return [f"{request.method} {request.path.rpartition('/')[2]}" for request in self.requests]

    async def request(self, method, path, body=None, *, query=None, **_):
        reply = await self._reply(method, path, body, query)
        return reply if isinstance(reply, bytes) else json.dumps(reply).encode()

    async def get(self, path):
        return await self._reply("GET", path, None, None)

    async def send(self, method, path, body, *_, **__):
        return await self.request(method, path, body)

    @asynccontextmanager
    async def stream(self, path, query, idle, opened=None):
        yield await self._reply("WATCH", path, None, query)

    async def _reply(self, method, path, body, query):
        self.requests.append(Request(method, path, body, query, time.monotonic()))
        reply = self.replies.popleft() if self.replies else self._then
        if reply is None:
            await asyncio.Future()
        if isinstance(reply, Late):
            await asyncio.sleep(reply.seconds)
            reply = reply.reply
        if isinstance(reply, Exception):
            raise reply
        return reply


class ServiceHarness(EngineHarness):
    """An engine, with real tasks, metrics and Events around it."""

    def __init__(self, *objects, **fields):
        super().__init__(*objects, **fields)
        self._crashes = []
        self.tasks = Tasks(lambda _, error: self._crashes.append(error))
        self.metrics = Metrics("")
        self.event_api = Script(then=OK)
        self.events = Events(self.event_api, self.tasks, self.metrics)

    @property
    def event_reasons(self):
        return [request.body.get("reason", "series") for request in self.event_api.requests]

    def effects(self, kind):
        return [effect for effect in self.run() if isinstance(effect, kind)]

    async def settle(self, seconds=60):
        await asyncio.sleep(seconds)
        if self._crashes:
            raise self._crashes[0]
