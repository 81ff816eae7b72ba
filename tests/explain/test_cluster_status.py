"""`berth status`, on files."""

import pytest

from tests.support import make_node, make_pod
from tests.support.builders import make_owner_reference
from tests.support.commands import JSON
from tests.support.devices import DRIVER
from tests.support.engine import GPU, edited
from tests.support.gpu_cluster import make_allocated_claim_and_pod, make_gpu_cluster
from tests.support.quota_cluster import make_configuration, mark_all_stored
from tests.support.schedulers import (
    POOL,
    make_lease,
    make_pending_pod,
    make_pooled_nodes,
    make_read_record,
    make_release,
)
from tests.support.storage import SELECTED_NODE, make_claim, make_class, mounts
from tests.support.team_cluster import filling, gang, job, nodes, quota


def make_pending_replica(name, owner, **fields):
    reference = make_owner_reference("StatefulSet", owner)
    return edited(
        make_pending_pod("default-scheduler", name, **fields), metadata={"ownerReferences": [reference]}
    )


def get_causes(result):
    return {each["name"]: each["cause"] for each in result.json["waiting"]}


def test_a_healthy_cluster_says_so(run):
    result = run("status", mark_all_stored(make_node("n"), make_pod("p", node="n")))
    assert (result.code, result.out.splitlines()[0]) == (0, "No pod is waiting; 1 pod on 1 node.")


def test_waiting_pods_are_grouped_by_workload_and_cause_with_the_oldest_age_and_a_remedy(run):
    pods = [
        make_pending_replica("db-0", "db", cpu=1, node="n"),
        make_pending_replica("db-1", "db", cpu=4, age=7200),
        make_pending_replica("db-2", "db", cpu=4, age=60),
        make_pending_replica("db-3", "db", cpu=4, schedulingGates=[{"name": "example.com/hold"}]),
    ]
    objects = [make_read_record(), *mark_all_stored(make_node("n", cpu=4)), *pods]
    result = run("status", objects, *JSON)
    first, second = result.json["waiting"]
    assert result.code == 0
    assert first == {
        "namespace": "default",
        "kind": "StatefulSet",
        "name": "db",
        "schedulerName": "default-scheduler",
        "cause": "noRoom",
        "urgency": 1,
        "message": "1 Insufficient cpu",
        "pods": 2,
        "replicas": 4,
        "podNames": ["db-1", "db-2"],
        "ageSeconds": 7200,
        "nearest": "n: needs 4 CPU, 3 free",
        "remedy": "add a node like n",
    }
    assert (second["cause"], second["podNames"]) == ("gated", ["db-3"])
    assert "StatefulSet default/db: 2 of 4 pods, 2h, no room" in run("status", objects).words


def test_what_is_broken_comes_before_what_is_older(run):
    pods = make_pending_pod("batch", "leaderless", age=300), make_pending_pod("bacth", "typo", age=200)
    old = make_pending_pod("default-scheduler", "huge", cpu=99, age=9000)
    objects = [
        make_read_record(),
        make_release(nodePool=POOL),
        make_lease("ops/berth-batch", 300),
        *make_pooled_nodes(),
        *pods,
        old,
    ]
    result = run("status", objects, *JSON)
    assert list(get_causes(result).items()) == [
        ("leaderless", "noLeader"),
        ("typo", "noScheduler"),
        ("huge", "noNode"),
    ]
    assert result.json["waiting"][1]["remedy"] == "set schedulerName to batch"
    words = run("status", objects).words
    assert words.startswith("1 scheduler without a leader, 3 pods waiting in 3 workloads")
    assert "batch: NO LEADER (release batch in namespace ops)" in words


def test_a_leader_is_named(run):
    words = run(
        "status", [make_read_record(), make_release(), make_lease("ops/berth-batch"), make_node("n")]
    ).words
    assert "batch: led by replica-1 (release batch in namespace ops)" in words


def test_gangs_that_lack_members_or_room_or_have_lost_a_member(run):
    few, large = gang("afew", 2, min_member=3), gang("alarge", 3)
    short = gang("ashort", 1, on=["n0"], min_member=2)
    result = run("status", mark_all_stored(*nodes(3), *few, *large, *short), *JSON)
    messages = {
        each["name"]: (each["kind"], each["cause"], each["message"]) for each in result.json["waiting"]
    }
    assert messages == {
        "afew": ("PodGroup", "gang", "PodGroup a/afew: 2 of 3 members exist"),
        "alarge": ("PodGroup", "noRoom", f"PodGroup a/alarge: 2 of 3 fit: 3 Insufficient {GPU}"),
    }
    assert [each["title"] for each in result.json["partialGangs"]] == ["PodGroup a/ashort"]


def test_room_that_is_held_for_a_nominee_is_named_and_is_not_free(run):
    nominee = job("a0", 6) | {"status": {"nominatedNodeName": "n0"}}
    result = run("status", mark_all_stored(*nodes(1), nominee), *JSON)
    assert result.json["holds"] == [{"reason": "nominated for Pod a/a0", "nodes": ["n0"]}]
    assert (get_causes(result), result.json["pools"][0]["resources"][GPU]["free"]) == (
        {"a0": "preempting"},
        2,
    )


