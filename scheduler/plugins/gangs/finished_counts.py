"""Counts each gang's finished members, so that no decision has to visit them."""

from collections import Counter
from dataclasses import dataclass, field
from typing import override

from scheduler.cache.cluster import Cluster
from scheduler.cache.cluster_index import ClusterIndex
from scheduler.model.kind import Object
from scheduler.plugins.gangs.objects import FinishedMember


@dataclass(slots=True)
class GangCounts:
    succeeded_count: int = 0
    # Both are by the UID of the members' controller, and hold no zero.
    finished: Counter[str] = field(default_factory=Counter)
    succeeded: Counter[str] = field(default_factory=Counter)


_NONE_FINISHED = GangCounts()


class FinishedCounts(ClusterIndex):
    def __init__(self, cluster: Cluster) -> None:
        self._by_gang: dict[str, GangCounts] = {}
        for member in cluster.objects.all(FinishedMember).values():
            self._count_member(member, 1)

    def get_counts(self, gang: str) -> GangCounts:
        return self._by_gang.get(gang, _NONE_FINISHED)

    @override
    def object_changed(self, old: Object | None, new: Object | None) -> None:
        for member, sign in ((old, -1), (new, 1)):
            if isinstance(member, FinishedMember):
                self._count_member(member, sign)

    def _count_member(self, member: FinishedMember, sign: int) -> None:
        counts = self._by_gang.setdefault(member.group, GangCounts())
        counts.succeeded_count += sign * member.succeeded
        for counter, change in ((counts.finished, sign), (counts.succeeded, sign * member.succeeded)):
            counter[member.controller_uid] += change
            if not counter[member.controller_uid]:
                del counter[member.controller_uid]
        if not counts.finished:
            del self._by_gang[member.group]
