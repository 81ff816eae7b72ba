"""The classic condition checks. They read the conditions themselves, so no toleration gets past them."""

from collections.abc import Iterator
from operator import attrgetter
from typing import override

import numpy as np

from scheduler.cache.arrays import Mask
from scheduler.cache.cluster import Cluster
from scheduler.cache.rows import Rows
from scheduler.framework.interface import Filter, Rejection
from scheduler.framework.spec import Scope, Spec
from scheduler.model.changes import Change
from scheduler.model.pod import PodInfo

_CONDITIONS = attrgetter("conditions")
# The statuses that reject a node. One that does not report a condition passes.
_RULES = (
    ("Ready", ("False", "Unknown"), "node(s) were not ready"),
    ("NetworkUnavailable", ("True", "Unknown"), "node(s) had unavailable network"),
    ("MemoryPressure", ("True",), "node(s) had memory pressure"),
    ("DiskPressure", ("True",), "node(s) had disk pressure"),
    ("PIDPressure", ("True",), "node(s) had pid pressure"),
)


class NodeConditions(Filter[bool]):
    spec = Spec("NodeConditions", scope=Scope.NODE_SPEC, wakes_on=Change.NODE_CONDITIONS)

    @override
    def pre_filter(self, pod: PodInfo, cluster: Cluster) -> bool:
        """Whether the pod is BestEffort. Memory pressure keeps out only those."""
        return pod.resources.best_effort

    @override
    def filter(self, best_effort: bool, rows: Rows) -> Iterator[Rejection]:
        for condition, bad, message in _RULES:
            if best_effort or condition != "MemoryPressure":
                yield Rejection(_has(rows, condition, bad), message)


def _has(rows: Rows, condition: str, statuses: tuple[str, ...]) -> Mask:
    return rows.map(_CONDITIONS, lambda conditions: (conditions or {}).get(condition) in statuses, np.bool_)
