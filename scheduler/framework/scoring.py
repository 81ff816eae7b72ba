"""PreScore, Score and NormalizeScore."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from scheduler.cache.arrays import Floats, Scores
from scheduler.cache.rows import Rows
from scheduler.framework.interface import MAX_SCORE, SKIP, PluginError, Score, Stopwatch, Uniform
from scheduler.framework.result_cache import PluginResultCache
from scheduler.framework.spec import Scope
from scheduler.model.pod import PodInfo


class ScoreStep:
    """A score's parts, looked up once."""

    __slots__ = ("name", "normalize", "plugin", "prepare", "run", "spec", "weight")

    def __init__(self, plugin: Score[Any], weight: int) -> None:
        self.plugin = plugin
        self.spec = plugin.spec
        self.name = plugin.name
        self.weight = weight
        self.prepare = plugin.pre_score
        self.run = plugin.score
        self.normalize = plugin.normalize


class PluginScores(NamedTuple):
    plugin: str
    weight: int
    # Normalised, not yet weighted. One number if all nodes got the same.
    scores: Scores | int

    def weighted(self, position: int) -> int:
        return self.weight * (
            self.scores if isinstance(self.scores, int) else int(self.scores.item(position))
        )


def score_nodes(
    pod: PodInfo,
    steps: Iterable[ScoreStep],
    feasible: Rows,
    result_cache: PluginResultCache,
    watch: Stopwatch | None = None,
) -> list[PluginScores]:
    """The scores of each plugin that did not skip. They are valid until the next pod is scored."""
    results = []
    for step in steps:
        point = "PreScore"
        try:
            state = step.prepare(pod, feasible)
            if watch:
                watch.lap(point, step.name)
            if state is SKIP:
                continue
            if type(state) is Uniform:
                results.append(PluginScores(step.name, step.weight, state.score))
                continue
            point = "Score"
            if step.spec.score_scope is Scope.CLUSTER:
                scores = step.run(state, feasible)
            else:
                scores = result_cache.over_all(
                    step, state, step.spec.score_scope, step.run, step.spec.sums_only
                )[feasible.index]
            scores = step.normalize(state, scores)
            if scores.shape != (feasible.size,) or scores.dtype.kind not in "fiub":
                raise ValueError("scores must be an array with one number for each row")
        except Exception as error:
            raise PluginError(point, step.name, error) from error
        if watch:
            watch.lap(point, step.name)
        results.append(PluginScores(step.name, step.weight, scores))
    return results


def ranking(results: list[PluginScores], size: int) -> Floats:
    """Each node's total, less what all nodes got alike."""
    total = np.zeros(size)
    for _, weight, scores in results:
        if not isinstance(scores, int):
            total += scores if weight == 1 else scores * float(weight)
    return total


def share_of_max(raw: Scores) -> Scores:
    """Upstream's DefaultNormalizeScore: 100 for the highest, in proportion for the rest, rounded down."""
    highest = raw.max()
    return np.floor(raw * float(MAX_SCORE) / highest) if highest else raw
