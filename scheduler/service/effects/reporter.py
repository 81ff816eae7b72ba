"""Tells users why a pod is Pending: its PodScheduled condition, its nominated node, and an Event.

A pod's first verdict, and a change of nomination or of reason, go out at once. Rewordings are rationed, since
on a busy cluster every attempt has new counts. Only a pod's latest verdict is ever written.
The nomination of a pod that waits at Permit or PreBind goes the same way, so it overtakes no verdict.
"""

import time
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import structlog
from msgspec.structs import replace

from scheduler.engine.effects import ReportFailure
from scheduler.engine.reader import EngineReader
from scheduler.engine.token_bucket import TokenBucket
from scheduler.kube.errors import ApiError
from scheduler.kube.retry import is_passing
from scheduler.kube.work_queue import WorkQueue
from scheduler.kube.writer import Writer
from scheduler.model.pod import NotScheduled, PodInfo
from scheduler.service.effects.events import Event, Events
from scheduler.service.effects.pod_status import not_scheduled, patch_status, read_pod, shortened
from scheduler.service.tasks import Tasks

_MAX_IN_FLIGHT = 16
_REWORDINGS_PER_SECOND = 10
_REWORDINGS_BURST = 50
_SERIES_SECONDS = 120
_SWEEP_SECONDS = 10

log = structlog.get_logger()


@dataclass(slots=True)
class _Record:
    latest: ReportFailure
    # The last Event, the message that it stands for, and how often that has recurred.
    event: Event | None = None
    event_message: str = ""
    event_at: float = 0
    count: int = 0
    count_written: int = 0
    # Until it is written. The watch may still show this reason from before the previous write.
    has_new_reason: bool = False


class _Turns:
    """Pods' UIDs, each once. Namespaces take turns, and within one the order is that of arrival."""

    def __init__(self) -> None:
        self._lines: OrderedDict[str, OrderedDict[str, None]] = OrderedDict()

    def __bool__(self) -> bool:
        return bool(self._lines)

    def add(self, pod: PodInfo) -> None:
        self._lines.setdefault(pod.namespace, OrderedDict())[pod.uid] = None

    def discard(self, pod: PodInfo) -> None:
        if line := self._lines.get(pod.namespace):
            line.pop(pod.uid, None)
            if not line:
                del self._lines[pod.namespace]

    def pop(self) -> str:
        namespace, line = self._lines.popitem(last=False)
        uid, _ = line.popitem(last=False)
        if line:
            self._lines[namespace] = line
        return uid


