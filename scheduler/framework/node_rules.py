"""Node selectors and tolerations as kernels over Rows."""

from operator import attrgetter

import numpy as np

from scheduler.cache.arrays import Ints, Mask
from scheduler.cache.cluster import Cluster
from scheduler.cache.rows import Rows
from scheduler.model.affinity import NodeRule
from scheduler.model.selectors import NodeTerm, Requirement, Selector, as_integer
from scheduler.model.taints import Taint, Toleration, untolerated

TAINTS = attrgetter("taints")


def _integers(cluster: Cluster, key: str) -> tuple[Ints, Mask]:
    """By cluster row: a label's value as a number, and whether it is one."""
    classes = cluster.nodes.classes(key)
    numbers, codes = [*map(as_integer, classes.values), None], classes.column.view[: len(cluster)]
    is_number = np.array([number is not None for number in numbers])
    return np.array([number or 0 for number in numbers], np.int64)[codes], is_number[codes]


def meets(requirement: Requirement, rows: Rows) -> Mask:
    operator = requirement.operator
    if operator in ("Gt", "Lt"):
        numbers, is_number = rows.cluster.derive(_integers, requirement.key)
        if (limit := as_integer(next(iter(requirement.values)))) is None:
            return np.zeros(rows.size, np.bool_)
        numbers = rows.take(numbers)
        return rows.take(is_number) & (numbers > limit if operator == "Gt" else numbers < limit)
    # Looking the values up avoids a visit to every distinct one, which for hostnames is every node.
    classes = rows.cluster.nodes.classes(requirement.key)
    table = np.full(len(classes.values) + 1, operator in ("NotIn", "Exists"))
    table[[classes.code_of[value] for value in requirement.values if value in classes.code_of]] = (
        operator == "In"
    )
    table[-1] = requirement.accepts(None)
    matches: Mask = table[rows.take(classes.column.view)]
    return matches


def matches_selector(selector: Selector, rows: Rows) -> Mask:
    matches = np.ones(rows.size, np.bool_)
    for requirement in selector.requirements:
        matches &= meets(requirement, rows)
    return matches


def matches_term(term: NodeTerm, rows: Rows) -> Mask:
    matches = matches_selector(term.labels, rows)
    for field in term.names:
        # The last item takes the names of nodes that do not exist.
        by_row = np.zeros(len(rows.cluster) + 1, np.bool_)
        by_row[[rows.cluster.row_of(name) for name in field.values]] = True
        named = rows.take(by_row)
        matches &= named if field.operator == "In" else ~named
    return matches


def matches_rule(rule: NodeRule, rows: Rows) -> Mask:
    matches = matches_selector(rule.selector, rows)
    if rule.terms is not None:
        any_term = np.zeros(rows.size, np.bool_)
        for term in rule.terms:
            any_term |= matches_term(term, rows)
        matches &= any_term
    return matches


def count_untolerated(tolerations: tuple[Toleration, ...], effects: tuple[str, ...], rows: Rows) -> Ints:
    by_key: dict[str, list[Toleration]] = {}
    for toleration in dict.fromkeys(tolerations):
        by_key.setdefault(toleration.key, []).append(toleration)
    tolerated: dict[Taint, bool] = {}

    def count(taints: tuple[Taint, ...] | None) -> int:
        for taint in taints or ():
            if taint not in tolerated:
                relevant = (*by_key.get(taint.key, ()), *by_key.get("", ()))
                tolerated[taint] = not untolerated((taint,), relevant, effects)
        return sum(not tolerated[taint] for taint in taints or ())

    return rows.map(TAINTS, count, np.int64)


def get_named_nodes(rule: NodeRule) -> frozenset[str] | None:
    """Return the names that the rule allows if every term lists some, as a DaemonSet's does."""
    if not rule.terms:
        return None
    names: set[str] = set()
    for term in rule.terms:
        lists = [field.values for field in term.names if field.operator == "In"]
        if not lists:
            return None
        names |= frozenset.intersection(*lists)
    return frozenset(names)
