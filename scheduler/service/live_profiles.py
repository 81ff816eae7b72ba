"""Keeps the engine's profiles in step with the cluster's SchedulerProfiles."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, override

import structlog

from scheduler.config.load import DEFAULT_NAME
from scheduler.controller.operator import OperatorFactory
from scheduler.controller.profiles import PROFILES, ProfileSet
from scheduler.engine.engine import Engine
from scheduler.kube.errors import ApiError
from scheduler.kube.writer import Writer
from scheduler.service.load.pollers import LoadPollers
from scheduler.service.reconciler import Reconciler
from scheduler.service.settings import Settings
from scheduler.telemetry.metrics import Metrics

# kopf does not repeat an event, and misses a deletion during a relist.
_RESYNC_SECONDS = 30
_RETRY_SECONDS = 3

log = structlog.get_logger()


class LiveProfiles(Reconciler):
    """Every replica loads the profiles; only the leader writes their status."""

    def __init__(
        self,
        settings: Settings,
        engine: Engine,
        writer: Writer,
        metrics: Metrics,
        pollers: LoadPollers,
        changed: Callable[[], None],
    ) -> None:
        """`changed` is called when the engine has new profiles, before it decides anything with them."""
        super().__init__(PROFILES, writer)
        self.synced = False
        self._engine = engine
        self._metrics = metrics
        self._pollers = pollers
        self._changed = changed
        release = settings.release or DEFAULT_NAME
        self._set = ProfileSet(settings.config, release, settings.allow_default_scheduler)
        self._prompted = asyncio.Event()
        self._leading = False
        for name in engine.profiles:
            metrics.add_profile(name)

    def lead(self) -> None:
        self._leading = True
        self._prompted.set()

    async def run(self, create_operator: OperatorFactory) -> None:
        await self._pollers.follow(self._engine.profiles.values())
        async with self._operator(create_operator) as operator:
            while True:
                self._prompted.clear()
                served = await self._reconcile()
                await operator.ensure(running=served)
                pause = _RESYNC_SECONDS if served and not self.problem else _RETRY_SECONDS
                with suppress(TimeoutError):
                    async with asyncio.timeout(pause):
                        await self._prompted.wait()

    @override
    def _prompt(self, body: dict[str, Any]) -> None:
        self._prompted.set()

    async def _reconcile(self) -> bool:
        """Whether the cluster serves SchedulerProfiles to us."""
        try:
            objects = (await self._writer.client.get(PROFILES.path))["items"]
        except ApiError as error:
            if error.status == 404:
                await self._apply([])
            # With no rule for them, as under kube-scheduler's own role, Berth runs from its file.
            self.synced |= error.status in (403, 404)
            self._set_problem("" if error.status == 404 else f"cannot list SchedulerProfiles: {error}")
            return False
        updates = await self._apply(objects)
        self.synced = True
        self._set_problem(await self._write_statuses(updates) if self._leading else "")
        return True

    async def _write_statuses(self, updates: list[dict[str, Any]]) -> str:
        """What went wrong, if anything did."""
        problem = ""
        for updated in updates:
            name = updated["metadata"]["name"]
            try:
                await self._writer.send("PUT", f"{self._path(name)}/status", updated)
                if (accepted := updated["status"]["conditions"][0])["status"] == "False":
                    log.warning("a SchedulerProfile is not accepted", name=name, error=accepted["message"])
            except ApiError as error:
                # After a conflict, kopf is about to prompt us anyway.
                if error.status not in (404, 409):
                    problem = f"cannot write the status of SchedulerProfile {name}: {error}"
        return problem

    async def _apply(self, objects: list[dict[str, Any]]) -> list[dict[str, Any]]:
        profiles, updates = self._set.resolve(objects)
        before = self._engine.profiles
        if profiles != before:
            await self._pollers.follow(profiles.values())
            for name in before.keys() - profiles.keys():
                self._metrics.drop_profile(name)
            for name in profiles:
                self._metrics.add_profile(name)
            self._engine.set_profiles(profiles.values(), time.monotonic())
            self._changed()
            log.info("profiles changed", profiles=sorted(profiles))
        return updates
