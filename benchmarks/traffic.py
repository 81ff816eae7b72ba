"""Pods that arrive, and nodes and pods that come and go, while a scheduler runs."""

import asyncio
import itertools
import time
from collections.abc import Callable
from dataclasses import dataclass

import uvloop

from benchmarks import progress, workloads
from benchmarks.limit import PROTOBUF, connect
from benchmarks.observe import BenchError
from benchmarks.workloads import BACKGROUND, MEASURED
from scheduler.kube.client import MERGE_PATCH, pod_path
from scheduler.kube.errors import ApiError

CHURN_PREFIX = "churn"
_MAX_UNBOUND = 250
_MAX_SECONDS = 20
_SENDERS = 32


@dataclass(frozen=True)
class Traffic:
    """With no `per_second`, pods arrive as fast as they are bound, for at most 20 seconds.

    A backlog would not do there: it sorts ahead of every retry, so waiting pods would cost nothing.
    """

    per_second: int = 0
    churn: bool = False
    # Takes the number of pods.
    workload: Callable = workloads.plain
    # The stand-in kubelet starts each pod, and the run lasts until they all run.
    kubelet: bool = False


def play(scenario, plane, watch, process, deadline):
    """Returns when each pod's creation was sent, by name, once all are bound."""
    try:
        return uvloop.run(_play(scenario, plane, watch, process, deadline))
    except ExceptionGroup as group:
        error = group
        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        raise (BenchError(f"traffic: {error}") if isinstance(error, ApiError) else error) from None


async def _play(scenario, plane, watch, process, deadline):
    traffic, sent_at = scenario.traffic, {}
    unsent = enumerate(traffic.workload(scenario.pods))

    async def until_bound(count):
        while (bound := watch.count()) < count:
            process.check_running()
            if time.monotonic() > deadline:
                raise BenchError(f"timed out with {bound:,} of {len(sent_at):,} pods bound")
            await asyncio.sleep(0.05)

    async def send():
        for i, pod in unsent:
            if traffic.per_second:
                await asyncio.sleep(start + i / traffic.per_second - time.monotonic())
            else:
                await until_bound(min(i - _MAX_UNBOUND, len(sent_at)))
                if time.monotonic() - start > _MAX_SECONDS:
                    return
            sent_at[pod["metadata"]["name"]] = time.monotonic()
            await writer.send("POST", f"/api/v1/namespaces/{MEASURED}/pods", pod, accept=PROTOBUF)
            progress.tick(f"{watch.count():,} of {scenario.pods:,} bound")

    async with connect(plane.kubeconfig) as writer, asyncio.TaskGroup() as tasks:
        start = time.monotonic()
        steps = [(_churn_pod, 0.1), (_churn_node, 1)] if traffic.churn else []
        churners = [tasks.create_task(_repeat(*step, writer, scenario.nodes)) for step in steps]
        await asyncio.wait([tasks.create_task(send()) for _ in range(_SENDERS)])
        await until_bound(len(sent_at))
        for churner in churners:
            churner.cancel()
    return sent_at


async def _repeat(step, interval, writer, nodes):
    """Steps overlap, or a scheduler that keeps the API server busy would get less churn."""
    start = time.monotonic()
    async with asyncio.TaskGroup() as steps:
        for i in itertools.count():
            await asyncio.sleep(start + i * interval - time.monotonic())
            steps.create_task(step(writer, i, nodes))


async def _churn_pod(writer, i, nodes):
    """One bound pod comes, and soon goes."""
    name = f"{CHURN_PREFIX}-{i}"
    pod = workloads.pod(name, "job", namespace=BACKGROUND, node=f"node-{i % nodes}")
    await writer.send("POST", f"/api/v1/namespaces/{BACKGROUND}/pods", pod, accept=PROTOBUF)
    await asyncio.sleep(0.5)
    await writer.send("DELETE", pod_path(BACKGROUND, name), {"gracePeriodSeconds": 0}, accept=PROTOBUF)


async def _churn_node(writer, i, nodes):
    """One node comes and soon goes, and another is relabelled."""
    await writer.send("POST", "/api/v1/nodes", workloads.node(i, CHURN_PREFIX), accept=PROTOBUF)
    labels = {"metadata": {"labels": {"example.com/revision": str(i)}}}
    await writer.send("PATCH", f"/api/v1/nodes/node-{i % nodes}", labels, MERGE_PATCH, PROTOBUF)
    await asyncio.sleep(2)
    await writer.send("DELETE", f"/api/v1/nodes/{CHURN_PREFIX}-{i}", {}, accept=PROTOBUF)
