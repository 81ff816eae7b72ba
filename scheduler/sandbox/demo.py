"""The demo: a small mixed cluster, some workloads, and a report of what the scheduler did with them."""

import textwrap
import time
from collections.abc import Sequence
from pathlib import Path

from scheduler.sandbox.api import Api, Object
from scheduler.sandbox.errors import SandboxError
from scheduler.sandbox.manifests import load, make_linux_node, read_manifests
from scheduler.sandbox.processes import Process
from scheduler.telemetry.table import table_lines

PENDING_POD = "report"
_ZONE = "topology.kubernetes.io/zone"
_GPU = "nvidia.com/gpu"
_TIMEOUT = 90.0


def run_demo(api: Api, scheduler: Process) -> None:
    nodes = load(api, _nodes())
    header = ("NODE", "ZONE", "CPU", "MEMORY", "GPU", "DISK", "TAINT")
    print("", *table_lines([header, *map(_node_row, nodes)]), sep="\n")

    workloads = load(api, read_manifests(Path(__file__).with_name("demo.yaml")))
    names = ", ".join(f"{each['kind']} {each['metadata']['name']}" for each in workloads)
    print(f"\nCreated {names}.", flush=True)
    pods = _settled_pods(api, scheduler, sum(each["spec"].get("replicas", 1) for each in workloads))

    zones = {node["metadata"]["name"]: node["metadata"]["labels"][_ZONE] for node in nodes}
    rows = [("POD", "STATUS", "NODE", "ZONE", "WANTS")]
    for workload in workloads:
        name = workload["metadata"]["name"]
        wants = workload["metadata"]["annotations"]["demo/wants"]
        own = [pod for pod in pods if pod["metadata"]["labels"]["app"] == name]
        for pod in sorted(own, key=lambda pod: pod["spec"].get("nodeName", "")):
            node = pod["spec"].get("nodeName", "-")
            rows.append((pod["metadata"]["name"], pod["status"]["phase"], node, zones.get(node, "-"), wants))
    print("", *table_lines(rows), sep="\n")

    for pod in pods:
        if failure := _failure(pod):
            print(f"\nWhy {pod['metadata']['name']} is Pending:")
            print(textwrap.fill(failure, width=80, initial_indent="  ", subsequent_indent="  "))


def _nodes() -> list[Object]:
    return [
        make_linux_node("node-1", zone="zone-a"),
        make_linux_node("node-2", zone="zone-a", cpu=8, memory="32Gi", labels={"disk": "ssd"}),
        make_linux_node("node-3", zone="zone-b", cpu=8, memory="32Gi", labels={"disk": "ssd"}),
        make_linux_node("node-4", zone="zone-c"),
        make_linux_node(
            "gpu-1", zone="zone-c", cpu=32, memory="128Gi", resources={_GPU: 4}, taints=[f"{_GPU}:NoSchedule"]
        ),
    ]


def _node_row(node: Object) -> Sequence[str]:
    labels = node["metadata"]["labels"]
    allocatable = node["status"]["allocatable"]
    taints = ",".join(f"{taint['key']}:{taint['effect']}" for taint in node["spec"].get("taints", ()))
    amounts = (allocatable.get(resource, "-") for resource in ("cpu", "memory", _GPU))
    return node["metadata"]["name"], labels[_ZONE], *amounts, labels.get("disk", "-"), taints or "-"


def _settled_pods(api: Api, scheduler: Process, count: int) -> list[Object]:
    """Wait until all pods run, but for the one that cannot."""
    deadline = time.monotonic() + _TIMEOUT
    while True:
        scheduler.check_running()
        pods = api.list("Pod")
        waiting = [pod for pod in pods if pod["status"]["phase"] != "Running"]
        if len(pods) == count and len(waiting) == 1 and _failure(waiting[0]):
            return pods
        if time.monotonic() > deadline:
            states = "".join(
                f"\n  {pod['metadata']['name']}: {_failure(pod) or 'no verdict'}" for pod in waiting
            )
            raise SandboxError(
                f"{len(pods) - len(waiting)} of {count} pods run after {_TIMEOUT:.0f} s{states}"
            )
        time.sleep(0.1)


def _failure(pod: Object) -> str | None:
    for condition in pod["status"].get("conditions", ()):
        if condition["type"] == "PodScheduled" and condition["status"] == "False":
            return str(condition["message"])
    return None
