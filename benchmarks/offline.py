"""Times the offline commands as a user runs them, on inputs that it writes to a folder.

python -m benchmarks.offline OUT                  explain on snapshots of 500 to 50,000 nodes, and status
python -m benchmarks.offline OUT --trace FOLDER   simulate Alibaba's cluster-trace-gpu-v2023
"""

import argparse
import csv
import json
import random
import resource
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import yaml

from scheduler.sandbox.manifests import make_node
from tests.support import make_pod
from tests.support.gangs import LABEL, make_group

GPU = "nvidia.com/gpu"
PACKING = Path(__file__).parents[1] / "deploy" / "profiles" / "gpu-packing.yaml"


def berth(*arguments):
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
    done = subprocess.run([sys.executable, "-m", "scheduler", *map(str, arguments)], stdout=subprocess.PIPE)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    print(f"berth {' '.join(map(str, arguments))}: {time.monotonic() - started:.1f} s, {cpu:.1f} s of CPU")
    assert done.returncode in (0, 1)
    return done.stdout.decode()


def write_list(path, objects):
    path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))
    return path


def snapshot(nodes):
    """Ten pods a node, and one that is Pending for resources, taints, labels and anti-affinity."""
    rng, objects = random.Random(1), []
    for i in range(nodes):
        labels, taints = {"disk": "ssd" if i % 4 else "hdd"}, ["team=ml:NoSchedule"] * (i % 10 == 0)
        objects.append(make_node(f"node-{i}", cpu=8, zone=f"zone-{i % 3}", labels=labels, taints=taints))
        for j in range(10):
            app, cpu = f"app-{rng.randrange(nodes // 5)}" if j or i % 7 else "db", rng.randrange(650, 800)
            objects.append(make_pod(f"pod-{i}-{j}", cpu=f"{cpu}m", node=f"node-{i}", labels={"app": app}))
    apart = _apart_from("db")
    objects.append(make_pod("stuck", cpu=2, priority=10, nodeSelector={"disk": "ssd"}, affinity=apart))
    for obj in objects:
        obj["metadata"]["resourceVersion"] = "1"
    return objects


def waiting_pods(count):
    """No two are alike, which is the dearest case. A quarter are in gangs of ten."""
    objects = []
    for i in range(count):
        fields = [
            {"nodeSelector": {"disk": "ssd"}, "priority": 10},
            {"affinity": _apart_from(f"app-{i}"), "labels": {"app": f"app-{i}"}},
            {"requests": {GPU: 1}},
            {"labels": {LABEL: f"gang-{i // 40}"}, "schedulerName": "berth"},
        ][i % 4]
        objects += [make_group(f"gang-{i // 40}", 10)] * (i % 40 == 0)
        objects.append(make_pod(f"waiting-{i}", cpu=f"{2000 + i}m", **fields))
    for obj in objects:
        obj["metadata"]["resourceVersion"] = "1"
    return objects


def _apart_from(app):
    term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": app}}}
    return {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}


def run_trace(directory, out):
    with (directory / "openb_node_list_all_node.csv").open() as file:
        free = {r["sn"]: _amounts(r, "gpu", pods=110) for r in csv.DictReader(file)}
    with (directory / "openb_pod_list_default.csv").open() as file:
        needs = {r["name"]: _amounts(r, "num_gpu", pods=1) for r in csv.DictReader(file)}
    names = list(needs)
    random.Random(1).shuffle(names)
    objects = [make_node(name, resources=_quantities(amounts)) for name, amounts in free.items()]
    objects += [make_pod(name, requests=_quantities(needs[name])) for name in names]
    (out / "trace.yaml").write_text(yaml.dump_all(objects, Dumper=yaml.CSafeDumper))
    berth("simulate", "-f", out / "trace.yaml")
    trace = write_list(out / "trace.json", objects)
    for profile in ((), ("--config", PACKING)):
        pods = json.loads(berth("simulate", "-f", trace, "-o", "json", *profile))["pods"]
        left = {name: amounts.copy() for name, amounts in free.items()}
        for pod in filter(lambda pod: pod["node"], pods):
            left[pod["node"]].subtract(needs[pod["name"]])
        refused = [frozenset(needs[pod["name"]].items()) for pod in pods if not pod["node"]]
        overfilled = sum(min(room.values()) < 0 for room in left.values())
        fitting = [s for s in set(refused) if any(all(room[r] >= n for r, n in s) for room in left.values())]
        print(f"  {len(refused)} refused, of which {len(fitting)} fit; {overfilled} nodes overfilled")
        assert (len(pods), fitting, overfilled) == (len(needs), [], 0)
    print(berth("simulate", "-f", trace, "--compare", PACKING))


def _amounts(row, gpu, pods):
    return Counter(cpu=int(row["cpu_milli"]), memory=int(row["memory_mib"]), gpu=int(row[gpu]), pods=pods)


def _quantities(amounts):
    devices = {GPU: amounts["gpu"]} if amounts["gpu"] else {}
    return {"cpu": f"{amounts['cpu']}m", "memory": f"{amounts['memory']}Mi", **devices}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--trace", type=Path)
    parser.add_argument("--nodes", type=int, nargs="+", default=[500, 5000, 50000])
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    if args.trace:
        run_trace(args.trace, args.out)
        return
    for nodes in args.nodes:
        output = berth(
            "explain", "stuck", "-f", write_list(args.out / f"nodes-{nodes}.json", snapshot(nodes))
        )
    print(output)
    print(berth("status", "-f", write_list(args.out / "waiting.json", snapshot(5000) + waiting_pods(1999))))


if __name__ == "__main__":
    main()
