"""Limits how many pods start at once on a node, so that image pulls and warm-ups do not swamp it."""

from typing import Annotated

from msgspec import Meta

from scheduler import Args, Cluster, Plugin, Pod, Wait

GANG_LABEL = "scheduling.x-k8s.io/pod-group"


class StartLimitArgs(Args, frozen=True):
    max_starting: Annotated[int, Meta(ge=1)] = 3
    # After this long the pod gives up its node and is scheduled again.
    timeout_seconds: Annotated[int, Meta(ge=1, le=900)] = 60


class StartLimit(Plugin):
    name = "StartLimit"

    def __init__(self, args: StartLimitArgs) -> None:
        self.args = args
        # Pods that were let through, until they are seen bound or lose their node.
        self.admitted: set[str] = set()

    def permit(self, pod: Pod, node_name: str, cluster: Cluster) -> Wait | None:
        node = cluster.node(node_name)
        # Pods that wait here are on the node too. If they counted, they would wait for each other for ever.
        starting = sum(
            other.phase == "Pending"
            and not other.terminating
            and (cluster.is_bound(other) or other.uid in self.admitted)
            for other in (node.pods if node else ())
        )
        # No member of a gang starts until all may, so they too would wait for each other.
        if starting >= self.args.max_starting and GANG_LABEL not in pod.labels:
            return Wait(self.args.timeout_seconds, f"{starting} pods are starting on node {node_name}")
        self.admitted.add(pod.uid)
        return None

    def unreserve(self, pod: Pod, node_name: str, cluster: Cluster) -> None:
        self.admitted.discard(pod.uid)

    def post_bind(self, pod: Pod, node_name: str, cluster: Cluster) -> None:
        self.admitted.discard(pod.uid)
