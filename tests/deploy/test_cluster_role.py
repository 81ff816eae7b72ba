"""The chart's ClusterRole agrees with the kinds' rows. No cluster is needed."""

import itertools

import pytest

from scheduler.kube.access import Right
from scheduler.plugins.families import KINDS
from scheduler.service.rights import rights_for
from tests.deploy.chart import only, render


@pytest.fixture(scope="module")
def granted():
    """The rights on each resource and its subresources."""
    rights = {}
    values = {"podGroups": {"writeVolcanoStatus": True}, "quotas": {"enabled": True}}
    for rule in only(render(values), "ClusterRole", "berth")["rules"]:
        for verb, group, path, name in itertools.product(
            rule["verbs"], rule["apiGroups"], rule["resources"], rule.get("resourceNames", [""])
        ):
            plural, slash, subresource = path.partition("/")
            resource = f"{plural}.{group}" if group else plural
            rights.setdefault(resource, set()).add(Right(verb, resource + slash + subresource, name=name))
    return rights


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.key)
def test_a_kind_gets_exactly_the_rights_that_its_row_asks_for(granted, kind):
    # Berth works without the rights for the fence, so the row does not require them.
    for_fence = {Right("get", "nodes"), Right("patch", "nodes")} if kind.resource == "nodes" else set()
    assert granted.get(kind.resource) == set(rights_for(kind)) | for_fence


def test_only_events_and_profiles_are_granted_without_a_row(granted):
    others = granted.keys() - {kind.resource for kind in KINDS}
    assert others == {"events.events.k8s.io", "schedulerprofiles.berth.dev"}
