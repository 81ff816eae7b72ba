"""The moves that `berth explain` offers, and those that it must not."""

import json

import pytest

from scheduler.cache.cluster import Cluster
from scheduler.config.registry import Registry
from scheduler.explain.causes.classifier import PendingClassifier
from scheduler.explain.pod import explain_existing_pod
from scheduler.manifests.cluster_snapshot import ClusterSnapshot
from scheduler.manifests.profiles import load_profiles_from_snapshot
from scheduler.manifests.sources.files import ManifestReader
from scheduler.manifests.sources.snapshot import reduce_manifest
from scheduler.model.kinds import POD
from scheduler.simulation.driver import Simulation
from tests.support import make_node, make_pod
from tests.support.commands import JSON
from tests.support.engine import TERMINATING, ZONE, away_from, budget, pod_term
from tests.support.gangs import LABEL, REQUIRED_TOPOLOGY, make_gang
from tests.support.movable_pods import (
    GPU,
    STORED,
    make_gpu_node,
    make_owned_metadata,
    make_pending_gpu_pod,
    make_replica,
)
from tests.support.quota_cluster import make_configuration
from tests.support.quotas import make_quota
from tests.support.storage import bound_pair, mounts

PACKING = {"scoringStrategy": {"type": "MostAllocated", "resources": [{"name": GPU, "weight": 1}]}}


@pytest.fixture
def offer(run):
    """The change that has moves, or None."""

    def find(objects, *arguments, name="big"):
        changes = run("explain", name, objects, *arguments, *JSON).json["changes"]
        assert changes
        return next((change for change in changes if "moves" in change), None)

    return find


def get_moves(change):
    return [(move["name"], move["from"], move["to"]) for move in change["moves"]]


def make_two_nodes(**small):
    """Only `small` could make way for `big`."""
    fixed = make_replica("fixed", "n2", 4, metadata=STORED)
    return [
        make_gpu_node("n1"),
        make_gpu_node("n2"),
        make_replica("small", "n1", 1, **small),
        fixed,
        make_pending_gpu_pod("big", 8),
    ]


def make_gpu_gang(size, gpus=8, **metadata):
    return make_gang("big", size, cpu=None, requests={GPU: gpus}, metadata=STORED | metadata)


def test_a_move_comes_before_a_new_node_and_a_smaller_request_last(run):
    result = run("explain", "big", make_two_nodes())
    assert result.words.partition("It would fit if you ")[2].partition(" Preemption")[0] == (
        "- move default/small from n1 to n2 1. kubectl cordon n1 2. evict default/small from n1, and wait "
        "until it is gone and its replacement runs (it fits on n2) 3. kubectl uncordon n1 "
        f"- add a node like n1 - lower the {GPU} request to 7 (on n1), if it can work that way"
    )
    assert run("explain", "big", make_two_nodes(), *JSON).json["changes"][0] == {
        "steps": ["move default/small from n1 to n2"],
        "node": "n1",
        "cordon": ["n1"],
        "moves": [{"namespace": "default", "name": "small", "from": "n1", "to": "n2"}],
        "rivals": [],
    }


def test_a_gang_gets_the_fewest_moves_over_several_nodes(offer):
    used = {"n1": [2, 1], "n2": [2], "n3": [1], "n4": [1, 1, 1]}
    pods = [make_replica(f"{node}-{i}", node, n) for node, each in used.items() for i, n in enumerate(each)]
    change = offer([*map(make_gpu_node, used), *pods, *make_gpu_gang(2)], name="big-0")
    assert [move[:2] for move in get_moves(change)] == [("n2-0", "n2"), ("n3-0", "n3")]
    assert change["cordon"] == ["n2", "n3"]


def test_a_free_node_that_the_gang_needs_is_cordoned_too(offer):
    change = offer(
        [*make_two_nodes()[:-1], make_gpu_node("n3"), make_pod("x", node="n2", cpu=9), *make_gpu_gang(2)],
        name="big-0",
    )
    assert (get_moves(change), change["cordon"]) == ([("small", "n1", "n2")], ["n1", "n3"])


def test_a_gang_that_needs_one_rack_clears_nodes_of_one_rack(offer):
    racks = {"a1": 1, "a2": 7, "b1": 2, "b2": 2, "c1": 1}
    nodes = [make_gpu_node(name, labels={"rack": name[0]}) for name in racks]
    pods = [make_replica(f"on-{name}", name, gpus) for name, gpus in racks.items()]
    pods[1]["metadata"].pop("ownerReferences")
    change = offer([*nodes, *pods, *make_gpu_gang(2, annotations={REQUIRED_TOPOLOGY: "rack"})], name="big-0")
    assert change["cordon"] == ["b1", "b2"]


