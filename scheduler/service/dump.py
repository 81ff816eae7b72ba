"""Writes the cache to the log, on SIGUSR2, so that it can be compared with the cluster."""

import asyncio
from collections import defaultdict

import structlog

from scheduler.engine.reader import EngineReader
from scheduler.kube.time_slices import TimeSlices
from scheduler.telemetry.log_stream import NonBlockingLogStream

_RETRY_SECONDS = 0.01

log = structlog.get_logger()


async def dump_on_demand(
    engine: EngineReader, requested: asyncio.Event, log_stream: NonBlockingLogStream
) -> None:
    while True:
        await requested.wait()
        requested.clear()
        await dump_cache(engine, log_stream)


async def dump_cache(engine: EngineReader, log_stream: NonBlockingLogStream) -> None:
    """A record for each node name, then one for the rest. Pods are given as {UID: namespace/name}.

    It copies the cache at one moment, and writes that no faster than the log is read, so nothing is dropped.
    """
    cluster = engine.cluster
    table = cluster.nodes
    nodes = {node.name: (node, cluster.row_of(node.name)) for node in table.infos}
    # From the columns, since those are what decisions read.
    resources = {resource for node in table.infos for resource in node.allocatable}
    allocatable = {resource: table.allocatable(resource).data.copy() for resource in resources}
    requested = {resource: table.requested(resource).data.copy() for resource in resources}
    running = list(cluster.pods.values())
    pending = [*(pod for pod, _ in engine.pending()), *engine.unclaimed.values()]
    nominated = {pod.uid: target for pod in pending if (target := cluster.nominated_node(pod.uid))}
    assumed = sorted(cluster.assumed)
    evicting = sorted(cluster.evicting)

    slices = TimeSlices()
    placed: defaultdict[str, dict[str, str]] = defaultdict(dict, {name: {} for name in nodes})
    for pod in running:
        if slices.spent:
            await slices.pause()
        placed[pod.node_name][pod.uid] = pod.key
    for name, pods in placed.items():
        await _wait_for_turn(slices, log_stream)
        node, row = nodes.get(name, (None, -1))
        offered = node.allocatable if node else ()
        log.warning(
            "cached node",
            node=name,
            uid=node.uid if node else None,
            allocatable={resource: int(allocatable[resource][row]) for resource in offered},
            requested={resource: int(requested[resource][row]) for resource in offered},
            pods=pods,
        )
    await _wait_for_turn(slices, log_stream)
    log.warning(
        "cache dumped",
        nodes=len(placed),
        pending={pod.uid: pod.key for pod in pending},
        nominated=nominated,
        assumed=assumed,
        evicting=evicting,
    )


async def _wait_for_turn(slices: TimeSlices, log_stream: NonBlockingLogStream) -> None:
    if slices.spent:
        await slices.pause()
    while log_stream.crowded:  # noqa: ASYNC110 (another thread makes room)
        await asyncio.sleep(_RETRY_SECONDS)
