"""Keeps a pod in the zone and region that its volumes' labels name."""

from collections.abc import Iterator
from typing import override

import numpy as np

from scheduler.cache.cluster import Cluster
from scheduler.cache.rows import Rows
from scheduler.framework.interface import SKIP, Filter, Reject, Rejection, Skip
from scheduler.framework.node_rules import meets
from scheduler.framework.spec import Scope, Spec
from scheduler.model.affinity import BETA_REGION, BETA_ZONE, REGION, ZONE
from scheduler.model.changes import Change
from scheduler.model.pod import PodInfo
from scheduler.model.selectors import Requirement
from scheduler.model.volumes import ClaimUse
from scheduler.plugins.shared.wording import requirement_text
from scheduler.plugins.storage.kinds import STORAGE
from scheduler.plugins.storage.objects import Claim, StorageClass, Volume

# Each key, and the one to look for on a node that lacks it.
_KEYS = {BETA_ZONE: ZONE, BETA_REGION: REGION, ZONE: ZONE, REGION: REGION}


class VolumeZone(Filter[frozenset[Requirement]]):
    spec = Spec("VolumeZone", scope=Scope.NODE_SPEC, wakes_on=STORAGE | Change.NODE_LABELS)

    @override
    def pre_filter(self, pod: PodInfo, cluster: Cluster) -> frozenset[Requirement] | Skip | Reject:
        if not pod.volumes:
            return SKIP
        requirements = set()
        for use in pod.volumes:
            volume = _volume_of(use, cluster) if isinstance(use, ClaimUse) and not use.ephemeral else None
            if isinstance(volume, Reject):
                return volume
            if volume is None:
                continue
            for key, value in volume.labels.items():
                # A regional disk lists its zones as a__b. A label with an empty part is ignored.
                if key in _KEYS and all(zones := value.split("__")):
                    requirements.add(Requirement(key, "In", frozenset(zones)))
        return frozenset(requirements) or SKIP

    @override
    def filter(self, requirements: frozenset[Requirement], rows: Rows) -> Iterator[Rejection]:
        # A node with none of the labels is taken to be in a cluster of one zone.
        zoned = np.logical_or.reduce([rows.domain(key) >= 0 for key in _KEYS])
        for requirement in requirements:
            fallback = meets(Requirement(_KEYS[requirement.key], "In", requirement.values), rows)
            inside = np.where(rows.domain(requirement.key) >= 0, meets(requirement, rows), fallback)
            yield Rejection(zoned & ~inside, "node(s) had no available volume zone")

    @override
    def describe(self, pod: PodInfo, requirements: frozenset[Requirement], message: str, node: Rows) -> str:
        unmet = (each for each in requirements if next(self.filter(frozenset((each,)), node)).rows[0])
        return f"its volumes need {', '.join(sorted(map(requirement_text, unmet)))}"


def _volume_of(use: ClaimUse, cluster: Cluster) -> Volume | Reject | None:
    objects = cluster.objects
    claim = objects.all(Claim).get(use.key)
    if claim is None:
        return Reject(f'persistentvolumeclaim "{use.name}" not found')
    if claim.volume_name:
        return objects.all(Volume).get(claim.volume_name) or Reject(
            f'persistentvolume "{claim.volume_name}" not found'
        )
    if not claim.storage_class:
        return Reject("PersistentVolumeClaim had no pv name and storageClass name")
    storage_class = objects.all(StorageClass).get(claim.storage_class)
    if storage_class is None:
        return Reject(f'storageclass.storage.k8s.io "{claim.storage_class}" not found')
    return None if storage_class.waits_for_consumer else Reject("PersistentVolume had no name")
