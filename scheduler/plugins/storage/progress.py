"""Getting one claim bound. We write our choice; the PV controller or a provisioner does the rest."""

from typing import NamedTuple
from urllib.parse import quote

from scheduler.cache.cluster import Cluster
from scheduler.framework.interface import Reject, Write
from scheduler.model.async_writes import Notice
from scheduler.model.pod import PodInfo
from scheduler.plugins.storage.index import StorageIndex
from scheduler.plugins.storage.objects import SELECTED_NODE, Claim, CSINode, StorageClass, Volume

WAITING_FOR_VOLUME = "WaitingForVolume"


class Step(NamedTuple):
    """The objects as they were at Reserve. With no volume, one is to be provisioned."""

    claim: Claim
    volume: Volume | None
    writes: bool


def write_for(step: Step, node: str) -> Write | None:
    """Each patch names a resourceVersion, so it fails if anyone else got to the object first."""
    claim, volume = step.claim, step.volume
    namespace, _, name = claim.key.partition("/")
    if not step.writes or (volume.claim_uid if volume else claim.selected_node):
        return None
    if volume is None:
        path = f"/api/v1/namespaces/{quote(namespace, safe='')}/persistentvolumeclaims/{quote(name, safe='')}"
        metadata = {"resourceVersion": claim.resource_version, "annotations": {SELECTED_NODE: node}}
        return Write("PATCH", path, {"metadata": metadata})
    metadata = {"resourceVersion": volume.resource_version}
    if not volume.claim_key:
        metadata["annotations"] = {"pv.kubernetes.io/bound-by-controller": "yes"}
    reference = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "namespace": namespace, "name": name}
    spec = {"claimRef": reference | {"uid": claim.uid, "resourceVersion": claim.resource_version}}
    return Write(
        "PATCH",
        f"/api/v1/persistentvolumes/{quote(volume.key, safe='')}",
        {"metadata": metadata, "spec": spec},
    )


def notice_for(pod: PodInfo, steps: list[Step], node: str, cluster: Cluster) -> Notice | None:
    """An Event on the pod. None if it waits only for volumes that we have just chosen, which bind at once."""
    waits = []
    for claim, volume, _ in steps:
        if volume is None:
            storage_class = cluster.objects.all(StorageClass).get(claim.storage_class)
            who = storage_class.provisioner if storage_class else "a provisioner"
            waits.append(f'{who} to provision a volume for PVC "{claim.name}"')
        elif volume.claim_uid:
            waits.append(f'volume "{volume.key}" to be bound to PVC "{claim.name}"')
    if not waits:
        return None
    regarding = {"apiVersion": "v1", "kind": "Pod", "namespace": pod.namespace}
    regarding |= {"name": pod.name, "uid": pod.uid}
    return Notice(
        pod, regarding, WAITING_FOR_VOLUME, f"waiting on node {node} for {', and for '.join(waits)}"
    )


def is_done(step: Step, node_name: str, cluster: Cluster) -> bool | Reject:
    objects, node = cluster.objects, cluster.node(node_name)
    claim = objects.all(Claim).get(step.claim.key)
    if node is None:
        return Reject(f'node "{node_name}" not found')
    if claim is None or claim.uid != step.claim.uid:
        return Reject(f'persistentvolumeclaim "{step.claim.name}" not found')
    if volume := objects.all(Volume).get(claim.volume_name):
        if not volume.reaches(node.labels, objects.all(CSINode).get(node_name)):
            return Reject(f'pv "{volume.key}" node affinity doesn\'t match node "{node_name}"')
        if claim.bound:
            return True
    # An object that has not changed since Reserve just does not show the write yet.
    promised = cluster.get_index(StorageIndex).promise_to(claim) is not None
    if step.volume is None:
        unseen = promised and claim.resource_version == step.claim.resource_version
        if claim.selected_node == node_name or claim.volume_name or unseen:
            return False
        return Reject(f'provisioning failed for PVC "{claim.name}"')
    volume = objects.all(Volume).get(step.volume.key)
    if volume is None:
        return Reject(f'persistentvolume "{step.volume.key}" not found')
    if volume.is_meant_for(claim) or (promised and volume.resource_version == step.volume.resource_version):
        return False
    return Reject(f'ClaimRef got reset for pv "{volume.key}"')
