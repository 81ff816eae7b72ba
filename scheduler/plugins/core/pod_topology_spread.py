"""Spreads a set of pods over topology domains: by the pod's constraints, or by the profile's defaults."""

import dataclasses
import math
from collections.abc import Iterator
from typing import Literal, NamedTuple, override

import numpy as np
from msgspec.structs import replace

from scheduler.cache.arrays import Floats, Indices, Ints, Mask, Scores
from scheduler.cache.cluster import Cluster
from scheduler.cache.countable import PodSelector
from scheduler.cache.nodes import Classes
from scheduler.cache.rows import Rows
from scheduler.framework.args import Args
from scheduler.framework.interface import (
    MAX_SCORE,
    SKIP,
    Filter,
    Rejection,
    Score,
    Skip,
    WarmUp,
)
from scheduler.framework.node_rules import count_untolerated, matches_rule
from scheduler.framework.spec import ArgumentError, Spec
from scheduler.model.affinity import (
    ANY_NODE,
    HOSTNAME,
    ZONE,
    NodeRule,
    SpreadConstraint,
    WireSpreadConstraint,
    spread_constraint,
)
from scheduler.model.changes import Change
from scheduler.model.pod import PodInfo
from scheduler.model.selectors import NOTHING, Selector, equal_to, key_problem
from scheduler.model.taints import BLOCKING, Toleration
from scheduler.plugins.core.domains import Domains
from scheduler.plugins.shared.wording import selector_text

_MESSAGE = "node(s) didn't match pod topology spread constraints"
_SYSTEM_DEFAULTS = (SpreadConstraint(False, 3, HOSTNAME, NOTHING), SpreadConstraint(False, 5, ZONE, NOTHING))
_FEW_CONSTRAINTS = 2
_IGNORED = -1.0


class PodTopologySpreadArgs(Args, frozen=True):
    default_constraints: tuple[WireSpreadConstraint, ...] = ()
    defaulting_type: Literal["System", "List"] = "System"


class _Eligibility(NamedTuple):
    """Which nodes take part in a constraint."""

    keys: tuple[str, ...]
    rule: NodeRule
    # None if taints are ignored.
    tolerations: tuple[Toleration, ...] | None


class _Hard(NamedTuple):
    domains: Domains
    pods: PodSelector
    eligible: Mask | None
    table: Ints
    # How far above the lowest count a domain may be before the pod is added.
    slack: int
    # The two lowest counts, and the code of the domain with the lowest: a what-if may raise that one.
    lowest: int
    runner_up: int
    lowest_code: int


class _Soft(NamedTuple):
    # By cluster row: the nodes that have every key. None if all count as having them.
    complete: Mask | None
    # Each is a score by domain, or with no Domains by cluster row.
    parts: list[tuple[Domains | None, Floats]]


