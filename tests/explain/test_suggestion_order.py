"""The order of `berth explain`'s remedies, and the nodes that are not meant for a pod."""

import pytest

from tests.support import make_node, make_pod
from tests.support.commands import JSON, get_suggested_steps
from tests.support.engine import away_from, pod_term
from tests.support.gpu_cluster import make_allocated_claim_and_pod, make_claim_and_pod, make_gpu_cluster
from tests.support.movable_pods import GPU, make_gpu_node, make_owned_metadata, make_pending_gpu_pod

FULL = [make_node("n1"), make_node("n2"), *(make_pod(f"x{i}", cpu=4, node=f"n{i}") for i in (1, 2))]


def test_replicas_that_repel_each_other_get_only_a_new_node(run):
    web = {
        "labels": {"app": "web"},
        "affinity": away_from(pod_term("web")),
        "metadata": make_owned_metadata("web"),
    }
    objects = [make_node("n1"), make_node("n2"), make_gpu_node("g1", taints=["accelerator=yes:NoSchedule"])]
    objects += [make_pod("a", node="n1", **web), make_pod("b", node="n2", **web), make_pod("p", **web)]
    assert get_suggested_steps(run("explain", "p", objects, *JSON).json) == [["add a node like n1"]]
    assert "g1" not in run("explain", "p", objects).out


FOREIGN = {
    f"for pods that use {GPU}": (make_gpu_node("odd", taints=[f"{GPU}:NoSchedule"]), {}),
    "of the pool team=ml": (make_node("odd", labels={"team": "ml"}, taints=["team=ml:NoSchedule"]), {}),
    "of the control plane": (
        make_node("odd", taints=["node-role.kubernetes.io/control-plane:NoSchedule"]),
        {},
    ),
    "of another kubernetes.io/arch": (make_node("odd"), {"kubernetes.io/arch": "arm64"}),
    "of another karpenter.sh/nodepool": (make_node("odd"), {"karpenter.sh/nodepool": "web"}),
}


@pytest.mark.parametrize("why", FOREIGN)
def test_a_node_that_is_not_for_the_pod_gets_one_line_and_no_advice(run, why):
    odd, labels = FOREIGN[why]
    objects = [make_node("n1", labels=labels), make_node("n2", labels=labels), *FULL[2:], odd]
    objects.append(make_pod("p", cpu=1, nodeSelector=labels))
    words = run("explain", "p", objects).words
    assert f"Not for this pod: 1 node {why} Nearest misses n1" in words
    assert "odd" not in words
    answer = run("explain", "p", objects, *JSON)
    assert get_suggested_steps(answer.json) == [["add a node like n1"]]
    assert answer.json["rejections"][-1]["nodes"] == ["odd"]


def test_a_node_outside_the_pool_is_not_relabelled_into_it(run):
    objects = [make_node("n1", labels={"tier": "a"}), FULL[2], make_node("odd"), make_pod("p", cpu=1)]
    words = run("explain", "p", objects, "--node-pool", "tier=a").words
    assert "Not for this pod: 1 node outside its scheduler's node pool" in words
    assert "odd" not in words


def test_a_pod_that_wants_gpus_may_tolerate_their_taint_which_is_never_removed(run):
    objects = [
        make_gpu_node("g1", taints=[f"{GPU}:NoSchedule"]),
        make_node("plain"),
        make_pending_gpu_pod("p", 1),
    ]
    assert get_suggested_steps(run("explain", "p", objects, *JSON).json) == [[f"tolerate {GPU}:NoSchedule"]]
    assert f"Not for this pod: 1 node with no {GPU}" in run("explain", "p", objects).words


def test_a_node_without_devices_is_not_for_a_pod_that_claims_one(run):
    objects = [
        *make_gpu_cluster(1),
        *make_allocated_claim_and_pod("a", "n0"),
        make_node("plain"),
        *make_claim_and_pod("p"),
    ]
    assert "Not for this pod: 1 node with no devices" in run("explain", "p", objects).words


def test_a_resource_that_every_node_has_sets_none_apart(run):
    node = make_node("n1", resources={"example.com/nic": 9}, taints=["a:NoSchedule"])
    assert get_suggested_steps(run("explain", "p", [node, make_pod("p")], *JSON).json)[0] == [
        "tolerate a:NoSchedule"
    ]


def test_if_no_node_is_for_the_pod_their_rules_are_shown(run):
    words = run("explain", "p", [make_gpu_node("g1", taints=[f"{GPU}:NoSchedule"]), make_pod("p")]).words
    assert f"has the taint {GPU}:NoSchedule No small change makes it fit." in words


def test_the_least_harm_comes_first(run):
    objects = [*FULL[::2], make_node("n2", taints=["a:NoSchedule"]), make_node("n3", cpu=1)]
    objects += [make_node("n4"), make_pod("db", node="n4", labels={"app": "db"})]
    answer = run("explain", "p", objects, [make_pod("p", cpu=2, affinity=away_from(pod_term("db")))], *JSON)
    assert [each[0].split()[0] for each in get_suggested_steps(answer.json)] == [
        "make",
        "tolerate",
        "add",
        "lower",
        "remove",
    ]
