"""From a unit to a plan. Planning assumes pods and runs Reserve, but nothing of it reaches the API server."""

from scheduler.cache.cluster import Cluster
from scheduler.engine.binding.placements import Placements, format_for_single_pod
from scheduler.engine.cycle.extenders import Steps
from scheduler.engine.cycle.scheduling_cycle import Cycle, Decision
from scheduler.engine.planning.gang_planner import GangPlanner
from scheduler.engine.queue.queued_pod import QueuedPodInfo
from scheduler.engine.queue.quota_evaluator import capped, may_preempt_for
from scheduler.engine.queue.scheduling_queue import SchedulingQueue
from scheduler.engine.time_budget import TimeBudget
from scheduler.engine.topology.domains import get_occupied_domains
from scheduler.engine.topology.pod_sets import Confined, get_levels
from scheduler.engine.unit import Evictions, Plan, Unit
from scheduler.framework.failure import Deferral, SchedulingFailure
from scheduler.framework.interface import AttemptError, Gang, Stopwatch
from scheduler.framework.preemption import get_awaited_victims
from scheduler.framework.quota import get_victim_rule


class Planner:
    def __init__(
        self,
        cluster: Cluster,
        queue: SchedulingQueue,
        cycle: Cycle,
        placements: Placements,
        budget: TimeBudget,
    ) -> None:
        self.preemption_attempts = 0
        self._cluster = cluster
        self._changes = queue.changes
        self._quota_evaluator = queue.quota_evaluator
        self._cycle = cycle
        self._placements = placements
        self._budget = budget

    def plan(self, unit: Unit, watch: Stopwatch | None = None) -> Steps[Plan]:
        """It yields to ask an extender, and between members when the step's time is up."""
        if unit.members[0].profile.sharing is not None and (failure := self._check_quota_max(unit)):
            return failure
        try:
            if unit.gang is not None:
                return (yield from self._plan_gang(unit, unit.gang))
            # One pod has no other member to take back for, so it needs no attempt.
            entry = unit.members[0]
            near = (yield from self._decide_near_gang(entry)) if entry.gang else None
            decision = near or (yield from self._cycle.decide(entry, watch, preempt=True))
        except AttemptError as error:
            title = unit.gang.title if unit.gang else ""
            return SchedulingFailure(
                str(error), error=True, gang=title, keep_nomination=self._has_evicted(unit)
            )
        if decision.node is not None and decision.deferred_for:
            return self._cycle.headroom.build_refusal(Deferral(decision.deferred_for, (decision.node,)))
        if decision.node is not None:
            placement = self._placements.take(entry, decision.node, decision, watch, in_gang=False)
            return (
                format_for_single_pod(placement, len(self._cluster))
                if isinstance(placement, SchedulingFailure)
                else [placement]
            )
        assert decision.failure is not None
        self.preemption_attempts += decision.post_filtered
        if (preemption := decision.preemption) is None:
            return decision.failure
        return Evictions(decision.failure, {entry: preemption.node}, [(entry, preemption)])

    def _check_quota_max(self, unit: Unit) -> SchedulingFailure | None:
        """None too if the unit might get within its cap by preempting its own team's pods."""
        entry = unit.members[0]
        if entry.pod.gang is not None:
            # Its members go by the tier that this finds.
            self._quota_evaluator.turn(entry)
        if (cap := self._quota_evaluator.cap(entry)) is None or may_preempt_for(entry, cap):
            return None
        return capped(entry, cap, unit.gang.title if unit.gang else "")

    def _plan_gang(self, unit: Unit, gang: Gang) -> Steps[Plan]:
        planner = GangPlanner(
            unit, gang, self._cluster, self._changes, self._cycle, self._placements, self._budget
        )
        plan = yield from planner.plan()
        self.preemption_attempts += planner.has_tried_preempting
        return plan

    def _decide_near_gang(self, entry: QueuedPodInfo) -> Steps[Decision | None]:
        """A member beyond the minimum keeps its gang's preference where it can without evictions."""
        member, grouping = entry.pod.gang, entry.profile.grouping
        if member is None or grouping is None or self._cluster.nominated_node(entry.pod.uid):
            return None
        for area in get_occupied_domains(
            entry, get_levels(grouping, member.required, member.preferred), self._cluster
        ):
            decision = yield from self._cycle.decide(Confined(entry, area), preempt=False)
            if decision.node is not None:
                return decision
        return None

    def _has_evicted(self, unit: Unit) -> bool:
        cluster = self._cluster
        return any(
            get_awaited_victims(
                cluster, cluster.nominated_node(pod.uid), get_victim_rule(pod, cluster), by_eviction=True
            )
            for pod in (entry.pod for entry in unit.members)
        )
