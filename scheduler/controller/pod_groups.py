"""What a PodGroup's status says, given its members."""

from collections import Counter
from collections.abc import Collection
from typing import Any

from scheduler.kube.timestamps import timestamp
from scheduler.plugins.gangs.members import Member

# Those of scheduler-plugins, then those that only Volcano has.
PHASES = ("Pending", "Scheduling", "Running", "Finished", "Failed", "Inqueue", "Unknown", "Completed")

_MAX_OWNERS = 8

Status = dict[str, Any]


def plugins_status(status: Status, min_member: int, members: Collection[Member]) -> Status:
    """The fields that a PodGroup of scheduler-plugins should have, given the status that it has."""
    counts = Counter(member.phase for member in members)
    was = status.get("phase")
    if (was == "Failed" and not members) or (was == "Finished" and _is_cleared_away(counts, min_member)):
        # The outcome outlives the pods.
        return {}
    started, alive = counts["Running"] + counts["Succeeded"], counts["Running"] + counts["Pending"]
    if counts["Succeeded"] >= min_member and not alive:
        phase = "Finished"
    elif started >= min_member:
        phase = "Running"
    elif started + counts["Pending"] >= min_member:
        phase = "Scheduling"
    elif may_be_retried(members):
        phase = "Scheduling" if alive else "Failed"
    else:
        phase = "Failed" if started + counts["Pending"] + counts["Failed"] >= min_member else "Pending"
    desired = _counted(phase, counts)
    if owners := sorted({member.controller for member in members} - {""}):
        desired["occupiedBy"] = ",".join(owners[:_MAX_OWNERS])
    if phase != "Pending" and not status.get("scheduleStartTime"):
        desired["scheduleStartTime"] = timestamp()
    return desired


def volcano_status(status: Status, min_member: int, members: Collection[Member]) -> Status:
    """The same for Volcano's. It is never Pending, since some operators make no pods until that ends."""
    counts = Counter(member.phase for member in members)
    if status.get("phase") == "Completed" and _is_cleared_away(counts, min_member):
        return {}
    placed = sum(member.is_bound and member.phase in ("Pending", "Running") for member in members)
    if counts["Succeeded"] >= min_member and not counts["Running"] + counts["Pending"]:
        phase = "Completed"
    elif placed + counts["Succeeded"] >= min_member:
        phase = "Running"
    else:
        phase = "Unknown" if counts["Running"] else "Inqueue"
    return _counted(phase, counts)


def may_be_retried(members: Collection[Member]) -> bool:
    """Whether a failed member has a controller, which may put another in its place."""
    return any(member.phase == "Failed" and member.controller for member in members)


def differs(status: Status, desired: Status) -> bool:
    # Other writers leave out a count of 0.
    return any(status.get(name, 0) != value for name, value in desired.items())


def _is_cleared_away(counts: Counter[str], min_member: int) -> bool:
    """For a group that has succeeded. Its pods are deleted one by one."""
    return counts["Succeeded"] < min_member and not counts["Running"] + counts["Pending"]


def _counted(phase: str, counts: Counter[str]) -> Status:
    return {"phase": phase} | {name.lower(): counts[name] for name in ("Running", "Succeeded", "Failed")}
