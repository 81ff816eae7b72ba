"""One attempt to place a gang: its members are assumed one by one, and then all kept or all forgotten."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial

from scheduler.cache.cluster import Cluster, PreemptionDryRunState
from scheduler.cache.transaction import Transaction
from scheduler.engine.binding.placements import Placements
from scheduler.engine.cycle.extenders import Steps
from scheduler.engine.cycle.scheduling_cycle import Cycle, Decision
from scheduler.engine.planning.victim_removals import VictimRemovals
from scheduler.engine.planning.victim_search import GangVictimSearch, can_share_search
from scheduler.engine.queue.queued_pod import QueuedPodInfo
from scheduler.engine.queue.states import State
from scheduler.engine.time_budget import TimeBudget
from scheduler.engine.topology.pod_sets import Confined
from scheduler.engine.unit import Placement, Unit
from scheduler.framework.failure import SchedulingFailure
from scheduler.framework.interface import Gang
from scheduler.framework.preemption import Preemption
from scheduler.framework.quota import get_victim_rule
from scheduler.framework.victim_rule import VictimRule
from scheduler.model.gangs import Members, TopologyDomain
from scheduler.model.pod import PodInfo


class GangPlacementAttempt:
    """It wakes no pod and has no effect. Leaving a `with` block undoes whatever was not kept.

    At every yield the victims are in the cache, and the placed members stay assumed.
    """

    def __init__(
        self,
        unit: Unit,
        gang: Gang,
        cluster: Cluster,
        cycle: Cycle,
        placements: Placements,
        budget: TimeBudget,
        *,
        preempt: bool,
        area_of: Callable[[QueuedPodInfo], TopologyDomain | None],
        first_victim: str = "",
    ) -> None:
        """`first_victim` is the key of a gang that must be gone before any other pod is a victim."""
        self.preemptions: list[tuple[QueuedPodInfo, Preemption]] = []
        # Whether any pod was taken out, even one that has since gone, and whether any was leaving already.
        self.took_victims = False
        self.awaits_victims = False
        # The schedulers for whose pods some placed member has no headroom.
        self.deferred_for: tuple[str, ...] = ()
        # Why members failed, in the order in which they did.
        self.failures: list[SchedulingFailure] = []
        self._unit = unit
        self._gang = gang
        self._cluster = cluster
        self._cycle = cycle
        self._placements = placements
        self._budget = budget
        self._preempt = preempt
        self._area_of = area_of
        self._first_victim = first_victim
        self._placing = Transaction(cluster)
        is_shared = preempt and can_share_search(unit.members, gang)
        self._removals = VictimRemovals(cluster, unit.members, retain=is_shared)
        self._search = GangVictimSearch(
            cluster, cycle, self._removals, gang, self._build_rule, budget.has_time
        )
        self._dry_run = PreemptionDryRunState() if preempt else None
        unit.placements = []
        unit.attempt_count += 1

    def __enter__(self) -> GangPlacementAttempt:
        self._cluster.dry_run = self._dry_run
        return self

    def __exit__(self, *_: object) -> None:
        self._cluster.dry_run = None
        self._placing.undo()
        self._removals.restore()
        self._unit.placements = []

    def keep(self) -> list[Placement]:
        assert not self.took_victims
        self._placing.keep()
        return self._unit.placements

    def run(self, members: list[QueuedPodInfo]) -> Steps[bool]:
        """Whether enough fit. Raises AttemptError."""
        while members:
            failed: list[QueuedPodInfo] = []
            failed_shapes: set[Hashable] = set()
            for entry in members:
                if entry.state is not State.PLANNING:
                    continue
                if failed_shapes and self._get_equivalence_key(entry) in failed_shapes:
                    failed.append(entry)
                    continue
                if not (yield from self._place(entry)):
                    failed_shapes.add(self._get_equivalence_key(entry))
                    failed.append(entry)
                elif len(self._unit.placements) == self._gang.needed:
                    return True
                if not self._budget.has_time():
                    yield from self._restore_victims_at_yields(_pause())
            if len(failed) == len(members):
                break
            # One that needs another member beside it may fit now.
            members = failed
            self._search.reset()
        return False

    def recheck_placements(self) -> Steps[bool]:
        """Return whether every placed member still fits on its node without the victims."""
        count = len(self._unit.placements)
        fingerprints: dict[Placement, object] = {}
        for placement in self._unit.placements:
            if not self._placements.is_assumed(placement) or not self._recheck(placement):
                return False
            if self._removals.is_retaining:
                fingerprints[placement] = self._get_fingerprint(placement)
                if not self._budget.has_time():
                    yield from self._restore_victims_at_yields(_pause())
        # The last step covers the nodes and members that changed during those pauses.
        return len(self._unit.placements) == count and all(
            self._recheck(each) for each, old in fingerprints.items() if self._get_fingerprint(each) != old
        )

    def _recheck(self, placement: Placement) -> bool:
        self._removals.clear_only((placement.node,))
        return self._placements.recheck(placement) is None

    def _get_fingerprint(self, placement: Placement) -> object:
        chosen = self._removals.chosen
        pods = {pod.uid: pod for pod in self._cluster.pods_on(placement.node) if pod.uid not in chosen}
        return placement.entry.pod, self._cluster.node(placement.node), pods

    def _place(self, entry: QueuedPodInfo) -> Steps[bool]:
        decision = yield from self._decide(entry)
        if entry.state is not State.PLANNING:
            return False
        preemption = decision.preemption
        node = preemption.node if preemption else decision.node
        if node is None:
            assert decision.failure is not None
            self.failures.append(decision.failure)
            return False
        if self._dry_run is not None:
            self._dry_run.victims = {victim.uid for victim in preemption.victims} if preemption else set()
        placement = self._placements.take(entry, node, decision, in_gang=True)
        if isinstance(placement, SchedulingFailure):
            self.failures.append(placement)
            return False
        if self._dry_run is not None and self._dry_run.was_needed and not preemption:
            # With no victim of this attempt to account for them, the devices are those of earlier victims.
            self.awaits_victims |= not self.took_victims
            self.took_victims = True
        self.deferred_for = self.deferred_for or decision.deferred_for
        if preemption is not None:
            self.preemptions.append((entry, preemption))
            self._add_victims(preemption.victims)
        # The placement holds the capacity now, and the nomination would count it twice.
        placement.nominated_before = self._cluster.nominated_node(entry.pod.uid)
        self._cluster.nominate(entry.pod, "")
        self._placing.on_undo(partial(self._forget_placement, placement))
        self._unit.placements.append(placement)
        return True

    def _decide(self, entry: QueuedPodInfo) -> Steps[Decision]:
        """A member whose victims are leaving is judged as if they had left, so that it evicts no more."""
        area = self._area_of(entry)
        subject = Confined(entry, area) if area else entry
        node = self._cluster.nominated_node(entry.pod.uid)
        may_search = not self._get_required_victim_gang()
        while True:
            if may_search and not node and self._removals.is_retaining:
                if found := (yield from self._restore_victims_at_yields(self._search.decide(subject))):
                    return found
                may_search = False
            self._removals.clear_only((node,))
            steps = self._cycle.decide(subject, preempt=self._preempt, rule=self._build_rule(entry.pod))
            decision = yield from self._restore_victims_at_yields(steps)
            notes = decision.failure.notes if decision.failure else ()
            if awaited := next((note.awaited for note in notes if note.awaited), ()):
                self.awaits_victims = True
                self._add_victims(awaited)
            elif decision.node is None and may_search and self._removals.is_retaining:
                # The nomination is of no use, and the cycle has skipped the nodes with retained victims.
                node = ""
            else:
                return decision

    def _build_rule(self, pod: PodInfo) -> VictimRule:
        rule = get_victim_rule(pod, self._cluster, self._gang.key)
        return replace(rule, chosen=self._removals.chosen, only=self._get_required_victim_gang())

    def _get_required_victim_gang(self) -> str:
        """Return `first_victim` until all its members have been chosen, and then ""."""
        if not (key := self._first_victim):
            return ""
        retained = self._removals.chosen.get_retained_members(hash(key))
        return key if self._cluster.counts.of(Members(key)).total > len(retained) else ""

    def _add_victims(self, victims: tuple[PodInfo, ...]) -> None:
        self.took_victims |= bool(victims)
        self._removals.add(victims)

    def _forget_placement(self, placement: Placement) -> None:
        if self._placements.is_assumed(placement):
            self._placements.forget(placement)
            self._cluster.nominate(placement.entry.pod, placement.nominated_before)

    def _restore_victims_at_yields[T](self, steps: Steps[T]) -> Steps[T]:
        """Put the victims back before each yield, so that watch events find them in the cache."""
        answer = None
        while True:
            try:
                question = steps.send(answer)
            except StopIteration as stop:
                result: T = stop.value
                return result
            self._removals.restore()
            self._cluster.dry_run = None
            ended_count = self._placements.ended_gang_placement_count
            answer = yield question
            self._cluster.dry_run = self._dry_run
            self._removals.remove_again()
            self._search.note_pause()
            if self._placements.ended_gang_placement_count != ended_count:
                self._unit.placements = list(filter(self._placements.is_assumed, self._unit.placements))
            self._budget.resumed()

    def _get_equivalence_key(self, entry: QueuedPodInfo) -> Hashable:
        """Members of one shape fail alike, so after the first the others need no cycle in this round."""
        pod = entry.pod
        if entry.profile.reads_names:
            return pod.uid
        return entry.profile, pod.needs, self._cluster.nominated_node(pod.uid)


def _pause() -> Steps[None]:
    yield None
