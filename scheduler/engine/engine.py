"""The engine: objects and the time go in, effects come out. Times are seconds on any steady clock."""

import math
from collections.abc import Iterable, Sequence
from random import Random

from scheduler.cache.cluster import Cluster
from scheduler.engine.binding.committer import BindingCommitter
from scheduler.engine.binding.placements import Placements
from scheduler.engine.contention.coordinator import ContentionCoordinator
from scheduler.engine.cycle.scheduling_cycle import Cycle, Decision
from scheduler.engine.effects import Effect
from scheduler.engine.evictions import EvictionTracker
from scheduler.engine.failures import FailureHandler
from scheduler.engine.gangs.coordinator import GangCoordinator
from scheduler.engine.planning.pipeline import Pipeline
from scheduler.engine.planning.planner import Planner
from scheduler.engine.preemption.preemptor import Preemptor
from scheduler.engine.queue.enqueuer import PodEnqueuer
from scheduler.engine.queue.order import Order
from scheduler.engine.queue.queued_pod import QueuedPodInfo
from scheduler.engine.queue.scheduling_queue import Backoff
from scheduler.engine.queue.states import QUEUED, State
from scheduler.engine.reader import EngineReader
from scheduler.engine.requeue.evaluator import RequeueEvaluator
from scheduler.engine.requeue.hints import QueueingHints
from scheduler.engine.reservations.degraded_gangs import DegradedGangTracker
from scheduler.engine.reservations.starvation import StarvationReservation
from scheduler.engine.reservations.table import ReservationTable
from scheduler.engine.time_budget import Elapsed, TimeBudget
from scheduler.framework.extender import Answer
from scheduler.framework.failure import SchedulingFailure
from scheduler.framework.interface import Stopwatch
from scheduler.framework.profile import Profile
from scheduler.framework.result_cache import PluginResultCache
from scheduler.model.async_writes import ConditionalWrite
from scheduler.model.changes import Change, Changes
from scheduler.model.kind import Object, Stored
from scheduler.model.node import NodeInfo
from scheduler.model.pod import PodInfo


