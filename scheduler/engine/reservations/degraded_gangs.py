"""Our gangs that run below their minimum: reserves their lost members' capacity, and reports them."""

import math
from dataclasses import dataclass

from scheduler.cache.cluster import Cluster
from scheduler.engine.effects import Effect
from scheduler.engine.evictions import EvictionTracker
from scheduler.engine.queue.enqueuer import PodEnqueuer
from scheduler.engine.reservations.table import ReservationTable
from scheduler.framework.profile import Profile
from scheduler.framework.reservations import ReservationRules, StartedGang
from scheduler.model.async_writes import Notice
from scheduler.model.pod import PodInfo
from scheduler.model.reservations import ReservationKind

_KIND = ReservationKind.REPLACEMENT
_REPORT_AFTER_SECONDS = 60
# Events are kept for an hour.
_REPORT_AGAIN_SECONDS = 1800
_EVICT_AGAIN_SECONDS = 10
# A standby does not know which members have succeeded. A new leader has this long to list them.
_LISTING_SECONDS = 30
_SWEEP_SECONDS = 0.5
_PRUNE_SECONDS = 60


@dataclass(slots=True)
class _DegradedGang:
    report_at: float
    is_reported: bool = False
    # When to check whether an eviction of the gang stopped half way.
    inspect_at: float = -math.inf


