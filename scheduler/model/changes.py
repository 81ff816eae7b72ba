"""The ways in which the cluster changes. A plugin names those that can undo its rejections."""

from typing import Final

# A set of changes, one bit for each. Plain integers, so that a plugin family can add bits of its own.
Changes = int

_names: list[str] = []


def new_change(name: str) -> Changes:
    """The name is the `event` label of scheduler_queue_incoming_pods_total."""
    _names.append(name)
    return 1 << (len(_names) - 1)


def first_name(changes: Changes) -> str:
    """The name of the change that was defined first. The set must not be empty."""
    return next(name for bit, name in enumerate(_names) if changes & (1 << bit))


class Change:
    NONE: Final[Changes] = 0
    NODE_ADD: Final = new_change("NodeAdd")
    NODE_DELETE: Final = new_change("NodeDelete")
    NODE_LABELS: Final = new_change("NodeLabels")
    NODE_ANNOTATIONS: Final = new_change("NodeAnnotations")
    # Cordoning counts too.
    NODE_TAINTS: Final = new_change("NodeTaints")
    NODE_ALLOCATABLE: Final = new_change("NodeAllocatable")
    NODE_CONDITIONS: Final = new_change("NodeConditions")
    NODE_FEATURES: Final = new_change("NodeDeclaredFeatures")
    POD_ADD: Final = new_change("PodAdd")
    # A pod left a node, shrank, or gave up a nomination.
    POD_DELETE: Final = new_change("PodDelete")
    # A placed pod's labels changed, or it began to terminate.
    POD_LABELS: Final = new_change("PodLabels")
    POD_PHASE: Final = new_change("PodPhase")
    NAMESPACE: Final = new_change("Namespace")
    # A Service or a controller.
    WORKLOAD: Final = new_change("Workload")
    BUDGET: Final = new_change("Budget")
    # A gang's PodGroup changed, or one of its members came to a node or left one.
    GROUP: Final = new_change("Group")
    QUOTA: Final = new_change("Quota")
    # Other schedulers' pods may have settled, or a fence may have become active.
    HEADROOM: Final = new_change("Headroom")


# Every bit is set.
ANY_CHANGE: Final[Changes] = -1
# Those that concern one node and its pods, and mark its row as changed.
NODE_LOCAL: Final[Changes] = (
    Change.NODE_ADD
    | Change.NODE_DELETE
    | Change.NODE_LABELS
    | Change.NODE_ANNOTATIONS
    | Change.NODE_TAINTS
    | Change.NODE_ALLOCATABLE
    | Change.NODE_CONDITIONS
    | Change.NODE_FEATURES
    | Change.POD_ADD
    | Change.POD_DELETE
    | Change.POD_LABELS
    | Change.POD_PHASE
)
