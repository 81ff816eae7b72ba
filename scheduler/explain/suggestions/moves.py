"""Searches for a small set of pods to move so that a unit fits. The caller verifies each set.

For each member that does not fit, it frees one node, the cheapest first. A choice is kept only if all pods
evicted so far fit on the other nodes. The search has a step budget, and may miss a solution.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple, Protocol

import numpy as np
from msgspec.structs import replace

from scheduler.cache.arrays import Floats, Indices
from scheduler.cache.cluster import Cluster
from scheduler.cache.rows import PodSet, Rows
from scheduler.engine.topology.capacity import get_size_sort_key
from scheduler.explain.suggestions.movable import is_movable, is_within_budgets
from scheduler.framework.filtering import Attempt
from scheduler.framework.profile import Profile
from scheduler.model.gangs import TopologyDomain
from scheduler.model.pod import PodInfo
from scheduler.model.values import FrozenMap, Labels
from scheduler.simulation.queries.devices import make_device_freeing_attempt

MAX_MOVES = 12
# A step is one run of the filters, on one node or on all, or one scan of a node's pods.
_MAX_STEPS = 1200
_SETS_PER_NODE = 6
# For each member but the first, so that a poor first choice does not use up the steps.
_NODES_PER_MEMBER = 8
_MAX_DOMAINS = 6
_MAX_SHAPES = 1000


class Move(NamedTuple):
    # On the node that it leaves.
    pod: PodInfo
    # Where its replacement goes, or one of the nodes that tie for it.
    to: str


@dataclass(frozen=True, slots=True)
class MovePlan:
    """Cordon the nodes, make the moves one by one in this order, and uncordon. The unit then starts."""

    cordon: tuple[str, ...]
    moves: tuple[Move, ...]
    # Where the unit's last pod goes.
    node: str
    # The keys of other Pending pods that could take the capacity first, since it is not reserved.
    competing_pods: tuple[str, ...] = ()


class MoveEnvironment(Protocol):
    """The cluster and profiles on which the search makes dry runs."""

    @property
    def cluster(self) -> Cluster: ...

    def dry_run(self) -> AbstractContextManager[None]: ...

    def get_profile(self, pod: PodInfo) -> Profile: ...

    def can_reschedule(self, pod: PodInfo) -> bool:
        """Whether the profile that would schedule the pod's replacement is known."""

    def evict_pod(self, pod: PodInfo) -> PodInfo:
        """Remove `pod`, and return its replacement."""

    def find_best_nodes(self, pod: PodInfo) -> list[str]:
        """Return the sorted names of the nodes that tie for the best score."""

    def assume_pod(self, pod: PodInfo, node: str) -> None: ...

    def cordon_nodes(self, nodes: Sequence[str]) -> None: ...


class MoveCandidate(NamedTuple):
    # The largest first.
    leaving: list[PodInfo]
    # The nodes that the unit would take.
    taken: list[str]


