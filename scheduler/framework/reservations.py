"""Which pods a reservation blocks. Filters and quotas share these rules; the engine writes their state."""

from dataclasses import dataclass

from scheduler.cache.cluster import Cluster
from scheduler.cache.cluster_index import ClusterIndex
from scheduler.model.pod import PodInfo


@dataclass(slots=True)
class StartedGang:
    """A gang of ours that has a member on a node."""

    # The minimum that it started with or last reached. Raising `minMember` does not raise this.
    minimum: int | None = None
    # By resource, the largest request of the members that it has lost since. None if it has lost none.
    lost_requests: dict[str, int] | None = None


class ReservationRules(ClusterIndex):
    def __init__(self, cluster: Cluster) -> None:
        # By gang key.
        self.started_gangs: dict[str, StartedGang] = {}
        # A pod whose activeDeadlineSeconds is at most this may use a starvation reservation.
        self.lending_seconds = 0.0
        self._cluster = cluster

    def is_replacement(self, pod: PodInfo) -> bool:
        """Whether the pod only restores what its running gang has lost."""
        if pod.gang is None or (gang := self.started_gangs.get(pod.gang.key)) is None:
            return False
        # At Reserve the pod is counted already.
        other_count = self._cluster.counts.of(pod.gang.marks[0]).total - (pod.uid in self._cluster.assumed)
        if not 0 < other_count < (gang.minimum or 0):
            return False
        lost = gang.lost_requests
        return lost is None or all(amount <= lost.get(name, 0) for name, amount in pod.requests.items())

    def enlarges_gang(self, pod: PodInfo) -> bool:
        """Whether the pod's gang runs already, and would take more with it than it had."""
        return pod.gang is not None and pod.gang.key in self.started_gangs and not self.is_replacement(pod)

    def may_use_starvation_reservation(self, pod: PodInfo) -> bool:
        """A gang that stays degraded never ends, and the reservation may be on the nodes where it idles."""
        return 0 < pod.deadline <= self.lending_seconds or self.is_replacement(pod)


def get_reservation_owner(pod: PodInfo) -> str:
    """Return the key under which capacity is reserved for the pod: that of its gang, or else its UID."""
    return pod.gang.key if pod.gang is not None else pod.uid
