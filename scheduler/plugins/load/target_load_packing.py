"""Trimaran's TargetLoadPacking: fill nodes up to a target of measured CPU use, and then spread."""

from typing import Annotated, Literal, override

import numpy as np
from msgspec import Meta, field

from scheduler.cache.arrays import Scores
from scheduler.cache.rows import Rows
from scheduler.framework.interface import (
    MAX_SCORE,
    Score,
)
from scheduler.framework.spec import ArgumentError, Scope, Spec
from scheduler.model.pod import PodInfo
from scheduler.model.quantity import Quantity, parse_amount
from scheduler.plugins.load.index import Load, cpu_terms
from scheduler.plugins.load.providers import LoadArgs, LoadPlugin, NodeUse, nearest


class TargetLoadPackingArgs(LoadArgs, frozen=True):
    target_utilization: Annotated[int, Meta(ge=1, le=100)] = 40
    # As in Trimaran, memory may be named and plays no part.
    default_requests: dict[Literal["cpu", "memory"], Quantity] = field(default_factory=dict)
    default_requests_multiplier: str | float = "1.5"


class TargetLoadPacking(Score[float], LoadPlugin):
    spec = Spec("TargetLoadPacking", args=TargetLoadPackingArgs, score_scope=Scope.NODE_PODS)

    def __init__(self, args: TargetLoadPackingArgs) -> None:
        super().__init__(args)
        self._target = args.target_utilization
        try:
            self._default = parse_amount("cpu", args.default_requests.get("cpu", 1))
        except ValueError as error:
            raise ArgumentError("defaultRequests.cpu", str(error)) from None
        try:
            self._multiplier = float(args.default_requests_multiplier)
        except ValueError:
            self._multiplier = 0
        if not 0 < self._multiplier <= 1000:
            raise ArgumentError("defaultRequestsMultiplier", "must be a number above 0, and at most 1000")

    @override
    def pre_score(self, pod: PodInfo, feasible: Rows) -> float:
        """The pod's predicted use in millicores."""
        limited, unlimited, bare = cpu_terms(pod.resources)
        return limited + unlimited * self._multiplier + bare * self._default

    @override
    def score(self, predicted: float, rows: Rows) -> Scores:
        use, target = NodeUse(self.load_source, "cpu", rows), self._target
        new_pods = (
            use[Load.NEW_LIMITED]
            + use[Load.NEW_UNLIMITED] * self._multiplier
            + use[Load.NEW_BARE] * self._default
        )
        percent = 100 * (use.expected(new_pods) + predicted) / np.maximum(use[Load.CAPACITY], 1)
        rising = target + (MAX_SCORE - target) * percent / target
        falling = target * np.maximum(100 - percent, 0) / max(100 - target, 1)
        return nearest(np.where(percent <= target, rising, falling))
