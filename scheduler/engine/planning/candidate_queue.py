"""Preemption candidates in order of preference, while the teams' shares fall with every victim."""

import heapq
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import count
from random import Random
from typing import NamedTuple

from scheduler.framework.preemption import Preemption
from scheduler.framework.victim_rule import VictimRule


class CandidateGroup(NamedTuple):
    """Candidates whose order among themselves does not depend on any team's share."""

    tier: int
    violations: int
    # That of the most important victim.
    namespace: str


@dataclass(frozen=True, slots=True)
class NodeCandidate:
    """The victims that make one member fit on one node."""

    preemption: Preemption
    tier: int
    # The node's requested resources without the chosen victims, when the node was searched.
    requested: Mapping[str, int]
    # How many candidates had been taken by then.
    taken_count: int

    @property
    def group(self) -> CandidateGroup:
        return CandidateGroup(self.tier, self.preemption.violations, self.preemption.victims[0].namespace)


_SortKey = tuple[float, ...]


class CandidateQueue:
    """A heap of groups, each a heap of candidates. So a change of one share moves one group."""

    def __init__(self, rng: Random) -> None:
        self._rng = rng
        self._sequence = count()
        self._groups: dict[CandidateGroup, list[tuple[_SortKey, int, NodeCandidate | None]]] = {}
        self._heap: list[tuple[_SortKey, CandidateGroup]] = []
        # A group's entries in `_heap` with any other key are obsolete.
        self._group_keys: dict[CandidateGroup, _SortKey] = {}

    def push(self, candidate: NodeCandidate, rule: VictimRule) -> None:
        """Order it as `Victims.best` does."""
        victims, ranks = candidate.preemption.victims, candidate.preemption.ranks
        rank_sum = sum(ranks) + 2**31 * len(ranks)
        key = victims[0].priority, 0, rank_sum, len(victims), -victims[0].start_time, self._rng.random()
        self._push(candidate.group, key, candidate, rule)

    def push_marker(self, candidate: NodeCandidate, rule: VictimRule) -> None:
        """Make `pop` return None before any candidate of a worse group or priority than this one's."""
        self._push(candidate.group, (candidate.preemption.victims[0].priority, 1), None, rule)

    def pop(self, rule: VictimRule) -> NodeCandidate | None:
        """Return the best candidate by the shares of `rule`, or None at a marker or if there is none."""
        while self._heap:
            key, group = heapq.heappop(self._heap)
            if self._group_keys.get(group) != key:
                continue
            del self._group_keys[group]
            if self._get_group_key(group, rule) != key:
                self._enqueue_group(group, rule)
                continue
            candidate = heapq.heappop(self._groups[group])[2]
            if self._groups[group]:
                self._enqueue_group(group, rule)
            return candidate
        return None

    def __bool__(self) -> bool:
        return bool(self._group_keys)

    def _push(
        self, group: CandidateGroup, key: _SortKey, candidate: NodeCandidate | None, rule: VictimRule
    ) -> None:
        heapq.heappush(self._groups.setdefault(group, []), (key, next(self._sequence), candidate))
        self._enqueue_group(group, rule)

    def _enqueue_group(self, group: CandidateGroup, rule: VictimRule) -> None:
        key = self._get_group_key(group, rule)
        if self._group_keys.get(group) != key:
            self._group_keys[group] = key
            heapq.heappush(self._heap, (key, group))

    def _get_group_key(self, group: CandidateGroup, rule: VictimRule) -> _SortKey:
        return group.tier, group.violations, -rule.get_share(group.namespace), *self._groups[group][0][0]
