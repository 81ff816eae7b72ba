"""Finds the causes of a Pending pod that lie outside of placement, from the cluster's objects only."""

import math
from collections import defaultdict
from functools import cached_property

from scheduler.config.errors import closest, quoted
from scheduler.config.load import DEFAULT_SCHEDULER
from scheduler.explain.causes.codes import CauseCode, PendingCause
from scheduler.manifests.cluster_snapshot import ClusterSnapshot
from scheduler.manifests.manifest import get_nested
from scheduler.manifests.profiles import Profiles
from scheduler.manifests.schedulers import KUBE_SCHEDULER, Scheduler, get_lease_term, list_schedulers
from scheduler.model.kinds import POD
from scheduler.model.pod import DEFERRED_REASON, FENCE_DENIED, PodInfo
from scheduler.model.values import seconds
from scheduler.model.volumes import ClaimUse
from scheduler.plugins.gangs.kinds import GROUP_KINDS
from scheduler.plugins.storage.kinds import STORAGE_CLASS
from scheduler.plugins.storage.objects import NO_PROVISIONER, Claim, StorageClass, Volume
from scheduler.simulation.controllers.storage import find_best_volume

# A name under which a pod has started within this time is served.
_RECENT_SECONDS = 3600
# A scheduler that runs has tried a pod by this age.
_OVERDUE_SECONDS = 30
_MIN_NAME_SIMILARITY = 0.75


