"""Whether another attempt could change an equivalence class's verdict. A hint has no side effects.

It must never say no wrongly, which would lose a wake-up. Saying yes wrongly only costs an attempt.
"""

from collections import Counter
from collections.abc import Hashable
from random import Random

import numpy as np

from scheduler.cache.cluster import Cluster
from scheduler.cache.rows import Rows
from scheduler.engine.contention.headroom import Headroom
from scheduler.engine.queue.queued_pod import QueuedPodInfo
from scheduler.engine.queue.quota_evaluator import may_preempt_for
from scheduler.engine.queue.scheduling_queue import SchedulingQueue
from scheduler.engine.queue.states import State
from scheduler.engine.queue.unschedulable import EquivalenceClass
from scheduler.engine.topology.capacity import get_domain_numbers, sum_by
from scheduler.framework.failure import SchedulingFailure
from scheduler.framework.filtering import Attempt, Diagnosis
from scheduler.framework.interface import SKIP, Capacity, Gang, PluginError, Reject, warming
from scheduler.framework.nominated_pods import RESERVATION_PLUGIN
from scheduler.framework.preemption import Preemption
from scheduler.framework.quota import Tier, get_victim_rule
from scheduler.framework.result_cache import PluginResultCache
from scheduler.framework.spec import Scope
from scheduler.model.changes import NODE_LOCAL, Changes
from scheduler.model.pod import PodInfo

_MAX_SIZES = 8


