"""List, then watch, one kind of object.

    listing --> watching --(410 Gone)--> listing
                watching --(any other break)--> catching up --> watching
                                                catching up --(silence)--> listing

A relist marks what it sees and sweeps the rest, so a deletion during a gap is not lost. An informer is
`current` only while it watches with no known backlog. Silence proves nothing, since a slow watch is as silent
as one with nothing to tell: pods, nodes and claims have caught up only when an event or a list says so.

A list that is sure to be current can cost the API server more than twice what one from its cache does. An
informer with a *witness*, which can make an event happen, takes a long first list from the cache and then
catches up.
"""

import asyncio
import random
import time
from collections.abc import Callable, Coroutine
from contextlib import aclosing, nullcontext, suppress
from enum import Enum, auto
from functools import partial
from typing import Any

import aiohttp
import structlog

from scheduler.kube.client import Client
from scheduler.kube.deferral import Deferrals
from scheduler.kube.errors import ApiError, NoAnswer
from scheduler.kube.listing import PAGE_SIZE, Page, fetch_page, meanwhile, pages, served_path
from scheduler.kube.mirror import Mirror, Sink, Tap
from scheduler.kube.retry import Retry
from scheduler.kube.time_slices import TimeSlices
from scheduler.model.kind import Kind, Served

# Watches are short, so that one that has silently stalled is found out soon.
_WATCH_SECONDS = (20, 30)
_IDLE_MARGIN = 5
# Waiting for proof of having caught up is worth about as long as a list would take.
_QUIET_SECONDS = 0.1
_QUIET_SECONDS_PER_OBJECT = 5e-5
_ABSENT_POLL_SECONDS = 5
# A kind of Kubernetes' own comes only with an upgrade.
_UPGRADE_POLL_SECONDS = 30
_MAX_LINE_BYTES = 64 * 2**20

log = structlog.get_logger()


class _State(Enum):
    # Listing, catching up, or waiting to try again.
    BEHIND = auto()
    # Watching, with no known backlog.
    CURRENT = auto()
    # The cluster does not serve this optional kind, or nobody wants it. We look again every few seconds.
    ABSENT = auto()
    # It was absent, but a pod needs it, so we are looking again right now.
    RECHECKING = auto()


