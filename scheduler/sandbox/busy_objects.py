"""What the busy cluster holds. docs/sandbox.md describes it.

No work that waits may evict: it borrows, would pass its team's max, or is not ready to be placed.
"""

from typing import Any

from scheduler.config.load import DEFAULT_NAME
from scheduler.sandbox.api import Object
from scheduler.sandbox.manifests import make_linux_node

GPU = "nvidia.com/gpu"
_SCHEDULING = "scheduling.x-k8s.io/v1alpha1"
_ZONE = "topology.kubernetes.io/zone"
_CPU_NODES = 16

# Each team's min and max, in GPUs.
_TEAMS = {"research": (48, 128), "vision": (32, 40), "speech": (48, 64), "inference": (44, 80)}
# Each small service's team, and the GPUs of one replica.
_SERVICES = {
    "chat": ("inference", 4),
    "rerank": ("inference", 2),
    "embed": ("inference", 1),
    "transcribe": ("speech", 2),
    "notebook": ("research", 1),
    "detect": ("vision", 4),
}
# The GPU nodes that no gang fills. None is empty, and gpu-c2-1 is two small moves from it.
_REPLICAS_ON = {
    "gpu-b2-1": "detect detect",
    "gpu-b2-2": "chat chat",
    "gpu-b2-3": "chat rerank embed",
    "gpu-b2-4": "chat transcribe",
    "gpu-c1-1": "chat notebook",
    "gpu-c1-2": "transcribe transcribe notebook",
    "gpu-c1-3": "rerank embed embed embed",
    "gpu-c1-4": "chat transcribe notebook",
    "gpu-c2-1": "embed embed",
    "gpu-c2-2": "rerank transcribe notebook",
    "gpu-c2-3": "embed embed notebook",
    "gpu-c2-4": "chat rerank",
}


def nodes() -> list[Object]:
    gpu_nodes = [
        make_linux_node(
            f"gpu-{rack}-{slot}",
            cpu=96,
            memory="768Gi",
            resources={GPU: 8},
            zone=f"zone-{rack[0]}",
            labels={"pool": "gpu", "rack": f"rack-{rack}"},
            taints=["pool=gpu:NoSchedule"],
        )
        for rack in ("a1", "a2", "b1", "b2", "c1", "c2")
        for slot in range(1, 5)
    ]
    cpu_nodes = [
        make_linux_node(
            f"cpu-{i + 1:02}",
            cpu=16,
            memory="64Gi",
            zone=f"zone-{'abc'[i % 3]}",
            labels={"pool": "general", "rack": f"rack-{'abc'[i % 3]}3"},
            unschedulable=i == _CPU_NODES - 1,
        )
        for i in range(_CPU_NODES)
    ]
    return gpu_nodes + cpu_nodes


def teams() -> list[Object]:
    namespaces = [
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": n}} for n in (*_TEAMS, "shop")
    ]
    quotas = [
        _object(_SCHEDULING, "ElasticQuota", team, team, {"min": {GPU: least}, "max": {GPU: most}})
        for team, (least, most) in _TEAMS.items()
    ]
    return namespaces + quotas


def service_pods() -> list[Object]:
    """Bound from the start, since a scheduler breaks ties at random."""
    pods = []
    for name, (team, gpus) in _SERVICES.items():
        for i, node in enumerate(_nodes_of(name)):
            template = _template(name, gpus, nodeName=node)
            pods.append(_pod(team, f"{name}-{i}", template))
    return pods


def running_work() -> list[Object]:
    """The ReplicaSets adopt `service_pods`, so that one that is moved comes back. Berth places the rest."""
    return [
        *(
            _replicas("ReplicaSet", team, len(_nodes_of(name)), _template(name, gpus))
            for name, (team, gpus) in _SERVICES.items()
        ),
        *_gang("research", "pretrain", size=8, members=8, gpus=8, within=_ZONE),
        *_gang("vision", "segment", size=4, members=4, gpus=8, within="rack", rack="rack-b1"),
    ]


def stuck_work() -> list[Object]:
    apart = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "web"}}}
    affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}}
    gates = [{"name": "example.com/data-ready"}]
    storage_class = {
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {"name": "fast"},
        "provisioner": "disks.example.com",
        "volumeBindingMode": "WaitForFirstConsumer",
    }
    return [
        _pod("inference", "large-model", _template("large-model", 8)),
        *_gang("research", "ablation", size=4, members=4, gpus=8, within="rack"),
        _replicas("Deployment", "vision", 2, _template("augment", 1)),
        *_gang("speech", "align", size=4, members=3, gpus=2, within=_ZONE),
        _pod("speech", "evaluate", _template("evaluate", 1, schedulingGates=gates)),
        _pod("speech", "tokenize", _template("tokenize", 0, schedulerName="breth")),
        _replicas("Deployment", "shop", _CPU_NODES + 2, _template("web", 0, affinity=affinity)),
        storage_class,
        *_with_claim("shop", "orders-db", "fast"),
        *_with_claim("shop", "search-index", "fast-ssd"),
    ]


def _nodes_of(service: str) -> list[str]:
    return [node for node, names in _REPLICAS_ON.items() for name in names.split() if name == service]


def _template(app: str, gpus: int, **spec: Any) -> Object:
    resources: Object = {"requests": {"cpu": 4, "memory": "8Gi"}}
    pool: Object = {"nodeSelector": {"pool": "general"}}
    if gpus:
        resources = {"requests": {"cpu": 4 * gpus, "memory": f"{32 * gpus}Gi"}, "limits": {GPU: gpus}}
        toleration = {"key": "pool", "value": "gpu", "effect": "NoSchedule"}
        pool = {"nodeSelector": {"pool": "gpu"}, "tolerations": [toleration]}
    container = {"name": app, "image": "registry.k8s.io/pause:3.10", "resources": resources}
    return {
        "metadata": {"labels": {"app": app}},
        "spec": {"schedulerName": DEFAULT_NAME, "containers": [container], **pool, **spec},
    }


def _object(api_version: str, kind: str, namespace: str, name: str, spec: Object) -> Object:
    metadata = {"namespace": namespace, "name": name}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}


def _pod(namespace: str, name: str, template: Object) -> Object:
    pod = _object("v1", "Pod", namespace, name, template["spec"])
    pod["metadata"] |= template["metadata"]
    return pod


def _replicas(kind: str, namespace: str, count: int, template: Object) -> Object:
    labels = template["metadata"]["labels"]
    spec = {"replicas": count, "selector": {"matchLabels": labels}, "template": template}
    return _object("apps/v1", kind, namespace, labels["app"], spec)


def _gang(
    team: str, name: str, *, size: int, members: int, gpus: int, within: str, **node_labels: str
) -> list[Object]:
    template = _template(name, gpus, restartPolicy="Never")
    template["metadata"]["labels"]["scheduling.x-k8s.io/pod-group"] = name
    template["metadata"]["annotations"] = {"kueue.x-k8s.io/podset-required-topology": within}
    template["spec"]["nodeSelector"] |= node_labels
    job = {"parallelism": members, "completions": size, "template": template}
    return [
        _object(_SCHEDULING, "PodGroup", team, name, {"minMember": size}),
        _object("batch/v1", "Job", team, name, job),
    ]


def _with_claim(namespace: str, name: str, storage_class: str) -> list[Object]:
    claim = {
        "storageClassName": storage_class,
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": "100Gi"}},
    }
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]
    return [
        _object("v1", "PersistentVolumeClaim", namespace, name, claim),
        _pod(namespace, name, _template(name, 0, volumes=volumes)),
    ]
