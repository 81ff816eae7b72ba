"""Whose capacity a pod must leave free: that of nominated pods, and that which is held for gangs."""

import numpy as np

from scheduler.cache.arrays import Indices, among
from scheduler.cache.cluster import Cluster
from scheduler.cache.pod_table import REPLACEMENT_PLACEHOLDER, STARVATION_PLACEHOLDER, get_owner_code
from scheduler.cache.rows import PodSet
from scheduler.framework.quota import get_teams
from scheduler.framework.reservations import ReservationRules
from scheduler.model.pod import PodInfo
from scheduler.model.reservations import ReservationKind

# As the plugin that refused a pod, in metrics and in `explain`.
RESERVATION_PLUGIN = "HeldRoom"
_MAX_NAMED = 3
# Replaces the gang's title in the message of a pod that is in a different namespace.
FOREIGN_WORKLOAD = "a workload in another namespace"


def get_blocking_nominees(pod: PodInfo, cluster: Cluster) -> PodSet | None:
    """Capacity is held against pods of the same or lower priority. Among teams, it is held against more."""
    table = cluster.nominees
    blocking_nominees = table.priorities >= pod.priority
    if (teams := get_teams(cluster)) is not None:
        blocking_nominees = teams.blocking_nominees(pod, blocking_nominees)
    if (own := table.slot_of(pod.uid)) is not None:
        blocking_nominees[own] = False
    if (holds := table.roles >= REPLACEMENT_PLACEHOLDER).any():
        ours = holds & (table.gangs == get_owner_code(pod))
        blocking_nominees &= ~ours
        if own is not None:
            ours[own] = True
        saved = table.roles == STARVATION_PLACEHOLDER
        if cluster.get_index(ReservationRules).may_use_starvation_reservation(pod):
            blocking_nominees &= ~saved
        elif ours.any():
            # Victims were evicted there for the pod, so it comes first.
            blocking_nominees &= ~(saved & among(table.rows, table.rows[ours]))
    return PodSet(table, np.flatnonzero(blocking_nominees)) if blocking_nominees.any() else None


def get_other_teams_nominees(pod: PodInfo, cluster: Cluster) -> PodSet | None:
    """Those of its blocking nominees that may have reclaimed their capacity."""
    if (teams := get_teams(cluster)) is None or (
        blocking_nominees := get_blocking_nominees(pod, cluster)
    ) is None:
        return None
    nominees = select_nominated_pods(blocking_nominees)
    namespaces = (nominees.table.pods[slot].namespace for slot in nominees.slots.tolist())
    return nominees.subset(np.array([n != pod.namespace and teams.is_team(n) for n in namespaces], np.bool_))


def select_placeholders(blocking_nominees: PodSet) -> PodSet:
    return blocking_nominees.subset(
        blocking_nominees.table.roles[blocking_nominees.slots] >= REPLACEMENT_PLACEHOLDER
    )


def select_nominated_pods(blocking_nominees: PodSet) -> PodSet:
    return blocking_nominees.subset(
        blocking_nominees.table.roles[blocking_nominees.slots] < REPLACEMENT_PLACEHOLDER
    )


def format_reservation_reason(title: str, *, is_saved: bool) -> str:
    return f"{'saved for' if is_saved else 'held for a replacement member of'} {title}"


def describe_reservations(
    holds: PodSet, rows: Indices, namespace: str, redacted_names: list[str]
) -> list[tuple[str, Indices]]:
    """A message for each gang that holds capacity on any of the rows, with its rows.

    The title of a gang outside `namespace` is appended to `redacted_names`, and left out of the message.
    """
    table, found = holds.table, list[tuple[str, Indices]]()
    while len(rows) and len(found) < _MAX_NAMED:
        slot = holds.slots[among(holds.rows, rows).argmax()]
        placeholder = table.pods[slot].placeholder
        assert placeholder is not None
        its = among(rows, holds.rows[table.gangs[holds.slots] == table.gangs[slot]])
        title, is_saved = placeholder.title, placeholder.kind is ReservationKind.STARVATION
        if table.pods[slot].namespace != namespace:
            redacted_names.append(title)
            title = FOREIGN_WORKLOAD
        found.append((f"node(s) had room {format_reservation_reason(title, is_saved=is_saved)}", rows[its]))
        rows = rows[~its]
    return [*found, ("node(s) had room held for other gangs", rows)] if len(rows) else found
