"""kubectl's `-l`: a label selector as text."""

import re

from scheduler.config.errors import ConfigError, quoted
from scheduler.model.selectors import Operator, Requirement, Selector, key_problem

_KEY = r"(?P<key>[^\s!=<>(),]+)"
_VALUE = re.compile(r"([A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?)?", re.ASCII)
_FORMS = (
    re.compile(rf"(?P<sign>!?)\s*{_KEY}"),
    re.compile(rf"{_KEY}\s*(?P<sign>==?|!=|[<>])(?P<values>[^(),]*)"),
    re.compile(rf"{_KEY}\s+(?P<sign>in|notin)\s*\((?P<values>[^()]*)\)"),
)
_OPERATORS: dict[str, Operator] = {
    "": "Exists",
    "!": "DoesNotExist",
    "=": "In",
    "==": "In",
    "in": "In",
    "!=": "NotIn",
    "notin": "NotIn",
    ">": "Gt",
    "<": "Lt",
}
# One that is not within parentheses.
_COMMA = re.compile(r",(?![^()]*\))")


def parse_selector(text: str) -> Selector:
    """Raises ConfigError."""
    return Selector(frozenset(_parse_requirement(part.strip()) for part in _COMMA.split(text)))


def _parse_requirement(text: str) -> Requirement:
    match = next(filter(None, (form.fullmatch(text) for form in _FORMS)), None)
    if match is None:
        raise ConfigError("-l", f"{quoted(text)} is not like app=web, app!=web, app in (a,b), app or !app")
    if problem := key_problem(match["key"]):
        raise ConfigError("-l", problem)
    operator, listed = _OPERATORS[match["sign"]], match.groupdict().get("values")
    values = [] if listed is None else [value.strip() for value in listed.split(",")]
    for value in values:
        if not _VALUE.fullmatch(value):
            raise ConfigError("-l", f"{quoted(value)} is not a label's value")
        if operator in ("Gt", "Lt") and not value.isdecimal():
            raise ConfigError("-l", f"{quoted(value)} must be a whole number")
    return Requirement(match["key"], operator, frozenset(values))
