"""Makes a gang of the pods that name one PodGroup, or that share a controller and give a size."""

import math
from collections.abc import Mapping
from typing import Annotated, override

import numpy as np
from msgspec import Meta
from msgspec.structs import replace

from scheduler.cache.cluster import Cluster
from scheduler.cache.rows import Rows
from scheduler.framework.args import Args
from scheduler.framework.interface import CreationOrder, Gang, Grouping, Lack, QueueSort, Reject
from scheduler.framework.quota import get_victim_rule
from scheduler.framework.spec import ArgumentError, Spec
from scheduler.model.changes import Change
from scheduler.model.gangs import GANG_SIZE, Membership
from scheduler.model.kind import Served
from scheduler.model.pod import PodInfo
from scheduler.model.quantity import format_amount
from scheduler.model.selectors import key_problem
from scheduler.model.values import EMPTY, FrozenMap
from scheduler.plugins.gangs.arrivals import Arrivals
from scheduler.plugins.gangs.finished_counts import FinishedCounts
from scheduler.plugins.gangs.kinds import GROUP_KINDS
from scheduler.plugins.gangs.objects import PodGroup

_Seconds = Annotated[int, Meta(ge=0, le=2**31 - 1)]


class CoschedulingArgs(Args, frozen=True):
    permit_waiting_time_seconds: Annotated[int, Meta(ge=0)] = 60
    # Accepted and not used: they tune permit-and-wait, which Berth does not do.
    pod_group_backoff_seconds: Annotated[int, Meta(ge=0)] = 0
    pod_group_reject_percentage: Annotated[int, Meta(ge=0, le=100)] = 10
    # Berth's own.
    replacement_seconds: _Seconds = 60
    save_room_after_seconds: _Seconds = 3600
    topology_levels: Annotated[tuple[str, ...], Meta(max_length=16)] = ()


class Coscheduling(Grouping, QueueSort):
    spec = Spec(
        "Coscheduling",
        args=CoschedulingArgs,
        wakes_on=Change.NODE_ADD | Change.NODE_ALLOCATABLE | Change.POD_DELETE,
        idle_at=("preEnqueue", "preFilter", "filter", "postFilter", "reserve", "permit", "postBind"),
        # Configurations from scheduler-plugins turn PrioritySort off in its favour.
        sorts_only_alone=True,
    )

    def __init__(self, args: CoschedulingArgs) -> None:
        for i, key in enumerate(args.topology_levels):
            if problem := key_problem(key) or (key in args.topology_levels[:i] and "is listed twice"):
                raise ArgumentError(f"topologyLevels[{i}]", problem)
        self._timeout = args.permit_waiting_time_seconds or 60
        self.levels = args.topology_levels
        self.replacement_seconds = args.replacement_seconds
        self.save_room_after_seconds = args.save_room_after_seconds

    @override
    def sort_key(self, pod: PodInfo, queued_at: float) -> tuple[float, ...]:
        return -pod.priority, queued_at

    @override
    def minimum(self, pod: PodInfo, cluster: Cluster) -> int | None:
        group = _group(pod, cluster)
        return None if group is None else group.min_member - _succeeded(pod, group, cluster)

    @override
    def needed(self, pod: PodInfo, cluster: Cluster) -> int:
        group = _group(pod, cluster)
        return 0 if group is None else group.min_member - _placed(pod, group, cluster)

    @override
    def creation_order(self, pod: PodInfo, cluster: Cluster) -> CreationOrder | None:
        group, placed = _group(pod, cluster), cluster.counts.of(_membership(pod).marks[0]).total
        if group is None or placed >= group.min_member:
            return None
        arrival = cluster.get_index(Arrivals).numbers.get(group.gang, 0)
        # Pods from files have no creation time, and keep the order of the files.
        return CreationOrder(group.created, arrival, group.key if group.created < math.inf else "")

    @override
    def reference(self, pod: PodInfo, cluster: Cluster) -> Mapping[str, str]:
        group, member = _group(pod, cluster), _membership(pod)
        if kind := GROUP_KINDS.get(member.form):
            api_version, kind_name = kind.api_version, kind.name
        else:
            api_version, kind_name = pod.controller.rsplit("/", 3)[:2]
        names = {"namespace": pod.namespace, "name": member.owner.partition("/")[2]}
        return {"apiVersion": api_version, "kind": kind_name, **names, "uid": group.uid if group else ""}

    @override
    def gang(self, pod: PodInfo, cluster: Cluster) -> Gang | Reject | None:
        group, member = _group(pod, cluster), _membership(pod)
        title = member.title
        kind = GROUP_KINDS.get(member.form)
        served = cluster.objects.all(Served).get(kind.key) if kind else None
        if served is not None and not served.readable:
            return Reject(f"{title}: Berth cannot list PodGroups")
        if group is None and kind is not None:
            if served is not None:
                return Reject(f"{title} not found")
            if member.size:
                return Reject(
                    f"{title}: the cluster lacks {kind.resource}; to go by {GANG_SIZE}, name no PodGroup"
                )
            return None
        if group is None or member.problem or group.problem:
            return Reject(f"{title}: {member.problem or (group and group.problem)}")
        placed = _placed(pod, group, cluster)
        gang = Gang(
            member.key, title, group.min_member, group.min_member - placed, group.timeout or self._timeout
        )
        # Once any member is placed, the gang is better finished than left.
        if not placed and (lack := _lack_of_resources(pod, group, cluster)):
            return Lack(f"{title}: {lack}", gang)
        return gang


