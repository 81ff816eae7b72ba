"""Keeps a pod off nodes where one of its host ports is taken."""

from collections.abc import Iterator
from typing import override

from msgspec.structs import astuple

from scheduler.cache.cluster import Cluster
from scheduler.cache.countable import Sum
from scheduler.cache.rows import Rows
from scheduler.framework.interface import SKIP, Filter, Rejection, Skip
from scheduler.framework.spec import Scope, Spec
from scheduler.model.changes import Change
from scheduler.model.pod import ALL_ADDRESSES, HostPort, PodInfo
from scheduler.plugins.shared.wording import holders, pods_text


class NodePorts(Filter[Sum]):
    spec = Spec("NodePorts", scope=Scope.NODE_PODS, wakes_on=Change.POD_DELETE)

    @override
    def pre_filter(self, pod: PodInfo, cluster: Cluster) -> Sum | Skip:
        """The marks that collide with the pod's ports."""
        if not pod.ports:
            return SKIP
        colliding = (
            HostPort(port.protocol, port.port, address)
            for port in pod.ports
            for address in (("",) if port.address == ALL_ADDRESSES else (port.address, ALL_ADDRESSES))
        )
        return Sum(frozenset(colliding))

    @override
    def filter(self, colliding: Sum, rows: Rows) -> Iterator[Rejection]:
        message = "node(s) didn't have free ports for the requested pod ports"
        yield Rejection(rows.count(colliding) > 0, message, resolvable=True)

    @override
    def describe(self, pod: PodInfo, colliding: Sum, message: str, node: Rows) -> str:
        held = {mark for other in holders(colliding, node) for mark in other.marks} & colliding.marks
        ports = sorted((each for each in held if isinstance(each, HostPort)), key=astuple)
        return "; ".join(
            f"host port {p.port}/{p.protocol} is held by {pods_text(holders(p, node))}" for p in ports
        )
