"""Where claims that wait for their first consumer can get a volume: an existing one, or else a new one."""

from collections import defaultdict

import numpy as np

from scheduler.cache.arrays import Ints, Mask
from scheduler.cache.cluster import Cluster
from scheduler.cache.rows import Rows
from scheduler.framework.node_rules import matches_selector
from scheduler.plugins.storage.index import StorageIndex
from scheduler.plugins.storage.near_volumes import NearVolumes
from scheduler.plugins.storage.objects import NO_PROVISIONER, Claim, CSIDriver, Reach, StorageClass, Volume
from scheduler.plugins.storage.volume_pool import NO_VOLUME, is_like


def reaches(reach: Reach, rows: Rows) -> Mask:
    reached = np.zeros(rows.size, np.bool_)
    for selector in reach:
        reached |= matches_selector(selector, rows)
    return reached


class Search:
    """All arrays are by cluster row."""

    def __init__(self, claims: list[Claim], cluster: Cluster) -> None:
        self._cluster = cluster
        self._rows = Rows(cluster)
        self.no_volume = np.zeros(len(cluster), np.bool_)
        self.no_space = np.zeros(len(cluster), np.bool_)
        # For each claim: some volumes, and by row the number of the one that it gets.
        self._found: list[tuple[Claim, list[Volume], Ints]] = []
        self._taken: defaultdict[str, list[Ints]] = defaultdict(list)
        self._near: dict[str, NearVolumes] = {}
        pinned = {claim.key: node for claim in claims if (node := self._selected_node(claim))}
        for node in pinned.values():
            self.no_volume |= self._rows.numbers != cluster.row_of(node)
        # A node is put down to the first claim that fails on it, and pinned claims come first.
        for claim in sorted(claims, key=lambda claim: claim.key not in pinned):
            volumes, numbers = (
                ([], np.full(len(cluster), NO_VOLUME)) if claim.key in pinned else self._match(claim)
            )
            self._found.append((claim, volumes, numbers))
            self._provision(claim, (numbers == NO_VOLUME) & ~self.no_volume & ~self.no_space)

    def volumes_on(self, row: int) -> list[tuple[Claim, Volume | None]]:
        """None where the volume is to be provisioned."""
        return [
            (claim, None if n[row] == NO_VOLUME else volumes[n[row]]) for claim, volumes, n in self._found
        ]

    def near_miss(self, claim: Claim, row: int) -> str:
        """For `explain`: why the claim has no volume on this row, if there is more to say."""
        if node := self._selected_node(claim):
            return "" if self._cluster.row_of(node) == row else f"its volume is being provisioned for {node}"
        if any(each.key == claim.key and volume for each, volume in self.volumes_on(row)):
            return ""
        storage_class = self._cluster.objects.all(StorageClass)[claim.storage_class]
        if storage_class.provisioner not in NO_PROVISIONER:
            labels = self._cluster.nodes.infos[row].labels
            is_allowed = any(selector.matches(labels) for selector in storage_class.reach)
            return "" if is_allowed else "the node is outside the class's allowedTopologies"
        if claim.key not in self._near:
            self._near[claim.key] = NearVolumes(claim, self._cluster)
        return self._near[claim.key].on(row)

    def _selected_node(self, claim: Claim) -> str:
        promise = self._cluster.get_index(StorageIndex).promise_to(claim)
        return promise.node if promise and not promise.volume else claim.selected_node

    def _match(self, claim: Claim) -> tuple[list[Volume], Ints]:
        objects, storage = self._cluster.objects, self._cluster.get_index(StorageIndex)
        promise = storage.promise_to(claim)
        promised = objects.all(Volume).get(promise.volume) if promise else None
        set_aside = [v for v in objects.where(Volume, "claim_key", claim.key) if v.is_meant_for(claim)]
        for volume in [promised] if promised else set_aside:
            fits = volume.size >= claim.size and is_like(volume, claim) and not volume.terminating
            if fits and volume.storage_class == claim.storage_class:
                return [volume], np.where(reaches(volume.reach, self._rows), 0, NO_VOLUME)
        pool, taken = storage.pool(claim.storage_class), self._taken[claim.storage_class]
        taken.append(pool.match(claim, taken))
        return pool.volumes, taken[-1]

    def _provision(self, claim: Claim, needed: Mask) -> None:
        objects, storage = self._cluster.objects, self._cluster.get_index(StorageIndex)
        storage_class = objects.all(StorageClass)[claim.storage_class]
        if storage_class.provisioner in NO_PROVISIONER:
            self.no_volume |= needed
            return
        allowed = reaches(storage_class.reach, self._rows)
        self.no_volume |= needed & ~allowed
        driver = objects.all(CSIDriver).get(storage_class.provisioner)
        if driver is not None and driver.reports_capacity:
            self.no_space |= needed & allowed & (storage.largest_new_volume(storage_class.key) < claim.size)
