"""Simulates the watches on PodGroups and their members, and assigns creation times."""

import copy
import dataclasses
import math
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from scheduler.config.errors import first_few
from scheduler.framework.profile import Profile
from scheduler.manifests.cluster_snapshot import ClusterSnapshot
from scheduler.model.gangs import ANNOTATIONS, GANG_SIZE, GROUP_LABEL, TOPOLOGY_ANNOTATIONS, VOLCANO_GROUP
from scheduler.model.kind import Served
from scheduler.model.pod import PodInfo
from scheduler.plugins.gangs.kinds import GROUP_KINDS
from scheduler.plugins.gangs.objects import FinishedMember
from scheduler.simulation.queries.gangs import parse_reported_reservations

_NO_GROUPS = "Some pods name a PodGroup, and there is none. They were placed singly, as without the CRD."
# Later than any timestamp, and small enough that adding 1 makes a difference.
_AFTER_ALL_TIMES = 2.0**40


def note_input_problems(snapshot: ClusterSnapshot) -> None:
    _note_missing_groups(snapshot)
    _note_misplaced_annotations(snapshot)
    if holds := parse_reported_reservations(snapshot.list_pending_pods(), snapshot.pods.values()):
        snapshot.add_note_once(
            f"The cluster's Pending pods were last told that room is {first_few(holds)}. "
            "Only the running scheduler knows which room, so here it counts as free."
        )


def _note_misplaced_annotations(snapshot: ClusterSnapshot) -> None:
    """Kueue and KAI read some on the workload, or with no gang, but Berth sees only a gang's pods."""
    for manifest in snapshot.list_workloads():
        outer = manifest.get_field("metadata", "annotations") or {}
        inner = manifest.get_field("spec", "template", "metadata", "annotations") or {}
        for name in ANNOTATIONS:
            if name in outer and name not in inner:
                snapshot.add_note_once(
                    f"{manifest.title}: {name} counts only in spec.template.metadata.annotations."
                )
        labels = manifest.get_field("spec", "template", "metadata", "labels") or {}
        if not (labels.get(GROUP_LABEL) or inner.get(VOLCANO_GROUP) or GANG_SIZE in inner):
            for name in sorted(inner.keys() & TOPOLOGY_ANNOTATIONS):
                snapshot.add_note_once(
                    f"{manifest.title}: {name} counts only in a gang. {GANG_SIZE} makes one."
                )


def _note_missing_groups(snapshot: ClusterSnapshot) -> None:
    members = [pod.gang for pod in snapshot.list_pending_pods() if pod.gang]
    for form, kind in GROUP_KINDS.items():
        naming = [member for member in members if member.form == form]
        if naming and snapshot.was_denied(kind):
            snapshot.add_note_once(f"Gangs may be judged wrongly, since {kind.resource} could not be listed.")
        # One that gives a size too is refused, with a message of its own.
        elif kind.key not in snapshot.get_objects(Served) and any(not member.size for member in naming):
            snapshot.add_note_once(_NO_GROUPS)


def assign_creation_times(snapshot: ClusterSnapshot) -> None:
    """Order gangs without a creationTimestamp last, by the input order of their first pods."""
    times: dict[str, float] = {}
    for pod in list(snapshot.pods.values()):
        if pod.gang is None:
            continue
        created = times.setdefault(pod.gang.key, _AFTER_ALL_TIMES + len(times))
        if kind := GROUP_KINDS.get(pod.gang.form):
            group = snapshot.get_objects(kind.model).get(pod.gang.owner)
            if group is not None and group.created == math.inf:
                snapshot.put(replace(group, created=created))
        elif pod.created == math.inf:
            snapshot.put(replace(pod, created=created))


def list_finished_members(pods: Iterable[PodInfo]) -> Iterator[FinishedMember]:
    for pod in pods:
        if pod.finished and pod.gang is not None:
            yield FinishedMember(pod.key, pod.gang.key, pod.controller_uid, pod.phase == "Succeeded")


def disable_reservations(profile: Profile) -> Profile:
    """No pod ends or is replaced later in a simulation, so a reservation would only block other pods."""
    if profile.grouping is None:
        return profile
    grouping = copy.copy(profile.grouping)
    grouping.replacement_seconds = grouping.save_room_after_seconds = 0
    return dataclasses.replace(profile, grouping=grouping)
