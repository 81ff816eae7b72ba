"""Hot nodes after a burst, on a cluster whose use differs from its requests: Berth beside kube-scheduler.

The control plane and the schedulers are real. The use is made up: it is published as NodeMetrics before the
burst, and each new pod is then taken to use between half and one and a half times its request.
"""

import argparse
import json
import statistics
import time
from random import Random

from scheduler.sandbox.api import concurrently, identify
from scheduler.sandbox.control_plane import ControlPlane
from tests.support import make_node, make_pod, wait_for
from tests.support.cluster import Cluster
from tests.support.engine import HEADER, named
from tests.support.load import NODE_METRICS, node_metrics, serve_node_metrics, started

CORES = 16
HOT = 0.9


def profile(score=None, *filters, **args):
    """With the scores that go by requests turned off, as Trimaran advises."""
    plugins = {"filter": {"enabled": named(*filters)}}
    if score:
        by_requests = named("NodeResourcesFit", "NodeResourcesBalancedAllocation")
        plugins["score"] = {"enabled": named(score), "disabled": by_requests}
    return {"plugins": plugins, "pluginConfig": [{"name": score, "args": args}] if args else []}


PROFILES = {
    "Berth, default profile": profile(),
    "NodeLoadFit": profile(None, "NodeLoadFit"),
    "TargetLoadPacking": profile("TargetLoadPacking", defaultRequestsMultiplier="1"),
    "LoadVariationRiskBalancing": profile("LoadVariationRiskBalancing"),
    "LowRiskOverCommitment": profile("LowRiskOverCommitment"),
}


def populate(cluster, random, size):
    """Each node has 2 to 8 cores requested and, whatever that is, 5% to 85% in use. Returns the use."""
    used = {f"node-{i}": random.uniform(0.05, 0.85) * CORES for i in range(size)}
    for name, cores in used.items():
        resident = make_pod(name, cpu=random.randint(2, 8), node=name, status=started(time.time() - 3600))
        readings = node_metrics(name, cpu=f"{cores * 1000:.0f}m", memory="4Gi")
        cluster.create(make_node(name, cpu=CORES, memory="64Gi"), resident, readings)
    return used


def burst(cluster, scheduler, used, appetites):
    """The number of hot nodes afterwards, and the highest share of a node that is wanted."""
    pods = [
        make_pod(f"burst-{i}", cpu=1, memory="256Mi", labels={"burst": str(i)}, schedulerName=scheduler)
        for i in range(len(appetites))
    ]
    cluster.api.create_all(pods)

    def placed():
        found = cluster.api.list("Pod", labelSelector="burst")
        return all(pod["spec"].get("nodeName") for pod in found) and found

    after, pods = dict(used), wait_for(placed, f"{scheduler} to bind the burst", timeout=120)
    for pod in pods:
        after[pod["spec"]["nodeName"]] += appetites[int(pod["metadata"]["labels"]["burst"])]
    concurrently(lambda pod: cluster.api.delete(*identify(pod)), pods)
    return sum(cores > HOT * CORES for cores in after.values()), max(after.values()) / CORES


def compare(plane, seeds, size):
    """By contestant, a (hot nodes, peak) for each seed."""
    cluster, results = Cluster(plane), {}
    serve_node_metrics(plane)
    names = {title: f"profile-{i}" for i, title in enumerate(PROFILES)}
    config = plane.directory / "hot-nodes.json"
    specs = [PROFILES[title] | {"schedulerName": name} for title, name in names.items()]
    config.write_text(json.dumps(HEADER | {"profiles": specs}))
    for seed in seeds:
        random = Random(seed)
        used = populate(cluster, random, size)
        appetites = [random.uniform(0.5, 1.5) for _ in range(4 * size)]
        processes = [
            plane.start_kube_scheduler({"clientConnection": {"qps": 1000, "burst": 1000}}),
            plane.start_berth("--config", config, "--leader-elect=false"),
        ]
        try:
            for title, name in {"kube-scheduler": "default-scheduler", **names}.items():
                results.setdefault(title, []).append(burst(cluster, name, used, appetites))
        finally:
            for process in processes:
                process.kill()
        cluster.reset()
        concurrently(lambda obj: plane.api.delete(*identify(obj)), plane.api.list(NODE_METRICS))
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=50, help="the burst has four pods for each")
    parser.add_argument("--seeds", type=int, default=3, help="how many clusters to try")
    options = parser.parse_args()
    if min(options.nodes, options.seeds) < 1:
        parser.error("--nodes and --seeds must be at least 1")
    with ControlPlane() as plane:
        results = compare(plane, range(options.seeds), options.nodes)
    print(
        f"| Scheduler or plugin | Nodes over {HOT:.0%}, in each cluster | Busiest node, mean |\n|---|---|---|"
    )
    for title, runs in results.items():
        hot, peaks = zip(*runs, strict=True)
        print(f"| {title} | {', '.join(map(str, hot))} | {statistics.fmean(peaks):.0%} |")


if __name__ == "__main__":
    main()
