"""The pods that preemption would evict on each candidate node, and the choice between the nodes."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import compress, pairwise

import numpy as np

from scheduler.cache.arrays import Indices, Ints, Mask
from scheduler.cache.cluster import Cluster
from scheduler.cache.rows import PodSet, Rows
from scheduler.framework.budgets import Budgets
from scheduler.framework.extender import Candidate
from scheduler.framework.filtering import Attempt
from scheduler.framework.preemption import PostFilter, Preemption
from scheduler.framework.victim_gangs import VictimGangs
from scheduler.framework.victim_rule import VictimRule


class Victims:
    """Sorted by node, then with the most important first.

    A gang that would go whole has all its members filed under the node, wherever they run.
    """

    def __init__(self, pods: PodSet, violating: Mask, whole: Mask | None = None) -> None:
        self.pods = pods
        self.violating = violating
        self.whole = np.zeros(len(violating), np.bool_) if whole is None else whole

    @classmethod
    def named(cls, attempt: Attempt, rule: VictimRule, candidates: Mapping[str, Candidate]) -> Victims:
        """From an extender's answer, keeping the nodes where those evictions are allowed and sufficient."""
        cluster, table = attempt.cluster, attempt.cluster.placed()
        slots: list[int | None] = []
        violating: list[bool] = []
        for node in sorted(filter(cluster.node, candidates), key=cluster.row_of):
            uids, violations = candidates[node]
            pods = [cluster.pods[uid] for uid in dict.fromkeys(uids) if uid in cluster.pods]
            if all(pod.node_name == node and rule.allows(pod) for pod in pods):
                pods.sort(key=lambda pod: (-pod.priority, pod.start_time))
                slots += (table.slot_of(pod.uid) for pod in pods)
                violating += (i < violations for i in range(len(pods)))
        named = PodSet(table, np.array(slots, np.intp))
        rows = Rows(cluster, np.unique(named.rows)).without(named)
        kept = np.isin(named.rows, rows.numbers[attempt.fits(rows)])
        victims = cls(named.subset(kept), np.array(violating, np.bool_)[kept])
        gangs = VictimGangs.among(attempt, rule, victims.pods)
        victims = victims.with_gangs(gangs, cluster, rule, by_eviction=False) if gangs else victims
        return victims.within_rule(rule)

    def with_gangs(
        self, gangs: VictimGangs, cluster: Cluster, rule: VictimRule, *, by_eviction: bool
    ) -> Victims:
        pods, whole = gangs.drag(self.pods)
        spent = rule.count_chosen_disruptions(cluster)
        violating = cluster.get_index(Budgets).breaks(pods, by_eviction=by_eviction, spent=spent)
        # A node that breaks no gang is judged as if there were none.
        unchanged = ~np.isin(pods.rows, pods.rows[whole])
        violating[unchanged] = np.isin(pods.slots[unchanged], self.pods.slots[self.violating])
        return Victims(pods, violating, whole)

    def candidates(self) -> dict[str, Candidate]:
        """For extenders, who know only of the victims on the node itself."""
        found: dict[str, Candidate] = {}
        local = self._subset(self.pods.rows == self.pods.table.rows[self.pods.slots])
        for slot, violates in zip(local.pods.slots.tolist(), local.violating.tolist(), strict=True):
            pod = self.pods.table.pods[slot]
            uids, violations = found.get(pod.node_name, ((), 0))
            found[pod.node_name] = Candidate((*uids, pod.uid), violations + violates)
        return found

    def __add__(self, other: Victims) -> Victims:
        """They must be on different nodes."""
        slots, rows = np.append(self.pods.slots, other.pods.slots), np.append(self.pods.rows, other.pods.rows)
        both = Victims(
            PodSet(self.pods.table, slots, rows=rows),
            np.append(self.violating, other.violating),
            np.append(self.whole, other.whole),
        )
        return both._subset(np.argsort(rows, kind="stable"))

    def _subset(self, chosen: Mask | Indices) -> Victims:
        return Victims(self.pods.subset(chosen), self.violating[chosen], self.whole[chosen])

    def __bool__(self) -> bool:
        return len(self.violating) > 0

    def _spared(self, violating: Mask) -> Mask:
        return ~np.isin(self.pods.rows, self.pods.rows[violating])

    def count_nodes(self) -> int:
        return int(np.count_nonzero(np.diff(self.pods.rows, prepend=-1)))

    def within_rule(self, rule: VictimRule) -> Victims:
        """Only the nodes whose victims the rule allows all together."""
        too_many = rule.too_many(self.pods, self.whole)
        return self._subset(~too_many) if too_many.any() else self

    def any_within_budgets(self) -> bool:
        return bool(self._spared(self.violating).any())

    def within_budgets(self, cluster: Cluster, rule: VictimRule) -> Victims:
        """Only the nodes where the Eviction API would agree, given evictions that budgets do not show yet."""
        table, evicting = self.pods.table, cluster.evicting
        budgets, chosen = cluster.get_index(Budgets), rule.chosen or ()
        spent = budgets.count_disruptions(
            cluster.pods[uid] for uid in evicting if uid in cluster.pods and uid not in chosen
        )
        spent.update(rule.count_chosen_disruptions(cluster))
        pods = map(table.pods.__getitem__, self.pods.slots.tolist())
        staying = np.array([not pod.terminating and pod.uid not in evicting for pod in pods], np.bool_)
        refused = np.zeros(len(staying), np.bool_)
        refused[staying] = budgets.breaks(self.pods.subset(staying), by_eviction=True, spent=spent)
        kept = self._spared(refused)
        return Victims(self.pods.subset(kept), np.zeros(np.count_nonzero(kept), np.bool_), self.whole[kept])

    def best(self, attempt: Attempt, rule: VictimRule, *, by_eviction: bool) -> Preemption:
        """Choose a node in the order of upstream's pickOneNodeForPreemption."""
        table, slots, rows = self.pods.table, self.pods.slots, self.pods.rows
        firsts = np.flatnonzero(np.diff(rows, prepend=-1))
        ranks, leaving = rule.ranks(table, slots), rule.costs_nothing(self.pods)
        counts = np.diff(firsts, append=len(rows))
        violations = np.add.reduceat((self.violating & ~leaving).astype(np.int64), firsts)
        criteria = (
            violations,
            ranks[firsts],
            np.add.reduceat(ranks + 2**31, firsts),
            counts,
            -table.start_times[slots[firsts]],
        )
        tied = np.arange(len(firsts))
        for values in criteria:
            tied = tied[values[tied] == values[tied].min()]
        winner = tied[attempt.random.randrange(len(tied))]
        part = slice(firsts[winner], firsts[winner] + counts[winner])
        preemption = self._build_preemption(attempt, rule, part, ranks, leaving, by_eviction=by_eviction)
        return replace(preemption, candidates=self.candidates)

    def split_by_node(self, attempt: Attempt, rule: VictimRule, *, by_eviction: bool) -> Iterator[Preemption]:
        ranks, leaving = rule.ranks(self.pods.table, self.pods.slots), rule.costs_nothing(self.pods)
        rows = self.pods.rows
        boundaries = (np.flatnonzero(rows[1:] != rows[:-1]) + 1).tolist()
        for start, stop in pairwise([0, *boundaries, len(rows)] if self else []):
            part = slice(start, stop)
            yield self._build_preemption(attempt, rule, part, ranks, leaving, by_eviction=by_eviction)

    def _build_preemption(
        self,
        attempt: Attempt,
        rule: VictimRule,
        part: slice,
        ranks: Ints,
        leaving: Mask,
        *,
        by_eviction: bool,
    ) -> Preemption:
        """`part` selects the victims of one node."""
        victims = tuple(self.pods.table.pods[slot] for slot in self.pods.slots[part].tolist())
        whole = frozenset(pod.gang.key for pod in compress(victims, self.whole[part].tolist()) if pod.gang)
        return Preemption(
            attempt.cluster.nodes.infos[self.pods.rows[part.start]].name,
            victims,
            by_eviction,
            whole=whole,
            violations=int(np.count_nonzero(self.violating[part] & ~leaving[part])),
            ranks=tuple(ranks[part].tolist()),
            leaving=frozenset(pod.uid for pod in compress(victims, leaving[part].tolist())),
            reclaimed=rule.reclaims_from(victims),
        )


