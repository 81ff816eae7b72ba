"""Binds a pod through the Binding API."""

from typing import override

from scheduler.cache.cluster import Cluster
from scheduler.framework.interface import Bind, Binding
from scheduler.framework.spec import Spec
from scheduler.model.pod import PodInfo

_PLAIN = Binding()


class DefaultBinder(Bind):
    spec = Spec("DefaultBinder")

    @override
    def bind(self, pod: PodInfo, node: str, cluster: Cluster) -> Binding:
        return _PLAIN