def make_annotation_fields(key, value):
    return {"metadata": make_owned_metadata("small", annotations={key: value})}


def make_volume_fields(**source):
    return {"volumes": [{"name": "v", **source}]}


STAYING = {
    "bare": {"metadata": STORED},
    "Job": {"metadata": make_owned_metadata("small", "Job", "batch/v1")},
    "DaemonSet": {"metadata": make_owned_metadata("small", "DaemonSet")},
    "unknown controller": {"metadata": make_owned_metadata("small", "Notebook", "example.com/v1")},
    "terminating": {"metadata": make_owned_metadata("small") | TERMINATING},
    "another scheduler's": {"schedulerName": "default-scheduler"},
    "gang member": {"labels": {LABEL: "g"}},
    "critical": {"priority": 2_000_000_000},
    "karpenter": make_annotation_fields("karpenter.sh/do-not-disrupt", "true"),
    "descheduler": make_annotation_fields("descheduler.alpha.kubernetes.io/prefer-no-eviction", ""),
    "autoscaler": make_annotation_fields("cluster-autoscaler.kubernetes.io/safe-to-evict", "false"),
    "emptyDir": make_volume_fields(emptyDir={}),
    "hostPath": make_volume_fields(hostPath={"path": "/private"}),
    "selects its node": {"nodeSelector": {"kubernetes.io/hostname": "n1"}},
    "avoids the other node": {"affinity": away_from(pod_term("fixed"))},
    "would come straight back": {"tolerations": [{"operator": "Exists"}]},
}
MOVING = {
    "StatefulSet": {"metadata": make_owned_metadata("small", "StatefulSet")},
    "safe to evict": make_annotation_fields("cluster-autoscaler.kubernetes.io/safe-to-evict", "true"),
    "shared memory": make_volume_fields(emptyDir={"medium": "Memory"}),
}


@pytest.mark.parametrize("case", [*STAYING, *MOVING])
def test_the_limits_hold_in_files_and_in_snapshots(offer, write, case):
    objects = make_two_nodes(**(STAYING | MOVING)[case])
    assert bool(offer(objects)) == (case in MOVING)
    reader = ManifestReader()
    reader.read_paths([write(objects)])
    snapshot = json.dumps(
        {"apiVersion": "v1", "kind": "List", "items": list(map(reduce_manifest, reader.manifests))}
    )
    assert "/private" not in snapshot
    assert bool(offer("-f", write(snapshot, "snapshot.json"))) == (case in MOVING)


@pytest.mark.parametrize(("allowed", "is_offered"), [([1], False), ([2], True), ([2, 2], False)])
def test_all_moves_together_are_within_one_budget(offer, allowed, is_offered):
    budgets = [budget(f"b{i}", {"app": "small"}, n, observedGeneration=1) for i, n in enumerate(allowed)]
    second = make_replica("second", "n1", 1, labels={"app": "small"})
    assert bool(offer([*make_two_nodes(), second, *budgets])) == is_offered


@pytest.mark.parametrize(("node", "is_offered"), [("n1", False), (None, True)])
def test_a_pod_moves_only_where_its_volume_reaches(offer, node, is_offered):
    assert (
        bool(offer([*make_two_nodes(volumes=mounts("data")), *bound_pair("data", node=node)])) == is_offered
    )


def test_two_pods_are_not_sent_to_the_same_room(offer):
    assert offer([*make_two_nodes(), make_replica("second", "n1", 4)]) is None


def test_a_larger_pod_moves_if_the_smaller_cannot(offer):
    objects = [
        *make_two_nodes(**STAYING["selects its node"])[:-1],
        make_replica("second", "n1", 3),
        make_pending_gpu_pod("big", 5),
    ]
    assert get_moves(offer(objects)) == [("second", "n1", "n2")]


def test_a_replacement_is_placed_by_its_own_profile(offer, write):
    packing = {"schedulerName": "packing", "pluginConfig": [{"name": "NodeResourcesFit", "args": PACKING}]}
    config = "--config", write(make_configuration({"schedulerName": "berth"}, packing))
    roomy = [
        make_gpu_node("n3"),
        make_replica("other", "n3", 1, metadata=STORED),
        make_pod("x", node="n2", cpu=9),
    ]
    for name, target in (("berth", "n3"), ("packing", "n2")):
        assert get_moves(offer([*make_two_nodes(schedulerName=name), *roomy], *config)) == [
            ("small", "n1", target)
        ]


