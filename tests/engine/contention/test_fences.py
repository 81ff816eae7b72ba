"""When a node is fenced, and that the fence goes again."""

import random

import pytest

from scheduler.engine.contention.fences import FOREIGN_FENCE_TIMEOUT
from scheduler.engine.effects import BindPod, SetFence
from tests.engine.contention.harness import (
    DENIAL,
    REPLICA_SET,
    SharedCluster,
    create_cluster_with_stream,
    make_foreign_pod,
    mark_not_scheduled,
    set_fence_owner,
)
from tests.support import make_node, make_pod
from tests.support.gangs import SIZE

JOB = {"apiVersion": "batch/v1", "kind": "Job", "name": "g", "uid": "g", "controller": True}


def make_members(size, names, **fields):
    metadata = {"annotations": {SIZE: str(size)}, "ownerReferences": [JOB]}
    return [make_pod(name, metadata=metadata, **fields) for name in names]


def test_with_capacity_to_spare_a_stream_delays_nothing():
    cluster, _ = create_cluster_with_stream(4)
    cluster.put(*(make_pod(f"ours-{i}", cpu=1) for i in range(8)))
    cluster.advance()
    assert all(cluster.get_node_name(f"ours-{i}") for i in range(8))
    assert not cluster.fence_writes


def test_a_pod_that_needs_a_whole_node_gets_one_fenced_node_beside_a_stream():
    cluster, on_tick = create_cluster_with_stream(4)
    cluster.put(make_pod("ours", cpu=4))
    cluster.advance(2.2, on_tick)
    assert cluster.get_fenced_nodes() == [cluster.get_node_name("ours")]
    cluster.advance(1.5, on_tick)
    assert [effect.is_present for effect in cluster.fence_writes] == [True, False]


def test_a_gang_gets_all_of_its_nodes_beside_a_stream():
    cluster, on_tick = create_cluster_with_stream(3)
    cluster.put(*make_members(3, "abc", cpu=4))
    cluster.advance(5, on_tick)
    assert sorted(map(cluster.get_node_name, "abc")) == ["n0", "n1", "n2"]
    assert cluster.get_fenced_nodes() == []


def test_without_the_permission_the_message_says_what_is_lacking():
    cluster, on_tick = create_cluster_with_stream(1, may_fence=False)
    cluster.put(make_pod("ours", cpu=4))
    cluster.advance(3, on_tick)
    assert cluster.get_node_name("ours") is None
    assert cluster.reports["ours"].message.endswith(DENIAL)
    cluster.may_fence = True
    cluster.advance(12, on_tick)
    assert (cluster.get_node_name("ours"), cluster.engine.fence_denial) == ("n0", "")


def test_pods_that_were_unsettled_before_the_fence_are_waited_for():
    cluster = SharedCluster(make_node("n"), make_node("spare", cpu=1, pods=9999))
    cluster.put(*(make_foreign_pod(f"t{i}", cpu=1) for i in range(8)), make_pod("ours", cpu=4))
    for index in reversed(range(8)):
        cluster.advance(1)
        assert cluster.get_node_name("ours") is None
        cluster.refuse_pod(f"t{index}")
    cluster.advance(1.5)
    assert cluster.get_node_name("ours") == "n"


def test_a_fence_stays_until_the_binding_has_been_seen():
    cluster, on_tick = create_cluster_with_stream(1)
    apply_effect, bindings = cluster.apply_effect, []
    cluster.apply_effect = lambda e: bindings.append(e) if isinstance(e, BindPod) else apply_effect(e)
    cluster.put(make_pod("ours", cpu=4))
    cluster.advance(20, on_tick)
    assert (len(bindings), [effect.is_present for effect in cluster.fence_writes]) == (1, [True])
    apply_effect(bindings[0])
    cluster.advance(2, on_tick)
    assert cluster.get_fenced_nodes() == []


def test_a_new_leader_removes_the_fences_that_nothing_needs():
    cluster = SharedCluster(set_fence_owner(make_node("n", taints=["keep=me:NoSchedule"]), "berth"))
    cluster.advance(1)
    assert cluster.nodes["n"]["spec"]["taints"] == [{"key": "keep", "value": "me", "effect": "NoSchedule"}]


def test_another_berths_fence_defers_pods_until_it_is_stale():
    cluster = SharedCluster(set_fence_owner(make_node("n"), "other"), make_pod("ours", cpu=1))
    cluster.advance(5)
    assert cluster.reports["ours"].message.startswith("Deferred for scheduler other,")
    cluster.wait(FOREIGN_FENCE_TIMEOUT)
    cluster.advance(1)
    assert (cluster.fence_writes, cluster.get_node_name("ours")) == ([SetFence("n", "other", False)], "n")


def create_full_cluster(*, waiting_count, victim_metadata=None, **options):
    victims = (
        make_foreign_pod(f"victim-{i}", cpu=4, node=f"n{i}", metadata=victim_metadata) for i in range(2)
    )
    waiting = (mark_not_scheduled(make_foreign_pod(f"waiting-{i}", cpu=4)) for i in range(waiting_count))
    cluster = SharedCluster(make_node("n0"), make_node("n1"), *victims, *waiting, **options)
    cluster.advance(3)
    return cluster


