"""Evicts pods of lower priority to make room. All candidate nodes are tried at once, as what-if Rows."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Annotated, override

import numpy as np
from msgspec import Meta

from scheduler.cache.arrays import Indices, among
from scheduler.cache.cluster import Cluster
from scheduler.cache.rows import PodSet, Rows
from scheduler.cache.usage import PODS
from scheduler.framework.args import Args
from scheduler.framework.budgets import Budgets
from scheduler.framework.failure import NoRemedy
from scheduler.framework.filtering import Attempt, Diagnosis
from scheduler.framework.interface import WarmUp
from scheduler.framework.preemption import Preemption, get_awaited_victims
from scheduler.framework.quota import NOT_OWED
from scheduler.framework.spec import ArgumentError, Spec
from scheduler.framework.victim_gangs import GANG_STAYS
from scheduler.framework.victim_rule import VictimRule
from scheduler.framework.victims import CandidateSource, Victims
from scheduler.model.changes import Change
from scheduler.model.pod import PodInfo
from scheduler.plugins.core.reprieve import fewest_victims

_NEVER = "not eligible due to preemptionPolicy=Never."
_WAITING = "not eligible due to a terminating pod on the nominated node."
_NOT_HELPFUL = "Preemption is not helpful for scheduling"
_NO_VICTIMS = "No preemption victims found for incoming pod"
_BREAKS_BUDGET = "Preemption would violate a PodDisruptionBudget"
_NOT_SEARCHED = "Too many pods to search for victims in one attempt"
_PODS_PER_SLICE = 1000
# Each gang among the possible victims takes a look-up, so a sample of nodes has about this many members.
_MEMBERS_PER_SAMPLE = 3000
# The table of placed pods keeps only so many columns.
_FEW_RESOURCES = 8
# Each expression of a pod's selectors is tested against each possible victim. A pod with more than a few gets
# this many tests in an attempt, on a random part of the cluster.
_FEW_EXPRESSIONS = 12
_MAX_SELECTOR_TESTS = 100_000


class DefaultPreemptionArgs(Args, frozen=True):
    min_candidate_nodes_percentage: Annotated[int, Meta(ge=0, le=100)] = 10
    min_candidate_nodes_absolute: Annotated[int, Meta(ge=0)] = 100
    # Berth's own. Upstream breaks a budget when it finds no other way.
    never_violate_budgets: bool = False
    # Berth's own too. Upstream never preempts for a device.
    preempt_for_devices: bool = False


class DefaultPreemption(CandidateSource, WarmUp):
    spec = Spec("DefaultPreemption", args=DefaultPreemptionArgs, idle_at=("preEnqueue",))

    def __init__(self, args: DefaultPreemptionArgs) -> None:
        if not args.min_candidate_nodes_percentage and not args.min_candidate_nodes_absolute:
            raise ArgumentError(
                "minCandidateNodesAbsolute", "cannot be 0 when minCandidateNodesPercentage is 0"
            )
        self._args = args
        self.evicts_for_devices = args.preempt_for_devices
        self.keeps_budgets = args.never_violate_budgets

    @override
    def warm_up(self, pod: PodInfo, cluster: Cluster) -> Iterator[None]:
        if not pod.may_preempt:
            return
        while not cluster.fill_placed(_PODS_PER_SLICE):
            yield
        for resource in islice((PODS, *pod.resources.requests), _FEW_RESOURCES):
            if not cluster.placed().has_amounts(resource):
                cluster.placed().amounts(resource)
                if len(cluster.placed()) > _PODS_PER_SLICE:
                    yield
        yield from cluster.get_index(Budgets).warm_up()

    @override
    def post_filter(self, attempt: Attempt, diagnosis: Diagnosis, rule: VictimRule) -> Preemption | NoRemedy:
        pod, cluster = attempt.pod, attempt.cluster
        if not pod.may_preempt:
            # While a node is held for a pod so are its devices, which would tie it to that node for ever.
            return NoRemedy(_NEVER, about_preemption=True, keep_nomination=pod.devices is None)
        node = cluster.nominated_node(pod.uid)
        row = cluster.row_of(node)
        # A victim on a node that went unreachable may never end. The node's taint then makes the pod move on.
        if row >= 0 and diagnosis.resolvable[row]:
            awaited = get_awaited_victims(cluster, node, rule, by_eviction=self._args.never_violate_budgets)
            if cluster.teams is not None and _wait_in_vain(attempt, row, awaited):
                awaited = ()
            if awaited or _awaits_devices(attempt, row):
                return NoRemedy(
                    _WAITING,
                    about_preemption=True,
                    keep_nomination=True,
                    wakes_on=Change.POD_DELETE,
                    awaited=awaited,
                )

        resolvable = int(np.count_nonzero(diagnosis.resolvable))
        reasons = Counter({_NOT_HELPFUL: len(cluster) - resolvable, _NO_VICTIMS: resolvable})
        wakes_on, unfinished = Change.NONE, False
        if resolvable and rule.may_find_any(cluster):
            lower, passed_over = _affordable(attempt, rule.allowed(cluster, diagnosis.resolvable))
            by_eviction = self._args.never_violate_budgets
            for _, pods in _in_order_of_preference(lower, rule, cluster):
                victims, viable, spared = self._search(attempt, rule, pods, resolvable)
                if not victims and spared[NOT_OWED]:
                    parts = rule.few_enough(pods.subset(among(pods.rows, viable)))
                    found = (self._search(attempt, rule, part, resolvable)[0] for part in parts)
                    victims = next(filter(None, found), None)
                if victims:
                    return victims.best(attempt, rule, by_eviction=by_eviction)
            emptied = _emptied(cluster, lower)
            remaining = attempt.diagnose(emptied)
            # A viable node that yielded no victims was spared for the sake of a gang, a team or a budget,
            # or refused by an extender, in which case no eviction was needed there.
            spared[_BREAKS_BUDGET] = len(viable) - spared.total() if by_eviction else 0
            reasons[_NO_VICTIMS] -= len(emptied) - len(viable) + spared.total() + passed_over
            reasons.update({**spared, _NOT_SEARCHED: passed_over})
            reasons.update(remaining.tally())
            wakes_on = remaining.wakes_on | Change.POD_DELETE
            unfinished = passed_over > 0 or remaining.unfinished
            if spared.total() and lower.table.gangs[lower.slots].any():
                wakes_on |= Change.GROUP
            if spared[_BREAKS_BUDGET]:
                # A victim can also be relabelled out of its budget.
                wakes_on |= Change.BUDGET | Change.POD_LABELS
        return NoRemedy(reasons, about_preemption=True, wakes_on=wakes_on, unfinished=unfinished)

    @override
    def find_candidates(
        self, attempt: Attempt, rule: VictimRule, allowed: PodSet
    ) -> Iterator[tuple[int, Victims]]:
        cluster, allowed = attempt.cluster, _affordable(attempt, allowed)[0]
        is_found = np.zeros(len(cluster), np.bool_)

        def search(pods: PodSet) -> tuple[Victims, Counter[str]]:
            pods = pods.subset(~is_found[pods.rows])
            victims, spared = self._find_victims(attempt, rule, pods, _find_viable_rows(attempt, pods))
            is_found[victims.pods.rows] = True
            return victims, spared

        for tier, pods in _in_order_of_preference(allowed, rule, cluster):
            victims, spared = search(pods)
            yield 2 * tier, victims
            if spared[NOT_OWED]:
                for part in rule.few_enough(pods.subset(~is_found[pods.rows])):
                    yield 2 * tier + 1, search(part)[0]

    def _find_victims(
        self, attempt: Attempt, rule: VictimRule, lower: PodSet, rows: Indices
    ) -> tuple[Victims, Counter[str]]:
        """Return the victims on `rows`, and how many rows were spared for a gang or a team, by reason."""
        strict = self._args.never_violate_budgets
        found, for_gangs = fewest_victims(attempt, rule, lower, rows, by_eviction=strict)
        victims = found.within_rule(rule)
        spared = Counter({GANG_STAYS: for_gangs, NOT_OWED: found.count_nodes() - victims.count_nodes()})
        return (victims.within_budgets(attempt.cluster, rule) if strict else victims), spared

    def _search(
        self, attempt: Attempt, rule: VictimRule, lower: PodSet, resolvable: int
    ) -> tuple[Victims | None, Indices, Counter[str]]:
        """From a random node on, until there are enough candidates and one of them breaks no budget.

        It also gives the nodes that would do if emptied, and how many of them were spared, by the reason.
        """
        viable, args = _find_viable_rows(attempt, lower), self._args
        limit = max(
            resolvable * args.min_candidate_nodes_percentage // 100, args.min_candidate_nodes_absolute, 1
        )
        if len(viable) > limit:
            viable = np.roll(viable, attempt.random.randrange(len(viable)))
            if attempt.cluster.teams is not None:
                viable = _by_lowest_rank(viable, lower, rule)
            if attempt.grouping is not None and (in_gang := lower.table.gangs[lower.slots] != 0).any():
                # Nodes that can be cleared with no gang touched may be too few for a sample to find.
                first = np.isin(viable, _find_viable_rows(attempt, lower.subset(~in_gang)))
                first &= first.cumsum() <= limit
                affordable = 1 + _MEMBERS_PER_SAMPLE * len(viable) // int(in_gang.sum())
                viable = np.append(viable[first], viable[~first])
                limit = int(first.sum()) + min(limit, affordable)
        victims, searched, spared = None, 0, Counter[str]()
        while searched < len(viable):
            more, more_spared = self._find_victims(attempt, rule, lower, viable[searched:limit])
            spared.update(more_spared)
            victims = victims + more if victims else more
            if more.any_within_budgets():
                break
            searched, limit = limit, 4 * limit
        return victims, viable, spared


def _in_order_of_preference(
    lower: PodSet, rule: VictimRule, cluster: Cluster
) -> Iterator[tuple[int, PodSet]]:
    """Yield growing subsets of `lower`, each with its tier. The last is all of `lower`."""
    if (leaving := rule.costs_nothing(lower)).any():
        yield 0, lower.subset(leaving)
    # A victim that the API server has refused would be refused again, so it is the last resort.
    evictable = _without(lower, cluster.unevictable)
    yield 1, evictable or lower
    if evictable is not None:
        yield 2, lower


def _find_viable_rows(attempt: Attempt, pods: PodSet) -> Indices:
    """Return the rows of `pods` on which the pod fits once all of `pods` are removed."""
    emptied = _emptied(attempt.cluster, pods)
    return emptied.numbers[attempt.fits(emptied)]


def _by_lowest_rank(nodes: Indices, pods: PodSet, rule: VictimRule) -> Indices:
    """So that a sample of the nodes does not miss the team that has borrowed most."""
    lowest = np.full(int(pods.rows.max()) + 1, np.iinfo(np.int64).max)
    np.minimum.at(lowest, pods.rows, rule.ranks(pods.table, pods.slots))
    ranked: Indices = nodes[np.argsort(lowest[nodes], kind="stable")]
    return ranked


def _emptied(cluster: Cluster, pods: PodSet) -> Rows:
    return Rows(cluster, np.flatnonzero(np.bincount(pods.rows))).without(pods)


def _wait_in_vain(attempt: Attempt, row: int, leaving: tuple[PodInfo, ...]) -> bool:
    """Whether they are no one's victims, and the pod would not fit once they had gone."""
    cluster = attempt.cluster
    if not leaving or any(pod.preempted or pod.uid in cluster.evicting for pod in leaving):
        return False
    table = cluster.placed()
    pods = PodSet(table, table.slots_of(pod.uid for pod in leaving))
    return not attempt.fits(Rows(cluster, np.array([row])).without(pods))[0]


