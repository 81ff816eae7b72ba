"""The one way back to the queue after an attempt that did not bind."""

from collections.abc import Hashable, Sequence

from scheduler.cache.cluster import Cluster
from scheduler.engine.effects import Effect, ReportFailure
from scheduler.engine.queue.enqueuer import PodEnqueuer
from scheduler.engine.queue.queued_pod import QueuedPodInfo
from scheduler.engine.queue.quota_evaluator import capped
from scheduler.engine.reservations.degraded_gangs import DegradedGangTracker
from scheduler.engine.reservations.table import ReservationTable
from scheduler.framework.failure import SchedulingFailure
from scheduler.framework.nominated_pods import RESERVATION_PLUGIN
from scheduler.framework.quota import get_teams
from scheduler.model.changes import Change

# A preemptor that can never be bound releases the freed capacity after this many consecutive errors.
_MAX_ERRORS_WITH_NOMINATION = 3


class FailureHandler:
    def __init__(
        self,
        cluster: Cluster,
        enqueuer: PodEnqueuer,
        reservations: ReservationTable,
        degraded_gangs: DegradedGangTracker,
        effects: list[Effect],
    ) -> None:
        self._cluster = cluster
        self._enqueuer = enqueuer
        self._reservations = reservations
        self._degraded_gangs = degraded_gangs
        self._effects = effects

    def refuse(
        self,
        entries: Sequence[QueuedPodInfo],
        failure: SchedulingFailure,
        now: float,
        *,
        seen: int | None = None,
    ) -> None:
        """The pods must not be assumed. `seen` is the change log's count at the start of a long attempt."""
        cluster, queue = self._cluster, self._enqueuer.queue
        wakes_on = failure.wakes_on
        if entries and wakes_on and (teams := get_teams(cluster)) is not None:
            failure = self._apply_quota_violation(entries[0], failure)
            wakes_on = failure.wakes_on | teams.wakes_on(entries[0].pod)
            if RESERVATION_PLUGIN in failure.plugins:
                # The holder's turn can fall behind this pod's as its team grows.
                wakes_on |= Change.POD_ADD
        if seen is not None and not queue.changes.since(seen) & wakes_on:
            seen = None
        # All holds first, or releasing one member's capacity would wake the members before it.
        for entry in entries:
            node = cluster.nominated_node(entry.pod.uid)
            if not failure.keep_nomination or cluster.node(node) is None:
                if not (failure.error and self._keeps_preemption_node(entry)):
                    entry.preemption_node = ""
                self._reservations.nominate(entry.pod, entry.preemption_node)
                if node and entry.is_in_partial_gang(cluster):
                    # The obstacle may pass, and on a full cluster the gang would find no other capacity.
                    self._degraded_gangs.handle_nomination_loss(entry.pod, node, now)
        for entry in entries:
            node = cluster.nominated_node(entry.pod.uid)
            # A deferral is reported only if it lasts.
            if failure.deferral is None:
                entry.report_nomination(node)
                self._effects.append(ReportFailure(entry.pod, failure, node, entry.attempt_at))
            if entry.pod.devices is not None and entry.profile.supplier is not None and not node:
                entry.profile.supplier.refused(entry.pod, failure, cluster)
            if failure.error or failure.unfinished:
                queue.fail(entry, now)
            else:
                count = queue.changes.count if seen is None else seen
                key = _get_equivalence_key(entry, failure, node), wakes_on
                queue.reject(entry, failure, wakes_on, now, seen=count, key=key)
            self._enqueuer.follow_profile(entry, now)

    def _keeps_preemption_node(self, entry: QueuedPodInfo) -> bool:
        """A pod that lost its nomination to a transient error would evict a second set of victims."""
        cluster = self._cluster
        if entry.gang or cluster.node(entry.preemption_node) is None:
            return False
        pods = cluster.pods_on(entry.preemption_node)
        awaits_victims = any(pod.uid in cluster.evicting and pod.uid not in cluster.overdue for pod in pods)
        return awaits_victims or entry.errors < _MAX_ERRORS_WITH_NOMINATION

    def _apply_quota_violation(self, entry: QueuedPodInfo, failure: SchedulingFailure) -> SchedulingFailure:
        """Whatever else a unit lacks, more nodes are of no use while its team is at its cap."""
        if (
            failure.error
            or failure.over_quota
            or (cap := self._enqueuer.queue.quota_evaluator.cap(entry)) is None
        ):
            return failure
        gang = entry.pod.gang.title if entry.pod.gang and entry.failed_as_gang(failure) else ""
        return capped(entry, cap, gang, failure)


def _get_equivalence_key(entry: QueuedPodInfo, failure: SchedulingFailure, nominated_node: str) -> Hashable:
    """Equal for pods of which, if a change cannot help one, it cannot help the others."""
    pod = entry.pod
    if entry.failed_as_gang(failure):
        # Before its attempt, a gang is judged by what the member that asks may preempt, and by its owner.
        asker = None if failure.gang else (pod.priority, pod.may_preempt, pod.controller_uid)
        return entry.gang, asker, failure.wakes_on
    if nominated_node or entry.has_own_reservation or entry.reclaims or entry.profile.reads_names:
        return entry
    reasons = failure.reasons if isinstance(failure.reasons, str) else frozenset(failure.reasons)
    return entry.profile, pod.needs, reasons, failure.wakes_on
