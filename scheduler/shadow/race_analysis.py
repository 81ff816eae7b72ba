"""Decides whether a concurrent change can explain a mismatch. If none can, it is a disagreement."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from scheduler.cache.rows import Rows
from scheduler.cache.transaction import Transaction
from scheduler.framework.filtering import Attempt
from scheduler.framework.interface import AttemptError
from scheduler.model.changes import ANY_CHANGE, Change
from scheduler.model.pod import PodInfo
from scheduler.model.volumes import ClaimUse
from scheduler.plugins.devices.claims import Claim as ResourceClaim
from scheduler.plugins.storage.objects import Claim
from scheduler.shadow.history import Event, History, PendingPod
from scheduler.shadow.results import Disagreement, Verdict
from scheduler.simulation.driver import Simulation
from scheduler.simulation.queries.devices import list_claims
from scheduler.simulation.queries.gangs import get_gang_to_place, parse_reported_reservations
from scheduler.simulation.queries.rejections import RejectionReason, find_node_rejections

# How long a decision may take to show, and how long one that was made before it may show after it.
BEFORE_SECONDS = 10
AFTER_SECONDS = 5
_MAX_NODES_TRIED = 8
_MAX_UNSEEN = 64


class Mismatch(NamedTuple):
    pod: PodInfo
    at: float
    # Its scheduler knew of all changes before this.
    since: float
    # The node that it was bound to, with the rules that it broke. Or, with no rules, nodes that it would fit.
    nodes: list[str]
    rules: list[RejectionReason]
    # The plugins whose rules it breaks even without the pods and nominations that may have been hidden.
    confirmed_plugins: frozenset[str] = frozenset()


class RaceAnalyzer:
    def __init__(
        self, simulation: Simulation, history: History, waiting: Callable[[], Iterable[PendingPod]]
    ) -> None:
        self._simulation = simulation
        self._cluster = simulation.cluster
        self._history = history
        self._waiting = waiting
        # The last gang that was tried whole: its key, when, and whether it fitted.
        self._last_gang_attempt = "", 0.0, False

    def make_bind_mismatch(
        self, get_pending_pod: PendingPod, node: str, rules: list[RejectionReason], now: float, since: float
    ) -> Mismatch:
        """Call this before the pod is added to `node` in the cache."""
        pod, cluster, history = get_pending_pod.pod, self._cluster, self._history
        if self._has_pending_claims(pod):
            # Its node was chosen before its claims were provisioned, however long that took.
            since = min(since, max(get_pending_pod.seen_at, now - history.seconds - 1))
        if (row := cluster.row_of(node)) < 0:
            return Mismatch(pod, now, since, [node], rules)
        with Transaction(cluster) as transaction, suppress(AttemptError):
            for event in history.get_events_since(since):
                if (
                    event.new
                    and event.is_hidden_from(pod)
                    and (event.node == node or history.affects_other_nodes(event, pod))
                ):
                    transaction.remove(event.new)
            for nominee in list(cluster.nominees_on(node)):
                transaction.save(nominee)
                cluster.nominate(nominee, "")
            firm = find_node_rejections(pod, self._simulation.get_profile(pod), cluster, row)
            return Mismatch(pod, now, since, [node], rules, frozenset(rule.plugin for rule in firm))
        return Mismatch(pod, now, since, [node], rules)

    def resolve_mismatch(self, mismatch: Mismatch, now: float) -> Verdict | Disagreement:
        events = list(self._history.get_events_since(mismatch.since))
        was_edited = any(e.old and e.new and not e.node and e.new.uid == mismatch.pod.uid for e in events)
        is_late = now - mismatch.since > self._history.seconds
        if was_edited or is_late or not self._history.is_complete_since(mismatch.since):
            return "unclear"
        try:
            return (
                self._resolve_bind(mismatch, events)
                if mismatch.rules
                else self._resolve_rejection(mismatch, events, now)
            )
        except AttemptError:
            return "unclear"

    def _resolve_bind(self, mismatch: Mismatch, events: list[Event]) -> Verdict | Disagreement:
        pod, (node,) = mismatch.pod, mismatch.nodes
        wakes = {step.name: step.spec.wakes_on for step in self._simulation.get_profile(pod).filters}

        is_out_of_order = _depends_on_order(pod) and self._may_be_reordered(mismatch, events)
        # A nomination is written late, so it may have ended before the bind.
        was_hidden = any(
            (e.node == node or self._history.affects_other_nodes(e, pod))
            and ((e.at <= mismatch.at and e.is_hidden_from(pod)) or (e.node and not e.pod.node_name))
            for e in events
            if e.pod is not None and e.pod.uid != pod.uid
        )

        def is_excused(rule: RejectionReason) -> bool:
            if not rule.plugin:
                # Our watch may show a node after its pod, or its deletion before.
                return any(
                    e.node == node and e.changes & (Change.NODE_ADD | Change.NODE_DELETE) for e in events
                )
            resolving_changes = wakes.get(rule.plugin, ANY_CHANGE)
            reaches_far = bool(resolving_changes & Change.POD_ADD)
            if (was_hidden and rule.plugin not in mismatch.confirmed_plugins) or (
                reaches_far and is_out_of_order
            ):
                return True
            return any(
                # A new node has been as it is from the start.
                e.changes & resolving_changes & ~Change.NODE_ADD
                if e.node in ("", node)
                else reaches_far and self._history.affects_other_nodes(e, pod)
                for e in events
                if e.pod is None
            )

        if not (rules := [rule for rule in mismatch.rules if not is_excused(rule)]):
            return "unclear"
        why = "; ".join(f"{rule} ({rule.plugin})" if rule.plugin else str(rule) for rule in rules)
        message = f"bound to {node}, where Berth would not allow it: {why}"
        return Disagreement(pod.namespace, pod.name, pod.scheduler_name, "bound", node, message, rules)

    def _may_be_reordered(self, mismatch: Mismatch, events: list[Event]) -> bool:
        """Whether a related pod was added or deleted just before, or may have been assumed earlier."""
        pod, history = mismatch.pod, self._history
        earlier = (
            e for e in events if e.pod and e.pod.uid != pod.uid and min(e.at, e.waited_since) <= mismatch.at
        )
        return any(history.affects_other_nodes(event, pod) for event in earlier) or any(
            history.are_related(pod, other) for other in self._list_possibly_assumed(mismatch, ())
        )

    def _resolve_rejection(
        self, mismatch: Mismatch, events: list[Event], now: float
    ) -> Verdict | Disagreement:
        pod, history = mismatch.pod, self._history
        if any(e.is_bind and e.new and e.new.uid == pod.uid for e in events):
            # Its scheduler has seen the change, and retried.
            return "unclear"
        if pod.gang is not None and not self._gang_fits(pod, now):
            return "agreed"
        events = [e for e in events if e.pod is None or e.pod.uid != pod.uid]
        relevant_changes = 0
        for step, _ in self._make_attempt(pod).steps:
            relevant_changes |= step.spec.wakes_on
        if any(
            history.affects_other_nodes(e, pod) if e.node or e.pod else e.changes & relevant_changes
            for e in events
        ):
            return "unclear"
        changed = {e.node for e in events if e.pod is None}
        nodes = [node for node in mismatch.nodes if node not in changed and self._cluster.node(node)]
        unseen = self._list_possibly_assumed(mismatch, events)
        if len(unseen) > _MAX_UNSEEN or any(history.are_related(pod, other) for other in unseen):
            return "unclear"
        if (node := self._find_worst_case_node(pod, nodes, events, unseen)) is None:
            return "unclear"
        if parse_reported_reservations(
            [pod], (*self._cluster.pods.values(), *(w.pod for w in self._waiting()))
        ):
            return "unclear"
        assert pod.not_scheduled is not None
        message = f"refused, though it fits on {node}. Its scheduler said: {pod.not_scheduled.message}"
        return Disagreement(pod.namespace, pod.name, pod.scheduler_name, "refused", node, message, [])

    def _list_possibly_assumed(self, mismatch: Mismatch, events: Iterable[Event]) -> list[PodInfo]:
        """Return the pods that the scheduler may have assumed by then, although no Binding showed it."""
        deleted = (e.old for e in events if e.old and not e.new and e.waited_since <= mismatch.at)
        older = (each.pod for each in self._waiting() if each.seen_at <= mismatch.at)
        waiting = (each for each in older if each.not_scheduled is None or self._has_pending_claims(each))
        pod = mismatch.pod
        return [
            other
            for other in (*deleted, *waiting)
            if other.scheduler_name == pod.scheduler_name and other.uid != pod.uid and not other.gates
        ]

    def _has_pending_claims(self, pod: PodInfo) -> bool:
        """Whether a scheduler has requested a volume or devices for `pod`, which can take minutes."""
        objects = self._cluster.objects
        volumes = (objects.all(Claim).get(use.key) for use in pod.volumes if isinstance(use, ClaimUse))
        devices = list_claims(pod, objects.all(ResourceClaim))
        return any(each and each.selected_node for each in volumes) or any(
            each.is_reserved_for(pod.uid) for each in devices
        )

    def _find_worst_case_node(
        self, pod: PodInfo, nodes: list[str], events: list[Event], unseen: list[PodInfo]
    ) -> str | None:
        """Return a node that fits `pod` beside all pods that it had during `events`, at their old sizes."""
        left: dict[str, dict[str, PodInfo]] = {node: {} for node in nodes}
        for event in events:
            if event.old is not None and event.node in left and event.changes & Change.POD_DELETE:
                left[event.node][event.old.uid] = event.old
        tried = sorted(nodes, key=lambda node: len(left[node]))[: _MAX_NODES_TRIED + len(unseen)]
        fitting = [node for node in tried if self._fits_with_pods(pod, node, left[node].values())]
        # Each unseen pod can have taken only one of them.
        if len(fitting) > len(unseen):
            return fitting[0]
        return next(
            (n for n in fitting[:1] if self._fits_with_pods(pod, n, (*left[n].values(), *unseen))), None
        )

    def _fits_with_pods(self, pod: PodInfo, node: str, others: Iterable[PodInfo]) -> bool:
        with Transaction(self._cluster) as transaction:
            for other in others:
                transaction.put(replace(other, node_name=node))
            rows = Rows(self._cluster, np.array([self._cluster.row_of(node)]))
            return bool(self._make_attempt(pod).fits(rows)[0])

    def _make_attempt(self, pod: PodInfo) -> Attempt:
        return self._simulation.get_profile(pod).full_attempt(pod, self._cluster)[0]

    def _gang_fits(self, pod: PodInfo, now: float) -> bool:
        """Also True if members are scheduled one by one. Members fail together, so the result is cached."""
        assert pod.gang is not None
        key, grouping = pod.gang.key, self._simulation.get_profile(pod).grouping
        if get_gang_to_place(pod, grouping, self._cluster) is None:
            return True
        if self._last_gang_attempt[0] != key or now - self._last_gang_attempt[1] > AFTER_SECONDS:
            members = (w.pod for w in self._waiting() if w.pod.gang and w.pod.gang.key == key)
            outcome = self._simulation.dry_run_without_preemption(members)
            self._last_gang_attempt = key, now, bool(outcome.nodes)
        return self._last_gang_attempt[2]


def _depends_on_order(pod: PodInfo) -> bool:
    """Whether adding another pod can make a node feasible. Bindings are applied in any order."""
    return any(each.hard for each in pod.spread) or any(not (t.anti or t.weight) for t in pod.terms)
