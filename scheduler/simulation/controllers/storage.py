"""Simulates the PV controller and provisioners, which always succeed."""

from collections.abc import Iterable
from urllib.parse import unquote

from msgspec.structs import replace

from scheduler.cache.cluster import Cluster
from scheduler.framework.interface import Write
from scheduler.manifests.manifest import get_nested
from scheduler.model.affinity import ZONE
from scheduler.model.kind import Object
from scheduler.model.pod import PodInfo
from scheduler.model.selectors import equal_to
from scheduler.model.values import EMPTY
from scheduler.model.volumes import MIGRATED, ClaimUse
from scheduler.plugins.storage.objects import (
    NO_PROVISIONER,
    SELECTED_NODE,
    Claim,
    Reach,
    StorageClass,
    Volume,
)


def bind_immediate_claim(claim: Claim, cluster: Cluster, spare: Iterable[str]) -> list[Object]:
    """Return the objects that change when `claim` is created: none if it waits for a pod or a volume.

    `spare` names the volumes that may still be unbound, so that the others are not scanned.
    """
    volumes = cluster.objects.all(Volume)
    storage_class = cluster.objects.all(StorageClass).get(claim.storage_class)
    if claim.volume_name:
        volume = volumes.get(claim.volume_name)
        return _bind_volume(claim, volume) if volume and volume.claim_key in ("", claim.key) else []
    if storage_class and storage_class.waits_for_consumer:
        return []
    if volume := find_best_volume(claim, (volumes[name] for name in spare)):
        return _bind_volume(claim, volume)
    if storage_class is None or storage_class.provisioner in NO_PROVISIONER:
        return []
    return _provision_volume(claim, storage_class, storage_class.reach)


def apply_write(write: Write, cluster: Cluster) -> list[Object]:
    """Return the objects that change after a write by VolumeBinding."""
    objects = cluster.objects
    parts = [unquote(part) for part in write.path.split("/")]
    if node_name := get_nested(write.body, "metadata", "annotations", SELECTED_NODE):
        claim = objects.all(Claim)[f"{parts[-3]}/{parts[-1]}"]
        return _provision_on_node(replace(claim, selected_node=node_name), cluster)
    if reference := get_nested(write.body, "spec", "claimRef"):
        claim = objects.all(Claim)[f"{reference['namespace']}/{reference['name']}"]
        return _bind_volume(claim, objects.all(Volume)[parts[-1]])
    return []


def finish_provisioning(pod: PodInfo, cluster: Cluster) -> list[Object]:
    """Return the objects that change when the pod's claims get their requested volumes."""
    changed = []
    for use in pod.volumes:
        claim = cluster.objects.all(Claim).get(use.key) if isinstance(use, ClaimUse) else None
        if claim is None or claim.bound:
            continue
        chosen = (
            v for v in cluster.objects.where(Volume, "claim_key", claim.key) if v.claim_uid == claim.uid
        )
        if volume := next(chosen, None):
            changed += _bind_volume(claim, volume)
        elif claim.selected_node:
            changed += _provision_on_node(claim, cluster)
    return changed


def _provision_on_node(claim: Claim, cluster: Cluster) -> list[Object]:
    node = cluster.node(claim.selected_node)
    storage_class = cluster.objects.all(StorageClass)[claim.storage_class]
    # The driver's topology is not known. Most disks stay in their zone.
    zone = node.labels.get(ZONE) if node and "ReadWriteMany" not in claim.access_modes else None
    return _provision_volume(claim, storage_class, (equal_to({ZONE: zone}),) if zone else storage_class.reach)


def find_best_volume(claim: Claim, volumes: Iterable[Volume]) -> Volume | None:
    suitable = [
        volume
        for volume in volumes
        if (volume.is_meant_for(claim) if volume.claim_key else _is_free_for(claim, volume))
        and volume.size >= claim.size
        and volume.volume_mode == claim.volume_mode
        and set(claim.access_modes) <= set(volume.access_modes)
    ]
    return min(suitable, key=lambda v: (not v.claim_key, len(v.access_modes), v.size, v.key), default=None)


def _is_free_for(claim: Claim, volume: Volume) -> bool:
    return (
        volume.available
        and not volume.terminating
        and volume.storage_class == claim.storage_class
        and claim.selector.matches(volume.labels)
    )


def _bind_volume(claim: Claim, volume: Volume) -> list[Object]:
    return [
        replace(volume, claim_key=claim.key, claim_uid=claim.uid, available=False),
        replace(claim, volume_name=volume.key, bound=True),
    ]


def _provision_volume(claim: Claim, storage_class: StorageClass, reach: Reach) -> list[Object]:
    name = f"pvc-{claim.key}"
    provisioner = storage_class.provisioner
    volume = Volume(
        key=name,
        resource_version="",
        labels=EMPTY,
        storage_class=claim.storage_class,
        size=claim.size,
        access_modes=claim.access_modes,
        volume_mode=claim.volume_mode,
        attributes_class=claim.attributes_class,
        reach=reach,
        migration=None,
        driver=MIGRATED.get(provisioner, provisioner),
        handle=name,
        in_tree=provisioner in MIGRATED,
        claim_key="",
        claim_uid="",
        available=True,
        terminating=False,
    )
    return _bind_volume(claim, volume)
