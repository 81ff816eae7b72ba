"""Finds a node where a pod's claims have or can get volumes, and binds the claims before the pod."""

from collections.abc import Iterator
from typing import Annotated, NamedTuple, override

import numpy as np
from msgspec import Meta

from scheduler.cache.cluster import Cluster
from scheduler.cache.rows import Rows
from scheduler.framework.args import Args
from scheduler.framework.interface import (
    SKIP,
    Filter,
    NodeLocator,
    PreBind,
    Reject,
    Rejection,
    Reserve,
    Skip,
    Wait,
    WarmUp,
)
from scheduler.framework.spec import Spec
from scheduler.model.changes import Change, Changes
from scheduler.model.limits import UNBOUND_CLAIMS
from scheduler.model.pod import PodInfo
from scheduler.model.quantity import format_amount
from scheduler.model.volumes import ClaimUse
from scheduler.plugins.shared.wording import selector_text
from scheduler.plugins.storage.index import Promise, StorageIndex
from scheduler.plugins.storage.kinds import STORAGE
from scheduler.plugins.storage.objects import Claim, StorageClass, Volume
from scheduler.plugins.storage.progress import Step, is_done, notice_for, write_for
from scheduler.plugins.storage.search import Search, reaches

_VOLUME_MISSING = "node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)"
_UNREACHABLE = "node(s) didn't match PersistentVolume's node affinity"
_NO_VOLUME = "node(s) didn't find available persistent volumes to bind"
_NO_SPACE = "node(s) did not have enough free storage"
_VOLUMES_PER_SLICE = 500


class _ShapePoint(Args, frozen=True):
    utilization: int = 0
    score: int = 0


class VolumeBindingArgs(Args, frozen=True):
    bind_timeout_seconds: Annotated[int, Meta(ge=0)] = 600
    # Accepted and not used: it belongs to StorageCapacityScoring, which is off in 1.34.
    shape: tuple[_ShapePoint, ...] = ()


class _Claims(NamedTuple):
    bound: list[Claim]
    # Those that wait for their first consumer, smallest first.
    delayed: list[Claim]


# The bound claims, and where the others can get volumes.
_State = tuple[list[Claim], Search | None]


