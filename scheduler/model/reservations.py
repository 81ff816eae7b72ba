"""What marks a nominated pod as the placeholder of a reservation."""

from collections.abc import Hashable
from enum import StrEnum

from scheduler.model.values import Key


class ReservationKind(StrEnum):
    """The values are the `reason` label of berth_held_places."""

    # For the replacement of a member that a running gang has lost.
    REPLACEMENT = "replacement"
    # For a unit that has waited too long to start.
    STARVATION = "saved"


class Placeholder(Key, frozen=True):
    kind: ReservationKind
    # The key of the gang whose members may use the capacity, or the UID of a pod that is in no gang.
    owner: str
    # The owner as messages name it.
    title: str
    # The devices that it holds, in the terms of the plugin that supplies them.
    devices: Hashable = None
