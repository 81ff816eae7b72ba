"""For `explain`: the volume that comes nearest to suiting a claim on a node, and why it does not."""

from typing import NamedTuple

from scheduler.cache.cluster import Cluster
from scheduler.model.quantity import format_amount
from scheduler.plugins.shared.wording import selector_text
from scheduler.plugins.storage.index import StorageIndex
from scheduler.plugins.storage.objects import Claim, Reach, Volume
from scheduler.plugins.storage.volume_pool import NodeFinder


class _Miss(NamedTuple):
    """The nearer sorts first."""

    fault_count: int
    size_gap: int
    name: str
    faults: list[str]


class NearVolumes:
    """It looks through the class's volumes once, however many nodes are asked about."""

    def __init__(self, claim: Claim, cluster: Cluster) -> None:
        promised = {each.volume: key for key, each in cluster.get_index(StorageIndex).promises.items()}
        by_reach: dict[Reach, _Miss] = {}
        for volume in cluster.objects.where(Volume, "storage_class", claim.storage_class):
            faults = _faults(volume, claim, volume.claim_key or promised.get(volume.key, ""))
            miss = _Miss(len(faults), abs(volume.size - claim.size), volume.key, faults)
            by_reach[volume.reach] = min(miss, by_reach.get(volume.reach, miss))
        finder = NodeFinder(cluster.nodes.infos)
        self._by_row: dict[int, _Miss] = {}
        # For the nodes that reach no volume. One that is of no use anywhere is not worth naming there.
        self._elsewhere = ""
        for reach, miss in sorted(by_reach.items(), key=lambda item: item[1]):
            rows = [row for selector in reach for row in finder.rows(selector)]
            for row in rows:
                self._by_row.setdefault(row, miss)
            if not (miss.faults or self._elsewhere):
                where = " or ".join(map(selector_text, reach))
                where = f"is on {cluster.nodes.infos[rows[0]].name}" if len(rows) == 1 else f"needs {where}"
                self._elsewhere = f"volume {miss.name} would do, but {where}"

    def on(self, row: int) -> str:
        """For a node where the claim gets no volume. Empty if none comes near."""
        if (miss := self._by_row.get(row)) is None:
            return self._elsewhere
        return f"volume {miss.name} {' and '.join(miss.faults) or 'goes to another claim of the pod'}"


def _faults(volume: Volume, claim: Claim, holder: str) -> list[str]:
    faults = []
    if holder == claim.key and volume.claim_uid not in ("", claim.uid):
        faults.append("still belongs to a deleted claim of that name")
    elif holder not in ("", claim.key):
        faults.append(f"is taken by claim {holder}")
    elif volume.terminating:
        faults.append("is being deleted")
    elif not (holder or volume.available):
        faults.append("is not Available")
    if volume.size < claim.size:
        faults.append(f"is too small ({format_amount('storage', volume.size)})")
    if modes := [mode for mode in claim.access_modes if mode not in volume.access_modes]:
        faults.append(f"is not {' or '.join(modes)}")
    if volume.volume_mode != claim.volume_mode:
        faults.append(f"has volumeMode {volume.volume_mode}")
    if volume.attributes_class != claim.attributes_class:
        faults.append("has another volumeAttributesClassName")
    if not claim.selector.matches(volume.labels):
        faults.append("does not match the claim's selector")
    return faults
