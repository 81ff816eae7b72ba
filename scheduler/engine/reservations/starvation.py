"""Reserves capacity for the first gang that has waited too long, so that smaller work cannot starve it.

A team's pod that is in no gang counts as a gang of one, whose key is its UID. Other single pods get no
reservation, as under kube-scheduler.
"""

import math
from collections import Counter
from collections.abc import Generator
from dataclasses import dataclass, field

from scheduler.cache.cluster import Cluster
from scheduler.engine.queue.queued_pod import QueuedPodInfo
from scheduler.engine.queue.scheduling_queue import SchedulingQueue
from scheduler.engine.queue.states import State
from scheduler.engine.reservations.node_selection import Choice, choose_reserved_nodes
from scheduler.engine.reservations.table import Reservation, ReservationTable
from scheduler.engine.reservations.waiting_units import WaitingUnit, WaitingUnits
from scheduler.engine.time_budget import Share, TimeBudget
from scheduler.engine.unit import Plan, Unit
from scheduler.framework.failure import SchedulingFailure
from scheduler.framework.interface import Gang, Lack, PluginError
from scheduler.framework.reservations import ReservationRules
from scheduler.model.changes import NODE_LOCAL, Change
from scheduler.model.reservations import ReservationKind

# A reservation lasts for one term. It is renewed unless its shortfall has not fallen for the stall timeout.
TERM_SECONDS = 3600
STALL_TIMEOUT_SECONDS = 12 * 3600
# A borrower's deadline counts from its start, and it then has a grace period.
_LENDING_MARGIN_SECONDS = 60
# For a gang that a reservation cannot help at present.
_RETRY_SECONDS = 30
_SCAN_SECONDS = 1
_PODS_PER_STEP = 2000
# After these changes, other nodes may be closer to free.
_RESELECT_ON = NODE_LOCAL & ~(Change.POD_ADD | Change.POD_LABELS | Change.POD_PHASE)


@dataclass(slots=True)
class _Owner:
    """The unit that has the reservation."""

    key: str
    expires_at: float
    # The lowest shortfall so far, and when it was reached.
    least_shortfall: float
    progress_at: float
    # By the UID of the member that it copies, the node, and an index among those alike.
    reservations: dict[tuple[str, str, int], Reservation] = field(default_factory=dict)
    # The change count when its nodes were chosen, and at the start of its last failed attempt.
    seen: int = 0
    failed_at_count: int = -1