class PodTopologySpread(Filter[list[_Hard]], Score[_Soft], WarmUp):
    spec = Spec(
        "PodTopologySpread",
        args=PodTopologySpreadArgs,
        wakes_on=(
            Change.POD_ADD
            | Change.POD_DELETE
            | Change.POD_LABELS
            | Change.NODE_DELETE
            | Change.NODE_LABELS
            | Change.NODE_TAINTS
        ),
    )

    def __init__(self, args: PodTopologySpreadArgs) -> None:
        self._system = args.defaulting_type == "System"
        _check(args)
        if args.default_constraints:
            # Their selector comes from the pod's Services and controller.
            self.spec = dataclasses.replace(self.spec, wakes_on=self.spec.wakes_on | Change.WORKLOAD)
        defaults = (
            _SYSTEM_DEFAULTS if self._system else tuple(map(spread_constraint, args.default_constraints))
        )
        self._defaults = {hard: [c for c in defaults if c.hard == hard] for hard in (True, False)}

    def _constraints(self, pod: PodInfo, cluster: Cluster, hard: bool) -> list[SpreadConstraint]:
        if pod.spread:
            return [constraint for constraint in pod.spread if constraint.hard == hard]
        defaults = self._defaults[hard]
        if not defaults:
            return defaults
        siblings = cluster.objects.siblings_of(pod)
        return (
            [replace(c, selector=siblings, match_label_keys=()) for c in defaults]
            if siblings.requirements
            else []
        )

    @override
    def warm_up(self, pod: PodInfo, cluster: Cluster) -> Iterator[None]:
        if len(pod.spread) > _FEW_CONSTRAINTS:
            for constraint in pod.spread:
                cluster.nodes.classes(constraint.topology_key)
                cluster.counts.of(_counted_pods(_selector(constraint, pod), pod))
                yield

    @override
    def pre_filter(self, pod: PodInfo, cluster: Cluster) -> list[_Hard] | Skip:
        constraints = self._constraints(pod, cluster, hard=True)
        if not constraints:
            return SKIP
        keys = tuple(constraint.topology_key for constraint in constraints)
        return [_hard(constraint, keys, pod, cluster) for constraint in constraints]

    @override
    def filter(self, state: list[_Hard], rows: Rows) -> Iterator[Rejection]:
        for hard in state:
            codes = hard.domains.codes(rows)
            if not hard.domains.everywhere:
                yield Rejection(codes < 0, f"{_MESSAGE} (missing required label)")
            if rows.is_what_if:
                change = rows.count_change(hard.pods)
                count = hard.table[codes] + (
                    change if hard.eligible is None else change * rows.take(hard.eligible)
                )
                elsewhere = np.where(codes == hard.lowest_code, hard.runner_up, hard.lowest)
                yield Rejection(count - elsewhere > hard.slack, _MESSAGE, True)
            else:
                yield Rejection((hard.table > hard.lowest + hard.slack)[codes], _MESSAGE, True)

    @override
    def recheck(self, state: list[_Hard], rows: Rows) -> list[Rejection]:
        """The skew holds only at the moment of choice: any later pod without the constraint may exceed it."""
        return []

    @override
    def describe(self, pod: PodInfo, state: list[_Hard], message: str, node: Rows) -> str:
        facts, info = [], node.node_at(0)
        for constraint, hard in zip(self._constraints(pod, node.cluster, hard=True), state, strict=True):
            key, value = constraint.topology_key, info.labels.get(constraint.topology_key)
            if value is None:
                if message != _MESSAGE:
                    facts.append(f"has no label {key}")
            elif message == _MESSAGE and any(each.rows[0] for each in self.filter([hard], node)):
                count = hard.table[hard.domains.codes(node)[0]] + node.count_change(hard.pods)[0]
                where = "" if key == HOSTNAME else f"{key.rpartition('/')[2]} {value} "
                least = f"the emptiest {hard.lowest}" if hard.lowest_code >= 0 else "minDomains is not met"
                pods = f"{count} pod{'s' * int(count != 1)} with {selector_text(hard.pods.selector)}"
                facts.append(f"{where}has {pods}, {least}, and maxSkew is {constraint.max_skew}")
        return "; ".join(facts)

    @override
    def pre_score(self, pod: PodInfo, feasible: Rows) -> _Soft | Skip:
        cluster = feasible.cluster
        constraints = self._constraints(pod, cluster, hard=False)
        if not constraints:
            return SKIP
        # The system defaults must also work on clusters without zones, so they ignore no node.
        keys = tuple(c.topology_key for c in constraints) if pod.spread or not self._system else ()
        complete = cluster.derive(_eligible, _Eligibility(keys, ANY_NODE, None))
        if complete is not None:
            feasible = feasible.subset(feasible.take(complete).nonzero()[0])
        return _Soft(complete, [_soft(constraint, keys, pod, feasible) for constraint in constraints])

    @override
    def score(self, state: _Soft, rows: Rows) -> Scores:
        total = np.zeros(rows.size)
        for domains, table in state.parts:
            total += rows.take(table) if domains is None else table[domains.codes(rows)]
        total += 0.5
        np.floor(total, out=total)
        return total if state.complete is None else np.where(rows.take(state.complete), total, _IGNORED)

    @override
    def normalize(self, state: _Soft, raw: Scores) -> Scores:
        counted = None if state.complete is None else raw != _IGNORED
        highest = raw.max()
        if highest > 0:
            scores = (highest + (raw if counted is None else raw[counted]).min()) - raw
            scores *= MAX_SCORE
            scores /= highest
            np.floor(scores, out=scores)
        else:
            scores = np.full(len(raw), float(MAX_SCORE))
        result: Scores = scores if counted is None else scores * counted
        return result


def _selector(constraint: SpreadConstraint, pod: PodInfo) -> Selector:
    if not constraint.match_label_keys:
        return constraint.selector
    return constraint.selector & equal_to(
        {k: pod.labels[k] for k in constraint.match_label_keys if k in pod.labels}
    )


def _counted_pods(selector: Selector, pod: PodInfo) -> PodSelector:
    """An empty selector counts all of the namespace, as upstream has since fixed it. 1.34.3 counts none."""
    return PodSelector(selector, frozenset((pod.namespace,)), False)


