"""Keeps a pod out of the queue while it has scheduling gates."""

from typing import override

from scheduler.cache.cluster import Cluster
from scheduler.framework.interface import PreEnqueue, Reject
from scheduler.framework.spec import Spec
from scheduler.model.changes import Change
from scheduler.model.pod import PodInfo


class SchedulingGates(PreEnqueue):
    spec = Spec(
        "SchedulingGates",
        # Only an edit to the pod itself removes a gate.
        wakes_on=Change.NONE,
    )

    @override
    def pre_enqueue(self, pod: PodInfo, cluster: Cluster) -> Reject | None:
        return Reject(f"waiting for scheduling gates: [{' '.join(pod.gates)}]") if pod.gates else None
