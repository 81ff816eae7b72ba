"""Selects the pod that `explain` describes for a workload, and counts the workload's Pending replicas."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

import msgspec

from scheduler.explain.causes.codes import CauseCode
from scheduler.explain.causes.external import ExternalCauseFinder
from scheduler.manifests.cluster_snapshot import ClusterSnapshot
from scheduler.manifests.lookup import get_pod_group_name
from scheduler.manifests.profiles import Profiles
from scheduler.model.owners import owner_of
from scheduler.model.pod import PodInfo
from scheduler.simulation.driver import Simulation


class Replicas(msgspec.Struct):
    kind: str
    name: str
    # Its pods that have not ended, and those of them that have no node or would find none.
    replicas: int
    waiting: int


class PodSelector:
    def __init__(self, snapshot: ClusterSnapshot, profiles: Profiles, seed: int) -> None:
        self._snapshot = snapshot
        self._profiles = profiles
        self._seed = seed
        self._new = {pod.uid: pod for pod in snapshot.list_new_pods()}
        self._external_causes = ExternalCauseFinder(snapshot, profiles)

    def is_new(self, pod: PodInfo) -> bool:
        return pod.uid in self._new

    def select_pod(self, pods: list[PodInfo]) -> PodInfo:
        """Return the first unbound pod. Among new pods, return the first that would be unschedulable."""
        if len(pods) == 1:
            return pods[0]
        return min(pods, key=lambda pod: (bool(pod.node_name), _has_ended(pod), not self._is_pending(pod)))

    def group_by_workload(self, pods: Iterable[PodInfo]) -> list[list[PodInfo]]:
        """Workloads with a Pending pod sort first."""
        groups = defaultdict(list)
        for pod in pods:
            groups[pod.namespace, _get_workload(pod) or ("Pod", pod.name)].append(pod)
        return sorted(groups.values(), key=lambda group: not any(map(self._is_pending, group)))

    def count_replicas(self, pod: PodInfo, named: list[PodInfo]) -> Replicas | None:
        """`named` are the pods from which `pod` was selected. Return None if it has no workload."""
        workload = _get_workload(pod)
        if workload is None:
            return None
        if any(_get_workload(each) != workload for each in named) and (group := get_pod_group_name(pod)):
            workload, replica_pods = ("PodGroup", group), named
        else:
            pods = self._snapshot.pods.values()
            replica_pods = [p for p in pods if p.namespace == pod.namespace and _get_workload(p) == workload]
        live = [each for each in replica_pods if not _has_ended(each)]
        return Replicas(*workload, len(live), sum(map(self._is_pending, live)))

    def _is_pending(self, pod: PodInfo) -> bool:
        if pod.node_name or _has_ended(pod):
            return False
        if not self.is_new(pod) or pod.uid not in self._new_pod_nodes:
            return True
        cause = self._external_causes.find_cause(pod)
        return cause is not None and cause.code in (CauseCode.NO_SCHEDULER, CauseCode.NO_LEADER)

    @cached_property
    def _new_pod_nodes(self) -> dict[str, str]:
        return (
            Simulation(self._snapshot, self._profiles, self._seed)
            .schedule_pods(list(self._new.values()))
            .nodes
        )


def _has_ended(pod: PodInfo) -> bool:
    return pod.finished or pod.terminating


def _get_workload(pod: PodInfo) -> tuple[str, str] | None:
    """Return the kind and name of the pod's workload, or None."""
    if pod.controller:
        return owner_of(pod)
    return ("PodGroup", group) if (group := get_pod_group_name(pod)) else None
