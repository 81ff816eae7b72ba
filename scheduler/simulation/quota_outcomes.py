"""The result of `simulate` for each team: its usage before and after, and the results of its pods."""

from collections import Counter

import msgspec

from scheduler.manifests.cluster_snapshot import ClusterSnapshot
from scheduler.manifests.profiles import Profiles
from scheduler.plugins.quota.objects import Quota
from scheduler.simulation.driver import Simulation
from scheduler.simulation.outcome import Outcome
from scheduler.simulation.queries.quotas import Team, get_teams


class ReplacedQuota(msgspec.Struct, frozen=True):
    min: dict[str, int]
    max: dict[str, int]
    weight: float


class TeamOutcome(Team, frozen=True, rename="camel"):
    # By resource, with the cluster as it was given.
    used_before: dict[str, int]
    # The cluster's quota, if a file changes it.
    replaced: ReplacedQuota | None
    # How many of its pods: `over_max` is a part of `pending`.
    placed: int
    pending: int
    over_max: int
    reclaimed: int


def get_initial_teams(snapshot: ClusterSnapshot, profiles: Profiles) -> dict[str, Team]:
    """Call this before a drain or a rollout removes pods from their nodes."""
    if not snapshot.get_objects(Quota) or profiles.find_quota_profile() is None:
        return {}
    simulation = Simulation(snapshot, profiles)
    simulation.enable_quotas()
    return get_teams(simulation.cluster)


def list_team_outcomes(
    snapshot: ClusterSnapshot, simulation: Simulation, outcome: Outcome, before: dict[str, Team]
) -> list[TeamOutcome]:
    if not before:
        return []
    # With no pod to place, no profile has been used yet.
    simulation.enable_quotas()
    placed = Counter(pod.namespace for pod in outcome.pods if pod.uid in outcome.nodes)
    pending = Counter(pod.namespace for pod in outcome.pending)
    over_max = Counter(pod.namespace for pod in outcome.pending if outcome.get_failure(pod).over_quota)
    reclaimed = Counter(pod.namespace for pod, _ in outcome.evicted if pod.uid in outcome.reclaimed)
    results = []
    for name, team in get_teams(simulation.cluster).items():
        key = f"{name}/{team.quota}"
        old, new, replaced = snapshot.replaced_quotas.get(key), snapshot.get_objects(Quota)[key], None
        if old is not None and (old.min, old.max, old.weight) != (new.min, new.max, new.weight):
            replaced = ReplacedQuota(dict(old.min), dict(old.max), old.weight)
        results.append(
            TeamOutcome(
                **msgspec.structs.asdict(team),
                used_before={resource: each.used for resource, each in before[name].resources.items()},
                replaced=replaced,
                placed=placed[name],
                pending=pending[name],
                over_max=over_max[name],
                reclaimed=reclaimed[name],
            )
        )
    return results
