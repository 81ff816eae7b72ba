"""Simulates the controllers that create the pods of workloads."""

from collections import Counter
from collections.abc import Iterable
from itertools import islice

from msgspec.structs import replace

from scheduler.config.errors import ConfigError
from scheduler.manifests.budgets import compute_budget_statuses
from scheduler.manifests.cluster_snapshot import MAX_PODS, ClusterSnapshot, get_owning_deployment
from scheduler.manifests.defaulting.rollout import get_revision_key
from scheduler.manifests.defaulting.workloads import Replica, Workload
from scheduler.manifests.kinds import DAEMON_SET, JOB
from scheduler.manifests.manifest import Manifest
from scheduler.model.kind import Resource
from scheduler.model.kinds import POD, REPLICA_SET
from scheduler.model.owners import owner_of, pinned_node
from scheduler.model.pod import PodInfo
from scheduler.simulation.controllers import devices, gangs


def expand_workloads(snapshot: ClusterSnapshot, only: Resource | None = None) -> None:
    """Create the pods of every workload, or of the kind `only`. Pods end up in input order."""
    if manifests := [manifest for manifest in snapshot.list_workloads() if only in (None, manifest.kind)]:
        _check_pod_limit(snapshot, manifests)
        _make_all_pods(snapshot, manifests)
    compute_budget_statuses(snapshot)
    devices.reconcile_claims(snapshot)
    gangs.assign_creation_times(snapshot)
    gangs.note_input_problems(snapshot)
    _note_missing_nodes(snapshot)


def _check_pod_limit(snapshot: ClusterSnapshot, manifests: list[Manifest]) -> None:
    total = len(snapshot.pods)
    for manifest in manifests:
        with snapshot.open_workload(manifest) as workload:
            total += len(snapshot.nodes) if manifest.kind is DAEMON_SET else workload.get_desired_count()
            if total > MAX_PODS:
                field = {JOB: "spec.parallelism", DAEMON_SET: ""}.get(manifest.kind, "spec.replicas")
                raise ConfigError(field, f"makes {total:,} pods in all; the limit is {MAX_PODS:,}")


def _make_all_pods(snapshot: ClusterSnapshot, manifests: list[Manifest]) -> None:
    owned: dict[tuple[str, str, str], list[PodInfo]] = {}
    makers = {(manifest.namespace, manifest.kind.name, manifest.name) for manifest in manifests}
    for pod in snapshot.pods.values():
        if pod.controller and not (pod.finished or pod.terminating):
            # A ReplicaSet answers for its pods when its Deployment is not in the input.
            kind, name = owner_of(pod) if (pod.namespace, *owner_of(pod)) in makers else pod.controlled_by
            owned.setdefault((pod.namespace, kind, name), []).append(pod)
    made: dict[str, list[str]] = {}
    for manifest in manifests:
        with snapshot.open_workload(manifest) as workload:
            existing = owned.get((manifest.namespace, manifest.kind.name, manifest.name), [])
            if workload.paused and not existing and not _has_replica_set(snapshot, manifest):
                snapshot.notes.append(f"{manifest.title} is paused, so it makes no pods.")
            else:
                made[manifest.title] = _make_pods(snapshot, manifest, workload, existing)
    order: list[str] = []
    for manifest in snapshot.pod_sources:
        order += [manifest.key] if manifest.kind is POD else made.get(manifest.title, ())
    pods = snapshot.pods
    snapshot.objects[PodInfo] = {key: pods[key] for key in order if key in pods} | pods


def _has_replica_set(snapshot: ClusterSnapshot, deployment: Manifest) -> bool:
    """While it is paused, a Deployment scales the ReplicaSets that it has, and makes none."""
    return any(
        get_owning_deployment(each) == deployment.key for each in snapshot.manifests[REPLICA_SET].values()
    )


