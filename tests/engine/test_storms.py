"""The features together, in random histories. Pairs of features are where the faults are."""

import math
import random
from collections import Counter

import pytest

from scheduler.cache.transaction import Transaction
from scheduler.engine.requeue import evaluator
from scheduler.plugins.quota.report import team_uses
from tests.engine.storm import CPU, LICENCE, NODES, UNLICENSED, Storm, racked_node
from tests.support import make_node, make_pod
from tests.support.engine import away_from, pod_term
from tests.support.gangs import LABEL, PREFERRED_TOPOLOGY, make_group
from tests.support.in_process import parse_object
from tests.support.storage import make_volume, mounts


@pytest.fixture(autouse=True)
def _no_sweep(monkeypatch):
    """The five-minute sweep would hide a lost wake-up."""
    monkeypatch.setattr(evaluator, "_MAX_UNSCHEDULABLE_SECONDS", math.inf)


def run_simulation(seed):
    print("seed", seed)
    storm = Storm(seed)
    for _ in range(5):
        for _ in range(80):
            storm.step()
        storm.settle()
        storm.check_that_whatever_fits_is_bound()
    # Whatever is bound runs and ends, so every gang that has its members must get its turn.
    storm.put(*storm.arriving, *map(racked_node, NODES))
    storm.settle()
    while running := [pod for pod in storm.all("Pod") if "nodeName" in pod["spec"]]:
        for pod in running:
            storm.delete(pod)
        storm.settle()
        storm.check_that_whatever_fits_is_bound()
    return storm


@pytest.mark.parametrize("part", range(4))
def test_no_node_is_overfilled_no_trace_is_left_and_whatever_fits_is_bound(part, pytestconfig):
    count, seen = pytestconfig.getoption("storms") // 4, Counter()
    for seed in range(part * count, (part + 1) * count):
        storm = run_simulation(seed)
        seen += storm.seen
        for pod in storm.all("Pod"):
            storm.delete(pod)
        storm.settle()
        engine = storm.engine
        assert not any(any(team.used.values()) for team in team_uses(engine.cluster).values())
        held = engine._queue.entries, engine._queue.gangs, engine._gangs._states
        assert not any((*held, engine._pipeline._plan_queues, engine.cluster.pods, engine.cluster.evicting))
        assert not any(
            (
                engine.cluster.nominees.pods,
                engine._degraded_gangs._members,
                engine._starvation._waiting.units,
                engine._reservations._by_owner,
            )
        )
    kinds = ("BindPod", "SendWrites", "EvictVictims", "AskAboutNodes", "AskAboutVictims", "ReportFailure")
    assert {
        "failover",
        "evicted whole",
        "replacement",
        "saved",
        "edited while assumed",
        ("ReportWaiting", "gang"),
        *((kind, of) for kind in kinds for of in ("gang", "pod")),
    } <= set(+seen)


@pytest.mark.parametrize("sizes", [(3, 3, 5), (4, 4, 5)])
def test_gangs_that_an_extender_keeps_from_free_room_stop_taking_turns_to_save_it(sizes):
    storm = Storm(seed=1)
    for node in NODES:
        storm.put(make_pod(node, node=node, cpu=CPU - (node == "n2"), metadata={"uid": node}))
    for number, size in enumerate(sizes):
        storm.put(make_group(gang := f"g{number}", size))
        for name in (f"{gang}-{i}" for i in range(size)):
            metadata = {"uid": name, "annotations": {PREFERRED_TOPOLOGY: "rack"}}
            storm.put(make_pod(name, labels={LABEL: gang}, metadata=metadata, cpu=1, requests={LICENCE: 1}))
    storm.settle()
    assert storm.seen["saved"]
    storm.delete(storm.pod(UNLICENSED))
    storm.settle()
    assert len(storm.pending()) == sum(sizes)


def fingerprint(storm):
    cluster = storm.engine.cluster
    probes = [
        make_pod("probe", cpu=1, priority=3, affinity=away_from(pod_term("db"))),
        *(
            make_pod("probe", volumes=mounts(claim["metadata"]["name"]))
            for claim in storm.all("PersistentVolumeClaim")
        ),
    ]
    return (
        dict(cluster.pods),
        set(cluster.assumed),
        set(cluster.evicting),
        {pod.uid: cluster.nominated_node(pod.uid) for pod in cluster.nominees.pods},
        {node.name: node for node in cluster.nodes.infos},
        {cls: dict(objects) for cls, objects in cluster.objects._objects.items()},
        [sorted(storm.engine.decide(parse_object(pod), preempt=False).feasible_nodes()) for pod in probes],
    )


def scramble(storm, rng, depth):
    before = fingerprint(storm)
    with Transaction(storm.engine.cluster) as what_if:
        for _ in range(12):
            node = rng.choice(NODES)
            what_if.remove(parse_object(rng.choice(list(storm.objects.values()))))
            made = (
                make_node(node, cpu=9),
                make_pod("new", node=node, cpu=1),
                make_volume("local-1", "local", node=node),
            )
            what_if.put(parse_object(rng.choice(made)))
            if depth and rng.random() < 0.2:
                scramble(storm, rng, depth - 1)
        assert fingerprint(storm) != before
    assert fingerprint(storm) == before


@pytest.mark.parametrize("seed", range(6))
def test_an_undone_transaction_leaves_no_trace_however_it_nests(seed):
    storm = Storm(seed)
    for _ in range(4):
        for _ in range(60):
            storm.step()
        scramble(storm, random.Random(seed), depth=2)
