"""Berth's slim structs drop what they do not declare, so each field of the API must be accounted for.

When a newer `kubernetes` package fails this, find out what the new fields mean for placement, and list them
in api_fields.yaml.
"""

import re
from importlib.metadata import version
from pathlib import Path

import pytest
import yaml
from kubernetes.client import models
from msgspec import inspect

from scheduler.model import affinity, node, resources
from scheduler.model.kinds import NODE, POD
from scheduler.model.meta import OwnerReference
from scheduler.model.taints import Taint, Toleration
from scheduler.plugins.storage import objects
from scheduler.plugins.storage.kinds import KINDS as STORAGE_KINDS
from scheduler.service.server_version import NEWEST_KNOWN
from tests.support import make_node, make_pod
from tests.support.engine import EngineHarness

KINDS = (POD, NODE, *STORAGE_KINDS)
LISTED = yaml.safe_load(Path(__file__).with_name("api_fields.yaml").read_text())
# The structs that decode the parts which are first kept as raw JSON.
DECODED_LATER = {
    "V1Affinity": affinity._WireAffinity,
    "V1ContainerImage": node._WireImage,
    "V1OwnerReference": OwnerReference,
    "V1ResourceRequirements": resources._WireResources,
    "V1Taint": Taint,
    "V1Toleration": Toleration,
    "V1TopologySpreadConstraint": affinity.WireSpreadConstraint,
    "V1VolumeNodeAffinity": objects._WireNodeAffinity,
}


def listed(model, verdict):
    return LISTED.get(model, {}).get(verdict, "").split()


def fields(model):
    """Each with the model of its value or items, or None for a plain value."""
    cls = getattr(models, model)
    found = {cls.attribute_map[name]: re.search(r"V1\w+", kind) for name, kind in cls.openapi_types.items()}
    return {name: match and match[0] for name, match in found.items()}


def read_paths(model, path=()):
    """Each field that is read, as the steps to it: (model, field)."""
    for name in listed(model, "read"):
        yield (*path, (model, name))
        if inner := fields(model)[name]:
            yield from read_paths(inner, (*path, (model, name)))


def test_every_field_is_listed_once_as_read_refused_or_irrelevant():
    reached = {f"V1{kind.name}" for kind in KINDS}
    steps = [path[-1] for root in reached for path in read_paths(root)]
    reached |= {fields(model)[name] for model, name in steps} - {None}
    assert reached == LISTED.keys()
    verdicts = ("read", "refused", "irrelevant")
    accounted = {
        model: sorted(name for each in verdicts for name in listed(model, each)) for model in reached
    }
    assert accounted == {model: sorted(fields(model)) for model in reached}


def test_the_newest_release_that_berth_claims_to_know_is_the_one_walked():
    assert (1, int(version("kubernetes").partition(".")[0])) == NEWEST_KNOWN


def declared(info, model):
    """The fields of the struct that decodes the model."""
    if isinstance(info, inspect.UnionType):
        return declared(info.types[0], model)
    if isinstance(info, inspect.ListType):
        return declared(info.item_type, model)
    if isinstance(info, inspect.RawType):
        info = inspect.type_info(DECODED_LATER[model])
    return {field.encode_name: field.type for field in info.fields}


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.name)
def test_what_is_listed_as_read_is_decoded_and_kept_in_snapshots(kind):
    wire, dropped = inspect.type_info(kind.wire), set()
    for path in read_paths(f"V1{kind.name}"):
        info, shape = wire, {"metadata": None, **kind.snapshot}
        for model, name in path:
            assert name in declared(info, model), path
            info = declared(info, model)[name]
            if shape is not None and name not in shape:
                dropped.add(name)
            shape = shape and shape.get(name)
    # It only spares the live scheduler a write.
    assert dropped <= {"observedGeneration"}


def test_what_is_listed_as_refused_keeps_a_pod_pending():
    examples = {"schedulingGroup": {"podGroupName": "g"}}
    refused = [name for model in LISTED for name in listed(model, "refused")]
    harness = EngineHarness(make_node("n"), *(make_pod(name, **{name: examples[name]}) for name in refused))
    assert harness.outcomes() == [(name, None) for name in examples]
