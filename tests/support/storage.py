"""Terse manifests of storage objects. Other keywords are fields of the spec."""

DRIVER = "disk.example.com"
NO_PROVISIONER = "kubernetes.io/no-provisioner"
SELECTED_NODE = "volume.kubernetes.io/selected-node"
_HOSTNAME = "kubernetes.io/hostname"


def _object(kind, name, metadata=None, **parts):
    version = "v1" if kind.startswith("Persistent") else "storage.k8s.io/v1"
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name, **(metadata or {})}, **parts}


def affinity(key, *values):
    term = {"matchExpressions": [{"key": key, "operator": "In", "values": list(values)}]}
    return {"required": {"nodeSelectorTerms": [term]}}


def make_class(name, provisioner=NO_PROVISIONER, *, mode="WaitForFirstConsumer", topology=None):
    """`topology` gives the allowed values by label."""
    labels = [{"key": key, "values": values} for key, values in (topology or {}).items()]
    allowed = [{"matchLabelExpressions": labels}] if labels else []
    return _object(
        "StorageClass", name, provisioner=provisioner, volumeBindingMode=mode, allowedTopologies=allowed
    )


def make_volume(name, storage_class="", size=1, *, node=None, source=None, metadata=None, **spec):
    """An Available volume of `size` GiB. With `node`, only that node reaches it."""
    spec = {
        "storageClassName": storage_class,
        "capacity": {"storage": f"{size}Gi"},
        "accessModes": ["ReadWriteOnce"],
        **(source or {"csi": {"driver": DRIVER, "volumeHandle": name}}),
        **({"nodeAffinity": affinity(_HOSTNAME, node)} if node else {}),
        **spec,
    }
    return _object("PersistentVolume", name, metadata, spec=spec, status={"phase": "Available"})


def make_claim(name, storage_class="", size=1, *, volume=None, metadata=None, **spec):
    """With `volume`, it is bound to that."""
    annotations = {"pv.kubernetes.io/bind-completed": "yes"} if volume else {}
    spec = {
        "storageClassName": storage_class,
        "resources": {"requests": {"storage": f"{size}Gi"}},
        "accessModes": ["ReadWriteOnce"],
        **({"volumeName": volume} if volume else {}),
        **spec,
    }
    metadata = {"namespace": "default", "uid": f"uid-{name}", "annotations": annotations, **(metadata or {})}
    return _object("PersistentVolumeClaim", name, metadata, spec=spec)


def bound_pair(name, **volume):
    """A volume and a claim of one name, bound to each other."""
    reference = {"namespace": "default", "name": name}
    return [make_volume(name, claimRef=reference, **volume), make_claim(name, volume=name)]


def make_csi_node(node, limits, *, migrated=()):
    """`limits` is by driver. None states no limit."""
    drivers = [
        {"name": driver, "nodeID": node, **({} if count is None else {"allocatable": {"count": count}})}
        for driver, count in limits.items()
    ]
    annotations = {"storage.alpha.kubernetes.io/migrated-plugins": ",".join(migrated)} if migrated else {}
    return _object("CSINode", node, {"annotations": annotations}, spec={"drivers": drivers})


def make_driver(name=DRIVER, **spec):
    return _object("CSIDriver", name, spec=spec)


def make_capacity(name, storage_class, labels, **sizes):
    topology = {} if labels is None else {"nodeTopology": {"matchLabels": labels}}
    return _object(
        "CSIStorageCapacity",
        name,
        {"namespace": "default"},
        storageClassName=storage_class,
        **topology,
        **sizes,
    )


def make_attachment(name, volume, node, driver=DRIVER):
    spec = {"attacher": driver, "nodeName": node, "source": {"persistentVolumeName": volume}}
    return _object("VolumeAttachment", name, spec=spec)


def mounts(*claims):
    """A pod's `volumes`."""
    return [{"name": f"v{i}", "persistentVolumeClaim": {"claimName": c}} for i, c in enumerate(claims)]


def ephemeral(name, storage_class):
    return {
        "name": name,
        "ephemeral": {"volumeClaimTemplate": {"spec": make_claim("", storage_class)["spec"]}},
    }


def owned_by(pod):
    """A claim's metadata."""
    owner = {key: pod["metadata"][key] for key in ("name", "uid")}
    return {"ownerReferences": [{"apiVersion": "v1", "kind": "Pod", "controller": True, **owner}]}
