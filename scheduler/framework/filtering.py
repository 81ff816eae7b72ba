"""PreFilter and Filter: which nodes can take a pod, and why the others cannot."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from random import Random
from typing import Any, NamedTuple

import numpy as np

from scheduler.cache.arrays import Floats, Indices, Mask, among
from scheduler.cache.cluster import Cluster
from scheduler.cache.rows import PodSet, Rows
from scheduler.framework.interface import (
    SKIP,
    Capacity,
    Failure,
    Filter,
    FilterFailure,
    Grouping,
    Narrow,
    PluginError,
    PreFilter,
    Reject,
    Rejection,
    Stopwatch,
    Unjudged,
)
from scheduler.framework.nominated_pods import (
    RESERVATION_PLUGIN,
    describe_reservations,
    get_blocking_nominees,
    select_nominated_pods,
    select_placeholders,
)
from scheduler.framework.result_cache import PluginResultCache
from scheduler.framework.spec import Scope
from scheduler.model.changes import Change, Changes
from scheduler.model.pod import PodInfo

_PLENTY = 1e6


class Reason(NamedTuple):
    plugin: str
    message: str
    # Row numbers in the cluster.
    rows: Indices


@dataclass(slots=True)
class Diagnosis:
    """Why nodes were rejected. Each node is put down to the first plugin that rejected it."""

    # By cluster row: rejected, but for a reason that evicting pods could remove.
    resolvable: Mask
    reasons: list[Reason] = field(default_factory=list)
    wakes_on: Changes = Change.NODE_ADD
    # Set if the pod was refused as a whole, before any node was tried.
    pod_reason: str = ""
    # Some rows were not judged.
    unfinished: bool = False
    # See `SchedulingFailure.redacted_names`.
    redacted_names: list[str] = field(default_factory=list)

    @property
    def plugins(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(reason.plugin for reason in self.reasons))

    def count_rejected(self) -> int:
        rejected = np.zeros(len(self.resolvable), np.bool_)
        for reason in self.reasons:
            rejected[reason.rows] = True
        return int(np.count_nonzero(rejected))

    def tally(self) -> Counter[str]:
        counts: Counter[str] = Counter()
        for reason in self.reasons:
            counts[reason.message] += len(reason.rows)
        return counts


class FilterStep:
    """A filter's parts, looked up once. `run` is None if only its PreFilter is enabled."""

    __slots__ = ("name", "plugin", "prepare", "recheck", "run", "spec")

    def __init__(self, plugin: PreFilter[Any], *, filters: bool = True) -> None:
        self.plugin = plugin
        self.spec = plugin.spec
        self.name = plugin.name
        self.prepare = plugin.pre_filter
        self.run = plugin.filter if filters and isinstance(plugin, Filter) else None
        if isinstance(plugin, Filter):
            self.recheck = plugin.recheck


def _rejections(step: FilterStep, state: Any, rows: Rows, *, recheck: bool = False) -> list[Rejection]:
    assert step.run is not None
    try:
        rejections = list(step.recheck(state, rows) if recheck else step.run(state, rows))
        for rejection in rejections:
            if rejection.rows.shape != (rows.size,) or rejection.rows.dtype.kind != "b":
                raise ValueError("a Rejection needs an array with one bool for each row")
        return rejections
    except Exception as error:
        raise PluginError("Filter", step.name, error) from error


def _rejected(step: FilterStep, state: Any, rows: Rows, *, may_fail: bool = False) -> Mask:
    rejected = np.zeros(rows.size, np.bool_)
    for rejection in _rejections(step, state, rows):
        if may_fail and type(rejection) is Failure and rejection.rows.any():
            raise FilterFailure(step.name, rejection.message)
        rejected |= rejection.rows
    return rejected


