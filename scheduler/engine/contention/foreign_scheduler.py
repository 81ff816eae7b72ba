"""One other scheduler: its Pending pods, and what its writes show of its progress."""

import math
from enum import Enum, auto

from scheduler.cache.lru import Lru
from scheduler.engine.contention.shapes import Shape, ShapeIndex

# A scheduler with unsettled pods and no progress for this long is stalled, and those pods stop counting.
# The first is for one that has never shown progress, and the last for a Berth with deferred pods.
UNKNOWN_SCHEDULER_TIMEOUT = 2
STALL_TIMEOUT = 5
_DEFERRED_TIMEOUT = 30
# How long a scheduler with no backlog may take to bind a refused pod after capacity was freed.
REACTION_SECONDS = 1
_MAX_VERDICTS = 256
_QUIET_SECONDS_PER_BINDING = 0.04


class Phase(Enum):
    # Not yet bound or refused, so possibly assumed on any node where it is feasible.
    UNSETTLED = auto()
    # Assumed on a known node, where it waits for a volume.
    LOCATED = auto()
    # Another Berth has deferred it.
    DEFERRED = auto()
    # Tried again only when a node gains capacity.
    REFUSED = auto()


class ForeignScheduler:
    def __init__(self, name: str) -> None:
        self.name = name
        self.pods = {phase: ShapeIndex() for phase in Phase}
        self.has_progressed = False
        self.is_berth = False
        self.is_stalled = False
        # Whether the next new pod ends a stall, which one stuck pod may have caused.
        self.may_resume = False
        # For how long it has had pods to settle since its last progress. Deleting them does not reset this.
        self.waited_seconds = 0.0
        # By shape: when it last refused and last bound such a pod.
        self.refused_at: Lru[Shape, float] = Lru(_MAX_VERDICTS)
        self.bound_at: Lru[Shape, float] = Lru(_MAX_VERDICTS)
        # By namespace: when it was last seen to pass over a pod that tolerates the fence.
        self.passed_over_at: Lru[str, float] = Lru(_MAX_VERDICTS)
        # Decisions made before these times have been written: by a later pod that settled, and by silence.
        self.overtaken_at = self.idle_at = -math.inf
        # When it last bound a refused pod, and how many of those since it was last idle.
        self.bound_refused_at = -math.inf
        self.bound_refused_count = 0

    @property
    def caught_up_at(self) -> float:
        return max(self.overtaken_at, self.idle_at)

    @property
    def is_waiting(self) -> bool:
        return bool(self.pods[Phase.UNSETTLED] or self.pods[Phase.DEFERRED])

    def is_refusing(self, shape: Shape, now: float) -> bool:
        """Whether it is working through a backlog of such pods, and refuses every one."""
        return (
            shape.template is not None
            and now - self.refused_at.get(shape, -math.inf) < REACTION_SECONDS
            and now - self.bound_at.get(shape, -math.inf) >= 2 * REACTION_SECONDS
        )

    def is_quiet(self, now: float) -> bool:
        """The longer a run of Bindings has been, the likelier it is that a gap in it is only a slow watch."""
        extra_seconds = self.bound_refused_count * _QUIET_SECONDS_PER_BINDING
        return now - self.bound_refused_at >= min(REACTION_SECONDS + extra_seconds, STALL_TIMEOUT)

    def get_timeout(self) -> float:
        if self.pods[Phase.DEFERRED]:
            return _DEFERRED_TIMEOUT
        return STALL_TIMEOUT if self.has_progressed else UNKNOWN_SCHEDULER_TIMEOUT
