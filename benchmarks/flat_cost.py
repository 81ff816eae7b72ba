"""The engine alone: does a pod cost more when there is ten times as much of something else?

A case yields the objects that are there at first, then for each measured pod the objects that come with it.
"""

import json
import sys

from benchmarks import progress
from benchmarks.driver import Driver, in_own_process
from benchmarks.workloads import HOST
from scheduler.engine.effects import BindPod, SendWrites
from tests.support import make_pod, storage, tenants
from tests.support.gangs import make_group, make_members


def exclusive(size):
    """As with JobSet's exclusive placement, each job keeps every other job off its node."""

    def member(job, i, **fields):
        others = [{"key": "job", "operator": "Exists"}, {"key": "job", "operator": "NotIn", "values": [job]}]
        term = {"topologyKey": HOST, "namespaceSelector": {}, "labelSelector": {"matchExpressions": others}}
        affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
        return make_pod(f"{job}-{i}", cpu="100m", labels={"job": job}, affinity=affinity, **fields)

    running = [member(f"old-{job}", i, node=f"node-{job}") for job in range(size) for i in range(4)]
    yield [*tenants.nodes(5000), *running]
    yield from ([member(f"new-{job}", i)] for job in range(10) for i in range(4))


def pvchurn(size):
    """A local volume appears before each pod that needs one."""

    def volume(i):
        return storage.make_volume(
            f"volume-{i}", "local", node=f"node-{i % 1000}", source={"local": {"path": "/d"}}
        )

    claims = [storage.make_claim(f"claim-{i}", "local") for i in range(50)]
    yield [*tenants.nodes(1000), storage.make_class("local"), *map(volume, range(20 * size)), *claims]
    for i in range(len(claims)):
        mount = {"name": "data", "persistentVolumeClaim": {"claimName": f"claim-{i}"}}
        yield [volume(20 * size + i), make_pod(f"pod-{i}", cpu="100m", volumes=[mount])]


def nschurn(size):
    """A namespace appears before each pod, and the pod's term selects it."""

    def namespace(name):
        return {
            "apiVersion": "v1",
            "kind": "Namespace",
            "metadata": {"name": name, "labels": {"env": "prod"}},
        }

    def web(name, namespace, **fields):
        return make_pod(name, cpu="1m", namespace=namespace, labels={"app": "web"}, **fields)

    term = {
        "topologyKey": HOST,
        "labelSelector": {"matchLabels": {"app": "web"}},
        "namespaceSelector": {"matchLabels": {"env": "prod"}},
    }
    rule = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "podAffinityTerm": term}]}
    names = [f"team-{i}" for i in range(5 * size)]
    running = [web("running", name, node=f"node-{i % 1000}") for i, name in enumerate(names)]
    yield [*tenants.nodes(1000), *map(namespace, names), *running]
    for i in range(400):
        yield [namespace(f"new-{i}"), web(f"pod-{i}", names[0], affinity={"podAntiAffinity": rule})]


def gangs_waiting(size):
    """A PodGroup appears before each pod, while other gangs each wait for their last member."""
    groups = [make_group(f"gang-{i}", 8) for i in range(size)]
    members = [pod for i in range(size) for pod in make_members(f"gang-{i}", 7, cpu="100m")]
    yield [*tenants.nodes(1000), *groups, *members]
    yield from ([make_group(f"new-{i}", 1), make_pod(f"pod-{i}", cpu="100m")] for i in range(40))


# What grows, and the effect that shows that a pod was placed.
_CASES = {
    "exclusive": (exclusive, "Jobs that repel all others", BindPod),
    "pvchurn": (pvchurn, "Free local volumes, while more appear", SendWrites),
    "nschurn": (nschurn, "Selected namespaces, while more appear", BindPod),
    "gangs_waiting": (gangs_waiting, "Incomplete gangs, while more appear", BindPod),
}


def measure_flat_cost(nodes):
    results, size = [], max(nodes // 50, 3)
    for name, (_, title, _) in _CASES.items():
        small, large = (in_own_process(__name__, name, each) for each in (size, 10 * size))
        results.append({"name": name, "title": title, "size": size, "cpu_ms_1x": small, "cpu_ms_10x": large})
        progress.say(f"  {name}: {small:.2f} ms per pod at 1x, {large:.2f} at 10x")
    return results


def _run(name, size):
    case, _, placed = _CASES[name]
    setting, *arrivals = case(size)
    driver = Driver(setting)
    for objects in arrivals:
        # Long enough for the work that a change has put off to come due.
        driver.wait(1)
        for obj in objects:
            driver.put(obj)
        driver.run_until(placed)
    return 1000 * driver.total / len(arrivals)


if __name__ == "__main__":
    print(json.dumps(_run(sys.argv[1], int(sys.argv[2]))))
