"""Finds out what became of the Bindings that got no clear answer.

A Binding carries the pod's UID and resourceVersion, so any later write to the pod makes it fail. When one is
in doubt the pod keeps its room while we write to the pod's status. After that the Binding has either been
applied or never can be.
"""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from scheduler.engine.effects import BindPod
from scheduler.engine.reader import EngineReader
from scheduler.kube.errors import ApiError
from scheduler.kube.retry import Retry
from scheduler.kube.timestamps import timestamp
from scheduler.kube.work_queue import WorkQueue
from scheduler.kube.writer import Writer
from scheduler.model.pod import PodInfo
from scheduler.service.effects.events import Events
from scheduler.service.effects.pod_status import not_scheduled, patch_status, read_pod
from scheduler.service.tasks import Tasks

_MAX_IN_FLIGHT = 16
_MAX_PER_NAMESPACE = 32
# Of each namespace's, only those up to its own limit count here, so that one large gang cannot reach this.
_MAX_IN_ALL = 4096

# Told the Binding, the pod as it is once that can no longer change it (None if gone), and the first error.
Conclude = Callable[[BindPod, PodInfo | None, str], None]


@dataclass(slots=True, eq=False)
class _Doubt:
    effect: BindPod
    # The version of the pod that the Binding names.
    sent: PodInfo
    message: str
    since: float
    retry: Retry = field(default_factory=lambda: Retry(0.2, 3))
    reported: bool = False


class UnconfirmedBindingResolver:
    def __init__(
        self, engine: EngineReader, writer: Writer, events: Events, tasks: Tasks, conclude: Conclude
    ) -> None:
        self.queue = WorkQueue("settle", self._try_to_settle, _MAX_IN_FLIGHT, tasks.start)
        self.by_namespace: Counter[str] = Counter()
        self._engine = engine
        self._writer = writer
        self._events = events
        self._conclude = conclude
        # Oldest first.
        self._open: dict[_Doubt, None] = {}

    def __len__(self) -> int:
        return len(self._open)

    @property
    def at_limit(self) -> bool:
        return (
            len(self._open) >= _MAX_IN_ALL
            and sum(min(count, _MAX_PER_NAMESPACE) for count in self.by_namespace.values()) >= _MAX_IN_ALL
        )

    def is_full(self, namespace: str) -> bool:
        return self.by_namespace[namespace] >= _MAX_PER_NAMESPACE

    def any_since(self, moment: float) -> bool:
        return bool(self._open) and next(reversed(self._open)).since >= moment

    def add(self, effect: BindPod, sent: PodInfo, message: str) -> None:
        """It takes as long as it takes."""
        doubt = _Doubt(effect, sent, message, time.monotonic())
        self._open[doubt] = None
        self.by_namespace[sent.namespace] += 1
        self.queue.submit(sent.namespace, doubt)

    async def _try_to_settle(self, doubt: _Doubt) -> None:
        """A try that fails waits in its worker's place, so the queue's bounds limit the rate of tries too."""
        obstacle = None
        try:
            pod = await self._look(doubt.sent)
            if may_still_bind(doubt.sent, pod):
                condition = not_scheduled(doubt.sent, "SchedulerError", doubt.message)
                status = {"conditions": [condition | {"lastProbeTime": timestamp()}]}
                await patch_status(self._writer, doubt.sent, status)
                pod = await self._look(doubt.sent)
            # A patch changes nothing if the last one was made within the same second.
            if not may_still_bind(doubt.sent, pod):
                return self._close(doubt, pod)
        except ApiError as error:
            obstacle = error
            if error.status not in (404, 409) and not doubt.reported:
                doubt.reported = True
                note = f"the binding to {doubt.effect.node} is in doubt, and the pod keeps its room there"
                self._events.failed(doubt.sent, f"{note}: {doubt.message}")
        await doubt.retry.wait(obstacle)
        return self.queue.submit(doubt.sent.namespace, doubt)

    async def _look(self, sent: PodInfo) -> PodInfo | None:
        cluster = self._engine.cluster
        if sent.uid not in cluster.assumed:
            # The watch has shown it bound or gone.
            return cluster.pods.get(sent.uid)
        return await read_pod(self._writer.client, sent)

    def _close(self, doubt: _Doubt, pod: PodInfo | None) -> None:
        namespace = doubt.sent.namespace
        del self._open[doubt]
        self.by_namespace[namespace] -= 1
        if not self.by_namespace[namespace]:
            del self.by_namespace[namespace]
        self._conclude(doubt.effect, pod, doubt.message)


def may_still_bind(sent: PodInfo, pod: PodInfo | None) -> bool:
    """Whether a Binding that names the version `sent` could be applied to the pod as it is now."""
    return pod is not None and not pod.node_name and pod.resource_version == sent.resource_version
