"""Prefers nodes whose resources the pod would leave equally full."""

from typing import override

import numpy as np

from scheduler.cache.arrays import Floats, Scores
from scheduler.cache.rows import Rows
from scheduler.framework.args import Args
from scheduler.framework.interface import MAX_SCORE, SKIP, Score, Skip
from scheduler.framework.spec import ArgumentError, Scope, Spec
from scheduler.model.pod import PodInfo
from scheduler.plugins.core.allocation import CPU_AND_MEMORY, NATIVE, Fullness, ResourceSpec, fullness

_Requests = tuple[tuple[str, int], ...]


class NodeResourcesBalancedAllocationArgs(Args, frozen=True):
    resources: tuple[ResourceSpec, ...] = ()


class NodeResourcesBalancedAllocation(Score[_Requests]):
    spec = Spec(
        "NodeResourcesBalancedAllocation",
        args=NodeResourcesBalancedAllocationArgs,
        score_scope=Scope.NODE_PODS,
        sums_only=True,
    )

    def __init__(self, args: NodeResourcesBalancedAllocationArgs) -> None:
        self._names: list[str] = []
        for i, spec in enumerate(args.resources or CPU_AND_MEMORY):
            if spec.weight > 1:
                raise ArgumentError(f"resources[{i}].weight", "must be 1")
            if spec.name in self._names:
                raise ArgumentError(f"resources[{i}].name", f"{spec.name!r} is listed twice")
            self._names.append(spec.name)

    @override
    def pre_score(self, pod: PodInfo, feasible: Rows) -> _Requests | Skip:
        requests = pod.resources.requests
        if requests.keys().isdisjoint(self._names):
            return SKIP
        return tuple(
            [(name, requests.get(name, 0)) for name in self._names if name in NATIVE or name in requests]
        )

    @override
    def score(self, requests: _Requests, rows: Rows) -> Scores:
        """Keeps the order of float operations of upstream's balancedResourceScorer."""
        resources = [fullness(rows, name, name, request) for name, request in requests]
        if len(resources) == 2 and resources[0].offered is None and resources[1].offered is None:
            first, second = resources
            deviation = np.abs(first.used / first.allocatable - second.used / second.allocatable)
            deviation *= 0.5
        else:
            deviation = _deviation(resources, rows.size)
        score: Floats = 1.0 - deviation
        score *= MAX_SCORE
        return np.floor(score, out=score)


def _deviation(resources: list[Fullness], size: int) -> Floats:
    """The standard deviation of the fractions in use, over the resources that each node has."""
    fractions = np.array([full.used / full.allocatable for full in resources])
    offered = np.array(
        [np.ones(size, np.bool_) if full.offered is None else full.offered for full in resources]
    )
    count = offered.sum(axis=0)
    divisor = np.maximum(count, 1)
    mean = np.add.accumulate(fractions)[-1] / divisor
    general: Floats = np.sqrt(np.add.accumulate(np.square(fractions - mean) * offered)[-1] / divisor)
    of_two: Floats = (fractions.max(axis=0) - np.where(offered, fractions, 1).min(axis=0)) / 2
    return np.where(count == 2, of_two, general)