class QueueingHints:
    def __init__(
        self, cluster: Cluster, queue: SchedulingQueue, result_cache: PluginResultCache, headroom: Headroom
    ) -> None:
        self._cluster = cluster
        self._queue = queue
        self._result_cache = result_cache
        self._headroom = headroom
        # Not the cycle's own, so that a seeded run gives the same result however often pods are reviewed.
        self._random = Random(0)

    def could_help(
        self, equivalence_class: EquivalenceClass, failure: SchedulingFailure, changes: Changes
    ) -> bool:
        """`changes` are all since the class's last verdict."""
        entry = equivalence_class.first
        if failure.deferral is not None:
            return bool(failure.gang) or self._could_end_deferral(entry, failure)
        if self._cluster.teams is not None:
            quota_evaluator = self._queue.quota_evaluator
            cap = quota_evaluator.cap(entry)
            if (cap is not None) != failure.over_quota:
                return True
            if cap is not None:
                has_lost_hope = self._cluster.nominated_node(entry.pod.uid) and not cap.is_passing
                return bool(has_lost_hope) or may_preempt_for(entry, cap)
            if quota_evaluator.turn(entry).tier is Tier.ENTITLED or RESERVATION_PLUGIN in failure.plugins:
                # Reclaim and reservations on one node depend on the pods of all other nodes.
                equivalence_class.basis = None
            elif not changes & failure.wakes_on:
                return False
        try:
            if entry.failed_as_gang(failure):
                return self._could_help_gang(entry, failure)
            return self._could_help_pod(equivalence_class, entry, failure, changes)
        except PluginError:
            # The attempt will report it.
            return True

    def is_behind_deferred_pods(self, entry: QueuedPodInfo, failure: SchedulingFailure) -> bool:
        """Whether the pod would only be deferred, for capacity that similar pods already wait for."""
        deferred_count = self._queue.deferred.count_similar(entry)
        if not deferred_count or failure.deferral is not None or entry.gang:
            return False
        try:
            attempt = entry.profile.attempt(entry.pod, self._cluster, self._random)
            feasible = attempt.feasible(self._result_cache)
            capacity = np.floor(attempt.places(feasible, at_most=False)).sum()
        except PluginError:
            return False
        return bool(
            0 < capacity <= deferred_count and self._headroom.find_blocked_rows(attempt.pod, feasible).all()
        )

    def _could_end_deferral(self, entry: QueuedPodInfo, failure: SchedulingFailure) -> bool:
        """Whether some feasible node has headroom, no node is feasible, or the message has changed."""
        assert failure.deferral is not None
        if self._headroom.build_refusal(failure.deferral).message != failure.message:
            return True
        try:
            attempt = entry.profile.attempt(entry.pod, self._cluster, self._random)
            feasible = attempt.feasible(self._result_cache)
        except PluginError:
            return True
        return not feasible.size or not self._headroom.find_blocked_rows(attempt.pod, feasible).all()

    def _could_help_pod(
        self,
        equivalence_class: EquivalenceClass,
        entry: QueuedPodInfo,
        failure: SchedulingFailure,
        changes: Changes,
    ) -> bool:
        cluster = self._cluster
        if failure.nodes is None or not len(cluster):
            return True
        # Users' PostFilter plugins may act when they are asked, so only an attempt asks them.
        if any(plugin.spec.reads_names for plugin in entry.profile.post_filters):
            return True
        attempt = entry.profile.attempt(entry.pod, cluster, self._random)
        if attempt.refused:
            return attempt.refused[1] != failure.reasons
        if isinstance(failure.reasons, str):
            return True
        # If every filter judges a node by itself and is prepared as last time, only changed nodes can differ.
        basis = None if any(step.spec.scope is Scope.CLUSTER for step, _ in attempt.steps) else attempt.steps
        rows = attempt.candidates()
        if (
            is_local := basis is not None
            and basis == equivalence_class.basis
            and not changes & failure.wakes_on & ~NODE_LOCAL
        ):
            rows = rows.subset(
                np.flatnonzero(rows.take(cluster.nodes.row_generation) > equivalence_class.generation)
            )
        elif attempt.feasible(self._result_cache).size:
            return True
        diagnosis = attempt.diagnose(rows)
        if diagnosis.unfinished:
            return True
        if diagnosis.count_rejected() < rows.size or not diagnosis.tally().keys() <= failure.reasons.keys():
            # A new reason is worth telling, and may wait for other changes than the old ones did.
            return True
        if node := cluster.nominated_node(entry.pod.uid):
            # Its victims may have gone, or its node may have stopped suiting it.
            row = cluster.row_of(node)
            if row < 0 or not is_local or cluster.nodes.row_generation[row] > equivalence_class.generation:
                return True
        elif self._could_preempt(entry, attempt, diagnosis, failure):
            return True
        equivalence_class.basis, equivalence_class.generation = basis, cluster.nodes.generation
        return False

    def _could_preempt(
        self, entry: QueuedPodInfo, attempt: Attempt, diagnosis: Diagnosis, failure: SchedulingFailure
    ) -> bool:
        profile, rule = entry.profile, get_victim_rule(entry.pod, self._cluster)
        if not rule.may_find_any(self._cluster) or not diagnosis.resolvable.any():
            return False
        if self._needs_warm_up(entry):
            return True
        for plugin in profile.post_filters:
            try:
                remedy = plugin.post_filter(attempt, diagnosis, rule)
            except Exception:
                return True
            if isinstance(remedy, Preemption) or remedy.unfinished or remedy.wakes_on & ~failure.wakes_on:
                return True
        return False

    def _could_help_gang(self, entry: QueuedPodInfo, failure: SchedulingFailure) -> bool:
        cluster, grouping = self._cluster, entry.profile.grouping
        assert grouping is not None
        gang = grouping.gang(entry.pod, cluster)
        if isinstance(gang, Reject):
            return False
        members = [each for each in self._queue.gangs[entry.gang] if each.state is not State.GATED]
        if gang is None or not failure.gang or any(each.profile is not entry.profile for each in members):
            return True
        if cluster.nominees.pods and any(cluster.nominated_node(each.pod.uid) for each in members):
            return True
        return self._has_capacity(entry, gang, [each.pod for each in members], failure)

    def _has_capacity(
        self, entry: QueuedPodInfo, gang: Gang, pods: list[PodInfo], failure: SchedulingFailure
    ) -> bool:
        """Count the places for members of each size, as if no other size took any, with all victims gone."""
        cluster = self._cluster
        sizes, examples = Counter(map(_size, pods)), {_size(pod): pod for pod in pods}
        if len(sizes) > _MAX_SIZES:
            return True
        rows, rule = (
            Rows(cluster),
            get_victim_rule(max(pods, key=lambda pod: pod.priority), cluster, gang.key),
        )
        if entry.profile.preempts and rule.may_find_any(cluster):
            if self._needs_warm_up(entry):
                return True
            rows = rows.without(rule.allowed(cluster))
        keys, grouping = {pod.gang.required if pod.gang else "" for pod in pods}, entry.profile.grouping
        level = grouping.level(*keys) if grouping and len(keys) == 1 and all(keys) else None
        domains = get_domain_numbers(level, cluster)
        for step in entry.profile.filters:
            if isinstance(plugin := step.plugin, Capacity) and step.run and step.name in failure.plugins:
                capacity_by_domain = np.zeros(int(domains.max(initial=0)) + 1, np.int64)
                for size, count in sizes.items():
                    state = plugin.pre_filter(entry.profile.as_seen(examples[size], cluster), cluster)
                    if state is SKIP or isinstance(state, Reject):
                        capacity_by_domain += count
                    else:
                        places = plugin.capacity(state, rows).clip(max=count).astype(np.int64)
                        capacity_by_domain += sum_by(domains, places, len(capacity_by_domain)).clip(max=count)
                if capacity_by_domain[1:].max(initial=0) < gang.needed:
                    return False
        return True

    def _needs_warm_up(self, entry: QueuedPodInfo) -> bool:
        """Whether preemption's caches need more than a moment to fill. Only an attempt can pause for that."""
        steps = warming(entry.profile.post_filter_warm_ups, "PostFilter", entry.pod, self._cluster)
        return any(True for _ in steps)


def _size(pod: PodInfo) -> Hashable:
    return pod.resources, pod.devices and tuple(ref.template or ref.claim for ref in pod.devices.claims)
