"""Prints the figures in docs/install.md and docs/high-availability.md: python -m tests.deploy.measure"""

import time

from scheduler.sandbox.control_plane import ControlPlane
from tests.deploy.chart import CHART, Release
from tests.support import make_node, make_pod, wait_for
from tests.support.cluster import Cluster
from tests.support.scraping import metric

NODES, PODS, IDLE_SECONDS = 1000, 10_000, 15


def cpu(berth):
    return metric(berth, "process_cpu_seconds_total")


def bound(berth):
    return metric(berth, "berth_binds_total", result="bound")


def report(what, replicas, action):
    before, started = [cpu(berth) for berth in replicas], time.monotonic()
    action()
    elapsed = time.monotonic() - started
    for role, berth, used in zip(("leader", "standby"), replicas, before, strict=True):
        memory = metric(berth, "process_resident_memory_bytes") / 2**20
        cores = (cpu(berth) - used) / elapsed
        print(f"{what}, {role}: {memory:.0f} MiB, {1000 * cores:.0f}m CPU over {elapsed:.0f} s", flush=True)


def pod(i):
    labels = {"app": f"app-{i % 500}", "pod-template-hash": f"{i % 500:010}", "team": f"team-{i % 20}"}
    return make_pod(f"pod-{i}", cpu="100m", memory="128Mi", labels=labels)


def hand_over(cluster, what, stop, standby, first):
    """From the signal to the standby's first bind, with a pod arriving every 20 ms."""
    started = time.monotonic()
    stop()
    for i in range(first, first + PODS):
        cluster.create(pod(i))
        if '"event":"bound"' in standby.log():
            break
        time.sleep(0.02)
    print(f"{what}: {time.monotonic() - started:.1f} s", flush=True)


def main():
    with ControlPlane() as plane:
        cluster = Cluster(plane)
        release = Release(cluster, lambda process: process)
        release.helm("install", CHART, "--create-namespace")
        leader, standby = release.start(), release.start()
        replicas = [release.as_metrics_reader(process) for process in (leader, standby)]

        def fill():
            plane.api.create_all(map(pod, range(PODS)))
            while bound(replicas[0]) < PODS:
                time.sleep(1)

        time.sleep(3)  # kopf starts after readiness
        report("empty cluster", replicas, lambda: time.sleep(IDLE_SECONDS))
        plane.api.create_all(make_node(f"node-{i}", cpu=16, zone=f"zone-{i % 3}") for i in range(NODES))
        report(f"placing {PODS} pods on {NODES} nodes", replicas, fill)
        report("at rest afterwards", replicas, lambda: time.sleep(IDLE_SECONDS))

        hand_over(cluster, "SIGTERM", leader.stop, standby, PODS)
        started = time.monotonic()
        third = release.start()
        print(f"start to ready: {time.monotonic() - started:.1f} s")
        wait_for(lambda: "standing by" in third.log())
        hand_over(cluster, "SIGKILL", standby.kill, third, 2 * PODS)


if __name__ == "__main__":
    main()
