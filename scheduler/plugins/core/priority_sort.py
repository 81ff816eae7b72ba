"""Orders the queue by priority, then by how long a pod has waited since its last attempt."""

from typing import override

from scheduler.framework.interface import QueueSort
from scheduler.framework.spec import Spec
from scheduler.model.pod import PodInfo


class PrioritySort(QueueSort):
    spec = Spec("PrioritySort")

    @override
    def sort_key(self, pod: PodInfo, queued_at: float) -> tuple[float, ...]:
        return -pod.priority, queued_at
