"""The kinds that the cache itself reads. Each plugin family declares its own."""

from functools import partial

from scheduler.model import eviction, workloads
from scheduler.model.changes import Change
from scheduler.model.kind import Kind, keep
from scheduler.model.meta import WireObject
from scheduler.model.node import NodeInfo, WireNode, node_from_wire
from scheduler.model.pod import PodInfo, pod_from_wire
from scheduler.model.wire_pod import WirePod

# A pod's volumes have these two shapes in common with the storage kinds.
DISKS_SHAPE = dict.fromkeys(
    ("awsElasticBlockStore", "gcePersistentDisk", "azureDisk", "cinder", "portworxVolume", "iscsi", "rbd"),
    keep("volumeID diskURI diskName pdName iqn image pool monitors readOnly"),
)
CLAIM_SPEC_SHAPE = keep(
    "accessModes resources selector storageClassName volumeMode volumeAttributesClassName volumeName"
)
_VOLUME = DISKS_SHAPE | keep(
    "name persistentVolumeClaim",
    ephemeral=keep(volumeClaimTemplate=keep(spec=CLAIM_SPEC_SHAPE)),
    emptyDir=keep("medium"),
    hostPath=keep(),
)
_CONTAINER = keep(
    "name image restartPolicy resources",
    ports=keep("containerPort hostPort hostIP protocol"),
    restartPolicyRules=keep("action"),
    volumeMounts=keep("bindMountOptions"),
)
_CONTAINER_STATUS = keep("name resources allocatedResources")
_SELECTING = keep(spec=keep("selector"))

# What a change to a node or a pod wakes depends on which fields changed, so the cache works it out.
NODE = Kind(
    "v1",
    "Node",
    "nodes",
    False,
    wire=WireNode,
    convert=node_from_wire,
    model=NodeInfo,
    must_catch_up=True,
    wakes=Change.NONE,
    snapshot=keep(
        spec=keep("unschedulable taints"),
        status=keep("capacity allocatable images declaredFeatures", conditions=keep("type status")),
    ),
    annotations=("scheduler.alpha.kubernetes.io/preferAvoidPods",),
)
POD = Kind(
    "v1",
    "Pod",
    "pods",
    True,
    wire=WirePod,
    convert=pod_from_wire,
    model=PodInfo,
    must_catch_up=True,
    wakes=Change.NONE,
    # A finished pod holds nothing, so to us it is a deleted one.
    query={"fieldSelector": "status.phase!=Succeeded,status.phase!=Failed"},
    verbs=(("create", "binding"), ("get", ""), ("patch", "status"), ("delete", "")),
    snapshot=keep(
        spec=keep(
            "nodeName schedulerName priority priorityClassName preemptionPolicy resources overhead "
            "nodeSelector affinity tolerations topologySpreadConstraints schedulingGates workloadRef "
            "schedulingGroup hostNetwork hostUsers activeDeadlineSeconds",
            containers=_CONTAINER,
            initContainers=_CONTAINER,
            volumes=_VOLUME,
            resourceClaims=keep("name resourceClaimName resourceClaimTemplateName"),
        ),
        status=keep(
            "resourceClaimStatuses extendedResourceClaimStatus "
            "phase startTime nominatedNodeName resources allocatedResources",
            conditions=keep("type status reason message lastTransitionTime"),
            containerStatuses=_CONTAINER_STATUS,
            initContainerStatuses=_CONTAINER_STATUS,
        ),
    ),
    annotations=eviction.ANNOTATIONS,
)
NAMESPACE = Kind(
    "v1",
    "Namespace",
    "namespaces",
    False,
    wire=WireObject,
    convert=workloads.namespace_from_wire,
    model=workloads.Namespace,
    wakes=Change.NAMESPACE,
)
SERVICE = Kind(
    "v1",
    "Service",
    "services",
    True,
    wire=workloads.WireMapSelecting,
    convert=workloads.service_from_wire,
    model=workloads.Service,
    wakes=Change.WORKLOAD,
    selects_pods=True,
    snapshot=_SELECTING,
)
REPLICATION_CONTROLLER = Kind(
    "v1",
    "ReplicationController",
    "replicationcontrollers",
    True,
    wire=workloads.WireMapSelecting,
    convert=workloads.replication_controller_from_wire,
    model=workloads.Controller,
    wakes=Change.WORKLOAD,
    snapshot=_SELECTING,
)
REPLICA_SET, STATEFUL_SET = (
    Kind(
        "apps/v1",
        name,
        f"{name.lower()}s",
        True,
        wire=workloads.WireSelecting,
        convert=partial(workloads.apps_controller_from_wire, name),
        model=workloads.Controller,
        wakes=Change.WORKLOAD,
        snapshot=_SELECTING,
    )
    for name in ("ReplicaSet", "StatefulSet")
)
BUDGET = Kind(
    "policy/v1",
    "PodDisruptionBudget",
    "poddisruptionbudgets",
    True,
    wire=workloads.WireBudget,
    convert=workloads.budget_from_wire,
    model=workloads.Budget,
    wakes=Change.BUDGET,
    selects_pods=True,
    snapshot=keep(
        spec=keep("selector minAvailable maxUnavailable"), status=keep("disruptionsAllowed disruptedPods")
    ),
)

CORE_KINDS = (NODE, POD, NAMESPACE, SERVICE, REPLICATION_CONTROLLER, REPLICA_SET, STATEFUL_SET, BUDGET)
