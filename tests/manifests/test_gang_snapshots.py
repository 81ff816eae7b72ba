"""Snapshots of clusters that have gangs, whether or not Volcano's PodGroups can be listed."""

import pytest

from tests.support.commands import JSON
from tests.support.fake_lists import serving
from tests.support.rack_cluster import FORMS, IN_ONE_RACK, make_racks, make_stored_gang

PLUGINS = "/apis/scheduling.x-k8s.io/v1alpha1/podgroups"
VOLCANO_API = "/apis/scheduling.volcano.sh/v1beta1"
VOLCANO = f"{VOLCANO_API}/podgroups"


@pytest.fixture
def simulated(run, write):
    """The snapshot's standard error, and `simulate`'s pods and notes from it."""

    def both_ways(objects, others):
        pods = [each for each in objects if each["kind"] == "Pod"]
        with serving({"/api/v1/nodes": make_racks(a=1, b=2, c=3), "/api/v1/pods": pods, **others}) as config:
            live = ("--kubeconfig", write([config]))
            snapshot, direct = run("snapshot", *live), run("simulate", *live, *JSON).json
        assert snapshot.code == 0, snapshot.err
        saved = run("simulate", "-f", write(snapshot.out), *JSON).json
        assert (saved["pods"], saved["gangs"]) == (direct["pods"], direct["gangs"])
        return snapshot.err, saved["pods"], saved["notes"]

    return both_ways


@pytest.mark.parametrize("form", FORMS)
def test_the_gang_its_rack_and_its_finished_members_are_kept(simulated, form):
    gang = make_stored_gang(form, 3, ["Succeeded", None, None], annotations=IN_ONE_RACK)
    lists = {"plugins": {PLUGINS: gang[:1]}, "volcano": {VOLCANO: gang[:1]}, "size": {}}[form]
    _, pods, _ = simulated(gang, lists)
    assert sorted(pod["node"] for pod in pods) == ["b0", "b1"]


@pytest.mark.parametrize(
    ("annotations", "spec", "named"),
    [
        ({"kueue.x-k8s.io/podset-slice-required-topology": "rack"}, {}, "podset-slice-required-topology"),
        ({}, {"minTaskMember": {"worker": 1}}, "minTaskMember"),
        ({}, {"subGroupPolicy": [{"name": "s"}]}, "subGroupPolicy"),
        ({}, {"networkTopology": {"mode": "hard"}}, "networkTopology"),
    ],
)
def test_what_is_refused_is_kept(simulated, annotations, spec, named):
    gang = make_stored_gang("volcano", 1, [None], annotations=annotations)
    gang[0]["spec"] |= spec
    _, (pod,), _ = simulated(gang, {VOLCANO: gang[:1]})
    assert named in pod["message"]


@pytest.mark.parametrize(
    ("lists", "unreadable", "message"),
    [
        ({}, False, ""),
        ({VOLCANO: 403}, False, ""),
        ({VOLCANO: []}, False, "PodGroup default/g not found"),
        ({VOLCANO: 403, VOLCANO_API: 403}, True, "cannot list PodGroups"),
        ({VOLCANO: 500}, True, "cannot list PodGroups"),
    ],
    ids=["absent", "absent and forbidden", "empty", "forbidden", "broken"],
)
def test_without_volcanos_groups(simulated, lists, unreadable, message):
    objects = [*make_stored_gang("volcano", 1, [None]), *make_stored_gang("size", 1, [None], "other")]
    err, (member, other), notes = simulated(objects, lists)
    assert other["node"]
    assert bool(member["node"]) == (not message)
    assert message in member["message"]
    assert ("podgroups.scheduling.volcano.sh" in err) == unreadable
    assert ("podgroups.scheduling.volcano.sh could not be listed" in str(notes)) == unreadable
