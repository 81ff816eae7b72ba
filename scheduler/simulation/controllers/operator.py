"""Replaces kopf, which needs a thread and real sockets, with a subscription to the store."""

import asyncio
from collections.abc import Callable

from scheduler.kube.credentials import Credentials
from scheduler.model.kind import Resource
from scheduler.simulation.api_server.store import Change, Manifest, Store


class SimulatedOperator:
    """With `store` bound, the constructor is an `OperatorFactory`."""

    def __init__(
        self,
        store: Store,
        resource: Resource,
        get_credentials: Callable[[], Credentials],
        prompt: Callable[[Manifest], None],
    ) -> None:
        self._store = store
        self._resource = resource
        self._prompt = prompt
        self._loop = asyncio.get_running_loop()
        self._is_running = False

    async def ensure(self, *, running: bool) -> None:
        if not running:
            self._store.unsubscribe(self._resource, self._forward_change)
        elif not self._is_running:
            self._store.subscribe(self._resource, self._forward_change)
            for manifest in self._store.get_objects(self._resource).values():
                self._loop.call_soon(self._prompt, manifest)
        self._is_running = running

    def _forward_change(self, change: Change) -> None:
        if manifest := change.new or change.old:
            self._loop.call_soon(self._prompt, manifest)