def test_no_moves_are_offered_that_a_tie_could_spoil(offer):
    """`first` goes to n2 or n3 at random, and `second` fits only on n3."""
    nodes = [make_gpu_node("n1"), make_gpu_node("n2", 3), make_gpu_node("n3", 3, labels={"disk": "ssd"})]
    pods = [make_replica("first", "n1", 3), make_replica("second", "n1", 2, nodeSelector={"disk": "ssd"})]
    assert offer([*nodes, *pods, make_pending_gpu_pod("big", 8)]) is None


@pytest.mark.parametrize(("most", "is_offered"), [(1, False), (2, True)])
def test_a_replacement_must_be_within_its_teams_max(offer, write, most, is_offered):
    objects = [
        *make_two_nodes(namespace="team"),
        make_replica("sibling", "n2", 1, namespace="team", metadata=STORED),
    ]
    objects.append(make_quota("team", most={GPU: most}))
    assert bool(offer(objects, "--config", write(make_configuration()))) == is_offered


def test_moves_go_with_a_higher_max(offer, write):
    change = offer(
        [*make_two_nodes(), make_quota("default", most={GPU: 6})], "--config", write(make_configuration())
    )
    assert [step.split()[0] for step in change["steps"]] == ["raise", "move"]


def test_no_move_makes_a_replacement_preempt_while_the_old_pod_ends(offer):
    """Until `small` has gone its zone is closed to the replacement, which would evict `low` instead."""
    nodes = [
        make_gpu_node("n1", zone="a"),
        make_gpu_node("n2", 1, zone="a"),
        make_gpu_node("n3", 1, zone="b"),
    ]
    small = make_replica("small", "n1", 1, priority=5, affinity=away_from(pod_term("small", ZONE)))
    for priority, is_offered in ((0, False), (5, True)):
        low = make_replica("low", "n3", 1, priority=priority, metadata=STORED)
        assert bool(offer([*nodes, small, low, make_pending_gpu_pod("big", 8)])) == is_offered


def test_other_waiting_pods_may_take_the_room(offer, run):
    objects = [
        *make_two_nodes(),
        make_pending_gpu_pod("peer", 8),
        make_pending_gpu_pod("later", 8, priority=-1),
    ]
    assert offer(objects)["rivals"] == ["default/peer"]
    assert "other waiting pods could take it: default/peer." in run("explain", "big", objects).words
    assert (
        offer([*make_two_nodes(), make_pending_gpu_pod("first", 8, priority=1, preemptionPolicy="Never")])
        is None
    )


def test_a_gang_that_needs_too_many_moves_is_given_up_in_counted_steps(offer, monkeypatch):
    looks, pods_on = [], Cluster.pods_on
    monkeypatch.setattr(Cluster, "pods_on", lambda self, name: looks.append(name) or pods_on(self, name))
    nodes = [f"n{i}" for i in range(100)]
    pods = [make_replica(f"on-{node}", node, 1) for node in nodes]
    assert offer([*map(make_gpu_node, nodes), *pods, *make_gpu_gang(13)], name="big-0") is None
    assert len(looks) < 1500
    assert len(offer([*map(make_gpu_node, nodes), *pods, *make_gpu_gang(12)], name="big-0")["moves"]) == 12


def test_the_search_needs_no_manifests_and_leaves_no_trace(write):
    reader = ManifestReader()
    pinned = make_replica("pinned", "n0", 1, **STAYING["karpenter"])
    reader.read_paths([write([*make_two_nodes(), make_gpu_node("n0"), pinned, make_node("plain")])])
    snapshot = ClusterSnapshot(reader.manifests)
    snapshot.manifests[POD].clear()
    simulation = Simulation(snapshot, load_profiles_from_snapshot(snapshot, lambda pool: Registry(), None))
    cluster = simulation.cluster
    before = dict(cluster.pods), set(cluster.nodes.infos), set(cluster.assumed)
    for _ in range(2):
        plan = (
            explain_existing_pod(PendingClassifier(snapshot, simulation), snapshot.pods["default/big"])
            .suggestions[0]
            .plan
        )
        assert [move.pod.name for move in plan.moves] == ["small"]
        assert (cluster.pods, set(cluster.nodes.infos), cluster.assumed) == before