class CandidateSource(PostFilter, ABC):
    """A PostFilter plugin that can list the victims of many nodes at once, for a large gang."""

    @abstractmethod
    def find_candidates(
        self, attempt: Attempt, rule: VictimRule, allowed: PodSet
    ) -> Iterator[tuple[int, Victims]]:
        """Yield the victims of each node of `allowed` at most once, with their tier.

        `post_filter` would choose a node of a higher tier only if there were none of a lower one.
        """


def check_victims(attempt: Attempt, rule: VictimRule, preemption: Preemption) -> Preemption | None:
    """Check victims that were found for a similar pod, or before other victims were chosen.

    Return them with current ranks, or None unless they make the pod fit, the rule allows them, and they
    break no more gangs and budgets than they did.
    """
    cluster, table, by_eviction = attempt.cluster, attempt.cluster.placed(), preemption.by_eviction
    local = [victim for victim in preemption.victims if victim.node_name == preemption.node]
    slots = table.slots_of(victim.uid for victim in local)
    if len(slots) < len(local) or not rule.outranked(table, slots).all():
        return None
    slots = slots[np.lexsort((table.start_times[slots], -rule.ranks(table, slots)))]
    pods = PodSet(table, slots)
    if not attempt.fits(Rows(cluster, pods.rows[:1]).without(pods))[0]:
        return None
    victims = Victims(pods, cluster.get_index(Budgets).breaks(pods, by_eviction=by_eviction))
    if gangs := VictimGangs.among(attempt, rule, pods):
        victims = victims.with_gangs(gangs, cluster, rule, by_eviction=by_eviction)
    victims = victims.within_rule(rule)
    if by_eviction:
        victims = victims.within_budgets(cluster, rule)
    checked = next(victims.split_by_node(attempt, rule, by_eviction=by_eviction), None)
    if checked is None or checked.whole != preemption.whole or checked.violations > preemption.violations:
        return None
    return checked


def completed(attempt: Attempt, rule: VictimRule, preemption: Preemption) -> Preemption | None:
    """For victims that were chosen with no thought of gangs or teams. None if they cannot all go."""
    table = attempt.cluster.placed()
    slots = np.array([table.slot_of(victim.uid) for victim in preemption.victims], np.intp)
    pods = PodSet(table, slots, rows=np.full(len(slots), attempt.cluster.row_of(preemption.node)))
    victims, by_eviction = Victims(pods, np.zeros(len(slots), np.bool_)), preemption.by_eviction
    if gangs := VictimGangs.among(attempt, rule, pods):
        victims = victims.with_gangs(gangs, attempt.cluster, rule, by_eviction=by_eviction)
    if not (victims := victims.within_rule(rule)):
        return None
    return replace(victims.best(attempt, rule, by_eviction=by_eviction), candidates=None)
