"""Keeps two pods from a disk that they cannot share on one node, or from one ReadWriteOncePod claim."""

from collections.abc import Iterator
from typing import NamedTuple, override

from scheduler.cache.cluster import Cluster
from scheduler.cache.rows import Rows
from scheduler.framework.interface import SKIP, Filter, Reject, Rejection, Skip
from scheduler.framework.spec import Spec
from scheduler.model.changes import Change
from scheduler.model.pod import PodInfo
from scheduler.model.volumes import ClaimUse, Disk
from scheduler.plugins.shared.wording import holders, pods_text
from scheduler.plugins.storage.kinds import STORAGE
from scheduler.plugins.storage.objects import Claim

_NEVER_SHARED = "kubernetes.io/aws-ebs"
_SHARED_READ_ONLY = ("kubernetes.io/gce-pd", "kubernetes.io/iscsi", "kubernetes.io/rbd")
_IN_USE = (
    "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode "
    "already in-use by another pod"
)


class _Conflicts(NamedTuple):
    disks: list[Disk]
    claims: list[ClaimUse]


class VolumeRestrictions(Filter[_Conflicts]):
    spec = Spec("VolumeRestrictions", wakes_on=Change.POD_DELETE | STORAGE | Change.NODE_DELETE)

    @override
    def pre_filter(self, pod: PodInfo, cluster: Cluster) -> _Conflicts | Skip | Reject:
        if not pod.volumes:
            return SKIP
        conflicts = _Conflicts([], [])
        for volume in pod.volumes:
            if isinstance(volume, Disk):
                if volume.plugin == _NEVER_SHARED or volume.plugin in _SHARED_READ_ONLY:
                    conflicts.disks.append(Disk(volume.plugin, volume.name, read_only=False))
                    if volume.plugin == _NEVER_SHARED or not volume.read_only:
                        conflicts.disks.append(Disk(volume.plugin, volume.name, read_only=True))
            elif not volume.ephemeral:
                claim = cluster.objects.all(Claim).get(volume.key)
                if claim is None:
                    return Reject(f'persistentvolumeclaim "{volume.name}" not found')
                if "ReadWriteOncePod" in claim.access_modes:
                    conflicts.claims.append(volume)
        return conflicts if conflicts.disks or conflicts.claims else SKIP

    @override
    def filter(self, conflicts: _Conflicts, rows: Rows) -> Iterator[Rejection]:
        for disk in conflicts.disks:
            yield Rejection(rows.count(disk) > 0, "node(s) had no available disk", True)
        for claim in conflicts.claims:
            yield Rejection(rows.cluster.counts.of(claim).total + rows.count_change(claim) > 0, _IN_USE, True)

    @override
    def describe(self, pod: PodInfo, conflicts: _Conflicts, message: str, node: Rows) -> str:
        if message != _IN_USE:
            used = [(f"disk {disk.name}", holders(disk, node)) for disk in conflicts.disks]
        else:
            used = [
                (f"claim {claim.name}", holders(claim, Rows(node.cluster, rows[:1])))
                for claim in conflicts.claims
                if len(rows := node.cluster.counts.of(claim).sparse()[0])
            ]
        return "; ".join(f"{what} is in use by {pods_text(pods)}" for what, pods in used if pods)