class Reporter:
    """It holds one record for each pending pod of ours, at most."""

    def __init__(self, engine: EngineReader, writer: Writer, events: Events, tasks: Tasks) -> None:
        self._engine = engine
        self._writer = writer
        self._events = events
        self._records: dict[str, _Record] = {}
        # It holds UIDs. Rewordings join it only when they can start at once, so they delay nothing urgent.
        self.queue = WorkQueue("report", self._write_in_turn, _MAX_IN_FLIGHT, tasks.start)
        # The pods that are queued or being written, and whether each has news that no write has taken up.
        self._has_news: dict[str, bool] = {}
        self._rationed = _Turns()
        # The pods whose nomination has changed, until a verdict has been written. The watch may be behind, so
        # that verdict states the nomination whatever the pod's status shows.
        self._renominated: set[str] = set()
        self.nominations = WorkQueue("clear nomination", self._clear_nomination, _MAX_IN_FLIGHT, tasks.start)
        self._ration = TokenBucket(_REWORDINGS_PER_SECOND, _REWORDINGS_BURST)
        self._swept_at = time.monotonic()

    @property
    def busy(self) -> bool:
        return self.queue.unfinished + self.nominations.unfinished > 0

    def has_told(self, uid: str) -> bool:
        return uid in self._records

    def report(self, failure: ReportFailure) -> None:
        uid = failure.pod.uid
        record = self._records.get(uid)
        if record is None:
            self._records[uid] = _Record(failure)
            self._submit(failure.pod)
            return
        before = record.latest
        record.latest = failure
        if failure.message == record.event_message:
            record.count += 1
        if before.nominated_node != failure.nominated_node:
            self._renominated.add(uid)
        record.has_new_reason |= before.reason != failure.reason
        if record.has_new_reason or uid in self._renominated:
            self._submit(failure.pod)
        elif self._patch_for(failure.pod, record) or self._event_due(record):
            self._rationed.add(failure.pod)
            self._submit_rationed()

    def nominate(self, pod: PodInfo) -> None:
        """To the node on which it waits. Nothing is written if the wait ends first."""
        self._renominated.add(pod.uid)
        self._submit(pod)

    def clear_nomination(self, pod: PodInfo) -> None:
        """The pod may be another scheduler's."""
        self.nominations.submit(pod.namespace, pod)

    def tick(self, now: float) -> None:
        self._ration.refill(now)
        if now - self._swept_at >= _SWEEP_SECONDS:
            self._swept_at = now
            for uid in [uid for uid in self._records if self._engine.get_pending_pod(uid) is None]:
                self._rationed.discard(self._records.pop(uid).latest.pod)
            self._renominated = set(filter(self._engine.get_pending_pod, self._renominated))
        self._submit_rationed()

    def _submit(self, pod: PodInfo) -> None:
        """A pod is in the queue only once, so that its writes cannot overtake each other."""
        if pod.uid not in self._has_news:
            self.queue.submit(pod.namespace, pod.uid)
        self._has_news[pod.uid] = True

    def _submit_rationed(self) -> None:
        while self._rationed and self._ration.tokens >= 1 and self.queue.load < self.queue.limit:
            uid = self._rationed.pop()
            if self._still_waiting(uid):
                # A write that has yet to start takes up the rewording at no cost.
                if not self._has_news.get(uid):
                    self._ration.spend()
                self._submit(self._records[uid].latest.pod)

    def _still_waiting(self, uid: str) -> bool:
        return (
            uid in self._records
            and self._engine.get_pending_pod(uid) is not None
            and not self._engine.is_placed(uid)
        )

    async def _write_in_turn(self, uid: str) -> None:
        self._has_news[uid] = False
        pod = self._engine.get_pending_pod(uid)
        if pod and self._still_waiting(uid):
            self._rationed.discard(pod)
            await self._write(pod, self._records[uid])
        elif pod and uid in self._renominated:
            await self._write_nomination(pod)
        if self._has_news.pop(uid) and pod:
            self._submit(pod)
        self._submit_rationed()

    async def _write_nomination(self, pod: PodInfo) -> None:
        """The pod is bound with it or without, so a failure is only logged."""

        def status(_: PodInfo) -> dict[str, Any]:
            node = self._engine.get_waiting_node(pod.uid)
            return {"nominatedNodeName": node} if node else {}

        try:
            await self._patch(pod, status)
        except ApiError as error:
            if error.status not in (404, 409):
                log.warning("cannot nominate a waiting pod", pod=pod.key, error=str(error))

    async def _write(self, pod: PodInfo, record: _Record) -> None:
        self._record_event(pod, record)

        def status(version: PodInfo) -> dict[str, Any]:
            return self._patch_for(version, record) if self._still_waiting(pod.uid) else {}

        try:
            await self._patch(pod, status)
            # News that came meanwhile may be of another wait.
            if not self._has_news[pod.uid]:
                self._renominated.discard(pod.uid)
                record.has_new_reason = False
        except ApiError as error:
            if is_passing(error) or error.status in (403, 409):
                self._rationed.add(pod)
            if error.status not in (404, 409):
                log.warning("cannot set the PodScheduled condition", pod=pod.key, error=str(error))

    async def _patch(self, pod: PodInfo, status_for: Callable[[PodInfo], dict[str, Any]]) -> None:
        """After a conflict it reads the pod, and asks once more what to write."""
        if not (status := status_for(pod)):
            return
        try:
            await patch_status(self._writer, pod, status)
        except ApiError as error:
            if error.status != 409:
                raise
            fresh = await read_pod(self._writer.client, pod)
            if fresh is not None and not fresh.node_name and (status := status_for(fresh)):
                await patch_status(self._writer, fresh, status)

    def _patch_for(self, pod: PodInfo, record: _Record) -> dict[str, Any]:
        reason = record.latest.reason
        message = shortened(record.latest.message)
        status: dict[str, Any] = {}
        # Before 1.34 the API server drops observedGeneration.
        if record.has_new_reason or pod.not_scheduled not in (
            NotScheduled(reason, message, pod.generation),
            NotScheduled(reason, message, 0),
        ):
            status["conditions"] = [not_scheduled(pod, reason, message)]
        node = self._engine.get_nominated_node(pod.uid)
        if pod.nominated_node != node or pod.uid in self._renominated:
            status["nominatedNodeName"] = node or None
        return status

    def _event_due(self, record: _Record) -> bool:
        if record.latest.message != record.event_message:
            return True
        overdue = record.count_written == 1 or time.monotonic() - record.event_at >= _SERIES_SECONDS
        return record.count > record.count_written and overdue

    def _record_event(self, pod: PodInfo, record: _Record) -> None:
        if not self._event_due(record):
            return
        failure = record.latest
        if record.event is not None and failure.message == record.event_message:
            self._events.repeated(record.event, record.count)
        else:
            is_deferred = failure.failure.deferral is not None
            record_event = self._events.record_deferral if is_deferred else self._events.failed
            record.event = record_event(pod, failure.message)
            record.event_message = failure.message
            record.count = 1
            names = failure.failure.redacted_names
            fields = {"redacted_names": ", ".join(names)} if names else {}
            if failure.reason == "SchedulerError":
                log.warning("attempt failed", pod=pod.key, error=failure.message, **fields)
            else:
                log.info(
                    "deferred" if is_deferred else "unschedulable",
                    pod=pod.key,
                    message=failure.message,
                    **fields,
                )
        record.count_written = record.count
        record.event_at = time.monotonic()

    async def _clear_nomination(self, pod: PodInfo) -> None:
        if record := self._records.get(pod.uid):
            record.latest = replace(record.latest, nominated_node="")
            self._renominated.add(pod.uid)
            self._submit(pod)
            return
        try:
            await patch_status(self._writer, pod, {"nominatedNodeName": None}, exact=False)
        except ApiError as error:
            if error.status != 404:
                log.warning("cannot clear a nomination", pod=pod.key, error=str(error))
