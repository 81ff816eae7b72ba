"""The kinds that only the read-only commands use, and the lists of all kinds that they read."""

from scheduler.model.kind import Resource, keep
from scheduler.model.kinds import REPLICA_SET, REPLICATION_CONTROLLER, STATEFUL_SET
from scheduler.plugins.devices.kinds import TEMPLATE
from scheduler.plugins.families import KINDS

DEPLOYMENT = Resource("apps/v1", "Deployment", "deployments", True)
DAEMON_SET = Resource("apps/v1", "DaemonSet", "daemonsets", True)
JOB = Resource("batch/v1", "Job", "jobs", True)
LIMIT_RANGE = Resource("v1", "LimitRange", "limitranges", True, snapshot=keep("spec"))
PRIORITY_CLASS = Resource(
    "scheduling.k8s.io/v1",
    "PriorityClass",
    "priorityclasses",
    False,
    snapshot=keep("value globalDefault preemptionPolicy"),
)
RUNTIME_CLASS = Resource(
    "node.k8s.io/v1", "RuntimeClass", "runtimeclasses", False, snapshot=keep("handler overhead scheduling")
)
SCHEDULER_PROFILE = Resource(
    "berth.dev/v1alpha1",
    "SchedulerProfile",
    "schedulerprofiles",
    False,
    snapshot=keep("spec", status=keep("acceptedSpec")),
)
NODE_METRICS = Resource(
    "metrics.k8s.io/v1beta1",
    "NodeMetrics",
    "nodes",
    False,
    snapshot=keep("timestamp window usage"),
    schema={"timestamp": "str", "window": "str", "usage": "Dict[str, quantity]"},
)
CONFIG_MAP = Resource("v1", "ConfigMap", "configmaps", True, snapshot=keep("data"))
LEASE = Resource(
    "coordination.k8s.io/v1",
    "Lease",
    "leases",
    True,
    snapshot=keep(spec=keep("holderIdentity leaseDurationSeconds renewTime")),
    older_versions=("v1beta1",),
)
KUBE_SCHEDULER_LEASE = "kube-system/kube-scheduler"
# A CRD shows that the cluster serves an optional kind, unless it has the annotation UNLISTED.
CRD = Resource("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions", False)

WORKLOADS = (DEPLOYMENT, STATEFUL_SET, DAEMON_SET, JOB, REPLICA_SET, REPLICATION_CONTROLLER)
# What a read of a cluster lists.
LISTED = (*KINDS, TEMPLATE, LIMIT_RANGE, PRIORITY_CLASS, RUNTIME_CLASS, SCHEDULER_PROFILE, NODE_METRICS)
# What files may hold. A cluster's own workloads already have their pods, and its ConfigMaps may be private.
READ = (*LISTED, DEPLOYMENT, DAEMON_SET, JOB, CONFIG_MAP, CRD, LEASE)