class Informer:
    def __init__(
        self,
        client: Client,
        kind: Kind,
        sink: Sink,
        notify: Callable[[], None],
        *,
        tap: Tap | None = None,
        enabled: Callable[[], bool] | None = None,
        deferrals: Deferrals | None = None,
        sync_probe: Callable[[], Coroutine[Any, Any, None]] | None = None,
    ) -> None:
        """`notify` is called after each batch of changes, and when the informer becomes current.

        `enabled` is for a kind that only an opt-in plugin reads. While it says no, no request is made.
        `sync_probe` changes one of the objects as soon as anything depends on the informer being current.
        """
        self.kind = kind
        # Whether the first list is complete. It stays so through any later break.
        self.synced = False
        # Why it cannot list or watch.
        self.problem = ""
        self.heard_at = time.monotonic()
        self.relists = 0
        # The resourceVersion of the last change seen. Bookmarks differ between watches, and do not count.
        self.changed_at = "0"
        self._client = client
        self._sink = sink
        self._notify = notify
        self._enabled = enabled
        self._has_been_current = False
        self._sync_probe = sync_probe
        self._may_list_cached = sync_probe is not None
        self._opened = partial(deferrals.attach, may_wait=lambda: self.current) if deferrals else None
        self._mirror = Mirror(kind, sink, tap)
        self._state = _State.BEHIND
        self._path = kind.path
        # Where the next watch starts. Empty if a list must come first.
        self._version = ""
        self._recheck = asyncio.Event()
        self._following: asyncio.Task[None] | None = None

    @property
    def current(self) -> bool:
        return self._state is _State.CURRENT

    @property
    def absent(self) -> bool:
        return self._state in (_State.ABSENT, _State.RECHECKING)

    @property
    def rechecking(self) -> bool:
        return self._state is _State.RECHECKING

    def has_seen(self, resource_version: int) -> bool:
        return _number(self._version) >= resource_version

    def reconnect(self) -> None:
        """Stop trusting the watch, and be current again only after catching up on a new one."""
        self._fall_behind()
        # Even a watch that is still catching up must restart: it would stop at a version from before now.
        if self._following is not None:
            self._following.cancel()

    def recheck(self) -> None:
        """Look at once whether an absent kind has been installed."""
        if self.absent:
            self._state = _State.RECHECKING
            self._recheck.set()

    def reconsider(self) -> None:
        """The answer of `enabled` may have changed."""
        if self._is_enabled():
            self.recheck()
        else:
            self.reconnect()

    async def run(self, permitted: asyncio.Event | None = None) -> None:
        """Until `permitted` is set, whoever checks the rights says what is wrong, and a failure waits."""
        retry = Retry()
        while True:
            self._recheck.clear()
            if not self._is_enabled():
                await self._rest()
                continue
            self._following = asyncio.create_task(self._follow(retry), name=f"watch {self.kind.resource}")
            try:
                await self._following
            except asyncio.CancelledError:
                if (task := asyncio.current_task()) and task.cancelling():
                    raise
            except ApiError as error:
                self._fall_behind()
                if permitted is not None and not permitted.is_set() and error.status != 404:
                    await permitted.wait()
                elif self.kind.optional and error.status in (403, 404):
                    await self._do_without(error)
                else:
                    await self._recover(error, retry)

    def _is_enabled(self) -> bool:
        return self._enabled is None or self._enabled()

    async def _rest(self) -> None:
        """A kind that nobody wants counts as absent, so it is rechecked before anything is decided by it."""
        self.heard_at = time.monotonic()
        self._version = self.problem = ""
        self.synced = True
        self._set_absent(True)
        await self._mirror.sweep(set())
        await self._wait_for_recheck(_ABSENT_POLL_SECONDS)

    async def _wait_for_recheck(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._recheck.wait()

    def _fall_behind(self) -> None:
        if self.current:
            self._state = _State.BEHIND
            self._tell_whether_current()

    async def _do_without(self, error: ApiError) -> None:
        """Tell the sink that an optional kind cannot be had, and wait until it is time to look again."""
        # Permissions are checked first, so a 403 does not say whether the kind exists.
        path = await self._discover() if error.status == 403 or self.kind.older_versions else ""
        if path not in ("", self._path):
            self._path, self._version = path, ""
            return
        absent, is_opt_in = not path, self._enabled is not None
        self.heard_at = time.monotonic()
        # A refusal is no proof of a deletion, and a write in doubt holds its devices only while its claim is
        # known. Nothing is decided by such a kind until the next list, which sweeps. Likewise, a running gang
        # is evicted whole only while its PodGroup is known, and a team is protected only while its quota is.
        if not self.kind.must_catch_up and (absent or not (self.kind.gang_field or is_opt_in)):
            await self._mirror.sweep(set())
        self._version = ""
        self.synced = True
        self._set_problem("" if absent and not is_opt_in else str(error))
        self._set_absent(absent)
        needs_upgrade = absent and self.kind.on_demand and not is_opt_in
        await self._wait_for_recheck(_UPGRADE_POLL_SECONDS if needs_upgrade else _ABSENT_POLL_SECONDS)

    async def _recover(self, error: ApiError, retry: Retry) -> None:
        if self.rechecking:
            # The kind may exist by now. Its pods must wait until it can be read, but the others need not.
            self._set_absent(False)
        if error.status == 410 or "ResourceVersionTooLarge" in error.causes:
            self._version = ""
        else:
            self._set_problem(str(error))
        await retry.wait(error)

    async def _discover(self) -> str:
        """Empty if the cluster does not serve the kind. In doubt, it does."""
        try:
            return await served_path(self._client, self.kind)
        except ApiError:
            return self._path

    def _set_absent(self, absent: bool) -> None:
        """Tell the sink whether the cluster has this optional kind, and whether we could list it."""
        served = Served(self.kind.key, readable=bool(self._version), current=not self.kind.must_catch_up)
        if absent:
            # A recheck that was asked for during this look needs a look of its own.
            self._state = _State.RECHECKING if self._recheck.is_set() else _State.ABSENT
            self._sink.delete(served, time.monotonic())
        else:
            self._state = _State.BEHIND
            self._sink.upsert(served, time.monotonic())
        self._notify()

    def _tell_whether_current(self) -> None:
        """Only the pods that need an optional kind wait for it, so its plugin has to know."""
        if self.kind.optional and self.kind.must_catch_up:
            self._sink.upsert(Served(self.kind.key, current=self.current), time.monotonic())

    def _set_problem(self, problem: str) -> None:
        if problem and problem != self.problem:
            log.warning("cannot list or watch", resource=self.kind.resource, error=problem)
        elif self.problem and not problem:
            log.info("watching again", resource=self.kind.resource)
        self.problem = problem

    async def _follow(self, retry: Retry) -> None:
        if self._may_list_cached:
            target = await self._first_list()
        else:
            target = await self._catch_up_target() if self._version else 0
        while True:
            if not self._version:
                await self._list()
                target = 0
            started, began_from = time.monotonic(), self._version
            sync_probe = self._get_sync_probe(target)
            with meanwhile(sync_probe()) if sync_probe else nullcontext() as sync_probe_task:
                await self._watch(target, sync_probe_task)
            if not self._version:
                continue
            if self._version == began_from and time.monotonic() - started < 1:
                raise NoAnswer("the watch closed at once")
            retry.reset()

    async def _catch_up_target(self) -> int:
        """The resourceVersion that a resumed watch must reach to be current."""
        newest, _ = await self._peek()
        if newest < _number(self._version):
            # etcd was restored from a backup, so only a new list will do.
            self._version = ""
        return newest if self.kind.must_catch_up else 0

    async def _peek(self) -> tuple[int, int]:
        """The cluster's resourceVersion right now, and about how many objects of the kind it has."""
        metadata = (await fetch_page(self._client, self._path, {"limit": "1"})).metadata
        return _number(metadata.resourceVersion), metadata.remainingItemCount + 1

    async def _first_list(self) -> int:
        """Returns the resourceVersion that the watch must then reach."""
        newest, count = await self._peek()
        # Only once: an older API server can find its cache's version compacted when it reads the next page.
        self._may_list_cached = False
        await self._list(cached=count > PAGE_SIZE)
        return newest

    def _get_sync_probe(self, target: int) -> Callable[[], Coroutine[Any, Any, None]] | None:
        """A short list costs less than a write to somebody's object."""
        return self._sync_probe if len(self._mirror) > PAGE_SIZE and not self.has_seen(target) else None

    async def _list(self, *, cached: bool = False) -> None:
        seen: set[str] = set()
        version = ""
        async with aclosing(pages(self._client, self._path, self.kind.query, cached=cached)) as listing:
            async for page in listing:
                version = page.metadata.resourceVersion
                self.heard_at = time.monotonic()
                await self._apply_page(page, seen)
        await self._mirror.sweep(seen)
        self.relists += self._has_been_current
        self.synced = True
        self._version = self.changed_at = version
        if self.kind.optional:
            self._set_absent(False)

    async def _apply_page(self, page: Page, seen: set[str]) -> None:
        slices = TimeSlices()
        for raw in page.items or ():
            if slices.spent:
                await slices.pause()
            seen.add(self._mirror.apply_listed(raw, slices.began_at))

    async def _watch(self, target: int, sync_probe_task: asyncio.Task[None] | None) -> None:
        seconds = random.randint(*_WATCH_SECONDS)
        query = dict(self.kind.query) | {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self._version,
            "timeoutSeconds": str(seconds),
        }
        async with self._client.stream(self._path, query, seconds + _IDLE_MARGIN, self._opened) as stream:
            self.heard_at = time.monotonic()
            unfinished = bytearray()
            while True:
                if not self.current and self.has_seen(target):
                    self._become_current()
                # Silence counts only once the witness has written.
                awaits_sync_probe = sync_probe_task is not None and not sync_probe_task.done()
                if self.current:
                    chunk = await stream.readany()
                elif (backlog := await _read_unless_quiet(stream, len(self._mirror))) is not None:
                    chunk = backlog
                elif awaits_sync_probe:
                    continue
                else:
                    self._version = ""
                    return
                if not chunk:
                    if unfinished:
                        raise NoAnswer("the watch ended in the middle of an event")
                    if awaits_sync_probe and not self.current:
                        # No event has come during a whole watch, so only a list can end the doubt.
                        self._version = ""
                    return
                await self._ingest(chunk, unfinished)
                if len(chunk) > 2**16:
                    # Reading does not yield while data is buffered.
                    await asyncio.sleep(0)

    def _become_current(self) -> None:
        self._state = _State.CURRENT
        self._has_been_current = True
        self._tell_whether_current()
        self._set_problem("")
        self._notify()

    async def _ingest(self, chunk: bytes, unfinished: bytearray) -> None:
        slices = TimeSlices()
        self.heard_at = slices.began_at
        start = 0
        # Several times as fast as `split`, which looks at one byte at a time.
        while (end := chunk.find(b"\n", start)) >= 0:
            line, start = chunk[start:end], end + 1
            if unfinished:
                line = bytes(unfinished) + line
                unfinished.clear()
            if line:
                if slices.spent:
                    await slices.pause()
                version, is_change = self._mirror.apply_event(line, slices.began_at)
                self._version = version or self._version
                if is_change:
                    self.changed_at = self._version
        unfinished += chunk[start:]
        if len(unfinished) > _MAX_LINE_BYTES:
            raise NoAnswer("a watch event is too long")
        self._notify()


async def _read_unless_quiet(stream: aiohttp.StreamReader, objects: int) -> bytes | None:
    try:
        async with asyncio.timeout(_QUIET_SECONDS + objects * _QUIET_SECONDS_PER_OBJECT) as quiet:
            return await stream.readany()
    except TimeoutError:
        if not quiet.expired():
            raise
        # The time may have gone to our own work, with data arriving meanwhile.
        await asyncio.sleep(0.005)
        return stream.read_nowait() or None


def _number(resource_version: str) -> int:
    return int(resource_version) if resource_version.isdecimal() else 0
