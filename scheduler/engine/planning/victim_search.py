"""One victim search for all the equivalent members of a large gang.

Every node is searched once, in chunks, and its victims become a candidate. Each member then takes the best
candidate that passes the real filters and the real victim rule on its one node. A node is searched again
only after it has changed, and only when its next candidate could be the best.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from itertools import islice

import numpy as np
from msgspec.structs import replace

from scheduler.cache.cluster import Cluster
from scheduler.cache.rows import Rows
from scheduler.engine.cycle.extenders import Steps
from scheduler.engine.cycle.scheduling_cycle import Cycle, Decision, Subject
from scheduler.engine.planning.candidate_queue import CandidateQueue, NodeCandidate
from scheduler.engine.planning.victim_removals import VictimRemovals
from scheduler.engine.queue.queued_pod import QueuedPodInfo
from scheduler.framework.filtering import Attempt
from scheduler.framework.interface import Gang, PluginError
from scheduler.framework.preemption import Preemption
from scheduler.framework.victim_rule import VictimRule
from scheduler.framework.victims import CandidateSource, check_victims
from scheduler.model.pod import PodInfo
from scheduler.model.values import EMPTY

# With fewer members for each shape, one cycle for each member costs less than searching every node.
_MIN_MEMBERS_PER_SHAPE = 32
_MAX_SHAPES = 8
# The budget of one uninterrupted part of the search. A device search covers at most 32 nodes.
_MAX_CHUNK_PODS = 512
_MAX_CHUNK_NODES = 128
_MAX_DEVICE_CHUNK_NODES = 32
# How many nodes with leftover capacity a member's cycle chooses from.
_MAX_CLEARED_NODES = 8


def can_share_search(members: list[QueuedPodInfo], gang: Gang) -> bool:
    """Return whether one search can serve many members.

    Extenders and users' plugins must see each pod. With a hard spread constraint, each placement can make
    other nodes feasible.
    """
    profile = members[0].profile
    if gang.needed < _MIN_MEMBERS_PER_SHAPE or profile.reads_names:
        return False
    evicting_plugins = [plugin for plugin in profile.post_filters if plugin.evicts]
    if len(evicting_plugins) != 1 or not isinstance(evicting_plugins[0], CandidateSource):
        return False
    return all(
        entry.profile is profile and entry.pod.may_preempt and not any(each.hard for each in entry.pod.spread)
        for entry in members
    )


@dataclass(slots=True)
class _ShapeState:
    """The search's progress for members of one shape. The dicts without values are ordered sets of nodes."""

    queue: CandidateQueue
    # The nodes on which evictions could help. None until the first search.
    resolvable: set[str] | None = None
    # By node. Any other candidate in the queue is obsolete.
    candidates: dict[str, NodeCandidate] = field(default_factory=dict)
    unsearched: dict[str, None] = field(default_factory=dict)
    # Those whose victims may have freed enough for one more member.
    unchecked: dict[str, None] = field(default_factory=dict)
    # How much of `VictimRemovals.node_log` has been read.
    log_position: int = 0
    # Whether the queue has a marker for the nodes that the rest of that log names.
    has_marker: bool = False
    # Whether a cycle has found no feasible node since the last pause.
    is_cluster_full: bool = False
    # Whether `unsearched` may hold a better candidate than the queue's best.
    must_search: bool = True


