"""Explains one pod, bound or Pending, even if a plugin raises or its schedulerName is misspelt."""

import dataclasses
from contextlib import suppress

from msgspec.structs import replace

from scheduler.explain.bound import explain_bound
from scheduler.explain.causes.classifier import PendingClassifier
from scheduler.explain.causes.codes import CauseCode, PendingCause
from scheduler.explain.explanation import Explanation
from scheduler.explain.pending import explain_pending
from scheduler.framework.interface import FilterFailure, PluginError
from scheduler.manifests.cluster_snapshot import ClusterSnapshot
from scheduler.manifests.profiles import Profiles
from scheduler.manifests.quota_notes import note_quota_gaps
from scheduler.manifests.toleration_notes import note_missing_tolerations
from scheduler.model.kinds import POD
from scheduler.model.pod import PodInfo
from scheduler.simulation.controllers.devices import note_missing_objects
from scheduler.simulation.driver import Simulation
from scheduler.simulation.queries.rejections import NodeRejections, RejectionReason


def explain_pod(snapshot: ClusterSnapshot, profiles: Profiles, pod: PodInfo, seed: int) -> Explanation:
    manifest = snapshot.manifests[POD].get(pod.key)
    classifier = PendingClassifier(snapshot, Simulation(snapshot, profiles, seed))
    return _build_explanation(classifier, pod, is_new=not (manifest and manifest.stored))


def explain_existing_pod(classifier: PendingClassifier, pod: PodInfo) -> Explanation:
    """Explain a pod without scheduling others first. The simulation is rolled back, so it can be reused."""
    with classifier.simulation.dry_run():
        return _build_explanation(classifier, pod, is_new=False)


def collect_notes(snapshot: ClusterSnapshot, profiles: Profiles, result: Explanation) -> list[str]:
    """Return the caveats for `result`. The snapshot's shared notes are left unchanged."""
    pod, shared = result.pod, snapshot.notes
    snapshot.notes = own = list(shared)
    try:
        note_missing_tolerations(snapshot, [pod])
        note_missing_objects(snapshot, [pod])
        note_quota_gaps(snapshot, profiles, [result.intended_scheduler or pod.scheduler_name])
    finally:
        snapshot.notes = shared
    return [*result.notes, *profiles.notes, *own]


def _build_explanation(classifier: PendingClassifier, pod: PodInfo, *, is_new: bool) -> Explanation:
    snapshot, simulation = classifier.snapshot, classifier.simulation
    own = simulation.get_profile(pod)
    external_cause = classifier.external.find_cause(pod)
    result = Explanation(pod, len(simulation.cluster), external_cause=external_cause)
    if external_cause and external_cause.code is CauseCode.NO_SCHEDULER:
        _use_intended_profile(classifier, result)
    try:
        if pod.node_name:
            explain_bound(snapshot, simulation, result)
        else:
            explain_pending(classifier, result, is_new=is_new)
    except PluginError as error:
        result.message, result.failed = str(error), True
        result.attempt_cause = None if pod.node_name else PendingCause(CauseCode.ERROR, str(error))
        result.pod_rejections = [RejectionReason(error.plugin, str(error))]
        if isinstance(error, FilterFailure) and not pod.node_name:
            # The filter raised only for some nodes, so the rules can still be shown node by node.
            with suppress(PluginError):
                rejections = NodeRejections(pod, simulation.get_profile(pod), simulation.cluster)
                result.node_rejections, result.node_groups = (
                    rejections.node_rejections,
                    rejections.group_nodes(),
                )
    finally:
        if result.intended_scheduler:
            simulation.set_profile(own)
    if external_cause and not result.external_cause:
        # The node for which its volume is being provisioned is no longer feasible.
        result.notes.append(external_cause.message)
    return result


def _use_intended_profile(classifier: PendingClassifier, result: Explanation) -> None:
    """Evaluate a pod with a misspelt schedulerName under the intended profile.

    The default profile would report a node pool's taint, which the intended profile tolerates.
    """
    simulation, name = classifier.simulation, result.pod.scheduler_name
    if intended := classifier.external.find_intended_name(name):
        profile = simulation.get_profile(replace(result.pod, scheduler_name=intended))
        simulation.set_profile(dataclasses.replace(profile, name=name))
        result.intended_scheduler = intended
        result.intended_profile = replace(simulation.profiles.used[intended], scheduler_name=name)
