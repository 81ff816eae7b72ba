"""Trimaran's LowRiskOverCommitment: avoid nodes with limits above their size, or use above their requests."""

import math
from typing import Annotated, Literal, override

import numpy as np
from msgspec import Meta, field

from scheduler.cache.arrays import Floats, Scores
from scheduler.cache.cluster import Cluster
from scheduler.cache.rows import Rows
from scheduler.cache.usage import LIMITS
from scheduler.framework.interface import (
    MAX_SCORE,
    Score,
    Uniform,
)
from scheduler.framework.result_cache import PluginResultCache
from scheduler.framework.spec import Scope, Spec
from scheduler.model.pod import PodInfo
from scheduler.plugins.load.beta import log_beta_cdf
from scheduler.plugins.load.index import Load
from scheduler.plugins.load.providers import LoadArgs, LoadPlugin, NodeUse, nearest, share
from scheduler.plugins.load.samples import MEASURED

# (request, limit) for each of MEASURED.
_Demands = tuple[tuple[int, int], ...]
_Weights = dict[Literal["cpu", "memory"], Annotated[float, Meta(ge=0, le=1)]]
# It bounds the work for a nearly constant load. The fitted deviation is then within 0.05% of the node.
_MAX_CONCENTRATION = 1e6


class LowRiskOverCommitmentArgs(LoadArgs, frozen=True):
    smoothing_window_size: Annotated[int, Meta(ge=1, le=10**6)] = 5
    risk_limit_weights: _Weights = field(default_factory=dict)


class LowRiskOverCommitment(Score[_Demands], LoadPlugin):
    spec = Spec("LowRiskOverCommitment", args=LowRiskOverCommitmentArgs, score_scope=Scope.NODE_PODS)

    def __init__(self, args: LowRiskOverCommitmentArgs) -> None:
        super().__init__(args)
        self._widening = math.sqrt(args.smoothing_window_size)
        self._weights = [args.risk_limit_weights.get("cpu", 0.5), args.risk_limit_weights.get("memory", 0.5)]
        # The load risk is the costly part, and is the same for every pod.
        self._result_cache: tuple[Cluster, PluginResultCache] | None = None

    @override
    def pre_score(self, pod: PodInfo, feasible: Rows) -> _Demands | Uniform:
        resources = pod.resources
        if resources.best_effort:
            return Uniform(0)
        return tuple((resources.requests.get(r, 0), resources.limits[i]) for i, r in enumerate(MEASURED))

    @override
    def score(self, demands: _Demands, rows: Rows) -> Scores:
        if self._result_cache is None or self._result_cache[0] is not rows.cluster:
            self._result_cache = rows.cluster, PluginResultCache(rows.cluster)
        worst = np.zeros(rows.size)
        for resource, weight, (request, limit) in zip(MEASURED, self._weights, demands, strict=True):
            allocatable = rows.allocatable(resource)
            requests = np.minimum(rows.requested(resource) + float(request), allocatable)
            limits = rows.requested(LIMITS[resource]) + float(limit)
            limit_risk = np.maximum(limits - allocatable, 0) / np.maximum(limits - requests, 1)
            load_risk = rows.take(
                self._result_cache[1].over_all(self, resource, Scope.NODE_PODS, self._load_risk)
            )
            worst = np.maximum(worst, weight * limit_risk + (1 - weight) * load_risk)
        return nearest(MAX_SCORE * (1 - worst))

    def _load_risk(self, resource: str, rows: Rows) -> Floats:
        """The chance that a node uses more than its pods request, given that they keep to their limits."""
        use, allocatable = NodeUse(self.load_source, resource, rows), rows.allocatable(resource)
        requests = share(rows.requested(resource), allocatable)
        limits = share(rows.requested(LIMITS[resource]), allocatable)
        mu = np.where(use.measured, share(use[Load.LEVEL] + use[Load.NEW_REQUESTS], allocatable), requests)
        widest = mu * (1 - mu)
        variance = np.minimum((share(use[Load.DEVIATION], allocatable) * self._widening) ** 2, 0.99 * widest)
        within: Floats = ((mu <= requests) | (limits == 0)).astype(np.float64)
        fitted = ((variance > 0) & (limits > 0)).nonzero()[0]
        if len(fitted):
            k = np.minimum(widest[fitted] / variance[fitted] - 1, _MAX_CONCENTRATION)
            a, b = mu[fitted] * k, (1 - mu[fitted]) * k
            points = np.concatenate([requests[fitted], limits[fitted]])
            logs = log_beta_cdf(points, np.concatenate([a, a]), np.concatenate([b, b]))
            within[fitted] = np.exp(np.minimum(logs[: len(k)] - logs[len(k) :], 0))
        return 1 - within
