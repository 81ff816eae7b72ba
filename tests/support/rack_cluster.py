"""Small clusters of racks, and gangs in each form. Each node fits one member."""

from tests.support import make_node, make_pod
from tests.support.builders import make_owner_reference
from tests.support.engine import manifest
from tests.support.gangs import LABEL, REQUIRED_TOPOLOGY, SIZE, VOLCANO_GROUP, make_group, make_volcano_group

FORMS = ("plugins", "volcano", "size")
IN_ONE_RACK = {REQUIRED_TOPOLOGY: "rack"}


def make_racks(**sizes):
    """make_racks(a=2) returns the nodes a0 and a1."""
    return [make_node(f"{r}{i}", cpu=1, labels={"rack": r}) for r, size in sizes.items() for i in range(size)]


def get_gang_title(form, name="g"):
    return f"{'Job' if form == 'size' else 'PodGroup'} default/{name}"


def _make_groups_and_metadata(form, name, size, annotations):
    groups, labels, own = {
        "plugins": ([make_group(name, size)], {LABEL: name}, {}),
        "volcano": ([make_volcano_group(name, size)], {}, {VOLCANO_GROUP: name}),
        "size": ([], {}, {SIZE: str(size)}),
    }[form]
    return groups, {"labels": labels, "annotations": own | (annotations or {})}


def make_gang_job(form, size, name="g", annotations=None, *, cpu=1, **spec):
    """A gang that is yet to be applied: its PodGroup, if the form has one, and a Job."""
    groups, marks = _make_groups_and_metadata(form, name, size, annotations)
    template = {"metadata": marks, "spec": make_pod(name, cpu=cpu, **spec)["spec"]}
    return [*groups, manifest("batch/v1", "Job", name, spec={"parallelism": size, "template": template})]


def make_stored_gang(form, size, places, name="g", annotations=None, *, year=2020, **spec):
    """A gang as a cluster stores it. Each item of `places` is a node name, None or "Succeeded"."""
    objects, marks = _make_groups_and_metadata(form, name, size, annotations)
    owner = make_owner_reference("Job", name, api_version="batch/v1")
    for i, place in enumerate(places):
        where = {"status": {"phase": place}} if place == "Succeeded" else {"node": place}
        meta = marks | {"ownerReferences": [owner]}
        objects.append(make_pod(f"{name}-{i}", cpu=1, metadata=meta, **where, **spec))
    for each in objects:
        each["metadata"] |= {"resourceVersion": "1", "creationTimestamp": f"{year}-01-01T00:00:00Z"}
    return objects