@pytest.mark.parametrize(
    "options",
    [{"waiting_count": 2}, {"waiting_count": 0, "victim_metadata": {"ownerReferences": [REPLICA_SET]}}],
)
def test_a_contested_node_is_fenced_before_its_pod_is_evicted(options):
    cluster = create_full_cluster(**options)
    cluster.put(make_pod("ours", cpu=4, priority=9))
    cluster.advance(0.8)
    [(_, fenced_nodes)] = cluster.evicted
    assert fenced_nodes == [cluster.get_node_name("ours")]
    cluster.advance(2)
    assert cluster.get_fenced_nodes() == []


def test_all_nodes_of_a_gang_are_fenced_before_any_eviction():
    cluster = create_full_cluster(waiting_count=2)
    cluster.put(*make_members(2, "ab", cpu=4, priority=9))
    cluster.advance(3)
    assert [nodes for _, nodes in cluster.evicted] == [["n0", "n1"]] * 2
    assert sorted(map(cluster.get_node_name, "ab")) == ["n0", "n1"]


def test_a_node_that_is_not_contested_is_not_fenced():
    cluster = create_full_cluster(waiting_count=0)
    cluster.put(make_pod("ours", cpu=4, priority=9))
    cluster.advance()
    assert (len(cluster.evicted), cluster.fence_writes) == (1, [])


def test_a_preemptor_that_is_deleted_before_its_fence_evicts_nothing():
    cluster = create_full_cluster(waiting_count=2)
    cluster.put(make_pod("ours", cpu=4, priority=9))
    cluster.advance(0.2)
    cluster.delete_pod("ours")
    cluster.advance(3)
    assert (cluster.evicted, cluster.get_fenced_nodes(), cluster.engine.cluster.evicting) == ([], [], set())


def test_without_the_permission_nothing_is_evicted_for_another_schedulers_benefit():
    cluster = create_full_cluster(waiting_count=2, may_fence=False)
    cluster.put(make_pod("ours", cpu=4, priority=9))
    cluster.advance(30)
    assert cluster.evicted == []
    cluster.advance(0.2)
    assert cluster.reports["ours"].message.endswith(DENIAL)


def test_without_the_permission_a_controllers_pod_is_evicted_once():
    metadata = {"ownerReferences": [REPLICA_SET]}
    cluster = create_full_cluster(waiting_count=0, victim_metadata=metadata, may_fence=False)
    delete_pod = cluster.delete_pod

    def replace_pod(name):
        node = cluster.get_node_name(name)
        delete_pod(name)
        cluster.put(make_foreign_pod(f"{name}-again", cpu=4, node=node, metadata=metadata))

    cluster.delete_pod = replace_pod
    cluster.put(make_pod("ours", cpu=4, priority=9))
    cluster.advance(30)
    assert len(cluster.evicted) == 1


@pytest.mark.parametrize(("priority", "expected"), [(0, ["n0"]), (1, [])])
def test_a_lost_members_node_is_fenced_unless_a_pod_of_higher_priority_needs_it(priority, expected):
    first, second = make_members(2, "ab", cpu=4)
    first["spec"]["nodeName"], second["spec"]["nodeName"] = "n0", "n1"
    cluster = SharedCluster(make_node("n0"), make_node("n1"), first, second)
    cluster.put(mark_not_scheduled(make_foreign_pod("waiting", cpu=4, priority=priority)))
    cluster.delete_pod("a")
    cluster.advance(2)
    assert cluster.get_fenced_nodes() == expected


@pytest.mark.parametrize("interval", [0.3, 60])
@pytest.mark.parametrize(("priority", "low", "high"), [(0, 0.35, 0.6), (1, 0, 0)])
def test_freed_capacity_is_shared_at_equal_priority(interval, priority, low, high):
    """The other scheduler takes every freed node that has no fence, before we can."""
    node_count, release_count, rng = 10, 40 if interval < 1 else 24, random.Random(1)
    cluster = SharedCluster(*(make_node(f"n{i}") for i in range(node_count)))
    cluster.put(*(make_foreign_pod(f"running-{i}", cpu=4, node=f"n{i}") for i in range(node_count)))
    theirs = [f"theirs-{i}" for i in range(release_count + 1)]
    cluster.put(*(mark_not_scheduled(make_foreign_pod(name, cpu=4, priority=priority)) for name in theirs))
    cluster.put(*(make_pod(f"ours-{i}", cpu=4, preemptionPolicy="Never") for i in range(release_count)))
    cluster.advance(3)
    for _ in range(release_count):
        node = f"n{rng.randrange(node_count)}"
        for pod in list(cluster.engine.cluster.pods_on(node)):
            cluster.delete_pod(pod.name)
        if node not in cluster.get_fenced_nodes():
            cluster.advance()
            cluster.bind_pod(theirs.pop(), node)
        cluster.advance(min(interval, 2))
        for _ in range(round(max(interval - 2, 0) / 0.5)):
            cluster.wait(0.5)
            cluster.apply_effects()
    own_count = len(theirs) - 1
    assert low <= own_count / release_count <= high
    assert cluster.engine.cluster.nodes.count_overcommitted() == 0
    cluster.wait(3600)
    cluster.advance(2)
    assert cluster.get_fenced_nodes() == []
