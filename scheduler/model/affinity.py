"""A pod's node affinity, pod affinity and topology spread constraints."""

from collections.abc import Mapping
from typing import Literal

from scheduler.model import limits
from scheduler.model.meta import parse_labels
from scheduler.model.selectors import (
    EVERYTHING,
    NodeTerm,
    Selector,
    WireLabelSelector,
    WireNodeSelector,
    WireNodeSelectorTerm,
    equal_to,
    label_selector,
    node_term,
    node_terms,
)
from scheduler.model.values import Int32, Key, Wire, decoder, interned

HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
REGION = "topology.kubernetes.io/region"
BETA_ZONE = "failure-domain.beta.kubernetes.io/zone"
BETA_REGION = "failure-domain.beta.kubernetes.io/region"


class WirePreferredNodeTerm(Wire):
    weight: Int32
    preference: WireNodeSelectorTerm | None = None


class WireNodeAffinity(Wire):
    required_during_scheduling_ignored_during_execution: WireNodeSelector | None = None
    preferred_during_scheduling_ignored_during_execution: list[WirePreferredNodeTerm] | None = None


class _WirePodTerm(Wire):
    topology_key: str = ""
    label_selector: WireLabelSelector | None = None
    namespaces: list[str] | None = None
    namespace_selector: WireLabelSelector | None = None


class _WirePreferredPodTerm(Wire):
    weight: Int32
    pod_affinity_term: _WirePodTerm


class _WirePodAffinity(Wire):
    required_during_scheduling_ignored_during_execution: list[_WirePodTerm] | None = None
    preferred_during_scheduling_ignored_during_execution: list[_WirePreferredPodTerm] | None = None


class _WireAffinity(Wire):
    node_affinity: WireNodeAffinity | None = None
    pod_affinity: _WirePodAffinity | None = None
    pod_anti_affinity: _WirePodAffinity | None = None


class WireSpreadConstraint(Wire):
    max_skew: Int32
    topology_key: str
    when_unsatisfiable: Literal["DoNotSchedule", "ScheduleAnyway"]
    label_selector: WireLabelSelector | None = None
    match_label_keys: list[str] | None = None
    min_domains: int | None = None
    node_affinity_policy: Literal["Honor", "Ignore"] | None = None
    node_taints_policy: Literal["Honor", "Ignore"] | None = None


class NodeRule(Key, frozen=True):
    """The nodes a pod may use: those that match `selector` and, unless it is None, one of `terms`."""

    selector: Selector = EVERYTHING
    terms: tuple[NodeTerm, ...] | None = None


ANY_NODE = NodeRule()
NodePreferences = tuple[tuple[int, NodeTerm], ...]


class PodTerm(Key, frozen=True):
    """A pod affinity or anti-affinity term. A required term has weight 0."""

    anti: bool
    weight: int
    topology_key: str
    selector: Selector
    namespaces: frozenset[str]
    namespace_selector: Selector | None
    # The term without its selector's exceptions, if it has any. Each Job of a JobSet repels "every Job but
    # me", so thousands of terms share one such form, and can be counted as one.
    broad: PodTerm | None = None

    def matches(self, namespace: str, labels: Mapping[str, str], namespace_labels: Mapping[str, str]) -> bool:
        by_label = self.namespace_selector
        in_scope = namespace in self.namespaces or (
            by_label is not None and by_label.matches(namespace_labels)
        )
        return in_scope and self.selector.matches(labels)


class SpreadConstraint(Key, frozen=True):
    hard: bool
    max_skew: int
    topology_key: str
    selector: Selector
    match_label_keys: tuple[str, ...] = ()
    min_domains: int = 1
    honor_affinity: bool = True
    honor_taints: bool = False


_decode_affinity = decoder(_WireAffinity)
_decode_spread = decoder(list[WireSpreadConstraint])


def node_affinity(wire: WireNodeAffinity | None, selector: Selector) -> tuple[NodeRule, NodePreferences]:
    wire = wire or WireNodeAffinity()
    rule = NodeRule(selector, node_terms(wire.required_during_scheduling_ignored_during_execution))
    preferences = tuple(
        (term.weight, node_term(term.preference or WireNodeSelectorTerm()))
        for term in wire.preferred_during_scheduling_ignored_during_execution or ()
    )
    return ANY_NODE if rule == ANY_NODE else rule, preferences


