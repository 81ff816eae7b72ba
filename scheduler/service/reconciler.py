"""What the keepers of custom resources share. Each has a loop of its own, since their paces differ."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import structlog

from scheduler.controller.operator import OperatorControl, OperatorFactory
from scheduler.kube.client import segment
from scheduler.kube.writer import Writer
from scheduler.model.kind import Resource

log = structlog.get_logger()


class Reconciler(ABC):
    """kopf only prompts. It repeats no event and misses deletions during a relist, so look for yourself."""

    def __init__(self, resource: Resource, writer: Writer) -> None:
        # Why the last round failed. Empty if it did not.
        self.problem = ""
        self._resource = resource
        self._writer = writer

    @abstractmethod
    def _prompt(self, body: dict[str, Any]) -> None:
        """kopf saw this object come, change or go."""

    @asynccontextmanager
    async def _operator(self, create_operator: OperatorFactory) -> AsyncIterator[OperatorControl]:
        """The caller starts it once the resource is served. It is stopped on the way out."""
        operator = create_operator(self._resource, lambda: self._writer.client.credentials, self._prompt)
        try:
            yield operator
        finally:
            await operator.ensure(running=False)

    def _path(self, name: str, namespace: str = "") -> str:
        scope = f"/namespaces/{segment(namespace)}" if self._resource.namespaced else ""
        return f"{self._resource.api_path}{scope}/{self._resource.plural}/{segment(name)}"

    def _set_problem(self, problem: str) -> None:
        """A problem that lasts is logged once."""
        if problem and problem != self.problem:
            log.warning(problem)
        self.problem = problem
