"""The victims that a gang's placement attempt has chosen so far, with running totals."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping

from scheduler.framework.budgets import Budgets
from scheduler.model.pod import PodInfo


class ChosenVictims:
    """A victim is either removed from the cache or *retained* in it. The victim rule treats both as gone."""

    def __init__(self) -> None:
        # By UID: each retained victim, and what its team's usage loses with it.
        self.retained: dict[str, tuple[PodInfo, Mapping[str, float]]] = {}
        # The sums of those amounts by namespace, and the namespaces whose sums the reader has yet to see.
        self.retained_usage: dict[str, dict[str, float]] = {}
        self.changed_namespaces: set[str] = set()
        self._pods: dict[str, PodInfo] = {}
        # The UIDs of the retained victims that count toward a gang, by the hash of its key.
        self._retained_members: dict[int, set[str]] = {}
        self._disruptions = Counter[str]()
        self._uncounted: list[PodInfo] = []
        # The `Budgets.revision` for which `_disruptions` holds.
        self._budget_revision: int | None = None

    def __iter__(self) -> Iterator[PodInfo]:
        return iter(self._pods.values())

    def __contains__(self, uid: str) -> bool:
        return uid in self._pods

    def add(self, pod: PodInfo) -> None:
        """Add a victim, or replace it with a newer version of the pod."""
        if (old := self._pods.get(pod.uid)) is None:
            self._uncounted.append(pod)
        elif old is not pod:
            self._budget_revision = None
        self._pods[pod.uid] = pod

    def discard(self, uid: str) -> None:
        """Forget a victim that has been deleted. It must not be retained."""
        self._pods.pop(uid, None)
        self._budget_revision = None

    def retain(self, pod: PodInfo, usage: Mapping[str, float]) -> None:
        self.retained[pod.uid] = pod, usage
        self._add_usage(pod.namespace, usage, 1)
        if pod.gang is not None and not pod.terminating:
            self._retained_members.setdefault(hash(pod.gang.key), set()).add(pod.uid)

    def release(self, uid: str) -> None:
        """Stop retaining a victim, if it is retained, because it leaves the cache."""
        if uid in self.retained:
            pod, usage = self.retained.pop(uid)
            self._add_usage(pod.namespace, usage, -1)
            if pod.gang is not None and not pod.terminating:
                self._retained_members[hash(pod.gang.key)].remove(uid)

    def get_retained_members(self, gang_code: int) -> Collection[str]:
        return self._retained_members.get(gang_code, ())

    def count_disruptions(self, budgets: Budgets) -> Counter[str]:
        """Return how many victims each PodDisruptionBudget covers, by key. Do not modify the result."""
        if self._budget_revision != budgets.revision:
            self._budget_revision = budgets.revision
            self._disruptions, self._uncounted = Counter(), list(self)
        self._disruptions.update(budgets.count_disruptions(self._uncounted))
        self._uncounted.clear()
        return self._disruptions

    def _add_usage(self, namespace: str, usage: Mapping[str, float], sign: int) -> None:
        if usage:
            self.changed_namespaces.add(namespace)
            sums = self.retained_usage.setdefault(namespace, {})
            for resource, amount in usage.items():
                sums[resource] = sums.get(resource, 0) + sign * amount
