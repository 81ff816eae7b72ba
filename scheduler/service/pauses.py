"""Keeps the engine from deciding for namespaces whose writes are slow or failing, and says so."""

from collections import deque
from collections.abc import Mapping, Set

import structlog

from scheduler.engine.effects import ReportFailure
from scheduler.engine.engine import Engine
from scheduler.engine.queue.states import State
from scheduler.framework.failure import SchedulingFailure
from scheduler.model.pod import PodInfo
from scheduler.service.effects.binder import Binder
from scheduler.service.effects.evictor import Evictor
from scheduler.service.effects.reporter import Reporter

# A preemption holds no room, so more of them may wait than Bindings.
_EVICTION_ROUNDS = 8
_TELL_SECONDS = 5
_MAX_TOLD_AT_ONCE = 100
_MESSAGE = (
    "held back, because the API server is slow to accept, or refuses, Berth's writes for this namespace's "
    "pods; check the admission webhooks and policies that cover pods"
)

log = structlog.get_logger()


class Pauses:
    def __init__(self, engine: Engine, binder: Binder, evictor: Evictor, reporter: Reporter) -> None:
        self._engine = engine
        self._binder = binder
        self._evictor = evictor
        self._reporter = reporter
        self._paused: frozenset[str] = frozenset()
        # As of the last round of telling.
        self._told_at = 0.0
        self._paused_then: frozenset[str] = frozenset()
        self._troubled_then: Mapping[str, Set[str]] = {}

    def troubled(self) -> Mapping[str, Set[str]]:
        """Namespaces, by what is wrong. They are paused only while they have their share of work in hand."""
        return {
            "slow": self._binder.queue.slow | self._evictor.queue.slow,
            "in_doubt": set(self._binder.doubts.by_namespace),
            "refused": self._binder.refusals.namespaces(),
        }

    def update(self) -> None:
        """Call it before each cycle. It costs next to nothing while all is well."""
        desired = self._binder.overwhelmed() + self._evictor.queue.crowded(_EVICTION_ROUNDS)
        if desired or self._paused:
            self._paused = frozenset(desired)
            self._engine.pause(self._paused)

    def tick(self, now: float) -> None:
        self._binder.refusals.expire(now)
        if now - self._told_at < _TELL_SECONDS:
            return
        self._told_at = now
        troubled = self.troubled()
        for reason, namespaces in troubled.items():
            for namespace in sorted(namespaces - self._troubled_then.get(reason, frozenset())):
                log.warning("a namespace's writes are in trouble", namespace=namespace, reason=reason)
        self._troubled_then = troubled
        if lasting := self._paused & self._paused_then:
            self._tell_pods(lasting, now)
        self._paused_then = self._paused

    def _tell_pods(self, namespaces: Set[str], now: float) -> None:
        """A few at a time, since these writes meet the same trouble. The newest will wait the longest."""
        each = max(1, _MAX_TOLD_AT_ONCE // len(namespaces))
        newest: dict[str, deque[PodInfo]] = {namespace: deque(maxlen=each) for namespace in namespaces}
        for pod, state in self._engine.pending():
            if pod.namespace in newest and state is State.ACTIVE and not self._reporter.has_told(pod.uid):
                newest[pod.namespace].append(pod)
        for pods in newest.values():
            for pod in pods:
                self._reporter.report(ReportFailure(pod, SchedulingFailure(_MESSAGE, error=True), "", now))
