"""Which nodes a pod may use beside other schedulers' Pending pods, and for how long those count."""

import itertools
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scheduler.engine.contention.demand import MAX_SHAPES
from scheduler.engine.contention.foreign_scheduler import STALL_TIMEOUT, UNKNOWN_SCHEDULER_TIMEOUT
from scheduler.engine.effects import BindPod
from scheduler.framework.interface import Wait
from scheduler.model.kind import Served
from scheduler.plugins.devices.kinds import CLAIM, CLASS, SLICE
from tests.engine.contention.harness import KUBE, SharedCluster, make_foreign_pod, mark_not_scheduled
from tests.support import make_container, make_node, make_pod
from tests.support.devices import claiming, gpus, make_device_class, make_resource_claim, make_slice
from tests.support.engine import GPU, built_in, edited, near, node_terms, pod_term
from tests.support.gangs import make_job
from tests.support.storage import SELECTED_NODE, make_claim, mounts

# Long enough for a pod to stop predicting further arrivals, and too short for a stall.
ARRIVAL_SECONDS = 0.6


def use_port(port, **fields):
    return {"containers": [make_container(ports=[{"containerPort": 1, "hostPort": port, **fields}])]}


def pin_to(node):
    return {
        "affinity": node_terms(
            {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
        )
    }


def is_deferred(cluster, **fields):
    """Whether a new pod of ours is left unbound, though it fits."""
    name = f"ours-{len(cluster.pods)}"
    cluster.put(make_pod(name, **fields))
    cluster.advance()
    if cluster.get_node_name(name):
        return False
    assert name not in cluster.reports
    cluster.delete_pod(name)
    return True


@pytest.mark.parametrize(
    ("foreign", "count", "ours", "expected"),
    [
        ({"cpu": 1}, 3, {"cpu": 1}, False),
        ({"cpu": 1}, 4, {"cpu": 1}, True),
        ({"cpu": 1}, 1, {"cpu": 4}, True),
        # Only one of them fits, however many there are.
        ({"cpu": 3}, 9, {"cpu": 1}, False),
        ({"cpu": 5}, 9, {"cpu": 4}, False),
        ({"cpu": 4}, 1, {"requests": {GPU: 2}}, False),
        ({"requests": {GPU: 1}}, 1, {"requests": {GPU: 2}}, True),
        ({"requests": {"example.com/absent": 1}, "cpu": 4}, 1, {"cpu": 1}, False),
        ({}, 9, {}, False),
        ({}, 10, {}, True),
        ({"cpu": 4, "nodeSelector": {"disk": "ssd"}}, 1, {"cpu": 1}, False),
        ({"cpu": 4, "schedulingGates": [{"name": "g"}]}, 1, {"cpu": 1}, False),
        ({"cpu": 4, "metadata": {"deletionTimestamp": "2100-01-01T00:00:00Z"}}, 1, {"cpu": 1}, False),
        ({"cpu": 4, **pin_to("n")}, 1, {"cpu": 1}, True),
        ({"cpu": 4, **pin_to("other")}, 1, {"cpu": 1}, False),
        (use_port(80), 1, use_port(80), True),
        (use_port(80), 1, use_port(81), False),
        (use_port(80), 1, use_port(80, protocol="UDP"), False),
        (use_port(80, hostIP="10.0.0.1"), 1, use_port(80), True),
        (use_port(80, hostIP="10.0.0.1"), 1, use_port(80, hostIP="10.0.0.2"), False),
    ],
)
def test_a_pod_must_fit_after_the_unsettled_pods(foreign, count, ours, expected):
    cluster = SharedCluster(make_node("n", pods=10, resources={GPU: 2}))
    cluster.put(*(make_foreign_pod(f"theirs-{i}", **foreign) for i in range(count)))
    cluster.advance(ARRIVAL_SECONDS)
    assert is_deferred(cluster, **ours) == expected


@pytest.mark.parametrize("node", [{"taints": ["pool=x:NoSchedule"]}, {"unschedulable": True}])
def test_pods_do_not_count_on_a_node_that_they_do_not_tolerate(node):
    cluster = SharedCluster(make_node("n", **node), make_foreign_pod("theirs", cpu=4))
    assert not is_deferred(cluster, cpu=4, tolerations=[{"operator": "Exists"}])


def test_a_node_with_headroom_wins_over_one_with_a_higher_score():
    large, small = make_node("large", cpu=16, labels={"size": "l"}), make_node("small")
    cluster = SharedCluster(large, small, make_foreign_pod("theirs", cpu=16, nodeSelector={"size": "l"}))
    cluster.put(make_pod("ours", cpu=1))
    cluster.advance()
    assert cluster.get_node_name("ours") == "small"


def test_a_pod_like_the_latest_arrival_is_expected_for_a_moment():
    cluster = SharedCluster(make_node("n"), make_foreign_pod("theirs", cpu=2))
    cluster.bind_pod("theirs", "n")
    assert is_deferred(cluster, cpu=1)
    cluster.advance(ARRIVAL_SECONDS)
    assert not is_deferred(cluster, cpu=1)


def test_a_deferred_pod_says_for_whom_and_preempts_nothing_until_it_is_unschedulable():
    cluster = SharedCluster(make_node("n"), make_pod("low", cpu=2, node="n"), may_fence=False)
    cluster.put(make_foreign_pod("theirs", cpu=2, priority=9), make_pod("ours", cpu=2, priority=5))
    cluster.advance(1)
    report = cluster.reports["ours"]
    assert (report.reason, cluster.evicted) == ("Deferred", [])
    assert report.message.startswith(f"Deferred for scheduler {KUBE}, ")
    assert cluster.engine.count_deferred_pods() == {KUBE: 1}
    cluster.bind_pod("theirs", "n")
    cluster.advance(1)
    assert ([name for name, _ in cluster.evicted], cluster.get_node_name("ours")) == (["low"], "n")
    assert not cluster.engine.count_deferred_pods()


def test_a_short_deferral_is_not_reported():
    cluster = SharedCluster(make_node("n"), make_foreign_pod("theirs", cpu=4))
    cluster.advance(ARRIVAL_SECONDS)
    cluster.put(make_pod("ours", cpu=1))
    cluster.advance(0.1)
    cluster.refuse_pod("theirs")
    cluster.advance(1.5)
    assert (cluster.get_node_name("ours"), cluster.fence_writes) == ("n", [])


def create_full_cluster_with_refused_pod(**fields):
    cluster = SharedCluster(make_node("n"), make_pod("running", cpu=4, node="n"))
    cluster.put(mark_not_scheduled(make_foreign_pod("theirs", **{"cpu": 4} | fields)))
    cluster.advance(3)
    return cluster


@pytest.mark.parametrize(
    "free_capacity",
    [
        lambda cluster: cluster.delete_pod("running"),
        lambda cluster: cluster.put(edited(cluster.pods["running"], status={"phase": "Succeeded"})),
        lambda cluster: cluster.put(make_node("n", cpu=8)),
        lambda cluster: cluster.put(make_node("new")),
    ],
)
def test_a_refused_pod_counts_briefly_on_a_node_that_gains_capacity(free_capacity):
    cluster = create_full_cluster_with_refused_pod()
    free_capacity(cluster)
    cluster.advance(0.8)
    assert is_deferred(cluster, cpu=1)
    cluster.advance(0.4)
    assert not is_deferred(cluster, cpu=1)


@pytest.mark.parametrize("fields", [{"cpu": 5}, {"nodeSelector": {"disk": "ssd"}}])
def test_a_refused_pod_that_cannot_use_the_capacity_delays_nothing(fields):
    cluster = create_full_cluster_with_refused_pod(**fields)
    cluster.delete_pod("running")
    assert not is_deferred(cluster, cpu=4)


def test_one_freed_slot_defers_one_of_many_waiting_pods_and_the_next_if_that_is_deleted():
    cluster = create_full_cluster_with_refused_pod()
    cluster.put(*(make_pod(f"ours-{i}", cpu=4) for i in range(20)))
    cluster.advance()
    cluster.delete_pod("running")
    cluster.advance(0.5)
    assert cluster.engine.count_deferred_pods() == {KUBE: 1}
    cluster.delete_pod("ours-0")
    cluster.advance(1)
    assert cluster.get_node_name("ours-1") == "n"


def test_refused_pods_count_for_as_long_as_their_scheduler_works_through_its_bindings():
    cluster = SharedCluster(*(mark_not_scheduled(make_foreign_pod(f"t{i}", cpu=4)) for i in range(40)))
    cluster.advance(3)
    cluster.put(*(make_node(f"n{i}") for i in range(40)))
    for index in range(39):
        cluster.advance(0.5)
        cluster.bind_pod(f"t{index}", f"n{index}")
    assert is_deferred(cluster, cpu=1)


@pytest.mark.parametrize(
    "event",
    [
        lambda cluster: cluster.bind_pod("t0", "a"),
        lambda cluster: cluster.put(make_pod("db", labels={"app": "db"}, node="a")),
    ],
    ids=["one is bound", "the pod that they need arrives"],
)
def test_refused_pods_count_everywhere_when_they_wake_with_no_capacity_freed(event):
    cluster = SharedCluster(make_node("a"), make_node("b"))
    followers = (make_foreign_pod(f"t{i}", cpu=4, affinity=near(pod_term("db"))) for i in range(2))
    cluster.put(*map(mark_not_scheduled, followers))
    cluster.advance(3)
    event(cluster)
    assert is_deferred(cluster, cpu=1)


def test_a_backlog_of_pods_that_are_all_being_refused_delays_nothing_until_one_is_bound():
    cluster = SharedCluster(make_node("a"), make_node("b"))
    cluster.put(*(make_foreign_pod(f"t{i}", cpu=1, affinity=near(pod_term("db"))) for i in range(50)))
    for index in range(10):
        cluster.refuse_pod(f"t{index}")
        cluster.advance(0.1)
    assert not is_deferred(cluster, cpu=1)
    cluster.bind_pod("t10", "a")
    assert is_deferred(cluster, cpu=1)


def test_many_unschedulable_pods_of_many_sizes_delay_nothing():
    pods = (mark_not_scheduled(make_foreign_pod(f"t{i}", cpu=5 + i)) for i in range(4 * MAX_SHAPES))
    assert not is_deferred(SharedCluster(make_node("n"), *pods), cpu=4)


def test_more_feasible_shapes_than_the_limit_close_the_node():
    pods = (make_foreign_pod(f"t{i}", memory=1 + i) for i in range(MAX_SHAPES + 1))
    assert is_deferred(SharedCluster(make_node("n", pods=10_000), *pods), cpu=1)


def test_an_absent_scheduler_delays_pods_once():
    cluster = SharedCluster(make_node("n"), make_foreign_pod("t", cpu=4, scheduler="absent"))
    cluster.advance(UNKNOWN_SCHEDULER_TIMEOUT - 0.2)
    assert is_deferred(cluster, cpu=1)
    cluster.advance(0.4)
    assert not is_deferred(cluster, cpu=1)
    cluster.delete_pod("t")
    for name in ("absent", "also-absent"):
        cluster.put(make_foreign_pod(f"for-{name}", cpu=2, scheduler=name))
        assert not is_deferred(cluster, cpu=1)


def test_the_pods_of_a_stalled_scheduler_count_again_once_it_makes_progress():
    cluster = SharedCluster(make_node("n"), *(make_foreign_pod(f"t{i}", cpu=1) for i in range(4)))
    cluster.advance(UNKNOWN_SCHEDULER_TIMEOUT + 1)
    cluster.bind_pod("t0", "n")
    cluster.advance(STALL_TIMEOUT - 0.5)
    assert is_deferred(cluster, cpu=1)
    cluster.advance(1)
    assert not is_deferred(cluster, cpu=1)


def test_time_without_a_watch_does_not_count_as_a_stall():
    cluster = SharedCluster(make_node("n"), make_foreign_pod("t", cpu=4))
    cluster.wait(60)
    assert is_deferred(cluster, cpu=1)


def test_a_pod_that_its_scheduler_never_settles_stops_counting_while_later_pods_settle():
    cluster = SharedCluster(make_node("n"), make_node("other"), make_foreign_pod("stuck", cpu=4))
    for index in range(STALL_TIMEOUT + 2):
        assert index > STALL_TIMEOUT or is_deferred(cluster, cpu=1)
        cluster.put(make_foreign_pod(f"t{index}"))
        cluster.bind_pod(f"t{index}", "other")
        cluster.advance(1)
    assert not is_deferred(cluster, cpu=1)


def test_a_pod_that_waits_for_its_volume_keeps_counting_on_the_selected_node():
    claim = make_claim("data", "slow", metadata={"annotations": {SELECTED_NODE: "n"}})
    cluster = SharedCluster(make_node("n"), claim, make_foreign_pod("t", cpu=4, volumes=mounts("data")))
    cluster.advance(30)
    assert is_deferred(cluster, cpu=1)
    cluster.put(make_node("other"))
    assert not is_deferred(cluster, cpu=4)


def create_device_cluster(*slices):
    cluster = SharedCluster(make_node("a", labels={"n": "a"}), make_node("b"), make_device_class(), *slices)
    for kind in (CLAIM, CLASS, SLICE):
        cluster.engine.upsert(Served(kind.key), 0)
    cluster.put(make_resource_claim("theirs"), make_resource_claim("ours"))
    cluster.put(make_foreign_pod("t", resourceClaims=claiming("theirs"), nodeSelector={"n": "a"}))
    cluster.put(make_pod("ours", resourceClaims=claiming("ours")))
    cluster.advance()
    return cluster


def test_no_device_is_allocated_on_a_node_where_another_scheduler_may_be_allocating():
    assert create_device_cluster(make_slice("a", gpus(8))).engine.count_deferred_pods() == {KUBE: 1}
    cluster = create_device_cluster(make_slice("a", gpus(8)), make_slice("b", gpus(1)))
    assert [pod.name for pod in cluster.engine.cluster.pods_on("b")] == ["ours"]


def test_no_device_of_a_pool_for_all_nodes_is_allocated_while_another_scheduler_may_be_allocating():
    cluster = create_device_cluster(make_slice(None, gpus(8), pool="fabric", allNodes=True))
    assert cluster.engine.count_deferred_pods() == {KUBE: 1}


def test_a_pod_that_has_waited_at_permit_needs_headroom_again():
    verdicts = [Wait(60)]
    cluster = SharedCluster(
        make_node("n"), plugins=[built_in(permit=lambda *_: verdicts[-1])], may_fence=False
    )
    cluster.put(make_pod("ours", cpu=3))
    cluster.advance(0.5)
    cluster.put(make_foreign_pod("theirs", cpu=3))
    verdicts.append(None)
    cluster.advance(1.5)
    assert cluster.get_node_name("ours") is None
    cluster.bind_pod("theirs", "n")
    cluster.advance(3)
    assert (cluster.reports["ours"].reason, cluster.get_node_name("ours")) == ("Unschedulable", None)


def test_a_gang_is_deferred_whole():
    template = make_job("g", 2, cpu=4)["spec"]["template"]
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "g", "uid": "g", "controller": True}
    metadata = template["metadata"] | {"ownerReferences": [owner]}
    cluster = SharedCluster(make_node("a", labels={"n": "a"}), make_node("b"), may_fence=False)
    cluster.put(make_foreign_pod("theirs", cpu=1, nodeSelector={"n": "a"}))
    cluster.put(*(make_pod(f"g{i}", cpu=4, metadata=metadata) for i in range(2)))
    cluster.advance(1)
    assert [report.reason for report in cluster.reports.values()] == ["Deferred", "Deferred"]
    assert not cluster.engine.cluster.assumed
    cluster.delete_pod("theirs")
    cluster.advance(0.2)
    assert {cluster.get_node_name("g0"), cluster.get_node_name("g1")} == {"a", "b"}


