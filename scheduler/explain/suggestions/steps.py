"""One change to a pod or to the cluster, and its impact."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum, auto
from typing import override

from scheduler.cache.transaction import Transaction
from scheduler.model.pod import PodInfo


class Impact(IntEnum):
    """In ascending order of disruption."""

    # A rule of the pod's own becomes a preference.
    SOFTENS = auto()
    # Other pods restart, and each has somewhere to go.
    MOVES = auto()
    # The pod may go to nodes that its author had ruled out.
    WIDENS = auto()
    RAISES_MAX = auto()
    ADDS_NODES = auto()
    # Other teams' pods are evicted, and may have nowhere to go.
    RECLAIMS = auto()
    # The pod gets less than it asked for, and may not do its job.
    SHRINKS = auto()
    # These two undo what someone did to a node on purpose, and for all pods.
    UNCORDONS = auto()
    EDITS_NODE = auto()


@dataclass(frozen=True, slots=True)
class Step:
    harm: Impact
    # The first word of its text. Suggestions are deduplicated by impact and verb.
    verb: str
    rest: str
    edit_pod: Callable[[PodInfo], PodInfo] = lambda pod: pod
    edit_cluster: Callable[[Transaction], None] = lambda transaction: None
    # The node that it changes.
    node: str = ""

    @override
    def __str__(self) -> str:
        return f"{self.verb} {self.rest}"
