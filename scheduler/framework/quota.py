"""Sharing a cluster between teams: whose turn it is, how much each may use, and who may evict whom."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from enum import IntEnum
from typing import Any, NamedTuple, cast

from scheduler.cache.arrays import Mask
from scheduler.cache.cluster import Cluster
from scheduler.cache.cluster_index import ClusterIndex
from scheduler.framework.interface import Filter, Reserve, Supplier
from scheduler.framework.victim_rule import VictimRule
from scheduler.model.changes import Changes
from scheduler.model.pod import PodInfo

# That of the PriorityClass system-cluster-critical. No other class can be above half of it.
SYSTEM_CRITICAL = 2_000_000_000
NOT_OWED = "Reclaim would take more than a team has borrowed"


class Tier(IntEnum):
    CRITICAL = 0
    # Its team stays within its guarantee.
    ENTITLED = 1
    OTHER = 2


class FairShareKey(NamedTuple):
    """The least goes first. Among equals the queue's own order decides."""

    tier: Tier
    # How much its team has borrowed, as a part of the cluster, divided by the team's weight.
    share: float = 0


class QuotaRequest(NamedTuple):
    """A unit, before it is planned: any `needed` of these waiting pods."""

    pods: Sequence[PodInfo]
    needed: int = 1


class QuotaViolation(NamedTuple):
    """Why a unit's team may not have more."""

    message: str
    # The unit will be within it once the team's pods that are leaving have gone.
    is_passing: bool = False
    # The team runs pods of lower priority.
    has_lower: bool = False
    # The quotas cannot be read.
    is_error: bool = False


class Teams(ClusterIndex, ABC):
    """One for the whole cluster, since a namespace is one team under every profile."""

    @abstractmethod
    def take_changed(self) -> Collection[str]:
        """The namespaces whose turns may have changed since the last call."""

    @abstractmethod
    def serve(self, profiles: frozenset[str], supplier: Supplier | None) -> None:
        """The scheduler names whose pods are held to quotas, and the plugin that knows their devices."""

    @abstractmethod
    def is_team(self, namespace: str) -> bool: ...

    @abstractmethod
    def turn(self, ask: QuotaRequest) -> FairShareKey:
        """A gang's tier is remembered, since its members are placed one by one and must all go by it."""

    @abstractmethod
    def cap(self, ask: QuotaRequest) -> QuotaViolation | None: ...

    @abstractmethod
    def rule(self, pod: PodInfo, spared: str) -> VictimRule: ...

    @abstractmethod
    def get_exclusive_usage(self, pod: PodInfo) -> Mapping[str, float] | None:
        """Return what evicting a placed pod returns to its team, or None if it shares a claim."""

    @abstractmethod
    def owes(self, ask: QuotaRequest, victims: Iterable[PodInfo], whole: Collection[str]) -> bool:
        """Whether the unit may reclaim all these at once. The gangs with the keys in `whole` go whole."""

    @abstractmethod
    def reclaimed(self, pods: Iterable[PodInfo], namespaces: Collection[str]) -> None:
        """Call it once victims in these namespaces have been chosen for the pods."""

    @abstractmethod
    def blocking_nominees(self, pod: PodInfo, by_priority: Mask) -> Mask:
        """Which of the cluster's nominees hold capacity against the pod."""

    @abstractmethod
    def wakes_on(self, pod: PodInfo) -> Changes:
        """The changes that can alter a waiting pod's tier, its cap or its possible victims."""


class Sharing(Filter[Any], Reserve):
    """Enabled at PreFilter. It then runs at Filter and Reserve too, which keep each pod within its cap."""

    @abstractmethod
    def teams(self, cluster: Cluster) -> Teams: ...


def get_teams(cluster: Cluster) -> Teams | None:
    """None unless some profile has a Sharing plugin."""
    return cast("Teams | None", cluster.teams)


def get_victim_rule(pod: PodInfo, cluster: Cluster, spared: str = "") -> VictimRule:
    """`spared` is the key of the pod's gang, if that is being placed as a whole."""
    teams = get_teams(cluster)
    return VictimRule(pod.priority, spared) if teams is None else teams.rule(pod, spared)
