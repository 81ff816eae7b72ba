"""Compares a pod with its workload's template, to determine whether a rollout replaces it."""

from collections.abc import Collection

from msgspec.structs import replace

from scheduler.model.pod import PodInfo
from scheduler.model.selectors import Selector
from scheduler.model.volumes import ClaimUse

# Controllers give these to each revision or to each pod.
_GENERATED = frozenset(
    {
        "pod-template-hash",
        "pod-template-generation",
        "controller-revision-hash",
        "statefulset.kubernetes.io/pod-name",
        "apps.kubernetes.io/pod-index",
        "controller-uid",
        "batch.kubernetes.io/controller-uid",
        "batch.kubernetes.io/job-completion-index",
    }
)


def get_revision_key(pod: PodInfo, *, daemon: bool) -> tuple[object, ...]:
    """Return the template fields that scheduling reads, except gates, which a running pod has lost."""
    return (
        (pod.scheduler_name, pod.priority, pod.may_preempt, pod.problem),
        (pod.requests, pod.images, pod.ports, pod.features, set(pod.tolerations)),
        {key: value for key, value in pod.labels.items() if key not in _GENERATED},
        # A DaemonSet's controller replaces the terms with the node's name.
        pod.node_rule.selector if daemon else pod.node_rule,
        pod.node_preferences,
        _get_gang_key(pod),
        [(ref.name, ref.template or ref.claim) for ref in pod.devices.claims] if pod.devices else [],
        [replace(term, selector=_remove_merged_keys(term.selector)) for term in pod.terms],
        [
            replace(each, selector=_remove_merged_keys(each.selector, each.match_label_keys))
            for each in pod.spread
        ],
        {_get_claim_prefix(use, pod) if isinstance(use, ClaimUse) else use for use in pod.volumes},
    )


def _get_gang_key(pod: PodInfo) -> tuple[object, ...]:
    if (gang := pod.gang) is None:
        return ()
    # A controller's name may hold the revision.
    group = "" if gang.form == "controller" else gang.key
    return group, gang.size, gang.required, gang.preferred, gang.problem


def _remove_merged_keys(selector: Selector, merged: Collection[str] = ()) -> Selector:
    """The API server merges matchLabelKeys into the selector."""
    own = (each for each in selector.requirements if each.key not in _GENERATED and each.key not in merged)
    return Selector(frozenset(own))


def _get_claim_prefix(use: ClaimUse, pod: PodInfo) -> str:
    """Claims made from templates are named after their pod."""
    return use.name.removeprefix(pod.name) if use.ephemeral else use.name.removesuffix(pod.name)
