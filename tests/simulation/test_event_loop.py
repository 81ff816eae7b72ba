"""The virtual clock, and the event loops that run on it."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from scheduler.simulation.api_server.registry import Registry
from scheduler.simulation.api_server.server import ApiServer
from scheduler.simulation.clock import VirtualClock
from scheduler.simulation.event_loop import SimulatedEventLoop
from scheduler.simulation.network import Host, Network


@pytest.fixture
def clock():
    return VirtualClock(read_cost_seconds=0)


@pytest.fixture
def loop(clock):
    loop = SimulatedEventLoop(clock, Host(Network(clock, ApiServer(Registry(clock))), "user"))
    yield loop
    loop.close()


def test_callbacks_run_by_due_time_and_then_in_scheduling_order(clock):
    calls = []
    for delay, name in ((2, "third"), (1, "first"), (1, "second"), (4, "not due")):
        clock.call_later(delay, calls.append, name)
    clock.advance(3)
    assert calls == ["first", "second", "third"]


def test_system_clock_is_replaced_only_in_the_calling_thread_and_only_inside_the_block(clock):
    real_monotonic, start_time = time.monotonic, clock.now
    with clock.replace_system_clock(), ThreadPoolExecutor(1) as other_thread:
        time.sleep(3600)
        other_thread.submit(time.sleep, 0.001).result()
        assert time.monotonic() == clock.now == start_time + 3600
    assert time.monotonic is real_monotonic


def test_timeouts_follow_the_virtual_clock(clock, loop):
    task = loop.create_task(asyncio.wait_for(asyncio.sleep(100), 10))
    clock.advance(9)
    assert not task.done()
    clock.advance(2)
    assert isinstance(task.exception(), TimeoutError)


def test_suspended_loop_runs_its_due_timers_when_it_resumes(clock, loop):
    calls = []
    loop.call_later(1, calls.append, "due")
    loop.call_later(1, calls.append, "cancelled").cancel()
    loop.suspend()
    clock.advance(5)
    assert calls == []
    loop.resume()
    clock.advance(0)
    assert calls == ["due"]
