"""Carries out the engine's effects."""

import time
from collections.abc import Callable
from typing import Any, assert_never

import structlog

from scheduler.config.load import Config
from scheduler.engine import effects
from scheduler.engine.engine import Engine
from scheduler.kube.client import JSON, MERGE_PATCH, Client
from scheduler.kube.errors import ApiError
from scheduler.kube.work_queue import WorkQueue
from scheduler.kube.writer import Permission, Writer
from scheduler.model.async_writes import ConditionalWrite, Notice
from scheduler.service.effects.binder import Binder
from scheduler.service.effects.conditional_writer import ConditionalWriter
from scheduler.service.effects.events import Events
from scheduler.service.effects.evictor import Evictor
from scheduler.service.effects.fence_writer import FenceWriter
from scheduler.service.effects.reporter import Reporter
from scheduler.service.extenders.calls import Originals
from scheduler.service.extenders.runner import Extenders
from scheduler.service.pauses import Pauses
from scheduler.service.tasks import Tasks
from scheduler.service.window import MIN_WINDOW, Window
from scheduler.telemetry.metrics import Metrics

_MAX_PREEMPTIONS = 1000
_MAX_PLUGIN_WRITES = 16
# As with binds, the engine decides only so far ahead of its writes to claims.
_MAX_ERRANDS = 64

log = structlog.get_logger()


class Dispatcher:
    def __init__(
        self,
        engine: Engine,
        client: Client,
        permission: Permission,
        config: Config,
        tasks: Tasks,
        metrics: Metrics,
        done: Callable[[], None],
    ) -> None:
        """`done` is called when there may be room for more, or news for the engine to act on."""
        connection = config.document.client_connection
        qps = connection.qps
        burst = connection.burst or 100
        self.writer = Writer(client, permission, qps=qps, burst=burst)
        # As upstream, Events have an allowance of their own.
        self._event_writer = Writer(client, permission, qps=qps, burst=burst)
        self._engine = engine
        self._metrics = metrics
        self._done = done
        self.events = Events(self._event_writer, tasks, metrics)
        self.binder = Binder(engine, self.writer, self.events, tasks, metrics, done, MIN_WINDOW)
        self.originals = Originals(config.registry.extenders)
        self._extenders = Extenders(engine, self.originals, client, self.binder, permission, tasks, done)
        self._reporter = Reporter(engine, self.writer, self.events, tasks)
        self.evictor = Evictor(engine, self.writer, self.events, tasks, done)
        self.fences = FenceWriter(engine, self.writer, tasks, done)
        self._plugin_writes = WorkQueue("plugin writes", self._send_writes, _MAX_PLUGIN_WRITES, tasks.start)
        self.conditional_writer = ConditionalWriter(engine, self.writer, self.events, tasks, done)
        self.pauses = Pauses(engine, self.binder, self.evictor, self._reporter)
        queues: dict[Writer, list[WorkQueue[Any]]] = {
            self.writer: [
                self.binder.queue,
                self.binder.doubts.queue,
                self._extenders.queue,
                self._reporter.queue,
                self._reporter.nominations,
                self.evictor.queue,
                self.evictor.mark_queue,
                self.fences.queue,
                self._plugin_writes,
                self.conditional_writer.queue,
            ],
            self._event_writer: [self.events.queue],
        }
        self.window = Window(client, qps, self.binder.queue, self.events.queue, queues, done)

    @property
    def room(self) -> int:
        """How many more cycles may run now."""
        if self.evictor.queue.load >= _MAX_PREEMPTIONS or self.conditional_writer.queue.load >= _MAX_ERRANDS:
            return 0
        return self.binder.room

    @property
    def saturated(self) -> bool:
        """Whether the API server, and not a rate limit, is what holds the binds up."""
        return not self.window.rate_limited and self.room < self.window.size // 3

    @property
    def binding(self) -> int:
        return self.binder.in_flight + self._extenders.binding

    def changing_the_cluster(self, doubts_since: float) -> bool:
        """Whether a bind, an allocation or an eviction may yet take effect. Earlier doubts do not count."""
        unfinished = self.binder.queue.unfinished + self._extenders.binding + self.evictor.in_flight
        unfinished += self.conditional_writer.queue.unfinished
        return unfinished > 0 or self.binder.doubts.any_since(doubts_since)

    @property
    def reporting(self) -> bool:
        return self._reporter.busy or self.binder.has_unreported or self.events.busy

    def tick(self, now: float) -> None:
        self.pauses.tick(now)
        self._reporter.tick(now)
        self.binder.report_bound()
        self.window.tick(now)
        self.writer.expire()
        self._event_writer.expire()

    async def close(self) -> None:
        await self._extenders.calls.close()
        self.writer.close()
        self._event_writer.close()

    def carry_out(self, effect: effects.Effect) -> None:
        match effect:
            case effects.BindPod():
                if effect.extender is None:
                    self.binder.bind(effect)
                else:
                    self._extenders.bind(effect)
            case effects.AskAboutNodes() | effects.AskAboutVictims():
                self._extenders.ask(effect)
            case effects.ReportFailure():
                if effect.failure.deferral is None:
                    result = "error" if effect.failure.error else "unschedulable"
                    seconds = time.monotonic() - effect.attempt_at
                    self._metrics.attempt(result, effect.pod.scheduler_name, seconds)
                self._reporter.report(effect)
            case effects.EvictVictims():
                self._metrics.victims.observe(len(effect.victims))
                self.evictor.evict(effect)
            case effects.FinishEviction():
                self.evictor.evict(effect)
            case effects.ClearGangEvictionMark():
                self.evictor.clear_mark(effect.pod)
            case effects.SetFence():
                self.fences.submit(effect)
            case effects.ReportWaiting():
                self._reporter.nominate(effect.pod)
            case effects.ClearNomination():
                self._reporter.clear_nomination(effect.pod)
            case effects.SendWrites():
                self._plugin_writes.submit(effect.pod.namespace, effect, requests=len(effect.writes))
            case ConditionalWrite():
                self.conditional_writer.send(effect)
            case Notice():
                self.events.notice(effect)
            case effects.ReportSkipped():
                self.events.failed(effect.pod, f"skip schedule deleting pod: {effect.pod.key}")
            case effects.ReportPluginError():
                self.events.failed(effect.pod, effect.message)
                log.warning("plugin failed", pod=effect.pod.key, error=effect.message)
            case _:
                assert_never(effect)

    async def _send_writes(self, effect: effects.SendWrites) -> None:
        for write in effect.writes:
            content_type = MERGE_PATCH if write.method == "PATCH" else JSON
            try:
                await self.writer.send(write.method, write.path, write.body, content_type)
            except (ApiError, TypeError) as error:
                detail = str(error)
                if isinstance(error, ApiError) and _is_in_other_namespace(write.path, effect.pod.namespace):
                    log.warning("a write failed", path=write.path, pod=effect.pod.key, error=detail)
                    detail = f"cannot write to another namespace: {error.redacted_message}"
                message = f'running {effect.point} plugin "{effect.plugin}": {detail}'
                self._engine.abandon(effect.pod.uid, effect.attempts, message, time.monotonic())
                self._done()
                return


def _is_in_other_namespace(path: str, namespace: str) -> bool:
    """Return whether the API `path` is a Namespace other than `namespace`, or an object in one."""
    path_namespace = path.partition("/namespaces/")[2].partition("/")[0]
    return path_namespace not in ("", namespace)