def _pod_term(wire: _WirePodTerm, anti: bool, weight: int, namespace: str) -> PodTerm:
    by_label = None if wire.namespace_selector is None else label_selector(wire.namespace_selector)
    namespaces = frozenset(wire.namespaces or ([namespace] if by_label is None else []))
    selector = label_selector(wire.label_selector)
    broad = None
    if exceptions := selector.exceptions():
        broad = PodTerm(anti, weight, wire.topology_key, selector - exceptions, namespaces, by_label)
    return PodTerm(anti, weight, wire.topology_key, selector, namespaces, by_label, broad)


@interned
def parse_affinity(
    raw: bytes, raw_node_selector: bytes, namespace: str
) -> tuple[NodeRule, NodePreferences, tuple[PodTerm, ...]]:
    """Raises PastLimit, or ValueError if it is invalid."""
    limits.AFFINITY_BYTES.check(len(raw) + len(raw_node_selector))
    wire: _WireAffinity = _decode_affinity(raw) or _WireAffinity()
    written: list[tuple[_WirePodTerm, bool, int]] = []
    for anti, rules in ((False, wire.pod_affinity), (True, wire.pod_anti_affinity)):
        if rules is not None:
            for term in rules.required_during_scheduling_ignored_during_execution or ():
                written.append((term, anti, 0))
            for weighted in rules.preferred_during_scheduling_ignored_during_execution or ():
                written.append((weighted.pod_affinity_term, anti, weighted.weight))
    limits.POD_TERMS.check(len(written))
    node_selector = parse_labels(raw_node_selector)
    in_pod_terms = sum(_size(term.label_selector) + _size(term.namespace_selector) for term, _, _ in written)
    limits.AFFINITY_EXPRESSIONS.check(
        len(node_selector) + _node_expressions(wire.node_affinity) + in_pod_terms
    )
    terms = tuple(_pod_term(term, anti, weight, namespace) for term, anti, weight in written)
    return *node_affinity(wire.node_affinity, equal_to(node_selector)), terms


def _size(selector: WireLabelSelector | None) -> int:
    return len(selector.match_labels or ()) + len(selector.match_expressions or ()) if selector else 0


def _node_expressions(wire: WireNodeAffinity | None) -> int:
    """An empty term counts as one."""
    if wire is None:
        return 0
    required = wire.required_during_scheduling_ignored_during_execution or WireNodeSelector()
    preferred = wire.preferred_during_scheduling_ignored_during_execution or ()
    terms = (
        *(required.node_selector_terms or ()),
        *(each.preference or WireNodeSelectorTerm() for each in preferred),
    )
    return sum(len(term.match_expressions or ()) + len(term.match_fields or ()) or 1 for term in terms)


def spread_constraint(wire: WireSpreadConstraint) -> SpreadConstraint:
    return SpreadConstraint(
        hard=wire.when_unsatisfiable == "DoNotSchedule",
        max_skew=wire.max_skew,
        topology_key=wire.topology_key,
        selector=label_selector(wire.label_selector),
        match_label_keys=tuple(wire.match_label_keys or ()),
        min_domains=wire.min_domains or 1,
        honor_affinity=wire.node_affinity_policy != "Ignore",
        honor_taints=wire.node_taints_policy == "Honor",
    )


@interned
def parse_spread(raw: bytes) -> tuple[SpreadConstraint, ...]:
    """Raises PastLimit, or ValueError if it is invalid."""
    limits.SPREAD_BYTES.check(len(raw))
    wires: list[WireSpreadConstraint] = _decode_spread(raw) or []
    limits.SPREAD_CONSTRAINTS.check(len(wires))
    limits.SPREAD_EXPRESSIONS.check(
        sum(_size(w.label_selector) + len(w.match_label_keys or ()) for w in wires)
    )
    return tuple(map(spread_constraint, wires))
