"""Our pods that fit but wait for headroom, in groups that can use the same nodes."""

import math
from collections import Counter, OrderedDict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field

from scheduler.engine.queue.queued_pod import QueuedPodInfo
from scheduler.framework.failure import Deferral, SchedulingFailure


@dataclass(slots=True, eq=False)
class DeferredGroup:
    """The members of one gang, or single pods of one shape."""

    key: Hashable
    is_gang: bool
    # From the latest attempt of any of them.
    deferral: Deferral
    # When each was first deferred, the oldest first.
    entries: OrderedDict[QueuedPodInfo, float] = field(default_factory=OrderedDict)
    # The fence policy's last choice of nodes for it, and the time of that choice.
    fence_nodes: list[str] = field(default_factory=list)
    chosen_at: float = -math.inf

    @property
    def first(self) -> QueuedPodInfo:
        return next(iter(self.entries))

    @property
    def since(self) -> float:
        return next(iter(self.entries.values()))


class DeferredPods:
    """A pod stays here through further attempts, until one has another result."""

    def __init__(self) -> None:
        self.groups: dict[Hashable, DeferredGroup] = {}
        self._members: dict[QueuedPodInfo, tuple[DeferredGroup, SchedulingFailure]] = {}
        # Those whose latest message has not been reported, with the time of that attempt.
        self._unreported: OrderedDict[QueuedPodInfo, float] = OrderedDict()

    def __len__(self) -> int:
        return len(self._members)

    def add(self, entry: QueuedPodInfo, failure: SchedulingFailure, deferral: Deferral, now: float) -> None:
        is_gang = bool(failure.gang)
        key = entry.gang if is_gang else _get_shape_key(entry)
        if entry in self._members and self._members[entry][0].key != key:
            self.discard(entry)
        if entry not in self._members or self._members[entry][1].message != failure.message:
            self._unreported.setdefault(entry, now)
        group = self.groups.setdefault(key, DeferredGroup(key, is_gang, deferral))
        group.deferral = deferral
        group.entries.setdefault(entry, now)
        self._members[entry] = group, failure

    def discard(self, entry: QueuedPodInfo) -> None:
        if (member := self._members.pop(entry, None)) is not None:
            group = member[0]
            self._unreported.pop(entry, None)
            del group.entries[entry]
            if not group.entries:
                del self.groups[group.key]

    def get_deferral(self, entry: QueuedPodInfo) -> Deferral:
        return self._members[entry][1].deferral or self._members[entry][0].deferral

    def count_similar(self, entry: QueuedPodInfo) -> int:
        """Return how many single pods with the shape of this one are deferred."""
        group = self.groups.get(_get_shape_key(entry)) if self.groups else None
        return len(group.entries) if group else 0

    def take_unreported(self, before: float) -> Iterator[tuple[QueuedPodInfo, SchedulingFailure]]:
        """Yield the pods that have been deferred with an unreported message since `before` or earlier."""
        while self._unreported and next(iter(self._unreported.values())) <= before:
            entry, _ = self._unreported.popitem(last=False)
            yield entry, self._members[entry][1]

    def count_by_scheduler(self) -> Counter[str]:
        counts = Counter[str]()
        for group in self.groups.values():
            counts.update(dict.fromkeys(group.deferral.schedulers, len(group.entries)))
        return counts


def _get_shape_key(entry: QueuedPodInfo) -> Hashable:
    pod = entry.pod
    return (
        entry.profile,
        pod.namespace,
        pod.priority,
        pod.resources,
        pod.node_rule,
        pod.tolerations,
        pod.ports,
        pod.terms,
        pod.spread,
    )