def _membership(pod: PodInfo) -> Membership:
    assert pod.gang is not None
    return pod.gang


def _group(pod: PodInfo, cluster: Cluster) -> PodGroup | None:
    """For a gang that goes by its controller, the PodGroup that would say the same."""
    member = _membership(pod)
    if kind := GROUP_KINDS.get(member.form):
        group: PodGroup | None = cluster.objects.all(kind.model).get(member.owner)
        return group
    if not (member.size and pod.controller):
        return None
    return PodGroup(member.owner, member.key, pod.controller_uid, pod.created, member.size, EMPTY, 0)


def _placed(pod: PodInfo, group: PodGroup, cluster: Cluster) -> int:
    """The members that count toward the minimum."""
    staying = _staying(_membership(pod), cluster)
    return staying + _succeeded(pod, group, cluster) if staying < group.min_member else staying


def _staying(member: Membership, cluster: Cluster) -> int:
    """The members on nodes, less the victims: a replacement that joined those would be left to run alone."""
    placed = cluster.counts.of(member.marks[0]).total
    if not placed:
        return 0
    victims = filter(None, map(cluster.pods.get, cluster.evicting))
    return placed - sum(
        pod.gang.key == member.key and not pod.terminating and cluster.node(pod.node_name) is not None
        for pod in victims
        if pod.gang is not None
    )


def _succeeded(pod: PodInfo, group: PodGroup, cluster: Cluster) -> int:
    """The members that have succeeded in the run that the pod is part of."""
    counts = cluster.get_index(FinishedCounts).get_counts(group.gang)
    others = counts.succeeded_count - counts.succeeded[pod.controller_uid]
    # One run can have several controllers. But if the others' pods make up the minimum, they were a run.
    earlier = others if others >= group.min_member else 0
    succeeded = counts.succeeded_count - earlier
    if cluster.counts.of(_membership(pod).marks[0]):
        return succeeded if earlier else max(succeeded, group.succeeded)
    # With none left running, the pod either ends the last run or begins a new one, which must start whole.
    # It ends the last if its controller had members in that. Bare pods have only the count to go by.
    if pod.controller_uid not in counts.finished:
        return 0
    return succeeded if pod.controller_uid or succeeded < group.min_member else 0


def _lack_of_resources(pod: PodInfo, group: PodGroup, cluster: Cluster) -> str:
    for resource, amount in group.min_resources.items():
        free = _free(resource, pod, cluster)
        if free < amount and cluster.teams is not None:
            # A driver may ask for none of what its later pods will be entitled to reclaim.
            whole = replace(pod.resources, requests=FrozenMap(group.min_resources))
            free = _free(resource, replace(pod, resources=whole, gang=None), cluster)
        if free < amount:
            needs, has = format_amount(resource, amount), format_amount(resource, free)
            return f"minResources needs {needs} {resource}, and the cluster has {has} free"
    return ""


def _free(resource: str, pod: PodInfo, cluster: Cluster) -> int:
    """Over all nodes, counting what the pod could take by preemption."""
    rows = Rows(cluster)
    rule = get_victim_rule(pod, cluster)
    if pod.may_preempt and rule.may_find_any(cluster):
        rows = rows.without(rule.allowed(cluster))
    return int(np.maximum(rows.allocatable(resource) - rows.requested(resource), 0).sum(dtype=np.float64))
