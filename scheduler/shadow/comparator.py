"""Compares each decision of another scheduler with Berth's filters, on the cluster state at that time."""

import math
from collections import deque

import numpy as np
from msgspec.structs import replace

from scheduler.framework.interface import AttemptError
from scheduler.model.changes import Change
from scheduler.model.kind import Object
from scheduler.model.node import NodeInfo
from scheduler.model.pod import PodInfo
from scheduler.shadow.history import Event, History, PendingPod
from scheduler.shadow.race_analysis import AFTER_SECONDS, BEFORE_SECONDS, Mismatch, RaceAnalyzer
from scheduler.shadow.results import Decision, Disagreement, ShadowResults
from scheduler.simulation.driver import Simulation
from scheduler.simulation.queries.rejections import RejectionReason, find_node_rejections

_UNSCHEDULABLE_REASONS = ("Unschedulable", "QuotaExceeded")
# Each mismatch stores up to _MAX_NODES names, and takes one pass over the history.
_MAX_MISMATCHES = 2000
_MAX_NODES = 64
# How far a scheduler's other watches may be behind the one that brought it the pod.
_LAG_SECONDS = 1


class DecisionComparator:
    """A Sink. Call `resolve_next` often, because a mismatch is resolved only after AFTER_SECONDS."""

    def __init__(self, simulation: Simulation, waiting: list[PodInfo]) -> None:
        self.results = ShadowResults()
        self._simulation = simulation
        self._cluster = simulation.cluster
        self._waiting = {pod.uid: PendingPod(pod, -math.inf) for pod in waiting}
        # Twice the window that a mismatch needs, because resolution may fall behind.
        self._history = History(self._cluster, 2 * (BEFORE_SECONDS + AFTER_SECONDS))
        self._analyzer = RaceAnalyzer(simulation, self._history, self._waiting.values)
        self._mismatches: deque[Mismatch] = deque()
        self._is_current = True
        self._is_comparing = True

    @property
    def has_mismatches(self) -> bool:
        return bool(self._mismatches)

    def set_current(self, is_current: bool, now: float) -> None:
        """After a break in a watch, changes come late and in any order."""
        if not (is_current and self._is_current):
            self._history.record_gap(now)
        self._is_current = is_current

    def stop_comparing(self) -> None:
        """Changes are still recorded, to resolve the open mismatches."""
        self._is_comparing = False

    def upsert(self, obj: Object, now: float) -> None:
        if not isinstance(obj, PodInfo):
            self._record_object_change(obj, self._cluster.set_object(obj), now)
        elif obj.finished:
            self.delete(obj, now)
        elif obj.node_name:
            self._handle_bound_pod(obj, now)
        else:
            self._handle_pending_pod(obj, now)

    def delete(self, obj: Object, now: float) -> None:
        if not isinstance(obj, PodInfo):
            self._record_object_change(obj, self._cluster.remove_object(obj), now)
        elif (get_pending_pod := self._waiting.pop(obj.uid, None)) is not None:
            self._set_nomination(get_pending_pod.pod, "", now)
            self._history.add_event(
                Event(now, Change.NONE, old=get_pending_pod.pod, waited_since=get_pending_pod.seen_at)
            )
        elif (old := self._cluster.pods.get(obj.uid)) is not None:
            self._history.add_event(Event(now, self._cluster.remove_pod(obj.uid), old.node_name, old))

    def resolve_next(self, now: float) -> bool:
        """Resolve one mismatch that is due. Return False if there is none."""
        if not self._mismatches or now < self._mismatches[0].at + AFTER_SECONDS:
            return False
        mismatch = self._mismatches.popleft()
        verdict = self._analyzer.resolve_mismatch(mismatch, now)
        if isinstance(verdict, Disagreement):
            self.results.add_disagreement(verdict)
        else:
            self.results.increment_count(mismatch.pod.scheduler_name, verdict)
        return True

    def abandon_mismatches(self) -> None:
        while self._mismatches:
            self.results.increment_count(self._mismatches.pop().pod.scheduler_name, "unclear")

    def _record_object_change(self, obj: Object, changes: int, now: float) -> None:
        if changes:
            self._history.add_event(Event(now, changes, obj.name if isinstance(obj, NodeInfo) else ""))

    def _handle_bound_pod(self, pod: PodInfo, now: float) -> None:
        old, get_pending_pod = self._cluster.pods.get(pod.uid), self._waiting.pop(pod.uid, None)
        if get_pending_pod is not None:
            self._set_nomination(get_pending_pod.pod, "", now)
            self._compare_decision(get_pending_pod, "bound", pod.node_name, now)
        elif old is None and self._is_comparing:
            self.results.not_judged += 1
        if (changes := self._cluster.set_pod(pod)) & ~Change.POD_PHASE:
            waited_since = get_pending_pod.seen_at if get_pending_pod else math.inf
            self._history.add_event(Event(now, changes, pod.node_name, old, pod, waited_since))

    def _handle_pending_pod(self, pod: PodInfo, now: float) -> None:
        # A bound pod becomes unbound again only if etcd is restored from a backup.
        self._cluster.remove_pod(pod.uid)
        get_pending_pod = self._waiting.setdefault(pod.uid, PendingPod(replace(pod, not_scheduled=None), now))
        before, get_pending_pod.pod = get_pending_pod.pod, pod
        if before.needs != pod.needs:
            self._history.add_event(Event(now, Change.NONE, old=before, new=pod))
        self._set_nomination(pod, "" if pod.terminating else pod.nominated_node, now)
        reported = pod.not_scheduled
        if (
            reported is not None
            and reported.reason in _UNSCHEDULABLE_REASONS
            and reported != before.not_scheduled
        ):
            self._compare_decision(get_pending_pod, "refused", "", now)

    def _set_nomination(self, pod: PodInfo, node: str, now: float) -> None:
        before = self._cluster.nominated_node(pod.uid)
        self._cluster.nominate(pod, node)
        if before and before != node:
            self._history.add_event(Event(now, Change.POD_DELETE, before, old=pod))
        if node and node != before:
            self._history.add_event(Event(now, Change.POD_ADD, node, new=pod))

    def _compare_decision(
        self, get_pending_pod: PendingPod, decision: Decision, node: str, now: float
    ) -> None:
        if not self._is_comparing:
            return
        pod, results = replace(get_pending_pod.pod, terminating=False), self.results
        results.pods += not get_pending_pod.is_counted
        get_pending_pod.is_counted = True
        results.increment_count(pod.scheduler_name, decision)
        if not self._is_current:
            results.increment_count(pod.scheduler_name, "unclear")
            return
        since = max(now - BEFORE_SECONDS, get_pending_pod.seen_at - _LAG_SECONDS)
        rules, nodes = (
            (self._check_binding(pod, node), [node]) if node else ([], self._list_feasible_nodes(pod))
        )
        if not (rules if node else nodes):
            results.increment_count(pod.scheduler_name, "agreed")
        elif len(self._mismatches) >= _MAX_MISMATCHES:
            results.increment_count(pod.scheduler_name, "unclear")
        elif node:
            self._mismatches.append(
                self._analyzer.make_bind_mismatch(get_pending_pod, node, rules, now, since)
            )
        else:
            self._mismatches.append(Mismatch(pod, now, since, nodes, []))

    def _check_binding(self, pod: PodInfo, node: str) -> list[RejectionReason]:
        """Return the reasons that reject `pod` on `node`. If there are none, count the node's rank."""
        profile, row = self._simulation.get_profile(pod), self._cluster.row_of(node)
        if row < 0:
            return [RejectionReason("", "there is no such node")]
        try:
            decision = self._simulation.run_cycle(pod)
            if not len(places := np.flatnonzero(decision.feasible.numbers == row)):
                return find_node_rejections(pod, profile, self._cluster, row)
        except AttemptError as error:
            return [RejectionReason("", str(error))]
        totals = decision.ranking
        better = 0 if totals is None else int((totals > totals[places[0]]).sum())
        self.results.ranks.add_rank(better, decision.feasible.size)
        return []

    def _list_feasible_nodes(self, pod: PodInfo) -> list[str]:
        try:
            feasible = self._simulation.run_cycle(pod).feasible
        except AttemptError:
            return []
        return [feasible.node_at(position).name for position in range(min(feasible.size, _MAX_NODES))]
