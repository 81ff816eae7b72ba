"""Holds each namespace to its ElasticQuota. The engine asks its index about turns and victims."""

from collections.abc import Iterator
from typing import NamedTuple, override

import numpy as np

from scheduler.cache.cluster import Cluster
from scheduler.cache.rows import Rows
from scheduler.framework.interface import SKIP, Reject, Rejection, Skip
from scheduler.framework.quota import QuotaRequest, Sharing
from scheduler.framework.spec import Spec
from scheduler.model.changes import Change
from scheduler.model.pod import PodInfo
from scheduler.plugins.quota.tracker import Excess, QuotaTracker


class _OverMax(NamedTuple):
    namespace: str
    excesses: list[Excess]


class CapacityScheduling(Sharing):
    spec = Spec(
        "CapacityScheduling",
        wakes_on=Change.QUOTA | Change.POD_DELETE,
        idle_at=("postFilter",),
        ignores_args=True,
    )

    @override
    def teams(self, cluster: Cluster) -> QuotaTracker:
        return cluster.get_index(QuotaTracker)

    @override
    def pre_filter(self, pod: PodInfo, cluster: Cluster) -> _OverMax | Skip:
        excesses = self.teams(cluster).excesses(QuotaRequest((pod,)))
        return _OverMax(pod.namespace, excesses) if excesses else SKIP

    @override
    def filter(self, state: _OverMax, rows: Rows) -> Iterator[Rejection]:
        """It rejects every node, unless a what-if removes enough of the team's own pods from it."""
        cluster, quotas = rows.cluster, self.teams(rows.cluster)
        # Where preemption is being planned, the pods that are leaving count as gone.
        is_supposed = rows.is_removing or cluster.dry_run is not None
        if (lost := rows.lost()) is not None:
            leaving = lost.table.slots_of(quotas.usage.leaving())
            is_own = lost.table.namespaces[lost.slots] == hash(state.namespace)
            lost = lost.subset(is_own & ~np.isin(lost.slots, leaving))
        for excess in state.excesses:
            freed = np.full(rows.size, float(excess.leaving if is_supposed else 0))
            if lost is not None:
                amounts = quotas.usage.amounts(lost, quotas.book.names(excess.resource), in_parts=False)
                freed += rows.take(lost.by_row(amounts, cluster))
            yield Rejection(freed < excess.amount, excess.message, resolvable=True)

    @override
    def reserve(self, pod: PodInfo, node: str, cluster: Cluster) -> Reject | None:
        if not (excesses := self.teams(cluster).excesses(QuotaRequest((pod,)))):
            return None
        if cluster.dry_run is None:
            return Reject(excesses[0].message)
        cluster.dry_run.was_needed = True
        return None

    @override
    def unreserve(self, pod: PodInfo, node: str, cluster: Cluster) -> None:
        """The index follows the cache."""
