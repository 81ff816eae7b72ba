"""Changes to the nodes that a simulation starts from."""

from collections.abc import Iterable
from itertools import islice

from msgspec.structs import replace

from scheduler.config.errors import ConfigError, quoted, suggestion
from scheduler.manifests.budgets import find_covered_pods
from scheduler.manifests.cluster_snapshot import MAX_PODS, ClusterSnapshot
from scheduler.model.affinity import BETA_ZONE, ZONE
from scheduler.model.node import NodeInfo
from scheduler.model.owners import stays_with_node
from scheduler.model.pod import PodInfo
from scheduler.model.volumes import ClaimUse
from scheduler.model.workloads import Budget
from scheduler.plugins.devices.claims import Claim as ResourceClaim
from scheduler.plugins.devices.slices import Slice
from scheduler.plugins.storage.objects import Claim, CSINode, Volume
from scheduler.simulation.queries.devices import release_claims
from scheduler.simulation.queries.new_nodes import generate_node_copies

MAX_ADDED_NODES = 100_000


def get_node_by_name(snapshot: ClusterSnapshot, name: str, flag: str) -> NodeInfo:
    name = name.removeprefix("node/")
    if name not in snapshot.nodes:
        raise ConfigError(flag, f"no node is named {quoted(name)}; {_suggest_name(name, snapshot.nodes)}")
    return snapshot.nodes[name]


def _suggest_name(word: str, names: Iterable[str]) -> str:
    text = suggestion(word, names)
    return text if len(text) < 200 else f"{text[:200].rpartition(',')[0]}, ..."


def list_zone_nodes(snapshot: ClusterSnapshot, zone: str) -> list[NodeInfo]:
    zones: dict[str, list[NodeInfo]] = {}
    for node in snapshot.nodes.values():
        if name := node.labels.get(ZONE, node.labels.get(BETA_ZONE)):
            zones.setdefault(name, []).append(node)
    if zone not in zones:
        raise ConfigError("--drain-zone", f"no node is in zone {quoted(zone)}; {_suggest_name(zone, zones)}")
    return zones[zone]


def drain_nodes(snapshot: ClusterSnapshot, nodes: Iterable[NodeInfo]) -> None:
    """Cordon `nodes` and make their pods Pending, as `kubectl drain` does."""
    drained = {node.name: node for node in nodes}
    for node in drained.values():
        snapshot.put(replace(node, unschedulable=True))
    here = (pod for pod in snapshot.pods.values() if pod.node_name in drained)
    moving = [pod for pod in here if not (stays_with_node(pod) or pod.finished or pod.terminating)]
    for pod in moving:
        snapshot.put(snapshot.make_replacement(pod))
        _renew_ephemeral_claims(snapshot, pod)
        _release_devices(snapshot, pod)
    snapshot.notes.append(f"Nodes drained: {len(drained):,}. Pods that had to move: {len(moving):,}.")
    if bare := [pod for pod in moving if not pod.controller]:
        snapshot.notes.append(
            f"Pods that no controller would make again after a real drain: {len(bare):,}, "
            f"such as {bare[0].key}."
        )
    for key in find_covered_pods(snapshot, moving):
        if not snapshot.get_objects(Budget)[key].disruptions_allowed:
            snapshot.notes.append(f"PodDisruptionBudget {key} allows no eviction, and would block a drain.")


def _renew_ephemeral_claims(snapshot: ClusterSnapshot, pod: PodInfo) -> None:
    """Ephemeral claims and their volumes are deleted with the pod. Its replacement gets new ones."""
    for use in pod.volumes:
        if (
            isinstance(use, ClaimUse)
            and use.ephemeral
            and (claim := snapshot.get_objects(Claim).get(use.key))
        ):
            snapshot.get_objects(Volume).pop(claim.volume_name, None)
            snapshot.put(replace(claim, volume_name="", bound=False, selected_node=""))
            if claim.volume_name:
                snapshot.new_claims.append(claim.key)


def _release_devices(snapshot: ClusterSnapshot, pod: PodInfo) -> None:
    """The replacement's claims follow the current templates."""
    templates = {ref.claim: ref.template for ref in pod.devices.claims} if pod.devices else {}
    for claim in release_claims(pod, snapshot.get_objects(ResourceClaim)):
        spec = snapshot.claim_templates.get(f"{pod.namespace}/{templates.get(claim.name, '')}", claim.spec)
        snapshot.put(replace(claim, spec=spec))


def add_nodes(snapshot: ClusterSnapshot, like: NodeInfo, number: int) -> None:
    pods = [pod for pod in snapshot.pods.values() if pod.node_name == like.name and stays_with_node(pod)]
    if len(snapshot.pods) + number * len(pods) > MAX_PODS:
        raise ConfigError("--add-nodes", f"their DaemonSets' pods would pass the limit of {MAX_PODS:,} pods")
    pods = [snapshot.make_replacement(pod) if pod.devices else pod for pod in pods if not pod.finished]
    csi, slices = snapshot.get_objects(CSINode).get(like.name), snapshot.get_objects(Slice).values()
    for objects in islice(generate_node_copies(like, pods, csi, slices, snapshot.nodes), number):
        for obj in objects:
            snapshot.put(obj)
    snapshot.notes.append(f"Nodes added like {like.name}: {number:,}.")
