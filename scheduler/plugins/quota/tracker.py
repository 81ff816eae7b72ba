"""Teams by ElasticQuota: it sets what each namespace uses against its min and max."""

from collections.abc import Collection, Iterable
from functools import partial
from typing import NamedTuple, override

import numpy as np

from scheduler.cache.arrays import Mask
from scheduler.cache.cluster import Cluster
from scheduler.cache.lru import Lru
from scheduler.cache.pod_table import REPLACEMENT_PLACEHOLDER, STARVATION_PLACEHOLDER
from scheduler.cache.rows import PodSet
from scheduler.framework.interface import Supplier
from scheduler.framework.quota import SYSTEM_CRITICAL, FairShareKey, QuotaRequest, QuotaViolation, Teams, Tier
from scheduler.framework.victim_rule import VictimRule
from scheduler.model.changes import Change, Changes
from scheduler.model.kind import Object, Served
from scheduler.model.node import NodeInfo
from scheduler.model.pod import PodInfo
from scheduler.model.values import EMPTY
from scheduler.plugins.quota.borrowed_totals import BorrowedTotals
from scheduler.plugins.quota.kinds import ELASTIC_QUOTA
from scheduler.plugins.quota.objects import Quota
from scheduler.plugins.quota.owed import SLACK
from scheduler.plugins.quota.quota_index import Amounts, QuotaIndex, Team
from scheduler.plugins.quota.rule import TeamRule
from scheduler.plugins.quota.use import Usage
from scheduler.plugins.shared.wording import amounts, resource_name

_MAX_GANGS = 4096
_MAX_SHELTERED = 4096
_UNREADABLE = QuotaViolation(
    f"Berth cannot list and watch {ELASTIC_QUOTA.resource}, so it knows no team's max", is_error=True
)


class Excess(NamedTuple):
    """By how much a unit would take its team over its max in one resource."""

    resource: str
    amount: float
    # How much of that goes away with the team's pods that are leaving.
    leaving: float
    message: str


