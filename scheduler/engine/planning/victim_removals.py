"""Removes a gang's victims from the cache during a placement attempt, and restores them for each pause.

Restoring every victim at every pause is quadratic in the gang's size. So for a large gang the victims are
*retained* in the cache, and only those of the few nodes that are being examined are removed. That is exact
while each victim affects no node but its own. The first victim that could affect others ends it.
"""

from collections.abc import Collection, Iterable
from functools import cached_property

import numpy as np

from scheduler.cache.cluster import Cluster
from scheduler.cache.rows import PodSet
from scheduler.cache.transaction import Transaction
from scheduler.engine.queue.queued_pod import QueuedPodInfo
from scheduler.framework.chosen_victims import ChosenVictims
from scheduler.framework.quota import QuotaRequest, get_teams
from scheduler.model.affinity import HOSTNAME, PodTerm
from scheduler.model.pod import PodInfo
from scheduler.model.values import EMPTY


class VictimRemovals:
    def __init__(self, cluster: Cluster, members: list[QueuedPodInfo], *, retain: bool) -> None:
        self.chosen = ChosenVictims()
        self.is_retaining = retain
        # The node of each group of victims, in the order in which they were added.
        self.node_log: list[str] = []
        self._cluster = cluster
        self._members = members
        self._transaction = Transaction(cluster)
        self._uids_by_node: dict[str, list[str]] = {}
        # The nodes whose victims are removed.
        self._cleared_nodes: dict[str, None] = {}
        # The node table's generation at the last `restore`.
        self._generation = 0

    def add(self, victims: Collection[PodInfo]) -> None:
        self.clear_only(())
        for victim in victims:
            self.chosen.add(victim)
            self._uids_by_node.setdefault(victim.node_name, []).append(victim.uid)
        self.node_log += dict.fromkeys(victim.node_name for victim in victims)
        for victim in victims:
            if not (self.is_retaining and self._retain(victim)):
                self.stop_retaining()
                self._clear_node(victim.node_name)

    def clear_only(self, nodes: Collection[str]) -> None:
        """Remove the victims of `nodes` from the cache, and retain all others."""
        cleared = {node: None for node in nodes if node in self._uids_by_node}
        if not self.is_retaining or cleared == self._cleared_nodes:
            return
        self._transaction.undo()
        previous, self._cleared_nodes = self._cleared_nodes, {}
        pods, retained = self._cluster.pods, self.chosen.retained
        uids = (uid for node in previous if node not in cleared for uid in self._uids_by_node[node])
        if not all(self._retain(pods[uid]) for uid in uids if uid in pods and uid not in retained):
            self.stop_retaining()
        for node in cleared:
            self._clear_node(node)

    def stop_retaining(self) -> None:
        """Remove all victims, and each later one as it is added."""
        if self.is_retaining:
            self.is_retaining = False
            for node in self._uids_by_node:
                self._clear_node(node)

    def restore(self) -> None:
        """Put the removed victims back. Call it before watch events can reach the cache."""
        self._transaction.undo()
        self._generation = self._cluster.nodes.generation

    def remove_again(self) -> None:
        """Reverse `restore`, and account for the victims that have since changed or been deleted."""
        nodes, pods = self._cluster.nodes, self._cluster.pods
        changed_rows = np.flatnonzero(nodes.row_generation[: len(nodes.infos)] > self._generation)
        changed = (nodes.infos[row].name for row in changed_rows.tolist())
        is_local = True
        for node in [*self._cleared_nodes, *filter(self._uids_by_node.__contains__, changed)]:
            uids = self._uids_by_node[node]
            for uid in list(uids):
                self.chosen.release(uid)
                if uid not in pods:
                    uids.remove(uid)
                    self.chosen.discard(uid)
            if node not in self._cleared_nodes:
                is_local = is_local and all(self._retain(pods[uid]) for uid in uids)
        if not is_local:
            self.stop_retaining()
        for node in list(self._cleared_nodes):
            self._clear_node(node)

    def get_retained_pods(self, nodes: Iterable[str]) -> PodSet:
        table = self._cluster.placed()
        return PodSet(
            table, table.slots_of(uid for node in nodes for uid in self._uids_by_node.get(node, ()))
        )

    def _clear_node(self, node: str) -> None:
        self._cleared_nodes[node] = None
        for uid in self._uids_by_node[node]:
            self.chosen.release(uid)
            if (pod := self._cluster.pods.get(uid)) is not None:
                self.chosen.add(pod)
                self._transaction.remove(pod)

    def _retain(self, victim: PodInfo) -> bool:
        """Return False, and change nothing, if the victim could affect a member on another node."""
        teams = get_teams(self._cluster)
        usage = EMPTY if teams is None else teams.get_exclusive_usage(victim)
        if usage is None or not self._is_node_local(victim):
            return False
        self.chosen.retain(victim, usage)
        return True

    def _is_node_local(self, victim: PodInfo) -> bool:
        cluster, first = self._cluster, self._members[0]
        if victim.coarse_terms is not None or any(
            term.anti and not term.weight and term.topology_key != HOSTNAME for term in victim.terms
        ):
            return False
        if self._cross_node_terms:
            namespace_labels = cluster.objects.namespace_labels(victim.namespace)
            terms = self._cross_node_terms
            if any(term.matches(victim.namespace, victim.labels, namespace_labels) for term in terms):
                return False
        if victim.devices and first.profile.supplier and first.profile.supplier.has_shared_pools(cluster):
            return False
        if victim.namespace != first.pod.namespace:
            return True
        return not (self._exceeds_quota or (victim.volumes and self._has_volumes))

    @cached_property
    def _cross_node_terms(self) -> set[PodTerm]:
        """The members' required terms, except anti-affinity by hostname."""
        terms = (term for entry in self._members for term in entry.pod.terms if not term.weight)
        return {term for term in terms if not term.anti or term.topology_key != HOSTNAME}

    @cached_property
    def _has_volumes(self) -> bool:
        return any(entry.pod.volumes for entry in self._members)

    @cached_property
    def _exceeds_quota(self) -> bool:
        teams, pods = get_teams(self._cluster), [entry.pod for entry in self._members]
        return teams is not None and teams.cap(QuotaRequest(pods, len(pods))) is not None
