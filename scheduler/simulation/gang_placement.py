"""The queue order of gangs, and the topology domains in which a simulation placed or rejected them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from scheduler.framework.failure import SchedulingFailure
from scheduler.framework.topology import domain_name, domains_of
from scheduler.model.gangs import Members, TopologyDomain
from scheduler.model.pod import PodInfo
from scheduler.simulation.driver import Simulation
from scheduler.simulation.outcome import Outcome
from scheduler.simulation.queries.gangs import (
    find_most_constrained,
    find_occupied_domains,
)
from scheduler.simulation.queries.quotas import get_quotas


@dataclass(slots=True)
class Topology:
    """The topology result of an attempt to place a gang's Pending members."""

    # A node label key.
    key: str
    required: bool
    # Where they would go, or else the one domain in which they came nearest to fitting.
    domains: list[str] = field(default_factory=list)
    # If they do not fit: how many members, placed ones included, did in that trial.
    fit: int | None = None
    # Members that are on nodes leave no choice of domain.
    tied: bool = False
    # Some node has the label.
    labelled: bool = True


def is_subject_to_quotas(simulation: Simulation, pod: PodInfo) -> bool:
    return simulation.get_profile(pod).sharing is not None and get_quotas(simulation.cluster) is not None


def get_queue_key(pod: PodInfo, *, by_team: bool) -> tuple[str, int, str]:
    """Return a key that is equal for gangs ordered by age. Fair share orders different teams."""
    return pod.scheduler_name, pod.priority, pod.namespace if by_team else ""


def get_placed_topology(
    simulation: Simulation, members: Sequence[PodInfo], outcome: Outcome
) -> Topology | None:
    example, cluster = find_most_constrained(members), simulation.cluster
    grouping = simulation.get_profile(example).grouping
    if grouping is None or example.gang is None or grouping.minimum(example, cluster) is None:
        return None
    places = [(member, outcome.nodes[member.uid]) for member in members if member.uid in outcome.nodes]
    places += ((member, member.node_name) for member in cluster.members_of(example.gang.key))
    key, domains = find_occupied_domains(example, places, grouping, cluster)
    return Topology(key, key == example.gang.required, domains) if key else None


def get_failed_topology(
    simulation: Simulation, members: Sequence[PodInfo], failure: SchedulingFailure
) -> tuple[Topology | None, list[PodInfo]]:
    """For a required key, return the domain of the failure, and `members` restricted to that domain."""
    example, cluster = find_most_constrained(members), simulation.cluster
    gang, grouping = example.gang, simulation.get_profile(example).grouping
    if grouping is None or gang is None or not gang.required or grouping.minimum(example, cluster) is None:
        return None, list(members)
    level = grouping.level(gang.required)
    topology = Topology(gang.required, True, fit=failure.members_fit)
    if home := domains_of(Members(gang.key, required=gang.required), level, cluster):
        topology.domains, topology.tied = [domain_name(home[0])], True
        return topology, list(members)
    topology.labelled = any(map(level, cluster.nodes.infos))
    tried, depth = failure.area, len(level.keys)
    # Where no member fits, no domain is nearer than another.
    if not (failure.members_fit and tried and tried.domains and tried.level.keys[:depth] == level.keys):
        return topology, list(members)
    domain = min(tried.domains)[:depth]
    topology.domains = [domain_name(domain)]
    area = TopologyDomain(level, frozenset({domain}))
    return topology, [
        replace(pod, gang=replace(pod.gang, area=area))
        if pod.gang and pod.gang.required == gang.required
        else pod
        for pod in members
    ]