class QuotaTracker(Teams):
    def __init__(self, cluster: Cluster) -> None:
        self.usage = Usage(cluster, None)
        self._cluster = cluster
        self._profiles = frozenset[str]()
        self._supplier: Supplier | None = None
        self._book = QuotaIndex(cluster, None)
        self._borrowed_totals: BorrowedTotals | None = None
        self._quotas_changed = False
        self._others_changed = True
        self._only_nodes_changed = False
        # The UIDs of the nominees that Berth cannot bind, and so holds no room for beyond their priority.
        self._not_ours: set[str] = set()
        self._changed: set[str] = set()
        # The keys of the gangs that were entitled when they were last judged.
        self._entitled: Lru[str, None] = Lru(_MAX_GANGS)
        self._sheltered: Lru[str, None] = Lru(_MAX_SHELTERED)

    @property
    def book(self) -> QuotaIndex:
        book = self._book
        may_be_outdated = self._others_changed and not self._only_nodes_changed
        if self._quotas_changed or (may_be_outdated and book.is_outdated()):
            self._book = QuotaIndex(self._cluster, self._supplier)
            self._changed.update(book.teams, self._book.teams)
            self._quotas_changed = False
            self._others_changed = True
            book = self._book
        if self._others_changed:
            before = book.totals
            self._others_changed = not book.count_totals()
            if book.totals != before:
                self._changed.update(book.teams)
        return book

    @override
    def serve(self, profiles: frozenset[str], supplier: Supplier | None) -> None:
        self._profiles = profiles
        self._not_ours = {pod.uid for pod in self._cluster.all_nominees() if not self._may_bind(pod)}
        if supplier is not None and self._supplier is None:
            self._supplier = supplier
            self._quotas_changed = True
            self.usage = Usage(self._cluster, supplier)

    @override
    def object_changed(self, old: Object | None, new: Object | None) -> None:
        obj = new or old
        assert obj is not None
        self._quotas_changed |= isinstance(obj, Quota)
        self._only_nodes_changed = isinstance(obj, NodeInfo) and (
            self._only_nodes_changed or not self._others_changed
        )
        self._others_changed = True
        self._note_change(self.usage.claim_changed(obj.key))

    @override
    def pod_added(self, pod: PodInfo, row: int) -> None:
        self.usage.count_placed(pod, 1)
        self._note_change(pod.namespace)

    @override
    def pod_removed(self, pod: PodInfo, row: int) -> None:
        self.usage.count_placed(pod, -1)
        self._note_change(pod.namespace)

    @override
    def nominee_added(self, pod: PodInfo) -> None:
        self.usage.count_nominee(pod, 1)
        if not self._may_bind(pod):
            self._not_ours.add(pod.uid)
        self._note_change(pod.namespace)

    @override
    def nominee_removed(self, pod: PodInfo) -> None:
        self.usage.count_nominee(pod, -1)
        self._not_ours.discard(pod.uid)
        self._note_change(pod.namespace)

    @override
    def take_changed(self) -> Collection[str]:
        _ = self.book
        changed, self._changed = self._changed, set()
        return changed

    @override
    def is_team(self, namespace: str) -> bool:
        return namespace in self.book.teams

    @override
    def turn(self, ask: QuotaRequest) -> FairShareKey:
        pod = ask.pods[0]
        team = self._team_of(pod)
        is_entitled = team is not None and len(ask.pods) >= ask.needed and self._within_min(ask, team) is True
        if pod.gang is not None:
            self._entitled.pop(pod.gang.key, None)
            if is_entitled:
                self._entitled.keep(pod.gang.key, None)
        return self._turn(pod, is_entitled)

    @override
    def cap(self, ask: QuotaRequest) -> QuotaViolation | None:
        served = self._cluster.objects.all(Served).get(ELASTIC_QUOTA.key)
        if served is not None and not served.readable:
            return _UNREADABLE
        if len(ask.pods) < ask.needed or not (excesses := self.excesses(ask)):
            return None
        priority = max(pod.priority for pod in ask.pods)
        return QuotaViolation(
            excesses[0].message,
            is_passing=all(each.leaving >= each.amount for each in excesses),
            has_lower=self.usage.has_priority_below(ask.pods[0].namespace, priority),
        )

    def excesses(self, ask: QuotaRequest) -> list[Excess]:
        """For a gang that has members to spare, those of its smallest."""
        pod, book, usage = ask.pods[0], self.book, self.usage
        if (team := book.teams.get(pod.namespace)) is None or not team.quota.max:
            return []
        (used, asks), held, found = usage.apart_from(ask.pods), usage.get_reserved_usage(pod), []
        overdue_usage = usage.get_overdue_usage(pod.namespace) if self._cluster.overdue else EMPTY
        for resource, most in team.quota.max.items():
            wants = sum(self._sizes(asks, resource)[: ask.needed])
            # A pod on an unreachable node stays Terminating, and must not use up its team's max for ever.
            overdue = book.read(overdue_usage, resource)
            uses, holds = book.read(used, resource) - overdue, book.read(held, resource)
            if wants and (amount := uses + holds + wants - most) > 0:
                leaving = book.read(usage.leaving_from(pod.namespace), resource) - overdue
                message = _over_max(team.quota, ask, resource, wants, uses, holds)
                found.append(Excess(resource, amount, leaving, message))
        return found

    @override
    def rule(self, pod: PodInfo, spared: str) -> VictimRule:
        if pod.priority >= SYSTEM_CRITICAL or not self.book.teams:
            return VictimRule(pod.priority, spared)
        return TeamRule(
            pod.priority,
            spared,
            namespace=pod.namespace,
            asks_for=pod.requests,
            cluster=self._cluster,
            get_totals=self._get_borrowed_totals,
            usage=self.usage,
            sheltered=self._sheltered,
            is_entitled=partial(self._is_entitled, pod),
        )

    def _get_borrowed_totals(self) -> BorrowedTotals:
        totals, index = self._borrowed_totals, self.book
        if totals is None or totals.index is not index or totals.usage is not self.usage:
            totals = self._borrowed_totals = BorrowedTotals(index, self.usage)
        return totals

    @override
    def get_exclusive_usage(self, pod: PodInfo) -> Amounts | None:
        return self.usage.get_exclusive_usage(pod)

    @override
    def owes(self, ask: QuotaRequest, victims: Iterable[PodInfo], whole: Collection[str]) -> bool:
        if self.turn(ask).tier is not Tier.ENTITLED:
            return False
        table, rule = self._cluster.placed(), self.rule(max(ask.pods, key=lambda pod: pod.priority), "")
        slots = table.slots_of(each.uid for each in victims)
        together = PodSet(table, slots, rows=np.zeros(len(slots), np.intp))
        in_whole = np.isin(table.gangs[slots], [hash(key) for key in whole])
        return bool(rule.outranked(table, slots).all() and not rule.too_many(together, in_whole).any())

    @override
    def reclaimed(self, pods: Iterable[PodInfo], namespaces: Collection[str]) -> None:
        """A team that is left below its min will reclaim from any borrower that takes these pods' place.

        Their replacements would then reclaim again, and so on for ever. So no borrower may evict them.
        """
        book = self.book
        for name, staying in self.usage.staying(book.teams.keys() & namespaces).items():
            team = book.teams[name]
            borrowed = book.borrowed(team, self.usage.of(name))
            if any(book.read(staying, each) < team.min[each] - SLACK for each in borrowed):
                for pod in pods:
                    self._sheltered.keep(pod.uid, None)
                return

    @override
    def blocking_nominees(self, pod: PodInfo, by_priority: Mask) -> Mask:
        """Whoever has evicted keeps the room. Otherwise a victim's replacement could take it, for ever."""
        book, table = self.book, self._cluster.nominees
        if pod.priority >= SYSTEM_CRITICAL or not book.teams:
            return by_priority
        in_team = pod.namespace in book.teams
        firm = (book.namespaces.numbers(table.namespaces) >= 0) | in_team
        firm &= (table.roles < REPLACEMENT_PLACEHOLDER) | (table.namespaces != hash(pod.namespace))
        firm[table.slots_of(self._not_ours)] = False
        saved: Mask = firm & (table.roles == STARVATION_PLACEHOLDER)
        if saved.any():
            holder = table.pods[int(saved.argmax())]
            theirs, ours = self._turn_of(holder), self._turn_of(pod)
            if theirs.tier is Tier.OTHER:
                # Otherwise a team with a backlog of old gangs would get all room, whatever its share.
                if ours < theirs:
                    return (by_priority | firm) & ~saved
                if not (in_team and holder.namespace in book.teams):
                    firm &= ~saved
        return by_priority | firm

    @override
    def wakes_on(self, pod: PodInfo) -> Changes:
        if pod.namespace not in self.book.teams:
            return Change.QUOTA
        devices = self._supplier.spec.wakes_on if self._supplier and self.book.aliases else Change.NONE
        # A pod that is resized upwards comes as POD_LABELS.
        return Change.QUOTA | Change.POD_ADD | Change.POD_DELETE | Change.POD_LABELS | devices

    def _note_change(self, namespace: str) -> None:
        if namespace in self._book.teams:
            self._changed.add(namespace)

    def _may_bind(self, pod: PodInfo) -> bool:
        return not pod.gates and pod.scheduler_name in self._profiles

    def _team_of(self, pod: PodInfo) -> Team | None:
        return self.book.teams.get(pod.namespace) if pod.scheduler_name in self._profiles else None

    def _turn(self, pod: PodInfo, is_entitled: bool) -> FairShareKey:
        if pod.priority >= SYSTEM_CRITICAL:
            return FairShareKey(Tier.CRITICAL)
        book, team = self.book, self._team_of(pod)
        share = book.share(team, book.borrowed(team, self.usage.of(pod.namespace))) if team else 0
        return FairShareKey(Tier.ENTITLED if is_entitled else Tier.OTHER, share)

    def _turn_of(self, pod: PodInfo) -> FairShareKey:
        return self._turn(pod, self._is_entitled(pod))

    def _is_entitled(self, pod: PodInfo) -> bool:
        """A gang's member is if its gang was, for as long as the members still fit within the min."""
        if (team := self._team_of(pod)) is None:
            return False
        if pod.gang is None:
            return self._within_min(QuotaRequest((pod,)), team) is True
        return pod.gang.key in self._entitled and self._within_min(QuotaRequest((pod,)), team) is not False

    def _within_min(self, ask: QuotaRequest, team: Team) -> bool | None:
        """None if it asks for nothing that is counted. A gang with members to spare goes by its largest."""
        (used, asks), within = self.usage.apart_from(ask.pods), None
        for resource, least in team.min.items():
            if wants := sum(self._sizes(asks, resource)[-ask.needed :]):
                if self._book.read(used, resource) + wants > least:
                    return False
                within = True
        return within

    def _sizes(self, asks: list[Amounts], resource: str) -> list[float]:
        return sorted([self._book.read(each, resource) for each in asks])


def _over_max(quota: Quota, ask: QuotaRequest, resource: str, *numbers: float) -> str:
    most, wants, uses, holds = amounts(resource, quota.max[resource], *map(int, numbers))
    needs = f"the pod needs {wants}" if ask.needed == 1 else f"{ask.needed} members need {wants}"
    held = f", {holds} held for its other work" if numbers[2] else ""
    limit = f"ElasticQuota {quota.key} has a max of {most} {resource_name(resource)}"
    return f"{limit}: {uses} in use{held}, and {needs}"
