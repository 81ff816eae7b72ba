"""The result of `simulate` for each gang: where it is placed, or why it is not."""

from collections.abc import Mapping, Sequence

from msgspec.structs import asdict

from scheduler.model.pod import PodInfo
from scheduler.simulation.driver import Simulation
from scheduler.simulation.gang_placement import (
    Topology,
    get_failed_topology,
    get_queue_key,
    is_subject_to_quotas,
)
from scheduler.simulation.outcome import Outcome
from scheduler.simulation.queries.gangs import GangState, get_gang_state, sort_ready_gangs

# Naming every gang that is ahead of each would cost N * N for N gangs.
_MAX_AHEAD = 5


class GangOutcome(GangState, frozen=True):
    # These two are set for a gang that lacked capacity.
    topology: Topology | None
    gangs_ahead: list[str]


def find_gangs_ahead(simulation: Simulation, pods: Sequence[PodInfo]) -> dict[str, list[str]]:
    """Return the titles of the gangs just before each gang in the queue, by key. Call before scheduling."""
    peers: dict[tuple[str, int, str], list[PodInfo]] = {}
    for pod in pods:
        if simulation.get_profile(pod).grouping and pod.gang:
            peers.setdefault(get_queue_key(pod, by_team=is_subject_to_quotas(simulation, pod)), []).append(
                pod
            )
    ahead = {}
    for members in peers.values():
        grouping = simulation.get_profile(members[0]).grouping
        assert grouping is not None
        line = sort_ready_gangs(members, grouping, simulation.cluster)
        for i, gang in enumerate(line):
            ahead[gang.key] = [older.title for older in line[max(i - _MAX_AHEAD, 0) : i]]
    return ahead


def list_gang_outcomes(
    simulation: Simulation, outcome: Outcome, ahead: Mapping[str, list[str]]
) -> list[GangOutcome]:
    """Return the gangs that had members to place or lost some, those below their minimum first."""
    # Another scheduler's gang is evaluated under the profile of the pod that preempted its members.
    touched = [*((pod, pod) for pod in outcome.pods), *outcome.evicted]
    examples = {pod.gang.key: (pod, judge) for pod, judge in touched if pod.gang}
    pending: dict[str, list[PodInfo]] = {}
    for pod in outcome.pending:
        if pod.gang:
            pending.setdefault(pod.gang.key, []).append(pod)
    results = []
    for key, (pod, judge) in examples.items():
        grouping = simulation.get_profile(judge).grouping
        if grouping is None or (state := get_gang_state(pod, grouping, simulation.cluster)) is None:
            continue
        topology, older = None, []
        if key in pending and (failure := outcome.get_failure(pending[key][0])).members_fit is not None:
            topology, older = get_failed_topology(simulation, pending[key], failure)[0], ahead.get(key, [])
        results.append(GangOutcome(**asdict(state), topology=topology, gangs_ahead=older))
    return sorted(results, key=lambda each: not each.short)
