"""What another scheduler's pods cost Berth's in time, and how often the two still race for one slot.

The control plane and kube-scheduler are real, except for `backlog`. That part runs the engine on a virtual
clock, because kube-scheduler needs 1,000 s to refuse 50,000 pods.
"""

import argparse
import contextlib
import itertools
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from benchmarks.observe import BindWatch, cpu_seconds
from scheduler.sandbox.control_plane import ControlPlane
from tests.engine.contention.harness import TICK_SECONDS, SharedCluster, make_foreign_pod
from tests.support import make_node, make_pod, wait_for
from tests.support.engine import near, pod_term

NODE_COUNT, NODE_CPU = 200, 16
OWN_RATE, FOREIGN_RATE = 10, 20
STREAM_SECONDS, ABSENT_SECONDS = 30, 4
BACKLOG_SIZE = 50_000
# At the default `qps` of kube-scheduler.
REFUSALS_PER_TICK = round(50 * TICK_SECONDS)
# How long after Berth's pod the other one is created.
OFFSETS_MS = (-20, -5, 0, 2, 5, 10, 20, 50)
TRIALS_PER_OFFSET, TRIAL_RATE = 40, 10
_FOREIGN_NAMESPACE = "foreign"
_numbers = itertools.count()


def create_at(api, pod, start):
    """Return the time at which the request was sent."""
    time.sleep(max(start - time.monotonic(), 0))
    sent_at = time.monotonic()
    api.create(pod)
    return sent_at


def create_at_rate(api, pods, rate, start):
    return [create_at(api, pod, start + index / rate) for index, pod in enumerate(pods)]


def make_foreign_pods(count, **fields):
    return [
        make_foreign_pod(f"other-{next(_numbers)}", namespace=_FOREIGN_NAMESPACE, **fields)
        for _ in range(count)
    ]


def make_nodes():
    return [make_node(f"node-{index}", cpu=NODE_CPU) for index in range(NODE_COUNT)]


def delete_pods_and_nodes(api):
    for namespace in ("default", _FOREIGN_NAMESPACE):
        api.request("DELETE", api.path("Pod", None, namespace), {"gracePeriodSeconds": 0})
    api.request("DELETE", api.path("Node", None, None))


def report_latency(title, plane, berth, seconds, foreign_rate=0):
    pods = [make_pod(f"pod-{next(_numbers)}", cpu="500m") for _ in range(seconds * OWN_RATE)]
    foreign_pods = make_foreign_pods(seconds * foreign_rate, cpu="500m")
    watch = BindWatch(plane, None, names=True, namespace="default")
    with contextlib.closing(watch), ThreadPoolExecutor(1) as pool:
        start, cpu_before = time.monotonic(), cpu_seconds(berth.pid)
        # Not a multiple of OWN_RATE, so that the two streams meet at every phase.
        stream = pool.submit(create_at_rate, plane.api, foreign_pods, foreign_rate * 1.013, start)
        sent_times = create_at_rate(plane.api, pods, OWN_RATE, start)
        stream.result()
        wait_for(lambda: watch.count() == len(pods), "Berth's pods to be bound")
        cpu_share = (cpu_seconds(berth.pid) - cpu_before) / (time.monotonic() - start)
    bound_at = dict(zip(watch.names, watch.times, strict=True))
    delays = [bound_at[pod["metadata"]["name"]] - at for pod, at in zip(pods, sent_times, strict=True)]
    median, p99, longest = 1000 * np.percentile(delays, [50, 99, 100])
    print(
        f"{title}: median {median:.1f} ms, p99 {p99:.0f} ms, max {longest:.0f} ms, {cpu_share:.1%} of a core"
    )


def measure_stream(plane, berth):
    plane.api.create_all(make_nodes())
    report_latency("warm-up", plane, berth, 2)
    report_latency("alone", plane, berth, STREAM_SECONDS)
    report_latency("beside a stream", plane, berth, STREAM_SECONDS, FOREIGN_RATE)
    # The difference between the two runs alone is the noise of the machine.
    report_latency("alone again", plane, berth, STREAM_SECONDS)


