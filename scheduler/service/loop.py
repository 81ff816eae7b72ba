"""Runs the engine in slices of a few milliseconds, so that watches, lease and probes get their turn."""

import asyncio
import time
from collections.abc import Callable
from functools import partial

from scheduler.engine.effects import BindPod, Effect, ReportFailure
from scheduler.engine.engine import Engine
from scheduler.engine.queue.states import State
from scheduler.kube.deferral import Deferrals
from scheduler.service.aligned_timer import wait_for_aligned_timer
from scheduler.service.dispatcher import Dispatcher
from scheduler.telemetry.metrics import CycleTimer, Metrics

_SLICE_SECONDS = 0.008
_MIN_NAP_SECONDS = 0.004
_MAX_NAP_SECONDS = 0.04
_TICK_SECONDS = 0.1
# Timing each plugin costs more than most plugins do.
_SAMPLE_EVERY_SECONDS = 0.5


class SchedulingLoop:
    dispatcher: Dispatcher

    def __init__(
        self, engine: Engine, metrics: Metrics, may_schedule: Callable[[], bool], deferrals: Deferrals
    ) -> None:
        self._engine = engine
        self._metrics = metrics
        self._may_schedule = may_schedule
        self._deferrals = deferrals
        self._woken = asyncio.Event()
        self._sampled_at = self._sliced_at = 0.0
        # Whether the last slice left work undone. Active pods do not show that, since they may all be paused.
        self._behind = False
        self._nap_seconds = _MIN_NAP_SECONDS

    def wake(self) -> None:
        if not self._engine.is_idle:
            self._woken.set()

    async def tick(self) -> None:
        """A standby runs it too, since it reads the updates that were deferred."""
        while True:
            await self._deferrals.release()
            now = time.monotonic()
            self._engine.set_wall_clock(time.time(), now)
            if self._may_schedule():
                self._engine.tick(now)
            self.dispatcher.tick(now)
            self.wake()
            await wait_for_aligned_timer(_TICK_SECONDS)

    async def run(self) -> None:
        while True:
            await self._woken.wait()
            await self._deferrals.release()
            self._woken.clear()
            # Binds that are stuck must not keep what room is left from being used.
            overdue = self.dispatcher.room > 0 and time.monotonic() - self._sliced_at > _TICK_SECONDS
            backlog = self._behind and self._engine.count(State.ACTIVE)
            if backlog and self.dispatcher.saturated and not overdue:
                await self._nap()
            elif self._may_schedule() and self._slice():
                self._woken.set()
                await asyncio.sleep(0)

    async def _nap(self) -> None:
        """While the API server is the limit, let its replies pile up and take them in batches.

        Waking for each one doubles the CPU that a pod costs. The sleep has to block, or they would wake us.
        """
        self._carry_out(self._engine.take_effects())
        await asyncio.sleep(0)
        if self.dispatcher.saturated:
            time.sleep(self._nap_seconds)  # noqa: ASYNC251
            # One turn to read the replies, and one for those who wait for them.
            await asyncio.sleep(0)
            await asyncio.sleep(0)
            # The API server must never run out of work, so about half of the window should be left.
            factor = 0.5 if self.dispatcher.room > 0.75 * self.dispatcher.window.size else 1.25
            self._nap_seconds = min(max(factor * self._nap_seconds, _MIN_NAP_SECONDS), _MAX_NAP_SECONDS)

    def _slice(self) -> bool:
        """True if it ran out of time rather than of work or room."""
        engine = self._engine
        metrics = self._metrics
        self._carry_out(engine.take_effects())
        now = self._sliced_at = time.monotonic()
        deadline = now + _SLICE_SECONDS
        while self.dispatcher.room > 0:
            timer = CycleTimer() if now - self._sampled_at >= _SAMPLE_EVERY_SECONDS else None
            self.dispatcher.pauses.update()
            self._behind = not engine.is_idle and engine.schedule_one(now, timer, partial(_since, now))
            if not self._behind:
                return False
            produced = engine.take_effects()
            # A step with no effect, such as a look at a waiting pod, decided nothing.
            if produced:
                metrics.algorithm_seconds.observe(time.monotonic() - now)
            if timer is not None and produced:
                self._sampled_at = now
                if isinstance(first := produced[0], BindPod | ReportFailure):
                    timer.record(metrics, first.pod.scheduler_name, isinstance(first, BindPod))
            self._carry_out(produced)
            if (now := time.monotonic()) >= deadline:
                return True
        return False

    def _carry_out(self, effects: list[Effect]) -> None:
        for effect in effects:
            self.dispatcher.carry_out(effect)


def _since(start: float) -> float:
    return time.monotonic() - start
