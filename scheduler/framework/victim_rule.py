"""Who may be whose victim. Teams that share a cluster have a rule of their own, derived from this one."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from scheduler.cache.arrays import Indices, Ints, Mask, among
from scheduler.cache.cluster import Cluster
from scheduler.cache.pod_table import PodTable
from scheduler.cache.rows import PodSet
from scheduler.framework.budgets import Budgets
from scheduler.framework.chosen_victims import ChosenVictims
from scheduler.model.pod import PodInfo
from scheduler.model.values import EMPTY


@dataclass(frozen=True)
class VictimRule:
    """Pods of lower priority, other than the members of the pod's own gang.

    Use it before the cluster changes. `dataclasses.replace` gives a copy that looks at the cluster anew.
    """

    priority: int
    # The key of its own gang.
    spared: str = ""
    # The victims of the gang's other members. They count as gone, and against their budgets.
    chosen: ChosenVictims | None = None
    # If set, only members of the gang with this key will do.
    only: str = ""

    def outranks(self, pod: PodInfo) -> bool:
        return pod.priority < self.priority

    def outranked(self, table: PodTable, slots: Indices | slice) -> Mask:
        return table.priorities[slots] < self.priority

    def allows(self, pod: PodInfo) -> bool:
        gang = pod.gang.key if pod.gang is not None and not pod.terminating else None
        return self.outranks(pod) and gang != self.spared and self.only in ("", gang)

    def may_find_any(self, cluster: Cluster) -> bool:
        """A quick test. If it is false, no pod in the cluster is allowed."""
        return cluster.holds_priority_below(self.priority)

    def allowed(self, cluster: Cluster, rows: Mask | None = None) -> PodSet:
        """Return the possible victims on all nodes, or on the cluster rows in `rows`.

        A node with retained victims is left out, because it looks fuller than it will be.
        """
        table = cluster.placed()
        lower = self._get_allowed_mask(table, slice(None))
        lower[table.slots_of(get_unawaited_pods(cluster))] = False
        if self.chosen is not None and self.chosen.retained:
            lower &= ~among(table.rows, table.rows[table.slots_of(self.chosen.retained)])
        return PodSet(table, np.flatnonzero(lower if rows is None else lower & rows[table.rows]))

    def find_allowed_on(self, cluster: Cluster, nodes: Iterable[str]) -> PodSet:
        """Return the possible victims on `nodes`, at a cost that does not grow with the cluster."""
        table, chosen, unawaited = cluster.placed(), self.chosen or (), get_unawaited_pods(cluster)
        pods = (pod for node in nodes for pod in cluster.pods_on(node))
        slots = table.slots_of(pod.uid for pod in pods if pod.uid not in chosen and pod.uid not in unawaited)
        return PodSet(table, slots[self._get_allowed_mask(table, slots)])

    def _get_allowed_mask(self, table: PodTable, slots: Indices | slice) -> Mask:
        lower = self._get_candidate_mask(table, slots)
        if self.spared:
            lower &= table.gangs[slots] != hash(self.spared)
        if self.only:
            lower &= table.gangs[slots] == hash(self.only)
        return lower

    def _get_candidate_mask(self, table: PodTable, slots: Indices | slice) -> Mask:
        return self.outranked(table, slots)

    def count_chosen_disruptions(self, cluster: Cluster) -> Mapping[str, int]:
        """Return how many of the `chosen` victims each PodDisruptionBudget covers, by key."""
        return EMPTY if self.chosen is None else self.chosen.count_disruptions(cluster.get_index(Budgets))

    def get_share(self, namespace: str) -> float:
        """Return a number that is higher for a namespace whose pods are evicted sooner."""
        return 0

    def get_freeable_amount(self, allowed: PodSet, resource: str) -> float:
        """Return an upper bound on how much of `resource` all the victims of one gang can free."""
        return float(allowed.amounts(resource).sum(dtype=np.float64))

    def ranks(self, table: PodTable, slots: Indices) -> Ints:
        """The lowest is evicted first. None is below the lowest priority that a pod can have."""
        return table.priorities[slots]

    def awaits(self, pod: PodInfo, cluster: Cluster, *, by_eviction: bool) -> bool:
        """Whether a pod on the nominated node is leaving for this pod.

        After a failover only its status tells. The Eviction API does not mark its pods as preempted, so with
        `by_eviction` any terminating pod counts.
        """
        return self.outranks(pod) and (
            pod.uid in cluster.evicting or (pod.terminating and (pod.preempted or by_eviction))
        )

    def costs_nothing(self, pods: PodSet) -> Mask:
        """Those that need only be waited for. By priority alone, even a terminating pod is a victim."""
        return np.zeros(len(pods.slots), np.bool_)

    def too_many(self, victims: PodSet, whole: Mask) -> Mask:
        """Those of the nodes whose victims are allowed one by one, but not all together."""
        return np.zeros(len(victims.slots), np.bool_)

    def few_enough(self, pods: PodSet) -> Iterator[PodSet]:
        """Parts of the allowed pods that are never too many, to try when the preferred victims were."""
        return iter(())

    def reclaims_from(self, victims: Iterable[PodInfo]) -> frozenset[str]:
        """The namespaces of those that go because they borrow, whatever their priority."""
        return frozenset()


def get_unawaited_pods(cluster: Cluster) -> set[str]:
    """Return the UIDs of the terminating pods that free nothing soon, so that none may be a victim.

    By priority alone a pod with a long grace period is a victim like any other, as in kube-scheduler.
    """
    return cluster.overdue if cluster.teams is None else cluster.overdue | cluster.slow_to_terminate