class ExternalCauseFinder:
    """The indexes are built on first use, so the snapshot must not change afterwards."""

    def __init__(self, snapshot: ClusterSnapshot, profiles: Profiles) -> None:
        self._snapshot = snapshot
        self._profiles = profiles
        self._intended_names: dict[str, str | None] = {}

    def find_cause(self, pod: PodInfo) -> PendingCause | None:
        if pod.node_name or pod.finished or pod.terminating:
            return None
        # With --profile, a pod that is yet to be created is asked about whatever its schedulerName.
        if self._profiles.is_forced and not self._is_stored(pod):
            return self._find_volume_cause(pod)
        causes = (
            self._find_missing_scheduler,
            self._find_missing_leader,
            self._find_ignored_gang,
            _find_deferral,
            self._find_volume_cause,
        )
        return next(filter(None, (find_cause(pod) for find_cause in causes)), None)

    def find_intended_name(self, name: str) -> str | None:
        """Return the known scheduler name of which `name` may be a misspelling."""
        if name not in self._intended_names:
            self._intended_names[name] = closest(name, self._known_names, _MIN_NAME_SIMILARITY)
        return self._intended_names[name]

    @cached_property
    def _schedulers(self) -> list[Scheduler]:
        return list_schedulers(self._snapshot, self._profiles)

    @cached_property
    def _known_names(self) -> set[str]:
        """The names that a scheduler declares, or has recently acted on."""
        since = (self._snapshot.read_at or -math.inf) - _RECENT_SECONDS
        names = {name for each in self._schedulers for name in each.names}
        for pod in self._snapshot.pods.values():
            if _was_rejected(pod) or (_was_scheduled(pod) and pod.start_time >= since):
                names.add(pod.scheduler_name)
        return names

    @cached_property
    def _last_activity_times(self) -> dict[str, float]:
        """By schedulerName: when a pod last started, or was first found unschedulable."""
        times: dict[str, float] = {}
        for pod in self._snapshot.pods.values():
            at = pod.start_time if _was_scheduled(pod) else self._get_rejection_time(pod)
            if times.get(pod.scheduler_name, -math.inf) < at < math.inf:
                times[pod.scheduler_name] = at
        return times

    @cached_property
    def _has_all_schedulers(self) -> bool:
        """Whether every scheduler that left an object is in the input, with all of its names."""
        snapshot = self._snapshot
        own = {KUBE_SCHEDULER, *(release.source for release in snapshot.releases)}
        has_unknown_schedulers = any(
            each.source not in own and each.state != "noLeader" for each in self._schedulers
        )
        return snapshot.record.has_releases and snapshot.record.has_leases and not has_unknown_schedulers

    def _list_serving_schedulers(self, name: str) -> list[Scheduler]:
        return [each for each in self._schedulers if name in each.names]

    def _is_stored(self, pod: PodInfo) -> bool:
        manifest = self._snapshot.manifests[POD].get(pod.key)
        return manifest is not None and manifest.stored

    def _get_rejection_time(self, pod: PodInfo) -> float:
        manifest = self._snapshot.manifests[POD].get(pod.key) if _was_rejected(pod) else None
        for condition in (manifest and manifest.get_field("status", "conditions")) or ():
            if get_nested(condition, "type") == "PodScheduled":
                return seconds(str(get_nested(condition, "lastTransitionTime")), math.inf)
        return math.inf

    def _is_overdue(self, pod: PodInfo) -> bool:
        if pod.gates or not self._is_stored(pod):
            return False
        created = self._snapshot.manifests[POD][pod.key].get_field("metadata", "creationTimestamp")
        return (self._snapshot.read_at or math.inf) - seconds(str(created), math.inf) > _OVERDUE_SECONDS

    def _find_missing_scheduler(self, pod: PodInfo) -> PendingCause | None:
        name, snapshot = pod.scheduler_name, self._snapshot
        # Files that were written by hand say nothing of schedulers.
        if (
            not (snapshot.releases or snapshot.read_at)
            or self._profiles.is_known(name)
            or name in self._known_names
        ):
            return None
        intended = self.find_intended_name(name)
        if not (intended or self._has_all_schedulers or self._is_overdue(pod)):
            return None
        text = f"Nothing in the cluster shows a scheduler named {quoted(name)}"
        text += ", and none has tried the pod" * self._is_stored(pod)
        if intended:
            return PendingCause(
                CauseCode.NO_SCHEDULER,
                f"{text}; did you mean {intended}?",
                f"set schedulerName to {intended}",
            )
        others = ", ".join(sorted(self._known_names)[:8])
        return PendingCause(
            CauseCode.NO_SCHEDULER,
            f"{text}.",
            f"start that scheduler, or set schedulerName to one of: {others}",
        )

    def _find_missing_leader(self, pod: PodInfo) -> PendingCause | None:
        serving = self._list_serving_schedulers(pod.scheduler_name)
        if not serving or any(each.state != "noLeader" for each in serving):
            return None
        # Whoever has acted since the last Lease ended needs none.
        ends = [term.expires for each in serving if (term := get_lease_term(self._snapshot, each.lease))]
        since = max([*ends, (self._snapshot.read_at or 0) - _RECENT_SECONDS])
        if self._last_activity_times.get(pod.scheduler_name, -math.inf) > since or (
            _was_rejected(pod) and not ends
        ):
            return None
        first = serving[0]
        is_named = first.source != f"Lease {first.lease}"
        who = first.source if is_named else f"scheduler {pod.scheduler_name}"
        return PendingCause(
            CauseCode.NO_LEADER,
            f"Its scheduler{f', {who},' * is_named} has no leader: {first.detail}.",
            f"look at the pods and logs of {who}",
        )

    def _find_ignored_gang(self, pod: PodInfo) -> PendingCause | None:
        gang, name = pod.gang, pod.scheduler_name
        if gang is None:
            return None
        kind = GROUP_KINDS.get(gang.form)
        group = self._snapshot.get_objects(kind.model).get(gang.owner) if kind else None
        minimum = group.min_member if group else gang.size
        if minimum <= max(1, self._bound_member_counts.get(gang.key, 0)):
            return None
        serving = self._list_serving_schedulers(name)
        if self._profiles.is_known(name):
            if not serving or not self._profiles.ignores_gangs(name):
                return None
            who = f"profile {name} lacks Coscheduling"
        elif name == DEFAULT_SCHEDULER and self._is_default_kube_scheduler(serving):
            who = "kube-scheduler as shipped ignores " + ("PodGroups" if kind else "gangs")
        else:
            return None
        gang_schedulers = sorted(
            each
            for release in self._snapshot.releases
            for each in release.scheduler_names
            if self._profiles.is_known(each) and not self._profiles.ignores_gangs(each)
        )
        alternatives = " or ".join(gang_schedulers[:4]) or "a scheduler that places gangs"
        return PendingCause(
            CauseCode.GANG_IGNORED,
            f"It is in {gang.title}, but {who}, and places the members one by one.",
            f"set the gang's schedulerName to {alternatives}",
        )

    def _is_default_kube_scheduler(self, serving: list[Scheduler]) -> bool:
        """A Berth that is known only by its Lease may have taken the default name."""
        if [each.source for each in serving] != [KUBE_SCHEDULER]:
            return False
        is_old_snapshot = self._snapshot.read_at is None and bool(self._snapshot.releases)
        return serving[0].state == "leading" or self._has_all_schedulers or is_old_snapshot

    @cached_property
    def _bound_member_counts(self) -> dict[str, int]:
        counts: dict[str, int] = defaultdict(int)
        for pod in self._snapshot.pods.values():
            if pod.gang and pod.node_name:
                counts[pod.gang.key] += 1
        return counts

    @cached_property
    def _unbound_volumes(self) -> dict[str, list[Volume]]:
        """By StorageClass name."""
        volumes, claims = defaultdict(list), self._snapshot.get_objects(Claim)
        for volume in self._snapshot.get_objects(Volume).values():
            if not ((claim := claims.get(volume.claim_key)) and claim.bound):
                volumes[volume.storage_class].append(volume)
        return volumes

    def _find_volume_cause(self, pod: PodInfo) -> PendingCause | None:
        for use in pod.volumes:
            claim = self._snapshot.get_objects(Claim).get(use.key) if isinstance(use, ClaimUse) else None
            is_open = claim and claim.storage_class and not (claim.volume_name or claim.terminating)
            if claim and is_open and (found := self._find_claim_cause(claim)):
                return found
        return None

    def _find_claim_cause(self, claim: Claim) -> PendingCause | None:
        snapshot, classes = self._snapshot, self._snapshot.get_objects(StorageClass)
        storage_class = classes.get(claim.storage_class)
        if storage_class is None:
            # A volume made by hand needs no StorageClass object.
            if STORAGE_CLASS.resource in snapshot.record.denied or self._has_volume(claim):
                return None
            text = f"Its claim {claim.name} names StorageClass {claim.storage_class}, which does not exist"
            if intended := closest(claim.storage_class, classes, 0.6):
                remedy = f"make the claim again with storageClassName {intended}"
                return PendingCause(CauseCode.PROVISIONING, f"{text}; did you mean {intended}?", remedy)
            others = f", or make the claim again with one of: {', '.join(sorted(classes)[:8])}"
            remedy = f"create StorageClass {claim.storage_class}{others * bool(classes)}"
            return PendingCause(CauseCode.PROVISIONING, f"{text}.", remedy)
        if storage_class.provisioner in NO_PROVISIONER:
            return None
        if storage_class.waits_for_consumer:
            if claim.selected_node not in snapshot.nodes:
                return None
            where = f" on {claim.selected_node}"
        else:
            if claim.key in snapshot.new_claims or self._has_volume(claim):
                return None
            where = ""
        return PendingCause(
            CauseCode.PROVISIONING,
            f"It waits{where} for {storage_class.provisioner} to provision a volume for claim {claim.name}.",
            f"if this lasts, read the Events of claim {claim.key}, and check that its provisioner runs",
        )

    def _has_volume(self, claim: Claim) -> bool:
        return find_best_volume(claim, self._unbound_volumes.get(claim.storage_class, ())) is not None


def _find_deferral(pod: PodInfo) -> PendingCause | None:
    """Only the running scheduler knows which pods are unsettled, so this repeats its condition."""
    if pod.not_scheduled is None or pod.not_scheduled.reason != DEFERRED_REASON:
        return None
    text = pod.not_scheduled.message
    if FENCE_DENIED in text:
        return PendingCause(
            CauseCode.DEFERRED, text, "let Berth get and patch nodes, as the chart does by default"
        )
    return PendingCause(CauseCode.DEFERRED, text, "wait: Berth binds it once those pods are bound or refused")


def _was_rejected(pod: PodInfo) -> bool:
    """A SchedulingGated condition does not count, because the API server sets it."""
    return pod.not_scheduled is not None and pod.not_scheduled.reason != "SchedulingGated"


def _was_scheduled(pod: PodInfo) -> bool:
    """A static pod has a schedulerName too, but no scheduler placed it."""
    return bool(pod.node_name) and not pod.controller.startswith("v1/Node/")
