"""Sends the indexes' conditional writes, each until it is known what became of it.

Such a write fits one version of its object, so sending it again is safe. That also settles a doubt: once one
copy has been applied, or the object has moved on, no other copy can be.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import msgspec
import structlog
from msgspec import Raw

from scheduler.engine.engine import Engine
from scheduler.kube.client import JSON, MERGE_PATCH, PROTOBUF, decode
from scheduler.kube.errors import ApiError, NotSent
from scheduler.kube.retry import Retry, is_passing
from scheduler.kube.timestamps import timestamp
from scheduler.kube.work_queue import WorkQueue
from scheduler.kube.writer import Writer
from scheduler.model import protobuf
from scheduler.model.async_writes import ConditionalWrite
from scheduler.model.meta import WireObject
from scheduler.service.effects.events import Events
from scheduler.service.tasks import Tasks

_MAX_IN_FLIGHT = 32
_TRIES = 5

log = structlog.get_logger()


@dataclass(slots=True, eq=False)
class _Job:
    write: ConditionalWrite
    tries: int = 0
    retry: Retry = field(default_factory=lambda: Retry(0.2, 5))


class ConditionalWriter:
    def __init__(
        self, engine: Engine, writer: Writer, events: Events, tasks: Tasks, done: Callable[[], None]
    ) -> None:
        self.queue = WorkQueue("conditional writes", self._work, _MAX_IN_FLIGHT, tasks.start)
        # Those of which some copy may have been applied, or may be yet.
        self.in_doubt: set[_Job] = set()
        self._engine = engine
        self._writer = writer
        self._events = events
        self._done = done

    def send(self, write: ConditionalWrite) -> None:
        self.queue.submit(write.pod.namespace, _Job(write))

    async def _work(self, job: _Job) -> None:
        """A try that fails waits in its worker's place, so the queue's bounds limit the rate of tries too."""
        write = job.write
        error = None if write.is_moot else await self._try(job)
        if error is not None:
            job.tries += 1
            if job in self.in_doubt or (job.tries < _TRIES and (is_passing(error) or error.status == 409)):
                await job.retry.wait(error)
                return self.queue.submit(write.pod.namespace, job)
            # What follows would quote the claim's opaque parameters.
            message = str(error).partition(": Invalid value: {")[0]
            log.warning("a write was refused", path=write.object_path, pod=write.pod.key, error=message)
            self._engine.write_refused(write, message)
        self.in_doubt.discard(job)
        return self._done()

    async def _try(self, job: _Job) -> ApiError | None:
        """None once the object has left the write's version, by this write or by another."""
        write = job.write
        try:
            await self._send(write)
        except ApiError as caught:
            error = caught
        else:
            return None
        is_settled = error.settled
        if error.status in (404, 409):
            # A proxy may have sent it twice, and a webhook can answer so without any change to the object.
            # A missing object is for the watch to confirm: this server may just not serve its kind.
            try:
                if await self._version(write) not in ("", write.resource_version):
                    return None
            except ApiError:
                is_settled = False
        if not is_settled and job not in self.in_doubt:
            self.in_doubt.add(job)
            log.warning("a write is in doubt", path=write.object_path, pod=write.pod.key, error=str(error))
        if job in self.in_doubt and job.tries == _TRIES:
            self._events.failed(write.pod, f"a write to {write.object_path} is in doubt: {error}")
        return error

    async def _send(self, write: ConditionalWrite) -> None:
        path = f"{write.object_path}/{write.subresource}".rstrip("/")
        if write.method == "POST":
            path = path.rpartition("/")[0]
        body = Raw(msgspec.json.encode(write.body, enc_hook=lambda _: timestamp()))
        try:
            content_type = MERGE_PATCH if write.method == "PATCH" else JSON
            await self._writer.send(write.method, path, body, content_type, f"{PROTOBUF}, {JSON}")
        except ApiError as error:
            if error.status != 422 or not write.appended:
                raise
            await self._send_as_protobuf(write, path)

    async def _send_as_protobuf(self, write: ConditionalWrite, path: str) -> None:
        """Opaque parameters are stored as their author spelt them, and an edit as JSON would respell them."""
        version = protobuf.field(1, protobuf.field(6, write.resource_version))
        try:
            stored = await self._writer.client.request("GET", write.object_path, accept=PROTOBUF, timeout=10)
            body = protobuf.with_appended(stored, write.appended + version)
        except ValueError as error:
            raise NotSent(str(error)) from error
        await self._writer.send("PUT", path, Raw(body), PROTOBUF)

    async def _version(self, write: ConditionalWrite) -> str:
        """Empty if there is no such object."""
        try:
            stored = await self._writer.client.request("GET", write.object_path, timeout=10)
        except ApiError as error:
            if error.status != 404:
                raise
            return ""
        version: str = decode(stored, WireObject).metadata.resource_version
        return version
