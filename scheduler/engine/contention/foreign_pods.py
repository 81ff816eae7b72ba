"""Tracks the Pending pods of other schedulers, and how far each scheduler has got with them.

A scheduler assumes a pod long before its Binding shows: kube-scheduler's default rate limit delays 1,000
Bindings by 20 s. That limiter is first in, first out, so when a pod settles, the writes for earlier
decisions have been sent.
"""

import math
from collections import Counter, OrderedDict, deque
from collections.abc import Iterator
from itertools import islice

from scheduler.cache.cluster import Cluster
from scheduler.cache.lru import Lru
from scheduler.engine.contention.foreign_scheduler import (
    REACTION_SECONDS,
    STALL_TIMEOUT,
    UNKNOWN_SCHEDULER_TIMEOUT,
    ForeignScheduler,
    Phase,
)
from scheduler.engine.contention.shapes import Shape, build_shape, get_pinned_node
from scheduler.framework.interface import NodeLocator, Supplier
from scheduler.model.affinity import PodTerm
from scheduler.model.pod import DEFERRED_REASON, PodInfo

# All unknown names share one timeout. Once it is used up, they get no time at all for this long.
_UNKNOWN_SCHEDULER_COOLDOWN = 60
# kube-scheduler's default podMaxBackoffSeconds.
_MAX_BACKOFF_SECONDS = 10
# kube-scheduler's default bindTimeoutSeconds. No pod or gain counts for longer.
MAX_ASSUMED_SECONDS = 600
# Pods that arrived within this time predict those that will arrive while our Binding is in flight.
ARRIVAL_WINDOW_SECONDS = 0.5
_MAX_RECENT_SHAPES = 32
_MAX_AWAITED_TERMS = 32
_MAX_IDLE_SCHEDULERS = 256
_MAX_RECENT_BINDINGS = 4
_MAX_EXPIRIES_PER_TICK = 1000
_MAX_TICK_GAP_SECONDS = 1
_KUBE_SCHEDULER = "default-scheduler"