class Attempt:
    """One pod's filters, prepared against the cluster as it is now. Use it before the cluster changes."""

    __slots__ = ("_narrowed", "_nominees", "cluster", "grouping", "pod", "random", "refused", "steps")

    def __init__(
        self,
        pod: PodInfo,
        filters: Iterable[FilterStep],
        cluster: Cluster,
        random: Random,
        watch: Stopwatch | None = None,
        grouping: Grouping | None = None,
    ) -> None:
        self.pod = pod
        self.grouping = grouping
        self.cluster = cluster
        self.random = random
        self.steps: list[tuple[FilterStep, Any]] = []
        self.refused: tuple[FilterStep, str] | None = None
        self._narrowed: list[tuple[FilterStep, frozenset[str]]] = []
        self._nominees = get_blocking_nominees(pod, cluster) if cluster.nominees.pods else None
        for step in filters:
            try:
                state = step.prepare(pod, cluster)
            except Exception as error:
                raise PluginError("PreFilter", step.name, error) from error
            if watch:
                watch.lap("PreFilter", step.name)
            if state is SKIP:
                continue
            if type(state) is Reject:
                self.refused = (step, state.message)
                return
            if type(state) is Narrow:
                self._narrowed.append((step, state.node_names))
                state = state.state
            if step.run is not None:
                self.steps.append((step, state))

    def candidates(self) -> Rows:
        """The rows that PreFilter left."""
        if self.refused:
            return Rows(self.cluster, np.empty(0, np.intp))
        if not self._narrowed:
            return Rows(self.cluster)
        names = frozenset.intersection(*(names for _, names in self._narrowed))
        rows = sorted(row for row in map(self.cluster.row_of, names) if row >= 0)
        return Rows(self.cluster, np.array(rows, np.intp))

    def feasible(self, result_cache: PluginResultCache, watch: Stopwatch | None = None) -> Rows:
        rows = self.candidates()
        if not isinstance(rows.index, slice):
            cheap = [(step, state) for step, state in self.steps if not step.spec.costly]
            costly = [(step, state) for step, state in self.steps if step.spec.costly]
            return self._finish(rows.subset((~self._rejected_by(cheap, rows)).nonzero()[0]), costly, None)
        rejected = np.zeros(rows.size, np.bool_)
        costly = []
        for step, state in self.steps:
            if step.spec.costly:
                costly.append((step, state))
                continue
            if step.spec.scope is not Scope.CLUSTER:
                try:
                    rejected |= result_cache.over_all(
                        step, state, step.spec.scope, partial(_rejected, step), step.spec.sums_only
                    )
                except TypeError as error:
                    raise PluginError("Filter", step.name, error) from error
            else:
                for rejection in _rejections(step, state, rows):
                    rejected |= rejection.rows
            if watch:
                watch.lap("Filter", step.name)
        if np.count_nonzero(rejected):
            rows = rows.subset((~rejected).nonzero()[0])
        return self._finish(rows, costly, watch)

    def _finish(self, rows: Rows, costly: list[tuple[FilterStep, Any]], watch: Stopwatch | None) -> Rows:
        """Of the rows that the other filters passed, those that the costly ones and the nominees leave."""
        if costly and self._nominees is not None:
            # A node that is held for a nominee must not end the attempt with a `Failure`.
            cheap = [(step, state) for step, state in self._pod_steps() if not step.spec.costly]
            rows = self._filter_with_nominees(rows, cheap)
        for step, state in costly:
            if rows.size:
                rows = rows.subset((~_rejected(step, state, rows, may_fail=True)).nonzero()[0])
            if watch:
                watch.lap("Filter", step.name)
        if self._nominees is not None:
            rows = self._filter_with_nominees(rows, self._pod_steps())
        return rows

    def fits(self, rows: Rows, *, pods_only: bool = False) -> Mask:
        """Which rows pass every filter, or with `pods_only` every filter that looks at other pods."""
        fits = ~self._rejected_by(self._pod_steps() if pods_only else self.steps, rows)
        return fits if self._nominees is None else self._fits_beside_nominees(rows, fits, self._pod_steps())

    def still_fits(self, row: int) -> bool:
        """For a pod that holds capacity there already, so that nominees have no claim against it."""
        rows = Rows(self.cluster, np.array([row]))
        rejections = (
            each for step, state in self.steps for each in _rejections(step, state, rows, recheck=True)
        )
        return not any(rejection.rows[0] for rejection in rejections)

    def places(self, rows: Rows, *, at_most: bool) -> Floats:
        """How many such pods each row could take, with fractions.

        With `at_most` it is a bound for pods that differ in their labels, names and volumes too.
        """
        places = np.full(rows.size, 0.0 if self.refused and not at_most else _PLENTY)
        for step, state in self.steps:
            if isinstance(step.plugin, Capacity):
                places = np.minimum(places, step.plugin.capacity(state, rows))
            elif not at_most or (step.spec.scope is Scope.NODE_SPEC and not step.spec.reads_names):
                places[_rejected(step, state, rows)] = 0
        return places

    def suits(self, row: int) -> bool:
        """Whether the node passes the filters that no eviction can sway, such as that on its taints."""
        steps = [(step, state) for step, state in self.steps if step.spec.scope is Scope.NODE_SPEC]
        return row >= 0 and not self._rejected_by(steps, Rows(self.cluster, np.array([row]))).any()

    def _pod_steps(self) -> list[tuple[FilterStep, Any]]:
        return [(step, state) for step, state in self.steps if step.spec.scope is not Scope.NODE_SPEC]

    def _rejected_by(self, steps: Iterable[tuple[FilterStep, Any]], rows: Rows) -> Mask:
        rejected = np.zeros(rows.size, np.bool_)
        if rows.size:
            for step, state in steps:
                rejected |= _rejected(step, state, rows)
        return rejected

    def _contested(self, rows: Rows) -> Mask:
        contested = np.zeros(len(self.cluster), np.bool_)
        if self._nominees is not None:
            contested[self._nominees.rows] = True
        return rows.take(contested)

    def _filter_with_nominees(self, rows: Rows, steps: list[tuple[FilterStep, Any]]) -> Rows:
        return rows.subset(self._fits_beside_nominees(rows, np.ones(rows.size, np.bool_), steps).nonzero()[0])

    def _fits_beside_nominees(self, rows: Rows, fits: Mask, steps: list[tuple[FilterStep, Any]]) -> Mask:
        """A pod must fit with the nominees and without: they may come, but cannot be relied on."""
        assert self._nominees is not None
        positions = np.flatnonzero(fits & self._contested(rows))
        fits[positions] = ~self._rejected_by(steps, rows.subset(positions).adding(self._nominees))
        return fits

    def diagnose(self, rows: Rows | None = None) -> Diagnosis:
        """Why the rows, or with None all nodes, do not fit. Rows that do fit get no reason."""
        diagnosis = Diagnosis(np.zeros(len(self.cluster), np.bool_))
        if self.refused:
            step, diagnosis.pod_reason = self.refused
            diagnosis.reasons.append(Reason(step.name, diagnosis.pod_reason, np.arange(len(self.cluster))))
            diagnosis.wakes_on |= step.spec.wakes_on
            return diagnosis
        if rows is None:
            rows = self.candidates()
            if self._narrowed:
                self._diagnose_narrowing(rows, diagnosis)
        if self._nominees is not None:
            rows = self._diagnose_reservations(rows, self._nominees, diagnosis)
            contested = self._contested(rows)
            passed = self._diagnose_filters(
                rows.subset(np.flatnonzero(contested)).adding(self._nominees), diagnosis
            )
            rows = rows.subset(np.flatnonzero(~contested | among(rows.numbers, passed)))
        self._diagnose_filters(rows, diagnosis)
        return diagnosis

    def _diagnose_reservations(self, rows: Rows, blocking_nominees: PodSet, diagnosis: Diagnosis) -> Rows:
        """Name the gang where the pod would fit but for the capacity held for it. Returns the other rows."""
        if not len((holds := select_placeholders(blocking_nominees)).slots):
            return rows
        held = rows.subset(np.flatnonzero(among(rows.numbers, holds.rows)))
        refused = self._rejected_by(self.steps, held)
        refused |= self._rejected_by(self._pod_steps(), held.adding(select_nominated_pods(blocking_nominees)))
        held = held.subset(np.flatnonzero(~refused))
        # The filters still say what would help there, but their words would blame the wrong thing.
        said = len(diagnosis.reasons)
        kept_out = held.numbers[
            ~among(held.numbers, self._diagnose_filters(held.adding(blocking_nominees), diagnosis))
        ]
        holders = describe_reservations(holds, kept_out, self.pod.namespace, diagnosis.redacted_names)
        diagnosis.reasons[said:] = [Reason(RESERVATION_PLUGIN, *each) for each in holders]
        if len(kept_out):
            diagnosis.wakes_on |= Change.POD_DELETE
        return rows.subset(np.flatnonzero(~among(rows.numbers, kept_out)))

    def _diagnose_narrowing(self, candidates: Rows, diagnosis: Diagnosis) -> None:
        names = sorted(step.name for step, _ in self._narrowed)
        others = np.delete(np.arange(len(self.cluster)), candidates.numbers)
        if len(others):
            message = f"node(s) didn't satisfy plugin(s) [{' '.join(names)}]"
            diagnosis.reasons.append(Reason(names[0], message, others))
        for step, _ in self._narrowed:
            diagnosis.wakes_on |= step.spec.wakes_on

    def _diagnose_filters(self, rows: Rows, diagnosis: Diagnosis) -> Indices:
        """Returns the numbers of the rows that no plugin rejected."""
        for step, state in self.steps:
            if not rows.size:
                break
            rejected = settled = hopeless = np.zeros(rows.size, np.bool_)
            numbers = rows.numbers
            for rejection in _rejections(step, state, rows):
                broken = rejection.rows & ~settled
                if not np.count_nonzero(broken):
                    continue
                diagnosis.reasons.append(Reason(step.name, rejection.message, numbers[broken]))
                diagnosis.unfinished |= type(rejection) is Unjudged
                resolvable = rejection.resolvable
                if resolvable is not True:
                    try:
                        hopeless = hopeless | (broken & ~resolvable() if resolvable else broken)
                    except Exception as error:
                        raise PluginError("Filter", step.name, error) from error
                rejected = rejected | broken
                if rejection.final:
                    settled = settled | broken
            if np.count_nonzero(rejected):
                diagnosis.wakes_on |= step.spec.wakes_on
                diagnosis.resolvable[numbers[rejected & ~hopeless]] = True
                rows = rows.subset((~rejected).nonzero()[0])
        return rows.numbers

    def every_rejection(self, rows: Rows) -> Iterator[tuple[FilterStep, Any, Rejection]]:
        """Every rule of every filter, not only each node's first, with the nominated pods in place."""
        rows = self.beside_nominees(rows)
        for step, state in self.steps:
            for rejection in _rejections(step, state, rows):
                yield step, state, rejection

    def beside_nominees(self, rows: Rows) -> Rows:
        return rows if self._nominees is None else rows.adding(self._nominees)
