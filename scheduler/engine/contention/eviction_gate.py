"""Holds back evictions until the nodes that they free are fenced, so that no other scheduler takes them."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from scheduler.cache.cluster import Cluster
from scheduler.engine.contention.contested import ContestedNodes
from scheduler.engine.contention.fences import FenceTable
from scheduler.engine.effects import Effect, EvictVictims
from scheduler.engine.queue.queued_pod import QueuedPodInfo
from scheduler.model.pod import PodInfo
from scheduler.model.taints import FENCE

_FENCE_TIMEOUT_SECONDS = 30


@dataclass(slots=True)
class _HeldEvictions:
    members: list[QueuedPodInfo]
    effects: list[EvictVictims]
    nodes: list[str]
    deadline: float


class EvictionGate:
    def __init__(
        self,
        cluster: Cluster,
        fences: FenceTable,
        contested: ContestedNodes,
        effects: list[Effect],
        *,
        is_enabled: bool,
    ) -> None:
        # The schedulerNames of our profiles.
        self.own_names: Collection[str] = ()
        self._cluster = cluster
        self._fences = fences
        self._contested = contested
        self._effects = effects
        self._is_enabled = is_enabled
        self._held: list[_HeldEvictions] = []

    def submit(
        self, members: list[QueuedPodInfo], nodes: Collection[str], effects: list[EvictVictims], now: float
    ) -> None:
        """`nodes` are those to which the unit's `members` are nominated."""
        if self._is_enabled and effects and (contested := self._find_contested(nodes, effects, now)):
            self._held.append(_HeldEvictions(members, effects, contested, now + _FENCE_TIMEOUT_SECONDS))
            self._fences.request(contested, now)
        else:
            self._effects += effects

    def may_lose_nodes(self, nodes: Collection[str], victims: Iterable[PodInfo]) -> bool:
        """Whether another scheduler's pod could take one of the nodes in spite of a fence."""
        if not self._is_enabled:
            return False
        replaced = (victim for victim in victims if self._is_replaced_by_other(victim))
        if any(each.tolerates(FENCE) for victim in replaced for each in victim.tolerations):
            return True
        rows = [row for row in map(self._cluster.row_of, nodes) if row >= 0]
        return bool(self._contested.find_unfenceable()[rows].any())

    def tick(self, now: float) -> Iterator[tuple[EvictVictims, str]]:
        """Release the evictions whose nodes are fenced. Yield those that are cancelled, with the reason."""
        waiting, self._held = self._held, []
        for held in waiting:
            unfenced = [name for name in held.nodes if name not in self._fences.active]
            if any(self._cluster.nominated_node(each.pod.uid) != each.node for each in held.effects):
                yield from ((effect, "") for effect in held.effects)
            elif not unfenced:
                self._effects += held.effects
            elif not self._fences.is_denied(now) and now < held.deadline:
                self._fences.request(held.nodes, now)
                self._held.append(held)
            elif self._may_evict_unfenced(held.members, unfenced):
                self._effects += held.effects
            else:
                cause = self._fences.denial or f"no fence was in place after {_FENCE_TIMEOUT_SECONDS}s"
                message = (
                    "preemption: evicted nothing, because another scheduler's pods would take the freed "
                    f'capacity, and Berth cannot fence node "{unfenced[0]}": {cause}'
                )
                yield from ((effect, message) for effect in held.effects)

    def _find_contested(self, nodes: Collection[str], effects: list[EvictVictims], now: float) -> list[str]:
        victims = (victim for effect in effects for victim in effect.victims)
        if any(map(self._is_replaced_by_other, victims)):
            return sorted(nodes)
        contested = self._contested.find_contested(now)
        return [name for name in sorted(nodes) if (row := self._cluster.row_of(name)) >= 0 and contested[row]]

    def _is_replaced_by_other(self, victim: PodInfo) -> bool:
        """A controller replaces its pod at once, and the replacement goes to the victim's scheduler."""
        return bool(victim.controller) and victim.scheduler_name not in self.own_names

    def _may_evict_unfenced(self, members: list[QueuedPodInfo], nodes: list[str]) -> bool:
        """Allow it once for a unit, if no pod waits for the nodes. Otherwise it could evict without end."""
        rows = [row for row in map(self._cluster.row_of, nodes) if row >= 0]
        if any(entry.has_evicted_unfenced for entry in members) or self._contested.find_awaited()[rows].any():
            return False
        for entry in members:
            entry.has_evicted_unfenced = True
        return True
