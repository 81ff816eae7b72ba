"""Keeps a pod off nodes that cannot attach more volumes of a CSI driver, or lack one that they must have."""

from collections.abc import Iterator
from typing import override

from scheduler.cache.cluster import Cluster
from scheduler.cache.rows import Rows
from scheduler.framework.interface import SKIP, Filter, Rejection, Skip, WarmUp
from scheduler.framework.spec import Spec
from scheduler.model.changes import Change
from scheduler.model.pod import PodInfo
from scheduler.plugins.storage.attach_limits import EXCEEDED, exceeds
from scheduler.plugins.storage.attachments import Attachable, Attachments
from scheduler.plugins.storage.kinds import STORAGE
from scheduler.plugins.storage.objects import CSIDriver

_MISSING = "{} CSI driver is not installed on the node"


class NodeVolumeLimits(Filter[frozenset[Attachable]], WarmUp):
    spec = Spec("NodeVolumeLimits", wakes_on=STORAGE | Change.POD_DELETE)

    @override
    def warm_up(self, pod: PodInfo, cluster: Cluster) -> Iterator[None]:
        if pod.volumes:
            yield from cluster.get_index(Attachments).warm_up()

    @override
    def pre_filter(self, pod: PodInfo, cluster: Cluster) -> frozenset[Attachable] | Skip:
        return (pod.volumes and cluster.get_index(Attachments).of_pods([pod])) or SKIP

    @override
    def filter(self, volumes: frozenset[Attachable], rows: Rows) -> Iterator[Rejection]:
        attachments, drivers = rows.cluster.get_index(Attachments), _drivers(volumes)
        for driver in drivers:
            declared = rows.cluster.objects.all(CSIDriver).get(driver)
            if declared and declared.must_be_installed:
                yield Rejection(rows.take(attachments.lacking(driver)), _MISSING.format(driver))
        for driver in drivers:
            own = frozenset(volume for volume in volumes if volume[0] == driver)
            yield Rejection(exceeds(driver, own, attachments.limits(driver), rows), EXCEEDED, True)

    @override
    def describe(self, pod: PodInfo, volumes: frozenset[Attachable], message: str, node: Rows) -> str:
        attachments, facts = node.cluster.get_index(Attachments), []
        for driver in _drivers(volumes):
            if message == _MISSING.format(driver):
                return f"lacks the CSI driver {driver}"
            own, limits = frozenset(v for v in volumes if v[0] == driver), attachments.limits(driver)
            if exceeds(driver, own, limits, node)[0]:
                attached, limit = node.take(attachments.attached(driver))[0], node.take(limits)[0]
                facts.append(
                    f"has {attached} of {limit} {driver} volumes attached, and the pod has {len(own)}"
                )
        return "; ".join(facts)


def _drivers(volumes: frozenset[Attachable]) -> list[str]:
    return sorted({driver for driver, _ in volumes})
