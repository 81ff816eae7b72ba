"""The results of a shadow run. `berth shadow -o json` serializes these structs."""

from typing import Literal

import msgspec

from scheduler.simulation.queries.rejections import RejectionReason

Decision = Literal["bound", "refused"]
Verdict = Literal["agreed", "unclear", "disagreed"]

_MAX_DISAGREEMENTS = 1000
_MAX_SCHEDULERS = 100
_OTHERS = "(others)"


class Disagreement(msgspec.Struct, rename="camel", frozen=True):
    namespace: str
    name: str
    scheduler_name: str
    decision: Decision
    # The node that it was bound to, or one that it fits.
    node: str
    message: str
    # Those that it breaks there.
    rules: list[RejectionReason]


class Ranks(msgspec.Struct, rename="camel"):
    """Counts of bound pods by their node's rank among the feasible nodes. A tie takes the better rank."""

    only_choice: int = 0
    best: int = 0
    top_tenth: int = 0
    top_half: int = 0
    lower_half: int = 0

    def add_rank(self, better: int, feasible: int) -> None:
        if feasible == 1:
            self.only_choice += 1
        elif not better:
            self.best += 1
        elif 10 * better < feasible:
            self.top_tenth += 1
        elif 2 * better < feasible:
            self.top_half += 1
        else:
            self.lower_half += 1


class Counts(msgspec.Struct):
    """Decision counts. `agreed`, `unclear` and `disagreed` sum to `bound` plus `refused`."""

    bound: int = 0
    refused: int = 0
    agreed: int = 0
    unclear: int = 0
    disagreed: int = 0


class ShadowResults(msgspec.Struct, rename="camel"):
    seconds: float = 0
    # With at least one decision.
    pods: int = 0
    decisions: Counts = msgspec.field(default_factory=Counts)
    by_scheduler: dict[str, Counts] = {}
    ranks: Ranks = msgspec.field(default_factory=Ranks)
    # The first for each pod and type of decision.
    disagreements: list[Disagreement] = []
    # Pods that were first seen on a node.
    not_judged: int = 0
    warnings: list[str] = []
    notes: list[str] = []

    def increment_count(self, scheduler_name: str, what: Decision | Verdict) -> None:
        if scheduler_name not in self.by_scheduler and len(self.by_scheduler) >= _MAX_SCHEDULERS:
            scheduler_name = _OTHERS
        for counts in (self.decisions, self.by_scheduler.setdefault(scheduler_name, Counts())):
            setattr(counts, what, getattr(counts, what) + 1)

    def add_disagreement(self, found: Disagreement) -> None:
        self.increment_count(found.scheduler_name, "disagreed")
        key = found.namespace, found.name, found.decision
        if len(self.disagreements) < _MAX_DISAGREEMENTS and all(
            (each.namespace, each.name, each.decision) != key for each in self.disagreements
        ):
            self.disagreements.append(found)
