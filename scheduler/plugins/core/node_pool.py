"""Confines every profile to the nodes with one label. No profile can turn it off."""

from collections.abc import Iterator
from typing import override

from msgspec.structs import replace

from scheduler.cache.cluster import Cluster
from scheduler.cache.rows import Rows
from scheduler.framework.interface import Filter, Rejection
from scheduler.framework.node_rules import matches_selector
from scheduler.framework.spec import Scope, Spec
from scheduler.model.changes import Change
from scheduler.model.pod import PodInfo
from scheduler.model.selectors import equal_to
from scheduler.model.taints import Toleration


class NodePool(Filter[None]):
    spec = Spec("NodePool", scope=Scope.NODE_SPEC, wakes_on=Change.NODE_LABELS)

    def __init__(self, key: str, value: str) -> None:
        self._selector = equal_to({key: value})
        # The taint keeps other schedulers out. Kubelets ignore NoSchedule, so pods need not name it.
        self._toleration = Toleration(key, "Equal", value, "NoSchedule")
        self._message = f"node(s) were outside the node pool {key}={value}"

    def adapt(self, pod: PodInfo) -> PodInfo:
        """As if the pod selected the pool itself, so that spreading does not wait for nodes outside it."""
        rule = replace(pod.node_rule, selector=pod.node_rule.selector & self._selector)
        return replace(pod, node_rule=rule, tolerations=(*pod.tolerations, self._toleration))

    @override
    def pre_filter(self, pod: PodInfo, cluster: Cluster) -> None:
        return None

    @override
    def filter(self, state: None, rows: Rows) -> Iterator[Rejection]:
        yield Rejection(~matches_selector(self._selector, rows), self._message)
