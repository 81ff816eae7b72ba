"""Evicts preemption's victims, in the background."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial

import structlog

from scheduler.cache.lru import Lru
from scheduler.engine.effects import EvictVictims, FinishEviction
from scheduler.engine.engine import Engine
from scheduler.kube.client import pod_path
from scheduler.kube.errors import ApiError
from scheduler.kube.retry import Retry, is_passing
from scheduler.kube.timestamps import timestamp
from scheduler.kube.work_queue import WorkQueue
from scheduler.kube.writer import Writer
from scheduler.model.gangs import GANG_EVICTION_CONDITION
from scheduler.model.pod import PodInfo
from scheduler.service.effects.events import Events
from scheduler.service.effects.pod_status import patch_status, read_pod
from scheduler.service.tasks import Tasks

_MAX_IN_FLIGHT = 32
_MEMBERS_AT_ONCE = 8
# A broken admission webhook answers 500 for ever, and must not keep a slot.
_MAX_TRIES = 4
# The answers for a pod that is gone or has been made again. A policy can give them too, with any text.
_MAY_BE_GONE = (404, 409, 422)
_MAX_NAMESPACES = 10_000

_Eviction = EvictVictims | FinishEviction

log = structlog.get_logger()


class _NotNeeded(Exception):
    """The preemptor no longer waits for the room."""


class _VictimStays(Exception):
    def __init__(self, victim: PodInfo, error: ApiError, *, is_refused: bool) -> None:
        super().__init__(f"preemption: cannot evict {victim.key}: {error}")
        self.victim = victim
        self.error = error
        # Its UID, if the API server will not let it go.
        self.refused = victim.uid if is_refused else ""


class Evictor:
    def __init__(
        self, engine: Engine, writer: Writer, events: Events, tasks: Tasks, done: Callable[[], None]
    ) -> None:
        self._engine = engine
        self._writer = writer
        self._events = events
        self._done = done
        self.queue = WorkQueue("evict", self._evict_all, _MAX_IN_FLIGHT, tasks.start)
        self.mark_queue = WorkQueue("clear mark", self._clear_mark, _MEMBERS_AT_ONCE, tasks.start)
        # By namespace: how many of its pods have gone because it was over its quota's min.
        self.reclaimed: Lru[str, int] = Lru(_MAX_NAMESPACES)

    @property
    def in_flight(self) -> int:
        return self.queue.unfinished

    def evict(self, effect: _Eviction) -> None:
        # The preemptor is read, and each victim is marked and deleted.
        self.queue.submit(effect.pod.namespace, effect, requests=1 + 2 * len(effect.victims))

    async def _evict_all(self, effect: _Eviction) -> None:
        staying = {victim.uid: victim for victim in effect.victims}
        message = refused = ""
        try:
            if isinstance(effect, FinishEviction):
                await self._for_all(
                    effect, staying, list(effect.victims), partial(self._remove, effect, staying), finish=True
                )
            else:
                await self._preempt(effect, staying)
        except _NotNeeded:
            pass
        except _VictimStays as failure:
            victim, error = failure.victim, failure.error
            message, refused = str(failure), failure.refused
            if victim.namespace != effect.pod.namespace:
                message = f"preemption: cannot evict a pod in another namespace: {error.redacted_message}"
                log.warning("cannot evict", pod=victim.key, preemptor=effect.pod.key, error=str(error))
        if spared := [victim for uid, victim in staying.items() if uid in self._engine.cluster.pods]:
            self._engine.eviction_failed(effect.pod.uid, spared, message, time.monotonic(), refused=refused)
        self._done()

    async def _preempt(self, effect: EvictVictims, staying: dict[str, PodInfo]) -> None:
        """The least important first, so that a failure half way has cost the least."""
        batches: dict[str, list[PodInfo]] = {}
        for victim in effect.victims:
            batches.setdefault(_whole_gang(effect, victim) or victim.uid, []).append(victim)
        remove, is_first = partial(self._remove, effect, staying), True
        for victims in reversed(batches.values()):
            if not any(victim.uid in self._engine.cluster.pods for victim in victims):
                continue
            if len(victims) == 1:
                await self._persist(
                    effect, staying, victims[0], partial(self._if_needed, effect, remove, is_first)
                )
            else:
                # If the API server would keep one member, all must stay.
                await self._for_all(effect, staying, victims, partial(self._rehearse, effect))
                await self._persist(effect, staying, victims[0], partial(self._if_needed, effect, None, True))
                # By the marks, the next leader can finish what this one begins.
                await self._for_all(effect, staying, victims, partial(self._mark, effect))
                await self._for_all(effect, staying, victims, partial(remove, is_marked=True), finish=True)
            is_first = False

    async def _for_all(
        self,
        effect: _Eviction,
        staying: dict[str, PodInfo],
        victims: list[PodInfo],
        request: Callable[[PodInfo, int], Awaitable[None]],
        *,
        finish: bool = False,
    ) -> None:
        """With `finish`, one failure does not stop the rest."""
        failures: list[BaseException] = []
        for start in range(0, len(victims), _MEMBERS_AT_ONCE):
            some = (
                self._persist(effect, staying, victim, request)
                for victim in victims[start : start + _MEMBERS_AT_ONCE]
            )
            failures += filter(None, await asyncio.gather(*some, return_exceptions=True))
            if failures and not finish:
                break
        if failures:
            raise failures[0]

    async def _persist(
        self,
        effect: _Eviction,
        staying: dict[str, PodInfo],
        victim: PodInfo,
        request: Callable[[PodInfo, int], Awaitable[None]],
    ) -> None:
        """Make a request about a victim, unless that has gone. One in doubt is repeated a few times."""
        retry = Retry(0.2, 3)
        for tries in range(1, _MAX_TRIES + 1):
            if victim.uid not in staying or victim.uid not in self._engine.cluster.pods:
                return
            try:
                await request(victim, tries)
                return
            except ApiError as error:
                # From the Eviction API, a 429 is the budget's refusal.
                may_pass = is_passing(error) and not (error.status == 429 and effect.by_eviction)
                if error.status in _MAY_BE_GONE and await self._is_gone(victim):
                    # The watch may be late. If the victim counted as spared, another would be evicted.
                    del staying[victim.uid]
                    return
                if tries == _MAX_TRIES or not (may_pass or error.status == 409):
                    raise _VictimStays(victim, error, is_refused=not may_pass) from error
                await retry.wait(error)

    async def _is_gone(self, victim: PodInfo) -> bool:
        try:
            return await read_pod(self._writer.client, victim) is None
        except ApiError as error:
            raise _VictimStays(victim, error, is_refused=False) from error

    async def _if_needed(
        self,
        effect: EvictVictims,
        request: Callable[[PodInfo, int], Awaitable[None]] | None,
        is_first: bool,
        victim: PodInfo,
        tries: int,
    ) -> None:
        if (
            self._engine.get_nominated_node(effect.pod.uid) != effect.node
            or self._engine.cluster.node(effect.node) is None
        ):
            raise _NotNeeded
        # The watch may be down, and an eviction cannot be taken back.
        if is_first or tries > 1:
            try:
                fresh = await read_pod(self._writer.client, effect.pod)
            except ApiError as error:
                if is_passing(error):
                    raise
                raise _VictimStays(victim, error, is_refused=False) from error
            if fresh is None or fresh.node_name or fresh.terminating:
                raise _NotNeeded
        if request is not None:
            await request(victim, tries)

    async def _rehearse(self, effect: _Eviction, victim: PodInfo, tries: int) -> None:
        await self._delete(effect, victim, {"dryRun": ["All"]})

    async def _mark(self, effect: _Eviction, victim: PodInfo, tries: int) -> None:
        whom = "a pod within its quota's min" if _is_reclaimed(effect, victim) else "a higher priority pod"
        condition = {
            "type": "DisruptionTarget",
            "status": "True",
            "reason": "PreemptionByScheduler",
            "message": f"{effect.pod.scheduler_name}: preempting to accommodate {whom}",
            "lastTransitionTime": timestamp(),
            "observedGeneration": victim.generation,
        }
        conditions = [condition]
        if _whole_gang(effect, victim):
            conditions.append(condition | {"type": GANG_EVICTION_CONDITION})
        await patch_status(self._writer, victim, {"conditions": conditions}, exact=False)

    def clear_mark(self, pod: PodInfo) -> None:
        self.mark_queue.submit(pod.namespace, pod)

    async def _clear_mark(self, pod: PodInfo) -> None:
        """The pod's version guards against a new mark. After a failure the engine asks again."""
        condition = {"type": GANG_EVICTION_CONDITION, "status": "False", "lastTransitionTime": timestamp()}
        try:
            await patch_status(self._writer, pod, {"conditions": [condition]})
        except ApiError as error:
            if error.status not in (404, 409):
                log.warning("cannot clear a gang eviction mark", pod=pod.key, error=str(error))

    async def _remove(
        self,
        effect: _Eviction,
        staying: dict[str, PodInfo],
        victim: PodInfo,
        tries: int,
        *,
        is_marked: bool = False,
    ) -> None:
        # The Eviction API sets a mark of its own.
        if isinstance(effect, EvictVictims) and not (is_marked or effect.by_eviction):
            await self._mark(effect, victim, tries)
        await self._delete(effect, victim, {})
        del staying[victim.uid]
        if _is_reclaimed(effect, victim):
            self.reclaimed.keep(victim.namespace, self.reclaimed.get(victim.namespace, 0) + 1)
        gang = victim.gang.title if victim.gang and _whole_gang(effect, victim) else ""
        if isinstance(effect, EvictVictims):
            self._events.preempted(
                victim, effect.pod, effect.node, gang, borrowed=_is_reclaimed(effect, victim)
            )
            log.info("preempted", pod=victim.key, node=effect.node, preemptor=effect.pod.key)
        else:
            self._events.evicted_with_gang(victim, gang)
            log.info("preempted with the rest of its gang", pod=victim.key)

    async def _delete(self, effect: _Eviction, victim: PodInfo, options: dict[str, object]) -> None:
        path = pod_path(victim.namespace, victim.name)
        options = {"preconditions": {"uid": victim.uid}, **options}
        if effect.by_eviction:
            eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": victim.name}}
            await self._writer.send("POST", f"{path}/eviction", eviction | {"deleteOptions": options})
        else:
            await self._writer.send("DELETE", path, options)


def _is_reclaimed(effect: _Eviction, victim: PodInfo) -> bool:
    return isinstance(effect, EvictVictims) and victim.namespace in effect.reclaimed


def _whole_gang(effect: _Eviction, victim: PodInfo) -> str:
    """The key of the victim's gang, if that goes whole."""
    if victim.gang is None or (isinstance(effect, EvictVictims) and victim.gang.key not in effect.whole):
        return ""
    return victim.gang.key
