"""The kinds that make a gang."""

from scheduler.model.changes import Change
from scheduler.model.gangs import ANNOTATIONS
from scheduler.model.kind import Kind, Stored, keep
from scheduler.plugins.gangs import objects

POD_GROUP = Kind(
    "scheduling.x-k8s.io/v1alpha1",
    "PodGroup",
    "podgroups",
    True,
    wire=objects.WirePodGroup,
    convert=objects.group_from_wire,
    model=objects.PodGroup,
    wakes=Change.GROUP,
    gang_field="gang",
    verbs=(("get", ""), ("patch", "status")),
    needed_by=lambda pod: pod.gang is not None and pod.gang.form == "plugins",
    snapshot=keep(spec=keep("minMember minResources scheduleTimeoutSeconds"), status=keep("succeeded")),
    annotations=ANNOTATIONS,
    schema={
        "spec": {"minMember": "int", "minResources": "Dict[str, quantity]", "scheduleTimeoutSeconds": "int"},
        "status": "object",
    },
)

VOLCANO_POD_GROUP = Kind(
    "scheduling.volcano.sh/v1beta1",
    "PodGroup",
    "podgroups",
    True,
    wire=objects.WireVolcanoGroup,
    convert=objects.volcano_group_from_wire,
    model=objects.VolcanoGroup,
    wakes=Change.GROUP,
    gang_field="gang",
    indexes=("queue",),
    verbs=(("get", ""), ("patch", "")),
    needed_by=lambda pod: pod.gang is not None and pod.gang.form == "volcano",
    on_demand=True,
    snapshot=keep(
        spec=keep("minMember minResources minTaskMember networkTopology queue subGroupPolicy"),
        status=keep("succeeded"),
    ),
    schema={
        "spec": {
            "minMember": "int",
            "minResources": "Dict[str, quantity]",
            "minTaskMember": "Dict[str, int]",
            "networkTopology": {"mode": "str", "highestTierAllowed": "int", "highestTierName": "str"},
            "priorityClassName": "str",
            "queue": "str",
            "subGroupPolicy": "object",
        },
        "status": "object",
    },
)
# By the form in which a pod names its gang.
GROUP_KINDS = {"plugins": POD_GROUP, "volcano": VOLCANO_POD_GROUP}

KINDS = (
    *GROUP_KINDS.values(),
    Stored(model=objects.FinishedMember, wakes=Change.GROUP, gang_field="group"),
)
