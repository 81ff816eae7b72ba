"""Faults that strike while a real kube-scheduler competes for the nodes of one pool."""

import contextlib

from scheduler.sandbox.api import identify
from tests.chaos import workload
from tests.chaos.faults import arrivals_after_an_error, depose, fault, refusing, replies_lost_or_late

_POOL = "shared"
_NODE_COUNT = 6


def _make_neighbour_pod(name, **fields):
    return workload.pod(name, cpu=4, schedulerName="default-scheduler", **workload.within(_POOL), **fields)


@contextlib.contextmanager
def compete_with_kube_scheduler(rig):
    """Its pods fill the pool, and more wait. Yields a function that creates a preemptor for each node."""
    nodes = [f"{_POOL}-{i}" for i in range(_NODE_COUNT)]
    preemptors = [workload.preemptor(f"{node}-preemptor", _POOL, cpu=4) for node in nodes]
    scheduler = rig.plane.start_kube_scheduler()
    try:
        rig.api.create_all(workload.reserved_node(node, _POOL) for node in nodes)
        rig.api.create_all(_make_neighbour_pod(f"{node}-victim", node=node) for node in nodes)
        rig.api.create_all(_make_neighbour_pod(f"{node}-waiting") for node in nodes)
        rig.proxy.allow_binds()
        yield lambda: rig.api.create_all(preemptors)
        assert rig.come_to_rest() == []
        assert sorted(rig.api.get(*identify(pod))["spec"]["nodeName"] for pod in preemptors) == nodes
        # None of them took a freed node, to be evicted in turn.
        assert not any("nodeName" in rig.api.get("Pod", f"{node}-waiting")["spec"] for node in nodes)
        rig.wait(lambda: not rig.read_history().get_fenced_nodes(), "the fences to be removed", pause=0.2)
    finally:
        scheduler.kill()


def _is_fence_write(call):
    return call.method == "PATCH" and call.path.startswith("/api/v1/nodes/")


@fault
def leader_killed_with_nodes_fenced(rig, rng):
    leader = rig.leader()

    async def refuse_evictions(call):
        is_eviction = call.method == "DELETE" and call.path.endswith("-victim")
        return call.refuse(503) if is_eviction and call.token in leader.tokens else None

    with compete_with_kube_scheduler(rig) as create_preemptors, rig.proxy.injecting(refuse_evictions):
        create_preemptors()
        rig.wait(lambda: len(rig.read_history().get_fenced_nodes()) == _NODE_COUNT, "the fences", pause=0.2)
        depose(rig, leader)


@fault
def fence_writes_in_doubt(rig, rng):
    outcomes = [*replies_lost_or_late(rng), *arrivals_after_an_error(rig, rng), refusing(409), refusing(500)]
    rng.shuffle(outcomes)

    async def break_fence_write(call):
        return await outcomes.pop()(call) if outcomes and _is_fence_write(call) else None

    with rig.proxy.injecting(break_fence_write), compete_with_kube_scheduler(rig) as create_preemptors:
        create_preemptors()
    assert not outcomes
