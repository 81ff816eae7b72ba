"""Keeps pods off cordoned nodes."""

from collections.abc import Iterator
from operator import attrgetter
from typing import override

import numpy as np

from scheduler.cache.cluster import Cluster
from scheduler.cache.rows import Rows
from scheduler.framework.interface import SKIP, Filter, Rejection, Skip
from scheduler.framework.spec import Scope, Spec
from scheduler.model.changes import Change
from scheduler.model.pod import PodInfo
from scheduler.model.taints import CORDON

_CORDONED = attrgetter("unschedulable")


class NodeUnschedulable(Filter[None]):
    spec = Spec("NodeUnschedulable", scope=Scope.NODE_SPEC, wakes_on=Change.NODE_TAINTS)

    @override
    def pre_filter(self, pod: PodInfo, cluster: Cluster) -> Skip | None:
        if True not in cluster.nodes.classes(_CORDONED).code_of:
            return SKIP
        return SKIP if any(toleration.tolerates(CORDON) for toleration in pod.tolerations) else None

    @override
    def filter(self, state: None, rows: Rows) -> Iterator[Rejection]:
        yield Rejection(rows.map(_CORDONED, bool, np.bool_), "node(s) were unschedulable")

    @override
    def describe(self, pod: PodInfo, state: None, message: str, node: Rows) -> str:
        return "is cordoned"