class DegradedGangTracker:
    """It is the only writer of `ReservationRules.started_gangs`."""

    def __init__(
        self,
        cluster: Cluster,
        enqueuer: PodEnqueuer,
        reservations: ReservationTable,
        evictions: EvictionTracker,
        effects: list[Effect],
    ) -> None:
        self._cluster = cluster
        self._enqueuer = enqueuer
        self._reservations = reservations
        self._evictions = evictions
        self._effects = effects
        # These three are by gang key. The second has a present or past member of each started gang.
        self._started = cluster.get_index(ReservationRules).started_gangs
        self._members: dict[str, PodInfo] = {}
        self._degraded: dict[str, _DegradedGang] = {}
        self._swept_at = self._pruned_at = -math.inf

    def count_reported(self) -> int:
        return sum(gang.is_reported for gang in self._degraded.values())

    def is_degraded(self, key: str) -> bool:
        return key in self._degraded

    def handle_member_loss(self, pod: PodInfo, now: float) -> None:
        """The pod was bound, and was no victim of ours."""
        # A standby never ticks.
        self._reservations.release_expired(now)
        if self._update_gang(pod, now, is_lost=True) and self._has_bound_member(pod):
            self._reserve(pod, pod.node_name, now)

    def handle_nomination_loss(self, pod: PodInfo, node: str, now: float) -> None:
        """A Pending member has failed an attempt, and given up its nomination to `node`."""
        if self._update_gang(pod, now, is_lost=True):
            self._reserve(pod, node, now)

    def handle_member_update(self, pod: PodInfo, now: float) -> None:
        self._update_gang(pod, now, filled=pod.node_name, is_lost=pod.terminating)

    def handle_gang_update(self, key: str, now: float, *, finished: str) -> None:
        """`finished` is the "namespace/name" of a member that may be known by now to have succeeded."""
        if member := self._members.get(key):
            self._update_gang(member, now, filled=finished)

    def handle_eviction_failure(self, key: str, now: float) -> None:
        if gang := self._degraded.get(key):
            gang.inspect_at = now + _EVICT_AGAIN_SECONDS

    def tick(self, now: float) -> None:
        if now - self._swept_at < _SWEEP_SECONDS:
            return
        if self._swept_at == -math.inf:
            for gang in self._degraded.values():
                gang.report_at = max(gang.report_at, now + _LISTING_SECONDS)
        self._swept_at = now
        if now - self._pruned_at >= _PRUNE_SECONDS:
            self._pruned_at = now
            for member in [each for each in self._members.values() if not self._count_running(each)]:
                self._update_gang(member, now)
        for key, gang in list(self._degraded.items()):
            member = self._members[key]
            # Forgetting an assumed member, or removing a profile, calls none of the methods above.
            if not self._count_running(member) or (profile := self._get_profile(member)) is None:
                self._update_gang(member, now)
                continue
            if gang.inspect_at <= now:
                gang.inspect_at = math.inf
                self._evictions.finish_gang_eviction(key, profile)
            if gang.report_at <= now and self._update_gang(member, now):
                gang.is_reported, gang.report_at = True, now + _REPORT_AGAIN_SECONDS
                self._report(member, profile)

    def _update_gang(self, pod: PodInfo, now: float, *, filled: str = "", is_lost: bool = False) -> bool:
        """Return whether the pod's gang is degraded, and release the reservations that it does not need.

        `filled` is the node name or the pod's "namespace/name" whose reservation goes first.
        """
        key, profile, running_count = _get_gang_key(pod), self._get_profile(pod), self._count_running(pod)
        minimum = profile.grouping.minimum(pod, self._cluster) if profile and profile.grouping else None
        # With no member running, the gang must start anew and whole.
        missing_count = max((minimum or 0) - running_count, 0) if running_count else 0
        if running_count:
            self._members[key] = pod
            _update_started_gang(self._started.setdefault(key, StartedGang()), minimum, missing_count)
            if is_lost and missing_count:
                _record_loss(self._started[key], pod)
        else:
            self._members.pop(key, None)
            self._started.pop(key, None)
        if not missing_count:
            self._reservations.release_all(_KIND, key)
            self._degraded.pop(key, None)
            return False
        while len(reserved := self._reservations.get_reservations(_KIND, key)) > missing_count:
            self._reservations.release(
                self._reservations.find_reservation(_KIND, key, filled) or next(iter(reserved))
            )
        if (gang := self._degraded.get(key)) is None:
            assert profile is not None
            assert profile.grouping is not None
            delay = profile.grouping.replacement_seconds or _REPORT_AFTER_SECONDS
            gang = self._degraded[key] = _DegradedGang(now + delay)
        if gang.inspect_at == math.inf:
            gang.inspect_at = now
        return True

    def _reserve(self, pod: PodInfo, node: str, now: float) -> None:
        key, profile = _get_gang_key(pod), self._get_profile(pod)
        if profile is None or profile.grouping is None or self._cluster.node(node) is None:
            return
        missing_count = (self._started[key].minimum or 0) - self._count_running(pod)
        seconds = profile.grouping.replacement_seconds
        if seconds and len(self._reservations.get_reservations(_KIND, key)) < missing_count:
            self._reservations.reserve(_KIND, pod, node, profile, now + seconds)

    def _get_profile(self, pod: PodInfo) -> Profile | None:
        return self._enqueuer.profiles.get(pod.scheduler_name)

    def _count_running(self, pod: PodInfo) -> int:
        return self._cluster.counts.of(pod.gang.marks[0]).total if pod.gang else 0

    def _has_bound_member(self, pod: PodInfo) -> bool:
        assumed = self._cluster.assumed
        return self._count_running(pod) > len(assumed) or any(
            member.uid not in assumed for member in self._cluster.members_of(_get_gang_key(pod))
        )

    def _report(self, pod: PodInfo, profile: Profile) -> None:
        if pod.gang is not None and profile.grouping is not None:
            running_count, minimum = self._count_running(pod), profile.grouping.minimum(pod, self._cluster)
            message = f"{pod.gang.title} has {running_count} of the {minimum} members that it needs on nodes"
            regarding = profile.grouping.reference(pod, self._cluster)
            self._effects.append(Notice(pod, regarding, "GangShortOfMembers", message, "Warning"))


def _get_gang_key(pod: PodInfo) -> str:
    return pod.gang.key if pod.gang else ""


def _update_started_gang(gang: StartedGang, minimum: int | None, missing_count: int) -> None:
    if minimum is None:
        return
    if missing_count and gang.minimum is not None:
        gang.minimum = min(gang.minimum, minimum)
    else:
        gang.minimum, gang.lost_requests = minimum, None


def _record_loss(gang: StartedGang, pod: PodInfo) -> None:
    lost = gang.lost_requests = gang.lost_requests or {}
    for name, amount in pod.requests.items():
        lost[name] = max(lost.get(name, 0), amount)
