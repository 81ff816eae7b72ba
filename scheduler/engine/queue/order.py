"""Who goes next."""

from scheduler.cache.cluster import Cluster
from scheduler.engine.queue.queued_pod import QueuedPodInfo
from scheduler.engine.queue.scheduling_queue import SchedulingQueue
from scheduler.engine.queue.states import State
from scheduler.framework.reservations import ReservationRules


class Order:
    """Gangs that are partly bound, as after a failover, and then the queue's own order.

    Where that gives the turn to a gang, the oldest of its priority takes it, however lately it was tried.
    """

    def __init__(self, queue: SchedulingQueue, cluster: Cluster) -> None:
        self._queue = queue
        self._cluster = cluster

    def next(self) -> QueuedPodInfo | None:
        while self._queue.requeued_gangs:
            if entry := self._find_partial_gang_member(self._queue.requeued_gangs.popitem()[0]):
                return entry
        entry = self._queue.first()
        return (
            entry
            if entry is None or entry.creation_order is None
            else self._queue.get_oldest_gang_member() or entry
        )

    def _find_partial_gang_member(self, gang: str) -> QueuedPodInfo | None:
        ready = (e for e in self._queue.gangs[gang] if e.state is State.ACTIVE and not e.pod.terminating)
        entry = next(ready, None)
        if entry is None or entry.pod.namespace in self._queue.paused:
            return None
        if self._cluster.get_index(ReservationRules).enlarges_gang(entry.pod):
            return None
        return entry if entry.is_in_partial_gang(self._cluster) else None
