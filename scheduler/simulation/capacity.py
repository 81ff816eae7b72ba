"""Counts how many more copies of a pod fit, by placing copies until one is unschedulable."""

import dataclasses
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import islice

from msgspec.structs import replace

from scheduler.cache.cluster import Cluster
from scheduler.config.errors import ConfigError
from scheduler.framework.interface import Grouping, PluginError
from scheduler.manifests.cluster_snapshot import ClusterSnapshot
from scheduler.manifests.kinds import (
    DAEMON_SET,
)
from scheduler.manifests.lookup import find_manifest
from scheduler.manifests.manifest import LIVE, Manifest
from scheduler.manifests.profiles import Profiles
from scheduler.model.kinds import (
    POD,
)
from scheduler.model.owners import bound_for, stays_with_node
from scheduler.model.pod import PodInfo
from scheduler.plugins.devices.claims import Claim as ResourceClaim
from scheduler.plugins.storage.objects import Claim
from scheduler.simulation.controllers import devices
from scheduler.simulation.driver import Simulation
from scheduler.simulation.outcome import Usage
from scheduler.simulation.queries.gangs import get_gang
from scheduler.simulation.queries.quotas import Team, get_teams
from scheduler.simulation.queries.rejections import NodeRejections, RejectionReason

_BATCH_SIZE = 256


@dataclass(slots=True)
class Capacity:
    title: str
    pod: PodInfo
    # How many copies each node takes.
    nodes: Counter[str] = field(default_factory=Counter)
    # False if counting stopped at the maximum.
    exhausted: bool = False
    message: str = ""
    # For the unschedulable copy: the rejections that apply to every node, and those by node.
    refusals: list[RejectionReason] = field(default_factory=list)
    rules: dict[str, tuple[RejectionReason, ...]] = field(default_factory=dict)
    # Including the copies. None unless they are subject to a quota.
    team: Team | None = None
    over_max: bool = False
    usage: dict[str, Usage] = field(default_factory=dict)
    device_usage: dict[str, Usage] = field(default_factory=dict)


def find_template(snapshot: ClusterSnapshot, name: str, namespace: str) -> Manifest:
    if name:
        manifest = find_manifest(snapshot, name, namespace)
        if manifest.kind is DAEMON_SET:
            raise manifest.make_error("has one pod on each node; berth simulate says whether they fit")
        return manifest
    workloads = [each for each in snapshot.list_workloads() if each.kind is not DAEMON_SET]
    pods = list(snapshot.manifests[POD].values())
    found = workloads + [m for m in pods if not m.stored and not snapshot.pods[m.key].node_name]
    if not found:
        # A pod that is alone in its file, as `kubectl get pod NAME` saves it, was probably meant.
        sources = Counter(each.source for each in pods)
        found = [m for m in pods if m.source != LIVE and sources[m.source] == 1]
    if not found:
        raise ConfigError("", "the files hold no pod or workload to copy; add one with -f, or name one")
    if len(found) > 1:
        names = ", ".join(each.name for each in found[:5]) + ", ..." * (len(found) > 5)
        raise ConfigError("", f"name the pod or workload to copy, for the files hold {len(found)}: {names}")
    return found[0]


def measure_capacity(
    snapshot: ClusterSnapshot,
    profiles: Profiles,
    template: Manifest,
    *,
    most: int,
    seed: int,
    progress: Callable[[str], None],
) -> Capacity:
    simulation = Simulation(snapshot, profiles, seed)
    simulation.schedule_pods([pod for pod in snapshot.list_pending_pods() if stays_with_node(pod)])
    with snapshot.open_workload(template) as workload:
        if replica_set := workload.make_replica_set():
            simulation.put(replica_set)
        result = Capacity(template.title, next(workload.generate_replicas())[0])
        replicas = (each for each in workload.generate_replicas() if each[0].key not in snapshot.pods)
        # Copies are counted one by one, even if the pod belongs to a gang.
        grouping = simulation.get_profile(result.pod).grouping
        profile = dataclasses.replace(simulation.get_profile(result.pod), grouping=None)
        simulation.set_profile(profile)
        placed = 0
        while placed < most and not result.exhausted:
            pods = []
            for pod, claims in islice(replicas, min(_BATCH_SIZE, most - placed)):
                simulation.create_claims(
                    c for c in claims if c.key not in simulation.cluster.objects.all(Claim)
                )
                taken = simulation.cluster.objects.all(ResourceClaim)
                pod, made = devices.create_claims(pod, snapshot.claim_templates, taken)
                for claim in made:
                    simulation.put(claim)
                # A template's nodeName says where all must go.
                pod = bound_for(pod, pod.node_name) if pod.node_name else pod
                pods.append(replace(pod, node_name="", gates=(), may_preempt=False))
            outcome = simulation.schedule_pods(pods)
            result.nodes.update(outcome.nodes.values())
            placed += len(outcome.nodes)
            progress(f"placed {placed:,} copies")
            result.exhausted = bool(outcome.pending)
    if result.exhausted:
        refused = outcome.pending[0]
        result.message = outcome.get_failure(refused).without_preemption
        result.over_max = outcome.get_failure(refused).over_quota
        try:
            rejections = NodeRejections(refused, profile, simulation.cluster)
            result.refusals = rejections.pod_rejections
            result.rules = rejections.node_rejections
        except PluginError as error:
            result.refusals = [RejectionReason(error.plugin, str(error))]
    if profile.sharing is not None:
        result.team = get_teams(simulation.cluster).get(result.pod.namespace)
    result.usage = simulation.get_usage()
    result.device_usage = simulation.get_device_usage()
    devices.note_missing_objects(snapshot, [result.pod])
    if result.pod.devices:
        snapshot.notes.extend(
            f"All copies share ResourceClaim {ref.claim}. A template gives each its own."
            for ref in result.pod.devices.claims
            if not ref.template
        )
    if grouping is not None and result.pod.gang is not None:
        snapshot.notes.append(_describe_whole_gangs(result, grouping, simulation.cluster))
    return result


def _describe_whole_gangs(result: Capacity, grouping: Grouping, cluster: Cluster) -> str:
    note, member = "Copies were counted singly, and not as a gang.", result.pod.gang
    if member is None or (gang := get_gang(result.pod, grouping, cluster)) is None:
        return f"{note} As a gang they are refused: {member.problem}." if member and member.problem else note
    level, by_domain = grouping.level(member.required), Counter[tuple[str, ...] | None]()
    for name, copies in result.nodes.items():
        node = cluster.node(name)
        by_domain[level(node) if node and member.required else ()] += copies
    whole = sum(copies // gang.size for domain, copies in by_domain.items() if domain is not None)
    within = f", each in one {member.required}" if member.required else ""
    return f"{note} Whole gangs of {gang.size:,} among them{within}: {whole:,}."
