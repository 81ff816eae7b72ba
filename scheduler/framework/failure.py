"""Why a pod has no node: a value with its parts, and upstream's wording of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from scheduler.model.changes import Change, Changes
from scheduler.model.gangs import TopologyDomain
from scheduler.model.pod import PodInfo

# One reason that holds on every node, or how many nodes each reason ruled out.
Reasons = str | Mapping[str, int]


@dataclass(frozen=True, slots=True)
class NoRemedy:
    """From `post_filter`: nothing can be done now. Its reasons join the pod's message."""

    reasons: Reasons
    about_preemption: bool = False
    keep_nomination: bool = False
    # Changes after which there may be a remedy, beyond those that the rejecting filters name.
    wakes_on: Changes = Change.NONE
    # The pod has preempted already, and these are yet to leave its nominated node.
    awaited: tuple[PodInfo, ...] = ()
    # It looked at only a part of the cluster, so another attempt may fare better with no change at all.
    unfinished: bool = False


@dataclass(frozen=True, slots=True)
class Deferral:
    """The pod or gang fits on `nodes`, but the pods of these other `schedulers` leave it no headroom."""

    schedulers: tuple[str, ...]
    nodes: tuple[str, ...]


@dataclass(frozen=True)
class SchedulingFailure:
    """The message is written to the pod's namespace, so it must not name an object of another namespace."""

    reasons: Reasons
    # How many nodes there are. None if the reason has nothing to do with finding one.
    nodes: int | None = None
    # A fault, as opposed to a verdict. No change is known to mend it, so the pod is retried after a backoff.
    error: bool = False
    # Its team may not use more, so another node would not help.
    over_quota: bool = False
    # It is not unschedulable: it preempts nothing, and another node is not needed.
    deferral: Deferral | None = None
    # The search for victims was cut short.
    unfinished: bool = False
    # Those that rejected the pod, and the changes that may make them think again.
    plugins: tuple[str, ...] = ()
    wakes_on: Changes = Change.NONE
    keep_nomination: bool = False
    # From the PostFilter plugins.
    notes: tuple[NoRemedy, ...] = ()
    # The state of the pod's gang, such as "PodGroup default/g: 4 of 6 fit".
    gang: str = ""
    # For `explain`: the domain in which the most members of the gang fit, and how many did.
    area: TopologyDomain | None = field(default=None, compare=False)
    members_fit: int | None = field(default=None, compare=False)
    # For the log only: the objects of other namespaces that the message refers to without naming them.
    redacted_names: tuple[str, ...] = field(default=(), compare=False)

    @cached_property
    def message(self) -> str:
        """As the pod's condition gives it."""
        return self._worded(self.notes)

    @property
    def without_preemption(self) -> str:
        """The message, less the word on why evictions would not help."""
        return self._worded(tuple(note for note in self.notes if not note.about_preemption))

    def _worded(self, notes: tuple[NoRemedy, ...]) -> str:
        text = listed(self.reasons) if self.nodes is None else self._unavailable(self.reasons)
        if remarks := ", ".join(filter(None, map(self._remark, notes))):
            text = f"{text} {remarks}".rstrip()
        return f"{self.gang}: {text}" if self.gang else text

    def _remark(self, note: NoRemedy) -> str:
        text = note.reasons if isinstance(note.reasons, str) else self._unavailable(note.reasons)
        return f"preemption: {text}" if note.about_preemption else text

    def _unavailable(self, reasons: Reasons) -> str:
        """Upstream's FitError."""
        return f"0/{self.nodes} nodes are available: {listed(reasons)}."


def listed(reasons: Reasons) -> str:
    """The items sort as strings, as upstream's do, so "10 x" comes before "2 y"."""
    if isinstance(reasons, str):
        return reasons
    return ", ".join(sorted(f"{count} {message}" for message, count in reasons.items() if count))
