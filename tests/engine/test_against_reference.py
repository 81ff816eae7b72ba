"""One engine lives through random events, and must keep deciding as a fresh one and the reference do."""

import gc
from collections import Counter
from types import FunctionType, ModuleType

import pytest

from scheduler.model.limits import Limit
from scheduler.model.node import NodeInfo
from scheduler.model.pod import PodInfo
from tests.engine.history import History
from tests.engine.reference import WEIGHTS


@pytest.fixture(params=["usual bounds", "tiny bounds"])
def first_seed(request, monkeypatch):
    if request.param == "usual bounds":
        return 0
    for bound, size in {
        "framework.result_cache._MAX_ENTRIES": 2,
        "cache.counts._MAX_SELECTORS": 4,
        "cache.cluster._MAX_DERIVED": 1,
        "cache.nodes._MAX_FEATURES": 2,
        "plugins.core.namespaces._MAX_SETS": 1,
        "cache.counts._MAX_UNUSED_FOR": 3,
        "cache.label_groups._FEW": 0,
        "cache.label_groups.LABELS": Limit(2, "labels"),
        "cache.pod_table._MAX_COLUMNS": 1,
    }.items():
        monkeypatch.setattr(f"scheduler.{bound}", size)
    return 1000


def live(seed, nodes, steps, check_every=6):
    history = History(seed, nodes)
    for name in history.node_names[1:]:
        history.add_pod()
        history.add_node(name)
        history.add_pod()
    for step in range(steps):
        history.step()
        if not step % check_every:
            history.check(2)
    return history


def assert_no_pod_missed_its_wake_up(history):
    history.now += 11
    history.engine.tick(history.now)
    while history.schedule():
        pass
    assert [pod["metadata"]["name"] for pod in history.pending() if history.expected(pod).feasible] == []


def test_small_clusters(first_seed):
    seen = Counter()
    for seed in range(first_seed, first_seed + 8):
        print("seed", seed)
        history = live(seed, nodes=3 + seed % 8, steps=120)
        assert_no_pod_missed_its_wake_up(history)
        seen += history.seen
    assert set(seen) == {*WEIGHTS, "placed", "refused", "preempted", "took its nominated node"}


def test_a_cluster_that_outgrows_its_columns_and_shrinks(first_seed):
    history = History(first_seed, 140)
    for size, name in enumerate(history.node_names, 1):
        history.add_pod()
        history.add_node(name)
        if size in (63, 64, 65, 128, 129):
            history.check(1)
    for _ in range(3):
        for _ in range(6):
            history.step()
        history.check(1)
    for left, node in reversed(list(enumerate(history.rng.sample(history.all("Node"), 130)))):
        history.delete(node)
        if left in (125, 50, 49, 0):
            history.check(1)
    assert history.seen["placed"]


def reachable(root):
    found, stack = {}, [root]
    while stack:
        obj = stack.pop()
        if id(obj) not in found and not isinstance(obj, type | FunctionType | ModuleType):
            found[id(obj)] = obj
            stack += gc.get_referents(obj)
            if isinstance(obj, dict):
                stack += obj.keys()
    return list(found.values())


@pytest.mark.parametrize("seed", range(3))
def test_nothing_is_kept_of_deleted_objects(seed):
    history = live(seed, nodes=8, steps=150, check_every=30)
    assert any(isinstance(obj, PodInfo) for obj in reachable(history.engine.cluster))
    for obj in history.rng.sample(list(history.objects.values()), len(history.objects)):
        history.delete(obj)

    engine, cluster = history.engine, history.engine.cluster
    assert [obj for obj in reachable(cluster) if isinstance(obj, PodInfo | NodeInfo)] == []
    owners = (
        cluster,
        cluster.nodes,
        cluster.counts,
        cluster.nominees,
        cluster.placed(),
        cluster._terms,
        cluster.counts.groups,
    )
    parts = (
        engine._placements,
        engine._gangs,
        engine._bindings,
        engine._pipeline._plan_queues,
        engine._queue,
    )
    left = {
        name
        for owner in (*owners, *parts)
        for name, value in vars(owner).items()
        if isinstance(value, dict | set | list) and value
    }
    # Bounded caches and the queue's statistics may stay.
    counters = {"sizes", "arrivals", "results"}
    assert left <= {
        "_selectors",
        "_classes",
        "_allocatable",
        "_requested",
        "_amounts",
        "_cluster_indexes",
        *counters,
    }
    assert not any(cluster.counts._selectors.values())
    assert not any(cluster.objects._selectors.values())
    assert not any(cluster.objects._objects.values())
