"""The result of scheduling pods in a simulation."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from scheduler.framework.failure import SchedulingFailure
from scheduler.model.pod import PodInfo
from scheduler.simulation.controllers import devices

_NO_REFUSAL = SchedulingFailure("")


class Usage(NamedTuple):
    requested: int
    allocatable: int


@dataclass(slots=True)
class Outcome:
    """Pods are keyed by UID."""

    pods: Sequence[PodInfo]
    nodes: dict[str, str] = field(default_factory=dict)
    # Only for the pods that have any.
    devices: dict[str, list[devices.AllocatedDevice]] = field(default_factory=dict)
    # The last failure of each pod that has no node.
    refusals: dict[str, SchedulingFailure] = field(default_factory=dict)
    # Failed after waiting at Permit or PreBind. Later failures do not replace that reason.
    failed_after_wait: set[str] = field(default_factory=set)
    # Each victim, and its preemptor.
    evicted: list[tuple[PodInfo, PodInfo]] = field(default_factory=list)
    # The keys of the gangs that were evicted whole.
    evicted_gangs: set[str] = field(default_factory=set)
    # The victims that went because their teams borrowed.
    reclaimed: set[str] = field(default_factory=set)
    # Pods that were leaving already, and that a team's pod chose to wait for.
    awaited: list[PodInfo] = field(default_factory=list)
    # How often each of `pods` was evicted after it had been placed.
    eviction_counts: Counter[str] = field(default_factory=Counter)
    # By resource, at the first failure of a pod that was never placed.
    usage_at_first_refusal: dict[str, Usage] | None = None

    @property
    def pending(self) -> list[PodInfo]:
        return [pod for pod in self.pods if pod.uid not in self.nodes]

    @property
    def reclaimed_from(self) -> set[str]:
        """The teams that lost pods because they borrowed."""
        return {victim.namespace for victim, _ in self.evicted if victim.uid in self.reclaimed}

    def get_failure(self, pod: PodInfo) -> SchedulingFailure:
        """Return the pod's last failure. Its message is empty if the pod was placed."""
        return self.refusals.get(pod.uid, _NO_REFUSAL)

    def get_evicted_gang(self, victim: PodInfo) -> str | None:
        """Return the title of the victim's gang if the whole gang was evicted."""
        return victim.gang.title if victim.gang and victim.gang.key in self.evicted_gangs else None
