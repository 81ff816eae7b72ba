"""The gang details of an explanation: the pod's own gang, and the gangs that block it or would be evicted."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from itertools import chain

from scheduler.framework.nominated_pods import get_blocking_nominees
from scheduler.framework.quota import get_victim_rule
from scheduler.manifests.cluster_snapshot import ClusterSnapshot
from scheduler.model.gangs import Membership
from scheduler.model.pod import PodInfo
from scheduler.simulation.driver import Simulation
from scheduler.simulation.gang_placement import get_queue_key, is_subject_to_quotas
from scheduler.simulation.outcome import Outcome
from scheduler.simulation.queries.gangs import (
    GangState,
    get_gang_state,
    is_needed_by_gang,
    sort_ready_gangs,
)


def get_own_gang(simulation: Simulation, pod: PodInfo) -> GangState | None:
    grouping = simulation.get_profile(pod).grouping
    return get_gang_state(pod, grouping, simulation.cluster) if grouping else None


def list_older_gangs(snapshot: ClusterSnapshot, simulation: Simulation, pod: PodInfo) -> list[Membership]:
    grouping, cluster = simulation.get_profile(pod).grouping, simulation.cluster
    if grouping is None or pod.gang is None:
        return []
    line_of = partial(get_queue_key, by_team=is_subject_to_quotas(simulation, pod))
    own = line_of(pod)
    peers = (p for p in snapshot.list_pending_pods() if line_of(p) == own)
    line = sort_ready_gangs(peers, grouping, cluster)
    keys = [gang.key for gang in line]
    return line[: keys.index(pod.gang.key)] if pod.gang.key in keys else []


def find_displacing_gangs(
    simulation: Simulation, older: Sequence[Membership], members: Sequence[PodInfo], needed: int
) -> list[str]:
    """Return the titles of the placed gangs in `older`, if `members` would fit without them."""
    placed = {gang: pods for gang in older if (pods := simulation.cluster.members_of(gang.key))}
    if not placed:
        return []
    with simulation.dry_run():
        for pod in chain.from_iterable(placed.values()):
            simulation.delete_pod(pod)
        nodes = simulation.dry_run_without_preemption(members).nodes
    return [gang.title for gang in placed] if len(nodes) >= needed else []


def list_evicted_gangs(outcome: Outcome) -> list[tuple[str, int]]:
    """Return the title and size of each gang that is evicted whole."""
    gangs = [victim.gang for victim, _ in outcome.evicted if victim.gang and outcome.get_evicted_gang(victim)]
    titles = {gang.key: gang.title for gang in gangs}
    return [(titles[key], size) for key, size in Counter(gang.key for gang in gangs).items()]


def find_blocking_gangs(simulation: Simulation, members: Sequence[PodInfo], needed: int) -> list[str]:
    """Return the gangs that cannot be evicted whole, if `members` fit without their lower-priority pods."""
    pod, cluster = members[0], simulation.cluster
    grouping = simulation.get_profile(pod).grouping
    rule = get_victim_rule(pod, cluster, pod.gang.key if pod.gang else "")
    placed = [each for each in cluster.pods.values() if each.gang and not each.terminating]
    staying = {each.gang.key for each in placed if each.gang and not rule.outranks(each)}
    protected = [
        each
        for each in placed
        if each.gang
        and each.gang.key in staying
        and rule.allows(each)
        and is_needed_by_gang(each, grouping, cluster)
    ]
    if not protected:
        return []
    with simulation.dry_run():
        for each in protected:
            simulation.delete_pod(each)
        nodes = simulation.dry_run_pods(members).nodes
    taken = set(nodes.values()) if len(nodes) >= needed else set()
    return sorted({each.gang.title for each in protected if each.gang and each.node_name in taken})


def find_blocking_nominees(simulation: Simulation, members: Sequence[PodInfo], needed: int) -> list[str]:
    """Return the nominated pods or gangs on the nodes that `members` would get without nominations."""
    blocking_nominees, own = (
        get_blocking_nominees(members[0], simulation.cluster),
        {member.uid for member in members},
    )
    holders = (
        [blocking_nominees.table.pods[slot] for slot in blocking_nominees.slots.tolist()]
        if blocking_nominees
        else []
    )
    nodes = {pod.uid: simulation.cluster.nominated_node(pod.uid) for pod in holders if pod.uid not in own}
    if not nodes:
        return []
    holders = [pod for pod in holders if pod.uid in nodes]
    with simulation.dry_run():
        for pod in holders:
            simulation.remove(pod)
        placed = simulation.dry_run_without_preemption(members).nodes
    taken = set(placed.values()) if len(placed) >= needed else set()
    return sorted(
        {pod.gang.title if pod.gang else f"Pod {pod.key}" for pod in holders if nodes[pod.uid] in taken}
    )
