"""The index of devices: what there is, what is held or promised, and what could be allocated where."""

from collections import Counter
from collections.abc import Collection, Iterator
from typing import override

from scheduler.cache.cluster import Cluster
from scheduler.cache.cluster_index import ClusterIndex
from scheduler.cache.lru import Lru
from scheduler.model.async_writes import AsyncWrite, Notice
from scheduler.model.kind import Object, Served
from scheduler.model.node import NodeInfo
from scheduler.model.pod import PodInfo
from scheduler.plugins.devices.allocation import Promise
from scheduler.plugins.devices.claim_updates import PendingClaimUpdates
from scheduler.plugins.devices.claims import Claim, Result
from scheduler.plugins.devices.classes import DeviceClass, TaintRule
from scheduler.plugins.devices.feasibility import AllocationFeasibility
from scheduler.plugins.devices.inventory import Inventory
from scheduler.plugins.devices.kinds import CLAIM
from scheduler.plugins.devices.offers import Offers
from scheduler.plugins.devices.requests import Requests
from scheduler.plugins.devices.slices import Slice
from scheduler.plugins.devices.work_budget import WorkBudget

_MAX_PROSPECTS = 128
_CLAIM_EFFORT = 5
_CHECK_EFFORT = 20_000


class DeviceIndex(ClusterIndex):
    def __init__(self, cluster: Cluster) -> None:
        self.inventory = Inventory(cluster)
        self.offers = Offers(cluster, self.inventory)
        self.intents = PendingClaimUpdates(cluster, self._claim_changed, self._conflict)
        # The allocated claims whose pods have all gone. The claim controller is about to free them.
        self.vacated: set[str] = set()
        # It varies where a search of only some nodes begins.
        self.turn = 0
        self._cluster = cluster
        self._claims = cluster.objects.all(Claim)
        self._unread = list(self._claims)
        self._prospects: Lru[tuple[Requests, ...], AllocationFeasibility] = Lru(_MAX_PROSPECTS)
        self._notices: list[Notice] = []

    def catch_up(self, effort: WorkBudget) -> bool:
        """Take in the claims and slices, which can be too much for one step. True once that is done."""
        while self._unread and not effort.is_spent:
            self._claim_changed(self._unread.pop())
            effort.spend(_CLAIM_EFFORT)
        return not self._unread and self.inventory.catch_up(effort)

    def prospects(self, claims: tuple[Requests, ...]) -> AllocationFeasibility:
        """Their classes must exist."""
        try:
            return self._prospects.use(claims)
        except KeyError:
            return self._prospects.keep(claims, AllocationFeasibility(claims, self.inventory, self.offers))

    @override
    def object_changed(self, old: Object | None, new: Object | None) -> None:
        match new or old:
            case Claim(key=key):
                self.intents.review(key)
            case Served() if self.intents.any_due:
                self._cluster.indexes_with_writes[self] = None
            case Slice():
                self.inventory.stale_pools |= {e.pool: None for e in (old, new) if isinstance(e, Slice)}
            case DeviceClass() | TaintRule():
                self.offers.forget()
                self._prospects.clear()
            case NodeInfo():
                assert isinstance(old, NodeInfo | None)
                assert isinstance(new, NodeInfo | None)
                self.inventory.places.node_changed(old, new)

    @override
    def pod_added(self, pod: PodInfo, row: int) -> None:
        if pod.devices is not None:
            for name in (*(ref.claim for ref in pod.devices.claims), pod.devices.extended_claim):
                self._note_vacancy(f"{pod.namespace}/{name}")

    pod_removed = pod_added

    def is_held_only_by(self, key: str, gone: Collection[str]) -> bool:
        """Whether the claim has users, and each is one of these pods or has no node."""
        claim, pods = self._claims.get(key), self._cluster.pods
        users = self.intents.users(key)
        if claim is not None:
            for consumer in claim.consumers:
                if consumer.resource != "pods" or consumer.api_group:
                    return False
                users.append(consumer.uid)
        return bool(users) and all(uid in gone or uid not in pods for uid in users)

    def notify(self, notice: Notice) -> None:
        self._notices.append(notice)
        self._cluster.indexes_with_writes[self] = None

    @override
    def take_writes(self) -> Iterator[AsyncWrite]:
        # News that is still to come may show that a promised device has been taken.
        watch = self._cluster.objects.all(Served).get(CLAIM.key)
        if watch and watch.readable and watch.current:
            yield from self.intents.writes()
        while self._notices:
            yield self._notices.pop()

    def _claim_changed(self, key: str) -> None:
        claim = self._claims.get(key)
        self.inventory.hold(key, (claim.allocation if claim else None) or self.intents.promised(key))
        self._note_vacancy(key)
        if self.intents.any_due:
            self._cluster.indexes_with_writes[self] = None

    def _note_vacancy(self, key: str) -> None:
        if self.inventory.allocation(key) is not None and self.is_held_only_by(key, ()):
            self.vacated.add(key)
        else:
            self.vacated.discard(key)

    def _conflict(self, claim: Claim, promise: Promise) -> str:
        """While a pod waited, another scheduler may have taken its devices, or a driver withdrawn them."""
        self.inventory.catch_up(WorkBudget(_CHECK_EFFORT))
        for result in promise.allocation.results:
            if not self._is_still_there(result):
                return f"device {result.device} of claim {claim.key} stopped being available in the meantime"
        return ""

    def _is_still_there(self, result: Result) -> bool:
        inventory = self.inventory
        if (slot := inventory.slot_of(result.device)) is None:
            return False
        if result.admin:
            return True
        stocked, uses = inventory.stock[slot], inventory.uses(result.device, ())
        if stocked.consumes:
            left = inventory.counters_left(stocked.pool, ())
            if any(left[key] < 0 for key, _ in stocked.consumes):
                return False
        if not result.share:
            return len(uses) == 1
        used = sum((Counter(use.consumed) for use in uses), Counter[str]())
        within = all(used[name] <= capacity.value for name, capacity in stocked.device.capacity.items())
        return within and all(use.share for use in uses)
