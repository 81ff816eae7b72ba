"""The objects that scenarios are made of. Equal arguments give equal objects: the cache depends on it."""

import hashlib
import math
from pathlib import Path
from random import Random

import yaml

from tests.support import devices, quotas
from tests.support.builders import make_deployment, make_pod
from tests.support.gangs import CRD, LABEL, make_group

# Pods in this namespace are measured. All others are scenery.
MEASURED = "default"
BACKGROUND = "background"
ZONE = "topology.kubernetes.io/zone"
HOST = "kubernetes.io/hostname"
ZONES = ("zone-a", "zone-b", "zone-c")
ALLOCATABLE = {"cpu": "31850m", "memory": "125Gi", "ephemeral-storage": "180Gi", "pods": "110"}
GPUS = [f"gpu-{i}" for i in range(8)]
GPU = "nvidia.com/gpu"
PACKING = Path(__file__).parents[1] / "deploy" / "profiles" / "gpu-packing.yaml"
_DRIVER = "disk.csi.example.com"
_CONDITIONS = (
    ("MemoryPressure", "False", "KubeletHasSufficientMemory", "kubelet has sufficient memory available"),
    ("DiskPressure", "False", "KubeletHasNoDiskPressure", "kubelet has no disk pressure"),
    ("PIDPressure", "False", "KubeletHasSufficientPID", "kubelet has sufficient PID available"),
    ("Ready", "True", "KubeletReady", "kubelet is posting ready status"),
)


def _object(api_version, kind, name, metadata=None, **fields):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, **(metadata or {})}, **fields}


def _digest(text):
    return hashlib.sha256(text.encode()).hexdigest()


def image(number):
    name = f"registry.example.com/team/image-{number}"
    return {"names": [f"{name}@sha256:{_digest(name)}", f"{name}:1.0"], "sizeBytes": (20 + number) * 2**20}


def node(i, prefix="node"):
    name = f"{prefix}-{i}"
    labels = {
        HOST: name,
        ZONE: ZONES[i % len(ZONES)],
        "topology.kubernetes.io/region": "region-1",
        "kubernetes.io/arch": "amd64",
        "kubernetes.io/os": "linux",
        "node.kubernetes.io/instance-type": "standard-32",
        "example.com/pool": f"pool-{i % 10}",
    }
    times = dict.fromkeys(("lastHeartbeatTime", "lastTransitionTime"), "2025-01-01T00:00:00Z")
    status = {
        "capacity": {"cpu": "32", "memory": "128Gi", "ephemeral-storage": "200Gi", "pods": "110"},
        "allocatable": ALLOCATABLE,
        "conditions": [
            {"type": kind, "status": value, "reason": reason, "message": message, **times}
            for kind, value, reason, message in _CONDITIONS
        ],
        "addresses": [
            {"type": "InternalIP", "address": f"10.{i >> 16}.{i >> 8 & 255}.{i & 255}"},
            {"type": "Hostname", "address": name},
        ],
        "nodeInfo": {
            "machineID": _digest(name)[:32],
            "kernelVersion": "6.8.0",
            "osImage": "Ubuntu 24.04 LTS",
            "containerRuntimeVersion": "containerd://2.1.4",
            "kubeletVersion": "v1.34.3",
            "operatingSystem": "linux",
            "architecture": "amd64",
        },
        "images": [image((i + 7 * k) % 100) for k in range(5)],
    }
    metadata = {"labels": labels, "annotations": {"node.alpha.kubernetes.io/ttl": "0"}}
    return _object("v1", "Node", name, metadata, spec={"providerID": f"example://{name}"}, status=status)


def pod(name, app, *, cpu="100m", memory="128Mi", **fields):
    return make_pod(name, cpu=cpu, memory=memory, labels={"app": app}, metadata={"uid": name}, **fields)


def _spread(app, when):
    selector = {"matchLabels": {"app": app}}
    return [{"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": when, "labelSelector": selector}]


def _host_term(app):
    return {"topologyKey": HOST, "labelSelector": {"matchLabels": {"app": app}}}


def cluster(node_count):
    yield _object("v1", "Namespace", BACKGROUND)
    yield _object("scheduling.k8s.io/v1", "PriorityClass", "urgent", value=1000)
    yield from map(node, range(node_count))


def running(node_count, per_node):
    """They take 30 of each node's CPUs: small pods still fit, and large ones must preempt."""
    for i in range(node_count * per_node):
        yield pod(
            f"running-{i}",
            f"service-{i % 499}",
            cpu=f"{30_000 // per_node}m",
            memory="1Gi",
            namespace=BACKGROUND,
            node=f"node-{i % node_count}",
            terminationGracePeriodSeconds=0,  # no kubelet is there to finish a deletion
        )


def plain(count):
    return (pod(f"pod-{i}", "web") for i in range(count))


def pod_group_crd():
    yield yaml.safe_load(CRD.read_text())


def team_setting(teams):
    yield yaml.safe_load(quotas.CRD.read_text())
    yield from (_object("v1", "Namespace", f"team-{i}") for i in range(teams))


def team_pods(count, teams):
    """Each team is guaranteed half of what its pods ask for, so it goes on to borrow."""
    each = math.ceil(count / teams)
    least = {"cpu": f"{50 * each}m", "memory": f"{64 * each}Mi"}
    most = {"cpu": f"{100 * each}m", "memory": f"{128 * each}Mi"}
    yield from (quotas.make_quota(f"team-{i}", least, most, weight=1 + i % 3) for i in range(teams))
    yield from (pod(f"pod-{i}", "web", namespace=f"team-{i % teams}") for i in range(count))


def gang(count):
    yield make_group("web", count)
    for member in plain(count):
        member["metadata"]["labels"][LABEL] = "web"
        yield member


