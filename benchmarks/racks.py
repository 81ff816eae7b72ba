"""The engine alone: what choosing among racks adds to the cost of a gang."""

import json
import random
import statistics
import sys

from benchmarks import progress
from benchmarks.driver import Driver, in_own_process
from scheduler.engine.effects import BindPod
from tests.support import make_node, make_pod
from tests.support.gangs import PREFERRED_TOPOLOGY, REQUIRED_TOPOLOGY, make_gang

_GPU = "nvidia.com/gpu"
_NODES_PER_RACK = 20
_MEMBERS = 64
_GANGS = 9
# The members' annotations, and the GPUs that each wants. A rack has 160, and about half are in use.
_CASES = {
    "No constraint": ({}, 1),
    "One rack, required": ({REQUIRED_TOPOLOGY: "rack"}, 1),
    "One rack, preferred": ({PREFERRED_TOPOLOGY: "rack"}, 1),
    "One rack, preferred, and none holds it": ({PREFERRED_TOPOLOGY: "rack"}, 4),
}


def measure_racks(nodes):
    results = []
    for title in _CASES:
        results.append(in_own_process(__name__, title, nodes))
        progress.say("  {title}: {median_ms:.1f} ms a gang".format(**results[-1]))
    return results


def _cluster(nodes):
    rng = random.Random(0)
    for i in range(nodes):
        yield make_node(f"n{i}", cpu=64, resources={_GPU: 8}, labels={"rack": f"rack-{i // _NODES_PER_RACK}"})
        yield make_pod(f"resident-{i}", node=f"n{i}", cpu=4, requests={_GPU: rng.randint(1, 7)})


def _run(title, nodes):
    (annotations, gpus), driver, costs = _CASES[title], Driver(_cluster(nodes)), []
    size = min(_MEMBERS, max(nodes // 50, 2))
    for i in range(_GANGS):
        for obj in make_gang(f"gang-{i}", size, requests={_GPU: gpus}, annotations=annotations):
            driver.put(obj)
        # Reading the pods costs the same either way, and would flatter the ratio.
        before = driver.total
        driver.run_until(BindPod, size)
        costs.append(1000 * (driver.total - before))
    sizes = {"nodes": nodes, "racks": -(-nodes // _NODES_PER_RACK), "members": size}
    return {"title": title, **sizes, "first_ms": costs[0], "median_ms": statistics.median(costs)}


if __name__ == "__main__":
    print(json.dumps(_run(sys.argv[1], int(sys.argv[2]))))
