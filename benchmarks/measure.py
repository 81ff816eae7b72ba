"""One contender's run of one scenario, on a control plane of its own."""

import contextlib
import json
import os
import shlex
import signal
import statistics
import subprocess
import sys
import time

from benchmarks import progress
from benchmarks.distance import far_kubeconfig
from benchmarks.health import Health
from benchmarks.observe import (
    BenchError,
    BindWatch,
    count_objects,
    cpu_seconds,
    memory_mib,
    settle,
    until_running,
    wait_until,
)
from benchmarks.scenarios import BERTH, KUBE_SCHEDULER
from benchmarks.traffic import play
from benchmarks.verify import verify
from benchmarks.workloads import BACKGROUND, MEASURED
from scheduler.sandbox.control_plane import ControlPlane

_CONFIG = {
    "apiVersion": "kubescheduler.config.k8s.io/v1",
    "kind": "KubeSchedulerConfiguration",
    "clientConnection": {"qps": 10_000, "burst": 10_000},
    # Both answer to one name, so that they can be given the very same pods.
    "profiles": [{"schedulerName": "berth"}],
}
_TIMEOUT = 300
_QUIET_SECONDS = 1


def measure(scenario, contender, etcd_data, attach=None):
    with ControlPlane(etcd_data=etcd_data) as plane:
        warm_up(plane)
        result = _run(plane, scenario, contender, attach)
        result["events"], result["problems"] = verify(
            plane.api, result["pods"], scenario.rule, scenario.namespace
        )
    # kube-scheduler drops Events when its queue of them is full. Its count is reported, and is no fault.
    if contender != KUBE_SCHEDULER and result["events"] != result["pods"]:
        result["problems"].append(f"{result['events']:,} of {result['pods']:,} pods have one Scheduled Event")
    return result


def warm_up(plane):
    settle(plane.api_server, plane.etcd)
    for kind in ("Node", "Pod"):
        # The watch cache answers this, and only once it is full.
        query = {"resourceVersion": "0", "fieldSelector": "metadata.name=none"}
        plane.api.request("GET", plane.api.path(kind, None, None), query=query)


def start(plane, scenario, contender, kubeconfig=None):
    kubeconfig = kubeconfig or plane.kubeconfig
    # With a backlog the first bind is the sign of life, and polling for readiness would only take CPU.
    wait = bool(scenario.traffic or scenario.trouble or scenario.upkeep)
    document = _CONFIG
    if profile := scenario.trouble.profile if scenario.trouble else scenario.profile:
        document = _CONFIG | {"profiles": [_CONFIG["profiles"][0] | profile]}
    if contender == KUBE_SCHEDULER:
        connection = document["clientConnection"] | {"kubeconfig": str(kubeconfig)}
        return plane.start_kube_scheduler(document | {"clientConnection": connection}, wait=wait)
    if contender == BERTH:
        config = plane.directory / "bench.json"
        config.write_text(json.dumps(document))
        flags = [f"--leader-elect={scenario.elects}", "--config", config]
        return plane.start_berth(*flags, kubeconfig=kubeconfig, wait=wait)
    command = [sys.executable, "-m", "benchmarks.limit", kubeconfig]
    return plane.start_process(contender, command)


def _run(plane, scenario, contender, attach):
    pids = {"api_server_cpu_ms": plane.api_server.pid, "etcd_cpu_ms": plane.etcd.pid}
    pids["harness_cpu_ms"] = os.getpid()
    first = {}

    def sample():
        return {"at": time.monotonic()} | {name: cpu_seconds(pid) for name, pid in list(pids.items())}

    with contextlib.ExitStack() as stack:
        watch = BindWatch(
            plane,
            lambda: first.update(sample()),
            names=scenario.traffic is not None,
            namespace=scenario.namespace,
        )
        stack.callback(watch.close)
        kubeconfig = far_kubeconfig(plane, scenario.round_trip) if scenario.round_trip else None
        if has_kubelet := scenario.traffic and scenario.traffic.kubelet:
            plane.start_kubelet(MEASURED)
        launched = sample()
        launched_at = launched["at"]
        process = start(plane, scenario, contender, kubeconfig)
        pids["cpu_ms"] = process.pid
        stack.callback(process.kill)
        progress.say(f"  {contender} is pid {process.pid}")
        stack.enter_context(attached(attach, process.pid, scenario.name))
        if scenario.elects:
            health = stack.enter_context(contextlib.closing(Health(plane, process)))
        deadline = launched_at + _TIMEOUT
        if scenario.traffic:
            wait_until(
                lambda: count_objects(plane.api, "Event", BACKGROUND) >= scenario.waiting,
                "the unschedulable pods to be refused",
                process,
                deadline,
            )
            settle(process, plane.api_server)
            sent_at = play(scenario, plane, watch, process, deadline)
            result = _latencies(
                [at - sent_at[name] for name, at in zip(watch.names, watch.times, strict=True)]
            )
            if has_kubelet:
                until_running(plane, process, deadline)
        else:
            _wait_for_binds(watch, scenario.pods, process, deadline)
            result = {
                "first_bind_s": watch.times[0] - launched_at,
                "start_api_server_cpu_s": first["api_server_cpu_ms"] - launched["api_server_cpu_ms"],
            }
        last = _after_events(plane.api, scenario.namespace, sample)
        if scenario.elects:
            result |= health.figures(watch.times, deadline)
        result["peak_mib"] = memory_mib(process.pid)
    pods = len(watch.times)
    return result | {
        "pods": pods,
        "pods_per_s": pods / (watch.times[-1] - first["at"]),
        "pods_per_s_with_events": pods / (last["at"] - first["at"]),
        **{name: 1000 * (last[name] - first[name]) / pods for name in pids},
    }


def _wait_for_binds(watch, pods, process, deadline):
    while (bound := watch.count()) < pods:
        process.check_running()
        if time.monotonic() > deadline:
            raise BenchError(f"timed out with {bound:,} of {pods:,} pods bound")
        progress.tick(f"{bound:,} of {pods:,} bound")
        time.sleep(0.05)


def _after_events(api, namespace, sample):
    """The sample from when the number of Events last rose. Some may never come, so silence is the end."""
    count, last = count_objects(api, "Event", namespace), sample()
    while time.monotonic() - last["at"] < _QUIET_SECONDS:
        time.sleep(0.1)
        if (latest := count_objects(api, "Event", namespace)) > count:
            count, last = latest, sample()
    return last


def _latencies(seconds):
    percentiles = statistics.quantiles(seconds, n=100, method="inclusive")
    return {"p50_ms": 1000 * percentiles[49], "p99_ms": 1000 * percentiles[98]}


@contextlib.contextmanager
def attached(command, pid, scenario):
    """Run a profiler, if any, beside the scheduler. Interrupt it at the end, so that it writes its output."""
    if not command:
        yield
        return
    words = [w.replace("{pid}", str(pid)).replace("{scenario}", scenario) for w in shlex.split(command)]
    try:
        child = subprocess.Popen(words, stdout=sys.stderr)
    except OSError as error:
        raise BenchError(f"--attach: cannot run {words[0]}: {error.strerror}") from error
    try:
        yield
    finally:
        child.send_signal(signal.SIGINT)
        try:
            child.wait(30)
        except subprocess.TimeoutExpired:
            child.kill()
            child.wait()
