"""Which PodDisruptionBudgets cover each placed pod, so that thousands of victims are judged at once."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import override

import numpy as np

from scheduler.cache.arrays import Indices, Ints, Mask, turns
from scheduler.cache.cluster import Cluster
from scheduler.cache.cluster_index import ClusterIndex
from scheduler.cache.rows import PodSet
from scheduler.model.kind import Object
from scheduler.model.pod import PodInfo
from scheduler.model.values import EMPTY
from scheduler.model.workloads import Budget

# A pod with more budgets is taken to break one.
_MAX_PER_POD = 8
_PODS_PER_SLICE = 200
# The keys of a pod's budgets: as preemption has them, and as the Eviction API does.
_Cover = tuple[tuple[str, ...], tuple[str, ...]]


class Budgets(ClusterIndex):
    """A pod's code in the table of placed pods is the number of its cover, filled in on demand."""

    def __init__(self, cluster: Cluster) -> None:
        # It increases whenever `count_disruptions` could give a different result for the same pods.
        self.revision = 0
        self._cluster = cluster
        self._budgets = cluster.objects.all(Budget)
        self._covers: list[_Cover] = []
        self._code_of: dict[_Cover, int] = {}
        # The hashes of the namespaces in which a selector has changed.
        self._stale: set[int] = set()
        self._changes = 0
        self._is_mostly_garbage = False

    @override
    def object_changed(self, old: Object | None, new: Object | None) -> None:
        budget = new or old
        if not isinstance(budget, Budget):
            return
        if isinstance(old, Budget) and isinstance(new, Budget) and old.selector == new.selector:
            self.revision += old.disrupted_pods != new.disrupted_pods
        else:
            self.revision += 1
            self._changes += 1
            # Covers are never taken out, so start afresh once most of them may name budgets that are gone.
            self._is_mostly_garbage |= self._changes > 2 * len(self._budgets) + 1024
            if not self._is_mostly_garbage:
                self._stale.add(hash(budget.namespace))

    def warm_up(self) -> Iterator[None]:
        """One pass over the pods that lack a code. Any that news moves meanwhile are left for `breaks`."""
        if not self._budgets:
            return
        unknown = np.flatnonzero(self._codes() < 0)
        for start in range(0, len(unknown), _PODS_PER_SLICE):
            if start:
                yield
            slots = unknown[start : start + _PODS_PER_SLICE]
            self._resolve(slots[slots < len(self._cluster.placed())])

    def breaks(self, pods: PodSet, *, by_eviction: bool, spent: Mapping[str, int] = EMPTY) -> Mask:
        """Return whether each eviction breaks a budget, after those before it on its node.

        `spent` has the disruptions, by budget key, that the budgets' status does not show yet.
        """
        broken = np.zeros(len(pods.slots), np.bool_)
        if not self._budgets or not len(broken):
            return broken
        codes = self._resolve(pods.slots)
        numbers: dict[str, int] = {}
        # For each code: how many budgets it has, and their numbers.
        sizes = np.zeros(len(self._covers), np.int64)
        members = np.zeros((len(self._covers), _MAX_PER_POD + 1), np.int64)
        for code in np.flatnonzero(np.bincount(codes)).tolist():
            keys = self._covers[code][by_eviction]
            sizes[code] = len(keys)
            for place, key in enumerate(keys):
                members[code, place] = numbers.setdefault(key, len(numbers))
        # The Eviction API refuses a pod that two budgets select.
        broken |= sizes[codes] > (1 if by_eviction else _MAX_PER_POD)
        # One item for each pair of a pod and a budget of it.
        positions, places = np.nonzero(np.arange(sizes.max()) < sizes[codes][:, None])
        budget_numbers = members[codes[positions], places]
        budgets = [self._budgets[key] for key in numbers]
        counted = _not_yet_counted(pods, positions, budget_numbers, budgets)
        positions, budget_numbers = positions[counted], budget_numbers[counted]
        left = np.array([each.disruptions_allowed - spent.get(each.key, 0) for each in budgets], np.int64)
        before = turns(pods.rows[positions] * len(budgets) + budget_numbers)
        broken[positions[before >= left[budget_numbers]]] = True
        return broken

    def count_disruptions(self, pods: Iterable[PodInfo]) -> Counter[str]:
        """Count by budget key the evictions of `pods` that the budgets' status does not show yet."""
        if not self._budgets:
            return Counter()
        return Counter(
            budget.key
            for pod in pods
            if not pod.terminating
            for budget in self._cluster.objects.budgets_of(pod)
            if pod.name not in budget.disrupted_pods
        )

    def _codes(self) -> Ints:
        table = self._cluster.placed()
        if self._is_mostly_garbage:
            self._covers.clear()
            self._code_of.clear()
            self._changes = 0
            self._is_mostly_garbage = False
            table.budget_codes[:] = -1
        elif self._stale:
            table.budget_codes[np.isin(table.namespaces, list(self._stale))] = -1
        self._stale.clear()
        return table.budget_codes

    def _resolve(self, slots: Indices) -> Ints:
        codes, pods = self._codes(), self._cluster.placed().pods
        # Replicas share their labels, and so one look-up.
        found: dict[tuple[str, int], int] = {}
        for slot in slots[codes[slots] < 0].tolist():
            pod = pods[slot]
            if (key := (pod.namespace, id(pod.labels))) not in found:
                found[key] = self._code(pod)
            codes[slot] = found[key]
        return codes[slots]

    def _code(self, pod: PodInfo) -> int:
        budgets = self._cluster.objects.budgets_of(pod)
        # Preemption, unlike eviction, passes over empty selectors and pods without labels.
        heeded = [budget for budget in budgets if budget.selector.requirements and pod.labels]
        cover = _keys(heeded), _keys(budgets)
        if cover not in self._code_of:
            self._code_of[cover] = len(self._covers)
            self._covers.append(cover)
        return self._code_of[cover]


def _keys(budgets: list[Budget]) -> tuple[str, ...]:
    return tuple(sorted(budget.key for budget in budgets)[: _MAX_PER_POD + 1])


def _not_yet_counted(pods: PodSet, positions: Indices, numbers: Ints, budgets: list[Budget]) -> Mask:
    """For each pair: false if the budget's status already lists the pod as disrupted."""
    counted = np.ones(len(positions), np.bool_)
    lists_any = np.array([bool(budget.disrupted_pods) for budget in budgets], np.bool_)
    for pair in np.flatnonzero(lists_any[numbers]).tolist():
        pod = pods.table.pods[pods.slots[positions[pair]]]
        counted[pair] = pod.name not in budgets[numbers[pair]].disrupted_pods
    return counted