class MoveSearch:
    def __init__(self, environment: MoveEnvironment, pods: Sequence[PodInfo], needed: int) -> None:
        self._environment = environment
        self._cluster = environment.cluster
        self._members = sorted(pods, key=get_size_sort_key)[-needed:]
        self._remaining_steps = _MAX_STEPS + 2 * needed
        # By equivalence key: whether those pods fit on any other node.
        self._fits_elsewhere_cache: dict[object, bool] = {}
        self._movable: set[str] = set()
        self._rejected_sets: set[frozenset[str]] = set()

    def find_plan(self, accept: Callable[[MoveCandidate], MovePlan | None]) -> MovePlan | None:
        """`accept` is called a few times at most, with the cluster in its initial state."""
        if not len(movable := self._find_movable()):
            return None
        for members, nodes in self._list_search_spaces(PodSet(self._cluster.placed(), movable)):
            while found := self._search_members(members, nodes, [], [], []):
                if not found.leaving:
                    # On these nodes, the unit fails for a reason other than capacity.
                    break
                if plan := accept(found):
                    return plan
                self._rejected_sets.add(frozenset(pod.uid for pod in found.leaving))
                self._remaining_steps -= _MAX_STEPS // 8
        return None

    def _find_movable(self) -> Indices:
        """Return the movable pods' slots, excluding pods that exceed every node's free capacity."""
        rows, table = Rows(self._cluster), self._cluster.placed()
        fits_any_node: dict[FrozenMap[int], bool] = {}
        has_budget: dict[tuple[str, Labels], bool] = {}
        slots = []
        for slot, pod in enumerate(table.pods):
            requests = pod.resources.requests
            if (fits := fits_any_node.get(requests)) is None:
                fits = fits_any_node[requests] = len(fits_any_node) > _MAX_SHAPES or _fits_any_node(
                    requests, rows
                )
            if not (fits and is_movable(pod) and self._environment.can_reschedule(pod)):
                continue
            if (key := (pod.namespace, pod.labels)) not in has_budget:
                has_budget[key] = is_within_budgets([pod], self._cluster)
            if has_budget[key]:
                slots.append(slot)
                self._movable.add(pod.uid)
        return np.array(slots, np.intp)

    def _list_search_spaces(self, movable: PodSet) -> list[tuple[list[PodInfo], list[str]]]:
        """Return the members and the ordered candidate nodes: once, or for each eligible topology domain."""
        members, cluster = self._members, self._cluster
        # A launcher and its workers may need different nodes.
        kinds = {(pod.resources, pod.node_rule, pod.tolerations): pod for pod in members}
        costs = np.full(len(cluster), np.inf)
        for pod in islice(kinds.values(), 4):
            costs = np.minimum(costs, _estimate_costs(self._make_attempt(pod), movable))
        infos = cluster.nodes.infos
        rows = sorted(np.flatnonzero(costs < np.inf).tolist(), key=lambda row: (costs[row], infos[row].name))
        grouping = self._environment.get_profile(members[0]).grouping
        key = next((pod.gang.required for pod in members if pod.gang and pod.gang.required), "")
        if not (grouping and key):
            return [(members, [infos[row].name for row in rows])]
        level, domains = grouping.level(key), dict[tuple[str, ...], list[int]]()
        for row in rows:
            if domain := level(infos[row]):
                domains.setdefault(domain, []).append(row)
        bound = [pod for pod in members if pod.gang and pod.gang.required == key]
        places = self._make_attempt(bound[-1]).places(Rows(cluster).without(movable), at_most=True)
        large_domains = [each for each in domains if places[domains[each]].sum() >= len(bound)]
        large_domains.sort(key=lambda domain: costs[domains[domain][: len(bound)]].sum())
        return [
            (
                [
                    _restrict_to_domain(pod, key, TopologyDomain(level, frozenset({domain})))
                    for pod in members
                ],
                [infos[row].name for row in domains[domain]],
            )
            for domain in large_domains[:_MAX_DOMAINS]
        ]

    def _search_members(
        self,
        members: list[PodInfo],
        nodes: list[str],
        leaving: list[PodInfo],
        replacements: list[PodInfo],
        taken: list[str],
    ) -> MoveCandidate | None:
        """Find capacity for `members`, given the earlier choices. The cluster is left unchanged."""
        environment, taken = self._environment, list(taken)
        with environment.dry_run():
            placed = 0
            while placed < len(members) and (best := self._find_best_nodes(members[placed])):
                # Prefer a node that is taken already: the moved pods cannot use its capacity.
                taken.append(next((node for node in best if node in taken), best[0]))
                environment.assume_pod(members[placed], taken[-1])
                placed += 1
            if self._remaining_steps <= 0 or not self._all_fit(
                replacements, [pod.node_name for pod in leaving]
            ):
                return None
            if placed == len(members):
                is_new = frozenset(pod.uid for pod in leaving) not in self._rejected_sets
                return MoveCandidate(sorted(leaving, key=get_size_sort_key), taken) if is_new else None
            if len(leaving) == MAX_MOVES:
                return None
            member, rest = members[placed], members[placed + 1 :]
            options = self._generate_eviction_sets(member, nodes, leaving)
            for pods in islice(options, _NODES_PER_MEMBER * _SETS_PER_NODE if leaving else None):
                node = pods[0].node_name
                with environment.dry_run():
                    new = [*replacements, *map(environment.evict_pod, pods)]
                    environment.assume_pod(member, node)
                    if found := self._search_members(rest, nodes, leaving + pods, new, [*taken, node]):
                        return found
        return None

    def _generate_eviction_sets(
        self, member: PodInfo, nodes: list[str], leaving: list[PodInfo]
    ) -> Iterator[list[PodInfo]]:
        """Yield sets of pods on one node. The node order is a heuristic, so several nodes are compared."""
        waiting: list[list[PodInfo]] = []
        for number, node in enumerate(nodes, 1):
            if self._remaining_steps <= 0:
                break
            self._remaining_steps -= 1
            waiting += self._find_node_eviction_sets(node, member, leaving)
            if number == len(nodes) or not number % 3 or self._remaining_steps < _MAX_STEPS // 2:
                yield from sorted(waiting, key=len)
                waiting = []

    def _find_node_eviction_sets(
        self, node: str, member: PodInfo, leaving: list[PodInfo]
    ) -> list[list[PodInfo]]:
        """Return minimal sets whose eviction fits `member`.

        Each later set excludes a pod of an earlier one.
        """
        pods = [pod for pod in self._cluster.pods_on(node) if self._is_candidate(pod)]
        pods.sort(key=lambda pod: (-_get_relative_size(pod, member), pod.key))
        found: list[list[PodInfo]] = []
        spared: list[frozenset[str]] = [frozenset()]
        for uids in spared:
            if len(found) == _SETS_PER_NODE or self._remaining_steps <= 0:
                break
            allowed = [pod for pod in pods if pod.uid not in uids]
            if not (chosen := self._find_minimal_set(allowed, member, MAX_MOVES - len(leaving))):
                continue
            if stuck := next((pod for pod in chosen if not self._fits_elsewhere(pod)), None):
                pods.remove(stuck)
                spared.append(uids)
                continue
            if chosen not in found and is_within_budgets(leaving + chosen, self._cluster):
                found.append(chosen)
            if len(spared) < 4 * _SETS_PER_NODE:
                spared += [more for pod in chosen if (more := uids | {pod.uid}) not in spared]
        return sorted(
            found, key=lambda chosen: (len(chosen), sum(_get_relative_size(pod, member) for pod in chosen))
        )

    def _find_minimal_set(self, pods: list[PodInfo], member: PodInfo, most: int) -> list[PodInfo]:
        """Remove `pods` in order until `member` fits, and then restore those that are not needed."""
        if not pods:
            return []
        table, attempt = self._cluster.placed(), self._make_attempt(member)
        rows = Rows(self._cluster, np.array([self._cluster.row_of(pods[0].node_name)]))
        chosen = PodSet(table, np.array([table.slot_of(pod.uid) for pod in pods], np.intp))
        gone = np.ones(len(pods), np.bool_)

        def fits() -> bool:
            self._remaining_steps -= 1
            return bool(attempt.fits(rows.removing(chosen, gone))[0])

        if not fits():
            return []
        gone[1:] = False
        taken = 1
        while taken < len(pods) and not fits():
            gone[taken] = True
            taken += 1
        for i in reversed(range(taken - 1)):
            gone[i] = False
            gone[i] = not fits()
        return [pods[i] for i in np.flatnonzero(gone).tolist()] if gone.sum() <= most else []

    def _is_candidate(self, pod: PodInfo) -> bool:
        return pod.uid in self._movable and self._fits_elsewhere_cache.get(_get_equivalence_key(pod), True)

    def _fits_elsewhere(self, pod: PodInfo) -> bool:
        """Whether `pod` fits on another node if it is the only pod that moves."""
        if (known := self._fits_elsewhere_cache.get(_get_equivalence_key(pod))) is not None:
            return known
        with self._environment.dry_run():
            fits = self._all_fit([self._environment.evict_pod(pod)], [pod.node_name])
        # The assumed members may be all that blocks it, so cache only a result that holds without them.
        if fits or not any(member.uid in self._cluster.pods for member in self._members[:1]):
            self._fits_elsewhere_cache[_get_equivalence_key(pod)] = fits
        return fits

    def _all_fit(self, replacements: list[PodInfo], closed: list[str]) -> bool:
        with self._environment.dry_run():
            self._environment.cordon_nodes(closed)
            for pod in sorted(replacements, key=get_size_sort_key):
                best = self._find_best_nodes(pod)
                if not best or best[0] in closed:
                    return False
                self._environment.assume_pod(pod, best[0])
        return True

    def _find_best_nodes(self, pod: PodInfo) -> list[str]:
        self._remaining_steps -= 1
        return self._environment.find_best_nodes(pod)

    def _make_attempt(self, pod: PodInfo) -> Attempt:
        return make_device_freeing_attempt(
            self._environment.get_profile(pod).full_attempt(pod, self._cluster)[0]
        )


