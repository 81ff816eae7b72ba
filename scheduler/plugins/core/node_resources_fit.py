"""Keeps a pod off nodes that lack room for it, and scores how full it would leave the others."""

from collections.abc import Collection, Iterator
from functools import partial
from itertools import pairwise
from typing import Annotated, Literal, NamedTuple, override

import numpy as np
from msgspec import Meta

from scheduler.cache.arrays import Floats, Scores
from scheduler.cache.cluster import Cluster
from scheduler.cache.rows import Rows
from scheduler.cache.usage import PODS, SCORED
from scheduler.framework.args import Args
from scheduler.framework.interface import MAX_SCORE, Capacity, Rejection, Score
from scheduler.framework.spec import ArgumentError, Scope, Spec
from scheduler.model.changes import Change
from scheduler.model.pod import PodInfo
from scheduler.model.resources import is_extended
from scheduler.model.selectors import key_problem
from scheduler.model.values import FrozenMap
from scheduler.plugins.core.allocation import CPU_AND_MEMORY, NATIVE, Fullness, ResourceSpec, fullness
from scheduler.plugins.shared.wording import amounts, resource_name

_TOO_MANY_PODS = "Too many pods"


class ShapePoint(Args, frozen=True):
    utilization: Annotated[int, Meta(ge=0, le=100)] = 0
    score: Annotated[int, Meta(ge=0, le=10)] = 0


class RatioArgs(Args, frozen=True):
    shape: tuple[ShapePoint, ...] = ()


class ScoringStrategy(Args, frozen=True):
    type: Literal["LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"]
    resources: tuple[ResourceSpec, ...] = ()
    requested_to_capacity_ratio: RatioArgs | None = None


class NodeResourcesFitArgs(Args, frozen=True):
    ignored_resources: tuple[str, ...] = ()
    ignored_resource_groups: tuple[str, ...] = ()
    scoring_strategy: ScoringStrategy = ScoringStrategy(type="LeastAllocated")


# (resource, weight, the pod's request) for each resource that counts.
_Scored = tuple[tuple[str, int, int], ...]


class _PartlyBacked(NamedTuple):
    requests: FrozenMap[int]
    # Devices see to these on the nodes that do not offer them.
    supplied: frozenset[str]


_Needs = FrozenMap[int] | _PartlyBacked


