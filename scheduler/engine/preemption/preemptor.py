"""Carries out a plan that needs victims gone: it holds the capacity, and has them evicted."""

import dataclasses

from scheduler.cache.cluster import Cluster
from scheduler.engine.binding.committer import BindingCommitter
from scheduler.engine.binding.placements import Placements
from scheduler.engine.contention.eviction_gate import EvictionGate
from scheduler.engine.effects import EvictVictims
from scheduler.engine.evictions import EvictionTracker
from scheduler.engine.failures import FailureHandler
from scheduler.engine.queue.queued_pod import QueuedPodInfo
from scheduler.engine.queue.states import State
from scheduler.engine.reservations.table import ReservationTable
from scheduler.engine.unit import Evictions
from scheduler.framework.failure import NoRemedy
from scheduler.framework.nominated_pods import get_blocking_nominees
from scheduler.framework.preemption import Preemption
from scheduler.framework.quota import get_teams
from scheduler.model.pod import PodInfo

_FREE_RECLAIMS = 2
_PAUSE_SECONDS = 300, 24 * 3600
_PAUSED = NoRemedy("it has reclaimed room more than once in vain, so it pauses.", about_preemption=True)
_PAUSED_FOR_OTHER_SCHEDULER = NoRemedy(
    "another scheduler's pods that tolerate every taint have taken the freed capacity, so it pauses.",
    about_preemption=True,
)
_PREEMPTED = "preempted by a pod in another namespace while it waited"


class Preemptor:
    def __init__(
        self,
        cluster: Cluster,
        placements: Placements,
        reservations: ReservationTable,
        failures: FailureHandler,
        bindings: BindingCommitter,
        evictions: EvictionTracker,
        gate: EvictionGate,
    ) -> None:
        self._cluster = cluster
        self._placements = placements
        self._reservations = reservations
        self._failures = failures
        self._bindings = bindings
        self._evictions = evictions
        self._gate = gate

    def preempt(self, members: list[QueuedPodInfo], plan: Evictions, now: float, *, seen: int) -> None:
        nodes, victims = set(plan.nodes.values()), [v for _, each in plan.preemptions for v in each.victims]
        is_reclaim = any(each.reclaimed for _, each in plan.preemptions)
        may_repeat = is_reclaim or (bool(victims) and self._gate.may_lose_nodes(nodes, victims))
        if may_repeat and not _may_reclaim(members, now):
            note = _PAUSED if is_reclaim else _PAUSED_FOR_OTHER_SCHEDULER
            paused = dataclasses.replace(plan.failure, notes=(note,), keep_nomination=False)
            self._failures.refuse(members, paused, now, seen=seen)
            return
        for entry in members:
            entry.preemption_node = plan.nodes.get(entry, "")
            self._reservations.nominate(entry.pod, entry.preemption_node)
        self._failures.refuse(
            members, dataclasses.replace(plan.failure, keep_nomination=True), now, seen=seen
        )
        cluster, own = self._cluster, {entry.pod.uid for entry in members}
        whole = {key for _, preemption in plan.preemptions for key in preemption.whole}
        evictions: list[EvictVictims] = []
        for entry, preemption in plan.preemptions:
            self._revoke_displaced_nominees(entry.pod, preemption.node, own, now)
            evictions += self._evict(entry.pod, preemption, whole, now)
        self._gate.submit(members, nodes, evictions, now)
        borrowers = {namespace for _, each in plan.preemptions for namespace in each.reclaimed}
        if borrowers and (teams := get_teams(cluster)) is not None:
            teams.reclaimed((entry.pod for entry in members), borrowers)

    def _revoke_displaced_nominees(self, pod: PodInfo, node: str, own: set[str], now: float) -> None:
        """The plan left capacity on `node` only for the UIDs in `own` and the nominees that block `pod`."""
        cluster = self._cluster
        others = [each for each in cluster.nominees_on(node) if each.uid not in own]
        blocking = get_blocking_nominees(pod, cluster) if others else None
        kept = {each.uid for each in blocking.on_row(cluster.row_of(node))} if blocking else set()
        for nominee in others:
            if nominee.uid not in kept and nominee.placeholder is None:
                self._reservations.revoke_nomination(nominee, now)

    def _evict(self, pod: PodInfo, preemption: Preemption, whole: set[str], now: float) -> list[EvictVictims]:
        """A gang that goes whole goes in one effect, with the members that were picked singly before."""
        cluster, reclaimed, victims = self._cluster, preemption.reclaimed, []
        singles = (
            each
            for each in preemption.victims
            if each.terminating or not (each.gang and each.gang.key in whole)
        )
        members = (member for key in sorted(preemption.whole) for member in cluster.members_of(key))
        chosen = [
            *(each for each in singles if each.uid not in cluster.evicting),
            *(each for each in members if each.priority < pod.priority or each.namespace in reclaimed),
        ]
        for victim in sorted(chosen, key=lambda victim: -victim.priority):
            placement = self._placements.by_uid.get(victim.uid)
            if placement is not None and placement.entry.state is not State.BINDING:
                # It has not been bound, so it only loses its place.
                if victim.namespace == pod.namespace:
                    self._bindings.abort_placement(
                        placement, f"preempted by pod {pod.key} while it waited", now
                    )
                else:
                    self._bindings.abort_placement(
                        placement, _PREEMPTED, now, redacted_names=(f"Pod {pod.key}",)
                    )
            elif victim.uid in cluster.pods:
                self._evictions.mark_victim(victim.uid)
                if victim.uid not in preemption.leaving:
                    victims.append(victim)
        node, by_eviction, whole_gangs = preemption.node, preemption.by_eviction, preemption.whole
        return (
            [EvictVictims(pod, node, tuple(victims), by_eviction, whole_gangs, reclaimed)] if victims else []
        )


def _may_reclaim(members: list[QueuedPodInfo], now: float) -> bool:
    """If so, it is counted. A unit that can never be bound would otherwise evict other teams without end."""
    if any(now < entry.may_reclaim_at for entry in members):
        return False
    count, (first, longest) = 1 + max(entry.reclaims for entry in members), _PAUSE_SECONDS
    for entry in members:
        entry.reclaims = count
        if count >= _FREE_RECLAIMS:
            entry.may_reclaim_at = now + min(first << min(count - _FREE_RECLAIMS, 16), longest)
    return True
