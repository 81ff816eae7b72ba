"""The loop, the dispatcher and the engine together, against an API server with webhooks that misbehave."""

import asyncio
import json
import time
from types import SimpleNamespace

import pytest

from scheduler.config.load import load_config
from scheduler.engine.queue.states import State
from scheduler.kube.deferral import Deferrals
from scheduler.service.dispatcher import Dispatcher
from scheduler.service.loop import SchedulingLoop
from tests.support import make_node, make_pod
from tests.support.engine import bound
from tests.support.gangs import make_gang
from tests.support.service import Script, ServiceHarness, at, refused

SLOW = (3, None)
BROKEN = (0, refused(500, "failed calling webhook"))
DENYING = (0, refused(403, "denied"))


class Server:
    """Stands in for the client. A namespace's webhook is the seconds that it takes, and its error."""

    # Through a proxy, the writer hands its requests to the client.
    credentials = SimpleNamespace(proxy="set")

    def __init__(self, rig):
        self.round_trip = 0.02
        # The seconds that each request in flight adds to a new one.
        self.queueing = 0
        self.webhooks = {}
        self.pods = {}
        self.bound = []
        self.notes = []
        self.requests = 0
        self.in_flight = 0
        self._rig = rig

    async def request(self, method, path, body=None, **_):
        namespace, resource, *rest = path.partition("/namespaces/")[2].split("/")
        admitted = resource == "pods" and method != "GET"
        seconds, error = self.webhooks.get(namespace, (0, None)) if admitted else (0, None)
        self.requests += 1
        self.in_flight += 1
        await asyncio.sleep(self.round_trip + self.queueing * self.in_flight + seconds)
        self.in_flight -= 1
        if error:
            raise error
        if resource == "events":
            self.notes.append(body.get("note", ""))
            return b"{}"
        return self._apply(method, (namespace, rest[0]), body)

    def _apply(self, method, key, body):
        if (pod := self.pods.get(key)) is None:
            raise refused(404)
        if method != "GET":
            pod = at(int(pod["metadata"]["resourceVersion"]) + 1, pod)
            if method == "POST":
                pod = bound(pod, body["target"]["name"])
                self.bound.append(key[0])
            self.pods[key] = pod
            self._rig.put(pod)
        return json.dumps(pod).encode()


class Running(ServiceHarness):
    def __init__(self, monkeypatch):
        super().__init__(*(make_node(f"n{i}") for i in range(40)))
        self.naps = []
        monkeypatch.setattr(time, "sleep", self.naps.append)
        self.server = Server(self)
        self.loop = SchedulingLoop(self.engine, self.metrics, lambda: True, Deferrals())
        self.dispatcher = self.loop.dispatcher = Dispatcher(
            self.engine, self.server, lambda: 30, load_config(None), self.tasks, self.metrics, self.loop.wake
        )

    async def __aenter__(self):
        await self.dispatcher.window.calibrate()
        for work in (self.loop.run, self.loop.tick, self.dispatcher.window.run):
            self.tasks.start(work(), "test")
        return self

    async def __aexit__(self, *_):
        await self.tasks.cancel_all()
        await self.dispatcher.close()

    def add(self, namespace, count, priority=0):
        self.create(make_pod(f"p{i}", namespace=namespace, priority=priority) for i in range(count))

    def create(self, objects):
        for obj in objects:
            self.server.pods[obj["metadata"]["namespace"], obj["metadata"]["name"]] = at(1, obj)
            self.put(at(1, obj))

    def troubled(self):
        return {reason: names for reason, names in self.dispatcher.pauses.troubled().items() if names}


@pytest.mark.parametrize("namespaces", [1, 6])
@pytest.mark.parametrize(("webhook", "reason"), [(SLOW, "slow"), (BROKEN, "in_doubt"), (DENYING, "refused")])
async def test_others_are_served_and_the_broken_recover(monkeypatch, webhook, reason, namespaces):
    async with Running(monkeypatch) as rig:
        broken = {f"broken-{i}" for i in range(namespaces)}
        for namespace in broken:
            rig.server.webhooks[namespace] = webhook
            rig.add(namespace, 150, priority=10)
        rig.add("sound", 50)
        await rig.settle(2.9)
        assert rig.server.bound == ["sound"] * 50
        assert rig.troubled()[reason] == broken
        rig.server.webhooks.clear()
        await rig.settle(40)
        assert (len(rig.server.bound), rig.troubled()) == (50 + 150 * namespaces, {})


