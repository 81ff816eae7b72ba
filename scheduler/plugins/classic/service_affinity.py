"""The classic policy that gathers a Service's pods by some node labels, and spreads them by others."""

from collections.abc import Iterator
from typing import NamedTuple, override

import numpy as np

from scheduler.cache.arrays import Ints, Scores
from scheduler.cache.cluster import Cluster
from scheduler.cache.countable import PodSelector
from scheduler.cache.rows import Rows
from scheduler.framework.args import Args
from scheduler.framework.interface import MAX_SCORE, SKIP, Filter, Rejection, Score, Skip
from scheduler.framework.node_rules import matches_selector
from scheduler.framework.spec import Scope, Spec
from scheduler.model.changes import Change
from scheduler.model.pod import PodInfo
from scheduler.model.selectors import Selector, equal_to


class ServiceAffinityArgs(Args, frozen=True):
    affinity_labels: tuple[str, ...] = ()
    anti_affinity_labels_preference: tuple[str, ...] = ()


class _Spread(NamedTuple):
    pods: PodSelector
    # For each label, the feasible nodes' codes.
    domains: list[Ints]


class ServiceAffinity(Filter[Selector], Score[_Spread]):
    spec = Spec(
        "ServiceAffinity",
        args=ServiceAffinityArgs,
        scope=Scope.NODE_SPEC,
        wakes_on=(
            Change.POD_DELETE | Change.POD_LABELS | Change.NODE_LABELS | Change.NODE_DELETE | Change.WORKLOAD
        ),
    )

    def __init__(self, args: ServiceAffinityArgs) -> None:
        self._args = args

    @override
    def pre_filter(self, pod: PodInfo, cluster: Cluster) -> Selector | Skip:
        """Each label's value comes from the pod's nodeSelector, or else from the node of a pod like it."""
        keys = self._args.affinity_labels
        values: dict[str, str] = {}
        if keys and cluster.objects.services_of(pod):
            peers = cluster.counts.of(PodSelector(equal_to(pod.labels), frozenset((pod.namespace,))))
            if (row := next(iter(peers), None)) is not None:
                values.update(cluster.nodes.infos[row].labels)
        values.update(
            (requirement.key, min(requirement.values)) for requirement in pod.node_rule.selector.requirements
        )
        selector = equal_to({key: values[key] for key in keys if key in values})
        return selector if selector.requirements else SKIP

    @override
    def filter(self, selector: Selector, rows: Rows) -> Iterator[Rejection]:
        yield Rejection(~matches_selector(selector, rows), "node(s) didn't match service affinity")

    @override
    def pre_score(self, pod: PodInfo, feasible: Rows) -> _Spread | Skip:
        keys = self._args.anti_affinity_labels_preference
        services = feasible.cluster.objects.services_of(pod) if keys else []
        if not services:
            return SKIP
        selector = min(services, key=lambda service: service.key).selector
        return _Spread(
            PodSelector(selector, frozenset((pod.namespace,)), False), list(map(feasible.domain, keys))
        )

    @override
    def score(self, state: _Spread, rows: Rows) -> Scores:
        return rows.count(state.pods)

    @override
    def normalize(self, state: _Spread, counts: Scores) -> Scores:
        """For each label, the share of the pods that are elsewhere. A node without the label gets nothing."""
        total, scores = counts.sum(), np.zeros(len(counts))
        for codes in state.domains:
            here = np.bincount(codes + 1, counts)[codes + 1]
            elsewhere = (total - here) / total if total else 1
            scores += (codes >= 0) * (MAX_SCORE * elsewhere / len(state.domains))
        return np.floor(scores)
