"""What Berth is about to do to claims, from Reserve until the watch shows that it is done.

    promised --(a pod reaches PreBind)--> finalizer --> allocation and reservation --> done
    reserved --(the pod is refused)--> reservation withdrawn, and with the last one the allocation

A claim has one write under way at most, made from its version in the cache. The next follows when the watch
shows another version. So a write with no clear answer needs no case of its own: its devices stay promised
until the claim has moved on, or the write is known to have failed.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

from scheduler.cache.cluster import Cluster
from scheduler.model.async_writes import ConditionalWrite
from scheduler.model.changes import Changes
from scheduler.model.pod import PodInfo
from scheduler.plugins.devices.allocation import Promise
from scheduler.plugins.devices.claims import FINALIZER, Allocation, Claim, Consumer
from scheduler.plugins.devices.kinds import DEVICES
from scheduler.plugins.devices.writes import Writes


@dataclass(slots=True, eq=False)
class _Intent:
    # As it was when the pods chose it.
    claim: Claim
    # The last pod that it was for.
    pod: PodInfo
    # The assumed pods that count on `allocation`, by UID, and those of them that have reached PreBind.
    users: dict[str, PodInfo] = field(default_factory=dict)
    ready: set[str] = field(default_factory=set)
    allocation: Allocation | None = None
    promise: Promise | None = None
    # The pods whose reservations are to go, and whether the allocation is to go if no other is left.
    leaving: set[str] = field(default_factory=set)
    freeing: bool = False
    write: ConditionalWrite | None = None
    # The pods from which that write takes the claim. None if it takes it from all.
    withdraws: frozenset[str] | None = frozenset()


class PendingClaimUpdates:
    def __init__(
        self, cluster: Cluster, changed: Callable[[str], None], conflict: Callable[[Claim, Promise], str]
    ) -> None:
        """`changed` is told the key of each claim concerned. `conflict` says why a promise cannot be kept."""
        # Why each assumed pod cannot have its claims after all.
        self.failures: dict[str, str] = {}
        self._claims = cluster.objects.all(Claim)
        self._changed = changed
        self._conflict = conflict
        self._intents: dict[str, _Intent] = {}
        self._due: dict[str, None] = {}

    @property
    def any_due(self) -> bool:
        return bool(self._due)

    def promised(self, key: str) -> Allocation | None:
        intent = self._intents.get(key)
        return intent.promise.allocation if intent and intent.promise else None

    def users(self, key: str) -> list[str]:
        return list(intent.users) if (intent := self._intents.get(key)) else []

    def is_in_flux(self, key: str, uid: str) -> bool:
        """Whether a write may yet take the claim from the pod, or give it an allocation that nobody wants."""
        intent = self._intents.get(key)
        if intent is None or intent.write is None:
            return False
        is_orphan = intent.promise is not None and not intent.users
        return is_orphan or intent.withdraws is None or uid in intent.withdraws

    def join(self, claim: Claim, pod: PodInfo, promise: Promise | None) -> None:
        """The pod counts on this promise, or with None on what the claim has or is promised already."""
        intent = self._intent(claim, pod)
        if not intent.users:
            intent.claim, intent.promise = claim, promise
            intent.allocation = promise.allocation if promise else claim.allocation
        intent.users[pod.uid] = pod
        intent.leaving.discard(pod.uid)
        self.review(claim.key)

    def proceed(self, key: str, pod: PodInfo) -> None:
        """The pod has reached PreBind, so what it counts on may be written."""
        intent = self._intents[key]
        if pod.uid not in intent.ready:
            intent.ready.add(pod.uid)
            self.review(key)

    def leave(self, key: str, uid: str) -> None:
        if intent := self._intents.get(key):
            intent.users.pop(uid, None)
            intent.ready.discard(uid)
            self.review(key)

    def withdraw(self, claim: Claim, pod: PodInfo, *, even_if_unreserved: bool = False) -> None:
        """Take back the pod's reservation, even one that is still on its way."""
        intent = self._intents.get(claim.key)
        if even_if_unreserved or claim.is_reserved_for(pod.uid) or (intent and intent.write):
            intent = self._intent(claim, pod)
            intent.leaving.add(pod.uid)
            intent.freeing = True
            self.review(claim.key)

    def review(self, key: str) -> None:
        """Bring the intent in line with the claim as the cache has it."""
        if (intent := self._intents.get(key)) is not None:
            claim = self._claims.get(key)
            self._end_write(intent, claim)
            if intent.users and (problem := _describe_conflict(intent, claim)):
                self._fail(intent, problem)
            if (claim and claim.allocation) or not (intent.users or intent.write):
                intent.promise = None
            if intent.write is None:
                reserved = {consumer.uid for consumer in claim.consumers} if claim else set()
                intent.leaving &= reserved
                intent.freeing &= bool(claim and claim.allocation) and reserved <= intent.leaving
                if intent.ready or intent.leaving or intent.freeing:
                    self._due[key] = None
                elif not intent.users:
                    del self._intents[key]
        self._changed(key)

    def writes(self) -> Iterator[ConditionalWrite]:
        """Those that are due. The caller must send them."""
        while self._due:
            key = next(iter(self._due))
            del self._due[key]
            if (intent := self._intents.get(key)) and intent.write is None:
                intent.withdraws = frozenset()
                if write := self._next_write(intent, self._claims.get(key) or intent.claim):
                    intent.write = write
                    yield write

    def _intent(self, claim: Claim, pod: PodInfo) -> _Intent:
        intent = self._intents.get(claim.key)
        if intent is None:
            intent = self._intents[claim.key] = _Intent(claim, pod)
        intent.pod = pod
        return intent

    def _end_write(self, intent: _Intent, claim: Claim | None) -> None:
        if (write := intent.write) is None:
            return
        has_moved = write.resource_version != (claim.resource_version if claim else "")
        # Creating a claim and adding its finalizer give nothing away, so nobody need learn how they ended.
        if has_moved or not (write.subresource or intent.users):
            write.is_moot, intent.write = True, None

    def _next_write(self, intent: _Intent, claim: Claim) -> ConditionalWrite | None:
        joining = [
            Consumer("pods", pod.name, uid)
            for uid, pod in intent.users.items()
            if uid in intent.ready and not claim.is_reserved_for(uid)
        ]
        pod = intent.users[joining[0].uid] if joining else intent.pod
        writes = Writes(claim, pod, partial(self._refused, claim.key))
        if joining and intent.promise is None:
            return writes.reserve(joining)
        if joining and intent.promise:
            if problem := self._conflict(claim, intent.promise):
                self._refused(claim.key, problem)
                return None
            if not claim.uid:
                return writes.create()
            if FINALIZER not in claim.finalizers:
                return writes.protect()
            return writes.allocate(intent.promise.body, joining)
        if intent.freeing and not intent.users:
            intent.withdraws = None
            return writes.deallocate()
        if intent.leaving:
            intent.withdraws = frozenset(intent.leaving)
            return writes.keep_only([each for each in claim.consumers if each.uid not in intent.leaving])
        return None

    def _refused(self, key: str, problem: str) -> Changes:
        intent = self._intents[key]
        if intent.withdraws != frozenset():
            intent.leaving.clear()
            intent.freeing = False
        else:
            self._fail(intent, problem)
        intent.write = None
        self.review(key)
        return DEVICES

    def _fail(self, intent: _Intent, problem: str) -> None:
        self.failures |= dict.fromkeys(intent.users, problem)
        intent.users.clear()
        intent.ready.clear()


def _describe_conflict(intent: _Intent, claim: Claim | None) -> str:
    """Why the pods can no longer count on the claim."""
    chosen = intent.claim
    if claim is None and not chosen.uid:
        return ""
    if claim is None or claim.terminating or chosen.uid not in ("", claim.uid):
        return f"claim {chosen.key} got deleted in the meantime"
    if not chosen.uid:
        if (claim.controller_uid, claim.spec.requests) != (chosen.controller_uid, chosen.spec.requests):
            return f"claim {chosen.key} is not the one that Berth made for the pod"
        intent.claim = claim
    if claim.allocation is None:
        return "" if intent.promise else f"claim {chosen.key} lost its allocation in the meantime"
    assert intent.allocation is not None
    if not claim.allocation.is_same(intent.allocation):
        return f"claim {chosen.key} got allocated elsewhere in the meantime"
    return ""