class StarvationReservation:
    """It is the only writer of `ReservationRules.lending_seconds`."""

    def __init__(
        self, cluster: Cluster, queue: SchedulingQueue, reservations: ReservationTable, budget: TimeBudget
    ) -> None:
        self._cluster = cluster
        self._queue = queue
        self._reservations = reservations
        self._rules = cluster.get_index(ReservationRules)
        self._budget = budget
        self._waiting = WaitingUnits(queue, budget)
        self._owner: _Owner | None = None
        self._scan: Generator[None, None, list[str]] | None = None
        self._scanned_at = -math.inf
        # What the last scan depended on.
        self._scan_key = (0, 0, 0)
        # The units that outrank the owner, the first of them last.
        self._candidates: list[str] = []
        # How many of the change log's changes came only from making or releasing this reservation.
        self._own_change_count = 0

    @property
    def is_active(self) -> bool:
        """Whether `step` may have anything to do."""
        return self._owner is not None or self._scan is not None or bool(self._candidates)

    def handle_plan(self, unit: Unit, plan: Plan) -> None:
        entry = unit.members[0]
        if unit.gang is None and (entry.pod.gang is not None or entry.profile.sharing is None):
            return
        if isinstance(plan, SchedulingFailure) and plan.deferral is not None:
            return
        if not isinstance(plan, SchedulingFailure) or (plan.keep_nomination and self._is_nominated(unit)):
            # It is placed, or has evicted for its capacity.
            key = unit.gang.key if unit.gang else entry.pod.uid
            self._waiting.units.pop(key, None)
            if self._owner is not None and self._owner.key == key:
                self._release()
        elif (
            not (plan.error or plan.over_quota)
            and (members := unit.planning())
            and self._is_eligible(members[0])
        ):
            self.add_waiting_unit(members, began=unit.began)

    def add_waiting_unit(self, members: list[QueuedPodInfo], *, began: int) -> None:
        """The unit failed for lack of capacity. `began` is the change count at the start of its attempt."""
        key, grouping = members[0].gang or members[0].pod.uid, members[0].profile.grouping
        if (waiting := self._waiting.units.get(key)) is not None:
            # A release requeues the gang. If that counted as news, two gangs could alternate for ever.
            if not waiting.had_capacity:
                self._waiting.put(key, WaitingUnit(waiting.due_at))
        elif grouping is not None and grouping.save_room_after_seconds:
            since = min(entry.arrived_at for entry in members)
            self._waiting.put(key, WaitingUnit(since + grouping.save_room_after_seconds))
        if self._owner is not None and self._owner.key == key:
            self._owner.failed_at_count, self._owner.seen = began, -1

    def tick(self, now: float) -> None:
        if (owner := self._owner) is not None:
            if not self._waiting.get_entries(owner.key):
                self._release()
            elif now >= owner.expires_at:
                self._end_term(owner, now)
            self._rules.lending_seconds = owner.expires_at - now - _LENDING_MARGIN_SECONDS
        if now - self._scanned_at < _SCAN_SECONDS or not self._waiting.units:
            return
        self._scanned_at = now
        if self._owner is not None and self._get_startable_gang(self._owner.key) is None:
            self._release()
        scan_key = self._queue.changes.count, len(self._queue.entries), self._waiting.version
        if self._scan is not None or (scan_key == self._scan_key and now < self._waiting.next_due_at):
            return
        self._scan_key = scan_key

        def has_news(unit: WaitingUnit) -> bool:
            return unit.seen != self._get_change_count(had_capacity=unit.had_capacity)

        self._scan = self._waiting.rank_units(has_news, self._owner.key if self._owner else "", now)

    def step(self, now: float) -> bool:
        """Choose the nodes for one gang. It precedes other pods' cycles, or they would take freed nodes."""
        owner, budget = self._owner, self._budget
        if self._scan is not None and budget.has_share(Share.RESERVATION_SCAN):
            self._advance_scan(self._scan)
            budget.charge(Share.RESERVATION_SCAN, budget.spent())
            return True
        is_stale = owner is not None and (
            owner.seen < 0 or self._queue.changes.since(owner.seen) & _RESELECT_ON
        )
        if not (self._candidates or is_stale) or not budget.has_share(Share.RESERVATION):
            return False
        if not self._cluster.fill_placed(_PODS_PER_STEP):
            return True
        if self._candidates:
            self._try_candidate(self._candidates.pop(), now)
        elif owner is not None:
            self._reselect_nodes(owner, now)
        budget.charge(Share.RESERVATION, budget.spent())
        return True

    def _advance_scan(self, scan: Generator[None, None, list[str]]) -> None:
        try:
            next(scan)
        except StopIteration as stop:
            keys: list[str] = stop.value
            if self._owner is not None:
                keys = keys[: keys.index(self._owner.key)] if self._owner.key in keys else []
            self._scan, self._candidates = None, keys[::-1]

    def _is_nominated(self, unit: Unit) -> bool:
        """A single pod's failure may say to keep a nomination that the pod does not have."""
        return unit.gang is not None or bool(self._cluster.nominated_node(unit.members[0].pod.uid))

    def _is_eligible(self, entry: QueuedPodInfo) -> bool:
        return bool(entry.gang) or (entry.pod.gang is None and self._queue.quota_evaluator.is_in_team(entry))

    def _get_change_count(self, *, had_capacity: bool) -> int:
        """Other units' reservations are no news to a gang that failed although it had its capacity."""
        return self._queue.changes.count - (self._own_change_count if had_capacity else 0)

    def _get_startable_gang(self, key: str) -> tuple[Gang, list[QueuedPodInfo]] | None:
        """Return the gang and its members, or None if it is blocked by anything but capacity."""
        entries = self._waiting.get_entries(key)
        members = [each for each in entries if each.state is not State.GATED and not each.pod.terminating]
        grouping = members[0].profile.grouping if members else None
        if grouping is None or not grouping.save_room_after_seconds:
            return None
        first = members[0]
        if (first.get_current_gang_key() or first.pod.uid) != key or self._queue.quota_evaluator.cap(
            first
        ) is not None:
            return None
        if key == first.pod.uid:
            is_waiting = self._is_eligible(first) and key not in self._cluster.assumed
            return (Gang(key, first.pod.key, 1, 1, 0), members) if is_waiting else None
        gang = grouping.gang(first.pod, self._cluster)
        gang = gang.gang if isinstance(gang, Lack) else gang
        return (gang, members) if isinstance(gang, Gang) and 0 < gang.needed <= len(members) else None

    def _choose_nodes(self, key: str) -> Choice | None:
        if (found := self._get_startable_gang(key)) is None:
            return None
        gang, members = found
        grouping = members[0].profile.grouping
        if grouping is None or any(each.profile.problem_with(each.pod) for each in members):
            return None
        try:
            return choose_reserved_nodes(gang, members, grouping, self._cluster)
        except PluginError:
            # The gang's own attempts report it.
            return None

    def _try_candidate(self, key: str, now: float) -> None:
        units = self._waiting.units
        # A scan that was paused may list a unit that has been tried since.
        if key not in units or units[key].due_at > now:
            return
        choice = self._choose_nodes(key)
        # If the capacity is free already, the gang waits for something else.
        if choice is None or not choice.shortfall:
            self._waiting.put(key, WaitingUnit(now + _RETRY_SECONDS, self._queue.changes.count))
            return
        self._release()
        self._waiting.put(key, WaitingUnit(units[key].due_at))
        self._owner = _Owner(key, now + TERM_SECONDS, choice.shortfall, now)
        self._rules.lending_seconds = TERM_SECONDS - _LENDING_MARGIN_SECONDS
        self._candidates.clear()
        self._reserve(self._owner, choice)
        if key in self._queue.entries:
            self._queue.isolate(self._queue.entries[key], now)

    def _reselect_nodes(self, owner: _Owner, now: float) -> None:
        choice = self._choose_nodes(owner.key)
        is_useless = (
            choice is not None and not choice.shortfall and owner.failed_at_count == self._queue.changes.count
        )
        if choice is None or is_useless:
            self._release()
            seen = self._get_change_count(had_capacity=is_useless)
            self._waiting.put(owner.key, WaitingUnit(now + _RETRY_SECONDS, seen, had_capacity=is_useless))
            return
        if choice.shortfall < owner.least_shortfall:
            owner.least_shortfall, owner.progress_at = choice.shortfall, now
        self._reserve(owner, choice)

    def _reserve(self, owner: _Owner, choice: Choice) -> None:
        """Reservations that are on the right node already are kept, since a release requeues pods."""
        previous, owner.reservations, count_before = owner.reservations, {}, self._queue.changes.count
        for (entry, node), count in Counter(choice.places).items():
            for index in range(count):
                key = entry.pod.uid, node, index
                kept = previous.pop(key, None)
                owner.reservations[key] = kept or self._reservations.reserve(
                    ReservationKind.STARVATION, entry.pod, node, entry.profile
                )
        for reservation in previous.values():
            self._reservations.release(reservation)
        owner.seen = self._queue.changes.count
        self._own_change_count += owner.seen - count_before

    def _end_term(self, owner: _Owner, now: float) -> None:
        if now - owner.progress_at >= STALL_TIMEOUT_SECONDS:
            # Other work gets the capacity for as long as this gang has had it in vain.
            self._waiting.put(owner.key, WaitingUnit(now + STALL_TIMEOUT_SECONDS))
            self._release()
            return
        owner.expires_at = now + TERM_SECONDS
        # Pods that would have outlasted the old term may borrow the capacity now.
        for reservation in owner.reservations.values():
            self._cluster.nodes.touch(self._cluster.row_of(reservation.node))
        self._queue.notice(Change.POD_DELETE)

    def _release(self) -> None:
        if self._owner is not None:
            count_before = self._queue.changes.count
            self._reservations.release_all(ReservationKind.STARVATION, self._owner.key)
            self._owner = None
            self._own_change_count += self._queue.changes.count - count_before
