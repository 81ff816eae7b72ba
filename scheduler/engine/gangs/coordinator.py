"""Makes units of gangs. Enough members are taken at once, and those beyond the minimum go singly.

A gang that does not fit is unschedulable like any other pod. Only one at a time has a starvation
reservation, so gangs cannot deadlock.
"""

from collections import Counter

from scheduler.cache.cluster import Cluster
from scheduler.engine.failures import FailureHandler
from scheduler.engine.gangs.pod_group_state import Phase, PodGroupState
from scheduler.engine.queue.enqueuer import PodEnqueuer
from scheduler.engine.queue.queued_pod import QueuedPodInfo
from scheduler.engine.queue.states import State
from scheduler.engine.reservations.degraded_gangs import DegradedGangTracker
from scheduler.engine.reservations.starvation import StarvationReservation
from scheduler.engine.unit import Evictions, Plan, Unit
from scheduler.framework.failure import SchedulingFailure
from scheduler.framework.interface import Gang, Lack, Reject
from scheduler.model.changes import Change, Changes, first_name
from scheduler.model.kind import Object, Served
from scheduler.model.node import NodeInfo
from scheduler.model.pod import PodInfo

_RESULTS = ("placed", "unschedulable", "preempting", "deferred", "abandoned", "error")
_GATHERED = frozenset({State.ACTIVE, State.BACKOFF, State.UNSCHEDULABLE})
# In a larger gang a new member does not bring all the others out each time, or N members would cost N * N.
_SMALL = 32
_BACKOFF_SECONDS = 2
_IDLE = PodGroupState()


