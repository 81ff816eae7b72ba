"""An HTTP extender as the engine knows it, and its answers. The calls themselves are effects."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from scheduler.model.pod import PodInfo


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Extender:
    url_prefix: str
    # The URL without a password, for messages.
    name: str
    filter_verb: str = ""
    prioritize_verb: str = ""
    preempt_verb: str = ""
    bind_verb: str = ""
    weight: int = 0
    timeout: float = 5
    node_cache_capable: bool = False
    ignorable: bool = False
    managed_resources: frozenset[str] = frozenset()
    ignored_resources: tuple[str, ...] = ()
    # For whoever makes the calls.
    tls: Any = field(default=None, repr=False)
    tls_server_name: str = ""

    def cares_about(self, pod: PodInfo) -> bool:
        managed, resources = self.managed_resources, pod.resources
        return not managed or not managed.isdisjoint((*resources.requests, *resources.zeroed))


class Failure(NamedTuple):
    message: str
    resolvable: bool


@dataclass(frozen=True, slots=True)
class NodeVerdicts:
    """What the extenders together made of some nodes. Scores are weighted and on the plugins' scale."""

    allowed: frozenset[str]
    failures: Mapping[str, Failure] = field(default_factory=dict)
    scores: Mapping[str, int] = field(default_factory=dict)


class Candidate(NamedTuple):
    """The victims on one node, by UID."""

    victims: tuple[str, ...]
    budget_violations: int


@dataclass(frozen=True, slots=True)
class VictimVerdicts:
    by_node: Mapping[str, Candidate]


@dataclass(frozen=True, slots=True)
class ExtenderError:
    message: str


Answer = NodeVerdicts | VictimVerdicts | ExtenderError
