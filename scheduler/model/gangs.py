"""What a pod says about its gang: which one it is in, and how close together the members must be."""

from collections.abc import Mapping
from typing import Literal

from scheduler.model.meta import parse_annotations
from scheduler.model.node import NodeInfo
from scheduler.model.selectors import key_problem
from scheduler.model.values import Key, Labels, interned

GROUP_LABEL = "scheduling.x-k8s.io/pod-group"
VOLCANO_GROUP = "scheduling.k8s.io/group-name"
GANG_SIZE = "berth.dev/gang-size"
# Kueue's annotation, and KAI's.
_REQUIRED = ("kueue.x-k8s.io/podset-required-topology", "kai.scheduler/topology-required-placement")
_PREFERRED = ("kueue.x-k8s.io/podset-preferred-topology", "kai.scheduler/topology-preferred-placement")
# Hard constraints on parts of a gang. To pass over one would bind pods where they must not run.
_NOT_IMPLEMENTED = (
    "kueue.x-k8s.io/podset-slice-required-topology",
    "kueue.x-k8s.io/podset-slice-required-topology-constraints",
    "kai.scheduler/segment-topology-required-placement",
)
TOPOLOGY_ANNOTATIONS = (*_REQUIRED, *_PREFERRED, *_NOT_IMPLEMENTED)
ANNOTATIONS = (VOLCANO_GROUP, GANG_SIZE, *TOPOLOGY_ANNOTATIONS)

# The type of a pod condition that is True on every member of a gang before the first is evicted. Kubernetes
# resets DisruptionTarget after two minutes, so that cannot tell a later leader to finish the eviction.
GANG_EVICTION_CONDITION = "berth.dev/GangEviction"

_MAX_SIZE_DIGITS = 6
_VOLCANO_GROUP, _GANG_SIZE = VOLCANO_GROUP.encode(), GANG_SIZE.encode()


class Members(Key, frozen=True):
    """The mark of a gang's members that are not terminating, or of those that require or prefer a key."""

    gang: str
    required: str = ""
    preferred: str = ""


class Level(Key, frozen=True):
    """A topology key, after the keys of the wider levels. A node's values for them are its domain."""

    keys: tuple[str, ...]

    def __call__(self, node: NodeInfo) -> tuple[str, ...] | None:
        labels = node.labels
        return tuple(labels.get(key, "") for key in self.keys) if self.keys[-1] in labels else None


class TopologyDomain(Key, frozen=True):
    """Some domains of one level, or with None all of them."""

    level: Level
    domains: frozenset[tuple[str, ...]] | None


class Membership(Key, frozen=True):
    """It counts only if the profile has a Grouping plugin, and that knows the gang."""

    # What names the gang: scheduler-plugins' label, Volcano's annotation, or the pod's controller.
    form: Literal["plugins", "volcano", "controller"]
    key: str
    # The "namespace/name" of its PodGroup or controller, and the same as messages give it.
    owner: str
    title: str
    # From the annotation, or 0.
    size: int
    # Node label keys.
    required: str
    preferred: str
    # Why the pod cannot be placed with its gang.
    problem: str
    # The first is that of all members.
    marks: tuple[Members, ...]
    # The engine sets it on a copy of the pod, to confine one placement attempt.
    area: TopologyDomain | None = None


def volcano_key(group: str) -> str:
    """The key of the gang of a Volcano PodGroup, given its "namespace/name"."""
    return f"volcano:{group}"


def membership_of(
    annotations: bytes, labels: Labels, namespace: str, controller: str, controller_uid: str
) -> Membership | None:
    # A quick test on the JSON spares most pods the parsing of it.
    if GROUP_LABEL in labels or (
        annotations and (_VOLCANO_GROUP in annotations or _GANG_SIZE in annotations)
    ):
        label = labels.get(GROUP_LABEL, "")
        return _parse_membership(annotations, label, namespace, controller, controller_uid)
    return None


@interned
def _parse_membership(
    raw: bytes, label: str, namespace: str, controller: str, controller_uid: str
) -> Membership | None:
    """`raw` is the pod's annotations, and `label` its value for GROUP_LABEL."""
    annotations = parse_annotations(raw)
    size, problem = _size(annotations)
    form: Literal["plugins", "volcano", "controller"]
    if name := label or annotations.get(VOLCANO_GROUP):
        form, kind, owner = "plugins" if label else "volcano", "PodGroup", f"{namespace}/{name}"
        key = owner if label else volcano_key(owner)
    elif GANG_SIZE in annotations:
        kind, _, name = controller.split("/")[-3:] if controller else ("Gang", "", "")
        form, owner = "controller", f"{namespace}/{name}"
        key = f"{controller}:{controller_uid}" if controller else f"{namespace}:"
        if not controller:
            problem = problem or f"annotation {GANG_SIZE} is for pods that have a controller, such as a Job"
    else:
        return None
    (required, bad_required), (preferred, bad_preferred) = (
        _topology_key(annotations, names) for names in (_REQUIRED, _PREFERRED)
    )
    if unknown := next((each for each in _NOT_IMPLEMENTED if each in annotations), None):
        problem = problem or f"annotation {unknown} is a constraint that Berth does not implement"
    marks = dict.fromkeys((Members(key), Members(key, required=required), Members(key, preferred=preferred)))
    title = f"{kind} {owner}" if name else kind
    problem = problem or bad_required or bad_preferred
    return Membership(form, key, owner, title, size, required, preferred, problem, tuple(marks))


def _size(annotations: Mapping[str, str]) -> tuple[int, str]:
    if GANG_SIZE not in annotations:
        return 0, ""
    text = annotations[GANG_SIZE].strip()
    if text.isascii() and text.isdigit() and len(text) <= _MAX_SIZE_DIGITS and int(text):
        return int(text), ""
    return 0, f"annotation {GANG_SIZE} must be a whole number from 1 to 999999, not {text[:40]!r}"


def _topology_key(annotations: Mapping[str, str], names: tuple[str, str]) -> tuple[str, str]:
    """The node label key that the annotations give, and what is wrong with it."""
    given = {name: annotations[name].strip() for name in names if name in annotations}
    if len(set(given.values())) > 1:
        return "", f"annotations {names[0]} and {names[1]} name different keys"
    for name, key in given.items():
        problem = key_problem(key)
        return ("", f"annotation {name} must be a node label key: {problem}") if problem else (key, "")
    return "", ""
