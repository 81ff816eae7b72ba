"""Finds pods that do not select their release's node pool.

Autoscalers and kube-scheduler read only the pod.
"""

from collections.abc import Iterator

from scheduler.explain.render.text import format_count
from scheduler.manifests.cluster_snapshot import ClusterSnapshot
from scheduler.manifests.profiles import Profiles
from scheduler.manifests.schedulers import list_schedulers
from scheduler.model.affinity import NodeRule
from scheduler.model.selectors import equal_to
from scheduler.model.taints import Taint


def generate_pool_warnings(snapshot: ClusterSnapshot, profiles: Profiles) -> Iterator[str]:
    """Yield a warning for each release that has such pods."""
    names = {each.source: set(each.names) for each in list_schedulers(snapshot, profiles)}
    for release in snapshot.releases:
        # Without its configuration, the names that it serves are a guess.
        if release.pool is None or release.pool not in profiles.node_pools or release.document is None:
            continue
        key, _, value = release.pool.partition("=")
        taint = Taint(key, value, "NoSchedule")
        is_tainted = any(taint in node.taints for node in snapshot.nodes.values())
        missing = [
            pod.key
            for pod in snapshot.pods.values()
            if pod.scheduler_name in names[release.source]
            and not (pod.finished or pod.terminating or pod.controlled_by[0] == "DaemonSet")
            and not (
                _selects_label(pod.node_rule, key, value)
                and (not is_tainted or any(each.tolerates(taint) for each in pod.tolerations))
            )
        ]
        if missing:
            yield (
                f"The node pool {release.pool} of {release.source} is not written into "
                f"{format_count(len(missing), 'pod')}, such as {min(missing)}. "
                "Autoscalers and kube-scheduler "
                "need its nodeSelector and toleration in the pod. The chart's namespaceOptIn adds both "
                "to pods that name no scheduler: see docs/adopting.md."
            )


def _selects_label(rule: NodeRule, key: str, value: str) -> bool:
    """Whether the nodeSelector, or every term of the required affinity, requires `key`=`value`."""
    required = equal_to({key: value}).requirements
    by_terms = rule.terms is not None and all(required <= term.labels.requirements for term in rule.terms)
    return by_terms or required <= rule.selector.requirements
