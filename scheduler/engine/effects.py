"""What the engine asks the outside world to do."""

from collections.abc import Mapping
from typing import Literal

from scheduler.framework.extender import Candidate, Extender
from scheduler.framework.failure import SchedulingFailure
from scheduler.framework.interface import Write
from scheduler.model.async_writes import AsyncWrite
from scheduler.model.pod import DEFERRED_REASON, PodInfo
from scheduler.model.values import Value


class BindPod(Value, frozen=True):
    """The pod stays assumed until the watch shows it bound or gone, or `Engine.abandon` is called."""

    pod: PodInfo
    node: str
    annotations: Mapping[str, str] | None
    attempts: int
    first_attempt_at: float
    attempt_at: float
    # If set, it binds the pod in our place.
    extender: Extender | None = None


class ReportFailure(Value, frozen=True):
    """Set the pod's PodScheduled condition and nominated node, and record an Event."""

    pod: PodInfo
    failure: SchedulingFailure
    nominated_node: str
    attempt_at: float

    @property
    def reason(self) -> Literal["Unschedulable", "QuotaExceeded", "Deferred", "SchedulerError"]:
        """Autoscalers buy nodes only for the first."""
        if self.failure.error:
            return "SchedulerError"
        if self.failure.deferral is not None:
            return DEFERRED_REASON
        return "QuotaExceeded" if self.failure.over_quota else "Unschedulable"

    @property
    def message(self) -> str:
        return self.failure.message


class ReportSkipped(Value, frozen=True):
    """The pod was deleted before it was bound, and waits for a finalizer."""

    pod: PodInfo


class ReportPluginError(Value, frozen=True):
    """A plugin failed outside an attempt, so there is no condition to set."""

    pod: PodInfo
    message: str


class ReportWaiting(Value, frozen=True):
    """The pod waits at Permit or PreBind. Nominate it to its node, so that autoscalers keep that node."""

    pod: PodInfo


class ClearNomination(Value, frozen=True):
    pod: PodInfo


class EvictVictims(Value, frozen=True):
    """Call `Engine.eviction_failed` with any that could not be evicted."""

    pod: PodInfo
    node: str
    victims: tuple[PodInfo, ...]
    by_eviction: bool
    # The keys of the gangs that go whole. Once one member has gone, the rest must follow.
    whole: frozenset[str] = frozenset()
    # The namespaces whose victims go because they borrow.
    reclaimed: frozenset[str] = frozenset()


class FinishEviction(Value, frozen=True):
    """These are what is left of a gang that was being evicted whole. It is answered as `EvictVictims` is."""

    pod: PodInfo
    victims: tuple[PodInfo, ...]
    by_eviction: bool


class ClearGangEvictionMark(Value, frozen=True):
    """The eviction for which the pod was marked never began."""

    pod: PodInfo


class SetFence(Value, frozen=True):
    """Add or remove the fence of `owner`. Call `Engine.fence_denied` if the API server denies that."""

    node: str
    owner: str
    is_present: bool


class SendWrites(Value, frozen=True):
    """A waiting pod needs these. Call `Engine.abandon` if one fails."""

    pod: PodInfo
    plugin: str
    point: str
    writes: tuple[Write, ...]
    attempts: int


class AskAboutNodes(Value, frozen=True):
    """Have the extenders filter and score the nodes, and call `Engine.answer`."""

    pod: PodInfo
    extenders: tuple[Extender, ...]
    nodes: tuple[str, ...]


class AskAboutVictims(Value, frozen=True):
    """Have the extenders choose among preemption's candidates, and call `Engine.answer`."""

    pod: PodInfo
    extenders: tuple[Extender, ...]
    candidates: Mapping[str, Candidate]


Effect = (
    BindPod
    | ReportFailure
    | ReportSkipped
    | ReportPluginError
    | ReportWaiting
    | ClearNomination
    | EvictVictims
    | FinishEviction
    | ClearGangEvictionMark
    | SetFence
    | SendWrites
    | AsyncWrite
    | AskAboutNodes
    | AskAboutVictims
)
