"""Runs kopf for one custom resource, in a thread and loop of its own.

On our loop it would take over SIGTERM and cancel our tasks. Its handlers are `on.event` ones that return
nothing, the only kind that leaves no finalizers or annotations. If it dies, scheduling goes on.
"""

import asyncio
import logging
import threading
from collections.abc import Callable
from contextlib import AsyncExitStack
from typing import Any, Protocol, cast

import aiohttp
import structlog

from scheduler.kube.client import USER_AGENT
from scheduler.kube.credentials import Credentials
from scheduler.model.kind import Resource

_STOP_SECONDS = 3
_LOGIN_AT_MOST_EVERY = 3

log = structlog.get_logger()


class OperatorControl(Protocol):
    async def ensure(self, *, running: bool) -> None: ...


# Takes the arguments of `Operator`.
OperatorFactory = Callable[
    [Resource, Callable[[], Credentials], Callable[[dict[str, Any]], None]], OperatorControl
]


class _Thread(threading.Thread):
    def __init__(self, run: Callable[[threading.Event], None]) -> None:
        self.stop = threading.Event()
        super().__init__(target=run, args=[self.stop], name="kopf", daemon=True)


def _is_worth_logging(record: logging.LogRecord) -> bool:
    thread = threading.current_thread()
    if not isinstance(thread, _Thread):
        return True
    # On its way out, kopf closes its session under its own requests and logs each as an error.
    # It also warns that it will not handle signals, which is why it has a thread.
    return not thread.stop.is_set() and not record.getMessage().startswith("OS signals are ignored")


class Operator:
    def __init__(
        self,
        resource: Resource,
        credentials: Callable[[], Credentials],
        prompt: Callable[[dict[str, Any]], None],
    ) -> None:
        """`prompt` is called on the caller's loop, with the object of each event."""
        self._resource = resource
        self._credentials = credentials
        self._prompt = prompt
        self._loop = asyncio.get_running_loop()
        self._thread: _Thread | None = None
        # A filter on kopf's own logger would not see the records of the loggers below it.
        for handler in logging.getLogger().handlers:
            handler.addFilter(_is_worth_logging)

    async def ensure(self, *, running: bool) -> None:
        """Start it, again if it has died, or stop it."""
        thread = self._thread
        if thread is not None and thread.is_alive() and not thread.stop.is_set():
            if not running:
                thread.stop.set()
                await asyncio.to_thread(thread.join, _STOP_SECONDS)
        elif running:
            self._thread = _Thread(self._run)
            self._thread.start()

    def _run(self, stop: threading.Event) -> None:
        try:
            asyncio.run(self._operate(stop))
        except Exception as error:
            if not stop.is_set():
                log.warning("kopf stopped", resource=self._resource.plural, error=repr(error))

    async def _operate(self, stop: threading.Event) -> None:
        # Only clusters that have the resource pay for the import.
        import kopf

        registry = kopf.OperatorRegistry()
        settings = kopf.OperatorSettings()
        settings.posting.enabled = False
        settings.process.ultimate_exiting_timeout = None
        # Scanning needs the right to watch all CRDs. Our caller notices when this one comes or goes.
        settings.scanning.disabled = True
        settings.watching.server_timeout = 60
        settings.watching.client_timeout = 70

        opened = AsyncExitStack()
        pause = 0

        @kopf.on.login(registry=registry)
        async def login(**_: Any) -> kopf.AiohttpSession:
            nonlocal pause
            await opened.aclose()
            # After each 401 kopf logs in and tries again, with no pause of its own.
            await asyncio.sleep(pause)
            pause = _LOGIN_AT_MOST_EVERY
            first = self._credentials()
            session = await opened.enter_async_context(_session(first, self._credentials))
            return kopf.AiohttpSession(server=first.server, aiohttp_session=session)

        group, _slash, version = self._resource.api_version.rpartition("/")

        @kopf.on.event(group, version, self._resource.plural, registry=registry)
        async def changed(event: kopf.RawEvent, **_: Any) -> None:
            if not stop.is_set():
                self._loop.call_soon_threadsafe(self._prompt, dict(event["object"]))

        async with opened:
            await kopf.operator(
                registry=registry,
                settings=settings,
                standalone=True,
                clusterwide=True,
                stop_flag=stop,
                # Otherwise kopf looks up our user's name, and a container's user often has none.
                identity=cast(Any, "berth"),
            )


def _session(first: Credentials, latest: Callable[[], Credentials]) -> aiohttp.ClientSession:
    """kopf's own session knows no impersonation or tls-server-name, and renews nothing before a 401."""

    def request(*args: Any, **options: Any) -> aiohttp.ClientRequest:
        current = latest()
        # kopf keeps to the server that it logged in to, which must not get another server's token.
        if current.server != first.server:
            current = first
        options["headers"] = [*options["headers"].items(), *current.headers]
        options["ssl"] = current.tls or True
        options["server_hostname"] = current.tls_server_name
        return aiohttp.ClientRequest(*args, **options)

    return aiohttp.ClientSession(
        headers={"User-Agent": USER_AGENT}, proxy=first.proxy, request_class=cast(Any, request)
    )
