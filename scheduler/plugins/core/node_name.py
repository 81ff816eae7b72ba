"""Keeps a pod that names a node off all others."""

from collections.abc import Iterator
from typing import override

from scheduler.cache.cluster import Cluster
from scheduler.cache.rows import Rows
from scheduler.framework.interface import SKIP, Filter, Rejection, Skip
from scheduler.framework.spec import Scope, Spec
from scheduler.model.changes import Change
from scheduler.model.pod import PodInfo


class NodeName(Filter[str]):
    spec = Spec("NodeName", scope=Scope.NODE_SPEC, wakes_on=Change.NONE)

    @override
    def pre_filter(self, pod: PodInfo, cluster: Cluster) -> str | Skip:
        return pod.node_name or SKIP

    @override
    def filter(self, node_name: str, rows: Rows) -> Iterator[Rejection]:
        others = rows.numbers != rows.cluster.row_of(node_name)
        yield Rejection(others, "node(s) didn't match the requested node name")
