"""Plans a gang: domain by domain without evictions, and then with. It evicts only if the gang then fits."""

import dataclasses
from itertools import chain
from typing import NamedTuple

from scheduler.cache.cluster import Cluster
from scheduler.engine.binding.placements import Placements
from scheduler.engine.cycle.extenders import Steps
from scheduler.engine.cycle.scheduling_cycle import Cycle
from scheduler.engine.planning.placement_attempt import GangPlacementAttempt
from scheduler.engine.planning.resource_bound import lacks_resources
from scheduler.engine.planning.victim_gangs import find_single_victim_gangs
from scheduler.engine.queue.change_log import ChangeLog
from scheduler.engine.queue.queued_pod import QueuedPodInfo
from scheduler.engine.time_budget import TimeBudget
from scheduler.engine.topology.capacity import get_size_sort_key, group_by_shape
from scheduler.engine.topology.domains import DomainSelector
from scheduler.engine.topology.pod_sets import split_into_pod_sets
from scheduler.engine.unit import Evictions, Plan, Unit
from scheduler.framework.failure import Deferral, SchedulingFailure
from scheduler.framework.interface import Gang, warming
from scheduler.framework.preemption import Preemption
from scheduler.framework.quota import QuotaRequest, get_teams, get_victim_rule
from scheduler.framework.victim_gangs import strands_members
from scheduler.model.changes import ANY_CHANGE, Change, Changes
from scheduler.model.gangs import TopologyDomain

_MEMBER_LOST = SchedulingFailure("a member was deleted or lost its place")
# The victims of this many domains are compared.
_MAX_COMPARED_DOMAINS = 3


class _EvictionOption(NamedTuple):
    """The result of a placement attempt that found victims."""

    evictions: Evictions
    area: TopologyDomain | None
    first_victim: str
    # The change log's count when it ended.
    seen: int

    def get_cost(self) -> tuple[int, ...]:
        """Return a sort key with the criteria by which one pod's victims are compared."""
        preemptions = [each for _, each in self.evictions.preemptions]
        ranks = [
            rank + 2**31
            for each in preemptions
            for rank in each.ranks or [victim.priority for victim in each.victims]
        ]
        gangs = sum(len(each.whole) for each in preemptions)
        return (
            sum(each.violations for each in preemptions),
            max(ranks, default=0),
            sum(ranks),
            gangs,
        )


