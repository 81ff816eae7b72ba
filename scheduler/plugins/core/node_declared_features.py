"""Keeps a pod off nodes whose kubelet does not declare a feature that the pod needs."""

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

_DECLARED = attrgetter("features")


class NodeDeclaredFeatures(Filter[frozenset[str]]):
    spec = Spec("NodeDeclaredFeatures", scope=Scope.NODE_SPEC, wakes_on=Change.NODE_FEATURES)

    @override
    def pre_filter(self, pod: PodInfo, cluster: Cluster) -> frozenset[str] | Skip:
        return pod.features or SKIP

    @override
    def filter(self, needed: frozenset[str], rows: Rows) -> Iterator[Rejection]:
        lacking = rows.map(_DECLARED, lambda declared: not needed.issubset(declared or ()), np.bool_)
        yield Rejection(lacking, "node(s) didn't match Pod's required features")

    @override
    def describe(self, pod: PodInfo, needed: frozenset[str], message: str, node: Rows) -> str:
        missing = sorted(needed.difference(node.node_at(0).features))
        return f"does not declare the feature{'s' * (len(missing) > 1)} {', '.join(missing)}"
