"""A unit is the pods that go together: enough members of a gang, or one pod alone."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from scheduler.engine.queue.queued_pod import QueuedPodInfo
from scheduler.engine.queue.states import State
from scheduler.framework.failure import SchedulingFailure
from scheduler.framework.interface import Gang
from scheduler.framework.preemption import Preemption
from scheduler.model.changes import Change, Changes


@dataclass(slots=True, eq=False)
class Placement:
    """A pod that is assumed on a node."""

    entry: QueuedPodInfo
    node: str
    annotations: Mapping[str, str] | None
    in_gang: bool
    # The nomination that a gang's attempt withdrew for it.
    nominated_before: str = ""
    # How many plugins of the present point, Permit or PreBind, have let it pass.
    passed: int = 0
    # The rest is about the plugin that holds it.
    deadline: float = math.inf
    ask_again_at: float = math.inf
    wakes_on: Changes = Change.NONE


@dataclass(slots=True, eq=False)
class Unit:
    members: list[QueuedPodInfo]
    gang: Gang | None = None
    # The change log's count when its planning began.
    began: int = 0
    # How many attempts it has had.
    attempt_count: int = 0
    # Those that hold capacity. While its plan is being made, they may yet be taken back.
    placements: list[Placement] = field(default_factory=list)
    # Those that a plugin holds. Once all have passed Permit it is `permitted`, and the plugins are PreBind's.
    held: dict[Placement, None] = field(default_factory=dict)
    permitted: bool = False
    # The cluster may have changed since its nodes were chosen.
    stale: bool = False
    deadline: float = math.inf
    # While other schedulers' pods leave its assumed pods no headroom: those schedulers, and since when.
    deferred_for: tuple[str, ...] = ()
    deferred_at: float = math.inf

    @property
    def is_waiting(self) -> bool:
        return bool(self.held or self.deferred_for)

    def planning(self) -> list[QueuedPodInfo]:
        """The members that have been neither deleted nor sent on."""
        return [entry for entry in self.members if entry.state is State.PLANNING]


@dataclass(frozen=True, slots=True)
class Evictions:
    """A unit will fit on these nodes once these victims, and any that are already leaving, are gone."""

    failure: SchedulingFailure
    nodes: Mapping[QueuedPodInfo, str]
    preemptions: Sequence[tuple[QueuedPodInfo, Preemption]]


# What planning gives: placements, which are assumed and reserved; or evictions; or a failure.
Plan = list[Placement] | Evictions | SchedulingFailure
