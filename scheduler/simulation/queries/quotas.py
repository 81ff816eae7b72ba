"""Queries about teams' usage and quotas, and about one unit's position in the fair-share order."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Literal

import msgspec

from scheduler.cache.cluster import Cluster
from scheduler.framework.interface import Grouping
from scheduler.framework.quota import FairShareKey, QuotaRequest, Tier
from scheduler.model.pod import PodInfo
from scheduler.plugins.quota.owed import SLACK
from scheduler.plugins.quota.report import quota_problems, team_uses
from scheduler.plugins.quota.tracker import QuotaTracker

# "uncounted" asks for nothing that a min names, and "incomplete" is a gang that lacks members.
QuotaStatus = Literal["critical", "entitled", "borrowing", "uncounted", "incomplete", "noQuota"]


class Limits(msgspec.Struct, frozen=True):
    used: int
    # None for a resource that no quota guarantees.
    min: int | None
    max: int | None


class Team(msgspec.Struct, frozen=True):
    namespace: str
    # The name of the ElasticQuota that counts.
    quota: str
    weight: float
    share: float
    resources: dict[str, Limits]
    # Those of all the namespace's quotas, each after its quota's name.
    problems: list[str]


class PendingTeam(msgspec.Struct, frozen=True):
    """The count of one namespace's Pending pods that have one status."""

    namespace: str
    status: QuotaStatus
    share: float
    pods: int


def get_quotas(cluster: Cluster) -> QuotaTracker | None:
    """Return None unless there are quotas and a profile that enforces them."""
    return cluster.teams if isinstance(cluster.teams, QuotaTracker) and cluster.teams.book.teams else None


def get_teams(cluster: Cluster) -> dict[str, Team]:
    """Return the teams, keyed and sorted by namespace."""
    if (quotas := get_quotas(cluster)) is None:
        return {}
    problems: dict[str, list[str]] = {}
    for key, texts in quota_problems(cluster).items():
        problems.setdefault(key.partition("/")[0], []).extend(f"ElasticQuota {key}: {text}" for text in texts)
    teams = {}
    for namespace, use in sorted(team_uses(cluster).items()):
        quota, least = (
            use.quota,
            {get_resource_alias(quotas, namespace, name): n for name, n in use.min.items()},
        )
        names = dict.fromkeys((*least, *quota.max))
        resources = {name: Limits(use.used[name], least.get(name), quota.max.get(name)) for name in names}
        teams[namespace] = Team(
            namespace, quota.name, quota.weight, use.share, resources, problems[namespace]
        )
    return teams


def get_resource_alias(quotas: QuotaTracker, namespace: str, resource: str) -> str:
    """Return the name for `resource` in the namespace's quota. A device resource has several names."""
    quota, names = quotas.book.teams[namespace].quota, quotas.book.aliases.get(resource, ())
    return next((name for name in (*quota.min, *quota.max) if name in names), resource)


def make_quota_request(
    members: Sequence[PodInfo], grouping: Grouping | None, cluster: Cluster
) -> QuotaRequest:
    """`members` is one pod or a gang's Pending members. Above the minimum, only the first counts."""
    needed = grouping.needed(members[0], cluster) if grouping and members[0].gang else 0
    return QuotaRequest(members, needed) if needed > 0 else QuotaRequest(members[:1])


def get_usage_and_request(quotas: QuotaTracker, request: QuotaRequest, resource: str) -> tuple[int, int]:
    """Return the team's usage excluding the unit, which may be nominated, and the unit's request."""
    used, asks = quotas.usage.apart_from(request.pods)
    sizes = sorted(quotas.book.read(each, resource) for each in asks)
    return int(quotas.book.read(used, resource)), int(sum(sizes[-request.needed :]))


def get_quota_status(quotas: QuotaTracker, request: QuotaRequest, turn: FairShareKey) -> QuotaStatus:
    if turn.tier is not Tier.OTHER:
        return "critical" if turn.tier is Tier.CRITICAL else "entitled"
    if (team := quotas.book.teams.get(request.pods[0].namespace)) is None:
        return "noQuota"
    if len(request.pods) < request.needed:
        return "incomplete"
    return (
        "borrowing"
        if any(get_usage_and_request(quotas, request, name)[1] for name in team.min)
        else "uncounted"
    )


def list_teams_ahead(
    quotas: QuotaTracker, turn: FairShareKey, others: Iterable[QuotaRequest]
) -> list[PendingTeam]:
    """Return in fair-share order. Units that lack members or exceed their max are excluded."""
    counts = Counter[tuple[FairShareKey, str, QuotaStatus]]()
    for request in others:
        if (
            len(request.pods) >= request.needed
            and (its := quotas.turn(request)) < turn
            and quotas.cap(request) is None
        ):
            counts[its, request.pods[0].namespace, get_quota_status(quotas, request, its)] += len(
                request.pods
            )
    return [
        PendingTeam(name, status, its.share, pods) for (its, name, status), pods in sorted(counts.items())
    ]


def find_borrowers(quotas: QuotaTracker, apart_from: str) -> dict[str, dict[str, int]]:
    """Return what each other team borrows, excluding terminating pods, the highest share first."""
    book = quotas.book
    staying = quotas.usage.staying(name for name in book.teams if name != apart_from)
    found = {name: book.borrowed(book.teams[name], used) for name, used in staying.items()}
    order = sorted(found, key=lambda name: (-book.share(book.teams[name], found[name]), name))
    return {
        name: {resource: round(amount) for resource, amount in found[name].items()}
        for name in order
        if max(found[name].values(), default=0) > SLACK
    }
