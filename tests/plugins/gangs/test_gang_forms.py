"""Gangs by a size on the pods of one controller, and by Volcano's PodGroup."""

import pytest

from scheduler.model.kind import Served
from scheduler.plugins.gangs.kinds import VOLCANO_POD_GROUP
from scheduler.plugins.gangs.objects import FinishedMember
from tests.engine.reservations.test_policies import owned_by
from tests.support import make_pod
from tests.support.engine import EngineHarness
from tests.support.engine_cluster import ClusterHarness, slots
from tests.support.gangs import LABEL, REQUIRED_TOPOLOGY, SIZE, VOLCANO_GROUP, make_group, make_volcano_group
from tests.support.in_process import parse_object


def pods(name, count, annotations, *, start=0, owner=True, **fields):
    metadata = {"annotations": annotations, **(owned_by("Job", name) if owner else {})}
    return [make_pod(f"{name}-{i}", cpu=4, metadata=metadata, **fields) for i in range(start, start + count)]


def volcano(*objects, readable=True):
    harness = ClusterHarness(*objects)
    harness.engine.upsert(Served(VOLCANO_POD_GROUP.key, readable), 0)
    return harness


def test_a_size_makes_a_gang_of_one_controllers_pods_with_no_crd():
    harness = EngineHarness(
        *slots(3), *pods("a", 2, {SIZE: "2"}), *pods("b", 2, {SIZE: " 2 "}), *pods("c", 1, {SIZE: "2"})
    )
    assert {name: bool(node) for name, node in harness.outcomes()} == {
        "a-0": True, "a-1": True, "b-0": False, "b-1": False, "c-0": False,
    }  # fmt: skip


def test_such_a_gang_is_evicted_whole_and_retries_its_last_pod():
    harness = ClusterHarness(*slots(2), *pods("a", 2, {SIZE: "2"}))
    harness.settle()
    key = parse_object(harness.manifests["a-0"]).gang.key
    harness.remove("a-0", "a-1")
    harness.put(*pods("a", 1, {SIZE: "2"}, start=2))
    assert not harness.settle()
    assert harness.why["a-2"] == "0/2 nodes are available: Job default/a: 1 of 2 members exist."
    harness.engine.upsert(FinishedMember("default/a-0", key, "a", True), 0)
    assert harness.settle(2) == {"a-2": 1}

    harness = ClusterHarness(*slots(2), *pods("a", 2, {SIZE: "2"}))
    harness.settle()
    harness.put(make_pod("urgent", cpu=1, priority=9))
    harness.settle()
    assert sorted(harness.evicted) == ["a-0", "a-1"]


@pytest.mark.parametrize(
    ("annotations", "owner", "why"),
    [
        *(
            ({SIZE: text}, True, f"{SIZE} must be a whole number")
            for text in ("", "0", "-1", "two", "2.5", "9" * 5000, "\u0662")
        ),
        ({SIZE: "1"}, False, "is for pods that have a controller"),
        ({SIZE: "1", REQUIRED_TOPOLOGY: ""}, True, f"{REQUIRED_TOPOLOGY} must be a node label key"),
        (
            {SIZE: "1", REQUIRED_TOPOLOGY: "a", "kai.scheduler/topology-required-placement": "b"},
            True,
            "different keys",
        ),
        (
            {SIZE: "1", "kueue.x-k8s.io/podset-slice-required-topology": "rack"},
            True,
            "podset-slice-required-topology is a",
        ),
        ({SIZE: "1", VOLCANO_GROUP: "g"}, True, "the cluster lacks podgroups.scheduling.volcano.sh"),
    ],
)
def test_what_is_not_understood_is_refused_by_name(annotations, owner, why):
    harness = ClusterHarness(*slots(2), *pods("a", 1, annotations, owner=owner), make_pod("other"))
    assert harness.settle() == {"other": 1}
    assert why in harness.why["a-0"]


def test_volcanos_group_is_not_its_namesake_of_scheduler_plugins():
    harness = volcano(*slots(2), make_group("g", 1), *pods("a", 2, {VOLCANO_GROUP: "g"}))
    assert not harness.settle()
    assert harness.why["a-0"].endswith("PodGroup default/g not found.")
    harness.put(make_volcano_group("g", 3), *pods("b", 1, {}, labels={LABEL: "g"}))
    assert harness.settle(2) == {"g": 1}
    harness.remove("b-0")
    resources = {"cpu": "8", "requests.cpu": "8", "limits.cpu": "16", "pods": "2", "count/pods": "2"}
    harness.put(make_volcano_group("g", 2, minResources=resources, networkTopology={"mode": "soft"}))
    assert harness.settle(11) == {"a-0": 1, "a-1": 1}


@pytest.mark.parametrize(
    "spec",
    [
        {"networkTopology": {"highestTierAllowed": 1}},
        {"minTaskMember": {"ps": 1}},
        {"subGroupPolicy": [{"name": "a"}]},
    ],
)
def test_volcanos_hard_constraints_are_refused_by_name(spec):
    harness = volcano(*slots(1), make_volcano_group("g", 1, **spec), *pods("a", 1, {VOLCANO_GROUP: "g"}))
    assert not harness.settle()
    assert f"spec.{next(iter(spec))}" in harness.why["a-0"]


def test_the_annotation_means_nothing_without_the_kind_and_stops_the_pod_without_the_right():
    objects = *slots(1), *pods("a", 1, {VOLCANO_GROUP: "g", REQUIRED_TOPOLOGY: "rack"})
    assert ClusterHarness(*objects).settle() == {"a-0": 1}
    harness = volcano(*objects, readable=False)
    assert not harness.settle()
    assert "Berth cannot list PodGroups" in harness.why["a-0"]
