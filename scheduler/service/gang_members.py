"""Knows the members of every gang, and tells the engine of those that have finished.

Unfinished members come from the scheduler's own watch. The others need a second one, which runs on the
leader, and only while there are gangs to serve.
"""

import math
import time
from collections import Counter, deque
from collections.abc import Callable

from scheduler.engine.engine import Engine
from scheduler.kube.client import Client
from scheduler.kube.informer import Informer
from scheduler.kube.time_slices import TimeSlices
from scheduler.model.kind import Object
from scheduler.model.pod import PodInfo
from scheduler.plugins.gangs.members import FINISHED_POD, Member
from scheduler.service.aligned_timer import wait_for_aligned_timer
from scheduler.service.tasks import Tasks

# Where short jobs follow one another, the watches are not restarted for each.
LINGER_SECONDS = 60
_TICK_SECONDS = 0.2
# A pod that finishes leaves one watch and joins the other. It counts as it was for this long in between.
_HANDOVER_SECONDS = 0.5


class GangMembers:
    def __init__(self, engine: Engine, client: Client, tasks: Tasks) -> None:
        # By form of gang: who is told the "namespace/name" of a group whose members have changed.
        self.listeners: dict[str, Callable[[str], None]] = {}
        self._engine = engine
        self._client = client
        self._tasks = tasks
        # By UID, and by "namespace/name", as each watch tells pods apart.
        self._find_partial_gang_member: dict[str, Member] = {}
        self._finished: dict[str, Member] = {}
        self._by_gang: dict[str, set[Member]] = {}
        # By form and scheduler.
        self._counts: Counter[tuple[str, str]] = Counter()
        # When each pod that has left stops counting, and its UID.
        self._leaving: deque[tuple[float, str]] = deque()
        self._informer: Informer | None = None

    @property
    def current(self) -> bool:
        return self._informer is not None and self._informer.current

    def of(self, gang: str) -> list[Member]:
        members = self._by_gang.get(gang, ())
        finished = {member.uid: member for member in members if self._finished.get(member.key) is member}
        return list(({member.uid: member for member in members} | finished).values())

    def any_ours(self, *forms: str) -> bool:
        return any((form, name) in self._counts for form in forms for name in self._engine.profiles)

    def pod_changed(self, pod: PodInfo) -> None:
        if pod.gang is not None or pod.uid in self._find_partial_gang_member:
            self._set(self._find_partial_gang_member, pod.uid, Member.of(pod, pod.gang) if pod.gang else None)

    def pod_left(self, pod: PodInfo, now: float) -> None:
        if pod.uid in self._find_partial_gang_member:
            self._leaving.append((now + _HANDOVER_SECONDS, pod.uid))
            # A standby does not run.
            self._expire(now)

    def upsert(self, obj: Object, now: float) -> None:
        member = obj if isinstance(obj, Member) else None
        if self._finished.get(obj.key) != member:
            self.delete(obj, now)
            if member is not None:
                self._set(self._finished, obj.key, member)
                self._engine.upsert(member.finished(), now)

    def delete(self, obj: Object, now: float) -> None:
        if (old := self._finished.get(obj.key)) is not None:
            self._set(self._finished, obj.key, None)
            self._engine.delete(old.finished(), now)

    async def run(self) -> None:
        needed_at, watch = -math.inf, None
        while True:
            now = time.monotonic()
            self._expire(now)
            if self.listeners or self.any_ours("controller"):
                needed_at = now
                if watch is None:
                    self._informer = Informer(self._client, FINISHED_POD, self, lambda: None)
                    watch = self._tasks.start(self._informer.run(), "finished members")
            elif watch is not None and now - needed_at >= LINGER_SECONDS:
                watch.cancel()
                watch = self._informer = None
                await self._forget_finished()
            await wait_for_aligned_timer(_TICK_SECONDS)

    async def _forget_finished(self) -> None:
        slices = TimeSlices()
        for member in list(self._finished.values()):
            self.delete(member, slices.began_at)
            if slices.spent:
                await slices.pause()

    def _expire(self, now: float) -> None:
        while self._leaving and self._leaving[0][0] <= now:
            self._set(self._find_partial_gang_member, self._leaving.popleft()[1], None)

    def _set(self, members: dict[str, Member], key: str, new: Member | None) -> None:
        if (old := members.get(key)) == new:
            return
        if old is not None:
            del members[key]
            self._by_gang[old.gang.key].discard(old)
            if not self._by_gang[old.gang.key]:
                del self._by_gang[old.gang.key]
            self._count(old, -1)
        if new is not None:
            members[key] = new
            self._by_gang.setdefault(new.gang.key, set()).add(new)
            self._count(new, 1)

    def _count(self, member: Member, step: int) -> None:
        key = member.gang.form, member.scheduler_name
        self._counts[key] += step
        if not self._counts[key]:
            del self._counts[key]
        if listener := self.listeners.get(member.gang.form):
            listener(member.gang.owner)