class NodeResourcesFit(Capacity[_Needs], Score[_Scored]):
    spec = Spec(
        "NodeResourcesFit",
        args=NodeResourcesFitArgs,
        scope=Scope.NODE_PODS,
        score_scope=Scope.NODE_PODS,
        sums_only=True,
        wakes_on=Change.POD_DELETE | Change.NODE_ALLOCATABLE,
    )

    def __init__(self, args: NodeResourcesFitArgs) -> None:
        for i, resource in enumerate(args.ignored_resources):
            if problem := key_problem(resource):
                raise ArgumentError(f"ignoredResources[{i}]", problem)
        for i, group in enumerate(args.ignored_resource_groups):
            if "/" in group:
                raise ArgumentError(
                    f"ignoredResourceGroups[{i}]", "a group is the part of a name before the /"
                )
        self._ignored = frozenset(args.ignored_resources)
        self._ignored_groups = frozenset(args.ignored_resource_groups)
        strategy = args.scoring_strategy
        self._weights = [(spec.name, spec.weight or 1) for spec in strategy.resources or CPU_AND_MEMORY]
        self._least = strategy.type == "LeastAllocated"
        self._curve = None
        if strategy.type == "RequestedToCapacityRatio":
            self._curve = _curve((strategy.requested_to_capacity_ratio or RatioArgs()).shape)

    @override
    def pre_filter(self, pod: PodInfo, cluster: Cluster) -> _Needs:
        requests = pod.resources.requests
        if self._ignored or self._ignored_groups:
            requests = FrozenMap({name: n for name, n in requests.items() if not self._ignores(name)})
        if pod.devices is not None and pod.devices.supplied:
            return _PartlyBacked(requests, pod.devices.supplied)
        return requests

    def _ignores(self, name: str) -> bool:
        return is_extended(name) and (name in self._ignored or name.partition("/")[0] in self._ignored_groups)

    @override
    def filter(self, needs: _Needs, rows: Rows) -> Iterator[Rejection]:
        requests, supplied = _parts(needs)
        yield Rejection(rows.requested(PODS) >= rows.allocatable(PODS), _TOO_MANY_PODS, True, False)
        for name, amount in requests.items():
            allocatable = rows.allocatable(name)
            big_enough = partial(np.greater_equal, allocatable, amount)
            lacking = allocatable - rows.requested(name) < amount
            if name in supplied:
                lacking &= allocatable > 0
            yield Rejection(lacking, _insufficient(name), big_enough, False)

    @override
    def capacity(self, needs: _Needs, rows: Rows) -> Floats:
        requests, supplied = _parts(needs)
        most = (rows.allocatable(PODS) - rows.requested(PODS)).astype(np.float64)
        for name, amount in requests.items():
            allocatable = rows.allocatable(name)
            room = (allocatable - rows.requested(name)) / amount
            most = np.minimum(most, np.where(allocatable > 0, room, most) if name in supplied else room)
        return most.clip(0)

    @override
    def describe(self, pod: PodInfo, needs: _Needs, message: str, node: Rows) -> str:
        requests, _ = _parts(needs)
        name = next((name for name in requests if message == _insufficient(name)), PODS)
        allocatable, requested = int(node.allocatable(name)[0]), int(node.requested(name)[0])
        if name == PODS:
            return f"holds {requested} of {allocatable} pods" if allocatable else "has no allocatable pods"
        wants, free = amounts(name, requests[name], max(allocatable - requested, 0))
        text = f"needs {wants} {resource_name(name)}, " + (f"{free} free" if allocatable else "has none")
        if node.is_what_if and any(
            name in p.requests for p in node.cluster.nominees_on(node.node_at(0).name)
        ):
            return f"{text} beside nominated pods"
        return text

    @override
    def pre_score(self, pod: PodInfo, feasible: Rows) -> _Scored:
        requests = pod.resources.scored_incoming
        return tuple([(n, w, requests.get(n, 0)) for n, w in self._weights if n in NATIVE or n in requests])

    @override
    def score(self, resources: _Scored, rows: Rows) -> Scores:
        total = np.zeros(rows.size)
        weights: Floats | int = 0
        for name, weight, request in resources:
            full = fullness(rows, name, SCORED.get(name, name), request)
            score, counted = self._percent(full), full.offered
            if self._curve is not None:
                score = self._curve[score.astype(np.intp)]
                # A resource that scores 0 leaves the average altogether.
                counted = score > 0 if counted is None else counted & (score > 0)
            if counted is not None:
                score *= counted
            total += score if weight == 1 else score * weight
            weights = weights + (weight if counted is None else counted * float(weight))
        total /= max(weights, 1) if isinstance(weights, int) else np.maximum(weights, 1)
        if self._curve is not None:
            total += 0.5
        return np.floor(total, out=total)

    def _percent(self, full: Fullness) -> Floats:
        """Free or used, rounded down. Multiplying first keeps the result that of integer division."""
        part = full.allocatable - full.used if self._least else full.used
        part *= MAX_SCORE
        part /= full.allocatable
        return np.floor(part, out=part)


def _parts(needs: _Needs) -> tuple[FrozenMap[int], Collection[str]]:
    return needs if isinstance(needs, _PartlyBacked) else (needs, ())


def _insufficient(resource: str) -> str:
    return f"Insufficient {resource}"


def _curve(shape: tuple[ShapePoint, ...]) -> Floats:
    """The score for each utilization from 0 to 100, as upstream's BuildBrokenLinearFunction gives it."""
    path = "scoringStrategy.requestedToCapacityRatio.shape"
    if not shape:
        raise ArgumentError(path, "needs at least one point")
    curve = np.full(101, 10.0 * shape[-1].score)
    curve[: shape[0].utilization + 1] = 10 * shape[0].score
    for i, (left, right) in enumerate(pairwise(shape), 1):
        run, rise = right.utilization - left.utilization, 10 * (right.score - left.score)
        if run <= 0:
            raise ArgumentError(f"{path}[{i}].utilization", "must be greater than that of the point before")
        curve[left.utilization : right.utilization + 1] = 10 * left.score + np.trunc(
            np.arange(run + 1) * rise / run
        )
    return curve
