"""One contender's run of a scenario with nothing to schedule: what does it cost to follow the cluster?"""

import contextlib
import time

from benchmarks import lifelike
from benchmarks.measure import attached, start, warm_up
from benchmarks.observe import BenchError, cpu_seconds, settle, until_running
from benchmarks.workloads import MEASURED
from scheduler.sandbox.control_plane import ControlPlane

_TIMEOUT = 300
_HEARTBEATS_PER_SECOND = 100


def measure_upkeep(scenario, contender, etcd_data, attach=None):
    with ControlPlane(etcd_data=etcd_data) as plane, contextlib.ExitStack() as stack:
        warm_up(plane)
        process = start(plane, scenario, contender)
        stack.enter_context(attached(attach, process.pid, scenario.name))
        settle(process, plane.api_server)
        before = cpu_seconds(process.pid)
        updates = _WRITERS[scenario.upkeep](plane, scenario, process)
        used = cpu_seconds(process.pid) - before
        process.check_running()
    return {"updates": updates, "cpu_per_update_ms": 1000 * used / updates, "problems": []}


def _start_pods(plane, scenario, process):
    """The stand-in kubelet starts one pod after another. Returns the number of writes."""
    plane.start_kubelet(MEASURED)
    until_running(plane, process, time.monotonic() + _TIMEOUT)
    return 3 * scenario.pods


def _send_heartbeats(plane, scenario, process):
    """A kubelet that has nothing new to report changes only these times."""
    conditions = plane.api.get("Node", lifelike.node_name(0))["status"]["conditions"]
    count, began_at, versions = 3 * scenario.pods, time.monotonic(), set()
    for i in range(count):
        time.sleep(max(0, began_at + i / _HEARTBEATS_PER_SECOND - time.monotonic()))
        # A time of its own, or the API server would see no change and tell nobody.
        beat = {"lastHeartbeatTime": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(i))}
        status = {"conditions": [{"type": each["type"], **beat} for each in conditions]}
        name = lifelike.node_name(i % scenario.nodes)
        node = plane.api.patch("Node", name, body={"status": status}, subresource="status", strategic=True)
        versions.add(node["metadata"]["resourceVersion"])
    if len(versions) != count:
        raise BenchError(f"only {len(versions):,} of {count:,} heartbeats changed their node")
    return count


_WRITERS = {"pods": _start_pods, "nodes": _send_heartbeats}