def _estimate_costs(attempt: Attempt, movable: PodSet) -> Floats:
    """Return by row the approximate eviction count plus the fractional shortfall, or inf if infeasible."""
    rows = attempt.beside_nominees(Rows(attempt.cluster))
    pods, missing = np.zeros(rows.size), np.zeros(rows.size)
    for name, amount in attempt.pod.requests.items():
        short = (amount - (rows.allocatable(name) - rows.requested(name)).astype(np.float64)).clip(0, amount)
        largest = np.ones(rows.size, np.int64)
        np.maximum.at(largest, movable.rows, movable.amounts(name))
        pods = np.maximum(pods, np.ceil(short / largest))
        missing += short / amount
    helps = attempt.fits(Rows(attempt.cluster).without(movable))
    return np.where(helps, pods + missing / (len(attempt.pod.requests) + 1), np.inf)


def _fits_any_node(requests: FrozenMap[int], rows: Rows) -> bool:
    """A resource that no node offers is left to the filters, which may ignore it or find devices for it."""
    fits = np.ones(rows.size, np.bool_)
    for name, amount in requests.items():
        if (allocatable := rows.allocatable(name)).any():
            fits &= allocatable - rows.requested(name) >= amount
    return bool(fits.any())


def _get_relative_size(pod: PodInfo, member: PodInfo) -> float:
    return sum(pod.requests.get(name, 0) / amount for name, amount in member.requests.items())


def _get_equivalence_key(pod: PodInfo) -> object:
    return pod.controller, pod.resources, pod.volumes, pod.devices, pod.node_name


def _restrict_to_domain(pod: PodInfo, key: str, area: TopologyDomain) -> PodInfo:
    return replace(pod, gang=replace(pod.gang, area=area)) if pod.gang and pod.gang.required == key else pod
