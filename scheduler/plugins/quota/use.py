"""What each namespace uses: the requests and claims of its bound, assumed and nominated pods."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import repeat

import numpy as np

from scheduler.cache.arrays import Floats, Ints
from scheduler.cache.cluster import Cluster
from scheduler.cache.rows import PodSet
from scheduler.cache.usage import PODS
from scheduler.framework.interface import Supplier
from scheduler.framework.reservations import ReservationRules, get_reservation_owner
from scheduler.model.devices import QUOTA_SUFFIX
from scheduler.model.pod import PodInfo
from scheduler.model.reservations import ReservationKind
from scheduler.model.values import EMPTY
from scheduler.plugins.quota.quota_index import Amounts

_Claims = Mapping[str, Mapping[str, int]]


@dataclass(slots=True)
class _Use:
    sums: dict[str, float] = field(default_factory=dict)
    # Of its placed pods.
    priorities: dict[int, int] = field(default_factory=dict)
    # The part of `sums` that leaving pods and nominees use, and how many those are.
    transient_sums: dict[str, float] = field(default_factory=dict)
    transient_count: int = 0


@dataclass(slots=True, eq=False)
class _Claim:
    """It counts once, however many pods share it."""

    # One that names it.
    pod: PodInfo
    devices: Mapping[str, int]
    users: int = 0
    # How many of the users are leaving pods or nominees.
    transient_users: int = 0


class Usage:
    """It covers every namespace, so that a new quota needs no pass over all pods."""

    def __init__(self, cluster: Cluster, supplier: Supplier | None) -> None:
        # The namespaces that `take_changed_namespaces` reports.
        self.tracked_namespaces: Container[str] = ()
        self._changed_namespaces: set[str] = set()
        # `_leaving` agrees with this copy of `cluster.evicting`.
        self._evicting: set[str] = set()
        self._leaving: dict[str, PodInfo] = {}
        self._cluster = cluster
        self._supplier = supplier
        self._uses: dict[str, _Use] = {}
        self._claims: dict[str, _Claim] = {}
        # By UID. The first has only the placed pods that have claims.
        self._claims_of: dict[str, list[_Claim]] = {}
        self._nominees: dict[str, PodInfo] = {}
        self._terminating: dict[str, PodInfo] = {}
        self._placeholders: dict[str, Amounts] = {}
        # What the placeholders hold: by namespace, and then by their owner, kind and priority.
        self._held: dict[str, dict[tuple[str, ReservationKind, int], dict[str, float]]] = {}
        for state in cluster.nodes.states:
            for pod in state.pods.values():
                self.count_placed(pod, 1)
        for pod in cluster.all_nominees():
            self.count_nominee(pod, 1)

    def count_placed(self, pod: PodInfo, sign: int) -> None:
        if sign < 0 and pod.uid in self._leaving:
            self._count_leaving(pod, -1)
        self._count(pod, sign, is_placed=True)
        if sign > 0 and (pod.terminating or pod.uid in self._evicting):
            self._count_leaving(pod, 1)
        if sign < 0:
            self._claims_of.pop(pod.uid, None)
        elif keys := self._claimed(pod):
            self._claims_of[pod.uid] = [self._claims[key] for key in keys]
        if pod.terminating:
            _note(self._terminating, pod, sign)

    def count_nominee(self, pod: PodInfo, sign: int) -> None:
        if (placeholder := pod.placeholder) is None:
            if sign < 0:
                self._count_transient(pod, -1)
            self._count(pod, sign, is_placed=False)
            if sign > 0:
                self._count_transient(pod, 1)
            _note(self._nominees, pod, sign)
            return
        if sign > 0:
            self._placeholders[pod.uid] = _total([_requests(pod), *self._claimed(pod).values()])
        amounts = self._placeholders[pod.uid] if sign > 0 else self._placeholders.pop(pod.uid)
        groups, key = (
            self._held.setdefault(pod.namespace, {}),
            (placeholder.owner, placeholder.kind, pod.priority),
        )
        _add(groups.setdefault(key, {}), amounts, sign)
        if not groups[key]:
            del groups[key]
        if not groups:
            del self._held[pod.namespace]

    def claim_changed(self, key: str) -> str:
        """The namespace whose use that changed, if any. The key may be that of any object."""
        claim = self._claims.get(key)
        if claim is None or (devices := self._claimed(claim.pod)[key]) == claim.devices:
            return ""
        sums = self._uses[claim.pod.namespace].sums
        _add(sums, claim.devices, -1)
        _add(sums, devices, 1)
        self._count_transient_part(claim, -1)
        claim.devices = devices
        self._count_transient_part(claim, 1)
        self._mark_changed(claim.pod.namespace)
        return claim.pod.namespace

    def of(self, namespace: str) -> Amounts:
        use = self._uses.get(namespace)
        return use.sums if use else EMPTY

    def leaving_from(self, namespace: str) -> Amounts:
        """What goes with its pods that are leaving. A claim goes only with the last of its users."""
        pods = [pod for pod in self.leaving().values() if pod.namespace == namespace]
        users = Counter(claim for pod in pods for claim in self._claims_of.get(pod.uid, ()))
        return _total([*map(_requests, pods), *(each.devices for each in users if users[each] == each.users)])

    def has_priority_below(self, namespace: str, priority: int) -> bool:
        use = self._uses.get(namespace)
        return use is not None and min(use.priorities, default=priority) < priority

    def has_leaving_pods(self) -> bool:
        cluster = self._cluster
        victims = filter(None, map(cluster.pods.get, cluster.evicting))
        return bool(self._terminating) or any(cluster.row_of(pod.node_name) >= 0 for pod in victims)

    def leaving(self) -> Mapping[str, PodInfo]:
        """Return the placed pods that are terminating or being evicted, by UID, until the next change."""
        self._sync_evicting()
        return self._leaving

    def staying(self, namespaces: Iterable[str]) -> dict[str, dict[str, float]]:
        """Return what each namespace uses without its leaving pods and its nominees."""
        self._sync_evicting()
        sums = {namespace: dict(self.of(namespace)) for namespace in namespaces}
        for namespace, amounts in sums.items():
            if use := self._uses.get(namespace):
                _add(amounts, use.transient_sums, -1)
        return sums

    def take_changed_namespaces(self) -> set[str]:
        """Return the tracked namespaces for which `staying` may have changed since the last call."""
        self._sync_evicting()
        changed, self._changed_namespaces = self._changed_namespaces, set()
        return changed

    def get_exclusive_usage(self, pod: PodInfo) -> Amounts | None:
        """Return what a placed pod adds to `staying`, or None if that depends on other users of a claim."""
        if pod.terminating or pod.uid in self._cluster.evicting:
            return EMPTY
        if not (claims := self._claims_of.get(pod.uid)):
            return _requests(pod)
        if any(claim.users > 1 for claim in claims):
            return None
        return _total([_requests(pod), *(claim.devices for claim in claims)])

    def _sync_evicting(self) -> None:
        cluster = self._cluster
        if self._evicting == cluster.evicting:
            return
        changed = self._evicting ^ cluster.evicting
        self._evicting ^= changed
        for pod in filter(None, map(cluster.pods.get, sorted(changed))):
            if not pod.terminating and cluster.row_of(pod.node_name) >= 0:
                self._count_leaving(pod, 1 if pod.uid in self._evicting else -1)

    def _count_leaving(self, pod: PodInfo, sign: int) -> None:
        _note(self._leaving, pod, sign)
        self._count_transient(pod, sign)

    def _count_transient(self, pod: PodInfo, sign: int) -> None:
        use = self._uses[pod.namespace]
        self._mark_changed(pod.namespace)
        _add(use.transient_sums, _requests(pod), sign)
        for claim in map(self._claims.__getitem__, self._claimed(pod)):
            self._count_transient_part(claim, -1)
            claim.transient_users += sign
            self._count_transient_part(claim, 1)
        use.transient_count += sign
        if not use.transient_count:
            # Fractions of shared claims leave rounding errors.
            use.transient_sums.clear()

    def _count_transient_part(self, claim: _Claim, sign: int) -> None:
        """A claim is split evenly between its users."""
        if claim.transient_users:
            sums = self._uses[claim.pod.namespace].transient_sums
            _add(sums, claim.devices, sign * claim.transient_users / claim.users)

    def _mark_changed(self, namespace: str) -> None:
        if namespace in self.tracked_namespaces:
            self._changed_namespaces.add(namespace)

    def amounts(self, pods: PodSet, names: Sequence[str], *, in_parts: bool = True) -> Floats:
        """What each of some placed pods uses under these names.

        A claim is split evenly between its users. Or, without `in_parts`, it goes to the last of them if all
        are in one row of the set.
        """
        amounts: Floats = np.zeros(len(pods.slots))
        for name in names:
            amounts += pods.amounts(name)
        if not any(name.endswith(QUOTA_SUFFIX) for name in names):
            return amounts
        met, rows = Counter[tuple[int, _Claim]](), pods.rows.tolist()
        for position, claims in self._claims_among(pods):
            for claim in claims:
                devices = sum(map(claim.devices.get, names, repeat(0)))
                if in_parts or claim.users == 1:
                    amounts[position] += devices / claim.users
                else:
                    met[rows[position], claim] += 1
                    amounts[position] += devices * (met[rows[position], claim] == claim.users)
        return amounts

    def sharing(self, pods: PodSet) -> Ints:
        """A code for each placed pod, which it has in common with those that share its claim."""
        codes = pods.slots.astype(np.int64)
        for position, claims in self._claims_among(pods):
            if shared := [id(claim) for claim in claims if claim.users > 1]:
                codes[position] = min(shared)
        return codes

    def _claims_among(self, pods: PodSet) -> Iterator[tuple[int, list[_Claim]]]:
        infos = pods.table.pods
        for position, slot in enumerate(pods.slots.tolist() if self._claims_of else ()):
            if claims := self._claims_of.get(infos[slot].uid):
                yield position, claims

    def get_reserved_usage(self, pod: PodInfo) -> Amounts:
        """The room that is held for the namespace's other work, of the pod's priority or higher."""
        if (groups := self._held.get(pod.namespace)) is None:
            return EMPTY
        own, rules = get_reservation_owner(pod), self._cluster.get_index(ReservationRules)
        exempt_kind = ReservationKind.STARVATION if rules.may_use_starvation_reservation(pod) else None
        return _total(
            amounts
            for (owner, kind, priority), amounts in groups.items()
            if owner != own and kind is not exempt_kind and priority >= pod.priority
        )

    def get_overdue_usage(self, namespace: str) -> Amounts:
        """Return what the namespace's pods that are long past their grace period still request."""
        pods = filter(None, map(self._terminating.get, self._cluster.overdue))
        return _total(_requests(pod) for pod in pods if pod.namespace == namespace)

    def apart_from(self, pods: Sequence[PodInfo]) -> tuple[Amounts, list[Amounts]]:
        """What the namespace would use without these pods, and what each would then add.

        They may be nominated or assumed already, and a claim that they share goes to the first that names it.
        """
        used, cluster = self.of(pods[0].namespace), self._cluster
        copies = [
            each for pod in pods for each in (self._nominees.get(pod.uid), cluster.pods.get(pod.uid)) if each
        ]
        copies = [each for each in copies if not each.node_name or cluster.row_of(each.node_name) >= 0]
        if not copies and not any(pod.devices and pod.devices.claims for pod in pods):
            return used, list(map(_requests, pods))
        own = Counter(key for each in copies for key in self._claimed(each))
        freed = {key for key, users in own.items() if self._claims[key].users == users}
        used = dict(used)
        for amounts in (*map(_requests, copies), *(self._claims[key].devices for key in freed)):
            _add(used, amounts, -1)
        asks, counted = list[Amounts](), set[str]()
        for pod in pods:
            claims = self._claimed(pod)
            new = [key for key in claims if key not in counted and (key in freed or key not in self._claims)]
            counted.update(new)
            asks.append(_total([_requests(pod), *(claims[key] for key in new)]))
        return used, asks

    def _count(self, pod: PodInfo, sign: int, *, is_placed: bool) -> None:
        use = self._uses.get(pod.namespace)
        if use is None:
            use = self._uses[pod.namespace] = _Use()
        _add(use.sums, _requests(pod), sign)
        self._mark_changed(pod.namespace)
        if is_placed:
            use.priorities[pod.priority] = use.priorities.get(pod.priority, 0) + sign
            if not use.priorities[pod.priority]:
                del use.priorities[pod.priority]
        for key, devices in self._claimed(pod).items():
            if key not in self._claims:
                self._claims[key] = _Claim(pod, devices)
                _add(use.sums, devices, 1)
            self._count_transient_part(self._claims[key], -1)
            self._claims[key].users += sign
            self._count_transient_part(self._claims[key], 1)
            if not self._claims[key].users:
                _add(use.sums, self._claims.pop(key).devices, -1)
        if not use.sums:
            del self._uses[pod.namespace]

    def _claimed(self, pod: PodInfo) -> _Claims:
        if pod.devices is None or self._supplier is None:
            return EMPTY
        return self._supplier.claimed(pod, self._cluster)


def _requests(pod: PodInfo) -> Amounts:
    return {**pod.resources.requests, PODS: 1}


def _add(sums: dict[str, float], amounts: Amounts, times: float) -> None:
    for name, amount in amounts.items():
        if total := sums.get(name, 0) + times * amount:
            sums[name] = total
        else:
            sums.pop(name, None)


def _total(parts: Iterable[Amounts]) -> dict[str, float]:
    sums: dict[str, float] = {}
    for amounts in parts:
        _add(sums, amounts, 1)
    return sums


def _note(pods: dict[str, PodInfo], pod: PodInfo, sign: int) -> None:
    if sign > 0:
        pods[pod.uid] = pod
    else:
        del pods[pod.uid]