class GangCoordinator:
    def __init__(
        self,
        cluster: Cluster,
        enqueuer: PodEnqueuer,
        failures: FailureHandler,
        starvation: StarvationReservation,
        degraded: DegradedGangTracker,
    ) -> None:
        # Attempts since the start, by how they ended.
        self.results = Counter(dict.fromkeys(_RESULTS, 0))
        self._cluster = cluster
        self._enqueuer = enqueuer
        self._queue = enqueuer.queue
        self._failures = failures
        self._starvation = starvation
        self._degraded = degraded
        # By gang key. A state that is empty is dropped.
        self._states: dict[str, PodGroupState] = {}

    def gather(self, entry: QueuedPodInfo, now: float) -> Unit | None:
        """The unit of a pod that names a gang. None if there is nothing to plan, and the pod is seen to."""
        gang = self.gang_of(entry)
        if isinstance(gang, Reject):
            self._refuse([entry], gang.message, now, by_plugin=True)
            if isinstance(gang, Lack):
                self._starvation.add_waiting_unit([entry], began=self._queue.changes.count)
        elif gang is None:
            return Unit([entry])
        elif (state := self._states.get(gang.key, _IDLE)).phase is Phase.PLANNING:
            state.late_members.append(entry)
        elif state.phase is Phase.BINDING:
            self._refuse([entry], f"{gang.title} is waiting to be bound", now, keep_nomination=True)
        elif gang.needed <= 0:
            return Unit([entry])
        elif entry.attempts == 1 and state.last_failure is not None:
            state.has_new_members = True
            self._failures.refuse([entry], state.last_failure, now)
        else:
            return self._gather_others(gang, entry, now)
        return None

    def handle_plan(self, unit: Unit, gang: Gang, plan: Plan, now: float) -> None:
        state = self._states[gang.key]
        if isinstance(plan, list):
            state.last_failure = None
            placed = {placement.entry for placement in plan}
            self._enqueuer.requeue_untried(
                [entry for entry in unit.planning() if entry not in placed], now, "GangPlaced"
            )
        elif isinstance(plan, SchedulingFailure) and plan.error:
            self.results["error"] += 1
        else:
            failure = plan.failure if isinstance(plan, Evictions) else plan
            result = "unschedulable" if failure.deferral is None else "deferred"
            self.results["preempting" if isinstance(plan, Evictions) else result] += 1
            throttled_until = unit.members[0].throttled_until
            if len(unit.members) > _SMALL or throttled_until > now:
                state.last_failure, state.has_new_members = failure, False
                state.backoff_until = max(now + _BACKOFF_SECONDS, throttled_until)
        self.end_planning(gang, now, Phase.BINDING if isinstance(plan, list) else Phase.IDLE)

    def end_binding(self, gang: Gang, now: float, *, sent: bool) -> None:
        self.results["placed" if sent else "abandoned"] += 1
        self._set_phase(gang.key, Phase.IDLE)
        # Members beyond the minimum waited to see how it would end.
        self._wake(gang.key, now, "GangPlaced")

    def handle_member_update(self, pod: PodInfo, now: float, *, is_news: bool = True) -> None:
        """It has turned up on a node, whoever placed it, or has changed there. Our own Binding is no news."""
        assert pod.gang is not None
        self._queue.notice(Change.GROUP)
        self._degraded.handle_member_update(pod, now)
        if is_news:
            self._wake(pod.gang.key, now, "GangGrew")

    def handle_member_deletion(self, pod: PodInfo, now: float, *, is_replaced: bool) -> None:
        self._queue.notice(Change.GROUP)
        if is_replaced:
            self._degraded.handle_member_loss(pod, now)
        else:
            self._degraded.handle_member_update(pod, now)

    def eviction_failed(self, key: str, now: float) -> None:
        """Some members stay after all, and count toward the minimum again."""
        self._degraded.handle_eviction_failure(key, now)
        self._wake(key, now, "GangGrew")

    def object_changed(self, obj: Object, changes: Changes, now: float) -> None:
        if isinstance(obj, Served) and self._cluster.objects.describes_gangs(obj):
            for key in list(self._queue.gangs):
                self._wake(key, now, first_name(changes))
        elif isinstance(obj, NodeInfo):
            # Pods count only while their node is known.
            for pod in (
                self._cluster.pods_on(obj.name) if changes & (Change.NODE_ADD | Change.NODE_DELETE) else ()
            ):
                if pod.gang is not None:
                    self.handle_member_update(pod, now)
        elif key := self._cluster.objects.gang_of(obj):
            self._degraded.handle_gang_update(key, now, finished=obj.key)
            self._wake(key, now, first_name(changes))
            for entry in self._queue.gangs.get(key, ()):
                self._queue.rank(entry)

    def tick(self, now: float) -> None:
        self._degraded.tick(now)
        self._starvation.tick(now)
        for key, state in list(self._states.items()):
            if state.last_failure is not None and state.backoff_until <= now:
                state.last_failure = None
                self._set_phase(key, state.phase)
                if state.has_new_members:
                    self._wake(key, now, "GangGrew")

    def gang_of(self, entry: QueuedPodInfo) -> Gang | Reject | None:
        grouping = entry.profile.grouping
        return grouping.gang(entry.pod, self._cluster) if grouping and entry.pod.gang else None

    def _gather_others(self, gang: Gang, entry: QueuedPodInfo, now: float) -> Unit | None:
        others = [e for e in self._queue.gangs[gang.key] if e.state in _GATHERED and not e.pod.terminating]
        lacking = gang.needed - 1 - len(others)
        if lacking > 0 and len(others) > _SMALL:
            # Rewording every waiting member's message on each arrival would cost N * N, so wait until the
            # gang is complete.
            others = []
        for other in others:
            self._queue.take(other, now)
        if lacking > 0:
            self._refuse(
                [entry, *others], f"{gang.title}: {gang.size - lacking} of {gang.size} members exist", now
            )
            return None
        self._set_phase(gang.key, Phase.PLANNING)
        return Unit([entry, *others], gang)

    def end_planning(self, gang: Gang, now: float, phase: Phase = Phase.IDLE) -> None:
        """Send the members that came too late for it back to the queue."""
        state = self._states[gang.key]
        late_members, state.late_members = state.late_members, []
        self._set_phase(gang.key, phase)
        self._enqueuer.requeue_untried(
            [each for each in late_members if each.state is State.PLANNING], now, "GangGrew"
        )

    def _set_phase(self, key: str, phase: Phase) -> None:
        state = self._states.setdefault(key, PodGroupState())
        state.phase = phase
        if state.is_empty:
            del self._states[key]

    def _refuse(
        self,
        members: list[QueuedPodInfo],
        reason: str,
        now: float,
        *,
        by_plugin: bool = False,
        keep_nomination: bool = False,
    ) -> None:
        """A gang that lacks members or waits for them is woken by news of itself alone."""
        grouping = members[0].profile.grouping
        assert grouping is not None
        failure = SchedulingFailure(
            reason,
            len(self._cluster),
            plugins=(grouping.name,),
            wakes_on=grouping.spec.wakes_on if by_plugin else Change.NONE,
            keep_nomination=keep_nomination,
        )
        self._failures.refuse(members, failure, now)

    def _wake(self, key: str, now: float, cause: str) -> None:
        for entry in list(self._queue.gangs.get(key, ())):
            self._queue.wake(entry, now, cause)
