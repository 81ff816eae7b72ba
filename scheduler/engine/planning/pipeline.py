"""The one path of every pod: make a unit, plan it, and then commit, evict or refuse."""

from collections import deque

from scheduler.cache.cluster import Cluster
from scheduler.engine.binding.committer import BindingCommitter
from scheduler.engine.effects import Effect
from scheduler.engine.failures import FailureHandler
from scheduler.engine.gangs.coordinator import GangCoordinator
from scheduler.engine.planning.plan_queues import PlanQueues, PlanTask
from scheduler.engine.planning.planner import Planner
from scheduler.engine.preemption.preemptor import Preemptor
from scheduler.engine.queue.enqueuer import PodEnqueuer
from scheduler.engine.queue.queued_pod import QueuedPodInfo
from scheduler.engine.requeue.evaluator import RequeueEvaluator
from scheduler.engine.reservations.starvation import StarvationReservation
from scheduler.engine.time_budget import TimeBudget
from scheduler.engine.unit import Evictions, Plan, Unit
from scheduler.framework.extender import Answer
from scheduler.framework.failure import SchedulingFailure
from scheduler.framework.interface import Stopwatch
from scheduler.model.changes import Change


class Pipeline:
    def __init__(
        self,
        cluster: Cluster,
        enqueuer: PodEnqueuer,
        gangs: GangCoordinator,
        planner: Planner,
        bindings: BindingCommitter,
        preemptor: Preemptor,
        failures: FailureHandler,
        requeue_evaluator: RequeueEvaluator,
        starvation: StarvationReservation,
        budget: TimeBudget,
        effects: list[Effect],
    ) -> None:
        self._cluster = cluster
        self._enqueuer = enqueuer
        self._queue = enqueuer.queue
        self._gangs = gangs
        self._planner = planner
        self._bindings = bindings
        self._preemptor = preemptor
        self._failures = failures
        self._requeue_evaluator = requeue_evaluator
        self._starvation = starvation
        self._budget = budget
        self._effects = effects
        self._plan_queues = PlanQueues(bindings.count_by_extender)
        self._retries: deque[PlanTask] = deque()
        # How many attempts have been undone after others could see the capacity that they held.
        self._undone = 0

    @property
    def has_plans(self) -> bool:
        """Whether any plan has begun, or waits in a plan queue."""
        return bool(self._retries or self._plan_queues)

    def start(self, entry: QueuedPodInfo, now: float, watch: Stopwatch | None) -> None:
        """The entry has just been taken from the queue."""
        unit = self._gangs.gather(entry, now) if entry.gang else Unit([entry])
        if unit is not None:
            self._submit(unit, None, now, watch)

    def resume(self, now: float) -> bool:
        """Take a step of a paused or queued plan. Return False if there is none."""
        if self._retries:
            task = self._retries.popleft()
            self._submit(task.unit, task, now, None)
            return True
        if (ready := self._plan_queues.next()) is not None:
            self._step(ready, now)
        return ready is not None

    def answer(self, uid: str, answer: Answer) -> None:
        for task in self._plan_queues.under_way():
            if task.asked_about == uid:
                task.asked_about, task.answer = "", answer

    def attempt_holds_capacity(self) -> bool:
        return any(task.unit.placements for task in self._plan_queues.under_way())

    def _submit(self, unit: Unit, task: PlanTask | None, now: float, watch: Stopwatch | None) -> None:
        entry = unit.members[0]
        profile = entry.profile
        if unit.gang or (
            profile.extenders and (profile.extenders_for(entry.pod) or profile.binder(entry.pod))
        ):
            was_busy = bool(self._plan_queues)
            self._plan_queues.join(task or PlanTask(unit, entry.ticket))
            if not was_busy and (ready := self._plan_queues.next()) is not None:
                self._step(ready, now)
            return
        if task is not None and not unit.planning():
            return
        # With no extender to ask and no other member, its plan nearly always takes one step.
        unit.began = self._queue.changes.count
        try:
            next(self._planner.plan(unit, watch))
        except StopIteration as stop:
            plan: Plan = stop.value
        else:
            # It has caches to fill. What it filled so far stays filled, so it can restart in a plan queue.
            self._plan_queues.join_costly(task or PlanTask(unit, entry.ticket))
            return
        if isinstance(plan, list) and not entry.has_own_reservation:
            if entry.paid:
                self._requeue_evaluator.refund(entry)
            self._bindings.commit(unit, plan, now, watch)
        else:
            task = task or PlanTask(unit, entry.ticket)
            task.undone_before = self._undone
            self._finish(task, plan, now)

    def _step(self, task: PlanTask, now: float) -> None:
        unit, paused = task.unit, task.steps is not None
        if task.steps is None:
            if not self._is_current(unit):
                return self._disband_unit(task, now)
            unit.began, task.undone_before = self._queue.changes.count, self._undone
            task.steps = self._planner.plan(unit)
        elif unit.gang is None and not self._is_current(unit):
            return self._disband_unit(task, now)
        answer, task.answer = task.answer, None
        try:
            question = task.steps.send(answer)
        except StopIteration as stop:
            self._plan_queues.leave(task)
            task.steps = None
            if paused and unit.gang:
                self._requeue_evaluator.end_gang_attempt()
            if paused and unit.gang and (unit.attempt_count > 1 or not isinstance(stop.value, list)):
                self._undone += 1
                # Its own attempt was never in its way.
                task.undone_before += 1
            if paused and isinstance(stop.value, Evictions):
                # An eviction cannot be undone, so the unit must still need it.
                if not self._is_current(unit):
                    return self._disband_unit(task, now)
                if self._queue.changes.since(unit.began) & Change.NODE_ADD and not task.is_retry:
                    return self._defer(task)
            return self._finish(task, stop.value, now)
        task.seconds += self._budget.spent()
        if question is not None:
            task.asked_about = question.pod.uid
            self._effects.append(question)
        return None

    def _finish(self, task: PlanTask, plan: Plan, now: float) -> None:
        unit = task.unit
        if not isinstance(plan, list):
            failure = plan.failure if isinstance(plan, Evictions) else plan
            has_overlapped = self._overlapped_gang_attempt(task, failure)
            if has_overlapped and not task.is_retry:
                return self._defer(task)
            if has_overlapped:
                for entry in unit.planning():
                    self._queue.wake(entry, now)
        members = unit.planning()
        if not isinstance(plan, SchedulingFailure):
            for entry in members:
                self._requeue_evaluator.refund(entry)
        elif plan.deferral is None and not any(map(self._is_nominated, members)):
            # A nominee is retried only as its victims leave, and its capacity must not stand idle.
            self._queue.throttle(members, task.seconds + self._budget.spent(), now)
        self._starvation.handle_plan(unit, plan)
        if unit.gang is not None:
            self._gangs.handle_plan(unit, unit.gang, plan, now)
        if isinstance(plan, list):
            self._bindings.commit(unit, plan, now, None)
        elif isinstance(plan, Evictions):
            self._preemptor.preempt(members, plan, now, seen=unit.began)
        else:
            self._failures.refuse(members, plan, now, seen=unit.began)
        # A gang that Permit turns away has cost as much as one that does not fit.
        cost = task.seconds + self._budget.spent()
        for entry in members:
            entry.cost, entry.paid = cost, 0
        return self._end(task)

    def _is_nominated(self, entry: QueuedPodInfo) -> bool:
        return bool(self._cluster.nominated_node(entry.pod.uid))

    def _overlapped_gang_attempt(self, task: PlanTask, failure: SchedulingFailure) -> bool:
        """Whether the unit may have lacked only capacity that another gang held during its attempt."""
        if not failure.wakes_on & Change.POD_DELETE:
            return False
        return task.undone_before != self._undone or self.attempt_holds_capacity()

    def _defer(self, task: PlanTask) -> None:
        """Plan it once more, when any attempt has ended, rather than refuse it or evict for it now."""
        task.is_retry = True
        holder = next((other for other in self._plan_queues.under_way() if other.unit.placements), None)
        (holder.deferred if holder else self._retries).append(task)

    def _is_current(self, unit: Unit) -> bool:
        """While it waited, its pods, its profile or its gang may have changed."""
        if len(unit.planning()) != len(unit.members) or not all(map(self._enqueuer.is_current, unit.members)):
            return False
        return unit.gang is None or self._gangs.gang_of(unit.members[0]) == unit.gang

    def _disband_unit(self, task: PlanTask, now: float) -> None:
        """Its members go back to the queue, to be made into units anew."""
        unit = task.unit
        self._enqueuer.requeue_untried(unit.planning(), now, "UnschedulablePodUpdate")
        if unit.gang is not None:
            self._gangs.end_planning(unit.gang, now)
        self._end(task)

    def _end(self, task: PlanTask) -> None:
        self._plan_queues.leave(task)
        self._retries += task.deferred
