"""The API server's limit: a Binding and an Event for each pod, by Berth's client, with no decisions."""

import asyncio
import contextlib
import itertools
import sys
import time

import uvloop

from benchmarks.workloads import MEASURED
from scheduler.kube import credentials
from scheduler.kube.client import Client, decode, pod_path
from scheduler.kube.timestamps import micro_time
from scheduler.kube.writer import Writer

PROTOBUF = "application/vnd.kubernetes.protobuf, application/json"  # the cheapest reply to write
_METADATA = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
# As many as Berth's Bindings and Events together.
_IN_FLIGHT = 64
_NAP_SECONDS = 0.004


@contextlib.asynccontextmanager
async def connect(kubeconfig):
    source = credentials.Source(str(kubeconfig), None)
    client = Client(source, credentials.load(source))
    writer = Writer(client, lambda: 30)
    try:
        yield writer
    finally:
        writer.close()
        await client.close()


async def _bind(writer, name, uid, node):
    identity = {"name": name, "uid": uid}
    target = {"kind": "Node", "name": node}
    binding = {"apiVersion": "v1", "kind": "Binding", "metadata": identity, "target": target}
    await writer.send("POST", f"{pod_path(MEASURED, name)}/binding", binding, accept=PROTOBUF)
    event = {
        "apiVersion": "events.k8s.io/v1",
        "kind": "Event",
        "metadata": {"name": f"{name}.1"},
        "eventTime": micro_time(),
        "reportingController": "limit",
        "reportingInstance": "limit",
        "type": "Normal",
        "reason": "Scheduled",
        "action": "Binding",
        "note": f"Successfully assigned {MEASURED}/{name} to {node}",
        "regarding": {"apiVersion": "v1", "kind": "Pod", "namespace": MEASURED, **identity},
    }
    await writer.send("POST", f"/apis/events.k8s.io/v1/namespaces/{MEASURED}/events", event, accept=PROTOBUF)


async def _names(client, path):
    """Each object's metadata. Nothing else is asked for, so that the list weighs little on the server."""
    return [each["metadata"] for each in decode(await client.request("GET", path, accept=_METADATA))["items"]]


async def _main(kubeconfig):
    async with connect(kubeconfig) as writer:
        nodes = itertools.cycle(await _names(writer.client, "/api/v1/nodes"))
        unbound = iter(await _names(writer.client, f"/api/v1/namespaces/{MEASURED}/pods"))

        async def work():
            for pod in unbound:
                await _bind(writer, pod["name"], pod["uid"], next(nodes)["name"])

        workers = asyncio.gather(*(work() for _ in range(_IN_FLIGHT)))
        while not workers.done():
            # As in Berth, replies are taken in batches, which leaves more of the CPU to the API server.
            time.sleep(_NAP_SECONDS)  # noqa: ASYNC251
            for _ in range(3):
                await asyncio.sleep(0)
        await workers
        await asyncio.Event().wait()  # like a scheduler, it stays to be measured


if __name__ == "__main__":
    uvloop.run(_main(sys.argv[1]))
