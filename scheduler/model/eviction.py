"""What a pod itself says against being evicted only to make room."""

from scheduler.model.meta import parse_annotations
from scheduler.model.volumes import WireVolume

_KARPENTER = "karpenter.sh/do-not-disrupt"
_DESCHEDULER = "descheduler.alpha.kubernetes.io/prefer-no-eviction"
_AUTOSCALER = "cluster-autoscaler.kubernetes.io/safe-to-evict"
ANNOTATIONS = (_KARPENTER, _DESCHEDULER, _AUTOSCALER)


def asks_to_stay(raw: bytes) -> bool:
    """`raw` is the pod's annotations. A quick test on the JSON spares most pods the parsing of it."""
    if b"-evict" not in raw and b"-disrupt" not in raw:
        return False
    annotations = parse_annotations(raw)
    return (
        _DESCHEDULER in annotations
        or annotations.get(_KARPENTER, "false") != "false"
        or annotations.get(_AUTOSCALER) == "false"
    )


def has_local_storage(volumes: list[WireVolume]) -> bool:
    """Files that a replacement would not have. An emptyDir in memory is no more than the pod's memory."""
    for volume in volumes:
        if volume.host_path is not None or volume.ephemeral is not None:
            return True
        if volume.empty_dir is not None and volume.empty_dir.medium != "Memory":
            return True
    return False
