"""Commits placements: all pass Permit, then all pass PreBind, and then all Bindings are sent together."""

import dataclasses
import math
from collections.abc import Iterable, Iterator

from scheduler.cache.cluster import Cluster
from scheduler.engine.binding.placements import Placements, format_for_single_pod, rejected_by
from scheduler.engine.contention.headroom import Headroom
from scheduler.engine.effects import BindPod, Effect, ReportWaiting, SendWrites
from scheduler.engine.failures import FailureHandler
from scheduler.engine.gangs.coordinator import GangCoordinator
from scheduler.engine.queue.scheduling_queue import SchedulingQueue
from scheduler.engine.queue.states import State
from scheduler.engine.reservations.table import ReservationTable
from scheduler.engine.unit import Placement, Unit
from scheduler.framework.failure import SchedulingFailure
from scheduler.framework.interface import SKIP, AttemptError, Binding, PluginError, Reject, Stopwatch, Wait
from scheduler.framework.spec import Plugin
from scheduler.model.changes import Change

_ASK_AGAIN_SECONDS = 1
_MAX_DEFERRAL_SECONDS = 60


class BindingCommitter:
    def __init__(
        self,
        cluster: Cluster,
        queue: SchedulingQueue,
        placements: Placements,
        reservations: ReservationTable,
        failures: FailureHandler,
        gangs: GangCoordinator,
        headroom: Headroom,
        effects: list[Effect],
    ) -> None:
        self._cluster = cluster
        self._queue = queue
        self._placements = placements
        self._reservations = reservations
        self._failures = failures
        self._gangs = gangs
        self._headroom = headroom
        self._effects = effects
        self.nominates_waiting_pods = False
        self._waiting: dict[Unit, None] = {}
        self._by_extender: list[Placement] = []
        # The change log's count at the last tick.
        self._ticked = 0

    def commit(self, unit: Unit, placements: list[Placement], now: float, watch: Stopwatch | None) -> None:
        unit.placements = placements
        if unit.gang is not None:
            unit.deadline = now + unit.gang.timeout
            unit.stale = self._queue.changes.count != unit.began or any(p.entry.woken for p in placements)
        changes = Change.POD_ADD
        for placement in placements:
            if placement.nominated_before or self._reservations.consume_nomination(placement.entry.pod):
                changes |= Change.POD_DELETE
        self._queue.notice(changes)
        if not self._advance(unit, placements, now, watch):
            unit.stale = True
            self._waiting[unit] = None
            for placement in placements:
                self._queue.move(placement.entry, State.WAITING)
                if self.nominates_waiting_pods:
                    placement.entry.report_nomination(placement.node)
                    self._effects.append(ReportWaiting(placement.entry.pod))

    def tick(self, now: float) -> None:
        changes, self._ticked = self._queue.changes.since(self._ticked), self._queue.changes.count
        for unit in list(self._waiting):
            if all(map(self._placements.is_assumed, unit.placements)):
                due = [held for held in unit.held if held.wakes_on & changes or held.ask_again_at <= now]
                if not self._advance(unit, due, now):
                    continue
            else:
                self._abort_unit(unit, SchedulingFailure("another member lost its place", error=True), now)
            del self._waiting[unit]

    def get_deferred_nodes(self) -> Iterator[str]:
        """Yield the nodes on which assumed pods wait for headroom."""
        return (
            placement.node for unit in self._waiting if unit.deferred_for for placement in unit.placements
        )

    def count_by_extender(self) -> int:
        """How many Bindings are with the extender that binds."""
        self._by_extender = list(filter(self._placements.is_assumed, self._by_extender))
        return len(self._by_extender)

    def abort_placement(
        self, placement: Placement, message: str, now: float, *, redacted_names: tuple[str, ...] = ()
    ) -> None:
        """One pod will not be bound. If others of its unit wait, they give up at the next tick."""
        entry = placement.entry
        self._queue.notice(self._placements.forget(placement))
        if entry.state is State.PLANNING:
            # Its gang's attempt finds it missing, and answers for it.
            return
        holds_on = self._keep_nominations([placement], now)
        failure = SchedulingFailure(
            message, error=True, keep_nomination=holds_on, redacted_names=redacted_names
        )
        self._failures.refuse([entry], failure, now)

    def _keep_nominations(self, placements: list[Placement], now: float) -> bool:
        """Hold the capacity of a unit's forgotten placements, if letting go would do harm. True if any is."""
        kept = []
        if any(placement.entry.reclaims for placement in placements):
            # Reclaimed capacity stays reserved, or the other team would fill it and be evicted again.
            kept = placements
        elif placements and placements[0].entry.is_in_partial_gang(self._cluster):
            # The rest of the gang is useless without them, so they keep what was already theirs.
            kept = [p for p in placements if p.nominated_before or p.entry.state is State.BINDING]
        elif placements and placements[0].in_gang:
            self._release_failed_members(placements[0].entry.gang, now)
        for placement in kept:
            self._reservations.nominate(placement.entry.pod, placement.node)
        return bool(kept)

    def _release_failed_members(self, gang: str, now: float) -> None:
        """They kept their capacity while others of the gang might still be bound."""
        for member in list(self._queue.gangs.get(gang, ())):
            if member.errors and not member.reclaims and self._cluster.nominated_node(member.pod.uid):
                self._reservations.revoke_nomination(member.pod, now)

    def _advance(self, unit: Unit, due: list[Placement], now: float, watch: Stopwatch | None = None) -> bool:
        """True once the unit is sent for binding, or given up."""
        # Nothing goes out for a unit that fails in this step.
        outgoing: list[Effect] = []
        try:
            failure = self._pass_plugins(unit, due, outgoing, now, watch)
            if failure is None and not unit.is_waiting:
                outgoing += [self._binding(placement, watch) for placement in unit.placements]
        except AttemptError as error:
            failure = SchedulingFailure(str(error), error=True)
        if failure is None and unit.is_waiting and unit.gang and now >= unit.deadline:
            failure = SchedulingFailure(
                f"not all members could be bound within {unit.gang.timeout:g}s", error=True
            )
        if failure is None and now - unit.deferred_at >= _MAX_DEFERRAL_SECONDS:
            failure = SchedulingFailure(
                f"scheduler {unit.deferred_for[0]} left no headroom on the node", error=True
            )
        if failure is not None:
            self._abort_unit(unit, failure, now)
            return True
        self._effects += outgoing
        if not unit.is_waiting:
            self._mark_sent(unit, now)
        return not unit.is_waiting

    def _pass_plugins(
        self,
        unit: Unit,
        due: Iterable[Placement],
        outgoing: list[Effect],
        now: float,
        watch: Stopwatch | None,
    ) -> SchedulingFailure | None:
        """Those that a plugin holds are left in `unit.held`. Raises AttemptError."""
        unverified = unit.stale
        if not unit.permitted:
            for placement in due:
                if placement.entry.profile.permits and (
                    failure := self._ask(unit, placement, outgoing, now, watch)
                ):
                    return failure
            if unit.held or ((unverified or unit.gang) and self._lacks_headroom(unit, now)):
                return None
            # PreBind writes to the cluster, which is not worth doing for a node that no longer fits.
            if unverified and (failure := self._verify(unit)):
                return failure
            unit.permitted, unverified, due = True, False, unit.placements
        for placement in due:
            if failure := self._ask(unit, placement, outgoing, now, watch):
                return failure
        if not unverified or unit.held or self._lacks_headroom(unit, now):
            return None
        return self._verify(unit)

    def _lacks_headroom(self, unit: Unit, now: float) -> bool:
        """Other schedulers have not seen the unit's pods since they were assumed."""
        unit.deferred_for = ()
        if self._headroom.is_needed:
            pods = [(p.entry.profile.as_seen(p.entry.pod, self._cluster), p.node) for p in unit.placements]
            unit.deferred_for = self._headroom.check_assumed_pods(pods, devices=not unit.permitted)
        unit.deferred_at = min(unit.deferred_at, now) if unit.deferred_for else math.inf
        return bool(unit.deferred_for)

    def _ask(
        self, unit: Unit, placement: Placement, outgoing: list[Effect], now: float, watch: Stopwatch | None
    ) -> SchedulingFailure | None:
        """Ask the plugins of the unit's present point in turn, until one holds or refuses the pod."""
        entry, profile = placement.entry, placement.entry.profile
        point = "PreBind" if unit.permitted else "Permit"
        plugin: Plugin
        while placement.passed < len(profile.pre_binds if unit.permitted else profile.permits):
            if unit.permitted:
                plugin = profile.pre_binds[placement.passed]
                method = plugin.pre_bind
            else:
                plugin = profile.permits[placement.passed]
                method = plugin.permit
            verdict: object = self._placements.ask(point, plugin, method, placement, watch)
            if isinstance(verdict, Wait):
                if placement.deadline == math.inf:
                    placement.deadline = now + verdict.timeout
                    if verdict.writes:
                        outgoing.append(
                            SendWrites(entry.pod, plugin.name, point, verdict.writes, entry.attempts)
                        )
                if self._cluster.node(placement.node) is None:
                    raise AttemptError(f'node "{placement.node}" was deleted while the pod waited')
                if now < placement.deadline:
                    placement.wakes_on = plugin.spec.wakes_on
                    placement.ask_again_at = min(placement.deadline, now + _ASK_AGAIN_SECONDS)
                    unit.held[placement] = None
                    return None
                verdict = _build_timeout_rejection(plugin, verdict)
            if verdict is not None:
                return _rejection(point, plugin, verdict)
            placement.passed += 1
            placement.deadline = math.inf
        placement.passed = 0
        unit.held.pop(placement, None)
        return None

    def _verify(self, unit: Unit) -> SchedulingFailure | None:
        entries = [placement.entry for placement in unit.placements]
        if any(entry.gang != entry.get_current_gang_key() for entry in entries):
            why = "a member has left the gang" if unit.gang else "the pod's gang changed while it waited"
            return SchedulingFailure(why, error=True)
        if unit.gang and entries[0].is_in_partial_gang(self._cluster):
            return SchedulingFailure("a member that was already bound has left", error=True)
        return next(filter(None, map(self._placements.recheck, unit.placements)), None)

    def _binding(self, placement: Placement, watch: Stopwatch | None) -> BindPod:
        """Raises AttemptError."""
        entry, annotations = placement.entry, placement.annotations
        extender = entry.profile.binder(entry.pod) if entry.profile.extenders else None
        if extender is None and (more := self._ask_binders(placement, watch).annotations):
            annotations = {**(annotations or {}), **more}
        times = entry.attempts, entry.first_attempt_at, entry.attempt_at
        return BindPod(entry.pod, placement.node, annotations, *times, extender)

    def _ask_binders(self, placement: Placement, watch: Stopwatch | None) -> Binding:
        for plugin in placement.entry.profile.binds:
            binding: object = self._placements.ask("Bind", plugin, plugin.bind, placement, watch)
            if isinstance(binding, Binding):
                return binding
            if binding is not SKIP:
                raise PluginError(
                    "Bind", plugin.name, f"returned {type(binding).__name__}, not Binding or SKIP"
                )
        raise AttemptError("every Bind plugin skipped the pod")

    def _mark_sent(self, unit: Unit, now: float) -> None:
        for placement in unit.placements:
            entry = placement.entry
            self._queue.move(entry, State.BINDING)
            if entry.profile.extenders and entry.profile.binder(entry.pod):
                self._by_extender.append(placement)
        if unit.gang is not None:
            for spare in (entry for entry in unit.members if entry.state is not State.BINDING):
                # The gang's reclaims were not in vain.
                spare.reclaims, spare.may_reclaim_at = 0, -math.inf
            self._gangs.end_binding(unit.gang, now, sent=True)

    def _abort_unit(self, unit: Unit, failure: SchedulingFailure, now: float) -> None:
        standing = list(filter(self._placements.is_assumed, unit.placements))
        for placement in standing:
            self._queue.notice(self._placements.forget(placement))
            if unit.stale:
                # Changes during the wait went by unseen, so one of them may already have been the right one.
                self._queue.wake(placement.entry, now)
        if unit.gang is None:
            failure = format_for_single_pod(failure, len(self._cluster))
        else:
            # As an error, so that the members come back together after a backoff, whatever else changes.
            failure = dataclasses.replace(failure, error=True, gang=unit.gang.title)
            self._gangs.end_binding(unit.gang, now, sent=False)
        if self._keep_nominations(standing, now):
            failure = dataclasses.replace(failure, keep_nomination=True)
        self._failures.refuse([placement.entry for placement in standing], failure, now)


def _build_timeout_rejection(plugin: Plugin, wait: Wait) -> Reject:
    timeout = f"rejected due to timeout after waiting {wait.timeout:g}s at plugin {plugin.name}"
    return Reject(f"{wait.message}: {timeout}" if wait.message else timeout)


def _rejection(point: str, plugin: Plugin, verdict: object) -> SchedulingFailure:
    """Raises PluginError. As upstream has it, only Permit can reject; at PreBind that is an error."""
    if not isinstance(verdict, Reject):
        raise PluginError(point, plugin.name, f"returned {type(verdict).__name__}, not Wait, Reject or None")
    if point == "PreBind":
        raise PluginError(point, plugin.name, verdict.message)
    return rejected_by(plugin, verdict)
