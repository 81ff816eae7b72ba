"""Posts Bindings. One with an unknown outcome keeps its capacity until it has been resolved."""

import time
from collections.abc import Callable

import structlog

from scheduler.engine.effects import BindPod
from scheduler.engine.engine import Engine
from scheduler.kube.client import pod_path
from scheduler.kube.errors import ApiError
from scheduler.kube.retry import Retry, is_passing
from scheduler.kube.work_queue import WorkQueue
from scheduler.kube.writer import Writer
from scheduler.model.pod import PodInfo
from scheduler.service.effects.events import Events
from scheduler.service.effects.pod_status import read_pod
from scheduler.service.effects.refusal_streaks import RefusalStreaks
from scheduler.service.effects.unconfirmed_bindings import UnconfirmedBindingResolver, may_still_bind
from scheduler.service.tasks import Tasks
from scheduler.telemetry.metrics import Metrics

_FAILED = 'running Bind plugin "DefaultBinder": {}'
_RESENDS = 5
_MAX_UNREPORTED = 16
# Each is a connection. They let a dozen namespaces turn slow at once with a full window each.
_MAX_LATE = 384

log = structlog.get_logger()


class Binder:
    def __init__(
        self,
        engine: Engine,
        writer: Writer,
        events: Events,
        tasks: Tasks,
        metrics: Metrics,
        done: Callable[[], None],
        limit: int,
    ) -> None:
        self.queue = WorkQueue("bind", self._bind, limit, tasks.start, spare=_MAX_LATE)
        self.doubts = UnconfirmedBindingResolver(engine, writer, events, tasks, self._conclude)
        self.refusals = RefusalStreaks()
        self._engine = engine
        self._writer = writer
        self._events = events
        self._metrics = metrics
        self._done = done
        # The Bindings that have succeeded and are yet to be reported, each with the time of its reply.
        self._bound: list[tuple[BindPod, float]] = []

    @property
    def in_flight(self) -> int:
        """The Bindings whose outcome is not known yet."""
        return self.queue.unfinished + len(self.doubts)

    @property
    def room(self) -> int:
        """How many more Bindings the window takes."""
        return 0 if self.doubts.at_limit else self.queue.limit - self.queue.load

    @property
    def has_unreported(self) -> bool:
        return bool(self._bound)

    def overwhelmed(self) -> list[str]:
        """The namespaces that should get no more Bindings for now."""
        doubts = self.doubts
        return [*self.queue.crowded(), *filter(doubts.is_full, doubts.by_namespace), *self.refusals.resting]

    def bind(self, effect: BindPod) -> None:
        """The loop stops deciding at the limit, so only a gang's Bindings ever wait their turn."""
        self.queue.submit(effect.pod.namespace, effect)

    async def _bind(self, effect: BindPod) -> None:
        await self._send(effect)
        self._done()

    async def _send(self, effect: BindPod) -> None:
        pod = effect.pod
        for resends_left in range(_RESENDS, -1, -1):
            try:
                await self._post(effect, pod)
            except ApiError as caught:
                error = caught
            else:
                return self.succeeded(effect)
            if error.status == 429 and resends_left and error.retry_after <= 2:
                await Retry().wait(error)
                continue
            if not error.settled:
                return self._doubt(effect, pod, error)
            if error.status != 409:
                self._count_refusal(pod.namespace, error)
                break
            # A conflict can also mean that a proxy sent the Binding twice.
            try:
                fresh = await read_pod(self._writer.client, pod)
            except ApiError:
                return self._doubt(effect, pod, error)
            # The API server also reports an error of etcd's as a conflict, and that write may yet be applied.
            if may_still_bind(pod, fresh):
                return self._doubt(effect, pod, error)
            # Send it again only after a conflict with an edit that has no bearing on where the pod fits.
            if fresh is None or fresh.node_name or fresh.needs != pod.needs:
                return self._conclude(effect, fresh, _FAILED.format(error))
            pod = fresh
        return self.failed(effect, _FAILED.format(error))

    async def _post(self, effect: BindPod, pod: PodInfo) -> None:
        metadata: dict[str, object] = {
            "name": pod.name,
            "uid": pod.uid,
            "resourceVersion": pod.resource_version,
        }
        if effect.annotations:
            metadata["annotations"] = effect.annotations
        target = {"kind": "Node", "name": effect.node}
        binding = {"apiVersion": "v1", "kind": "Binding", "metadata": metadata, "target": target}
        await self._writer.send("POST", f"{pod_path(pod.namespace, pod.name)}/binding", binding)

    def _doubt(self, effect: BindPod, sent: PodInfo, error: ApiError) -> None:
        self._metrics.binds_in_doubt.inc()
        log.warning("a binding is in doubt", pod=sent.key, error=str(error))
        self.doubts.add(effect, sent, _FAILED.format(error))
        if self.doubts.is_full(sent.namespace):
            # The rest of a large gang must not keep the window while it fails too.
            self.queue.mark_slow(sent.namespace)

    def _count_refusal(self, namespace: str, error: ApiError) -> None:
        # A lost connection, a stale token or a throttle is not the namespace's doing.
        if not is_passing(error):
            self.refusals.refused(namespace, time.monotonic())
            if namespace in self.refusals.resting:
                self.queue.mark_slow(namespace)

    def _conclude(self, effect: BindPod, pod: PodInfo | None, message: str) -> None:
        """If the pod is gone or bound elsewhere, the watch will show that and correct the cache."""
        if pod is not None and not pod.node_name:
            self.refusals.refused(pod.namespace, time.monotonic())
            self.failed(effect, message)
        elif pod is not None and pod.node_name == effect.node:
            self.succeeded(effect)
        self._done()

    def succeeded(self, effect: BindPod) -> None:
        self.refusals.end(effect.pod.namespace)
        self._bound.append((effect, time.monotonic()))
        if len(self._bound) >= _MAX_UNREPORTED:
            self.report_bound()

    def report_bound(self) -> None:
        """Call it several times a second. A few pods together cost much less than each by itself."""
        metrics = self._metrics
        for effect, bound_at in self._bound:
            pod = effect.pod
            self._events.scheduled(pod, effect.node)
            metrics.binds("bound").inc()
            metrics.attempt("scheduled", pod.scheduler_name, bound_at - effect.attempt_at)
            metrics.pod_bound(effect.attempts, bound_at - effect.first_attempt_at)
            log.info("bound", pod=pod.key, node=effect.node)
        self._bound.clear()

    def failed(self, effect: BindPod, message: str) -> None:
        self._metrics.binds("failed").inc()
        self._engine.abandon(effect.pod.uid, effect.attempts, message, time.monotonic())
