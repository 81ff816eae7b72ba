"""Notes for pods whose result would change with the tolerations that EKS and GKE add at admission."""

from collections.abc import Iterable

from scheduler.manifests.cluster_snapshot import ClusterSnapshot
from scheduler.model.kinds import POD
from scheduler.model.pod import PodInfo
from scheduler.model.resources import is_extended
from scheduler.model.taints import untolerated


def note_missing_tolerations(snapshot: ClusterSnapshot, pods: Iterable[PodInfo]) -> None:
    """Add a note if a taint named after a requested resource keeps a new pod off a node."""
    taints = {taint for node in snapshot.nodes.values() for taint in node.taints if is_extended(taint.key)}
    if not taints:
        return
    for pod in pods:
        manifest = snapshot.manifests[POD].get(pod.key)
        if pod.node_name or (manifest and manifest.stored):
            continue
        requested = (taint for taint in taints if taint.key in pod.requests)
        if missing := untolerated(requested, pod.tolerations, ("NoSchedule",)):
            resource = min(taint.key for taint in missing)
            snapshot.notes.append(
                f"Pod {pod.key} requests {resource}, and does not tolerate the taint of that name. "
                "EKS and GKE add that toleration at admission, and so does --tolerate-extended-resources."
            )
            return
