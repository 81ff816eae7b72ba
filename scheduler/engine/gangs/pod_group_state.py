"""What the engine remembers of a gang between two steps of its scheduling."""

from dataclasses import dataclass, field
from enum import Enum, auto

from scheduler.engine.queue.queued_pod import QueuedPodInfo
from scheduler.framework.failure import SchedulingFailure


class Phase(Enum):
    IDLE = auto()
    # A unit of it is being planned, or waits in a plan queue.
    PLANNING = auto()
    # Its unit is assumed, and waits at Permit or PreBind, or for headroom.
    BINDING = auto()


@dataclass(slots=True)
class PodGroupState:
    phase: Phase = Phase.IDLE
    # The members that were taken from the queue while it was being planned without them.
    late_members: list[QueuedPodInfo] = field(default_factory=list)
    # During its backoff, new members get this result of its last attempt and cause no attempt of their own.
    last_failure: SchedulingFailure | None = None
    backoff_until: float = 0
    has_new_members: bool = False

    @property
    def is_empty(self) -> bool:
        return self.phase is Phase.IDLE and self.last_failure is None