class GangPlanner:
    """For one attempt of one gang. Its methods raise AttemptError."""

    def __init__(
        self,
        unit: Unit,
        gang: Gang,
        cluster: Cluster,
        changes: ChangeLog,
        cycle: Cycle,
        placements: Placements,
        budget: TimeBudget,
    ) -> None:
        grouping = unit.members[0].profile.grouping
        assert grouping is not None
        self.has_tried_preempting = False
        self._unit, self._gang, self._grouping = unit, gang, grouping
        self._cluster = cluster
        self._changes = changes
        self._cycle = cycle
        self._placements = placements
        self._budget = budget
        members = unit.planning()
        self._pod_sets = split_into_pod_sets(members, grouping, cluster)
        self._domain_selector = DomainSelector(
            self._pod_sets, len(members) - gang.needed, cluster, cycle.random
        )
        self._members = sorted(members, key=self._get_member_sort_key)
        hardest = QuotaRequest([entry.pod for entry in self._members[: gang.needed]], gang.needed)
        if len(members) > gang.needed > 0 and (teams := get_teams(cluster)) and teams.cap(hardest):
            # Smaller members may make up the minimum within the team's max.
            self._members.sort(key=lambda entry: get_size_sort_key(entry.pod)[1:-1], reverse=True)
        # It gives the reason of the attempt that placed most, and wakes on those of all.
        self._failure = SchedulingFailure("", plugins=(grouping.name,), wakes_on=grouping.spec.wakes_on)

    def plan(self) -> Steps[Plan]:
        most = -1
        for area in chain.from_iterable(self._domain_selector.rounds(preempt=False)):
            with self._create_attempt(area, preempt=False) as attempt:
                if (yield from attempt.run(self._members)):
                    # A looser domain with headroom is not worth a worse placement for the gang's whole life.
                    return self._build_deferral(attempt) if attempt.deferred_for else attempt.keep()
                self._add_plugins(attempt.failures)
                if len(self._unit.placements) > most:
                    most = len(self._unit.placements)
                    self._set_failure_reason(most, area, attempt.failures)
        if self._pod_sets:
            # Domains were ruled out by counting, so any filter may be what keeps the gang out of one.
            wakes_on = Change.NODE_LABELS | Change.GROUP
            for step in self._members[0].profile.filters:
                wakes_on |= step.spec.wakes_on
            self._add_wake_changes(wakes_on, unfinished=self._domain_selector.unfinished)
        pods = [entry.pod for entry in self._members]
        # Its victims may all have gone, and their devices not be free yet. Or it reclaimed them, and is no
        # longer entitled.
        has_teams = self._cluster.teams is not None
        may_await = any((pod.devices or has_teams) and self._cluster.nominated_node(pod.uid) for pod in pods)
        highest = max(pods, key=lambda pod: pod.priority, default=None)
        if not (
            may_await or (highest and get_victim_rule(highest, self._cluster).may_find_any(self._cluster))
        ):
            return self._failure
        self.has_tried_preempting = True
        if highest and not any(self._cluster.nominated_node(pod.uid) for pod in pods):
            profile = self._members[0].profile
            for _ in warming(profile.post_filter_warm_ups, "PostFilter", highest, self._cluster):
                if not self._budget.has_time():
                    yield None
            if lacks_resources(self._members, self._gang, self._cluster):
                self._add_wake_changes(Change.POD_DELETE, unfinished=False)
                return self._failure
        return (yield from self._plan_evictions())

    def _plan_evictions(self) -> Steps[Plan]:
        for areas in self._domain_selector.rounds(preempt=True):
            options: list[_EvictionOption] = []
            for area in areas:
                outcome = yield from self._attempt_preemption(area)
                if isinstance(outcome, _EvictionOption):
                    options.append(outcome)
                elif outcome is not None:
                    return outcome
                if len(options) == _MAX_COMPARED_DOMAINS:
                    break
            if options:
                return (yield from self._reduce_victim_gangs(min(options, key=_EvictionOption.get_cost)))
        self._add_wake_changes(Change.NONE, unfinished=self._domain_selector.unfinished)
        return self._failure

    def _reduce_victim_gangs(self, best: _EvictionOption) -> Steps[Plan]:
        """Members choose their victims one by one, so they may break several gangs where one would do."""
        preemptions = [each for _, each in best.evictions.preemptions]
        if len(preemptions) > 1 and any(each.whole for each in preemptions):
            pods = sum(len(each.victims) for each in preemptions)
            shape = group_by_shape(self._pod_sets[0].members if self._pod_sets else self._members)[0]
            for key in find_single_victim_gangs(self._gang, shape, best.area, pods, self._cluster):
                outcome = yield from self._attempt_preemption(best.area, key)
                if isinstance(outcome, list):
                    return outcome
                if isinstance(outcome, _EvictionOption):
                    best = min(best, outcome, key=_EvictionOption.get_cost)
        if best.seen == self._changes.count:
            return best.evictions
        outcome = yield from self._attempt_preemption(best.area, best.first_victim)
        return (
            outcome.evictions
            if isinstance(outcome, _EvictionOption)
            else outcome or self._build_stale_failure()
        )

    def _attempt_preemption(
        self, area: TopologyDomain | None, first_victim: str = ""
    ) -> Steps[Plan | _EvictionOption | None]:
        """Return a Plan to end the search, an option to compare, or None if the gang does not fit."""
        unit = self._unit
        with self._create_attempt(area, preempt=True, first_victim=first_victim) as attempt:
            fits = yield from attempt.run(self._members)
            if fits and not attempt.took_victims:
                return self._build_deferral(attempt) if attempt.deferred_for else attempt.keep()
            for each in attempt.failures:
                self._add_wake_changes(each.wakes_on, unfinished=each.unfinished)
            if not fits:
                # Releasing the nominations while victims terminate would make the next attempt evict more.
                return (
                    dataclasses.replace(self._failure, keep_nomination=True)
                    if attempt.awaits_victims
                    else None
                )
            # An eviction cannot be undone, so a plan is rechecked if the cluster has changed.
            is_stale = self._changes.count != unit.began
            if is_stale and not (yield from attempt.recheck_placements()):
                return self._build_stale_failure()
            nodes = {placement.entry: placement.node for placement in unit.placements}
        preemptions = [(entry, each) for entry, each in attempt.preemptions if entry in nodes]
        victims = (victim for _, each in preemptions for victim in each.victims)
        if is_stale and not self._may_still_reclaim(list(nodes), [each for _, each in preemptions]):
            return self._build_stale_failure()
        if (is_stale or len(preemptions) < len(attempt.preemptions)) and strands_members(
            victims, self._grouping, self._cluster
        ):
            return self._build_stale_failure()
        evictions = Evictions(dataclasses.replace(self._failure, unfinished=False), nodes, preemptions)
        return _EvictionOption(evictions, area, first_victim, self._changes.count)

    def _may_still_reclaim(self, members: list[QueuedPodInfo], preemptions: list[Preemption]) -> bool:
        """While the attempt was paused, the gang's team may have grown, and the victims' teams shrunk."""
        teams = get_teams(self._cluster)
        if teams is None or not any(each.reclaimed for each in preemptions):
            return True
        whole = {key for each in preemptions for key in each.whole}
        victims = (victim for each in preemptions for victim in each.victims)
        return teams.owes(QuotaRequest([entry.pod for entry in members], len(members)), victims, whole)

    def _build_deferral(self, attempt: GangPlacementAttempt) -> SchedulingFailure:
        nodes = tuple(dict.fromkeys(placement.node for placement in self._unit.placements))
        failure = self._cycle.headroom.build_refusal(Deferral(attempt.deferred_for, nodes), self._gang.title)
        return dataclasses.replace(failure, plugins=(self._grouping.name, *failure.plugins))

    def _build_stale_failure(self) -> SchedulingFailure:
        return dataclasses.replace(self._failure, wakes_on=ANY_CHANGE, keep_nomination=True)

    def _create_attempt(
        self, area: TopologyDomain | None, *, preempt: bool, first_victim: str = ""
    ) -> GangPlacementAttempt:
        return GangPlacementAttempt(
            self._unit,
            self._gang,
            self._cluster,
            self._cycle,
            self._placements,
            self._budget,
            preempt=preempt,
            area_of=self._domain_selector.confine(area, preempt=preempt),
            first_victim=first_victim,
        )

    def _get_member_sort_key(self, entry: QueuedPodInfo) -> tuple[object, ...]:
        """Nominees first, then those that must be close together, then by size."""
        is_nominee = bool(self._cluster.nominated_node(entry.pod.uid))
        return not is_nominee, self._domain_selector.rank(entry), get_size_sort_key(entry.pod)

    def _set_failure_reason(
        self, placed: int, area: TopologyDomain | None, failures: list[SchedulingFailure]
    ) -> None:
        """Record how many members fit, and the reason of the first that failed."""
        gang, first = self._gang, failures[0] if failures else _MEMBER_LOST
        fit = gang.size - gang.needed + placed
        state = f"{gang.title}: {fit} of {gang.size} fit"
        if area is not None and area.level == self._pod_sets[0].levels[-1]:
            state += f" in one {area.level.keys[-1]}"
        self._failure = dataclasses.replace(
            self._failure,
            reasons=first.reasons,
            nodes=first.nodes,
            gang=state,
            area=area,
            members_fit=fit,
            redacted_names=first.redacted_names,
        )

    def _add_plugins(self, failures: list[SchedulingFailure]) -> None:
        plugins = dict.fromkeys(chain(self._failure.plugins, *(each.plugins for each in failures)))
        self._failure = dataclasses.replace(self._failure, plugins=tuple(plugins))
        for each in failures:
            # A fault in Reserve counts as that member's failure, and nothing says what would mend it.
            self._add_wake_changes(ANY_CHANGE if each.error else each.wakes_on, unfinished=each.unfinished)

    def _add_wake_changes(self, wakes_on: Changes, *, unfinished: bool) -> None:
        failure = self._failure
        if wakes_on & ~failure.wakes_on or unfinished > failure.unfinished:
            wakes_on, unfinished = failure.wakes_on | wakes_on, failure.unfinished or unfinished
            self._failure = dataclasses.replace(failure, wakes_on=wakes_on, unfinished=unfinished)
