"""Free volumes and capacity by node, and what has been promised to pods that are not bound yet."""

from typing import NamedTuple, override

import numpy as np

from scheduler.cache.arrays import Ints, Mask
from scheduler.cache.cluster import Cluster
from scheduler.cache.cluster_index import ClusterIndex
from scheduler.model.async_writes import AsyncWrite, Notice
from scheduler.model.kind import Object
from scheduler.model.node import NodeInfo
from scheduler.plugins.storage.objects import (
    Claim,
    CSINode,
    StorageCapacity,
    StorageClass,
    Volume,
)
from scheduler.plugins.storage.volume_pool import NodeFinder, VolumePool


class Promise(NamedTuple):
    """A claim is to get this volume, or if that is empty, a new one made for this node."""

    pod_uid: str
    claim_uid: str
    node: str
    volume: str


class StorageIndex(ClusterIndex):
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._nodes = cluster.nodes
        self._objects = cluster.objects
        # By claim key. All profiles share them, so two pods never get one volume.
        self.promises: dict[str, Promise] = {}
        self._promised: set[str] = set()
        self._notices: list[Notice] = []
        self._forget_rows()

    @override
    def object_changed(self, old: Object | None, new: Object | None) -> None:
        if isinstance(old, NodeInfo) and isinstance(new, NodeInfo) and old.labels == new.labels:
            return
        if old is not None:
            self._changed(old, exists=False)
        if new is not None:
            self._changed(new, exists=True)

    def notify(self, notice: Notice) -> None:
        self._notices.append(notice)
        self._cluster.indexes_with_writes[self] = None

    @override
    def take_writes(self) -> list[AsyncWrite]:
        notices, self._notices = self._notices, []
        # A pod whose gang has given up meanwhile no longer waits.
        return [notice for notice in notices if notice.pod.uid in self._cluster.assumed]

    def _forget_rows(self) -> None:
        """Drop all that is laid out by node."""
        self._finder = NodeFinder(self._nodes.infos)
        self._pools: dict[str, VolumePool] = {}
        self._largest: dict[str, Ints] = {}
        self._migrated: dict[str, Mask] = {}

    def promise(self, claim_key: str, promise: Promise) -> None:
        self.release(claim_key)
        self.promises[claim_key] = promise
        if volume := self._objects.all(Volume).get(promise.volume):
            self._promised.add(volume.key)
            self._changed(volume, exists=True)

    def release(self, claim_key: str) -> None:
        if promise := self.promises.pop(claim_key, None):
            self._promised.discard(promise.volume)
            if volume := self._objects.all(Volume).get(promise.volume):
                self._changed(volume, exists=True)

    def promise_to(self, claim: Claim) -> Promise | None:
        promise = self.promises.get(claim.key)
        return promise if promise and promise.claim_uid == claim.uid else None

    def pool(self, storage_class: str) -> VolumePool:
        if storage_class not in self._pools:
            volumes = self._objects.where(Volume, "storage_class", storage_class)
            free = filter(self._is_free, volumes)
            self._pools[storage_class] = VolumePool(free, self._finder, len(self._nodes.infos))
        return self._pools[storage_class]

    def largest_new_volume(self, storage_class: str) -> Ints:
        """By row, in bytes, as CSIStorageCapacity objects report it. -1 where none does."""
        if storage_class not in self._largest:
            largest = self._largest[storage_class] = np.full(len(self._nodes.infos), -1)
            rows, sizes = [], []
            for capacity in self._objects.where(StorageCapacity, "storage_class", storage_class):
                reached = self._finder.rows(capacity.nodes)
                rows += reached
                sizes += [capacity.largest_volume] * len(reached)
            np.maximum.at(largest, np.array(rows, np.intp), np.array(sizes, np.int64))
        return self._largest[storage_class]

    def migrated(self, plugin: str) -> Mask:
        """By row: whether a CSI driver has taken over from this in-tree plugin."""
        if plugin not in self._migrated:
            names = {node.key for node in self._objects.all(CSINode).values() if plugin in node.migrated}
            self._migrated[plugin] = np.array([node.name in names for node in self._nodes.infos], np.bool_)
        return self._migrated[plugin]

    def _changed(self, obj: Object, *, exists: bool) -> None:
        if isinstance(obj, NodeInfo):
            self._forget_rows()
        elif isinstance(obj, CSINode):
            self._migrated.clear()
        elif isinstance(obj, StorageCapacity):
            self._largest.pop(obj.storage_class, None)
        elif isinstance(obj, Volume):
            pool = self._pools.get(obj.storage_class)
            if pool is not None:
                pool.mark(obj, free=exists and self._is_free(obj))
                if pool.is_mostly_taken:
                    del self._pools[obj.storage_class]
        elif not exists and isinstance(obj, StorageClass):
            self._pools.pop(obj.key, None)
            self._largest.pop(obj.key, None)

    def _is_free(self, volume: Volume) -> bool:
        return volume.available and not (
            volume.claim_key or volume.terminating or volume.key in self._promised
        )
