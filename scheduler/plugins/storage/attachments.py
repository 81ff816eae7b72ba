"""How many volumes of each CSI driver every node has attached, and may have.

Nothing is counted until a pod with volumes comes. From then on only nodes that changed are counted again.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import override

import numpy as np

from scheduler.cache.arrays import Ints, Mask
from scheduler.cache.cluster import Cluster
from scheduler.cache.cluster_index import ClusterIndex
from scheduler.model.kind import Object
from scheduler.model.pod import PodInfo
from scheduler.model.volumes import MIGRATED, ClaimUse
from scheduler.plugins.storage.objects import Attachment, Claim, CSINode, StorageClass, Volume

# (driver, volume handle)
Attachable = tuple[str, str]
UNLIMITED = 2**31
_ROWS_PER_SLICE = 100


class Attachments(ClusterIndex):
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._nodes = cluster.nodes
        self._objects = cluster.objects
        self._generation = -1
        self._stale_rows: set[int] = set()
        # By row: what its pods use.
        self._in_use: list[frozenset[Attachable]] = []
        self._rows_using: dict[Attachable, tuple[int, ...]] = {}
        self._attached: dict[str, Ints] = {}
        self._limits: dict[str, Ints] = {}
        self._installed: dict[str, Ints] = {}

    def of_pods(self, pods: Iterable[PodInfo]) -> frozenset[Attachable]:
        found = set()
        for pod in pods:
            for volume in pod.volumes:
                if isinstance(volume, ClaimUse):
                    claim = self._objects.all(Claim).get(volume.key)
                    found.add(self._of_claim(claim) if claim else ("", ""))
                else:
                    found.add((MIGRATED.get(volume.plugin, ""), volume.name))
        return frozenset(volume for volume in found if volume[0])

    def _of_claim(self, claim: Claim) -> Attachable:
        if volume := self._objects.all(Volume).get(claim.volume_name):
            return volume.driver, volume.handle
        # It has no volume yet, and is expected to get one from its class's provisioner.
        storage_class = self._objects.all(StorageClass).get(claim.storage_class)
        provisioner = storage_class.provisioner if storage_class else ""
        return MIGRATED.get(provisioner, provisioner), f"claim {claim.key}"

    def by_driver(self, in_use: frozenset[Attachable], row: int) -> Counter[str]:
        """With the node's VolumeAttachments, which outlast their pods."""
        volumes, attached = self._objects.all(Volume), set(in_use)
        for attachment in self._objects.where(Attachment, "node", self._nodes.infos[row].name):
            if (volume := volumes.get(attachment.volume_name)) and not volume.in_tree:
                attached.add((attachment.driver, volume.handle))
        return Counter(driver for driver, _ in attached)

    def attached(self, driver: str) -> Ints:
        return self._column(self._attached, driver, 0)

    def limits(self, driver: str) -> Ints:
        return self._column(self._limits, driver, UNLIMITED)

    def lacking(self, driver: str) -> Mask:
        """By row: the node has no CSINode, or one that does not list the driver."""
        lacking: Mask = self._column(self._installed, driver, 0) == 0
        return lacking

    def rows_using(self, volume: Attachable) -> tuple[int, ...]:
        self._refresh()
        # Rows beyond the last are those of deleted nodes, cleared when they are next used.
        return tuple(row for row in self._rows_using.get(volume, ()) if row < len(self._nodes.infos))

    @override
    def object_changed(self, old: Object | None, new: Object | None) -> None:
        for obj in (old, new):
            if isinstance(obj, StorageClass):
                self._generation = -1
            elif obj is not None and self._generation >= 0:
                self._stale_rows.update(row for row in self._rows_concerned(obj) if row >= 0)

    def _rows_concerned(self, obj: Object) -> Iterator[int]:
        cluster = self._cluster
        if isinstance(obj, CSINode):
            yield cluster.row_of(obj.key)
        elif isinstance(obj, Attachment):
            yield cluster.row_of(obj.node)
        elif isinstance(obj, Claim):
            for ephemeral in (False, True):
                yield from cluster.counts.of(ClaimUse(obj.key, ephemeral))
        elif isinstance(obj, Volume):
            for cls in (Claim, Attachment):
                for user in self._objects.where(cls, "volume_name", obj.key):
                    yield from self._rows_concerned(user)

    def _column(self, columns: dict[str, Ints], driver: str, default: int) -> Ints:
        self._refresh()
        size = len(self._nodes.infos)
        return columns[driver][:size] if driver in columns else np.full(size, default)

    def warm_up(self) -> Iterator[None]:
        # Nodes may change faster than they are counted, so there is one pass over the cluster at most.
        for _ in range(len(self._nodes.infos) // _ROWS_PER_SLICE):
            self._refresh(_ROWS_PER_SLICE)
            if not self._stale_rows:
                return
            yield

    def _refresh(self, most: int | None = None) -> None:
        nodes, size = self._nodes, len(self._nodes.infos)
        if self._generation == nodes.generation and not self._stale_rows:
            return
        if size > len(self._in_use) or self._generation < 0:
            self._in_use = [frozenset()] * len(nodes.row_generation)
            self._generation = -1
            for index in (self._rows_using, self._attached, self._limits, self._installed):
                index.clear()
        self._stale_rows.update((nodes.row_generation[:size] > self._generation).nonzero()[0].tolist())
        for _ in range(min(len(self._stale_rows), most or len(self._stale_rows))):
            if (row := self._stale_rows.pop()) < size:
                self._recount(row)
        self._generation = nodes.generation

    def _recount(self, row: int) -> None:
        old, new = self._in_use[row], self.of_pods(self._nodes.states[row].pods.values())
        self._in_use[row] = new
        for volume in old - new:
            if others := tuple(other for other in self._rows_using.pop(volume) if other != row):
                self._rows_using[volume] = others
        for volume in new - old:
            self._rows_using[volume] = (*self._rows_using.get(volume, ()), row)
        csi_node = self._objects.all(CSINode).get(self._nodes.infos[row].name)
        limits = csi_node.limits if csi_node else {}
        for columns, values, default in (
            (self._attached, self.by_driver(new, row), 0),
            (self._limits, limits, UNLIMITED),
            (self._installed, dict.fromkeys(csi_node.drivers if csi_node else (), 1), 0),
        ):
            for driver in values.keys() - columns.keys():
                columns[driver] = np.full(len(self._in_use), default)
            for driver, column in columns.items():
                column[row] = values.get(driver, default)
