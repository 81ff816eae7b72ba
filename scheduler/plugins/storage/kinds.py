"""The storage kinds."""

from scheduler.model.changes import new_change
from scheduler.model.kind import Kind, keep
from scheduler.model.kinds import CLAIM_SPEC_SHAPE, DISKS_SHAPE
from scheduler.plugins.storage import objects

STORAGE = new_change("Storage")
_API = "storage.k8s.io/v1"
# VolumeBinding writes its choice of volume or node to these.
_PATCH = (("patch", ""),)
DEFAULT_CLASS_MARKS = (
    "storageclass.kubernetes.io/is-default-class",
    "storageclass.beta.kubernetes.io/is-default-class",
)

CLAIM = Kind(
    "v1",
    "PersistentVolumeClaim",
    "persistentvolumeclaims",
    True,
    wire=objects.WireClaim,
    convert=objects.claim_from_wire,
    model=objects.Claim,
    wakes=STORAGE,
    indexes=("volume_name",),
    verbs=_PATCH,
    snapshot=keep(spec=CLAIM_SPEC_SHAPE, status=keep("phase")),
    annotations=("pv.kubernetes.io/bind-completed", objects.SELECTED_NODE, objects.BETA_CLASS),
)
VOLUME = Kind(
    "v1",
    "PersistentVolume",
    "persistentvolumes",
    False,
    wire=objects.WireVolume,
    convert=objects.volume_from_wire,
    model=objects.Volume,
    wakes=STORAGE,
    indexes=("claim_key", "storage_class"),
    verbs=_PATCH,
    snapshot=keep(
        spec=keep(
            "accessModes capacity nodeAffinity storageClassName volumeMode volumeAttributesClassName",
            claimRef=keep("namespace name uid"),
            csi=keep("driver volumeHandle"),
            **DISKS_SHAPE,
        ),
        status=keep("phase"),
    ),
    annotations=(objects.BETA_CLASS,),
)
STORAGE_CLASS = Kind(
    _API,
    "StorageClass",
    "storageclasses",
    False,
    wire=objects.WireStorageClass,
    convert=objects.class_from_wire,
    model=objects.StorageClass,
    wakes=STORAGE,
    snapshot=keep("provisioner volumeBindingMode allowedTopologies"),
    annotations=DEFAULT_CLASS_MARKS,
)
CSI_NODE = Kind(
    _API,
    "CSINode",
    "csinodes",
    False,
    wire=objects.WireCSINode,
    convert=objects.csi_node_from_wire,
    model=objects.CSINode,
    wakes=STORAGE,
    snapshot=keep(spec=keep(drivers=keep("name allocatable"))),
    annotations=("storage.alpha.kubernetes.io/migrated-plugins",),
)
CSI_DRIVER = Kind(
    _API,
    "CSIDriver",
    "csidrivers",
    False,
    wire=objects.WireCSIDriver,
    convert=objects.csi_driver_from_wire,
    model=objects.CSIDriver,
    wakes=STORAGE,
    snapshot=keep(spec=keep("storageCapacity preventPodSchedulingIfMissing")),
)
CAPACITY = Kind(
    _API,
    "CSIStorageCapacity",
    "csistoragecapacities",
    True,
    wire=objects.WireStorageCapacity,
    convert=objects.capacity_from_wire,
    model=objects.StorageCapacity,
    wakes=STORAGE,
    indexes=("storage_class",),
    snapshot=keep("storageClassName nodeTopology capacity maximumVolumeSize"),
)
ATTACHMENT = Kind(
    _API,
    "VolumeAttachment",
    "volumeattachments",
    False,
    wire=objects.WireAttachment,
    convert=objects.attachment_from_wire,
    model=objects.Attachment,
    wakes=STORAGE,
    indexes=("node", "volume_name"),
    snapshot=keep(spec=keep("attacher nodeName", source=keep("persistentVolumeName"))),
)

KINDS = (CLAIM, VOLUME, STORAGE_CLASS, CSI_NODE, CSI_DRIVER, CAPACITY, ATTACHMENT)
