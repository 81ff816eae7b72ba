"""Counts the nodes that end up overfilled when schedulers share them, or when the API server is killed.

python -m tests.chaos.neighbours --runs 5
"""

import argparse
import contextlib
import random
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from scheduler.sandbox.control_plane import ControlPlane
from tests.chaos.checker import Checker
from tests.chaos.history import Revisions, recording_flags
from tests.chaos.rig import TIMEOUT_SECONDS, empty, prepare
from tests.chaos.workload import pod
from tests.support import make_node, wait_for

SLOTS_PER_NODE = 4
PODS_PER_NODE = 10
_RELEASE_INTERVAL_SECONDS = 0.25
_KUBE_SCHEDULER_LIMITS = {"kube-scheduler": {}, "unthrottled kube-scheduler": {"qps": 5000, "burst": 5000}}
# The programs, which serve the schedulerNames s0, s1 and so on.
CASES = {
    "default-qps": ("berth", "kube-scheduler"),
    "unthrottled": ("berth", "unthrottled kube-scheduler"),
    "two-berths": ("berth", "berth"),
    "two-kube-schedulers": ("kube-scheduler", "kube-scheduler"),
    "kube-scheduler-outage": ("unthrottled kube-scheduler",),
    "berth-outage": ("berth",),
}


class PhaseResult(NamedTuple):
    overfilled_count: int
    # By schedulerName.
    bound_counts: Counter


@contextlib.contextmanager
def run_schedulers(plane, programs):
    with contextlib.ExitStack() as stack:
        processes = []
        for index, program in enumerate(programs):
            if program == "berth":
                process = plane.start_berth("--leader-elect=false", f"--scheduler-name=s{index}")
            else:
                limits = _KUBE_SCHEDULER_LIMITS[program]
                config = {"profiles": [{"schedulerName": f"s{index}"}], "clientConnection": limits}
                process = plane.start_kube_scheduler(config)
            stack.callback(process.stop)
            processes.append(process)
        yield processes


class ContestedCluster:
    """Nodes of four slots, and the history of an initially empty cluster."""

    def __init__(self, plane, node_count):
        empty(plane.api)
        self.plane, self.api, self._node_count = plane, plane.api, node_count
        self._revisions, self._checker = Revisions(plane.etcd.url), Checker()
        self.api.create_all(make_node(f"node-{i}") for i in range(node_count))

    def read_history(self):
        return self._checker.read(self._revisions.new())

    def create_backlog(self, scheduler_count):
        names = range(PODS_PER_NODE * self._node_count)
        self.api.create_all(pod(f"pod-{i}", cpu=1, schedulerName=f"s{i % scheduler_count}") for i in names)

    def wait_until_full(self):
        """Every slot is taken, and every other pod has a verdict, so that no Binding is still to come."""

        def is_full():
            checker = self.read_history()
            bound_count = checker.count_bound_pods().total()
            return bound_count >= SLOTS_PER_NODE * self._node_count and not checker.get_unsettled_pods()

        try:
            wait_for(is_full, "every slot to be filled", timeout=TIMEOUT_SECONDS, pause=0.5)
        except AssertionError as error:
            unsettled = list(self._checker.get_unsettled_pods().items())
            error.add_note(
                f"bound: {self._checker.count_bound_pods()}; {len(unsettled)} like {unsettled[:2]}"
            )
            raise

    @contextlib.contextmanager
    def measure_phase(self, results):
        """Append the `PhaseResult` of the block to `results`."""
        violation_count, revisions = len(self.read_history().violations), Revisions(self.plane.etcd.url)
        was_bound = {each["metadata"]["uid"] for each in self.list_bound_pods()}
        yield
        self.wait_until_full()
        violations = self.read_history().violations[violation_count:]
        pods = (change.obj for change in revisions.new() if change.kind == "Pod" and change.obj)
        bound = {each["metadata"]["uid"]: each["spec"] for each in pods if "nodeName" in each["spec"]}
        results.append(
            PhaseResult(
                len({each.subject for each in violations if each.invariant == "overfilled"}),
                Counter(spec["schedulerName"] for uid, spec in bound.items() if uid not in was_bound),
            )
        )

    def list_bound_pods(self):
        return self.api.list("Pod", fieldSelector="spec.nodeName!=")

    def release_slots(self, count, rng):
        for each in rng.sample(self.list_bound_pods(), count):
            self.api.delete("Pod", each["metadata"]["name"])
            time.sleep(_RELEASE_INTERVAL_SECONDS)


def run_case(plane, case, node_count, release_count, rng):
    """Return the `PhaseResult` of the burst, and that of freeing slots one by one if schedulers share."""
    programs, cluster, results = CASES[case], ContestedCluster(plane, node_count), []
    if len(programs) == 1:
        cluster.create_backlog(1)
        with contextlib.ExitStack() as stack, cluster.measure_phase(results):
            stack.enter_context(run_schedulers(plane, programs))
            for bound_count, _ in enumerate(plane.api.watch("Pod", fieldSelector="spec.nodeName!=")):
                if bound_count >= node_count:
                    plane.restart_api_server()
                    break
        return results
    with run_schedulers(plane, programs):
        with cluster.measure_phase(results):
            cluster.create_backlog(len(programs))
        with cluster.measure_phase(results):
            cluster.release_slots(release_count, rng)
    assert cluster.read_history().get_fenced_nodes() == []
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--nodes", type=int, default=300)
    parser.add_argument("--only", choices=CASES, nargs="+", default=CASES)
    args = parser.parse_args()
    has_failed = False
    with (
        tempfile.TemporaryDirectory() as directory,
        ControlPlane(api_server_flags=recording_flags(Path(directory))) as plane,
    ):
        prepare(plane)
        for case in args.only:
            for run in range(args.runs):
                results = run_case(plane, case, args.nodes, args.nodes // 3, random.Random(run))
                for phase, result in zip(("burst", "release"), results, strict=False):
                    shares = (f"{each} {result.bound_counts[f's{i}']}" for i, each in enumerate(CASES[case]))
                    print(
                        f"{case}, {phase}: {result.overfilled_count} of {args.nodes} nodes overfilled; "
                        f"pods bound: {', '.join(shares)}",
                        flush=True,
                    )
                    has_failed |= "berth" in CASES[case] and result.overfilled_count > 0
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
