"""The classic fixed attach limits, for nodes whose CSINode states none."""

from collections.abc import Iterator
from typing import Annotated, override

import numpy as np
from msgspec import Meta

from scheduler.cache.cluster import Cluster
from scheduler.cache.rows import Rows
from scheduler.framework.args import Args
from scheduler.framework.interface import SKIP, Filter, Rejection, Skip
from scheduler.framework.spec import Spec
from scheduler.model.changes import Change
from scheduler.model.pod import PodInfo
from scheduler.model.volumes import AZURE_DISK, EBS, GCE_PD
from scheduler.plugins.storage.attach_limits import EXCEEDED, exceeds
from scheduler.plugins.storage.attachments import UNLIMITED, Attachable, Attachments
from scheduler.plugins.storage.kinds import STORAGE


class LimitArgs(Args, frozen=True):
    max_volumes: Annotated[int, Meta(ge=0, lt=UNLIMITED)] | None = None


def _spec(name: str) -> Spec:
    return Spec(name, args=LimitArgs, wakes_on=STORAGE | Change.POD_DELETE | Change.NODE_ALLOCATABLE)


class _Limits(Filter[frozenset[Attachable]]):
    driver: str
    default: int
    # A node that lists this resource gives its own limit.
    resource: str

    def __init__(self, args: LimitArgs) -> None:
        self._limit = self.default if args.max_volumes is None else args.max_volumes

    @override
    def pre_filter(self, pod: PodInfo, cluster: Cluster) -> frozenset[Attachable] | Skip:
        return (
            frozenset(v for v in cluster.get_index(Attachments).of_pods([pod]) if v[0] == self.driver) or SKIP
        )

    @override
    def filter(self, volumes: frozenset[Attachable], rows: Rows) -> Iterator[Rejection]:
        own = Rows(rows.cluster).allocatable(self.resource)
        left_to_csi = rows.cluster.get_index(Attachments).limits(self.driver) != UNLIMITED
        limits = np.where(left_to_csi, UNLIMITED, np.where(own > 0, own, self._limit))
        yield Rejection(exceeds(self.driver, volumes, limits, rows), EXCEEDED, True)


class EBSLimits(_Limits):
    spec = _spec("EBSLimits")
    driver = EBS
    default = 39
    resource = "attachable-volumes-aws-ebs"


class GCEPDLimits(_Limits):
    spec = _spec("GCEPDLimits")
    driver = GCE_PD
    default = 16
    resource = "attachable-volumes-gce-pd"


class AzureDiskLimits(_Limits):
    spec = _spec("AzureDiskLimits")
    driver = AZURE_DISK
    default = 16
    resource = "attachable-volumes-azure-disk"
