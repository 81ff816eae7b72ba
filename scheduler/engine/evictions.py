"""The pods that are leaving their nodes: our victims, and any other terminating pod.

It is the only writer of the cluster's `evicting`, `unevictable`, `overdue` and `slow_to_terminate`.
"""

import heapq
from collections import OrderedDict
from collections.abc import Callable, Iterable

from scheduler.cache.cluster import Cluster
from scheduler.engine.effects import ClearGangEvictionMark, Effect, FinishEviction
from scheduler.engine.queue.scheduling_queue import SchedulingQueue
from scheduler.engine.queue.states import State
from scheduler.framework.profile import Profile
from scheduler.model.changes import Change
from scheduler.model.pod import PodInfo

# After this long, a victim that the API server refused to evict is as good a choice as any other.
_UNEVICTABLE_SECONDS = 300
# A pod is overdue this long after its grace period has ended. That allows for clock skew and a slow kubelet.
OVERDUE_SECONDS = 60
# Entitled work waits for a terminating pod that is nobody's victim only if its grace period ends within this.
MAX_TERMINATION_WAIT_SECONDS = 300
# The disruption controller resets DisruptionTarget after the same time.
_STALE_MARK_SECONDS = 120
_MAX_UPDATES_PER_TICK = 1000
_REQUEUED = (State.UNSCHEDULABLE, State.BACKOFF)


class EvictionTracker:
    def __init__(self, cluster: Cluster, queue: SchedulingQueue, effects: list[Effect]) -> None:
        # The wall clock's time minus the engine's. None if it is not known, and then no pod is ever overdue.
        self.clock_offset: float | None = None
        self._cluster = cluster
        self._queue = queue
        self._effects = effects
        # By UID, the earliest first: when each unevictable pod was refused, and each gang's mark was checked.
        self._refused_at: OrderedDict[str, float] = OrderedDict()
        self._mark_checked_at: OrderedDict[str, float] = OrderedDict()
        # The wall clock's times at which to classify a terminating pod again, each with its UID.
        self._deadlines: list[tuple[float, str]] = []

    def mark_victim(self, uid: str) -> None:
        self._cluster.evicting.add(uid)
        self._cluster.slow_to_terminate.discard(uid)

    def spare_victims(self, victims: Iterable[PodInfo], refused_uid: str, now: float) -> None:
        """They stay after all. `refused_uid`, if not empty, is one that the API server would not evict."""
        for victim in victims:
            self._cluster.evicting.discard(victim.uid)
            self._cluster.nodes.touch(self._cluster.row_of(victim.node_name))
        if refused_uid:
            self._refused_at[refused_uid] = now
            self._refused_at.move_to_end(refused_uid)
            self._cluster.unevictable.add(refused_uid)
        # Another preemptor may have counted on the same victims, and must now evict them itself.
        self._queue.notice(Change.POD_DELETE | Change.BUDGET)

    def handle_pod_update(self, old: PodInfo | None, pod: PodInfo, now: float) -> None:
        """The pod is bound, and is terminating or has a gang eviction mark."""
        if not pod.terminating:
            self._mark_checked_at.setdefault(pod.uid, now)
        elif old is None or old.termination_deadline != pod.termination_deadline:
            self._classify_pod(pod, now)

    def handle_pod_deletion(self, pod: PodInfo, now: float, *, was_victim: bool) -> None:
        cluster = self._cluster
        cluster.overdue.discard(pod.uid)
        cluster.slow_to_terminate.discard(pod.uid)
        self._mark_checked_at.pop(pod.uid, None)
        if not was_victim:
            return
        # Its eviction no longer counts against its budget.
        self._queue.notice(Change.BUDGET)
        if cluster.evicting.isdisjoint(each.uid for each in cluster.pods_on(pod.node_name)):
            # The capacity is idle now, so the node's nominees skip their backoff.
            for nominee in cluster.nominees_on(pod.node_name):
                entry = self._queue.entries.get(nominee.uid)
                # A gang is tried whole, which costs too much to repeat for each of its nodes.
                if entry is not None and entry.state in _REQUEUED and not entry.gang:
                    self._queue.activate_at_arrival_position(entry, now, "PodDelete")

    def finish_gang_eviction(self, key: str, profile: Profile) -> None:
        """For a degraded gang. All members are marked before the first goes, so any leader can tell."""
        members = self._cluster.members_of(key)
        is_marked = (each.preempted or each.has_gang_eviction_mark for each in members)
        if members and all(is_marked) and self._cluster.evicting.isdisjoint(each.uid for each in members):
            for member in members:
                self.mark_victim(member.uid)
            by_eviction = any(plugin.keeps_budgets for plugin in profile.post_filters)
            self._effects.append(FinishEviction(members[0], tuple(members), by_eviction))

    def tick(self, now: float, is_degraded: Callable[[str], bool]) -> None:
        """`is_degraded` takes a gang's key."""
        cluster = self._cluster
        while self._refused_at and now - next(iter(self._refused_at.values())) >= _UNEVICTABLE_SECONDS:
            cluster.unevictable.remove(self._refused_at.popitem(last=False)[0])
        self._clear_stale_marks(now, is_degraded)
        for _ in range(_MAX_UPDATES_PER_TICK):
            if not self._deadlines or self._deadlines[0][0] > now + (self.clock_offset or 0):
                break
            if pod := cluster.pods.get(heapq.heappop(self._deadlines)[1]):
                self._classify_pod(pod, now)

    def _clear_stale_marks(self, now: float, is_degraded: Callable[[str], bool]) -> None:
        """A mark from an eviction that never began must not end the gang when a member fails later."""
        checked_at = self._mark_checked_at
        for _ in range(_MAX_UPDATES_PER_TICK):
            if not checked_at or now - next(iter(checked_at.values())) < _STALE_MARK_SECONDS:
                return
            pod = self._cluster.pods.get(checked_at.popitem(last=False)[0])
            if pod is not None and pod.has_gang_eviction_mark and not pod.terminating:
                checked_at[pod.uid] = now
                if pod.uid not in self._cluster.evicting and not (pod.gang and is_degraded(pod.gang.key)):
                    self._effects.append(ClearGangEvictionMark(pod))

    def _classify_pod(self, pod: PodInfo, now: float) -> None:
        if self.clock_offset is None:
            return
        cluster, deadline = self._cluster, pod.termination_deadline
        remaining_seconds = deadline - now - self.clock_offset
        was_slow = pod.uid in cluster.slow_to_terminate
        cluster.slow_to_terminate.discard(pod.uid)
        if remaining_seconds <= -OVERDUE_SECONDS:
            cluster.overdue.add(pod.uid)
        elif remaining_seconds <= MAX_TERMINATION_WAIT_SECONDS:
            self._push_deadline(deadline + OVERDUE_SECONDS, pod.uid)
        else:
            if not (pod.preempted or pod.uid in cluster.evicting):
                cluster.slow_to_terminate.add(pod.uid)
            self._push_deadline(deadline - MAX_TERMINATION_WAIT_SECONDS, pod.uid)
        if was_slow or pod.uid in cluster.overdue:
            # Those that wait for it must look elsewhere, and its team is charged less.
            cluster.nodes.touch(cluster.row_of(pod.node_name))
            self._queue.notice(Change.POD_DELETE)

    def _push_deadline(self, time: float, uid: str) -> None:
        if len(self._deadlines) > 2 * len(self._cluster.pods) + 1024:
            self._deadlines = sorted({each for each in self._deadlines if each[1] in self._cluster.pods})
        # Rounding must not make a pod due again in the same tick.
        heapq.heappush(self._deadlines, (time + 1e-3, uid))