class VolumeBinding(Filter[_State], Reserve, PreBind, WarmUp, NodeLocator):
    spec = Spec(
        "VolumeBinding",
        args=VolumeBindingArgs,
        wakes_on=STORAGE | Change.NODE_LABELS | Change.NODE_DELETE,
        idle_at=("preScore", "score"),
    )

    def __init__(self, args: VolumeBindingArgs) -> None:
        self._timeout = args.bind_timeout_seconds
        # By pod UID, from Reserve until the claims are bound or the pod backs out.
        self._steps: dict[str, list[Step]] = {}
        # The UIDs of those pods that have been told what they wait for.
        self._told: set[str] = set()

    @override
    def warm_up(self, pod: PodInfo, cluster: Cluster) -> Iterator[None]:
        if pod.volumes and not isinstance(claims := _claims(pod, cluster), Reject):
            for claim in claims.delayed:
                # News of a node discards the pool, so fetch it for each slice, and bound the slices.
                for _ in range(0, len(cluster.objects.all(Volume)), _VOLUMES_PER_SLICE):
                    if cluster.get_index(StorageIndex).pool(claim.storage_class).fill(_VOLUMES_PER_SLICE):
                        break
                    yield

    @override
    def get_selected_node(self, pod: PodInfo, cluster: Cluster) -> str:
        stored = cluster.objects.all(Claim)
        claims = filter(None, (stored.get(use.key) for use in pod.volumes if isinstance(use, ClaimUse)))
        return next((claim.selected_node for claim in claims if claim.selected_node and not claim.bound), "")

    @override
    def pre_filter(self, pod: PodInfo, cluster: Cluster) -> _State | Skip | Reject:
        if not pod.volumes:
            return SKIP
        claims = _claims(pod, cluster)
        if isinstance(claims, Reject):
            return claims
        if not claims.bound and not claims.delayed:
            return SKIP
        return claims.bound, Search(claims.delayed, cluster) if claims.delayed else None

    @override
    def filter(self, state: _State, rows: Rows) -> Iterator[Rejection]:
        bound, search = state
        unreachable = np.zeros(rows.size, np.bool_)
        for claim in bound:
            volume = rows.cluster.objects.all(Volume).get(claim.volume_name)
            if volume is None:
                yield Rejection(~unreachable, _VOLUME_MISSING, final=False)
                break
            reached = reaches(volume.reach, rows)
            if volume.migration:
                plugin, reach = volume.migration
                reached = np.where(
                    rows.take(rows.cluster.get_index(StorageIndex).migrated(plugin)),
                    reaches(reach, rows),
                    reached,
                )
            unreachable |= ~reached
        yield Rejection(unreachable, _UNREACHABLE, final=False)
        if search is not None:
            yield Rejection(rows.take(search.no_volume), _NO_VOLUME, final=False)
            yield Rejection(rows.take(search.no_space), _NO_SPACE, final=False)

    @override
    def recheck(self, state: _State, rows: Rows) -> list[Rejection]:
        """PreBind checks the claims, against what Reserve chose for them."""
        return []

    @override
    def describe(self, pod: PodInfo, state: _State, message: str, node: Rows) -> str:
        volumes = node.cluster.objects.all(Volume)
        if message == _UNREACHABLE:
            return "; ".join(
                f"the volume of claim {claim.name} needs {' or '.join(map(selector_text, volume.reach))}"
                for claim in state[0]
                if (volume := volumes.get(claim.volume_name))
                and any(each.rows[0] for each in self.filter(([claim], None), node))
            )
        if message == _VOLUME_MISSING:
            lost = (claim for claim in state[0] if claim.volume_name not in volumes)
            return "; ".join(f"volume {c.volume_name} of claim {c.name} does not exist" for c in lost)
        claims = _claims(pod, node.cluster)
        assert not isinstance(claims, Reject)
        search, descriptions = state[1], []
        for claim in claims.delayed:
            why = search.near_miss(claim, int(node.numbers[0])) if search and message == _NO_VOLUME else ""
            size = format_amount("storage", claim.size)
            descriptions.append(
                f"{claim.name} ({size}, class {claim.storage_class})" + f": {why}" * bool(why)
            )
        lack = "too little storage" if message == _NO_SPACE else "no volume"
        return f"has {lack} for claim {', '.join(descriptions)}"

    @override
    def reserve(self, pod: PodInfo, node: str, cluster: Cluster) -> Reject | None:
        if not pod.volumes:
            return None
        claims = _claims(pod, cluster)
        if isinstance(claims, Reject):
            return claims
        if claims.delayed:
            steps = self._steps[pod.uid] = []
            for claim, volume in Search(claims.delayed, cluster).volumes_on(cluster.row_of(node)):
                # Pods that share a claim leave the write to the first of them.
                leads = cluster.get_index(StorageIndex).promise_to(claim) is None
                if leads:
                    cluster.get_index(StorageIndex).promise(
                        claim.key, Promise(pod.uid, claim.uid, node, volume.key if volume else "")
                    )
                steps.append(Step(claim, volume, leads))
        return None

    @override
    def unreserve(self, pod: PodInfo, node: str, cluster: Cluster) -> Changes:
        freed = Change.NONE
        self._told.discard(pod.uid)
        for step in self._steps.pop(pod.uid, ()):
            storage = cluster.get_index(StorageIndex)
            promise = storage.promises.get(step.claim.key)
            if promise is not None and promise.pod_uid == pod.uid:
                storage.release(step.claim.key)
                freed = STORAGE
        return freed

    @override
    def pre_bind(self, pod: PodInfo, node: str, cluster: Cluster) -> Wait | Reject | None:
        steps = self._steps.get(pod.uid)
        if steps is None:
            return None
        unfinished = []
        for step in steps:
            done = is_done(step, node, cluster)
            if isinstance(done, Reject):
                return Reject(f"binding volumes: {done.message}")
            if not done:
                unfinished.append(step)
        if not unfinished:
            # The API objects now say all that the promises did.
            self.unreserve(pod, node, cluster)
            return None
        if pod.uid not in self._told and (notice := notice_for(pod, unfinished, node, cluster)):
            self._told.add(pod.uid)
            cluster.get_index(StorageIndex).notify(notice)
        writes = tuple(write for step in unfinished if (write := write_for(step, node)))
        return Wait(self._timeout, f'binding volumes: PVC "{unfinished[0].claim.name}" is not bound', writes)


def _claims(pod: PodInfo, cluster: Cluster) -> _Claims | Reject:
    claims, immediate = _Claims([], []), False
    for use in pod.volumes:
        if not isinstance(use, ClaimUse):
            continue
        claim = cluster.objects.all(Claim).get(use.key)
        if problem := _problem(use, claim, pod):
            return Reject(problem)
        assert claim is not None
        storage_class = cluster.objects.all(StorageClass).get(claim.storage_class)
        if claim.bound:
            claims.bound.append(claim)
        elif storage_class and storage_class.waits_for_consumer and not claim.volume_name:
            claims.delayed.append(claim)
        else:
            immediate = True
    if problem := UNBOUND_CLAIMS.problem(len(claims.delayed)):
        return Reject(problem)
    claims.delayed.sort(key=lambda claim: claim.size)
    return Reject("pod has unbound immediate PersistentVolumeClaims") if immediate else claims


def _problem(use: ClaimUse, claim: Claim | None, pod: PodInfo) -> str:
    named = f'persistentvolumeclaim "{use.name}"'
    if claim is None:
        return (
            f"waiting for ephemeral volume controller to create the {named}"
            if use.ephemeral
            else f"{named} not found"
        )
    if claim.lost:
        return f'{named} bound to non-existent persistentvolume "{claim.volume_name}"'
    if claim.terminating:
        return f"{named} is being deleted"
    if use.ephemeral and claim.controller_uid != pod.uid:
        return f"PVC {claim.key} was not created for pod {pod.key} (pod is not owner)"
    return ""
