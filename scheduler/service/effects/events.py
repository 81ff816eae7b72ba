"""Records events.k8s.io Events. They go out beside the binds and never hold them up."""

import socket
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

import structlog

from scheduler.kube.client import JSON, MERGE_PATCH, PROTOBUF, segment
from scheduler.kube.errors import ApiError
from scheduler.kube.retry import Retry, is_passing
from scheduler.kube.timestamps import micro_time
from scheduler.kube.work_queue import WorkQueue
from scheduler.kube.writer import Writer
from scheduler.model.async_writes import Notice
from scheduler.model.pod import PodInfo
from scheduler.service.tasks import Tasks
from scheduler.telemetry.metrics import Metrics

_MAX_QUEUED = 20_000
_MAX_IN_FLIGHT = 32
_MAX_NOTE_BYTES = 1024
_TRIES = 8
_FOREIGN_POD = "a pod in another namespace"
# We do not read the reply, and this form of it is the cheapest for the server to write.
_ANY_REPLY = f"{PROTOBUF}, {JSON}"

log = structlog.get_logger()


class Event(NamedTuple):
    namespace: str
    body: dict[str, Any]


def _reference(pod: PodInfo) -> dict[str, str]:
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "namespace": pod.namespace,
        "name": pod.name,
        "uid": pod.uid,
        "resourceVersion": pod.resource_version,
    }


def _cut(note: str) -> str:
    data = note.encode()
    return (
        note if len(data) <= _MAX_NOTE_BYTES else data[: _MAX_NOTE_BYTES - 4].decode(errors="ignore") + " ..."
    )


class Events:
    def __init__(self, writer: Writer, tasks: Tasks, metrics: Metrics) -> None:
        self._writer = writer
        self._metrics = metrics
        self.queue = WorkQueue("events", self._send, _MAX_IN_FLIGHT, tasks.start)
        self._hostname = socket.gethostname()
        self._problem = ""

    @property
    def busy(self) -> bool:
        return self.queue.unfinished > 0

    def scheduled(self, pod: PodInfo, node: str) -> None:
        self._record(pod, "Normal", "Scheduled", "Binding", f"Successfully assigned {pod.key} to {node}")

    def failed(self, pod: PodInfo, message: str) -> Event:
        return self._record(pod, "Warning", "FailedScheduling", "Scheduling", message)

    def record_deferral(self, pod: PodInfo, message: str) -> Event:
        return self._record(pod, "Normal", "SchedulingDeferred", "Scheduling", message)

    def preempted(
        self, victim: PodInfo, preemptor: PodInfo, node: str, whole_gang: str, *, borrowed: bool
    ) -> None:
        who = f"pod {preemptor.uid}" if preemptor.namespace == victim.namespace else _FOREIGN_POD
        note = f"Preempted by {who} on node {node}"
        if whole_gang:
            note += f", with the whole of {whole_gang}"
        if borrowed:
            note += f". Namespace {victim.namespace} was over its quota's min, and the preemptor's was not"
        self._record(victim, "Normal", "Preempted", "Preempting", note, preemptor)

    def evicted_with_gang(self, victim: PodInfo, gang: str) -> None:
        self._record(victim, "Normal", "Preempted", "Preempting", f"Preempted with the whole of {gang}")

    def notice(self, notice: Notice) -> None:
        pod = notice.pod
        self._record(pod, notice.type, notice.reason, "Scheduling", notice.message, pod, notice.regarding)

    def warn(self, regarding: Mapping[str, str], controller: str, reason: str, note: str) -> None:
        """About an object in a namespace, with no pod concerned."""
        body = self._body(regarding, controller, "Warning", reason, "Scheduling", note)
        self._enqueue(Event(regarding["namespace"], body))

    def repeated(self, event: Event, count: int) -> None:
        series = {"count": count, "lastObservedTime": micro_time()}
        self._enqueue(Event(event.namespace, event.body | {"series": series}))

    def _record(
        self,
        pod: PodInfo,
        kind: str,
        reason: str,
        action: str,
        note: str,
        related: PodInfo | None = None,
        regarding: Mapping[str, str] | None = None,
    ) -> Event:
        controller = (related or pod).scheduler_name
        body = self._body(regarding or _reference(pod), controller, kind, reason, action, note)
        # Whoever may read this namespace's Events need not have access to the other namespace.
        if related is not None and related.namespace == pod.namespace:
            body["related"] = _reference(related)
        return self._enqueue(Event(pod.namespace, body))

    def _body(
        self, regarding: Mapping[str, str], controller: str, kind: str, reason: str, action: str, note: str
    ) -> dict[str, Any]:
        return {
            "apiVersion": "events.k8s.io/v1",
            "kind": "Event",
            "metadata": {"name": f"{regarding['name'][:230].rstrip('-.')}.{time.time_ns():x}"},
            "eventTime": micro_time(),
            "reportingController": controller,
            "reportingInstance": f"{controller}-{self._hostname}"[:128],
            "type": kind,
            "reason": reason,
            "action": action,
            "note": _cut(note),
            "regarding": regarding,
        }

    def _enqueue(self, event: Event) -> Event:
        self.queue.submit(event.namespace, event)
        if self.queue.waiting > _MAX_QUEUED:
            self.queue.shed()
            self._metrics.events_dropped.inc()
        return event

    async def _send(self, event: Event) -> None:
        path = f"/apis/events.k8s.io/v1/namespaces/{segment(event.namespace)}/events"
        patch = "series" in event.body
        retry = None
        for _ in range(_TRIES):
            try:
                if patch:
                    name = segment(event.body["metadata"]["name"])
                    await self._writer.send(
                        "PATCH", f"{path}/{name}", {"series": event.body["series"]}, MERGE_PATCH
                    )
                else:
                    await self._writer.send("POST", path, event.body, accept=_ANY_REPLY)
                return
            except ApiError as error:
                problem = str(error)
                if error.status == 409:
                    return  # An earlier try got through.
                if patch and error.status == 404:
                    patch = False  # Events expire.
                elif is_passing(error):
                    retry = retry or Retry(0.5, 10)
                    await retry.wait(error)
                else:
                    break
        self._metrics.events_dropped.inc()
        if problem != self._problem:
            self._problem = problem
            regarding = f"{event.namespace}/{event.body['regarding']['name']}"
            log.warning("cannot record an Event", regarding=regarding, error=problem)
