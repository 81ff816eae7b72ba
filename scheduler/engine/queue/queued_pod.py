"""A pending pod of ours, with its history in the queue."""

import math
from dataclasses import dataclass

from scheduler.cache.cluster import Cluster
from scheduler.engine.queue.states import State
from scheduler.framework.failure import SchedulingFailure
from scheduler.framework.interface import CreationOrder
from scheduler.framework.profile import Profile
from scheduler.model.pod import PodInfo

_MAX_REPORTED = 16


@dataclass(slots=True, eq=False)
class QueuedPodInfo:
    pod: PodInfo
    profile: Profile
    arrived_at: float
    queued_at: float
    state: State = State.NEW
    # Heap items are never removed; one whose ticket is not the entry's is stale.
    ticket: int = 0
    attempts: int = 0
    first_attempt_at: float = 0
    attempt_at: float = 0
    rejections: int = 0
    errors: int = 0
    retry_at: float = -math.inf
    # After a costly attempt, nothing makes it active before this time.
    throttled_until: float = -math.inf
    # This attempt began before its backoff was over.
    early: bool = False
    # It was edited or woken during this attempt, so a failure is not the last word.
    woken: bool = False
    # The nominations that we reported and the watch has yet to show, the oldest first. "" withdraws one.
    reported: tuple[str, ...] = ()
    # It has a starvation reservation, so it is no longer equivalent to similar pods.
    has_own_reservation: bool = False
    # How often its unit has had other teams' pods evicted, and when that may happen again.
    reclaims: int = 0
    may_reclaim_at: float = -math.inf
    # The node of its latest preemption, until an attempt finds that node of no use.
    preemption_node: str = ""
    # Its unit has evicted pods on a contested node that could not be fenced.
    has_evicted_unfenced: bool = False
    # The change log's count as of its last verdict.
    seen: int = 0
    # The seconds that its unit's last failed attempt took, and those paid in advance for the next.
    cost: float = 0
    paid: float = 0
    rejected_by: tuple[str, ...] = ()
    # The key of the gang that it is filed under.
    gang: str = ""
    # That of its gang. None if the pod goes singly, or a user's plugin sorts the queue.
    creation_order: CreationOrder | None = None

    @property
    def over_quota(self) -> bool:
        """As of its last verdict."""
        return self.profile.sharing is not None and self.profile.sharing.name in self.rejected_by

    def report_nomination(self, node: str) -> None:
        """It is about to be written to the pod's status."""
        if node != (self.reported[-1] if self.reported else self.pod.nominated_node):
            self.reported = (*self.reported, node)[-_MAX_REPORTED:]

    def consume_own_nomination(self, node: str) -> bool:
        """The status has changed to this nomination. True if we wrote it, and may have moved on since."""
        is_echo = node in self.reported
        # Only the latest report is ever written, so those before it may never show.
        self.reported = self.reported[self.reported.index(node) + 1 :] if is_echo else ()
        return is_echo

    def get_current_gang_key(self) -> str:
        """By its present labels and annotations."""
        member = self.pod.gang
        return member.key if member is not None and self.profile.grouping is not None else ""

    def is_in_partial_gang(self, cluster: Cluster) -> bool:
        """If so, the members that are placed are useless without it."""
        grouping = self.profile.grouping
        return grouping is not None and grouping.is_partial(self.pod, cluster)

    def failed_as_gang(self, failure: SchedulingFailure) -> bool:
        """A member beyond the minimum is refused on its own."""
        grouping = self.profile.grouping
        return bool(self.gang) and grouping is not None and grouping.name in failure.plugins