def spread(count):
    rule = _spread("web", "DoNotSchedule")
    return (pod(f"pod-{i}", "web", topologySpreadConstraints=rule) for i in range(count))


def anti_affinity(count, node_count):
    """One app, unless its pods would take more than four fifths of the nodes."""
    apps = math.ceil(5 * count / (4 * node_count))
    for i in range(count):
        app = f"app-{i % apps}"
        rule = {"requiredDuringSchedulingIgnoredDuringExecution": [_host_term(app)]}
        yield pod(f"pod-{i}", app, affinity={"podAntiAffinity": rule})


def varied(count, apps=200):
    for i in range(count):
        app = f"app-{i % apps}"
        term = {"weight": 100, "podAffinityTerm": _host_term(app)}
        yield pod(
            f"pod-{i}",
            app,
            cpu=f"{50 + i * 37 % 901}m",
            memory=f"{64 + i * 53 % 1999}Mi",
            topologySpreadConstraints=_spread(app, "ScheduleAnyway"),
            affinity={"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [term]}},
        )


def deployments(count):
    for start in range(0, count, 100):
        yield make_deployment(f"app-{start // 100}", min(100, count - start), cpu="100m", memory="128Mi")


def preemptors(count):
    return (pod(f"pod-{i}", "urgent", cpu="6", priorityClassName="urgent") for i in range(count))


def unschedulable(count):
    absent = {"requiredDuringSchedulingIgnoredDuringExecution": [_host_term("absent")]}
    obstacles = (
        {"cpu": "64"},
        {"nodeSelector": {"example.com/pool": "absent"}},
        {"affinity": {"podAffinity": absent}},
    )
    for i in range(count):
        yield pod(f"waiting-{i}", f"waiting-{i % 30}", namespace=BACKGROUND, **obstacles[i % 3])


def with_volumes(count, node_count):
    """Each pod has a claim of its own, bound to a zonal CSI volume."""
    storage = "storage.k8s.io/v1"
    yield _object(storage, "CSIDriver", _DRIVER, spec={})
    yield _object(storage, "StorageClass", "disk", provisioner=_DRIVER)
    for i in range(node_count):
        driver = {"name": _DRIVER, "nodeID": f"node-{i}", "allocatable": {"count": 25}}
        yield _object(storage, "CSINode", f"node-{i}", spec={"drivers": [driver]})
    shared, size = {"accessModes": ["ReadWriteOnce"], "storageClassName": "disk"}, {"storage": "10Gi"}
    for i in range(count):
        name = f"data-{i}"
        zone = {"key": ZONE, "operator": "In", "values": [ZONES[i % len(ZONES)]]}
        volume = {
            "capacity": size,
            "csi": {"driver": _DRIVER, "volumeHandle": name},
            "claimRef": {"namespace": MEASURED, "name": name},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [zone]}]}},
        }
        yield _object("v1", "PersistentVolume", name, spec=shared | volume)
        bound = {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
        claim = {"volumeName": name, "resources": {"requests": size}}
        yield _object("v1", "PersistentVolumeClaim", name, bound, spec=shared | claim)
        yield pod(f"pod-{i}", "db", volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": name}}])


def has_large_gpus(node_name):
    """Every other node does. A node's GPUs are all of one model."""
    return int(node_name.rpartition("-")[2]) % 2 == 0


def gpu_slices(node_count):
    """As with a real driver, no two devices are alike: each has a serial number."""
    yield devices.make_device_class()
    for i in range(node_count):
        model, memory = ("large", "80Gi") if has_large_gpus(f"node-{i}") else ("small", "24Gi")
        gpus = []
        for index, name in enumerate(GPUS):
            attributes = {"model": model, "index": index, "uuid": _digest(f"{i}/{name}")[:32]}
            attributes["driverVersion"] = {"version": "1.2.3"}
            gpus.append(devices.make_device(name, attributes, {"memory": memory}))
        yield devices.make_slice(f"node-{i}", gpus)


def with_gpus(count):
    """Each pod has a claim of its own, for one GPU by its memory and model."""
    memory = f"device.capacity['{devices.DRIVER}'].memory.compareTo(quantity('40Gi')) >= 0"
    request = devices.choice(1, f"{memory} && {devices.attribute('model')} == 'large'")
    for i in range(count):
        yield devices.make_resource_claim(f"gpu-{i}", request)
        yield pod(f"pod-{i}", "train", resourceClaims=devices.claiming(f"gpu-{i}"))


def packing_profile():
    return yaml.safe_load(PACKING.read_text())["spec"]


def gpu_cluster(node_count):
    """Every node has GPUs, so that none is filtered out before it is scored."""
    for i, obj in enumerate(cluster(node_count)):
        if obj["kind"] == "Node":
            for part in ("capacity", "allocatable"):
                obj["status"][part] = obj["status"][part] | {GPU: str((8, 2, 8, 4)[i % 4])}
        yield obj


def mixed_gpu_pods(count, shapes=100):
    """The nth commonest shape is 1/n as common as the first. An eighth of the shapes take no GPU."""
    random, known = Random(0), []
    for i in range(shapes):
        gpus = (1, 1, 1, 0, 1, 2, 1, 4, 1, 1, 1, 0, 1, 2, 1, 8)[i % 16]
        cpu, memory = (max(gpus, 1) * random.randrange(*span) for span in ((500, 3900), (2000, 15000)))
        known.append({"cpu": f"{cpu}m", "memory": f"{memory}Mi", "requests": {GPU: gpus} if gpus else None})
    for i, shape in enumerate(random.choices(known, [1 / n for n in range(1, shapes + 1)], k=count)):
        yield pod(f"pod-{i}", "train", **shape)
