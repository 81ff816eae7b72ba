"""How many GPUs a profile leaves idle on Alibaba's cluster-trace-gpu-v2023.

The pods are shuffled and arrive one at a time, and none leaves. They ask for more GPUs than there are.
By default the engine runs alone. With --live, Berth and kube-scheduler each get a real control plane.
"""

import argparse
import csv
import itertools
import json
import statistics
import sys
from collections import Counter
from pathlib import Path
from random import Random
from typing import NamedTuple

from benchmarks import progress
from benchmarks.workloads import GPU, packing_profile
from scheduler.sandbox.control_plane import ControlPlane
from scheduler.sandbox.errors import SandboxError
from tests.support import make_node, make_pod
from tests.support.engine import HEADER, EngineHarness, named, with_args

NODES, PODS = "openb_node_list_all_node.csv", "openb_pod_list_default.csv"


class Size(NamedTuple):
    gpus: int
    millicores: int
    mebibytes: int

    def quantities(self):
        gpus = {GPU: self.gpus} if self.gpus else {}
        return {"cpu": f"{self.millicores}m", "memory": f"{self.mebibytes}Mi", **gpus}


class Mix(NamedTuple):
    # How many times a pod of the trace appears, by its GPUs.
    without_gpu: int
    with_several: int
    # The targets: the least share of GPUs in use at the first refusal, and the most idle at the end.
    in_use: float
    idle: int


class Outcome(NamedTuple):
    in_use: float
    idle: int


MIXES = {
    "As published": Mix(1, 1, 0.995, 5),
    "Multi-GPU pods x5": Mix(1, 5, 0.98, 10),
    "CPU-only pods x2": Mix(2, 1, 0.98, 10),
}


def by_requests(gpu, cpu, memory, curve=None):
    """A profile that kube-scheduler has too: MostAllocated, or RequestedToCapacityRatio if given a curve."""
    weights = {GPU: gpu, "cpu": cpu, "memory": memory}
    strategy = {
        "type": "MostAllocated",
        "resources": [{"name": n, "weight": w} for n, w in weights.items() if w],
    }
    if curve:
        shape = [{"utilization": utilization, "score": score} for utilization, score in curve]
        strategy |= {"type": "RequestedToCapacityRatio", "requestedToCapacityRatio": {"shape": shape}}
    plugins = {"score": {"disabled": named("NodeResourcesBalancedAllocation", "PodTopologySpread")}}
    return {"plugins": plugins, **with_args(NodeResourcesFit={"scoringStrategy": strategy})}


def balanced(profile, weight):
    """The profile with NodeResourcesBalancedAllocation over GPUs, CPU and memory."""
    name = "NodeResourcesBalancedAllocation"
    score = {"enabled": [{"name": name, "weight": weight}], "disabled": named("PodTopologySpread")}
    config = {"name": name, "args": {"resources": named(GPU, "cpu", "memory")}}
    return {"plugins": {"score": score}, "pluginConfig": [*profile["pluginConfig"], config]}


def upstream_profiles():
    curves = {"MostAllocated": None, "RequestedToCapacityRatio": ((0, 0), (100, 10))}
    weights = ((10, 1, 1), (1, 1, 1), (1, 0, 0))
    profiles = {}
    for (kind, curve), each, balance in itertools.product(curves.items(), weights, (0, 1, 2, 5)):
        title, profile = "{} {}:{}:{}".format(kind, *each), by_requests(*each, curve)
        if balance:
            title, profile = f"{title}, balance {balance}", balanced(profile, balance)
        profiles[title] = profile
    return profiles


PREVIOUS = "MostAllocated 10:1:1"
# The best of `upstream_profiles`, as --search ranks them.
UPSTREAM_BEST = "MostAllocated 10:1:1, balance 1"


def read_sizes(path, gpu_column):
    with path.open() as file:
        rows = csv.DictReader(file)
        return [Size(int(row[gpu_column]), int(row["cpu_milli"]), int(row["memory_mib"])) for row in rows]


def arrivals(pods, mix, seed):
    def copies(pod):
        return {0: mix.without_gpu, 1: 1}.get(pod.gpus, mix.with_several)

    order = [pod for pod in pods for _ in range(copies(pod))]
    Random(seed).shuffle(order)
    return order


def _node_objects(nodes):
    return [make_node(f"node-{i}", resources=node.quantities()) for i, node in enumerate(nodes)]


def _pod_objects(pods):
    return (make_pod(f"pod-{i}", requests=pod.quantities()) for i, pod in enumerate(pods))


def in_engine(profile, nodes, pods, seed):
    """Each pod's node, or None."""
    bench = EngineHarness(*_node_objects(nodes), profile=profile, seed=seed)
    for pod in _pod_objects(pods):
        bench.put(pod)
        [(_, node)] = bench.outcomes()
        if node is None:
            bench.delete(pod)
        yield node


def live(start, nodes, pods):
    """Each pod's node, or None. A pod is created once the one before it has been bound or refused."""
    with ControlPlane() as plane:
        plane.api.create_all(_node_objects(nodes))
        start(plane)
        _, version = plane.api.list_with_version("Pod", "default")
        events = plane.api.watch("Pod", "default", since=version, seconds=3600)
        for i, pod in enumerate(_pod_objects(pods)):
            name = plane.api.create(pod)["metadata"]["name"]
            node = _verdict(events, name)
            if node is None:
                plane.api.delete("Pod", name)
            progress.tick(f"{i:,} of {len(pods):,} pods")
            yield node


