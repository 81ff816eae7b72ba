"""Keeps pods off nodes whose taints they do not tolerate, and steers them from PreferNoSchedule taints."""

from collections.abc import Iterator
from typing import override

from scheduler.cache.arrays import Scores
from scheduler.cache.cluster import Cluster
from scheduler.cache.rows import Rows
from scheduler.framework.interface import (
    MAX_SCORE,
    SKIP,
    Filter,
    Rejection,
    Score,
    Skip,
    Uniform,
)
from scheduler.framework.node_rules import TAINTS, count_untolerated
from scheduler.framework.scoring import share_of_max
from scheduler.framework.spec import Scope, Spec
from scheduler.model.changes import Change
from scheduler.model.pod import PodInfo
from scheduler.model.taints import BLOCKING, DISCOURAGING, Toleration, untolerated

Tolerations = tuple[Toleration, ...]
_ALL_BEST = Uniform(MAX_SCORE)


def _effects_in_use(cluster: Cluster) -> frozenset[str]:
    return frozenset(taint.effect for taints in cluster.nodes.classes(TAINTS).values for taint in taints)


class TaintToleration(Filter[Tolerations], Score[Tolerations]):
    spec = Spec(
        "TaintToleration", scope=Scope.NODE_SPEC, score_scope=Scope.NODE_SPEC, wakes_on=Change.NODE_TAINTS
    )

    @override
    def pre_filter(self, pod: PodInfo, cluster: Cluster) -> Tolerations | Skip:
        return SKIP if cluster.derive(_effects_in_use).isdisjoint(BLOCKING) else pod.tolerations

    @override
    def filter(self, tolerations: Tolerations, rows: Rows) -> Iterator[Rejection]:
        yield Rejection(
            count_untolerated(tolerations, BLOCKING, rows) > 0, "node(s) had untolerated taint(s)"
        )

    @override
    def describe(self, pod: PodInfo, tolerations: Tolerations, message: str, node: Rows) -> str:
        taints = untolerated(node.node_at(0).taints, tolerations, BLOCKING)
        return f"has the taint{'s' * (len(taints) > 1)} {', '.join(map(str, taints))}"

    @override
    def pre_score(self, pod: PodInfo, feasible: Rows) -> Tolerations | Uniform:
        return (
            _ALL_BEST
            if feasible.cluster.derive(_effects_in_use).isdisjoint(DISCOURAGING)
            else pod.tolerations
        )

    @override
    def score(self, tolerations: Tolerations, rows: Rows) -> Scores:
        return count_untolerated(tolerations, DISCOURAGING, rows)

    @override
    def normalize(self, tolerations: Tolerations, raw: Scores) -> Scores:
        return MAX_SCORE - share_of_max(raw)
