"""No tenant's pods, for any scheduler, stop Berth's other pods or make it evict without end."""

import itertools

import pytest

from scheduler.engine.contention.demand import MAX_SHAPES
from tests.engine.contention.harness import (
    REPLICA_SET,
    SharedCluster,
    create_cluster_with_stream,
    make_foreign_pod,
    mark_not_scheduled,
    set_fence_owner,
)
from tests.support import make_node, make_pod
from tests.support.devices import claiming
from tests.support.engine import HOSTNAME, edited, expression, near, node_terms, pod_term

TOLERATE_ALL = [{"operator": "Exists"}]


def make_blocker(name, scheduler="absent", **fields):
    return make_foreign_pod(
        name, namespace="t", scheduler=scheduler, cpu=4, tolerations=TOLERATE_ALL, **fields
    )


def recreate_pod(cluster, number, scheduler="absent"):
    if number:
        cluster.delete_pod("blocker")
    cluster.put(make_blocker("blocker", scheduler))


def edit_pod(cluster, number, scheduler="absent"):
    pod = cluster.pods.get("blocker") or make_blocker("blocker", scheduler)
    cluster.put(
        edited(pod, spec={"tolerations": [*TOLERATE_ALL, {"key": f"k{number}", "operator": "Exists"}]})
    )


TRICKS = {
    "recreates a pod": recreate_pod,
    "recreates a pod under new names": lambda cluster, number: recreate_pod(cluster, number, f"s{number}"),
    "recreates a pod of kube-scheduler": lambda cluster, n: recreate_pod(cluster, n, "default-scheduler"),
    "edits a pod": edit_pod,
    "edits a pod of kube-scheduler": lambda cluster, number: edit_pod(cluster, number, "default-scheduler"),
    "adds pods that lack their claims": lambda cluster, number: cluster.put(
        make_blocker(f"blocker-{number}", "default-scheduler", resourceClaims=claiming("missing"))
    ),
}


@pytest.mark.parametrize("trick", TRICKS)
def test_pods_that_never_settle_and_tolerate_the_fence_delay_ours_for_seconds(trick):
    cluster, stream = create_cluster_with_stream(2)
    ticks = itertools.count()

    def on_tick():
        stream()
        number, remainder = divmod(next(ticks), 15)
        if not remainder:
            TRICKS[trick](cluster, number)

    cluster.advance(0.1, on_tick)
    cluster.put(make_pod("ours", cpu=2))
    cluster.advance(13, on_tick)
    assert cluster.get_node_name("ours")


@pytest.mark.parametrize(
    ("tolerations", "metadata", "noise_count", "expected"),
    [(TOLERATE_ALL, {"ownerReferences": [REPLICA_SET]}, 0, (2, None)), ([], None, MAX_SHAPES, (1, "n"))],
)
def test_a_preemptor_does_not_evict_without_end(tolerations, metadata, noise_count, expected):
    noise = (make_foreign_pod(f"x{i}", cpu=1, nodeSelector={"pool": f"p{i}"}) for i in range(noise_count))
    victim, *waiting = (
        make_foreign_pod(f"t{i}", cpu=4, tolerations=tolerations, metadata=metadata) for i in range(10)
    )
    cluster = SharedCluster(make_node("n"), victim, *map(mark_not_scheduled, (*noise, *waiting)))
    cluster.bind_pod("t0", "n")

    def take_free_node():
        if not list(cluster.engine.cluster.pods_on("n")) and (tolerations or not cluster.get_fenced_nodes()):
            cluster.bind_pod(waiting.pop()["metadata"]["name"], "n")

    cluster.advance(2)
    cluster.put(make_pod("ours", cpu=4, priority=9))
    cluster.advance(30 if tolerations else 3, take_free_node)
    assert (len(cluster.evicted), cluster.get_node_name("ours")) == expected


def test_deferred_pods_that_no_fence_helps_do_not_keep_others_from_theirs():
    cluster, on_tick = create_cluster_with_stream(1)
    cluster.put(set_fence_owner(make_node("x", cpu=1), "other"))
    cluster.put(*(make_pod(f"t{i}", cpu=f"{1 + i}m", nodeSelector={HOSTNAME: "x"}) for i in range(20)))
    cluster.advance(2, on_tick)
    cluster.put(make_pod("ours", cpu=4))
    cluster.advance(3, on_tick)
    assert cluster.get_node_name("ours") == "n0"


def test_pods_that_each_need_another_node_get_their_fences_together():
    cluster, on_tick = create_cluster_with_stream(10)
    cluster.put(*(make_pod(f"anchor-{i}", labels={"app": f"a{i}"}, node=f"n{i}") for i in range(10)))
    cluster.put(*(make_pod(f"ours-{i}", cpu=4, affinity=near(pod_term(f"a{i}"))) for i in range(10)))
    cluster.advance(3, on_tick)
    assert all(cluster.get_node_name(f"ours-{i}") for i in range(10))


def test_pods_of_several_sizes_leave_half_of_the_nodes_open():
    cluster, on_tick = create_cluster_with_stream(8)
    cluster.put(*(make_pod(f"ours-{i}", cpu=4, memory=1 + i % 2) for i in range(8)))
    cluster.advance(1.5, on_tick)
    assert len(cluster.get_fenced_nodes()) == 4


def test_a_large_node_affinity_is_not_evaluated_and_counts_on_every_node():
    rule = node_terms({"matchExpressions": [expression(f"key-{i}", "Exists") for i in range(100)]})
    cluster = SharedCluster(
        make_node("n"), make_foreign_pod("t", cpu=4, affinity=rule), make_pod("ours", cpu=1)
    )
    cluster.advance()
    assert cluster.engine.count_deferred_pods().total() == 1