@pytest.mark.parametrize(("peer", "expected"), [("a-berth", True), ("z-berth", False)])
def test_of_two_berths_that_defer_the_one_with_the_smaller_name_goes_first(peer, expected):
    cluster = SharedCluster(make_node("n"), make_foreign_pod("theirs", cpu=4, scheduler=peer))
    cluster.refuse_pod("theirs", reason="Deferred")
    cluster.advance(10)
    assert is_deferred(cluster, cpu=1) == expected


SIZES = st.fixed_dictionaries({"cpu": st.integers(0, 5), "memory": st.integers(0, 5)})


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.lists(SIZES, max_size=5), st.lists(SIZES, min_size=1, max_size=4), st.integers(2, 6))
def test_no_choice_of_the_other_scheduler_overfills_a_node(theirs, ours, pod_limit):
    """The reference tries every subset of the unsettled pods that the other scheduler could have assumed."""
    capacity = Counter(cpu=8, memory=8, pods=pod_limit)
    cluster = SharedCluster(make_node("n", **capacity))
    cluster.put(*(make_foreign_pod(f"t{i}", **size) for i, size in enumerate(theirs)))
    cluster.advance(ARRIVAL_SECONDS)
    cluster.put(*(make_pod(str(i), **size) for i, size in enumerate(ours)))
    placed = [ours[int(effect.pod.name)] for effect in cluster.run() if isinstance(effect, BindPod)]

    def fits(sizes):
        return sum((Counter(size, pods=1) for size in sizes), Counter()) <= capacity

    for count in range(len(theirs) + 1):
        for assumed in itertools.combinations(theirs, count):
            assert not fits(assumed) or fits([*assumed, *placed])
    if fits([*theirs, *ours]):
        assert len(placed) == len(ours)