class ForeignPodTracker:
    def __init__(self, cluster: Cluster) -> None:
        # The schedulers that have a pod which may count.
        self.schedulers: dict[str, ForeignScheduler] = {}
        # By scheduler name and shape: when a pod last arrived.
        self.recent_shapes: Lru[tuple[str, Shape], float] = Lru(_MAX_RECENT_SHAPES)
        self.arrival_times: deque[float] = deque(maxlen=100_000)
        # For `FairShare`, which takes them out.
        self.recent_bindings: deque[PodInfo] = deque(maxlen=_MAX_RECENT_BINDINGS)
        # When a node last gained capacity, the oldest first; when any node may have; and when devices did.
        self.node_gained_at: OrderedDict[str, float] = OrderedDict()
        self.all_gained_at = self.devices_gained_at = -math.inf
        # Incremented by every change of the above.
        self.version = 0
        self.supplier: Supplier | None = None
        self.locators: tuple[NodeLocator, ...] = ()
        # The required affinity terms of the refused pods, each with the number of those that have it.
        self.awaited_terms: Counter[PodTerm] = Counter()
        self._cluster = cluster
        self._pods: dict[str, tuple[PodInfo, Phase]] = {}
        # The schedulers that have pods, and those that no longer do.
        self._all_schedulers: dict[str, ForeignScheduler] = {}
        self._idle_schedulers: Lru[str, ForeignScheduler] = Lru(_MAX_IDLE_SCHEDULERS)
        self._unknown_timed_out_at = self._ticked_at = -math.inf
        self._unknown_waited_seconds = 0.0

    def get_tracked_pods(self) -> list[PodInfo]:
        return [pod for pod, _ in self._pods.values()]

    def get_last_gain(self, node: str) -> float:
        return max(self.node_gained_at.get(node, -math.inf), self.all_gained_at, self.devices_gained_at)

    def get_recent_shapes(self, since: float) -> Iterator[tuple[str, Shape]]:
        """Yield the scheduler name and shape of pods that arrived after `since`, unless it is stalled."""
        for (name, shape), arrived_at in self.recent_shapes.items():
            scheduler = self._all_schedulers.get(name) or self._idle_schedulers.get(name)
            if arrived_at > since and scheduler is not None and not scheduler.is_stalled:
                yield name, shape

    def update_pod(self, pod: PodInfo, now: float) -> None:
        """Record a new version of a Pending pod that no profile of ours serves."""
        if pod.terminating or pod.gates:
            self.remove_pod(pod.uid, now)
            return
        phase, known = _classify_pod(pod), self._pods.get(pod.uid)
        scheduler = self._get_scheduler(pod.scheduler_name, now)
        if known is None:
            if phase is not Phase.UNSETTLED:
                # Capacity may have been freed for it before we listed it.
                self.all_gained_at, scheduler.has_progressed = now, True
            self._add(scheduler, pod, phase, now)
            return
        old, old_phase = known
        has_verdict = pod.not_scheduled is not None and pod.not_scheduled != old.not_scheduled
        is_edited = (pod.tolerations, pod.resources) != (old.tolerations, old.resources)
        if not is_edited and (not has_verdict or phase is old_phase is not Phase.UNSETTLED):
            self._pods[pod.uid] = pod, old_phase
            if has_verdict:
                self._record_progress(scheduler, now)
            return
        is_in_order = scheduler.pods[old_phase].is_oldest_of_shape(pod.uid)
        added_at, shape = self._remove(scheduler, pod.uid)
        if has_verdict:
            self._record_settled(scheduler, pod, old_phase, added_at, now)
            # An older pod of the shape that has no verdict yet may be assumed, with a slow Binding.
            is_refusing = phase is Phase.REFUSED and old_phase is Phase.UNSETTLED and is_in_order
            _record_time(scheduler.refused_at, shape, now if is_refusing else -math.inf)
            if phase is Phase.UNSETTLED or old_phase is Phase.LOCATED:
                # Its scheduler has forgotten it on a node that we do not know.
                self.all_gained_at = now
        # An edit does not make an unsettled pod young again.
        keeps_age = old_phase is Phase.UNSETTLED and not has_verdict
        self._add(scheduler, pod, Phase.UNSETTLED if is_edited else phase, added_at if keeps_age else now)

    def remove_pod(self, uid: str, now: float, bound: PodInfo | None = None) -> None:
        """The pod was deleted or became ours, or else `bound` is its version on a node."""
        if (known := self._pods.get(uid)) is None:
            return
        pod, phase = known
        scheduler = self._all_schedulers[pod.scheduler_name]
        added_at, shape = self._remove(scheduler, uid)
        if bound is not None:
            _record_time(scheduler.bound_at, shape, now)
            self._record_settled(scheduler, pod, phase, added_at, now)
            self.recent_bindings.append(bound)
            if phase is Phase.REFUSED:
                scheduler.bound_refused_at = now
                scheduler.bound_refused_count += 1
                if (
                    self.node_gained_at.get(bound.node_name, -math.inf) + REACTION_SECONDS
                    <= scheduler.caught_up_at
                ):
                    # Something else has changed, such as the pod that it needs, and others may follow it.
                    self.all_gained_at = now
        elif phase is not Phase.REFUSED and not scheduler.is_stalled:
            self.all_gained_at = now
            if scheduler.overtaken_at > added_at and shape.tolerates_fence:
                _record_time(scheduler.passed_over_at, pod.namespace, now)
        if not any(scheduler.pods.values()):
            self.schedulers.pop(scheduler.name, None)
            self._idle_schedulers.keep(scheduler.name, self._all_schedulers.pop(scheduler.name))

    def record_gain(self, node: str, now: float) -> None:
        """The node may now be feasible for a refused pod."""
        if self.schedulers:
            self.node_gained_at[node] = now
            self.node_gained_at.move_to_end(node)
            self.version += 1

    def record_new_pod(self, pod: PodInfo, now: float) -> None:
        """A pod has been bound, which makes its domain feasible for refused pods that must be near it."""
        labels = self._cluster.objects.namespace_labels(pod.namespace)
        terms = islice(self.awaited_terms, _MAX_AWAITED_TERMS)
        if any(term.matches(pod.namespace, pod.labels, labels) for term in terms):
            self.all_gained_at = now
            self.version += 1

    def record_device_gain(self, now: float) -> None:
        self.devices_gained_at = now
        self.version += 1

    def tick(self, now: float) -> None:
        # We saw no progress while our watch was down, and the other scheduler may have been cut off too.
        elapsed, self._ticked_at = now - self._ticked_at, now
        was_interrupted = elapsed > _MAX_TICK_GAP_SECONDS
        if not (self.schedulers or self.recent_shapes or self.node_gained_at):
            return
        self.version += 1
        self._expire_arrivals(now)
        while self.recent_shapes and now - next(iter(self.recent_shapes.values())) > MAX_ASSUMED_SECONDS:
            self.recent_shapes.drop_oldest()
        self._count_waiting_time(0 if was_interrupted else elapsed, now)
        for scheduler in list(self.schedulers.values()):
            if was_interrupted:
                scheduler.bound_refused_at = now
            self._advance_scheduler(scheduler, now)
        horizon = min((each.caught_up_at for each in self.schedulers.values()), default=math.inf)
        gains = self.node_gained_at
        while gains and next(iter(gains.values())) + 2 * REACTION_SECONDS <= horizon:
            gains.popitem(last=False)

    def _count_waiting_time(self, seconds: float, now: float) -> None:
        waiting = [each for each in self.schedulers.values() if each.is_waiting and not each.is_stalled]
        unknown = [each for each in waiting if not each.has_progressed and each.name != _KUBE_SCHEDULER]
        for scheduler in waiting:
            scheduler.waited_seconds += seconds
        self._unknown_waited_seconds += seconds * bool(unknown)
        if self._unknown_waited_seconds >= UNKNOWN_SCHEDULER_TIMEOUT:
            self._unknown_waited_seconds, self._unknown_timed_out_at = 0, now
            for scheduler in unknown:
                scheduler.waited_seconds = UNKNOWN_SCHEDULER_TIMEOUT

    def _advance_scheduler(self, scheduler: ForeignScheduler, now: float) -> None:
        unsettled, located = scheduler.pods[Phase.UNSETTLED], scheduler.pods[Phase.LOCATED]
        is_late = scheduler.is_waiting and scheduler.waited_seconds >= scheduler.get_timeout()
        if is_late and not scheduler.is_stalled:
            self._mark_stalled(scheduler, now)
        if not scheduler.is_stalled:
            scheduler.overtaken_at = max(scheduler.overtaken_at, now - MAX_ASSUMED_SECONDS)
            for _ in range(min(len(unsettled), _MAX_EXPIRIES_PER_TICK)):
                uid, added_at, shape = unsettled.get_oldest()
                if added_at + STALL_TIMEOUT > scheduler.overtaken_at:
                    break
                if not self._locate_pod(scheduler, uid, now):
                    # Its scheduler holds it back without a word, as for a missing ResourceClaim.
                    self._move_pod(scheduler, uid, Phase.REFUSED, added_at)
                    if shape.tolerates_fence:
                        _record_time(scheduler.passed_over_at, self._pods[uid][0].namespace, now)
        while located and now - (oldest := located.get_oldest())[1] >= MAX_ASSUMED_SECONDS:
            self._move_pod(scheduler, oldest[0], Phase.REFUSED, oldest[1])
        if (scheduler.is_stalled or not unsettled) and scheduler.is_quiet(now):
            scheduler.idle_at, scheduler.bound_refused_count = now, 0
        if scheduler.is_stalled and not (located or scheduler.pods[Phase.REFUSED]):
            del self.schedulers[scheduler.name]

    def _mark_stalled(self, scheduler: ForeignScheduler, now: float) -> None:
        scheduler.is_stalled = True
        if scheduler.has_progressed or scheduler.name == _KUBE_SCHEDULER:
            groups = scheduler.pods[Phase.UNSETTLED].groups.values()
            for uid in [uid for group in groups for uid in group.added_at]:
                self._locate_pod(scheduler, uid, now)

    def _locate_pod(self, scheduler: ForeignScheduler, uid: str, now: float) -> bool:
        """If the objects show where an unsettled pod is assumed, count it only there and return True."""
        pod, _ = self._pods[uid]
        node = pod.nominated_node
        for locator in self.locators if pod.volumes else ():
            node = node or locator.get_selected_node(pod, self._cluster)
        if node:
            self._move_pod(scheduler, uid, Phase.LOCATED, now, node)
        return bool(node)

    def _move_pod(
        self, scheduler: ForeignScheduler, uid: str, phase: Phase, added_at: float, node: str = ""
    ) -> None:
        pod, _ = self._pods[uid]
        self._remove(scheduler, uid)
        self._add(scheduler, pod, phase, added_at, node)

    def _get_scheduler(self, name: str, now: float) -> ForeignScheduler:
        scheduler = self._all_schedulers.get(name) or self._idle_schedulers.pop(name, None)
        if scheduler is None:
            scheduler = ForeignScheduler(name)
        is_cooling_down = now - self._unknown_timed_out_at < _UNKNOWN_SCHEDULER_COOLDOWN
        scheduler.is_stalled |= is_cooling_down and not scheduler.has_progressed and name != _KUBE_SCHEDULER
        self._all_schedulers[name] = scheduler
        return scheduler

    def _add(
        self, scheduler: ForeignScheduler, pod: PodInfo, phase: Phase, now: float, node: str = ""
    ) -> None:
        node = node or get_pinned_node(pod)
        supplied = frozenset[str]()
        if pod.devices is not None and self.supplier is not None:
            supplied = self.supplier.supplies(pod, self._cluster)
        shape = build_shape(pod, supplied, is_pinned=bool(node))
        is_suspect = now - scheduler.passed_over_at.get(pod.namespace, -math.inf) < MAX_ASSUMED_SECONDS
        if phase is Phase.UNSETTLED and is_suspect and not node and shape.tolerates_fence:
            # No fence stops such pods, so a stream of them that never settles would stop all of ours.
            phase = Phase.REFUSED
        if phase is Phase.UNSETTLED:
            self._record_arrival(scheduler, shape, now)
        scheduler.is_berth |= phase is Phase.DEFERRED
        scheduler.pods[phase].add(pod, shape, node, now)
        self._pods[pod.uid] = pod, phase
        self._count_awaited_terms(pod, phase, 1)
        if not scheduler.is_stalled or phase is not Phase.UNSETTLED:
            self.schedulers[scheduler.name] = scheduler
            self.version += 1

    def _remove(self, scheduler: ForeignScheduler, uid: str) -> tuple[float, Shape]:
        pod, phase = self._pods.pop(uid)
        self._count_awaited_terms(pod, phase, -1)
        self.version += 1
        return scheduler.pods[phase].remove(uid)

    def _count_awaited_terms(self, pod: PodInfo, phase: Phase, sign: int) -> None:
        for term in pod.terms if phase is Phase.REFUSED else ():
            if not (term.anti or term.weight):
                self.awaited_terms[term] += sign
                if not self.awaited_terms[term]:
                    del self.awaited_terms[term]

    def _record_arrival(self, scheduler: ForeignScheduler, shape: Shape, now: float) -> None:
        if scheduler.is_stalled and scheduler.may_resume:
            scheduler.is_stalled = scheduler.may_resume = False
            scheduler.waited_seconds = 0
        if not (scheduler.is_stalled or shape.is_pinned):
            self._expire_arrivals(now)
            self.arrival_times.append(now)
            _record_time(self.recent_shapes, (scheduler.name, shape), now)

    def _expire_arrivals(self, now: float) -> None:
        while self.arrival_times and now - self.arrival_times[0] >= ARRIVAL_WINDOW_SECONDS:
            self.arrival_times.popleft()

    def _record_progress(self, scheduler: ForeignScheduler, now: float) -> None:
        scheduler.has_progressed = scheduler.may_resume = True
        scheduler.is_stalled, scheduler.waited_seconds = False, 0
        self.schedulers[scheduler.name] = scheduler
        self.version += 1

    def _record_settled(
        self, scheduler: ForeignScheduler, pod: PodInfo, phase: Phase, added_at: float, now: float
    ) -> None:
        self._record_progress(scheduler, now)
        if phase is not Phase.UNSETTLED:
            return
        unsettled = scheduler.pods[Phase.UNSETTLED]
        if now - added_at <= REACTION_SECONDS:
            scheduler.overtaken_at = max(scheduler.overtaken_at, added_at)
        elif not unsettled or pod.priority <= unsettled.get_oldest()[2].priority:
            # In a backlog a pod passes those of lower priority, and those in backoff.
            scheduler.overtaken_at = max(scheduler.overtaken_at, added_at - _MAX_BACKOFF_SECONDS)


def _record_time[K](times: Lru[K, float], key: K, now: float) -> None:
    times.pop(key, None)
    times.keep(key, now)


def _classify_pod(pod: PodInfo) -> Phase:
    reason = pod.not_scheduled.reason if pod.not_scheduled else None
    # After an error the pod is retried with no change in the cluster.
    if reason in (None, "SchedulingGated", "SchedulerError"):
        return Phase.UNSETTLED
    return Phase.DEFERRED if reason == DEFERRED_REASON else Phase.REFUSED