class Engine(EngineReader):
    def __init__(
        self,
        profiles: Iterable[Profile],
        kinds: Iterable[Stored],
        *,
        backoff: Backoff | None = None,
        seed: int | None = None,
        record_decisions: bool = False,
        fence_owner: str = "",
    ) -> None:
        """`fence_owner` is the value of our fence taint. If empty, other schedulers are ignored."""
        self._effects: list[Effect] = []
        effects = self._effects
        cluster = self.cluster = Cluster(kinds)
        self._budget = TimeBudget()
        enqueuer = self._enqueuer = PodEnqueuer(cluster, backoff or Backoff(), self._budget, effects)
        queue = self._queue = enqueuer.queue
        self._order = Order(queue, cluster)
        result_cache = PluginResultCache(cluster)
        contention = self._contention = ContentionCoordinator(
            cluster, queue, result_cache, fence_owner, effects
        )
        headroom = contention.headroom
        self._cycle = Cycle(cluster, Random(seed), self._budget, result_cache, headroom)
        placements = self._placements = Placements(cluster, effects, record_decisions=record_decisions)
        reservations = self._reservations = ReservationTable(cluster, queue, effects)
        self._starvation = StarvationReservation(cluster, queue, reservations, self._budget)
        evictions = self._evictions = EvictionTracker(cluster, queue, effects)
        self._degraded_gangs = DegradedGangTracker(cluster, enqueuer, reservations, evictions, effects)
        failures = self._failures = FailureHandler(
            cluster, enqueuer, reservations, self._degraded_gangs, effects
        )
        gangs = self._gangs = GangCoordinator(
            cluster, enqueuer, failures, self._starvation, self._degraded_gangs
        )
        planner = self._planner = Planner(cluster, queue, self._cycle, placements, self._budget)
        bindings = self._bindings = BindingCommitter(
            cluster, queue, placements, reservations, failures, gangs, headroom, effects
        )
        preemptor = Preemptor(
            cluster, placements, reservations, failures, bindings, evictions, contention.eviction_gate
        )
        requeue_evaluator = self._requeue_evaluator = RequeueEvaluator(
            queue, QueueingHints(cluster, queue, result_cache, headroom), self._budget
        )
        self._pipeline = Pipeline(
            cluster,
            enqueuer,
            gangs,
            planner,
            bindings,
            preemptor,
            failures,
            requeue_evaluator,
            self._starvation,
            self._budget,
            effects,
        )
        self.set_profiles(profiles, 0)

    @property
    def is_idle(self) -> bool:
        """True if `schedule_one` would certainly do nothing, and `take_effects` give nothing."""
        sizes = self._queue.sizes
        return not (
            sizes[State.ACTIVE]
            or sizes[State.BACKOFF]
            or self._effects
            or self.cluster.indexes_with_writes
            or self._queue.unschedulable_pods.any_due
            or self._starvation.is_active
            or self._pipeline.has_plans
            or not self._budget.has_full_plan_credit
        )

    def take_effects(self) -> list[Effect]:
        while self.cluster.indexes_with_writes:
            self._effects += self.cluster.indexes_with_writes.popitem()[0].take_writes()
        effects = self._effects.copy()
        self._effects.clear()
        return effects

    def set_profiles(self, profiles: Iterable[Profile], now: float) -> None:
        self._enqueuer.set_profiles(profiles, now)
        self._contention.set_profiles(self.profiles, self.unclaimed.values(), now)

    def nominate_waiting_pods(self, enabled: bool) -> None:
        """Whether a pod that begins to wait at Permit or PreBind gives a `ReportWaiting`."""
        self._bindings.nominates_waiting_pods = enabled

    def set_wall_clock(self, epoch_seconds: float, now: float) -> None:
        """Until this is called, a terminating pod is waited for however long it takes."""
        self._evictions.clock_offset = epoch_seconds - now

    def upsert(self, obj: Object, now: float) -> None:
        if not isinstance(obj, PodInfo):
            old_object = self.cluster.get_object(obj)
            self._object_changed(old_object, obj, self.cluster.set_object(obj), now)
        elif obj.finished:
            self.delete(obj, now)
        elif obj.node_name:
            self._leave_pending(obj, obj.node_name, now)
            was_assumed, old = obj.uid in self.cluster.assumed, self.cluster.pods.get(obj.uid)
            changes = self.cluster.set_pod(obj)
            self._queue.notice(changes)
            if changes & Change.POD_DELETE and not was_assumed:
                self._contention.record_gain(obj.node_name, now)
            if was_assumed or old is None:
                self._contention.record_new_pod(obj, now)
            if obj.terminating or obj.has_gang_eviction_mark:
                self._evictions.handle_pod_update(old, obj, now)
            if old is not None and old.gang is not None and old.gang != obj.gang:
                self._gangs.handle_member_deletion(old, now, is_replaced=False)
            if obj.gang is not None and (was_assumed or changes & (Change.POD_ADD | Change.POD_LABELS)):
                self._gangs.handle_member_update(
                    obj, now, is_news=bool(changes & (Change.POD_ADD | Change.POD_LABELS))
                )
        else:
            self._upsert_pending(obj, now)

    def delete(self, obj: Object, now: float) -> None:
        if isinstance(obj, PodInfo):
            self._delete_pod(obj, now)
            return
        self._object_changed(obj, None, self.cluster.remove_object(obj), now)
        if isinstance(obj, NodeInfo):
            self._reservations.handle_node_deletion(obj.name, now)

    def tick(self, now: float) -> None:
        """Call it several times a second: it ends backoffs and asks again for pods that wait."""
        self._budget.tick(now)
        for effect, message in self._contention.tick(now, self._bindings.get_deferred_nodes()):
            self.eviction_failed(effect.pod.uid, effect.victims, message, now)
        self._bindings.tick(now)
        self._gangs.tick(now)
        self._reservations.release_expired(now)
        self._evictions.tick(now, self._degraded_gangs.is_degraded)
        self._requeue_evaluator.tick(now)
        self._queue.tick(now)

    def decide(self, pod: PodInfo, *, preempt: bool = True) -> Decision:
        """What a cycle would decide for the pod. Nothing changes; gangs and extenders play no part."""
        return self._cycle.run(pod, self.profiles[pod.scheduler_name], preempt=preempt)

    def schedule_one(
        self, now: float, watch: Stopwatch | None = None, elapsed: Elapsed | None = None
    ) -> bool:
        """Take one step. False if there is none to take.

        A step is one pod's cycle, a review of waiting pods, or as much of a long plan as `elapsed` allows.
        """
        self._budget.begin(elapsed)
        if self._budget.plans_go_first:
            return self._resume_plan(now) or self._serve_queue(now, watch)
        if self._serve_queue(now, watch):
            self._budget.charge_queue_step()
            return True
        return self._resume_plan(now)

    def pause(self, namespaces: frozenset[str]) -> None:
        """Begin no attempt for the pods of these namespaces, and end the pause of all others."""
        self._queue.paused = namespaces

    def retry(self, uid: str, now: float, cause: str) -> None:
        """Give a queued pod another try, without backoff."""
        if (entry := self._queue.entries.get(uid)) and entry.state in QUEUED:
            self._queue.activate(entry, now, cause)

    def answer(self, uid: str, answer: Answer) -> None:
        """What the extenders said of a pod. A later `schedule_one` acts on it."""
        self._pipeline.answer(uid, answer)

    def abandon(self, uid: str, attempts: int, message: str, now: float) -> None:
        """The Binding of this attempt, or a write before it, certainly did not happen and never will."""
        placement = self._placements.by_uid.get(uid)
        if placement is not None and placement.entry.attempts == attempts:
            self._bindings.abort_placement(placement, message, now)

    def write_refused(self, write: ConditionalWrite, message: str) -> None:
        """It certainly was not applied, and never will be."""
        if not write.is_moot:
            self._queue.notice(write.on_refusal(message))

    def fence_denied(self, message: str, now: float) -> None:
        """The API server has refused a `SetFence`, and would refuse others."""
        self._contention.fences.record_denial(message, now)

    def eviction_failed(
        self, uid: str, victims: Sequence[PodInfo], message: str, now: float, *, refused: str = ""
    ) -> None:
        """The victims stay. With no message that is no fault: the preemptor stopped needing them.

        `refused` is the UID of one that the API server would not let go. Other victims are preferred to it.
        """
        self._evictions.spare_victims(victims, refused, now)
        for key in dict.fromkeys(victim.gang.key for victim in victims if victim.gang is not None):
            self._gangs.eviction_failed(key, now)
        if (entry := self._queue.entries.get(uid)) is None:
            return
        members = self._queue.gangs[entry.gang] if entry.gang else [entry]
        for each in members:
            each.reclaims, each.may_reclaim_at = min(each.reclaims, 1), -math.inf
        if message:
            # A member that did not back off would bring the others out of theirs.
            queued = [each for each in members if each.state in QUEUED and each.state is not State.GATED]
            self._failures.refuse(queued, SchedulingFailure(message, error=True, keep_nomination=True), now)

    def _resume_plan(self, now: float) -> bool:
        if not self._pipeline.resume(now):
            self._budget.reset_plan_credit()
            return False
        self._budget.charge_plan_step()
        return True

    def _serve_queue(self, now: float, watch: Stopwatch | None) -> bool:
        if (
            self._starvation.is_active
            and not self._pipeline.attempt_holds_capacity()
            and self._starvation.step(now)
        ):
            return True
        # Waiting pods first, so that one which may go before the active ones is among them in time.
        if self._queue.unschedulable_pods.any_due and self._requeue_evaluator.step(
            now, attempt_holds_capacity=self._pipeline.attempt_holds_capacity()
        ):
            return True
        entry = self._order.next()
        if entry is None:
            return False
        if (
            (entry.creation_order is not None or entry.profile.sharing is not None)
            and self._queue.unschedulable_pods.any_due
            and self._requeue_evaluator.step_before(
                entry, now, attempt_holds_capacity=self._pipeline.attempt_holds_capacity()
            )
        ):
            return True
        if entry.pod.terminating:
            self._skip(entry)
        else:
            self._queue.take(entry, now)
            self._pipeline.start(entry, now, watch)
        return True

    def _object_changed(self, old: Object | None, new: Object | None, changes: Changes, now: float) -> None:
        self._queue.notice(changes)
        self._contention.update_object(old, new, changes, now)
        if isinstance(new, NodeInfo) and changes & (Change.NODE_TAINTS | Change.NODE_LABELS):
            self._reservations.handle_node_update(new.name, now)
        if changes and (obj := new or old) is not None:
            self._gangs.object_changed(obj, changes, now)

    def _delete_pod(self, pod: PodInfo, now: float) -> None:
        self._leave_pending(pod, "", now)
        placed, is_victim = self.cluster.pods.get(pod.uid), pod.uid in self.cluster.evicting
        self._queue.notice(self.cluster.remove_pod(pod.uid))
        if placed is not None:
            self._contention.record_gain(placed.node_name, now)
            self._evictions.handle_pod_deletion(placed, now, was_victim=is_victim)
        if placed is not None and placed.gang is not None:
            self._gangs.handle_member_deletion(placed, now, is_replaced=not is_victim)

    def _upsert_pending(self, pod: PodInfo, now: float) -> None:
        cluster, entry = self.cluster, self._queue.entries.get(pod.uid)
        old = entry.pod if entry else self._enqueuer.unclaimed.get(pod.uid)
        # Our own nominations take effect before their patch does. By the time that the watch shows one, its
        # capacity may have been given to another pod.
        is_changed = pod.nominated_node != (old.nominated_node if old else "")
        is_news = is_changed and not (entry and entry.consume_own_nomination(pod.nominated_node))
        if pod.uid not in cluster.assumed:
            if pod.uid in cluster.pods:
                # Only a restored etcd takes a binding back.
                self._queue.notice(cluster.remove_pod(pod.uid))
            node = pod.nominated_node if is_news else cluster.nominated_node(pod.uid)
            if entry and entry.state is State.UNSCHEDULABLE and node != cluster.nominated_node(pod.uid):
                # It no longer shares its class's verdict.
                self._queue.wake(entry, now, "UnschedulablePodUpdate")
            self._reservations.nominate(pod, "" if pod.terminating else node)
        if entry is None:
            self._enqueuer.add(pod, now)
            self._contention.update_unclaimed_pod(pod, now)
            return
        old, entry.pod = entry.pod, pod
        if (old.needs, old.annotations, old.gates) != (pod.needs, pod.annotations, pod.gates):
            self._handle_pod_edit(entry, now)

    def _handle_pod_edit(self, entry: QueuedPodInfo, now: float) -> None:
        if entry.state in QUEUED:
            # A gang's member may have changed gangs, so it is filed anew even if it is ready already.
            if entry.gang or entry.state in (State.UNSCHEDULABLE, State.GATED):
                self._queue.requeue(entry, now, "UnschedulablePodUpdate")
            return
        if entry.pod.terminating and entry.state is not State.BINDING:
            self._skip(entry)
            return
        self._queue.wake(entry, now)
        if placement := self._placements.by_uid.get(entry.pod.uid):
            changes = self.cluster.update_assumed(entry.pod)
            self._queue.notice(changes)
            if (
                changes
                and entry.state is not State.BINDING
                and (failure := self._placements.recheck(placement))
            ):
                self._bindings.abort_placement(placement, failure.message, now)

    def _skip(self, entry: QueuedPodInfo) -> None:
        if placement := self._placements.by_uid.get(entry.pod.uid):
            self._queue.notice(self._placements.forget(placement))
        self._enqueuer.skip(entry)
        self._reservations.nominate(entry.pod, "")

    def _leave_pending(self, pod: PodInfo, node: str, now: float) -> None:
        if self._enqueuer.unclaimed.pop(pod.uid, None) is not None:
            self._contention.remove_unclaimed_pod(pod, node, now)
        if entry := self._queue.entries.get(pod.uid):
            sent = entry.state is State.BINDING
            self._queue.remove(entry)
            if placement := self._placements.by_uid.get(pod.uid):
                # If someone else bound it while it waited, its reservations must still be undone.
                if sent and placement.node == node:
                    self._placements.confirm(placement)
                    self._contention.record_own_binding(node, now)
                else:
                    self._queue.notice(self._placements.forget(placement))
        self._reservations.nominate(pod, "")
