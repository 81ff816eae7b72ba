"""nodeSelector and node affinity, with the terms that a profile adds to every pod."""

from collections.abc import Iterator
from typing import override

import numpy as np

from scheduler.cache.arrays import Scores
from scheduler.cache.cluster import Cluster
from scheduler.cache.rows import Rows
from scheduler.framework.args import Args
from scheduler.framework.interface import (
    SKIP,
    Filter,
    Narrow,
    Reject,
    Rejection,
    Score,
    Skip,
    WarmUp,
)
from scheduler.framework.node_rules import get_named_nodes, matches_rule, matches_term
from scheduler.framework.scoring import share_of_max
from scheduler.framework.spec import ArgumentError, Scope, Spec
from scheduler.model.affinity import ANY_NODE, NodePreferences, NodeRule, WireNodeAffinity, node_affinity
from scheduler.model.changes import Change
from scheduler.model.node import NodeInfo
from scheduler.model.pod import PodInfo
from scheduler.model.selectors import (
    EVERYTHING,
    NODE_NAME_FIELD,
    NOTHING,
    NodeTerm,
    WireNodeSelectorTerm,
    requirement_problem,
)
from scheduler.plugins.shared.wording import requirement_text

_FEW_KEYS = 16
_OUTSIDE_ADDED = "node(s) didn't match scheduler-enforced node affinity"


class NodeAffinityArgs(Args, frozen=True):
    added_affinity: WireNodeAffinity | None = None


class NodeAffinity(Filter[NodeRule], Score[NodePreferences], WarmUp):
    spec = Spec(
        "NodeAffinity",
        args=NodeAffinityArgs,
        scope=Scope.NODE_SPEC,
        score_scope=Scope.NODE_SPEC,
        wakes_on=Change.NODE_LABELS,
    )

    def __init__(self, args: NodeAffinityArgs) -> None:
        if args.added_affinity is not None:
            _check(args.added_affinity)
        self._added_rule, self._added_preferences = node_affinity(args.added_affinity, EVERYTHING)

    @override
    def warm_up(self, pod: PodInfo, cluster: Cluster) -> Iterator[None]:
        terms = (*(pod.node_rule.terms or ()), *(term for _, term in pod.node_preferences))
        selectors = (pod.node_rule.selector, *(term.labels for term in terms))
        keys = {requirement.key for selector in selectors for requirement in selector.requirements}
        if len(keys) > _FEW_KEYS:
            for key in keys:
                cluster.nodes.classes(key)
                yield

    @override
    def pre_filter(self, pod: PodInfo, cluster: Cluster) -> NodeRule | Skip | Narrow[NodeRule] | Reject:
        rule = pod.node_rule
        if rule is ANY_NODE and self._added_rule is ANY_NODE:
            return SKIP
        names = get_named_nodes(rule)
        if names is None:
            return rule
        return Narrow(rule, names) if names else Reject("pod affinity terms conflict")

    @override
    def filter(self, rule: NodeRule, rows: Rows) -> Iterator[Rejection]:
        if self._added_rule is not ANY_NODE:
            outside = ~matches_rule(self._added_rule, rows)
            yield Rejection(outside, _OUTSIDE_ADDED)
        yield Rejection(~matches_rule(rule, rows), "node(s) didn't match Pod's node affinity/selector")

    @override
    def describe(self, pod: PodInfo, rule: NodeRule, message: str, node: Rows) -> str:
        rule = self._added_rule if message == _OUTSIDE_ADDED else rule
        info = node.node_at(0)
        unmet = _unmet(NodeTerm(rule.selector), info)
        # Any one term would do, so the nearest is shown.
        by_term = sorted((_unmet(term, info) for term in rule.terms or ()), key=len)
        return "; ".join(unmet + by_term[0] if by_term else unmet)

    @override
    def pre_score(self, pod: PodInfo, feasible: Rows) -> NodePreferences | Skip:
        return self._added_preferences + pod.node_preferences or SKIP

    @override
    def score(self, preferences: NodePreferences, rows: Rows) -> Scores:
        total = np.zeros(len(rows))
        for weight, term in preferences:
            total += matches_term(term, rows) * weight
        return total

    @override
    def normalize(self, preferences: NodePreferences, raw: Scores) -> Scores:
        return share_of_max(raw)


def _unmet(term: NodeTerm, node: NodeInfo) -> list[str]:
    if term.labels == NOTHING:
        return ["a term that is empty or invalid matches no node"]
    unmet = [f"needs {requirement_text(field)}" for field in term.names if not field.accepts(node.name)]
    for requirement in term.labels.requirements:
        if not requirement.accepts(value := node.labels.get(requirement.key)):
            has = "no such label" if value is None else "another" if value == node.name else value or '""'
            unmet.append(f"needs {requirement_text(requirement)}, has {has}")
    return sorted(unmet)


def _check(affinity: WireNodeAffinity) -> None:
    """An invalid term would quietly match no node, and so strand every pod of the profile."""
    if required := affinity.required_during_scheduling_ignored_during_execution:
        path = "addedAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms"
        if not required.node_selector_terms:
            raise ArgumentError(path, "needs at least one term")
        for i, term in enumerate(required.node_selector_terms):
            _check_term(f"{path}[{i}]", term)
    for i, preferred in enumerate(affinity.preferred_during_scheduling_ignored_during_execution or ()):
        path = f"addedAffinity.preferredDuringSchedulingIgnoredDuringExecution[{i}]"
        if preferred.weight < 0:
            raise ArgumentError(f"{path}.weight", "must not be negative")
        _check_term(f"{path}.preference", preferred.preference or WireNodeSelectorTerm())


def _check_term(path: str, term: WireNodeSelectorTerm) -> None:
    for i, expression in enumerate(term.match_expressions or ()):
        if problem := requirement_problem(expression):
            raise ArgumentError(f"{path}.matchExpressions[{i}]", problem)
    for i, field in enumerate(term.match_fields or ()):
        if (
            field.key != NODE_NAME_FIELD
            or field.operator not in ("In", "NotIn")
            or len(field.values or ()) != 1
        ):
            raise ArgumentError(
                f"{path}.matchFields[{i}]", "must be metadata.name, In or NotIn, and one value"
            )
