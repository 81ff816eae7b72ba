"""Trimaran's LoadVariationRiskBalancing: prefer nodes whose measured use is both low and steady."""

import math
from typing import Annotated, override

import numpy as np
from msgspec import Meta

from scheduler.cache.arrays import Scores
from scheduler.cache.rows import Rows
from scheduler.framework.interface import (
    MAX_SCORE,
    Score,
)
from scheduler.framework.spec import Scope, Spec
from scheduler.model.pod import PodInfo
from scheduler.plugins.load.index import Load
from scheduler.plugins.load.providers import LoadArgs, LoadPlugin, NodeUse, nearest, share
from scheduler.plugins.load.samples import MEASURED

_Factor = Annotated[float, Meta(ge=0, le=1000)]


class LoadVariationRiskBalancingArgs(LoadArgs, frozen=True):
    safe_variance_margin: _Factor = 1
    safe_variance_sensitivity: _Factor = 1


class LoadVariationRiskBalancing(Score[tuple[int, ...]], LoadPlugin):
    spec = Spec(
        "LoadVariationRiskBalancing", args=LoadVariationRiskBalancingArgs, score_scope=Scope.NODE_PODS
    )

    def __init__(self, args: LoadVariationRiskBalancingArgs) -> None:
        super().__init__(args)
        self._margin = args.safe_variance_margin
        self._power = 1 / args.safe_variance_sensitivity if args.safe_variance_sensitivity else math.inf

    @override
    def pre_score(self, pod: PodInfo, feasible: Rows) -> tuple[int, ...]:
        return tuple(pod.requests.get(resource, 0) for resource in MEASURED)

    @override
    def score(self, requests: tuple[int, ...], rows: Rows) -> Scores:
        worst = np.zeros(rows.size)
        for resource, request in zip(MEASURED, requests, strict=True):
            use, allocatable = NodeUse(self.load_source, resource, rows), rows.allocatable(resource)
            mu = share(use.expected(use[Load.NEW_SCORED]) + request, allocatable)
            sigma = share(use[Load.DEVIATION], allocatable)
            worst = np.maximum(worst, (mu + np.minimum(self._margin * sigma**self._power, 1)) / 2)
        return nearest(MAX_SCORE * (1 - worst))
