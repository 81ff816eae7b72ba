"""Pod affinity and anti-affinity: the pod's own terms, and those of the pods already placed."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from functools import reduce
from operator import and_
from typing import Annotated, NamedTuple, override

import numpy as np
from msgspec import Meta

from scheduler.cache.arrays import Ints, Mask, Scores
from scheduler.cache.cluster import Cluster
from scheduler.cache.countable import PodSelector, Sum
from scheduler.cache.rows import PodSet, Rows
from scheduler.cache.terms import Pull
from scheduler.framework.args import Args
from scheduler.framework.interface import MAX_SCORE, SKIP, Filter, Rejection, Score, Skip, WarmUp
from scheduler.framework.nominated_pods import get_other_teams_nominees
from scheduler.framework.spec import Spec
from scheduler.model.affinity import HOSTNAME, PodTerm
from scheduler.model.changes import Change
from scheduler.model.pod import PodInfo
from scheduler.plugins.core.domains import Domains
from scheduler.plugins.core.namespaces import Namespaces
from scheduler.plugins.shared.wording import holders, pods_text, selector_text

_FEW_TERMS = 2
_NOT_ATTRACTED = "node(s) didn't match pod affinity rules"
_AVOIDS = "node(s) didn't match pod anti-affinity rules"
_REPELLED = "node(s) didn't satisfy existing pods anti-affinity rules"


class InterPodAffinityArgs(Args, frozen=True):
    hard_pod_affinity_weight: Annotated[int, Meta(ge=0, le=100)] = 1
    ignore_preferred_terms_of_existing_pods: bool = False


class _Presence:
    """Where some pods are, by the domains of one topology key."""

    __slots__ = ("domains", "key", "table", "what")

    def __init__(self, cluster: Cluster, key: str, what: Hashable) -> None:
        self.key = key
        self.what = what
        self.domains = Domains(cluster, key)
        self.table = self.domains.count(what)
        self.table[-1] = 0

    def add(self, nominees: PodSet | None, cluster: Cluster) -> _Presence:
        if nominees is not None:
            codes = self.domains.codes(Rows(cluster, nominees.rows))
            np.add.at(self.table, codes, nominees.counts(self.what, None) * (codes >= 0))
        return self

    def change(self, rows: Rows) -> Ints:
        return rows.count_change(self.what) * (self.domains.codes(rows) >= 0)

    def near(self, rows: Rows) -> Mask:
        """Whether each row's domain holds any of the pods."""
        codes = self.domains.codes(rows)
        return self.table[codes] + self.change(rows) > 0 if rows.is_what_if else (self.table > 0)[codes]

    def where(self, node: Rows) -> str:
        value = node.node_at(0).labels.get(self.key)
        if value is None:
            return f"near it: it has no label {self.key}"
        return "on it" if self.key == HOSTNAME else f"in {self.key.rpartition('/')[2]} {value}"

    def some_near(self, node: Rows) -> list[PodInfo]:
        """Those on the node itself, or else those on one other node of its domain."""
        if own := holders(self.what, node):
            return own
        rows = node.cluster.counts.of(self.what).sparse()[0]
        rows = rows[self.domains.classes.column.view[rows] == self.domains.codes(node)[0]]
        return holders(self.what, Rows(node.cluster, rows[:1])) if len(rows) else []


class _Required(NamedTuple):
    attracting: list[_Presence]
    attracts_itself: bool
    avoided: list[_Presence]
    repelling: list[_Presence]


_Weights = list[tuple[Domains, Ints]]