def _make_pods(
    snapshot: ClusterSnapshot, manifest: Manifest, workload: Workload, existing: list[PodInfo]
) -> list[str]:
    """As after a rollout: pods that match the template stay, and the others are replaced."""
    kept = existing if workload.paused else _find_up_to_date_pods(snapshot, manifest, workload, existing)
    fresh: Iterable[Replica]
    if workload.kind is DAEMON_SET:
        covered = {pinned_node(pod) for pod in kept}
        fresh = workload.generate_daemon_pods(
            [node for node in snapshot.nodes.values() if node.name not in covered]
        )
    else:
        desired_count = workload.get_desired_count(len(existing))
        kept = sorted(kept, key=lambda pod: (len(pod.name), pod.name))[:desired_count]
        if kept:
            workload.adopt_revision(kept[0])
        names = {pod.name for pod in kept}
        missing = (each for each in workload.generate_replicas() if each[0].name not in names)
        fresh = islice(missing, desired_count - len(kept))
    for key in {pod.key for pod in existing} - {pod.key for pod in kept}:
        del snapshot.pods[key]
    if existing:
        snapshot.notes.append(
            f"{manifest.title} keeps {len(kept):,} of the {len(existing):,} pods that it already has."
        )
    if replica_set := workload.make_replica_set():
        snapshot.put(replica_set)
    keys = []
    for pod, claims in fresh:
        while (other := snapshot.pods.get(pod.key)) and _has_stable_name(other, workload):
            pod = replace(pod, name=f"{pod.name}-{workload.kind.name.lower()}")
        snapshot.manifests[POD].pop(pod.key, None)
        snapshot.put(pod)
        snapshot.add_claims(claims)
        keys.append(pod.key)
    if workload.paused:
        note = f"{manifest.title} is paused, so it scales, but replaces no pods."
        if keys:
            note += " New pods follow the file's template here. A cluster would use the one last rolled out."
        snapshot.notes.append(note)
    elif workload.suspended:
        snapshot.notes.append(f"{manifest.title} is suspended, so it makes no pods.")
    elif workload.kind is DAEMON_SET and not keys and not kept:
        snapshot.notes.append(
            f"{manifest.title} makes no pods: there is no node that it selects and tolerates."
        )
    return keys


def _has_stable_name(pod: PodInfo, workload: Workload) -> bool:
    if pod.finished:
        # It still counts toward its gang.
        return workload.kind is JOB and pod.gang is not None
    return not pod.terminating


def _find_up_to_date_pods(
    snapshot: ClusterSnapshot, manifest: Manifest, workload: Workload, existing: list[PodInfo]
) -> list[PodInfo]:
    daemon = workload.kind is DAEMON_SET
    sample = get_revision_key(next(workload.generate_replicas())[0], daemon=daemon)
    kept = []
    any_differs = False
    for pod in existing:
        # A dump holds a workload beside its pods, which webhooks may have changed since.
        origin = snapshot.manifests[POD].get(pod.key)
        dumped = manifest.stored and origin is not None and origin.source == manifest.source
        # A daemon's own affinity names only its node, so it does not show a change to the template's.
        node = snapshot.nodes.get(pinned_node(pod)) if daemon else None
        as_made = snapshot.make_replacement(pod) if pod.devices and pod.devices.extended_claim else pod
        if get_revision_key(as_made, daemon=daemon) == sample and (
            node is None or workload.selects_node(node)
        ):
            kept.append(pod)
        elif dumped:
            kept.append(pod)
            any_differs = True
    if any_differs:
        snapshot.notes.append(
            f"{manifest.title} keeps pods that differ from its template, since they were saved with it. "
            "To roll the template out, remove its resourceVersion."
        )
    return kept


def _note_missing_nodes(snapshot: ClusterSnapshot) -> None:
    nodes = snapshot.nodes
    named = (pod.node_name for pod in snapshot.pods.values() if pod.node_name and not pod.finished)
    if missing := Counter(name for name in named if name not in nodes):
        snapshot.notes.append(
            f"Pods that name a node which is not in the input take no room: {missing.total():,}, "
            f"such as those on {next(iter(missing))}."
        )
