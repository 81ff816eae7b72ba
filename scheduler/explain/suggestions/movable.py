"""Determines which running pods may be moved, from their specs and PodDisruptionBudgets."""

from collections import Counter
from collections.abc import Iterable

from scheduler.cache.cluster import Cluster
from scheduler.framework.quota import SYSTEM_CRITICAL
from scheduler.model.pod import PodInfo

# No Job: an eviction spends its backoffLimit, which is not read, so there may be no replacement.
_REPLACING_CONTROLLERS = ("apps/v1/ReplicaSet/", "apps/v1/StatefulSet/", "v1/ReplicationController/")


def is_movable(pod: PodInfo) -> bool:
    return (
        pod.controller.startswith(_REPLACING_CONTROLLERS)
        and pod.gang is None
        and pod.priority < SYSTEM_CRITICAL
        and not (pod.stays or pod.terminating or pod.problem)
    )


def is_within_budgets(pods: Iterable[PodInfo], cluster: Cluster) -> bool:
    """Whether all `pods` can be evicted now, so that no move depends on a replacement becoming ready."""
    spent: Counter[str] = Counter()
    for pod in pods:
        budgets = cluster.objects.budgets_of(pod)
        spent.update(budget.key for budget in budgets)
        # The Eviction API refuses a pod that two budgets select.
        if len(budgets) > 1 or any(spent[budget.key] > budget.disruptions_allowed for budget in budgets):
            return False
    return True