def _verdict(events, name):
    for _, pod in events:
        if pod["metadata"]["name"] == name:
            if node := pod["spec"].get("nodeName"):
                return node
            if any(each.get("reason") == "Unschedulable" for each in pod["status"].get("conditions", ())):
                return None
    raise SandboxError(f"the watch ended with no verdict on {name}")


def outcome(nodes, pods, verdicts):
    """Also checks, with none of Berth's arithmetic, that no node is overfilled and no refused pod fits."""
    free = {f"node-{i}": node for i, node in enumerate(nodes)}
    total = sum(node.gpus for node in nodes)
    idle, idle_at_refusals, refused = total, [], Counter()
    for pod, node in zip(pods, verdicts, strict=True):
        if node is None:
            idle_at_refusals.append(idle)
            if not refused[pod]:
                assert not any(min(_less(room, pod)) >= 0 for room in free.values()), f"{pod} fits"
            refused[pod] += 1
        else:
            free[node] = _less(free[node], pod)
            assert min(free[node]) >= 0, f"{node} is overfilled"
            idle -= pod.gpus
    return Outcome(1 - max(idle_at_refusals, default=idle) / total, idle)


def _less(room, pod):
    return Size(*(has - needs for has, needs in zip(room, pod, strict=True)))


def shuffles(profile, nodes, pods, mix, seeds):
    orders = ((seed, arrivals(pods, mix, seed)) for seed in seeds)
    return [outcome(nodes, order, in_engine(profile, nodes, order, seed)) for seed, order in orders]


def _row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def _header(*cells):
    cells = (*cells, "GPUs in use at the first refusal", "Idle at the end", "Targets met")
    _row(*cells)
    _row(*["---"] * len(cells))


def _report(titles, mix, outcomes):
    """Whether every run met the targets."""
    met = sum(each.in_use >= mix.in_use and each.idle <= mix.idle for each in outcomes)
    in_use, idle = (sorted(figures) for figures in zip(*outcomes, strict=True))
    spans = (
        dict.fromkeys((f"{in_use[0]:.2%}", f"{in_use[-1]:.2%}")),
        dict.fromkeys(map(str, (idle[0], idle[-1]))),
    )
    _row(*titles, *map(" to ".join, spans), f"{met} of {len(outcomes)}")
    return met == len(outcomes)


def compare(nodes, pods, seeds):
    _header("Mix", "Profile")
    upstream, passed = upstream_profiles(), True
    for title, mix in MIXES.items():
        passed &= _report((title, "gpu-packing"), mix, shuffles(packing_profile(), nodes, pods, mix, seeds))
        for name in dict.fromkeys((PREVIOUS, UPSTREAM_BEST)):
            _report((title, name), mix, shuffles(upstream[name], nodes, pods, mix, seeds))
    return passed


def search(nodes, pods, seeds):
    """The best first: by the GPUs that are idle at the first refusal and at the end, added together."""
    mix, total = MIXES["As published"], sum(node.gpus for node in nodes)
    runs = {name: shuffles(each, nodes, pods, mix, seeds) for name, each in upstream_profiles().items()}
    _header("Profile")
    for name in sorted(runs, key=lambda n: statistics.fmean(r.idle - r.in_use * total for r in runs[n])):
        _report((name,), mix, runs[name])
    return True


def compare_live(nodes, pods, seeds):
    def document(profile):
        return HEADER | {
            "clientConnection": {"qps": 10_000, "burst": 10_000},
            "percentageOfNodesToScore": 100,
            "profiles": [profile | {"schedulerName": "berth"}],
        }

    def berth(plane):
        config = plane.directory / "packing.json"
        config.write_text(json.dumps(document(packing_profile())))
        plane.start_berth("--config", config, "--leader-elect=false")

    def kube_scheduler(plane):
        plane.start_kube_scheduler(document(upstream_profiles()[UPSTREAM_BEST]))

    def run(title, start):
        return _report((title,), mix, [outcome(nodes, order, live(start, nodes, order))])

    mix = MIXES["As published"]
    order = arrivals(pods, mix, seeds[0])
    _header("Scheduler")
    passed = run("Berth, gpu-packing", berth)
    run(f"kube-scheduler, {UPSTREAM_BEST}", kube_scheduler)
    return passed


def main(argv=None):
    parser = argparse.ArgumentParser(prog="python -m benchmarks.packing", description=__doc__)
    parser.add_argument("traces", type=Path, help=f"the folder with {NODES} and {PODS} (for make: TRACES=)")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3, 4, 5], help="a shuffle for each")
    parser.set_defaults(run=compare)
    modes = parser.add_mutually_exclusive_group()
    for flag, run, text in (
        ("--live", compare_live, "the first shuffle, against a real control plane"),
        ("--search", search, "rank the profiles that kube-scheduler has too"),
    ):
        modes.add_argument(flag, dest="run", action="store_const", const=run, help=text)
    args = parser.parse_args(argv)
    try:
        nodes, pods = read_sizes(args.traces / NODES, "gpu"), read_sizes(args.traces / PODS, "num_gpu")
        return 0 if args.run(nodes, pods, args.seeds) else 1
    except (SandboxError, OSError) as error:
        print(f"packing: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
