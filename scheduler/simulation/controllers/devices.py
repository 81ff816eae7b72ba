"""Simulates the ResourceClaim controller, the API server's handling of claims, and device drivers."""

from collections import Counter
from collections.abc import Container, Mapping

import msgspec
from msgspec.structs import replace

from scheduler.cache.cluster import Cluster
from scheduler.framework.interface import Write
from scheduler.manifests.cluster_snapshot import ClusterSnapshot
from scheduler.manifests.manifest import get_nested
from scheduler.model.async_writes import ConditionalWrite, Notice
from scheduler.model.kind import Object
from scheduler.model.kinds import POD
from scheduler.model.pod import PodInfo
from scheduler.model.values import FrozenMap
from scheduler.plugins.devices.claims import Claim, Consumer, WireClaim, claim_from_wire
from scheduler.plugins.devices.index import DeviceIndex
from scheduler.plugins.devices.kinds import KINDS
from scheduler.plugins.devices.requests import ClaimSpec
from scheduler.plugins.devices.slices import Slice
from scheduler.plugins.devices.work_budget import WorkBudget
from scheduler.simulation.queries.devices import list_claims, set_consumers

BINDING_CONDITIONS = "Some devices have binding conditions. They are taken to become true."
_UNLIMITED_WORK = 10**12


def reconcile_claims(snapshot: ClusterSnapshot) -> None:
    """Create the claims for pods' templates, and update each claim's consumers to match the pods."""
    claims = snapshot.get_objects(Claim)
    claiming = [pod for pod in snapshot.pods.values() if pod.devices is not None and not pod.finished]
    for pod in claiming:
        pod, made = create_claims(pod, snapshot.claim_templates, claims)
        snapshot.put(pod)
        for claim in made:
            snapshot.put(claim)
            snapshot.made_claims.add(claim.key)
    for claim in list(claims.values()):
        snapshot.put(
            set_consumers(
                claim, filter(None, (_resolve_consumer(each, claim, snapshot) for each in claim.consumers))
            )
        )
    unserved = []
    for pod in (snapshot.pods[each.key] for each in claiming if each.node_name):
        for claim in list_claims(pod, claims):
            if claim.allocation is None:
                unserved.append(pod.key)
            elif not claim.is_reserved_for(pod.uid):
                snapshot.put(
                    replace(claim, consumers=(*claim.consumers, Consumer("pods", pod.name, pod.uid)))
                )
    if unserved:
        snapshot.notes.append(
            f"Pods that have a nodeName and an unallocated claim hold no device: {len(set(unserved)):,}, "
            f"such as {unserved[0]}."
        )


def create_claims(
    pod: PodInfo, templates: Mapping[str, ClaimSpec], taken: Container[str]
) -> tuple[PodInfo, list[Claim]]:
    """Return `pod` with a claim for each of its existing templates, and those claims."""
    if pod.devices is None:
        return pod, []
    made: dict[str, Claim] = {}
    refs = []
    for ref in pod.devices.claims:
        if not ref.claim and (spec := templates.get(f"{pod.namespace}/{ref.template}")):
            name = f"{pod.name}-{ref.name}"
            while (key := f"{pod.namespace}/{name}") in taken or key in made:
                name += "-new"
            made[key] = Claim(
                key=key, namespace=pod.namespace, name=name, uid=key, controller_uid=pod.uid, spec=spec
            )
            ref = replace(ref, claim=name)
        refs.append(ref)
    return replace(pod, devices=replace(pod.devices, claims=tuple(refs))), list(made.values())


def _resolve_consumer(consumer: Consumer, claim: Claim, snapshot: ClusterSnapshot) -> Consumer | None:
    """Return None if the consumer's pod has ended. A pod that is not in the input may be running."""
    key = f"{claim.namespace}/{consumer.name}"
    if consumer.resource != "pods" or consumer.api_group:
        return consumer
    if (pod := snapshot.pods.get(key)) is None:
        # As a pod with no node, it would count as one whose devices are about to be freed.
        return None if key in snapshot.manifests[POD] else replace(consumer, resource="unseen pods")
    # Whoever writes a reservation by hand cannot know the UID.
    is_meant = pod.uid == consumer.uid or (pod.node_name and list_claims(pod, {claim.key: claim}))
    return replace(consumer, uid=pod.uid) if is_meant and not pod.finished else None


