"""A gang's members in every phase, and the kind that lists those that have finished."""

from dataclasses import replace

from msgspec import field

from scheduler.model.gangs import Membership, membership_of
from scheduler.model.kinds import POD
from scheduler.model.meta import WireObject, parse_controller, parse_labels
from scheduler.model.pod import PodInfo
from scheduler.model.values import Value, Wire
from scheduler.plugins.gangs.objects import FinishedMember


class Member(Value, frozen=True):
    key: str
    uid: str
    gang: Membership
    scheduler_name: str
    # "Terminating" for a pod that is on its way out and has not finished.
    phase: str
    is_bound: bool
    # Its controller's "namespace/name" and UID.
    controller: str
    controller_uid: str

    @classmethod
    def of(cls, pod: PodInfo, gang: Membership) -> Member:
        phase = "Terminating" if pod.terminating else pod.phase or "Pending"
        controller = _named(pod.namespace, pod.controller)
        return cls(
            pod.key,
            pod.uid,
            gang,
            pod.scheduler_name,
            phase,
            bool(pod.node_name),
            controller,
            pod.controller_uid,
        )

    def finished(self) -> FinishedMember:
        return FinishedMember(self.key, self.gang.key, self.controller_uid, self.phase == "Succeeded")


class Outsider(Value, frozen=True):
    """A pod that counts as no gang's finished member."""

    key: str


class _WireSpec(Wire):
    scheduler_name: str = ""


class _WireStatus(Wire):
    phase: str = ""


class _WireFinished(WireObject):
    spec: _WireSpec = field(default_factory=_WireSpec)
    status: _WireStatus = field(default_factory=_WireStatus)


def _from_wire(wire: _WireFinished) -> Member | Outsider:
    meta = wire.metadata
    controller, controller_uid = parse_controller(bytes(meta.owner_references), meta.namespace)
    labels = parse_labels(bytes(meta.labels))
    gang = membership_of(bytes(meta.annotations), labels, meta.namespace, controller, controller_uid)
    if gang is None or not _has_ended(wire):
        return Outsider(meta.key)
    scheduler, name = wire.spec.scheduler_name, _named(meta.namespace, controller)
    return Member(meta.key, meta.uid, gang, scheduler, wire.status.phase, False, name, controller_uid)


def _has_ended(wire: _WireFinished) -> bool:
    """A pod that is deleted and exits with 0 is Succeeded for a moment, with its work undone.

    The API server stores any text as a phase, and with one that it does not know the pod is in both watches.
    """
    phase = wire.status.phase
    return phase == "Failed" or (phase == "Succeeded" and not wire.metadata.deletion_timestamp)


def _named(namespace: str, controller: str) -> str:
    return f"{namespace}/{controller.rpartition('/')[2]}" if controller else ""


# The pods that the scheduler's own watch leaves out. No selector can ask for an annotation, so it lists all.
FINISHED_POD = replace(
    POD,
    wire=_WireFinished,
    convert=_from_wire,
    model=Member,
    query={"fieldSelector": "status.phase!=Pending,status.phase!=Running,status.phase!=Unknown"},
)