class GangVictimSearch:
    def __init__(
        self,
        cluster: Cluster,
        cycle: Cycle,
        removals: VictimRemovals,
        gang: Gang,
        build_rule: Callable[[PodInfo], VictimRule],
        has_time: Callable[[], bool],
    ) -> None:
        self._cluster = cluster
        self._cycle = cycle
        self._removals = removals
        self._max_shapes = min(gang.needed // _MIN_MEMBERS_PER_SHAPE, _MAX_SHAPES)
        self._build_rule = build_rule
        self._has_time = has_time
        self._states: dict[Hashable, _ShapeState] = {}
        self._taken_count = 0

    def reset(self) -> None:
        """Forget all candidates, because the members placed since may have made more nodes feasible."""
        self._states.clear()

    def note_pause(self) -> None:
        for state in self._states.values():
            state.is_cluster_full = False

    def decide(self, subject: Subject) -> Steps[Decision | None]:
        """Return a feasible node, or else the best victims. Raises AttemptError.

        None means that the candidates are exhausted, or that victims are no longer retained. The member
        then needs a cycle of its own, which also gives the reason if it fails.
        """
        shape = _get_shape(subject, self._cluster)
        if shape not in self._states and len(self._states) >= self._max_shapes:
            self._removals.stop_retaining()
            return None
        state = self._states.get(shape) or self._states.setdefault(
            shape, _ShapeState(CandidateQueue(self._cycle.random))
        )
        self._read_node_log(state)
        if decision := (yield from self._find_free_node(state, subject)):
            return decision
        if subject.profile.problem_with(subject.pod):
            return None
        if (preemption := (yield from self._find_victims(state, subject))) is None:
            return None
        return Decision(Rows(self._cluster, np.empty(0, np.intp)), preemption=preemption)

    def _read_node_log(self, state: _ShapeState) -> None:
        log = self._removals.node_log
        nodes, state.log_position = dict.fromkeys(log[state.log_position :]), len(log)
        state.must_search |= bool(nodes) and not state.has_marker
        state.has_marker = False
        state.unchecked |= nodes
        state.unsearched |= nodes
        for node in nodes:
            state.candidates.pop(node, None)

    def _find_free_node(self, state: _ShapeState, subject: Subject) -> Steps[Decision | None]:
        cluster = self._cluster
        while state.unchecked:
            nodes = list(islice(state.unchecked, _MAX_CLEARED_NODES))
            existing = list(filter(cluster.node, nodes))
            rows = Rows(cluster, np.array(list(map(cluster.row_of, existing)), np.intp))
            if self._prepare(subject).fits(rows.without(self._removals.get_retained_pods(existing))).any():
                self._removals.clear_only(existing)
                decision = yield from self._cycle.decide(subject, preempt=False)
                if decision.node is not None:
                    return decision
            for node in nodes:
                del state.unchecked[node]
            if state.unchecked and not self._has_time():
                yield None
        if not state.is_cluster_full:
            decision = yield from self._cycle.decide(subject, preempt=False)
            if decision.node is not None:
                return decision
            state.is_cluster_full = True
        return None

    def _find_victims(self, state: _ShapeState, subject: Subject) -> Steps[Preemption | None]:
        if state.resolvable is None:
            infos, resolvable = self._cluster.nodes.infos, self._prepare(subject).diagnose().resolvable
            nodes = [infos[row].name for row in np.flatnonzero(resolvable).tolist()]
            state.unsearched |= dict.fromkeys(nodes)
            state.resolvable = set(nodes)
        while self._removals.is_retaining:
            if state.unsearched and (state.must_search or not state.queue):
                state.must_search = True
                self._search_nodes(state, subject, self._take_chunk(state, subject))
            elif not state.queue:
                break
            elif preemption := self._take_candidate(state, subject):
                return preemption
            if not self._has_time():
                yield None
        return None

    def _take_chunk(self, state: _ShapeState, subject: Subject) -> list[str]:
        assert state.resolvable is not None
        devices = subject.profile.as_seen(subject.pod, self._cluster).devices
        limit = _MAX_DEVICE_CHUNK_NODES if devices and devices.from_victims else _MAX_CHUNK_NODES
        nodes, pod_count = list[str](), 0
        while state.unsearched and len(nodes) < limit and pod_count < _MAX_CHUNK_PODS:
            node = state.unsearched.popitem()[0]
            if node in state.resolvable and (row := self._cluster.row_of(node)) >= 0:
                nodes.append(node)
                pod_count += len(self._cluster.nodes.states[row].pods)
        return nodes

    def _search_nodes(self, state: _ShapeState, subject: Subject, nodes: list[str]) -> None:
        cluster = self._cluster
        rows = np.unique(self._build_rule(subject.pod).find_allowed_on(cluster, nodes).rows)
        if not (nodes := [cluster.nodes.infos[row].name for row in rows.tolist()]):
            return
        self._removals.clear_only(nodes)
        attempt, rule = self._prepare(subject), self._build_rule(subject.pod)
        source = next(each for each in subject.profile.post_filters if isinstance(each, CandidateSource))
        try:
            tiers = list(source.find_candidates(attempt, rule, rule.find_allowed_on(cluster, nodes)))
        except Exception as error:
            raise PluginError("PostFilter", source.name, error) from error
        for tier, victims in tiers:
            for preemption in victims.split_by_node(attempt, rule, by_eviction=source.keeps_budgets):
                requested = self._get_requested(preemption.node)
                candidate = NodeCandidate(preemption, tier, dict(requested), self._taken_count)
                state.candidates[preemption.node] = candidate
                state.queue.push(candidate, rule)
        self._removals.clear_only(())

    def _take_candidate(self, state: _ShapeState, subject: Subject) -> Preemption | None:
        """Pop one entry of the queue, and return its victims if they are still valid."""
        cluster, rule = self._cluster, self._build_rule(subject.pod)
        candidate = state.queue.pop(rule)
        state.must_search = candidate is None
        if candidate is None or state.candidates.get(node := candidate.preemption.node) is not candidate:
            return None
        del state.candidates[node]
        if cluster.node(node) is None:
            return None
        is_outdated = candidate.taken_count != self._taken_count
        if is_outdated and self._spares_higher_share(candidate.preemption, rule):
            self._search_nodes(state, subject, [node])
            return None
        self._removals.clear_only((node,))
        attempt, has_changed = self._prepare(subject), self._get_requested(node) != candidate.requested
        if not (has_changed or attempt.refused) and (
            preemption := check_victims(attempt, rule, candidate.preemption)
        ):
            self._taken_count += 1
            # The node's next candidate is no better than this one.
            state.queue.push_marker(candidate, rule)
            state.has_marker = True
            return preemption
        # If nothing has changed, a new search would find the same victims.
        if is_outdated or has_changed:
            state.unsearched[node] = None
            state.queue.push_marker(candidate, rule)
        return None

    def _spares_higher_share(self, preemption: Preemption, rule: VictimRule) -> bool:
        """Return whether the node has a pod whose team should now lose pods before a victim's team."""
        excluded, chosen = {victim.uid for victim in preemption.victims}, self._removals.chosen
        pods = self._cluster.pods_on(preemption.node)
        spared = {pod.namespace for pod in pods if pod.uid not in excluded and pod.uid not in chosen}
        staying = {each.namespace for each in preemption.victims if each.uid not in preemption.leaving}
        return max(map(rule.get_share, spared), default=-np.inf) > min(
            map(rule.get_share, staying), default=np.inf
        )

    def _get_requested(self, node: str) -> dict[str, int]:
        return self._cluster.nodes.states[self._cluster.row_of(node)].requested

    def _prepare(self, subject: Subject) -> Attempt:
        return subject.profile.attempt(subject.pod, self._cluster, self._cycle.random)


def _get_shape(subject: Subject, cluster: Cluster) -> Hashable:
    """Return a key that is equal for members that differ at most in their labels and their claims' names."""
    pod, supplier = subject.pod, subject.profile.supplier
    devices = supplier.get_demand_key(pod, cluster) if supplier and pod.devices else None
    return replace(pod, labels=EMPTY, controller="", devices=None).needs, devices
