"""What an index asks of the outside world, whether or not a pod still waits for it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from scheduler.model.changes import Changes
from scheduler.model.pod import PodInfo


class Now:
    """In a write's body it stands for the time of sending, since the engine has no wall clock."""


@dataclass(slots=True, eq=False, kw_only=True)
class ConditionalWrite:
    """A write that can be applied only to one version of an object, and so at most once.

    The sender repeats it until the object has left that version, and the watch then shows what became of it.
    Only if it certainly was not applied and never will be does the sender call `Engine.write_refused`.
    """

    # The pod that it is for.
    pod: PodInfo
    # A PATCH is a JSON merge patch. A POST creates the object.
    method: Literal["POST", "PUT", "PATCH"]
    object_path: str
    subresource: str = ""
    # Empty for an object that does not exist yet.
    resource_version: str
    body: Mapping[str, Any]
    # The same change as protobuf fields to append to the object, for one that no JSON request can edit.
    appended: bytes = b""
    # Told why it was refused. It returns what that freed.
    on_refusal: Callable[[str], Changes]
    # Its index sets this once the outcome is known or does not matter.
    is_moot: bool = False


@dataclass(frozen=True, slots=True)
class Notice:
    """An Event on an object that the pod waits for or belongs to."""

    pod: PodInfo
    regarding: Mapping[str, str]
    reason: str
    message: str
    type: Literal["Normal", "Warning"] = "Normal"


AsyncWrite = ConditionalWrite | Notice
