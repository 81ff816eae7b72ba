"""Each team's use against its quota, for statuses, metrics and the offline commands."""

from typing import NamedTuple

from scheduler.cache.cluster import Cluster
from scheduler.plugins.quota.objects import Quota
from scheduler.plugins.quota.tracker import QuotaTracker


class TeamUse(NamedTuple):
    # The one that its namespace goes by.
    quota: Quota
    # For every counted resource, and every one that the quota names.
    used: dict[str, int]
    # For every counted resource.
    min: dict[str, int]
    # Only where it is over its min.
    borrowed: dict[str, int]
    share: float


def team_uses(cluster: Cluster) -> dict[str, TeamUse]:
    """By namespace. Empty unless some profile has CapacityScheduling."""
    if not isinstance(quotas := cluster.teams, QuotaTracker):
        return {}
    book, found = quotas.book, {}
    for namespace, team in book.teams.items():
        sums, names = quotas.usage.of(namespace), (*team.min, *team.quota.min, *team.quota.max)
        used, borrowed = {name: int(book.read(sums, name)) for name in names}, book.borrowed(team, sums)
        whole = {name: int(amount) for name, amount in borrowed.items()}
        found[namespace] = TeamUse(team.quota, used, team.min, whole, book.share(team, borrowed))
    return found


def quota_problems(cluster: Cluster) -> dict[str, list[str]]:
    """By the key of every ElasticQuota, the ignored ones too. Empty as `team_uses` is."""
    return cluster.teams.book.problems() if isinstance(cluster.teams, QuotaTracker) else {}
