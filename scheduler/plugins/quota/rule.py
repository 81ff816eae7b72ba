"""Who may be whose victim among teams: priority counts within a namespace, and entitled work reclaims."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, override

import numpy as np

from scheduler.cache.arrays import Floats, Indices, Ints, Mask
from scheduler.cache.cluster import Cluster
from scheduler.cache.pod_table import DAEMON, PodTable
from scheduler.cache.rows import PodSet
from scheduler.framework.quota import SYSTEM_CRITICAL
from scheduler.framework.victim_rule import VictimRule
from scheduler.model.pod import PodInfo
from scheduler.plugins.quota.borrowed_totals import NO_SHARE, BorrowedTotals
from scheduler.plugins.quota.owed import SLACK, most_owed, not_owed, numbered, sum_by
from scheduler.plugins.quota.quota_index import QuotaIndex
from scheduler.plugins.quota.use import Usage

_LOWEST = -(2**31)
_MAX_RESOURCES = 4
# Up to this many pods are looked up one by one. For more, a column is built for the whole table.
_MAX_SINGLE_LOOKUPS = 2048


class _Borrowers(NamedTuple):
    """The teams to reclaim from. The arrays are indexed as those of BorrowedTotals."""

    # NO_SHARE for a namespace that is not one of them.
    shares: Floats
    # By resource, for the resources that any of them borrows.
    borrowed: dict[str, Floats]


@dataclass(frozen=True, kw_only=True)
class TeamRule(VictimRule):
    namespace: str
    # The names of the pod's resources.
    asks_for: Iterable[str]
    cluster: Cluster
    get_totals: Callable[[], BorrowedTotals]
    usage: Usage
    # The UIDs of the pods that only entitled work may evict.
    sheltered: Collection[str]
    is_entitled: Callable[[], bool]

    @cached_property
    def _index(self) -> QuotaIndex:
        return self.get_totals().index

    @cached_property
    def _reclaims(self) -> bool:
        return self.is_entitled()

    @cached_property
    def _leaving(self) -> Collection[str]:
        """A pod in no team treats them as kube-scheduler does."""
        return self.usage.leaving() if self.namespace in self._index.teams else {}

    @cached_property
    def _borrowers(self) -> _Borrowers:
        if not self._reclaims:
            return _Borrowers(np.full(len(self._index.teams) + 1, NO_SHARE), {})
        totals = self.get_totals()
        totals.update(self.chosen)
        shares = totals.shares.copy()
        shares[self._index.team_numbers.get(self.namespace, -1)] = NO_SHARE
        borrowed = ((resource, amounts * (shares >= 0)) for resource, amounts in totals.amounts.items())
        return _Borrowers(shares, {resource: amounts for resource, amounts in borrowed if amounts.any()})

    @cached_property
    def _share_order(self) -> Ints:
        """By team: from 1, for the highest share."""
        return 1 + np.unique(-self._borrowers.shares, return_inverse=True)[1]

    @override
    def outranks(self, pod: PodInfo) -> bool:
        table = self.cluster.placed()
        slot = table.slot_of(pod.uid)
        return slot is not None and bool(self.outranked(table, np.array([slot]))[0])

    @override
    def outranked(self, table: PodTable, slots: Indices | slice) -> Mask:
        allowed = table.priorities[slots] < self.priority
        if self.namespace in self._index.teams:
            allowed &= table.namespaces[slots] == hash(self.namespace)
            if not self._reclaims:
                allowed &= ~self._is_among(self.sheltered, slots) | self._is_leaving(slots)
        else:
            allowed &= self._index.namespaces.numbers(table.namespaces[slots]) < 0
        if self._reclaims:
            # A daemon would come straight back.
            may_go = (table.priorities[slots] < SYSTEM_CRITICAL) & (table.roles[slots] != DAEMON)
            allowed |= may_go & (self._get_teams(slots) >= 0) | self._is_leaving(slots)
        return allowed

    @override
    def may_find_any(self, cluster: Cluster) -> bool:
        if self.namespace not in self._index.teams:
            return super().may_find_any(cluster)
        return self.usage.has_priority_below(self.namespace, self.priority) or (
            self._reclaims and (self.usage.has_leaving_pods() or bool(self._borrowers.borrowed))
        )

    @override
    def _get_candidate_mask(self, table: PodTable, slots: Indices | slice) -> Mask:
        """It may include too many pods: `too_many` decides for gangs' members and for devices."""
        allowed = self.outranked(table, slots)
        if self._borrowers.borrowed:
            teams = self._get_teams(slots)
            may_count = (teams < 0) | (table.gangs[slots] != 0) | self._is_leaving(slots)
            for resource, borrowed in self._borrowers.borrowed.items():
                uses = True if resource in self._index.aliases else table.amounts(resource)[slots] > 0
                may_count |= (borrowed[teams] > 0) & uses
            allowed &= may_count
        return allowed

    @override
    def get_share(self, namespace: str) -> float:
        return float(self._borrowers.shares[self._index.team_numbers.get(namespace, -1)])

    @override
    def get_freeable_amount(self, allowed: PodSet, resource: str) -> float:
        """A team that borrows only `resource` loses less than that amount plus its largest victim."""
        if not self._reclaims:
            # Another member of the gang may be entitled.
            return np.inf
        borrowed, reclaimed = self._borrowers.borrowed, self._reclaimed(allowed)
        if resource not in borrowed or not reclaimed.any():
            return super().get_freeable_amount(allowed, resource)
        pods, size = allowed.subset(reclaimed), len(self._borrowers.shares)
        teams, amounts = self._get_teams(pods.slots), pods.amounts(resource).astype(np.float64)
        gangs = pods.table.gangs[pods.slots]
        # A victim is a whole gang, the pods that share a claim, or one pod.
        largest = np.zeros(size)
        for codes in (np.where(gangs != 0, gangs, pods.slots), self.usage.sharing(pods)):
            items = np.unique(codes, return_inverse=True)[1]
            np.maximum.at(largest, teams, sum_by(items, amounts)[items])
        limits = borrowed[resource] + largest
        for other, other_amounts in borrowed.items():
            if other != resource:
                limits[other_amounts > 0] = np.inf
        from_borrowers = np.minimum(np.bincount(teams, amounts, size), limits).sum()
        return float(from_borrowers) + super().get_freeable_amount(allowed.subset(~reclaimed), resource)

    @override
    def ranks(self, table: PodTable, slots: Indices) -> Ints:
        """Those that are leaving, then the borrowers' by their share, then the pod's own team's."""
        ranks = table.priorities[slots] + (self._share_order[self._get_teams(slots)] << 32)
        return np.where(self._is_leaving(slots), _LOWEST, ranks)

    @override
    def awaits(self, pod: PodInfo, cluster: Cluster, *, by_eviction: bool) -> bool:
        """Any at all, since the pod must also leave room for the nominees that wait for it."""
        return pod.terminating or pod.uid in cluster.evicting

    @override
    def costs_nothing(self, pods: PodSet) -> Mask:
        return self._is_leaving(pods.slots)

    @override
    def too_many(self, victims: PodSet, whole: Mask) -> Mask:
        if not (reclaimed := self._reclaimed(victims)).any():
            return reclaimed
        pods, table = victims.subset(reclaimed), victims.table
        if self._are_all_borrowed(pods):
            return np.zeros(len(reclaimed), np.bool_)
        together = np.where(whole[reclaimed], table.gangs[pods.slots], self.usage.sharing(pods))
        items, examples = numbered(pods.rows, together)
        rows, teams = pods.rows[examples], self._get_teams(pods.slots[examples])
        borrowed = self._borrowers.borrowed
        amounts = [sum_by(items, self._amounts(pods, each)) for each in borrowed]
        left = not_owed(numbered(rows, teams)[0], amounts, [each[teams] for each in borrowed.values()])
        return np.isin(victims.rows, rows[left])

    @override
    def few_enough(self, pods: PodSet) -> Iterator[PodSet]:
        """A gang counts here with all its members, although those above its minimum could go singly."""
        reclaimed, table = self._reclaimed(pods), pods.table
        gangs = table.gangs[pods.slots]
        members = PodSet(table, np.flatnonzero(np.isin(table.gangs, np.setdiff1d(gangs[reclaimed], 0))))
        codes, gang_of = np.unique(table.gangs[members.slots], return_inverse=True)
        sharing = self.usage.sharing(pods)
        for resource, borrowed in self._borrowers.borrowed.items():
            here = self._amounts(pods, resource)
            sizes, in_gang = here.copy(), reclaimed & (gangs != 0)
            gang_sizes = sum_by(gang_of, self._amounts(members, resource))
            sizes[in_gang] = gang_sizes[np.searchsorted(codes, gangs[in_gang])]
            teams = self._get_teams(pods.slots)
            if not len(useful := np.flatnonzero(reclaimed & (sizes > 0) & (borrowed[teams] > 0))):
                continue
            items, examples = numbered(pods.rows[useful], np.where(in_gang, gangs, sharing)[useful])
            firsts, freed = useful[examples], sum_by(items, here[useful])
            size = np.where(in_gang[firsts], sizes[firsts], freed)
            groups = numbered(pods.rows[firsts], teams[firsts])[0]
            # What the pod lacks on a node may be another resource than the one that is borrowed.
            others = [name for name in self.asks_for if name != resource][:_MAX_RESOURCES]
            gains = [freed, *(sum_by(items, pods.amounts(name)[useful].astype(float)) for name in others)]
            orders = [(gain, gain) for gain in gains]
            if in_gang.any():
                orders.append((freed, size))
            for gain, last_by in orders:
                owed = most_owed(groups, size, borrowed[teams[firsts]], gain, last_by)
                chosen = ~reclaimed
                chosen[useful] = owed[items]
                yield pods.subset(chosen)

    @override
    def reclaims_from(self, victims: Iterable[PodInfo]) -> frozenset[str]:
        staying = (victim for victim in victims if victim.uid not in self._leaving)
        return frozenset(name for name in {each.namespace for each in staying} if self.get_share(name) >= 0)

    def _get_teams(self, slots: Indices | slice) -> Indices:
        """Return each pod's index in the arrays of `_borrowers`, or -1 if its team is not one of them."""
        if isinstance(slots, slice) or len(slots) > _MAX_SINGLE_LOOKUPS:
            return self._team_column[slots]
        return self._look_up_teams(slots)

    @cached_property
    def _team_column(self) -> Indices:
        return self._look_up_teams(slice(None))

    def _look_up_teams(self, slots: Indices | slice) -> Indices:
        numbers = self._index.namespaces.numbers(self.cluster.placed().namespaces[slots])
        return np.where(self._borrowers.shares[numbers] >= 0, numbers, -1)

    def _is_leaving(self, slots: Indices | slice) -> Mask:
        if isinstance(slots, slice) or len(slots) > _MAX_SINGLE_LOOKUPS:
            return self._leaving_column[slots]
        return self._is_among(self._leaving, slots)

    @cached_property
    def _leaving_column(self) -> Mask:
        return self._is_among(self._leaving, slice(None))

    def _is_among(self, uids: Collection[str], slots: Indices | slice) -> Mask:
        table = self.cluster.placed()
        if not isinstance(slots, slice) and len(slots) < len(uids):
            return np.array([table.pods[slot].uid in uids for slot in slots.tolist()], np.bool_)
        column = np.zeros(len(table), np.bool_)
        column[table.slots_of(uids)] = True
        return column[slots]

    def _are_all_borrowed(self, pods: PodSet) -> bool:
        """Return whether the pods all use one resource, and no team borrows less of it than they use."""
        teams = self._get_teams(pods.slots)
        for resource, borrowed in self._borrowers.borrowed.items():
            amounts = self._amounts(pods, resource)
            if (amounts > SLACK).all() and (sum_by(teams, amounts)[teams] <= borrowed[teams]).all():
                return True
        return False

    def _amounts(self, pods: PodSet, resource: str) -> Floats:
        return self.usage.amounts(pods, self._index.names(resource))

    def _reclaimed(self, pods: PodSet) -> Mask:
        return (self._get_teams(pods.slots) >= 0) & ~self.costs_nothing(pods)