def note_missing_objects(snapshot: ClusterSnapshot, pods: list[PodInfo]) -> None:
    """Add notes on the device objects that `pods` need and the input lacks."""
    refs = [(pod, ref) for pod in pods if pod.devices is not None for ref in pod.devices.claims]
    unmade = (f"{pod.namespace}/{ref.template}" for pod, ref in refs if ref.template and not ref.claim)
    for key in dict.fromkeys(unmade):
        if key not in snapshot.claim_templates:
            snapshot.add_note_once(
                f"There is no ResourceClaimTemplate {key}, so no claim can be made from it."
            )
    if refs and (denied := [kind.plural for kind in KINDS if snapshot.was_denied(kind)]):
        snapshot.add_note_once(
            f"Devices may be judged wrongly, since {' and '.join(denied)} could not be listed."
        )
    elif refs and not snapshot.get_objects(Slice):
        snapshot.add_note_once("Some pods claim devices, and there is no ResourceSlice.")
    reaches = (each.reach for each in snapshot.get_objects(Slice).values())
    if refs and (lost := [node for node in reaches if isinstance(node, str) and node not in snapshot.nodes]):
        snapshot.add_note_once(
            f"ResourceSlices of nodes that are not in the input: {len(lost):,}, such as {lost[0]}."
        )


def apply_claim_write(write: ConditionalWrite, cluster: Cluster, version: str) -> Claim:
    """Return the claim after a write by DynamicResources."""
    *_, namespace, _, name = write.object_path.split("/")
    metadata = write.body["metadata"] | {"namespace": namespace, "name": name, "resourceVersion": version}
    # Nothing here reads the time of an allocation.
    body = msgspec.json.encode({**write.body, "metadata": metadata}, enc_hook=lambda now: None)
    sent = claim_from_wire(msgspec.json.decode(body, type=WireClaim))
    if write.method == "POST":
        return sent
    claim = replace(cluster.objects.all(Claim)[sent.key], resource_version=version)
    if not write.subresource:
        return replace(claim, finalizers=sent.finalizers)
    if "allocation" in write.body["status"]:
        claim = replace(claim, allocation=sent.allocation, conditions=frozenset())
    return replace(claim, consumers=sent.consumers)


def satisfy_binding_conditions(notice: Notice, cluster: Cluster) -> Claim:
    """Return the claim that `notice` names, with its binding conditions met."""
    claim = cluster.objects.all(Claim)[f"{notice.regarding['namespace']}/{notice.regarding['name']}"]
    results = claim.allocation.results if claim.allocation else ()
    met = {(each.device, each.share, name) for each in results for name in each.binding_conditions}
    return replace(claim, conditions=claim.conditions | met)


def apply_pod_write(write: Write, pod: PodInfo) -> list[Object]:
    """Return the updated pod if `write` records the claim for its extended resources."""
    status = get_nested(write.body, "status")
    if pod.devices is None or "extendedResourceClaimStatus" not in (status or ()):
        return []
    name = get_nested(status, "extendedResourceClaimStatus", "resourceClaimName") or ""
    return [replace(pod, devices=replace(pod.devices, extended_claim=name))]


def make_bound_pod(pod: PodInfo, cluster: Cluster) -> PodInfo:
    """Return `pod` without the requests that devices supply, which do not count against allocatable."""
    if pod.devices is None or not pod.devices.extended_claim or not (node := cluster.node(pod.node_name)):
        return pod
    backed = {each.resource for each in pod.devices.extended if not node.allocatable.get(each.resource)}
    requests = FrozenMap({name: amount for name, amount in pod.requests.items() if name not in backed})
    return replace(pod, resources=replace(pod.resources, requests=requests))


class AllocatedDevice(msgspec.Struct):
    """One device that is allocated to a pod."""

    claim: str
    request: str
    driver: str
    pool: str
    device: str


def list_allocated_devices(pod: PodInfo, cluster: Cluster) -> list[AllocatedDevice]:
    return [
        AllocatedDevice(claim.name, result.request, *result.device)
        for claim in list_claims(pod, cluster.objects.all(Claim))
        for result in (claim.allocation.results if claim.allocation else ())
    ]


def count_by_driver(cluster: Cluster) -> dict[str, tuple[int, int]]:
    """Return the allocated and total device counts, excluding the devices of absent nodes."""
    if not cluster.objects.all(Slice):
        return {}
    device_index = cluster.get_index(DeviceIndex)
    device_index.catch_up(WorkBudget(_UNLIMITED_WORK))
    taken, total = Counter[str](), Counter[str]()
    for slot, stocked in device_index.inventory.stock.items():
        device = stocked.device
        if not isinstance(device.reach, str) or cluster.node(device.reach):
            total[device.id.driver] += 1
            taken[device.id.driver] += bool(device_index.inventory.taken[slot])
    return {driver: (taken[driver], total[driver]) for driver in sorted(total)}
