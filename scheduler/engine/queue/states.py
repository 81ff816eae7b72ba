"""The states of a pending pod of ours. A unit's members go from planning to binding together."""

from enum import StrEnum


class State(StrEnum):
    NEW = "new"
    # Held by a PreEnqueue plugin.
    GATED = "gated"
    # Waits for its turn.
    ACTIVE = "active"
    # Worth another try, but tried too recently.
    BACKOFF = "backoff"
    # Refused. Waits for a change that a rejecting plugin cares about, or for five minutes.
    UNSCHEDULABLE = "unschedulable"
    # In a unit whose plan is being made, or waits for its turn to be.
    PLANNING = "planning"
    # Assumed. Permit or PreBind holds it, or another member of its unit.
    WAITING = "waiting"
    # Assumed. Its Binding has been sent, and the watch is yet to show it.
    BINDING = "binding"
    # Bound, deleted, or no longer ours.
    GONE = "gone"


_READY = frozenset({State.GATED, State.ACTIVE, State.BACKOFF})
QUEUED = _READY | {State.UNSCHEDULABLE}

# The states that each can lead to.
NEXT: dict[State, frozenset[State]] = {
    State.NEW: _READY,
    State.GATED: _READY | {State.GONE},
    State.ACTIVE: _READY | {State.PLANNING, State.GONE},
    State.BACKOFF: _READY | {State.PLANNING, State.GONE},
    State.UNSCHEDULABLE: _READY | {State.PLANNING, State.GONE},
    State.PLANNING: QUEUED | {State.WAITING, State.BINDING, State.GONE},
    State.WAITING: QUEUED | {State.BINDING, State.GONE},
    State.BINDING: _READY | {State.GONE},
    State.GONE: frozenset(),
}
