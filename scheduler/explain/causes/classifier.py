"""The one classifier of why a pod is Pending, for `explain`, `status` and the web page.

The first cause that applies wins:

1. `find_external_cause`: a scheduler, a leader or a volume is missing.
2. `find_gate`: the pod is kept out of the queue.
3. `_find_preemption`: it waits for its nominated node.
4. `_find_gang_cause`: its gang cannot be attempted.
5. `_classify_failure` or `_classify_fit`: the result of a scheduling attempt.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from random import Random

from scheduler.explain.causes.codes import CauseCode, PendingCause
from scheduler.explain.causes.external import ExternalCauseFinder
from scheduler.framework.failure import SchedulingFailure, listed
from scheduler.framework.interface import AttemptError, Gang, Lack, Reject
from scheduler.manifests.cluster_snapshot import ClusterSnapshot
from scheduler.model.kinds import POD
from scheduler.model.pod import PodInfo
from scheduler.plugins.devices.verdicts import CANNOT_ALLOCATE
from scheduler.simulation.driver import Simulation
from scheduler.simulation.queries.gangs import get_gang_to_place

_MAX_REASONS = 3
# A diagnosis breaks no ties, so this generator is never advanced.
_UNUSED_RNG = Random(0)

type _Classified = tuple[PodInfo, PendingCause]
# By the key of equivalent pods: why they fit no node, or None if they fit.
type _FailureCache = dict[Hashable, PendingCause | None]


class PendingClassifier:
    """Classifies pods against the current state of `simulation`, and leaves that state unchanged."""

    def __init__(self, snapshot: ClusterSnapshot, simulation: Simulation) -> None:
        self.snapshot = snapshot
        self.simulation = simulation
        self.external = ExternalCauseFinder(snapshot, simulation.profiles)

    def classify_pods(self, pods: Iterable[PodInfo]) -> Iterator[_Classified]:
        """Yield each pod with its cause. Equivalent pods share one cycle, and a gang has one attempt."""
        cache: _FailureCache = {}
        gangs: dict[tuple[str, str], list[PodInfo]] = {}
        blocked_members: dict[str, list[_Classified]] = {}
        for pod in pods:
            if cause := self._find_blocker(pod, cache):
                if pod.gang is not None:
                    blocked_members.setdefault(pod.gang.key, []).append((pod, cause))
                yield pod, cause
            elif pod.gang is not None and self.simulation.get_profile(pod).grouping is not None:
                gangs.setdefault((pod.gang.key, pod.scheduler_name), []).append(pod)
            else:
                yield pod, self._attempt_pod(pod, cache)
        for (gang_key, _), members in gangs.items():
            cause = _catch_error(partial(self._attempt_gang, members, blocked_members.get(gang_key, [])))
            yield from ((pod, cause or self._attempt_pod(pod, cache)) for pod in members)

    def classify_attempt(self, members: Sequence[PodInfo], failure: SchedulingFailure | None) -> PendingCause:
        """Classify the caller's own attempt to place `members[0]`, which is taken to have no blocker.

        `members` are the pods that were attempted together. `failure` is None if the pod was placed.
        """
        pod, *others = members
        if failure is None:
            return _classify_fit(pod)
        grouping = self.simulation.get_profile(pod).grouping if pod.gang else None
        if (gang := get_gang_to_place(pod, grouping, self.simulation.cluster)) is not None:
            cache: _FailureCache = {}
            blocked = [(other, cause) for other in others if (cause := self._find_blocker(other, cache))]
            if cause := _find_gang_cause(gang, len(members) - len(blocked), blocked):
                return cause
        return _catch_error(partial(self._classify_failure, pod, failure))

    def find_external_cause(self, pod: PodInfo) -> PendingCause | None:
        """Return the cause outside of placement, unless it is a volume for a node that rejects the pod."""
        cause = self.external.find_cause(pod)
        if cause and cause.code is CauseCode.PROVISIONING and self._is_rejected_by_every_node(pod):
            return None
        return cause

    def find_gate(self, pod: PodInfo) -> PendingCause | None:
        """Return what keeps `pod` out of the queue: a PreEnqueue plugin, or a claim that is not created."""
        if gate := self.simulation.find_gate(pod):
            return PendingCause(CauseCode.GATED, gate.message, plugins=(gate.plugin,))
        manifest = self.snapshot.manifests[POD].get(pod.key) if pod.devices else None
        if pod.devices and manifest and manifest.stored:
            for reference in pod.devices.claims:
                # The claim exists only in the simulation.
                if f"{pod.namespace}/{reference.claim}" in self.snapshot.made_claims:
                    return PendingCause(
                        CauseCode.GATED,
                        "waiting for the claim controller to make its claim "
                        f'"{reference.name}" from {reference.template}',
                    )
        return None

    def _find_blocker(self, pod: PodInfo, cache: _FailureCache) -> PendingCause | None:
        """Return the cause that applies to `pod` itself, before any attempt with its gang."""
        return self.find_external_cause(pod) or self.find_gate(pod) or self._find_preemption(pod, cache)

    def _find_preemption(self, pod: PodInfo, cache: _FailureCache) -> PendingCause | None:
        cluster, node = self.simulation.cluster, pod.nominated_node
        if cluster.node(node) and (
            any(other.terminating for other in cluster.pods_on(node))
            or self._attempt_pod(pod, cache).code is CauseCode.FITS
        ):
            return PendingCause(CauseCode.PREEMPTING, f"room is being made for it on {node}")
        return None

    def _is_rejected_by_every_node(self, pod: PodInfo) -> bool:
        """False if PreFilter rejects `pod` before any node is evaluated, as for an unbound claim."""
        with suppress(AttemptError):
            failure = self.simulation.run_cycle(pod).failure
            return failure is not None and not isinstance(failure.reasons, str)
        return False

    def _attempt_pod(self, pod: PodInfo, cache: _FailureCache) -> PendingCause:
        is_unique = self.simulation.get_profile(pod).reads_names or pod.nominated_node
        key = pod.uid if is_unique else (pod.scheduler_name, pod.needs)
        if key not in cache:
            cache[key] = _catch_error(partial(self._run_cycle, pod))
        return cache[key] or _classify_fit(pod)

    def _run_cycle(self, pod: PodInfo) -> PendingCause | None:
        """Return None if `pod` fits."""
        failure = self.simulation.run_cycle(pod).failure
        return None if failure is None else self._classify_failure(pod, failure)

    def _attempt_gang(self, members: list[PodInfo], blocked: Sequence[_Classified]) -> PendingCause | None:
        """Return None if `members` are scheduled one by one."""
        grouping = self.simulation.get_profile(members[0]).grouping
        gang = get_gang_to_place(members[0], grouping, self.simulation.cluster)
        if gang is None:
            return None
        if cause := _find_gang_cause(gang, len(members), blocked):
            return cause
        gang = gang.gang if isinstance(gang, Lack) else gang
        assert isinstance(gang, Gang)
        outcome = self.simulation.dry_run_without_preemption(members)
        if len(outcome.nodes) >= gang.needed:
            return _classify_fit(members[0])
        return self._classify_failure(members[0], outcome.get_failure(outcome.pending[0]))

    def _classify_failure(self, pod: PodInfo, failure: SchedulingFailure) -> PendingCause:
        reasons, sharing = failure.reasons, self.simulation.get_profile(pod).sharing
        if failure.error:
            return PendingCause(CauseCode.ERROR, failure.message)
        if sharing is not None and sharing.name in failure.plugins:
            # The quota filter rejects every node with the same message.
            message = reasons if isinstance(reasons, str) else max(reasons, key=reasons.__getitem__)
            return PendingCause(CauseCode.OVER_QUOTA, message, remedy=None)
        message = reasons if isinstance(reasons, str) else listed(_select_top_reasons(reasons))
        lacks_capacity = failure.members_fit or self._is_blocked_by_other_pods(pod)
        return PendingCause(
            CauseCode.NO_CAPACITY if lacks_capacity else CauseCode.NO_FEASIBLE_NODE,
            f"{failure.gang}: {message}" if failure.gang else message,
            remedy=None,
            plugins=failure.plugins,
        )

    def _is_blocked_by_other_pods(self, pod: PodInfo) -> bool:
        """Whether some node may become feasible when other pods end."""
        attempt = self.simulation.get_profile(pod).attempt(pod, self.simulation.cluster, _UNUSED_RNG)
        diagnosis = attempt.diagnose()
        # A lack of devices is not resolvable by preemption, but a pod that ends frees its devices.
        return bool(diagnosis.resolvable.any()) or CANNOT_ALLOCATE in diagnosis.tally()


def _find_gang_cause(
    gang: Gang | Reject, ready_count: int, blocked: Sequence[_Classified]
) -> PendingCause | None:
    """Return why `gang` cannot be attempted, with `ready_count` Pending members besides `blocked`."""
    if isinstance(gang, Lack):
        gang = gang.gang
    elif isinstance(gang, Reject):
        return PendingCause(CauseCode.GANG_INCOMPLETE, gang.message)
    if ready_count >= gang.needed:
        return None
    if ready_count + len(blocked) >= gang.needed:
        member, cause = blocked[0]
        message = f"{gang.title} waits for its member {member.name}: {cause.message}"
    else:
        existing_count = gang.size - gang.needed + ready_count + len(blocked)
        message = f"{gang.title}: {existing_count} of {gang.size} members exist"
    return PendingCause(CauseCode.GANG_INCOMPLETE, message)


def _classify_fit(pod: PodInfo) -> PendingCause:
    if pod.not_scheduled is None:
        return PendingCause(CauseCode.FITS, "it would fit, and has not been tried yet")
    message = f"it would fit now; its scheduler last said: {pod.not_scheduled.message}"
    return PendingCause(CauseCode.FITS, message, was_attempted=True)


def _catch_error[T](classify: Callable[[], T]) -> T | PendingCause:
    """Convert an AttemptError to a cause, so that a plugin's failure on one pod does not hide the others."""
    try:
        return classify()
    except AttemptError as error:
        return PendingCause(CauseCode.ERROR, str(error))


def _select_top_reasons(reasons: Mapping[str, int]) -> dict[str, int]:
    """Insufficient resources rank first, because the most frequent reasons may come from other pools."""
    ranked = sorted(reasons, key=lambda reason: (not reason.startswith("Insufficient"), -reasons[reason]))
    return {reason: reasons[reason] for reason in ranked[:_MAX_REASONS]}