class InterPodAffinity(Filter[_Required], Score[_Weights], WarmUp):
    spec = Spec(
        "InterPodAffinity",
        args=InterPodAffinityArgs,
        wakes_on=(
            Change.POD_ADD
            | Change.POD_DELETE
            | Change.POD_LABELS
            | Change.NODE_LABELS
            | Change.NODE_DELETE
            | Change.NAMESPACE
        ),
    )

    def __init__(self, args: InterPodAffinityArgs) -> None:
        self._args = args

    @override
    def warm_up(self, pod: PodInfo, cluster: Cluster) -> Iterator[None]:
        if len(pod.terms) > _FEW_TERMS:
            for term in pod.terms:
                cluster.nodes.classes(term.topology_key)
                cluster.counts.of(_selected_by([term], cluster))
                yield

    @override
    def pre_filter(self, pod: PodInfo, cluster: Cluster) -> _Required | Skip:
        own = [term for term in pod.terms if not term.weight]
        repelling = [
            (pull, terms)
            for pull, terms in cluster.terms_selecting(pod).items()
            if pull.anti and not pull.weight
        ]
        if not own and not repelling:
            return SKIP
        # They count in their whole domain. Otherwise a victim's replacement could come back next door.
        nominees = get_other_teams_nominees(pod, cluster)
        repellers = [
            _Presence(cluster, pull.topology_key, terms).add(nominees, cluster)
            for pull, terms in repelling
            if cluster.nodes.labelled(pull.topology_key)
        ]
        # Upstream skips before it looks at nominees, so their terms alone do not keep a pod away.
        if not own and not any(pods.table.any() for pods in repellers):
            return SKIP
        attracting, attracts_itself = [], False
        if affinities := [term for term in own if not term.anti]:
            # A placed pod counts only if it matches all of the terms.
            selection = _selected_by(affinities, cluster)
            attracting = [
                _Presence(cluster, key, selection)
                for key in dict.fromkeys(t.topology_key for t in affinities)
            ]
            attracts_itself = selection.matches(pod)
        avoided: defaultdict[str, set[PodSelector]] = defaultdict(set)
        for term in own:
            if term.anti:
                avoided[term.topology_key].add(_selected_by([term], cluster))
        avoiding = [
            _Presence(cluster, key, _any_of(selectors)).add(nominees, cluster)
            for key, selectors in avoided.items()
        ]
        return _Required(attracting, attracts_itself, avoiding, repellers)

    @override
    def filter(self, state: _Required, rows: Rows) -> Iterator[Rejection]:
        if state.attracting:
            yield Rejection(~_attracted(state, rows), _NOT_ATTRACTED)
        for pods in state.avoided:
            yield Rejection(pods.near(rows), _AVOIDS, True)
        for pods in state.repelling:
            yield Rejection(pods.near(rows), _REPELLED, True)

    @override
    def recheck(self, state: _Required, rows: Rows) -> Iterator[Rejection]:
        # The first of its kind may go anywhere, and stays right wherever later ones have gone.
        return self.filter(state._replace(attracting=[]) if state.attracts_itself else state, rows)

    @override
    def describe(self, pod: PodInfo, state: _Required, message: str, node: Rows) -> str:
        if message == _NOT_ATTRACTED:
            return "; ".join(
                f"no pod with {selector_text(pods.what.selector)} is {pods.where(node)}"
                for pods in state.attracting
                if isinstance(pods.what, PodSelector) and not pods.near(node)[0]
            )
        theirs = message == _REPELLED
        return "; ".join(
            f"{pods_text(near)} {pods.where(node)} "
            + ("has anti-affinity to this pod" if theirs else "matches this pod's anti-affinity")
            for pods in (state.repelling if theirs else state.avoided)
            if pods.table[pods.domains.codes(node)[0]] and (near := pods.some_near(node))
        )

    @override
    def pre_score(self, pod: PodInfo, feasible: Rows) -> _Weights | Skip:
        cluster = feasible.cluster
        weighted: list[tuple[PodTerm | Pull, Hashable]] = [
            (t, _selected_by([t], cluster)) for t in pod.terms if t.weight
        ]
        if not weighted and self._args.ignore_preferred_terms_of_existing_pods:
            return SKIP
        weighted += cluster.terms_selecting(pod).items()
        by_key: dict[str, tuple[Domains, Ints]] = {}
        for term, what in weighted:
            weight = -term.weight if term.anti else term.weight or self._args.hard_pod_affinity_weight
            if not weight or not cluster.nodes.labelled(term.topology_key) or not cluster.counts.of(what):
                continue
            pods = _Presence(cluster, term.topology_key, what)
            if pods.domains.everywhere or pods.table.any():
                pods.table *= weight
                if term.topology_key in by_key:
                    pods.table += by_key[term.topology_key][1]
                by_key[term.topology_key] = pods.domains, pods.table
        return list(by_key.values()) or SKIP

    @override
    def score(self, weights: _Weights, rows: Rows) -> Scores:
        return reduce(np.add, [table[domains.codes(rows)] for domains, table in weights])

    @override
    def normalize(self, weights: _Weights, raw: Scores) -> Scores:
        lowest, highest = raw.min(), raw.max()
        # Dividing first loses a point now and then (29 of 100 gives 28), as it does upstream.
        scores: Scores = (raw - lowest) / max(highest - lowest, 1)
        scores *= MAX_SCORE
        return np.floor(scores, out=scores)


def _selected_by(terms: list[PodTerm], cluster: Cluster) -> PodSelector:
    """The pods that all of the terms select."""
    if len(terms) == 1 and terms[0].namespace_selector is None:
        return PodSelector(terms[0].selector, terms[0].namespaces)
    selector = reduce(and_, (term.selector for term in terms))
    # Upstream also tries the selector on no labels at all, so NotIn and DoesNotExist select every namespace.
    scopes = frozenset(
        (term.namespaces, term.namespace_selector)
        for term in terms
        if term.namespace_selector is None or not term.namespace_selector.matches({})
    )
    if any(by_label is not None for _, by_label in scopes):
        return PodSelector(selector, cluster.get_index(Namespaces).within(scopes))
    return PodSelector(selector, reduce(and_, (names for names, _ in scopes)) if scopes else None)


def _any_of(selectors: set[PodSelector]) -> Hashable:
    return next(iter(selectors)) if len(selectors) == 1 else Sum(selectors=frozenset(selectors))


def _attracted(state: _Required, rows: Rows) -> Mask:
    near_all: Mask = reduce(and_, (pods.near(rows) for pods in state.attracting))
    if not state.attracts_itself:
        return near_all
    # The first of a self-attracting set has nobody to join, and may go to any node that has the keys.
    total = sum(pods.table.sum() + (pods.change(rows) if rows.is_what_if else 0) for pods in state.attracting)
    has_keys: Mask = reduce(and_, (pods.domains.codes(rows) >= 0 for pods in state.attracting))
    first: Mask = has_keys & (total == 0)
    return near_all | first
