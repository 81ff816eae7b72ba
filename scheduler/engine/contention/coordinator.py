"""Passes the cluster's changes to the parts of this package, and runs them at each tick."""

import math
from collections.abc import Iterable, Mapping

from scheduler.cache.cluster import Cluster
from scheduler.engine.contention.contested import ContestedNodes
from scheduler.engine.contention.eviction_gate import EvictionGate
from scheduler.engine.contention.fair_share import FairShare
from scheduler.engine.contention.fence_policy import FencePolicy
from scheduler.engine.contention.fences import FenceTable
from scheduler.engine.contention.foreign_pods import ForeignPodTracker
from scheduler.engine.contention.headroom import Headroom
from scheduler.engine.contention.shapes import NodeMatcher
from scheduler.engine.effects import Effect, EvictVictims, ReportFailure
from scheduler.engine.queue.scheduling_queue import SchedulingQueue
from scheduler.framework.interface import NodeLocator
from scheduler.framework.profile import Profile
from scheduler.framework.result_cache import PluginResultCache
from scheduler.model.changes import Change, Changes
from scheduler.model.kind import Object
from scheduler.model.node import NodeInfo
from scheduler.model.pod import PodInfo

_SWEEP_SECONDS = 0.2
# Most deferrals end sooner, and are not worth two writes.
_REPORT_AFTER_SECONDS = 0.3
_GAINS = Change.NODE_ADD | Change.NODE_LABELS | Change.NODE_TAINTS | Change.NODE_ALLOCATABLE


class ContentionCoordinator:
    """With an empty `fence_owner` it ignores other schedulers, as the offline commands do."""

    def __init__(
        self,
        cluster: Cluster,
        queue: SchedulingQueue,
        result_cache: PluginResultCache,
        fence_owner: str,
        effects: list[Effect],
    ) -> None:
        self._is_enabled = bool(fence_owner)
        self._cluster = cluster
        self._queue = queue
        self._effects = effects
        self._profiles: Mapping[str, Profile] = {}
        tracker = self._tracker = ForeignPodTracker(cluster)
        matcher = NodeMatcher(cluster)
        contested = ContestedNodes(cluster, tracker, matcher)
        fences = self.fences = FenceTable(cluster, tracker, fence_owner, effects)
        self.headroom = Headroom(cluster, tracker, fences, matcher)
        self.eviction_gate = EvictionGate(cluster, fences, contested, effects, is_enabled=self._is_enabled)
        self._policy = FencePolicy(cluster, queue, fences, contested, result_cache)
        self._fair_share = FairShare(cluster, queue.unschedulable_pods, tracker, contested, matcher)
        self._swept_at = -math.inf

    def set_profiles(self, profiles: Mapping[str, Profile], unclaimed: Iterable[PodInfo], now: float) -> None:
        tracker = self._tracker
        self._profiles = self.eviction_gate.own_names = profiles
        tracker.supplier = next(filter(None, (profile.supplier for profile in profiles.values())), None)
        plugins = (step.plugin for profile in profiles.values() for step in profile.filters)
        tracker.locators = tuple(
            {type(each): each for each in plugins if isinstance(each, NodeLocator)}.values()
        )
        for pod in tracker.get_tracked_pods():
            if pod.scheduler_name in profiles:
                tracker.remove_pod(pod.uid, now)
        for pod in unclaimed:
            self.update_unclaimed_pod(pod, now)

    def update_unclaimed_pod(self, pod: PodInfo, now: float) -> None:
        if self._is_enabled and pod.scheduler_name not in self._profiles:
            self._tracker.update_pod(pod, now)

    def remove_unclaimed_pod(self, pod: PodInfo, node: str, now: float) -> None:
        """It has been bound to `node`, or deleted if that is empty."""
        self._tracker.remove_pod(pod.uid, now, pod if node else None)

    def record_own_binding(self, node: str, now: float) -> None:
        self._fair_share.record_own_binding(node, now)

    def record_new_pod(self, pod: PodInfo, now: float) -> None:
        if self._tracker.awaited_terms:
            self._tracker.record_new_pod(pod, now)

    def record_gain(self, node: str, now: float) -> None:
        self._tracker.record_gain(node, now)

    def update_object(self, old: Object | None, new: Object | None, changes: Changes, now: float) -> None:
        if not self._is_enabled:
            return
        tracker = self._tracker
        if isinstance(node := new or old, NodeInfo):
            before, after = (each.fence_owner if isinstance(each, NodeInfo) else "" for each in (old, new))
            if before != after:
                self.fences.update_node(node.name, after, now)
            if changes & _GAINS or (before and not after):
                tracker.record_gain(node.name, now)
        elif changes and tracker.supplier is not None and tracker.supplier.frees_devices(old, new):
            tracker.record_device_gain(now)

    def tick(self, now: float, gated_nodes: Iterable[str]) -> list[tuple[EvictVictims, str]]:
        """Return the cancelled evictions. `gated_nodes` are those where assumed pods wait for headroom."""
        if not self._is_enabled:
            return []
        tracker, fences, deferred = self._tracker, self.fences, self._queue.deferred
        tracker.tick(now)
        self.headroom.now = now
        if now - self._swept_at >= _SWEEP_SECONDS:
            self._swept_at = now
            if tracker.schedulers or tracker.recent_shapes or fences.fences:
                fences.request(self._policy.find_reserved_nodes(now), now)
                fences.request(self._policy.find_awaited_nodes(len(tracker.arrival_times), now), now)
                fences.request(self._fair_share.get_needed_nodes(now), now)
        fences.request(gated_nodes, now)
        cancelled = list(self.eviction_gate.tick(now))
        fences.tick(now)
        if deferred.groups:
            self._queue.notice(Change.HEADROOM)
        for entry, failure in deferred.take_unreported(now - _REPORT_AFTER_SECONDS):
            node = self._cluster.nominated_node(entry.pod.uid)
            entry.report_nomination(node)
            self._effects.append(ReportFailure(entry.pod, failure, node, now))
        return cancelled
