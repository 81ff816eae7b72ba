"""Carries out `SetFence`. The engine repeats the effect until the watch shows its result."""

import time
from collections.abc import Callable

import structlog

from scheduler.engine.effects import SetFence
from scheduler.engine.engine import Engine
from scheduler.kube.errors import ApiError
from scheduler.kube.fences import set_fence
from scheduler.kube.retry import is_passing
from scheduler.kube.work_queue import WorkQueue
from scheduler.kube.writer import Writer
from scheduler.service.tasks import Tasks

_MAX_IN_FLIGHT = 16

log = structlog.get_logger()


class FenceWriter:
    def __init__(self, engine: Engine, writer: Writer, tasks: Tasks, done: Callable[[], None]) -> None:
        # It holds node names, each at most once, so that one node's writes cannot overtake each other.
        self.queue = WorkQueue("fence", self._write_latest, _MAX_IN_FLIGHT, tasks.start)
        self._engine = engine
        self._writer = writer
        self._done = done
        self._latest: dict[str, SetFence] = {}

    def submit(self, effect: SetFence) -> None:
        is_queued, self._latest[effect.node] = effect.node in self._latest, effect
        if not is_queued:
            self.queue.submit("", effect.node, requests=2)

    async def _write_latest(self, node: str) -> None:
        effect = None
        while effect != self._latest[node]:
            effect = self._latest[node]
            await self._write(effect)
        del self._latest[node]
        self._done()

    async def _write(self, effect: SetFence) -> None:
        writer = self._writer
        try:
            await set_fence(
                writer.client, writer.send, effect.node, effect.owner, is_present=effect.is_present
            )
        except ApiError as error:
            if is_passing(error) or error.status == 409:
                log.info("a fence was not written", node=effect.node, error=str(error))
                return
            # The API server's message names Berth's own account and namespace, which tenants must not read.
            is_forbidden = error.status == 403
            cause = "it needs permission to get and patch nodes." if is_forbidden else "the write is refused."
            if cause != self._engine.fence_denial:
                log.warning(f"cannot fence nodes: {cause}", node=effect.node, error=str(error))
            self._engine.fence_denied(cause, time.monotonic())
