"""All capacity that is held for pods which are not placed. Only this table changes it for good.

A *nomination* holds a node for one Pending pod, and is reviewed at each of its attempts. A *reservation*
holds one for whichever pod of its owner comes. It is a nominated placeholder pod, which no API server knows
of, so every filter accounts for it with no code of its own.
"""

import heapq
import itertools
import math
from collections.abc import Collection
from dataclasses import dataclass, field

from msgspec.structs import replace

from scheduler.cache.cluster import Cluster
from scheduler.engine.effects import ClearNomination, Effect
from scheduler.engine.queue.scheduling_queue import SchedulingQueue
from scheduler.framework.profile import Profile
from scheduler.framework.reservations import get_reservation_owner
from scheduler.model.changes import Changes
from scheduler.model.pod import PodInfo
from scheduler.model.reservations import Placeholder, ReservationKind

# One call releases at most this many reservations. The rest expire at the next ticks.
_MAX_RELEASES = 2000


@dataclass(frozen=True, slots=True, eq=False)
class Reservation:
    kind: ReservationKind
    owner: str
    # The placeholder, which gives the shape and the priority. Its name is that of the pod which it copies.
    pod: PodInfo
    node: str


@dataclass(slots=True)
class _OwnerReservations:
    """Each dict is a set in the order of insertion."""

    all: dict[Reservation, None] = field(default_factory=dict)
    # By node name, and by the "namespace/name" of the copied pod. The two kinds of key cannot collide.
    by_key: dict[str, dict[Reservation, None]] = field(default_factory=dict)


class ReservationTable:
    def __init__(self, cluster: Cluster, queue: SchedulingQueue, effects: list[Effect]) -> None:
        self._cluster = cluster
        self._queue = queue
        self._effects = effects
        self._by_owner: dict[tuple[ReservationKind, str], _OwnerReservations] = {}
        # An item stays until its time, even if its reservation is released earlier.
        self._expiries: list[tuple[float, int, Reservation]] = []
        self._serials = itertools.count()

    def nominate(self, pod: PodInfo, node: str) -> None:
        """An empty `node` withdraws the nomination. The pod's status follows with its next report."""
        if node or self._cluster.nominated_node(pod.uid):
            self._queue.notice(self._cluster.nominate(pod, node))

    def consume_nomination(self, pod: PodInfo) -> Changes:
        """The pod has been assumed. The caller announces the returned changes."""
        return self._cluster.nominate(pod, "")

    def revoke_nomination(self, pod: PodInfo, now: float) -> None:
        """Withdraw it between the pod's attempts, clear it in the pod's status, and requeue the pod."""
        self.nominate(pod, "")
        self._effects.append(ClearNomination(pod))
        if entry := self._queue.entries.get(pod.uid):
            entry.report_nomination("")
            self._queue.wake(entry, now, "NominationCleared")

    def handle_node_deletion(self, node: str, now: float) -> None:
        """Autoscalers pass over a pod that has a nominated node, even one that no longer exists."""
        for pod in list(self._cluster.nominees_on(node)):
            # A standby has tried no pod and must not write. The pod's first attempt handles it then.
            if (entry := self._queue.entries.get(pod.uid)) and entry.attempts:
                self.revoke_nomination(pod, now)

    def handle_node_update(self, node: str, now: float) -> None:
        """Requeue the pods that are nominated to a node whose taints or labels may no longer suit them."""
        for pod in self._cluster.nominees_on(node):
            if entry := self._queue.entries.get(pod.uid):
                self._queue.wake(entry, now, "NodeTaints")

    def reserve(
        self, kind: ReservationKind, pod: PodInfo, node: str, profile: Profile, expires_at: float = math.inf
    ) -> Reservation:
        """Hold capacity like `pod`'s on `node`, for its gang or else for the pod itself."""
        supplier, owner, serial = profile.supplier, get_reservation_owner(pod), next(self._serials)
        devices = supplier.to_hold(pod, node, self._cluster) if supplier and pod.devices else None
        placeholder = replace(
            profile.as_seen(pod, self._cluster),
            uid=f"{kind}:{serial}",
            node_name="",
            terminating=False,
            placeholder=Placeholder(kind, owner, pod.gang.title if pod.gang else f"Pod {pod.key}", devices),
        )
        reservation = Reservation(kind, owner, placeholder, node)
        owned = self._by_owner.setdefault((kind, owner), _OwnerReservations())
        owned.all[reservation] = None
        for key in (node, placeholder.key):
            owned.by_key.setdefault(key, {})[reservation] = None
        if expires_at < math.inf:
            heapq.heappush(self._expiries, (expires_at, serial, reservation))
        self.nominate(placeholder, node)
        return reservation

    def get_reservations(self, kind: ReservationKind, owner: str) -> Collection[Reservation]:
        """The oldest comes first."""
        owned = self._by_owner.get((kind, owner))
        return owned.all if owned else ()

    def find_reservation(self, kind: ReservationKind, owner: str, key: str) -> Reservation | None:
        """Return the oldest on the node named `key`, or else for the pod with that "namespace/name"."""
        owned = self._by_owner.get((kind, owner))
        return next(iter(owned.by_key.get(key, ())), None) if owned else None

    def release(self, reservation: Reservation) -> None:
        """It does nothing if the reservation has been released already."""
        owned = self._by_owner.get((reservation.kind, reservation.owner))
        if owned is not None and reservation in owned.all:
            del owned.all[reservation]
            for key in (reservation.node, reservation.pod.key):
                del owned.by_key[key][reservation]
                if not owned.by_key[key]:
                    del owned.by_key[key]
            if not owned.all:
                del self._by_owner[reservation.kind, reservation.owner]
        self.nominate(reservation.pod, "")

    def release_all(self, kind: ReservationKind, owner: str) -> None:
        if (owned := self._by_owner.pop((kind, owner), None)) is None:
            return
        for index, reservation in enumerate(owned.all):
            if index < _MAX_RELEASES:
                self.nominate(reservation.pod, "")
            else:
                heapq.heappush(self._expiries, (-math.inf, next(self._serials), reservation))

    def release_expired(self, now: float) -> None:
        for _ in range(_MAX_RELEASES):
            if not self._expiries or self._expiries[0][0] > now:
                return
            self.release(heapq.heappop(self._expiries)[2])
