"""Decides which nodes need a fence: those with capacity reserved, and those that deferred pods wait for."""

import heapq
import math
from collections.abc import Iterable, Iterator
from itertools import islice
from random import Random

import numpy as np

from scheduler.cache.arrays import Floats, Mask
from scheduler.cache.cluster import Cluster
from scheduler.engine.contention.contested import ContestedNodes
from scheduler.engine.contention.fences import FenceTable
from scheduler.engine.queue.deferred import DeferredGroup
from scheduler.engine.queue.scheduling_queue import SchedulingQueue
from scheduler.engine.queue.states import State
from scheduler.framework.interface import PluginError
from scheduler.framework.result_cache import PluginResultCache

# Longer than a refused pod counts on a node that has gained capacity, so that one gain causes no fence.
FENCE_AFTER_SECONDS = 1.2
# A burst of another scheduler's pods would take all the capacity in that time.
_FENCE_AFTER_SECONDS_IN_BURST = 0.1
_MIN_BURST_ARRIVALS = 8
# A Binding that the watch has not shown by then may be in doubt.
_UNCONFIRMED_SECONDS = 3
_MAX_GROUPS_PER_SWEEP = 8
_MAX_ATTEMPTED_NODES = 64


class FencePolicy:
    def __init__(
        self,
        cluster: Cluster,
        queue: SchedulingQueue,
        fences: FenceTable,
        contested: ContestedNodes,
        result_cache: PluginResultCache,
    ) -> None:
        self._cluster = cluster
        self._queue = queue
        self._fences = fences
        self._contested = contested
        self._result_cache = result_cache
        self._random = Random(0)

    def find_reserved_nodes(self, now: float) -> Iterator[str]:
        """Yield the contested nodes on which we hold capacity that other schedulers cannot see."""
        cluster, entries = self._cluster, self._queue.entries
        # By cluster row: the highest priority of a placeholder pod, or infinity, which yields to no pod.
        priorities: dict[int, float] = {}
        for pod, row in zip(cluster.nominees.pods, cluster.nominees.rows.tolist(), strict=True):
            if pod.uid in entries or pod.placeholder is not None:
                priority = pod.priority if pod.placeholder is not None else math.inf
                priorities[row] = max(priorities.get(row, -math.inf), priority)
        for uid in cluster.assumed:
            entry, row = entries.get(uid), cluster.row_of(cluster.pods[uid].node_name)
            if entry is None or row < 0:
                continue
            # A gang's attempt withdraws its members' nominations while it runs.
            keeps_fence = entry.state is State.PLANNING and self._is_fenced(row)
            if keeps_fence or (
                entry.state is State.BINDING and now - entry.attempt_at > _UNCONFIRMED_SECONDS
            ):
                priorities[row] = math.inf
        if not priorities:
            return
        contested, outranked = self._contested.find_contested(now), dict[float, Mask]()
        for row, priority in priorities.items():
            if priority == math.inf:
                is_needed = bool(contested[row]) or self._is_fenced(row)
            else:
                if priority not in outranked:
                    outranked[priority] = self._contested.find_outranked(int(priority), now)
                is_needed = bool(contested[row] and not outranked[priority][row])
            if is_needed:
                yield cluster.nodes.infos[row].name

    def find_awaited_nodes(self, arrival_count: int, now: float) -> Iterator[str]:
        """Yield as few nodes as will hold the pods that have been deferred for too long.

        `arrival_count` is the number of other schedulers' pods in the present arrival window.
        """
        delay = _FENCE_AFTER_SECONDS_IN_BURST if arrival_count >= _MIN_BURST_ARRIVALS else FENCE_AFTER_SECONDS
        overdue = [group for group in self._queue.deferred.groups.values() if now - group.since >= delay]
        # By cluster row: the fraction of the free capacity that earlier groups have left.
        unclaimed = np.ones(len(self._cluster))
        # The groups take turns at a new choice, and keep their last one meanwhile.
        chosen = heapq.nsmallest(_MAX_GROUPS_PER_SWEEP, overdue, key=lambda group: group.chosen_at)
        for group in sorted(chosen, key=lambda group: (-group.first.pod.priority, group.since)):
            outranked = self._contested.find_outranked(group.first.pod.priority, now)
            group.fence_nodes, group.chosen_at = self._get_attempted_nodes(group, outranked), now
            if not group.is_gang:
                group.fence_nodes += self._choose_nodes(group, outranked, unclaimed)
            # The caller fences them before the next group chooses.
            yield from group.fence_nodes
        for group in overdue:
            yield from group.fence_nodes if group.chosen_at < now else ()

    def _get_attempted_nodes(self, group: DeferredGroup, outranked: Mask) -> list[str]:
        """Only an attempt can tell which nodes a gang needs, an extender allows, or a pod's volumes reach."""
        if group.is_gang:
            nodes = list(group.deferral.nodes)
        elif group.first.profile.extenders or group.first.pod.volumes:
            entries = islice(group.entries, _MAX_ATTEMPTED_NODES)
            nodes = [node for entry in entries for node in self._queue.deferred.get_deferral(entry).nodes]
        else:
            return []
        rows = [row for row in map(self._cluster.row_of, nodes) if row >= 0]
        return [] if outranked[rows].any() else nodes

    def _choose_nodes(self, group: DeferredGroup, outranked: Mask, unclaimed: Floats) -> list[str]:
        cluster, entry = self._cluster, group.first
        try:
            attempt = entry.profile.attempt(entry.pod, cluster, self._random)
            feasible = attempt.feasible(self._result_cache)
            capacity = np.floor(attempt.places(feasible, at_most=False)).clip(1)
        except PluginError:
            # The pod's own attempts report it.
            return []
        numbers = feasible.numbers
        left = np.floor(capacity * unclaimed[numbers] + 1e-9)
        left[outranked[numbers] | self._mark_rows(self._fences.foreign)[numbers]] = 0
        # Nodes that are fenced already come first, and then those that take the most pods.
        is_fenced = self._mark_rows(self._fences.fences)[numbers]
        order = np.lexsort((-left, ~is_fenced))
        order = order[left[order] > 0]
        # The other half stays open to other schedulers. Full nodes drop out, so a later sweep takes more.
        new_count = max((feasible.size + 1) // 2 - int(is_fenced.sum()), 0)
        order = order[: int(is_fenced[order].sum()) + new_count]
        before = left[order].cumsum() - left[order]
        pod_counts = (len(group.entries) - before).clip(0, left[order])
        unclaimed[numbers[order]] -= pod_counts / capacity[order]
        return [cluster.nodes.infos[row].name for row in numbers[order[pod_counts > 0]].tolist()]

    def _is_fenced(self, row: int) -> bool:
        return self._cluster.nodes.infos[row].name in self._fences.fences

    def _mark_rows(self, names: Iterable[str]) -> Mask:
        # The last item takes the names of nodes that do not exist.
        rows = np.zeros(len(self._cluster) + 1, np.bool_)
        rows[list(map(self._cluster.row_of, names))] = True
        return rows[:-1]
