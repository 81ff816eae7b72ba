"""The permissions that Berth cannot work without, and a watch on whether it has them."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress

import structlog

from scheduler.controller.profiles import PROFILES
from scheduler.kube.access import Right, missing
from scheduler.kube.client import Client
from scheduler.kube.errors import ApiError
from scheduler.kube.retry import Retry
from scheduler.model.kind import Kind
from scheduler.plugins.quota.kinds import ELASTIC_QUOTA
from scheduler.service.settings import Settings

_LEASES = "leases.coordination.k8s.io"
_RECHECK_SECONDS = 10
# A standby, or an idle leader, is never refused a write, so it has to ask.
_UNPROMPTED_SECONDS = 110
_EVENTS = "events.events.k8s.io"

log = structlog.get_logger()


def rights_for(kind: Kind) -> list[Right]:
    verbs = (("list", ""), ("watch", ""), *kind.verbs)
    return [Right(verb, f"{kind.resource}/{subresource}".rstrip("/")) for verb, subresource in verbs]


def required(kinds: Iterable[Kind], settings: Settings) -> list[Right]:
    rights = [Right("create", _EVENTS), Right("patch", _EVENTS)]
    for kind in kinds:
        # The chart names its release and grants every right. Under another role, Berth does without these.
        if not kind.optional or (settings.release is not None and not kind.on_demand):
            rights += rights_for(kind)
    if settings.release is not None:
        rights += (
            Right("list", PROFILES.resource),
            Right("watch", PROFILES.resource),
            Right("update", f"{PROFILES.resource}/status"),
        )
    # Where only a SchedulerProfile turns quotas on, the other profiles must go on without them.
    if any(profile.sharing is not None for profile in settings.config.profiles):
        rights += rights_for(ELASTIC_QUOTA)
    configs = (config for spec in settings.config.document.profiles for config in spec.plugin_config)
    if any(c.name == "DefaultPreemption" and c.args.get("neverViolateBudgets") for c in configs):
        rights.append(Right("create", "pods/eviction"))
    if (election := settings.election) is not None:
        rights.append(Right("create", _LEASES, election.namespace))
        rights += (Right(verb, _LEASES, election.namespace, election.name) for verb in ("get", "update"))
    return rights


class Rights:
    def __init__(self, client: Client, rights: list[Right]) -> None:
        self.obstacles = ["has not reached the API server yet"]
        self.granted = asyncio.Event()
        self._client = client
        self._rights = rights
        self._doubted = asyncio.Event()
        self._denied: list[Right] = []

    def doubt(self) -> None:
        """Something was forbidden, so look again."""
        self._doubted.set()

    async def run(self) -> None:
        retry = Retry(0.5, 3)
        while True:
            self._doubted.clear()
            await self._check()
            if self.obstacles:
                await (self._until_changed() if self._denied else retry.wait())
                continue
            self.granted.set()
            retry.reset()
            await asyncio.sleep(_RECHECK_SECONDS)
            with suppress(TimeoutError):
                async with asyncio.timeout(_UNPROMPTED_SECONDS):
                    await self._doubted.wait()

    async def _until_changed(self) -> None:
        """Ask only about what is missing. That is usually one thing, so it can be asked often."""
        with suppress(ApiError):
            while True:
                await asyncio.sleep(min(0.25 * len(self._denied), 3))
                if await missing(self._client, self._denied) != self._denied:
                    return

    async def _check(self) -> None:
        try:
            self._denied = await missing(self._client, self._rights)
            obstacles = [f"missing permission: {right}" for right in self._denied]
        except ApiError as error:
            self._denied = []
            server = self._client.credentials.server
            obstacles = [
                f"the API server at {server} rejects our credentials" if error.status == 401 else str(error)
            ]
        for obstacle in obstacles:
            if obstacle not in self.obstacles:
                log.error(obstacle)
        self.obstacles = obstacles
