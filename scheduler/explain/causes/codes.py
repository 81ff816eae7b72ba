"""The reason codes for a Pending pod. Their values are the `cause` in the JSON output."""

from collections.abc import Hashable
from dataclasses import dataclass
from enum import StrEnum


class CauseCode(StrEnum):
    NO_SCHEDULER = "noScheduler"
    NO_LEADER = "noLeader"
    GANG_IGNORED = "gangIgnored"
    ERROR = "error"
    GANG_INCOMPLETE = "gang"
    # No node is feasible, even without its other pods.
    NO_FEASIBLE_NODE = "noNode"
    # Some node may be feasible after other pods have ended.
    NO_CAPACITY = "noRoom"
    PROVISIONING = "provisioning"
    OVER_QUOTA = "quota"
    PREEMPTING = "preempting"
    DEFERRED = "deferred"
    FITS = "fits"
    GATED = "gated"


# 0: a component is broken. 1: the pod cannot be placed. 2: the wait is intended or temporary.
URGENCY = {
    CauseCode.NO_SCHEDULER: 0,
    CauseCode.NO_LEADER: 0,
    CauseCode.GANG_IGNORED: 0,
    CauseCode.ERROR: 0,
    CauseCode.GANG_INCOMPLETE: 1,
    CauseCode.NO_FEASIBLE_NODE: 1,
    CauseCode.NO_CAPACITY: 1,
    CauseCode.PROVISIONING: 1,
    CauseCode.OVER_QUOTA: 2,
    CauseCode.PREEMPTING: 2,
    CauseCode.DEFERRED: 2,
    CauseCode.FITS: 2,
    CauseCode.GATED: 2,
}


@dataclass(frozen=True, slots=True)
class PendingCause:
    """Why a pod is Pending. Callers branch on `code` and `plugins`, never on `message`."""

    code: CauseCode
    message: str
    # An imperative phrase in lower case. Empty if there is none; None if finding one takes a search.
    remedy: str | None = ""
    # The plugins that gated or rejected the pod.
    plugins: tuple[str, ...] = ()
    # For FITS: the pod's condition shows an earlier failed attempt.
    was_attempted: bool = False

    @property
    def group_key(self) -> Hashable:
        """Equal for causes whose messages differ only in counts or names."""
        # A workload's gated pods form one group, whichever plugin gates each.
        return self.code, () if self.code is CauseCode.GATED else self.plugins, self.was_attempted
