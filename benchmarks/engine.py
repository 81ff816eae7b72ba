"""The engine alone, with no API server. Each case runs in a process of its own, so that memory is its own."""

import gc
import json
import sys
import time

import msgspec

from benchmarks import progress, workloads
from benchmarks.driver import in_own_process
from benchmarks.observe import memory_mib
from scheduler.config.load import load_config
from scheduler.engine.effects import BindPod
from scheduler.engine.engine import Engine
from scheduler.plugins.families import STORED
from tests.support.in_process import parse_object


def measure_engine(nodes, pods):
    pods, sizes = max(pods // 2, 1), (max(nodes // 10, 1), nodes, 10 * nodes)
    # Nodes, pods, and apps with selectors of their own. No apps means plain pods.
    cases = [(size, pods, apps) for apps in (0, 200) for size in sizes]
    cases += [(nodes, 10 * pods, 200), (nodes, 10 * pods, 2000)]
    results = []
    for case in cases:
        results.append(in_own_process(__name__, *case))
        line = "  {nodes:,} nodes, {pods:,} pods, {apps:,} selectors: {cpu_ms:.3f} ms per pod"
        progress.say(line.format(**results[-1]))
    return results


def _run(nodes, count, apps):
    engine = Engine(load_config().profiles, STORED, seed=0)
    empty_mib = memory_mib("self", "VmRSS")
    for i in range(nodes):
        engine.upsert(parse_object(workloads.node(i)), 0)
    pods = [parse_object(pod) for pod in (workloads.varied(count, apps) if apps else workloads.plain(count))]
    gc.freeze()  # as `berth run` does once it has synced
    started, bound = time.process_time(), 0
    for pod in pods:
        engine.upsert(pod, 0)
    while engine.schedule_one(0):
        for effect in engine.take_effects():
            if isinstance(effect, BindPod):
                engine.upsert(msgspec.structs.replace(effect.pod, node_name=effect.node), 0)
                bound += 1
    seconds = time.process_time() - started
    if bound != count:
        sys.exit(f"{bound:,} of {count:,} pods were placed on {nodes:,} nodes")
    return {
        "nodes": nodes,
        "pods": count,
        "apps": min(apps, count),
        "cpu_ms": 1000 * seconds / count,
        "memory_mib": memory_mib("self") - empty_mib,
    }


if __name__ == "__main__":
    print(json.dumps(_run(*map(int, sys.argv[1:]))))
