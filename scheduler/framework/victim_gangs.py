"""Victims that are in gangs. Members above the minimum go singly, and then the gang goes whole."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from scheduler.cache.arrays import Indices, Ints, Mask, turns
from scheduler.cache.cluster import Cluster
from scheduler.cache.pod_table import gang_code
from scheduler.cache.rows import PodSet
from scheduler.framework.budgets import Budgets
from scheduler.framework.filtering import Attempt
from scheduler.framework.interface import Grouping
from scheduler.framework.victim_rule import VictimRule
from scheduler.model.pod import PodInfo

GANG_STAYS = "Preemption would break a gang that it cannot evict whole"
# Of a node and a pod that would go with its victims. Past this, the nodes with the most are left out.
_MAX_PAIRS = 30_000


class Dragged(NamedTuple):
    """Victims with all that go with them, filed under the node that they would clear, and sorted by it."""

    pods: PodSet
    # Whether each goes as a part of its whole gang.
    whole: Mask


class VictimGangs:
    """The gangs of some possible victims. Its arrays are by gang, with a last item for pods in none."""

    def __init__(self, attempt: Attempt, rule: VictimRule, pods: PodSet) -> None:
        cluster, table = attempt.cluster, pods.table
        self._cluster = cluster
        self._rule = rule
        self._codes = table.gangs.copy()
        # A member that is being evicted is as good as gone.
        self._codes[table.slots_of(cluster.evicting)] = 0
        if rule.chosen is not None and rule.chosen.retained:
            for code in set(self._codes[pods.slots].tolist()):
                self._codes[table.slots_of(rule.chosen.get_retained_members(code))] = 0
        codes, firsts = np.unique(self._codes[pods.slots], return_index=True)
        examples = (table.pods[slot] for slot in pods.slots[firsts].tolist())
        minimums = np.array([_minimum(attempt.grouping, pod, cluster) for pod in examples], np.int64)
        known = (codes != 0) & (minimums > 1)
        self._known = codes[known]
        members = np.flatnonzero(np.isin(self._codes, self._known))
        numbers = self.numbers(members)
        order = np.argsort(numbers, kind="stable")
        self._members, numbers = members[order], numbers[order]
        size = len(self._known) + 1
        self.sizes = np.bincount(numbers, minlength=size)
        self._firsts = self.sizes.cumsum() - self.sizes
        # How many members can go singly.
        self.spare = np.append(self.sizes[:-1] - minimums[known], len(table))
        self.ranks = np.full(size, -(2**31), np.int64)
        np.maximum.at(self.ranks, numbers, rule.ranks(table, self._members))
        self.start_times = np.full(size, np.inf)
        np.minimum.at(self.start_times, numbers, table.start_times[self._members])
        # It cannot go whole: it has a member that the pod does not outrank, or is the pod's own.
        self.stays = np.bincount(numbers[~rule.outranked(table, self._members)], minlength=size) > 0
        self.stays[:-1] |= self._known == gang_code(attempt.pod)
        self.stays[-1] = False

    @classmethod
    def among(cls, attempt: Attempt, rule: VictimRule, pods: PodSet) -> VictimGangs | None:
        """None if none of the pods is in a gang."""
        if attempt.grouping is None or not pods.table.gangs[pods.slots].any():
            return None
        gangs = cls(attempt, rule, pods)
        return gangs if len(gangs._known) else None

    def numbers(self, slots: Indices) -> Indices:
        """Each pod's place in the arrays."""
        codes = self._codes[slots]
        places = np.searchsorted(self._known, codes)
        return np.where(np.append(self._known, 0)[places] == codes, places, len(self._known))

    def break_budgets(self, *, by_eviction: bool) -> Mask:
        """Whether evicting each gang whole would."""
        numbers = self.numbers(self._members)
        members = PodSet(self._cluster.placed(), self._members, rows=numbers)
        budgets, spent = self._cluster.get_index(Budgets), self._rule.count_chosen_disruptions(self._cluster)
        breaks = budgets.breaks(members, by_eviction=by_eviction, spent=spent)
        return np.bincount(numbers[breaks], minlength=len(self.sizes)) > 0

    def beyond_spare(self, pods: PodSet) -> Mask:
        """For pods with the most important first: those that cannot go singly once the later ones have."""
        numbers = self.numbers(pods.slots)
        later = turns(self._pairs(pods, numbers)[::-1])[::-1]
        exceeds_spare: Mask = later >= self.spare[numbers]
        return exceeds_spare

    def broken_with(self, pods: PodSet, gone: Mask) -> Mask:
        """Which of the pods are in a gang that the gone ones of their node would break."""
        pairs = self._pairs(pods, self.numbers(pods.slots))
        victims = pods.subset(gone)
        return np.isin(pairs, pairs[gone][self.beyond_spare(victims)])

    def drag(self, victims: PodSet) -> Dragged:
        """It leaves out the nodes that would break a gang which must stay."""
        table, numbers = victims.table, self.numbers(victims.slots)
        broken = self.broken_with(victims, np.ones(len(numbers), np.bool_))
        rows, gangs = np.divmod(np.unique(self._pairs(victims, numbers)[broken]), len(self.sizes))
        left_out = rows[self.stays[gangs]]
        by_cost = np.lexsort((self.sizes[gangs], self.ranks[gangs], np.isin(rows, left_out)))
        # The cheapest node is kept however large its gangs are.
        too_many = by_cost[self.sizes[gangs[by_cost]].cumsum() > _MAX_PAIRS]
        left_out = np.append(left_out, np.setdiff1d(rows[too_many], rows[by_cost[:1]]))
        kept = ~np.isin(rows, left_out)
        rows, gangs = (
            np.repeat(rows[kept], self.sizes[gangs[kept]]),
            np.repeat(gangs[kept], self.sizes[gangs[kept]]),
        )
        members = self._members[self._firsts[gangs] + turns(rows * len(self.sizes) + gangs)]
        singles = victims.subset(~broken & ~np.isin(victims.rows, left_out))
        slots, rows = np.append(singles.slots, members), np.append(singles.rows, rows)
        order = np.lexsort((table.start_times[slots], -self._rule.ranks(table, slots), rows))
        return Dragged(PodSet(table, slots[order], rows=rows[order]), order >= len(singles.slots))

    def _pairs(self, pods: PodSet, numbers: Indices) -> Ints:
        """One number for each pair of a node and a gang."""
        return pods.rows * len(self.sizes) + numbers


def _minimum(grouping: Grouping | None, pod: PodInfo, cluster: Cluster) -> int:
    return (grouping.minimum(pod, cluster) or 0) if grouping is not None and pod.gang is not None else 0


def strands_members(victims: Iterable[PodInfo], grouping: Grouping, cluster: Cluster) -> bool:
    """Whether evicting just these would leave some of a gang running, but too little of it."""
    present = (cluster.pods.get(victim.uid) for victim in victims if victim.uid not in cluster.evicting)
    members = [(pod.gang.key, pod) for pod in present if pod and pod.gang and not pod.terminating]
    taken = Counter(key for key, _ in members)
    for key, pod in dict(members).items():
        staying = sum(each.uid not in cluster.evicting for each in cluster.members_of(key)) - taken[key]
        if 0 < staying < _minimum(grouping, pod, cluster):
            return True
    return False
