"""The classic policy that requires or prefers nodes with or without some label keys, for every pod."""

from collections.abc import Iterator
from typing import override

import numpy as np

from scheduler.cache.arrays import Ints, Scores
from scheduler.cache.cluster import Cluster
from scheduler.cache.rows import Rows
from scheduler.framework.args import Args
from scheduler.framework.interface import MAX_SCORE, SKIP, Filter, Rejection, Score, Skip
from scheduler.framework.spec import ArgumentError, Scope, Spec
from scheduler.model.changes import Change
from scheduler.model.pod import PodInfo


class NodeLabelArgs(Args, frozen=True):
    present_labels: tuple[str, ...] = ()
    absent_labels: tuple[str, ...] = ()
    present_labels_preference: tuple[str, ...] = ()
    absent_labels_preference: tuple[str, ...] = ()


# Pairs of a label key, and whether the node should have it.
_Labels = tuple[tuple[str, bool], ...]


class NodeLabel(Filter[_Labels], Score[_Labels]):
    spec = Spec(
        "NodeLabel",
        args=NodeLabelArgs,
        scope=Scope.NODE_SPEC,
        score_scope=Scope.NODE_SPEC,
        wakes_on=Change.NODE_LABELS,
    )

    def __init__(self, args: NodeLabelArgs) -> None:
        self._required = _labels(args.present_labels, args.absent_labels, "absentLabels")
        self._preferred = _labels(
            args.present_labels_preference, args.absent_labels_preference, "absentLabelsPreference"
        )

    @override
    def pre_filter(self, pod: PodInfo, cluster: Cluster) -> _Labels | Skip:
        return self._required or SKIP

    @override
    def filter(self, labels: _Labels, rows: Rows) -> Iterator[Rejection]:
        yield Rejection(_met(labels, rows) < len(labels), "node(s) didn't have the requested labels")

    @override
    def pre_score(self, pod: PodInfo, feasible: Rows) -> _Labels | Skip:
        return self._preferred or SKIP

    @override
    def score(self, labels: _Labels, rows: Rows) -> Scores:
        return MAX_SCORE * _met(labels, rows) // len(labels)


def _labels(present: tuple[str, ...], absent: tuple[str, ...], path: str) -> _Labels:
    if both := set(present) & set(absent):
        raise ArgumentError(path, f"{min(both)!r} cannot be both present and absent")
    return (*((key, True) for key in present), *((key, False) for key in absent))


def _met(labels: _Labels, rows: Rows) -> Ints:
    met = np.zeros(rows.size, np.int64)
    for key, present in labels:
        met += (rows.domain(key) >= 0) == present
    return met
