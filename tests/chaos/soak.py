"""Churns ever-new Deployments, labels, nodes and profiles past one Berth, and watches its memory and metrics.

python -m tests.chaos.soak --minutes 20
"""

import argparse
import itertools
import statistics
import sys
import time
from collections import deque
from pathlib import Path
from typing import NamedTuple

from scheduler.sandbox.api import identify
from scheduler.sandbox.control_plane import ControlPlane
from tests.support import make_deployment, make_node
from tests.support.scraping import families, fetch

CRDS = Path(__file__).parents[2] / "charts" / "berth" / "crds"
# Berth's caches have room for about 2,048 pod templates. Until they are full, growth says nothing of leaks.
WARM_UP_TEMPLATES = 2200
MAX_GROWTH = 0.03
# Profiles bring their own series, and one more or less is alive at any moment.
MAX_SERIES_GROWTH = 0.12
SAMPLES = 40


class Sample(NamedTuple):
    seconds: float
    mebibytes: float
    series: int
    bound: int


def node(serial):
    labels = {f"soak.example/key-{serial}": "yes", "rack": f"rack-{serial}"}
    resources = {f"soak.example/device-{serial}": 4}
    taints = [f"taint-{serial}=yes:PreferNoSchedule"]
    zone = f"zone-{serial // 4}"
    return make_node(f"node-{serial}", cpu=16, zone=zone, labels=labels, resources=resources, taints=taints)


def profile(serial):
    metadata = {"name": f"profile-{serial}"}
    return {"apiVersion": "berth.dev/v1alpha1", "kind": "SchedulerProfile", "metadata": metadata, "spec": {}}


def deployment(serial, newest_node, newest_profile):
    name, required = f"app-{serial}", "requiredDuringSchedulingIgnoredDuringExecution"
    own = {"labelSelector": {"matchLabels": {"app": name}}}
    rule = {"key": f"soak.example/not-{serial}", "operator": "DoesNotExist"}
    fields = {
        "cpu": f"{10_000_000 + serial}n",
        "memory": f"{10_000 + serial}Ki",
        "labels": {f"label-{serial}": name},
        "tolerations": [{"key": f"toleration-{serial}", "operator": "Exists"}],
        "topologySpreadConstraints": [
            own | {"topologyKey": "rack", "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
        ],
        "affinity": {
            "podAntiAffinity": {required: [own | {"topologyKey": "kubernetes.io/hostname"}]},
            "nodeAffinity": {required: {"nodeSelectorTerms": [{"matchExpressions": [rule]}]}},
        },
    }
    twists = {
        0: {"nodeSelector": {f"soak.example/key-{newest_node}": "yes"}},
        1: {"nodeSelector": {f"soak.example/nowhere-{serial}": "yes"}},
        2: {"requests": {f"soak.example/device-{newest_node}": 1}},
        3: {"schedulerName": f"profile-{newest_profile}"},
    }
    return make_deployment(name, 2, terminationGracePeriodSeconds=0, **fields, **twists.get(serial % 9, {}))


def warm_up(api):
    """One pod of each of many templates, which is much quicker than a Deployment of each."""

    def pod(serial):
        template = deployment(10**6 + serial, 0, 0)["spec"]["template"]
        owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": f"r{serial}", "uid": f"u{serial}"}
        metadata = {"name": f"p{serial}", "ownerReferences": [owner | {"controller": True}]}
        spec = template["spec"] | {"schedulerName": "berth"}
        return {"apiVersion": "v1", "kind": "Pod", "metadata": template["metadata"] | metadata, "spec": spec}

    first = api.create(node(0))
    for start in range(0, WARM_UP_TEMPLATES, 100):
        api.create_all(map(pod, range(start, start + 100)))
        api.request("DELETE", api.path("Pod", None, "default"))
    api.delete(*identify(first))


class Churn:
    """Each step adds a Deployment, and now and then a node or a profile. The oldest of each kind make way."""

    def __init__(self, api):
        self._api = api
        self._live = {"deployment": deque(), "node": deque(), "profile": deque()}

    def step(self, serial):
        if serial % 4 == 0:
            self._add("node", node(serial // 4), keep=20)
        if serial % 20 == 0:
            self._add("profile", profile(serial // 20), keep=2)
        self._add("deployment", deployment(serial, serial // 4, serial // 20), keep=30)

    def _add(self, kind, obj, keep):
        live = self._live[kind]
        live.append(self._api.create(obj))
        if len(live) > keep:
            self._api.delete(*identify(live.popleft()))


def sample(berth, seconds):
    assert fetch(berth, "/readyz")[0] == 200
    samples = [each for family in families(berth).values() for each in family.samples]
    resident = next(each.value for each in samples if each.name == "process_resident_memory_bytes")
    bound = sum(s.value for s in samples if s.name == "berth_binds_total" and s.labels["result"] == "bound")
    return Sample(seconds, resident / 2**20, len(samples), int(bound))


def soak(seconds, rate):
    with ControlPlane() as plane:
        plane.kubectl("apply", "-f", CRDS)
        plane.wait_for_crds()
        berth = plane.start_berth("--leader-elect-lease-duration=300s", "--leader-elect-renew-deadline=240s")
        warm_up(plane.api)
        plane.start_controller_manager(["deployment", "replicaset", "garbagecollector"])
        plane.start_kubelet()
        print("warmed up", flush=True)
        churn, samples, started = Churn(plane.api), [], time.monotonic()
        for serial in itertools.count():
            time.sleep(max(0, started + serial / rate - time.monotonic()))
            churn.step(serial)
            elapsed = time.monotonic() - started
            if elapsed >= (len(samples) + 1) * seconds / SAMPLES:
                samples.append(sample(berth, elapsed))
                line = "{:5.0f} s  {:6.1f} MiB  {} series  {} pods bound".format(*samples[-1])
                print(f"{line}  {serial + 1} Deployments", flush=True)
            if elapsed >= seconds:
                break
        return samples


def problems(samples):
    """Compares the end of the run with its middle."""
    middle, end = samples[len(samples) // 2 - 2 :][:3], samples[-3:]
    for field, allowed in (("mebibytes", MAX_GROWTH), ("series", MAX_SERIES_GROWTH)):
        before, after = (statistics.median(getattr(s, field) for s in part) for part in (middle, end))
        if after > before * (1 + allowed):
            yield f"{field} grew from {before:.1f} to {after:.1f} in the second half"
    if end[-1].bound <= end[0].bound:
        yield "nothing was bound at the end"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--rate", type=float, default=1.5, help="new Deployments a second")
    args = parser.parse_args()
    found = list(problems(soak(args.minutes * 60, args.rate)))
    print(*found or ["memory and metric series stayed flat"], sep="\n")
    return bool(found)


if __name__ == "__main__":
    sys.exit(main())