def measure_absent(plane, berth):
    plane.api.create_all(make_nodes())
    for title, name in (("first time", "absent"), ("same name", "absent"), ("another name", "mistyped")):
        # One such pod leaves no headroom on any node.
        plane.api.create_all(make_foreign_pods(1, cpu=NODE_CPU, scheduler=name))
        report_latency(f"absent scheduler, {title}", plane, berth, ABSENT_SECONDS)


def measure_race(plane, _berth):
    """Each trial has its own node and node selector, so no earlier arrival predicts its pods."""
    api = plane.api

    def count_settled_pods():
        return sum("nodeName" in pod["spec"] or "conditions" in pod["status"] for pod in api.list("Pod"))

    for offset in OFFSETS_MS:
        selectors = [{"slot": f"slot-{next(_numbers)}"} for _ in range(TRIALS_PER_OFFSET)]
        api.create_all(make_node(each["slot"], cpu=1, labels=each) for each in selectors)
        own_pods = [make_pod(each["slot"], cpu=1, nodeSelector=each) for each in selectors]
        foreign_pods = [make_foreign_pods(1, cpu=1, nodeSelector=each)[0] for each in selectors]
        start = time.monotonic() + 2
        with ThreadPoolExecutor(1) as pool:
            stream = pool.submit(create_at_rate, api, foreign_pods, TRIAL_RATE, start + offset / 1000)
            create_at_rate(api, own_pods, TRIAL_RATE, start)
            stream.result()
        wait_for(lambda: count_settled_pods() == 2 * TRIALS_PER_OFFSET, "every verdict", pause=0.5)
        specs = [pod["spec"] for pod in api.list("Pod", fieldSelector="spec.nodeName!=")]
        overfilled_count = len(specs) - len({spec["nodeName"] for spec in specs})
        print(
            f"kube-scheduler's pod {offset:+} ms after Berth's: {overfilled_count} of {TRIALS_PER_OFFSET} "
            f"nodes overfilled; pods bound: {dict(Counter(spec['schedulerName'] for spec in specs))}"
        )
        delete_pods_and_nodes(api)


def time_own_pod(cluster, on_tick=None):
    """Return the virtual seconds until a new pod of Berth's is bound."""
    name, start = f"pod-{next(_numbers)}", cluster.now
    cluster.put(make_pod(name, cpu="500m"))
    cluster.advance()
    while not cluster.get_node_name(name):
        cluster.advance(TICK_SECONDS, on_tick)
    return cluster.now - start


def report_backlog(title, **fields):
    cluster, pods = SharedCluster(*make_nodes()), make_foreign_pods(BACKLOG_SIZE, **fields)
    names = (pod["metadata"]["name"] for pod in pods)

    def refuse_pods(count=REFUSALS_PER_TICK):
        for name in itertools.islice(names, count):
            cluster.refuse_pod(name)

    cluster.put(*pods)
    during = time_own_pod(cluster, refuse_pods)
    refuse_pods(BACKLOG_SIZE)
    cluster.advance(3)
    afterwards = time_own_pod(cluster)
    print(f"{title}: delay {during:.1f} s while they are being refused, {afterwards:.1f} s afterwards")


def measure_backlog():
    report_backlog(f"{BACKLOG_SIZE:,} pods too large for any node", cpu=NODE_CPU + 1)
    report_backlog(f"{BACKLOG_SIZE:,} pods with unmet pod affinity", cpu=1, affinity=near(pod_term("absent")))


LIVE_PARTS = {"stream": measure_stream, "absent": measure_absent, "race": measure_race}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parts = [*LIVE_PARTS, "backlog"]
    parser.add_argument("--only", choices=parts, nargs="+", default=parts)
    selected = parser.parse_args().only
    if live_parts := [measure for name, measure in LIVE_PARTS.items() if name in selected]:
        with ControlPlane() as plane:
            plane.api.create(
                {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": _FOREIGN_NAMESPACE}}
            )
            plane.start_kube_scheduler()
            berth = plane.start_berth("--leader-elect=false")
            for measure in live_parts:
                measure(plane, berth)
                delete_pods_and_nodes(plane.api)
    if "backlog" in selected:
        measure_backlog()


if __name__ == "__main__":
    main()
