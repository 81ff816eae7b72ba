"""Keeps the status of one kind of object, on the leader. While there are none to keep it watches nothing."""

import asyncio
import math
import time
from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, override

from scheduler.controller.operator import OperatorControl, OperatorFactory
from scheduler.engine.reader import EngineReader
from scheduler.kube.client import MERGE_PATCH
from scheduler.kube.errors import ApiError
from scheduler.kube.time_slices import TimeSlices
from scheduler.kube.writer import Writer
from scheduler.model.kind import Kind
from scheduler.service.aligned_timer import wait_for_aligned_timer
from scheduler.service.reconciler import Reconciler

_WRITES_PER_SECOND = 20
_RETRY_SECONDS = 5


class StatusKeeper(Reconciler):
    # However fast things change, an object is written at most once in a round.
    _round_seconds: ClassVar[float]
    # For how long kopf keeps watching once there is nothing to keep.
    _linger_seconds: ClassVar[float] = 0
    # What to add to an object's path to write its status.
    _subresource: ClassVar[str] = "/status"

    def __init__(self, kind: Kind, engine: EngineReader, writer: Writer) -> None:
        super().__init__(kind, writer)
        self._engine = engine
        self._objects: Mapping[str, Any] = engine.cluster.objects.all(kind.model)
        # By key: the status as last seen.
        self._statuses: dict[str, dict[str, Any]] = {}
        # The objects to look at in the next round, in order of arrival.
        self._stale: dict[str, None] = {}

    @abstractmethod
    def _is_needed(self) -> bool:
        """Whether any object may be ours."""

    @abstractmethod
    def _is_ours(self, obj: Any) -> bool: ...

    @abstractmethod
    async def _update(self, obj: Any) -> bool:
        """Bring its status up to date. Whether that took a request."""

    def _is_informed(self) -> bool:
        """Whether all that a status is worked out from has been listed."""
        return True

    @override
    def _prompt(self, body: dict[str, Any]) -> None:
        key = "{namespace}/{name}".format_map(body["metadata"])
        self._statuses[key] = body.get("status") or {}
        self._stale[key] = None

    async def run(self, create_operator: OperatorFactory) -> None:
        while True:
            await wait_for_aligned_timer(self._round_seconds)
            if self._is_needed():
                async with self._operator(create_operator) as operator:
                    await self._keep(operator)
                self._statuses.clear()
                self._stale.clear()

    async def _keep(self, operator: OperatorControl) -> None:
        """Returns once there has been nothing to keep for a while."""
        needed_at = time.monotonic()
        checked_at = -math.inf
        while (is_needed := self._is_needed()) or time.monotonic() - needed_at < self._linger_seconds:
            if is_needed:
                needed_at = time.monotonic()
                if needed_at - checked_at >= _RETRY_SECONDS:
                    checked_at = needed_at
                    await operator.ensure(running=True)
            if self._is_informed():
                await self._round()
            await asyncio.sleep(_RETRY_SECONDS if self.problem else self._round_seconds)

    async def _round(self) -> None:
        # kopf misses a deletion during a relist, so the scheduler's cache says which objects there are.
        for key in self._statuses.keys() - self._objects.keys():
            del self._statuses[key]
        self._stale |= {key: None for key in self._objects if key not in self._statuses}
        problem, slices = "", TimeSlices()
        for key in list(self._stale):
            del self._stale[key]
            try:
                if await self._reconcile(key):
                    await asyncio.sleep(1 / _WRITES_PER_SECOND)
            except ApiError as error:
                if error.status != 404:
                    self._stale[key] = None
                    problem = problem or f"cannot write the status of {self._resource.name} {key}: {error}"
                await asyncio.sleep(1 / _WRITES_PER_SECOND)
            if slices.spent:
                await slices.pause()
        # Which object fails first can differ from round to round, so only the first failure is news.
        if not problem or not self.problem:
            self._set_problem(problem)

    async def _reconcile(self, key: str) -> bool:
        """Whether it took a request."""
        if (obj := self._objects.get(key)) is None or not self._is_ours(obj):
            return False
        if unknown := key not in self._statuses:
            self._statuses[key] = (await self._writer.client.get(self._path_of(key))).get("status") or {}
        return await self._update(obj) or unknown

    async def _patch(self, key: str, status: dict[str, Any]) -> bytes:
        path = self._path_of(key) + self._subresource
        return await self._writer.send("PATCH", path, {"status": status}, MERGE_PATCH)

    def _path_of(self, key: str) -> str:
        namespace, name = key.split("/", 1)
        return self._path(name, namespace)