def _eligibility(constraint: SpreadConstraint, keys: tuple[str, ...], pod: PodInfo) -> _Eligibility:
    rule = pod.node_rule if constraint.honor_affinity else ANY_NODE
    return _Eligibility(keys, rule, pod.tolerations if constraint.honor_taints else None)


def _eligible(cluster: Cluster, eligibility: _Eligibility) -> Mask | None:
    """By cluster row; None if every node is."""
    rows = Rows(cluster)
    eligible = matches_rule(eligibility.rule, rows)
    for key in eligibility.keys:
        eligible &= rows.domain(key) >= 0
    if eligibility.tolerations is not None:
        eligible &= count_untolerated(eligibility.tolerations, BLOCKING, rows) == 0
    return None if eligible.all() else eligible


def _eligible_codes(cluster: Cluster, classes: Classes, eligibility: _Eligibility) -> Indices:
    codes = classes.column.view[: len(cluster)]
    eligible = cluster.derive(_eligible, eligibility)
    return np.flatnonzero(np.bincount(codes if eligible is None else codes[eligible]))


def _hard(constraint: SpreadConstraint, keys: tuple[str, ...], pod: PodInfo, cluster: Cluster) -> _Hard:
    selector, eligibility = _selector(constraint, pod), _eligibility(constraint, keys, pod)
    domains, pods = Domains(cluster, constraint.topology_key), _counted_pods(selector, pod)
    eligible = cluster.derive(_eligible, eligibility)
    table = domains.count(pods, eligible)
    codes = cluster.derive(_eligible_codes, domains.classes, eligibility)
    lowest, runner_up, lowest_code = 0, 0, -1
    if len(codes) >= constraint.min_domains:
        counts = table[codes]
        position = counts.argmin()
        lowest, lowest_code = int(counts[position]), int(codes[position])
        counts[position] = 2**31
        runner_up = int(counts[counts.argmin()])
    slack = constraint.max_skew - selector.matches(pod.labels)
    return _Hard(domains, pods, eligible, table, slack, lowest, runner_up, lowest_code)


def _soft(
    constraint: SpreadConstraint, keys: tuple[str, ...], pod: PodInfo, scored: Rows
) -> tuple[Domains | None, Floats]:
    """Upstream's scoreForCount: a pod weighs more the more domains there are."""
    cluster = scored.cluster
    domains, pods = Domains(cluster, constraint.topology_key), _counted_pods(_selector(constraint, pod), pod)
    base = float(constraint.max_skew - 1)
    if constraint.topology_key == HOSTNAME:
        by_row = np.full(len(cluster), base)
        if counts := cluster.counts.of(pods):
            rows, values = counts.sparse()
            by_row[rows] = values * math.log(scored.size + 2) + base
        return None, by_row if domains.everywhere else by_row * (domains.codes(Rows(cluster)) >= 0)

    table = domains.count(pods, cluster.derive(_eligible, _eligibility(constraint, keys, pod)))
    seen = np.zeros(domains.size, np.bool_)
    seen[domains.codes(scored)] = True
    if (blank := domains.classes.code_of.get("")) is not None:
        # Upstream files nodes without the key under the empty value.
        table[blank] += table[-1]
        seen[blank], seen[-1] = seen[blank] or seen[-1], False
    by_domain = table * math.log(np.count_nonzero(seen) + 2) + base
    by_domain[-1] = 0
    return domains, by_domain


def _check(args: PodTopologySpreadArgs) -> None:
    if args.default_constraints and args.defaulting_type == "System":
        raise ArgumentError("defaultingType", "must be List when defaultConstraints are given")
    seen = set()
    for i, constraint in enumerate(args.default_constraints):
        path, pair = f"defaultConstraints[{i}]", (constraint.topology_key, constraint.when_unsatisfiable)
        if constraint.max_skew <= 0:
            raise ArgumentError(f"{path}.maxSkew", "must be greater than 0")
        if constraint.min_domains is not None and constraint.min_domains <= 0:
            raise ArgumentError(f"{path}.minDomains", "must be greater than 0")
        if problem := key_problem(constraint.topology_key):
            raise ArgumentError(f"{path}.topologyKey", problem)
        if constraint.label_selector is not None:
            raise ArgumentError(f"{path}.labelSelector", "must not be set: it is worked out for each pod")
        if pair in seen:
            raise ArgumentError(path, "repeats an earlier topologyKey and whenUnsatisfiable")
        seen.add(pair)
