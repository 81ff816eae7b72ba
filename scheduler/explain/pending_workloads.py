"""Groups a cluster's Pending pods by workload and cause."""

import math
from collections import Counter
from collections.abc import Hashable

import msgspec

from scheduler.explain.causes.classifier import PendingClassifier
from scheduler.explain.causes.codes import URGENCY, CauseCode, PendingCause
from scheduler.manifests.cluster_snapshot import ClusterSnapshot
from scheduler.model.kinds import POD
from scheduler.model.owners import owner_of
from scheduler.model.pod import PodInfo
from scheduler.model.values import seconds

_MAX_POD_NAMES = 20


class PendingWorkload(msgspec.Struct, rename="camel"):
    """The pods of one workload that are Pending for one cause."""

    namespace: str
    # The controller. For a pod with none, its PodGroup, or else the pod itself.
    kind: str
    name: str
    scheduler_name: str
    cause: CauseCode
    # From 0, the most urgent, to 2.
    urgency: int
    message: str
    pods: int
    # The number of the workload's pods that are neither finished nor terminating.
    replicas: int
    # At most _MAX_POD_NAMES, the oldest first.
    pod_names: list[str]
    # The age of the oldest pod. None if no pod has a creationTimestamp.
    age_seconds: int | None
    # The node that is closest to feasible, and the rules that reject the pod there.
    nearest: str = ""
    # Empty if there is none, and None if no search has run.
    remedy: str | None = None

    @property
    def key(self) -> Hashable:
        return self.namespace, self.kind, self.name, self.cause, self.message


def list_pending_workloads(classifier: PendingClassifier, now: float) -> list[PendingWorkload]:
    """Return the groups, sorted by urgency and then by age."""
    snapshot = classifier.snapshot
    live_pods = (pod for pod in snapshot.pods.values() if not (pod.finished or pod.terminating))
    replica_counts = Counter(map(_get_workload_key, live_pods))
    pending = snapshot.list_pending_pods()
    creation_times = {pod.uid: _get_creation_time(snapshot, pod) for pod in pending}
    groups: dict[Hashable, tuple[PendingCause, list[PodInfo]]] = {}
    for pod, cause in classifier.classify_pods(pending):
        key = _get_workload_key(pod), pod.scheduler_name, cause.group_key
        groups.setdefault(key, (cause, []))[1].append(pod)
    workloads = []
    for cause, pods in groups.values():
        pods.sort(key=lambda pod: (creation_times[pod.uid], pod.name))
        oldest, age = pods[0], now - creation_times[pods[0].uid]
        namespace, kind, name = _get_workload_key(oldest)
        workloads.append(
            PendingWorkload(
                namespace,
                kind,
                name,
                oldest.scheduler_name,
                cause.code,
                URGENCY[cause.code],
                cause.message,
                len(pods),
                replica_counts[namespace, kind, name],
                [pod.name for pod in pods[:_MAX_POD_NAMES]],
                max(int(age), 0) if math.isfinite(age) else None,
                remedy=cause.remedy,
            )
        )
    return sorted(workloads, key=lambda w: (w.urgency, -(w.age_seconds or 0), -w.pods, w.namespace, w.name))


def _get_workload_key(pod: PodInfo) -> tuple[str, str, str]:
    """Return the namespace, kind and name of the pod's workload."""
    if pod.controller:
        return pod.namespace, *owner_of(pod)
    if pod.gang is not None and pod.gang.form != "controller":
        return pod.namespace, "PodGroup", pod.gang.owner.partition("/")[2]
    return pod.namespace, POD.name, pod.name


def _get_creation_time(snapshot: ClusterSnapshot, pod: PodInfo) -> float:
    manifest = snapshot.manifests[POD].get(pod.key)
    timestamp = manifest.get_field("metadata", "creationTimestamp") if manifest else None
    return seconds(timestamp if isinstance(timestamp, str) else None, math.inf)
