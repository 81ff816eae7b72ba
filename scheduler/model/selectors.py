"""Label selectors and node selectors."""

import re
from collections.abc import Iterable, Mapping
from typing import Literal

from scheduler.model.values import Key, Wire

Operator = Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]
NODE_NAME_FIELD = "metadata.name"

_MAX_EXCEPTIONS = 8
_INTEGER = re.compile(r"[+-]?[0-9]{1,63}")
_LABEL_KEY = re.compile(r"([a-z0-9][-a-z0-9.]{0,252}/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?")
_LABEL_VALUE = re.compile(r"([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?")


class WireRequirement(Wire):
    key: str
    operator: Operator
    values: list[str] | None = None


class WireLabelSelector(Wire):
    match_labels: dict[str, str] | None = None
    match_expressions: list[WireRequirement] | None = None


class WireNodeSelectorTerm(Wire):
    match_expressions: list[WireRequirement] | None = None
    match_fields: list[WireRequirement] | None = None


class WireNodeSelector(Wire):
    node_selector_terms: list[WireNodeSelectorTerm] | None = None


class Requirement(Key, frozen=True):
    key: str
    operator: Operator
    values: frozenset[str] = frozenset()

    def accepts(self, value: str | None) -> bool:
        """Whether a label with this value, or None for no such label, meets the requirement."""
        operator = self.operator
        if operator == "In":
            return value in self.values
        if operator == "NotIn":
            return value not in self.values
        if operator == "Exists":
            return value is not None
        if operator == "DoesNotExist":
            return value is None
        number, limit = as_integer(value), as_integer(next(iter(self.values)))
        if number is None or limit is None:
            return False
        return number > limit if operator == "Gt" else number < limit

    def opposite(self) -> Requirement:
        """Of NotIn or DoesNotExist."""
        return Requirement(self.key, "In" if self.operator == "NotIn" else "Exists", self.values)


class Selector(Key, frozen=True):
    """All of its requirements. With none, it matches everything."""

    requirements: frozenset[Requirement] = frozenset()

    def matches(self, labels: Mapping[str, str]) -> bool:
        for requirement in self.requirements:  # noqa: SIM110 (a generator costs more than the test)
            if not requirement.accepts(labels.get(requirement.key)):
                return False
        return True

    def __and__(self, other: Selector) -> Selector:
        return Selector(self.requirements | other.requirements)

    def __sub__(self, requirements: Iterable[Requirement]) -> Selector:
        return Selector(self.requirements.difference(requirements))

    def exceptions(self) -> list[Requirement]:
        """Its negative requirements, if they are few and short enough to be worth treating apart."""
        negative = [each for each in self.requirements if each.operator in ("NotIn", "DoesNotExist")]
        return negative if sum(len(each.values) or 1 for each in negative) <= _MAX_EXCEPTIONS else []


EVERYTHING = Selector()
NOTHING = Selector(frozenset({Requirement("", "In")}))


class NodeTerm(Key, frozen=True):
    """A node selector term: requirements on a node's labels and on its name."""

    labels: Selector
    names: tuple[Requirement, ...] = ()

    def matches(self, name: str, labels: Mapping[str, str]) -> bool:
        return self.labels.matches(labels) and all(field.accepts(name) for field in self.names)


def as_integer(text: str | None) -> int | None:
    """The value as Go's ParseInt reads it, which is stricter than Python's int."""
    if text is None or not _INTEGER.fullmatch(text):
        return None
    number = int(text)
    return number if -(2**63) <= number < 2**63 else None


def equal_to(labels: Mapping[str, str] | None) -> Selector:
    pairs = (labels or {}).items()
    return Selector(frozenset(Requirement(key, "In", frozenset((value,))) for key, value in pairs))


def key_problem(key: str) -> str | None:
    """Resource names have the same form as label keys."""
    return None if _LABEL_KEY.fullmatch(key) else f"{key[:80]!r} is not a name such as example.com/rack"


def requirement_problem(wire: WireRequirement) -> str | None:
    if problem := key_problem(wire.key):
        return problem
    values = wire.values or []
    if wire.operator in ("In", "NotIn") and not values:
        return f"operator {wire.operator} needs at least one value"
    if wire.operator in ("Exists", "DoesNotExist") and values:
        return f"operator {wire.operator} takes no values"
    if wire.operator in ("Gt", "Lt") and (len(values) != 1 or as_integer(values[0]) is None):
        return f"operator {wire.operator} needs exactly one integer value"
    return next((f"{v!r} is not a label value" for v in values if not _LABEL_VALUE.fullmatch(v)), None)


def _requirements(wires: Iterable[WireRequirement]) -> list[Requirement]:
    return [Requirement(wire.key, wire.operator, frozenset(wire.values or ())) for wire in wires]


def label_selector(wire: WireLabelSelector | None) -> Selector:
    """A missing selector matches nothing and an empty one everything. Raises ValueError if it is invalid."""
    if wire is None:
        return NOTHING
    for expression in wire.match_expressions or ():
        if problem := requirement_problem(expression):
            raise ValueError(f"selector key {expression.key!r}: {problem}")
    return equal_to(wire.match_labels) & Selector(frozenset(_requirements(wire.match_expressions or ())))


def node_term(wire: WireNodeSelectorTerm) -> NodeTerm:
    """A term that is empty or invalid matches no node."""
    expressions, fields = wire.match_expressions or [], wire.match_fields or []
    names = tuple(_requirements(field for field in fields if field.key == NODE_NAME_FIELD))
    if not (expressions or fields) or len(names) < len(fields) or any(map(requirement_problem, expressions)):
        return NodeTerm(NOTHING, names)
    return NodeTerm(Selector(frozenset(_requirements(expressions))), names)


def node_terms(wire: WireNodeSelector | None) -> tuple[NodeTerm, ...] | None:
    """Terms of which a node must match one, or None if there is no such rule."""
    return None if wire is None else tuple(map(node_term, wire.node_selector_terms or ()))
