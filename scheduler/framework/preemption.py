"""PostFilter, and the rules that every plugin which evicts must share."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

from scheduler.cache.cluster import Cluster
from scheduler.framework.extender import Candidate
from scheduler.framework.failure import NoRemedy
from scheduler.framework.filtering import Attempt, Diagnosis
from scheduler.framework.spec import Plugin
from scheduler.framework.victim_rule import VictimRule, get_unawaited_pods
from scheduler.model.pod import PodInfo


@dataclass(frozen=True, slots=True)
class Preemption:
    """From `post_filter`: evict the victims, and hold the node for the pod."""

    node: str
    victims: tuple[PodInfo, ...]
    # Go through the Eviction API, which refuses to break a budget, where otherwise a plain delete is used.
    by_eviction: bool = False
    # All the nodes that would do, for extenders to choose among. Valid until the cluster changes.
    candidates: Callable[[], dict[str, Candidate]] | None = None
    # The keys of the gangs that go whole. Their members on other nodes are among the victims.
    whole: frozenset[str] = frozenset()
    # How many of the victims break a budget.
    violations: int = 0
    # The victims' ranks, by the rule that allowed them.
    ranks: tuple[int, ...] = ()
    # The UIDs of the victims that are leaving anyway, and need only be waited for.
    leaving: frozenset[str] = frozenset()
    # The namespaces whose victims go because they borrow, whatever their priority.
    reclaimed: frozenset[str] = frozenset()


class PostFilter(Plugin, ABC):
    evicts = True
    # Whether its victims' devices count as freed.
    evicts_for_devices = False
    # Whether it goes through the Eviction API.
    keeps_budgets = False

    @abstractmethod
    def post_filter(
        self, attempt: Attempt, diagnosis: Diagnosis, rule: VictimRule
    ) -> Preemption | NoRemedy: ...


def get_awaited_victims(
    cluster: Cluster, node: str, rule: VictimRule, *, by_eviction: bool
) -> tuple[PodInfo, ...]:
    """The pods that are leaving a nominated node for this pod. While any are, the pod evicts no more."""
    unawaited = get_unawaited_pods(cluster)
    pods = (pod for pod in cluster.pods_on(node) if pod.uid not in unawaited)
    return tuple(pod for pod in pods if rule.awaits(pod, cluster, by_eviction=by_eviction))