def test_teams_are_set_against_their_quotas(run, write):
    objects = mark_all_stored(
        *nodes(2), quota("a", 2, 8), quota("b", 4), *filling("a", "n0"), job("a-more", 1)
    )
    config = "--config", write(make_configuration())
    rows = [line.split() for line in run("status", objects, *config).out.splitlines()]
    assert ["a", GPU, "8", "2", "8", "6", "1"] in rows
    assert ["b", GPU, "0", "4", "-", "0", "0"] in rows
    (work,) = run("status", objects, *config, *JSON).json["waiting"]
    assert (work["cause"], "has a max of 8" in work["message"]) == ("quota", True)


@pytest.mark.parametrize(
    ("second", "said"),
    [
        ({}, "12 of 16 GPUs free; the largest pod that fits takes 7"),
        ({"cpu": 8}, "12 of 16 GPUs free, 5 of them usable; the largest pod that fits takes 5"),
    ],
)
def test_a_pool_says_how_much_of_what_is_free_is_usable(run, second, said):
    pods = job("a0", 3, node="n0"), job("a1", 1, node="n1", **second)
    assert said in run("status", mark_all_stored(*nodes(2, cpu=8), *pods)).words


def test_a_cordoned_nodes_gpus_are_not_usable(run):
    words = run("status", mark_all_stored(edited(nodes(1)[0], spec={"unschedulable": True}))).words
    assert "1 node, 1 cordoned or not ready 8 of 8 GPUs free, all on nodes that can take no pod" in words


def test_nodes_fall_into_pools_by_release_cloud_label_and_taint(run):
    others = [
        make_node("cloud", labels={"karpenter.sh/nodepool": "spot"}),
        make_node("tainted", taints=["team=ml:NoSchedule"]),
        make_node("sick", taints=["node.kubernetes.io/unreachable:NoSchedule"]),
    ]
    pools = run("status", [make_release(nodePool=POOL), *make_pooled_nodes(), *others], *JSON).json["pools"]
    assert {each["name"]: each["nodes"] for each in pools} == {"default": 2, POOL: 1, "spot": 1, "team=ml": 1}


def test_devices_count_by_their_driver(run):
    (pool,) = run("status", [*make_gpu_cluster(4), *make_allocated_claim_and_pod("p", "n0")], *JSON).json[
        "pools"
    ]
    assert pool["resources"][f"{DRIVER} devices"] == {"total": 4, "free": 3, "usable": 3, "largest": 3}


def test_many_workloads_fill_one_screen_and_wide_lists_all(run):
    objects = mark_all_stored(make_node("n"), *(make_pod(f"p{i:02}", cpu=9) for i in range(40)))
    out = run("status", objects).out
    assert len(out.splitlines()) <= 40
    assert "And 34 more pods: 34 no suitable node" in out
    assert "Pod default/p39" in run("status", objects, "-o", "wide").out


def test_pods_that_only_the_files_hold_are_placed_first(run):
    result = run("status", [make_node("n", cpu=4), make_pod("a", cpu=3), make_pod("b", cpu=3)], *JSON)
    assert (result.json["pods"], get_causes(result)) == (1, {"b": "noRoom"})


def test_a_message_cannot_steer_the_terminal(run):
    refused = make_pending_pod("default-scheduler", refused=5)
    refused["status"]["conditions"][0]["message"] = "\x1b[2Jwiped"
    out = run("status", [make_node("n"), refused]).out
    assert "wiped" in out
    assert "\x1b" not in out


def test_bad_input_exits_with_2(run, write):
    path = write("kind: [")
    result = run("status", "-f", path)
    assert (result.code, result.out, path in result.err) == (2, "", True)


def test_a_gang_that_waits_for_a_gated_member_is_not_said_to_lack_one(run):
    group, first, second = gang("ag", 2, 1)
    gated = edited(second, spec={"schedulingGates": [{"name": "example.com/hold"}]})
    held, _ = run("status", mark_all_stored(*nodes(1), group, first, gated), *JSON).json["waiting"]
    assert held["message"].startswith("PodGroup a/ag waits for its member ag-1: ")


def test_a_stale_nomination_or_a_chosen_volume_does_not_hide_the_real_cause(run):
    nominee = make_pod("nominee", nodeSelector={"a": "b"}, status={"nominatedNodeName": "n"})
    claim = edited(make_claim("c", storage_class="fast"), metadata={"annotations": {SELECTED_NODE: "n"}})
    pods = make_pod("full", cpu=4, node="n"), make_pod("mounts", cpu=1, volumes=mounts("c")), nominee
    result = run(
        "status",
        mark_all_stored(make_node("n", cpu=4), make_class("fast", "disk.example.com"), claim, *pods),
        *JSON,
    )
    assert get_causes(result) == {"nominee": "noNode", "mounts": "noRoom"}


def test_a_pod_is_not_given_its_twins_message(run):
    objects = [
        make_node("n"),
        make_pending_pod("default-scheduler", "a", refused=5),
        make_pending_pod("default-scheduler", "b"),
    ]
    messages = {each["name"]: each["message"] for each in run("status", objects, *JSON).json["waiting"]}
    assert (messages["a"][-13:], messages["b"]) == (
        "last said: no",
        "it would fit, and has not been tried yet",
    )


def test_a_configuration_that_leaves_out_the_pool_is_warned_of(run, write):
    result = run(
        "status",
        [make_release(nodePool=POOL), *make_pooled_nodes()],
        "--config",
        write(make_configuration()),
        *JSON,
    )
    assert any("--config leaves out the node pool" in each for each in result.json["warnings"])