@pytest.mark.parametrize("webhook", [SLOW, BROKEN])
async def test_a_large_gang_does_not_keep_the_window(monkeypatch, webhook):
    async with Running(monkeypatch) as rig:
        rig.server.webhooks["default"] = webhook
        rig.create(make_gang("g", 400, cpu="100m"))
        await rig.settle(0.15)
        assert len(rig.engine.cluster.assumed) == 400
        rig.add("sound", 10)
        await rig.settle(0.5)
        assert rig.server.bound == ["sound"] * 10


async def test_a_slow_namespace_gets_a_window_of_its_own(monkeypatch):
    async with Running(monkeypatch) as rig:
        rig.server.webhooks["slow"] = SLOW
        rig.add("slow", 300)
        await rig.settle(10)
        assert (len(rig.server.bound), len(rig.engine.cluster.assumed)) == (3 * 32, 32)


async def test_doubts_and_their_retries_are_bounded_and_pods_are_told(monkeypatch):
    async with Running(monkeypatch) as rig:
        rig.server.webhooks["broken"] = BROKEN
        rig.add("broken", 200)
        await rig.settle(40)
        assert 32 <= len(rig.engine.cluster.assumed) < 64
        assert sum(note.startswith("held back") for note in rig.server.notes) == rig.engine.count(
            State.ACTIVE
        )
        before = rig.server.requests
        rig.naps.clear()
        await rig.settle(10)
        assert rig.server.requests - before < 10 * 30
        assert not rig.naps
        # A hand-over need not wait for doubts this old.
        assert rig.dispatcher.changing_the_cluster(time.monotonic() - 60)
        assert not rig.dispatcher.changing_the_cluster(time.monotonic() - 30)


@pytest.mark.parametrize("queueing", [0, 0.002, 0.05], ids=["idle", "saturated", "crawling"])
async def test_a_backlog_keeps_its_order_and_its_window_however_slow_the_server(monkeypatch, queueing):
    async with Running(monkeypatch) as rig:
        rig.server.queueing = queueing
        rig.add("low", 32)
        rig.add("high", 500, priority=10)
        while len(rig.server.bound) < 250:
            await rig.settle(0.1)
            assert (rig.troubled(), rig.dispatcher.window.size) == ({}, 32)
            assert rig.dispatcher.binding <= 32
        assert "low" not in rig.server.bound


@pytest.mark.parametrize(("round_trip", "window"), [(0.001, 32), (0.1, 70), (1, 256)])
async def test_the_window_follows_the_round_trip(monkeypatch, round_trip, window):
    async with Running(monkeypatch) as rig:
        rig.server.round_trip = round_trip
        await rig.settle(10)
        assert rig.dispatcher.window.size == pytest.approx(window, abs=1)


@pytest.mark.parametrize(("queueing", "least", "most"), [(0, 140, 150), (0.002, 70, 75)])
async def test_a_far_window_grows_only_while_the_server_keeps_up(monkeypatch, queueing, least, most):
    async with Running(monkeypatch) as rig:
        rig.server.round_trip = 0.1
        await rig.settle(10)
        rig.server.queueing = queueing
        rig.add("default", 4000)
        await rig.settle(2.9)
        assert least <= rig.dispatcher.window.size <= most


async def test_only_steps_with_effects_are_timed(monkeypatch):
    async with Running(monkeypatch) as rig:
        idle_steps = [True] * 5
        step = rig.engine.schedule_one
        rig.engine.schedule_one = lambda *arguments: idle_steps.pop() if idle_steps else step(*arguments)
        rig.add("default", 3)
        await rig.settle(1)
        name = "scheduler_scheduling_algorithm_duration_seconds_count"
        assert (idle_steps, rig.metrics.registry.get_sample_value(name)) == ([], 3)


async def test_a_calibration_is_repeated_only_if_it_got_no_answer(monkeypatch):
    rig = Running(monkeypatch)
    rig.server.round_trip = 0.1
    with monkeypatch.context() as patch:
        patch.setattr(rig.server, "request", Script(then=refused(403)).request)
        await rig.dispatcher.window.calibrate()
    for _ in range(2):
        await rig.dispatcher.window.calibrate()
        assert (rig.dispatcher.window.size, rig.server.requests) == (pytest.approx(70, abs=1), 3)


async def test_the_window_stops_when_it_is_cancelled_just_as_it_wakes(monkeypatch):
    window = Running(monkeypatch).dispatcher.window
    task = asyncio.create_task(window.run())
    await asyncio.sleep(0.1)
    window._suspicious.set()
    await asyncio.sleep(0)
    task.cancel()
    await asyncio.sleep(1)
    assert task.cancelled()
