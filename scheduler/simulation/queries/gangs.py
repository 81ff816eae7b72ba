"""Queries about a gang: its placed members, their domains, and its position in the queue."""

from collections import Counter
from collections.abc import Iterable

import msgspec

from scheduler.cache.cluster import Cluster
from scheduler.framework.interface import Gang, Grouping, Lack, Reject
from scheduler.framework.nominated_pods import FOREIGN_WORKLOAD, format_reservation_reason
from scheduler.framework.topology import domain_name
from scheduler.model.gangs import Membership
from scheduler.model.pod import PodInfo


class GangState(msgspec.Struct, frozen=True, rename="camel"):
    title: str
    on_nodes: int
    # Less the members that have succeeded.
    minimum: int
    # Some members are on nodes, but too few.
    short: bool
    # The narrowest topology key that its members ask for, and the domains that they are in.
    topology_key: str
    domains: list[str]


def find_most_constrained(members: Iterable[PodInfo]) -> PodInfo:
    """Return the first member with the strictest topology. A launcher may have none while workers do."""
    return max(members, key=lambda pod: tuple(map(bool, _get_topology_keys(pod))))


def get_gang_state(pod: PodInfo, grouping: Grouping, cluster: Cluster) -> GangState | None:
    """Return None if `pod` is in no known gang."""
    if pod.gang is None or (minimum := grouping.minimum(pod, cluster)) is None:
        return None
    placed = cluster.members_of(pod.gang.key)
    example = find_most_constrained([pod, *placed])
    key, domains = find_occupied_domains(
        example, ((each, each.node_name) for each in placed), grouping, cluster
    )
    short = grouping.is_partial(pod, cluster)
    return GangState(pod.gang.title, len(placed), max(minimum, 0), short, key, domains)


def find_occupied_domains(
    example: PodInfo, places: Iterable[tuple[PodInfo, str]], grouping: Grouping, cluster: Cluster
) -> tuple[str, list[str]]:
    """Return `example`'s narrowest topology key, and the domains of the members with the same keys."""
    level = grouping.level(*_get_topology_keys(example))
    if not level.keys:
        return "", []
    nodes = (
        cluster.node(name)
        for member, name in places
        if _get_topology_keys(member) == _get_topology_keys(example)
    )
    return level.keys[-1], sorted({domain_name(domain) for node in nodes if node and (domain := level(node))})


def get_gang(pod: PodInfo, grouping: Grouping, cluster: Cluster) -> Gang | None:
    """Return the pod's gang, or None if it is blocked by anything but capacity or missing members."""
    gang = grouping.gang(pod, cluster) if pod.gang else None
    gang = gang.gang if isinstance(gang, Lack) else gang
    return gang if isinstance(gang, Gang) else None


def sort_ready_gangs(waiting: Iterable[PodInfo], grouping: Grouping, cluster: Cluster) -> list[Membership]:
    """Return the gangs with enough members for an attempt, oldest first. All pods have one priority."""
    members = [pod for pod in waiting if pod.gang and not pod.gates]
    counts = Counter(pod.gang.key for pod in members if pod.gang)
    oldest = {pod.gang.key: pod for pod in sorted(members, key=lambda pod: -pod.created) if pod.gang}
    line = [
        (creation_order, pod.gang)
        for key, pod in oldest.items()
        if pod.gang
        and (gang := get_gang(pod, grouping, cluster))
        and 0 < gang.needed <= counts[key]
        and (creation_order := grouping.creation_order(pod, cluster))
    ]
    return [gang for _, gang in sorted(line, key=lambda each: each[0])]


def parse_reported_reservations(refused: Iterable[PodInfo], pods: Iterable[PodInfo]) -> list[str]:
    """Return the reservations, such as "saved for Job default/g", in the conditions of `refused`.

    Reservations exist only in the scheduler's memory, so these messages are their only record in a cluster.
    `pods` supplies the gang titles to match. A message omits the name of another namespace's gang, and such
    a reservation is returned with `FOREIGN_WORKLOAD`.
    """
    messages = {pod.not_scheduled.message for pod in refused if pod.not_scheduled}
    # Each reason ends in a comma or a full stop, and a name may hold a full stop too.
    text = "".join(f"{message} ".replace(". ", ", ") for message in messages)
    titles = [*dict.fromkeys(pod.gang.title for pod in pods if pod.gang), FOREIGN_WORKLOAD]
    kinds = [
        is_saved for is_saved in (True, False) if format_reservation_reason("", is_saved=is_saved) in text
    ]
    reasons = (format_reservation_reason(title, is_saved=is_saved) for is_saved in kinds for title in titles)
    return [reason for reason in reasons if f"{reason}, " in text]


def get_gang_to_place(pod: PodInfo, grouping: Grouping | None, cluster: Cluster) -> Gang | Reject | None:
    """Return None if `pod` is scheduled alone: it has no gang, or its gang has reached its minimum."""
    gang = grouping.gang(pod, cluster) if grouping else None
    return None if isinstance(gang, Gang) and gang.needed <= 0 else gang


def is_needed_by_gang(pod: PodInfo, grouping: Grouping | None, cluster: Cluster) -> bool:
    """Whether evicting `pod` could take its gang below the minimum."""
    return bool(grouping and pod.gang and not pod.terminating and (grouping.minimum(pod, cluster) or 0) > 1)


def _get_topology_keys(pod: PodInfo) -> tuple[str, str]:
    return (pod.gang.required, pod.gang.preferred) if pod.gang else ("", "")
