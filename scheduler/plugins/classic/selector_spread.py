"""The classic policy that spreads the pods of a Service or controller over nodes and zones."""

from typing import NamedTuple, override

import numpy as np

from scheduler.cache.arrays import Floats, Ints, Scores
from scheduler.cache.countable import PodSelector
from scheduler.cache.rows import Rows
from scheduler.framework.interface import MAX_SCORE, SKIP, Score, Skip
from scheduler.framework.spec import Spec
from scheduler.model.affinity import BETA_REGION, BETA_ZONE, REGION, ZONE
from scheduler.model.node import NodeInfo
from scheduler.model.pod import PodInfo

_ZONE_WEIGHT = 2 / 3


class _State(NamedTuple):
    pods: PodSelector
    # The feasible nodes' codes.
    zones: Ints


def _zone(node: NodeInfo) -> tuple[str, str] | None:
    labels = node.labels
    zone = labels.get(BETA_REGION, labels.get(REGION, "")), labels.get(BETA_ZONE, labels.get(ZONE, ""))
    return zone if any(zone) else None


class SelectorSpread(Score[_State]):
    spec = Spec("SelectorSpread")

    @override
    def pre_score(self, pod: PodInfo, feasible: Rows) -> _State | Skip:
        siblings = feasible.cluster.objects.siblings_of(pod)
        # A pod with constraints of its own has said how it wants to spread.
        if pod.spread or not siblings.requirements:
            return SKIP
        return _State(PodSelector(siblings, frozenset((pod.namespace,)), False), feasible.domain(_zone))

    @override
    def score(self, state: _State, rows: Rows) -> Scores:
        return rows.count(state.pods)

    @override
    def normalize(self, state: _State, counts: Scores) -> Scores:
        zoned = state.zones >= 0
        by_node = _emptiness(counts)
        by_zone = _emptiness(np.bincount(state.zones + 1, counts * zoned)[state.zones + 1])
        return np.floor(np.where(zoned, by_node * (1 - _ZONE_WEIGHT) + _ZONE_WEIGHT * by_zone, by_node))


def _emptiness(counts: Scores) -> Floats:
    most = counts.max()
    return MAX_SCORE * ((most - counts) / most) if most else np.full(len(counts), float(MAX_SCORE))