def _awaits_devices(attempt: Attempt, row: int) -> bool:
    """Whether the pod will fit on its nominated node once the claim controller frees its victims' devices."""
    if attempt.pod.devices is None or not attempt.pod.devices.from_victims:
        return False
    nobody = PodSet(attempt.cluster.placed(), np.zeros(0, np.intp))
    rows = Rows(attempt.cluster, np.array([row])).without(nobody)
    return bool(attempt.fits(rows)[0])


def _affordable(attempt: Attempt, lower: PodSet) -> tuple[PodSet, int]:
    """The pods that this attempt can look at, on whole nodes, and how many nodes that leaves out."""
    selectors = [constraint.selector for constraint in attempt.pod.spread]
    selectors += [term.selector for term in attempt.pod.terms if not term.weight]
    tests = len(selectors) + sum(len(selector.requirements) for selector in selectors if selector is not None)
    if tests <= _FEW_EXPRESSIONS or tests * len(lower.slots) <= _MAX_SELECTOR_TESTS:
        return lower, 0
    sizes = np.bincount(lower.rows)
    rows = np.flatnonzero(sizes)
    rows = np.roll(rows, attempt.random.randrange(len(rows)))
    taken = 1 + int(np.searchsorted(sizes[rows].cumsum(), _MAX_SELECTOR_TESTS // tests))
    return lower.subset(among(lower.rows, rows[:taken])), len(rows[taken:])


def _without(pods: PodSet, uids: set[str]) -> PodSet | None:
    """Without the rest of their gangs too. None if that leaves out nothing."""
    if not uids:
        return None
    table = pods.table
    slots = table.slots_of(uids)
    left_out = np.isin(pods.slots, slots) | np.isin(
        table.gangs[pods.slots], np.setdiff1d(table.gangs[slots], 0)
    )
    return pods.subset(~left_out) if left_out.any() else None
