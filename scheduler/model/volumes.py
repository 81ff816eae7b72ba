"""The volumes of a pod that bear on where it can run."""

from scheduler.model.values import Key, Wire

EBS = "ebs.csi.aws.com"
GCE_PD = "pd.csi.storage.gke.io"
AZURE_DISK = "disk.csi.azure.com"

# In-tree volume plugins, and the CSI drivers that now serve them.
MIGRATED = {
    "kubernetes.io/aws-ebs": EBS,
    "kubernetes.io/gce-pd": GCE_PD,
    "kubernetes.io/azure-disk": AZURE_DISK,
    "kubernetes.io/cinder": "cinder.csi.openstack.org",
    "kubernetes.io/portworx-volume": "pxd.portworx.com",
}
# The node label by which each of those drivers knows its zone.
ZONE_KEYS = {
    "kubernetes.io/aws-ebs": "topology.ebs.csi.aws.com/zone",
    "kubernetes.io/gce-pd": "topology.gke.io/zone",
    "kubernetes.io/cinder": "topology.cinder.csi.openstack.org/zone",
}


class _WireDisk(Wire, rename={"volume_id": "volumeID", "disk_uri": "diskURI", "pd_name": "pdName"}):
    volume_id: str = ""
    disk_uri: str = ""
    pd_name: str = ""
    iqn: str = ""
    image: str = ""
    pool: str = "rbd"
    monitors: list[str] | None = None
    readOnly: bool = False


class _WireClaimSource(Wire):
    claim_name: str = ""


class _WireEmptyDir(Wire):
    medium: str = ""


class WireVolumeSource(Wire):
    """The sources that a pod's volume and a PersistentVolume have in common."""

    aws_elastic_block_store: _WireDisk | None = None
    gce_persistent_disk: _WireDisk | None = None
    azure_disk: _WireDisk | None = None
    cinder: _WireDisk | None = None
    portworx_volume: _WireDisk | None = None
    iscsi: _WireDisk | None = None
    rbd: _WireDisk | None = None


class WireVolume(WireVolumeSource):
    name: str = ""
    persistent_volume_claim: _WireClaimSource | None = None
    ephemeral: Wire | None = None
    empty_dir: _WireEmptyDir | None = None
    host_path: Wire | None = None


class ClaimUse(Key, frozen=True):
    """A pod's use of a PersistentVolumeClaim. An ephemeral one must belong to the pod."""

    key: str
    ephemeral: bool = False

    @property
    def name(self) -> str:
        return self.key.partition("/")[2]


class Disk(Key, frozen=True):
    """A disk named in the pod itself, or in a PersistentVolume of an in-tree type."""

    plugin: str
    name: str
    read_only: bool = False


def disks_of(source: WireVolumeSource) -> list[Disk]:
    if disk := source.aws_elastic_block_store:
        # The ID may be written as aws://zone/vol-123.
        return [Disk("kubernetes.io/aws-ebs", disk.volume_id.rpartition("/")[2], disk.readOnly)]
    if disk := source.gce_persistent_disk:
        return [Disk("kubernetes.io/gce-pd", disk.pd_name, disk.readOnly)]
    if disk := source.azure_disk:
        return [Disk("kubernetes.io/azure-disk", disk.disk_uri, disk.readOnly)]
    if disk := source.cinder:
        return [Disk("kubernetes.io/cinder", disk.volume_id, disk.readOnly)]
    if disk := source.portworx_volume:
        return [Disk("kubernetes.io/portworx-volume", disk.volume_id, disk.readOnly)]
    if disk := source.iscsi:
        return [Disk("kubernetes.io/iscsi", disk.iqn, disk.readOnly)]
    if disk := source.rbd:
        # Two images are the same if they share any monitor.
        names = (f"{monitor}/{disk.pool}/{disk.image}" for monitor in disk.monitors or ())
        return [Disk("kubernetes.io/rbd", name, disk.readOnly) for name in names]
    return []


def parse_volumes(volumes: list[WireVolume], namespace: str, pod_name: str) -> tuple[ClaimUse | Disk, ...]:
    found: list[ClaimUse | Disk] = []
    for volume in volumes:
        if volume.persistent_volume_claim is not None:
            found.append(ClaimUse(f"{namespace}/{volume.persistent_volume_claim.claim_name}"))
        elif volume.ephemeral is not None:
            found.append(ClaimUse(f"{namespace}/{pod_name}-{volume.name}", ephemeral=True))
        else:
            found += disks_of(volume)
    return tuple(dict.fromkeys(found))
