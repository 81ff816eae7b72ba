"""Gives our waiting pods their share of the capacity that is freed on a full cluster.

Another scheduler binds a waiting pod within milliseconds of a node gaining capacity, and we yield to it, so
a fence that is set afterwards is always too late. Once it has taken such capacity twice, half of the
contested nodes are fenced in advance. Each later loss adds a node and each win removes one, until the shares
are even. The fences stay only while both sides wait and capacity keeps being freed.
"""

import heapq
import math
import zlib
from collections import OrderedDict
from itertools import islice
from random import Random

import numpy as np

from scheduler.cache.cluster import Cluster
from scheduler.cache.rows import Rows
from scheduler.cache.transaction import Transaction
from scheduler.engine.contention.contested import ContestedNodes
from scheduler.engine.contention.foreign_pods import ForeignPodTracker
from scheduler.engine.contention.headroom import get_own_shape
from scheduler.engine.contention.shapes import NodeMatcher, get_allocatable
from scheduler.engine.queue.queued_pod import QueuedPodInfo
from scheduler.engine.queue.unschedulable import UnschedulablePods
from scheduler.framework.interface import PluginError
from scheduler.model.changes import Change
from scheduler.model.pod import PodInfo

MAX_STANDING_FENCES = 256
_LOSSES_BEFORE_FENCING = 2
_MAX_DEFICIT = 8
# The fences stay for this many times the interval at which capacity was last freed, within these bounds.
_IDLE_INTERVALS = 5
_MIN_IDLE_SECONDS, _MAX_IDLE_SECONDS = 5, 3600
_MAX_SAMPLED_COHORTS = 256
_MAX_CONTENDERS = 4


class FairShare:
    def __init__(
        self,
        cluster: Cluster,
        unschedulable_pods: UnschedulablePods,
        tracker: ForeignPodTracker,
        contested: ContestedNodes,
        matcher: NodeMatcher,
    ) -> None:
        # The names of the nodes to fence, the one on which capacity was least recently freed first.
        self.nodes: OrderedDict[str, None] = OrderedDict()
        self._cluster = cluster
        self._unschedulable_pods = unschedulable_pods
        self._tracker = tracker
        self._contested = contested
        self._matcher = matcher
        self._random = Random(0)
        # How many more contested pods other schedulers have bound than we have.
        self._deficit = 0
        self._max_count = 0
        self._freed_at = -math.inf
        self._interval = 0.0

    def record_own_binding(self, node: str, now: float) -> None:
        if node in self.nodes:
            self.nodes.move_to_end(node)
            self._record_outcome(-1, now)
            if self._deficit < 0:
                del self.nodes[node]

    def get_needed_nodes(self, now: float) -> list[str]:
        bindings = self._tracker.recent_bindings
        contenders = self._sample_contenders() if bindings or self.nodes else []
        while bindings:
            bound = bindings.popleft()
            if loser := next((each for each in contenders if self._has_displaced(bound, each)), None):
                self._record_outcome(1, now)
                self._add_node(bound.node_name, loser, now)
        idle_seconds = min(max(_IDLE_INTERVALS * self._interval, _MIN_IDLE_SECONDS), _MAX_IDLE_SECONDS)
        if now - self._freed_at > idle_seconds:
            self.nodes.clear()
        if not (self.nodes and contenders):
            return []
        # A fence must not keep capacity idle, or a pod of higher priority waiting.
        rows = self._contested.find_contested(now) & ~self._contested.find_usable_by_refused()
        rows &= ~self._contested.find_outranked(contenders[0].pod.priority, now)
        return [name for name in self.nodes if (row := self._cluster.row_of(name)) >= 0 and rows[row]]

    def _record_outcome(self, change: int, now: float) -> None:
        self._deficit = min(max(self._deficit + change, -_MAX_DEFICIT), _MAX_DEFICIT)
        if self._freed_at > -math.inf:
            self._interval = (self._interval + min(now - self._freed_at, _MAX_IDLE_SECONDS)) / 2
        self._freed_at = now

    def _add_node(self, name: str, loser: QueuedPodInfo, now: float) -> None:
        """Capacity tends to be freed on the same nodes again, so the node that was lost is added."""
        if self.nodes:
            if self._deficit > 0:
                self.nodes[name] = None
                if len(self.nodes) > self._max_count:
                    self.nodes.popitem(last=False)
        elif self._deficit >= _LOSSES_BEFORE_FENCING:
            shape = get_own_shape(loser.profile.as_seen(loser.pod, self._cluster))
            copies = self._matcher.count_copies(shape, get_allocatable(self._cluster))
            if copies is not None:
                rows = np.flatnonzero((copies > 0) & self._contested.find_contested(now))
                others = [node.name for node in Rows(self._cluster, rows).nodes() if node.name != name]
                self._max_count = min(max(3 * (len(others) + 1) // 4, 1), MAX_STANDING_FENCES)
                count = min(len(others) // 2, self._max_count - 1)
                # By a hash, since nodes that are alike tend to have adjacent names.
                chosen = heapq.nsmallest(count, others, key=lambda other: zlib.crc32(other.encode()))
                self.nodes = OrderedDict.fromkeys([*chosen, name])

    def _sample_contenders(self) -> list[QueuedPodInfo]:
        """Return a few of our pods that wait for capacity, the highest priority first."""
        by_size = {
            (
                equivalence_class.first.pod.priority,
                equivalence_class.first.pod.resources,
            ): equivalence_class.first
            for equivalence_class in islice(
                self._unschedulable_pods.equivalence_classes.values(), _MAX_SAMPLED_COHORTS
            )
            if (failure := equivalence_class.failure) is not None
            and failure.wakes_on & (Change.POD_DELETE | Change.HEADROOM)
            # A gang has capacity reserved for it instead.
            and not (failure.over_quota or equivalence_class.first.failed_as_gang(failure) or failure.gang)
        }
        sample = self._random.sample(list(by_size.values()), min(len(by_size), _MAX_CONTENDERS))
        return sorted(sample, key=lambda entry: -entry.pod.priority)

    def _has_displaced(self, bound: PodInfo, entry: QueuedPodInfo) -> bool:
        """Whether `bound` is all that keeps our pod, of at least its priority, off its node."""
        row = self._cluster.row_of(bound.node_name)
        if entry.pod.priority < bound.priority or row < 0 or self._fits(entry, row):
            return False
        with Transaction(self._cluster) as transaction:
            transaction.remove(bound)
            return self._fits(entry, row)

    def _fits(self, entry: QueuedPodInfo, row: int) -> bool:
        try:
            attempt = entry.profile.attempt(entry.pod, self._cluster, self._random)
            return not attempt.refused and bool(attempt.fits(Rows(self._cluster, np.array([row])))[0])
        except PluginError:
            # The pod's own attempts report it.
            return False
