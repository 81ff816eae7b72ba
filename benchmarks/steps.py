"""The engine alone: the longest call, which the event loop cannot interrupt, on a large and full cluster."""

import itertools
import json
import sys
from collections.abc import Iterable
from typing import NamedTuple

from benchmarks import progress
from benchmarks.driver import Driver, in_own_process
from scheduler.engine.effects import BindPod, EvictVictims, ReportFailure
from tests.support import make_pod, storage, tenants
from tests.support.engine import edited
from tests.support.gangs import LABEL, make_group

_PER_NODE = 30


class _Case(NamedTuple):
    title: str
    setting: Iterable
    arrivals: list
    # The work is done once the engine has asked for so many of this effect.
    effect: type = BindPod
    times: int = 1
    # Go on once the pods have waited for long.
    then_wait: bool = False


def _volumes(nodes):
    """Each node has a limit on volumes, and a pod that uses one."""
    for i in range(nodes):
        yield storage.make_csi_node(f"node-{i}", {storage.DRIVER: 25})
        yield from storage.bound_pair(f"data-{i}")
        yield _mounting(f"data-{i}", node=f"node-{i}")
    yield from storage.bound_pair("data-new")


def _in_gangs(nodes):
    """Each app of a full cluster is a gang."""
    groups = set()
    for obj in tenants.full_cluster(nodes, _PER_NODE):
        if obj["kind"] == "Pod":
            app = obj["metadata"]["labels"][LABEL] = obj["metadata"]["labels"]["app"]
            if app not in groups:
                groups.add(app)
                yield edited(make_group(app, 10), metadata={"namespace": obj["metadata"]["namespace"]})
        yield obj


def _mounting(claim, **fields):
    return make_pod(
        claim, volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": claim}}], **fields
    )


def _cases(nodes):
    full = itertools.chain(tenants.namespaces(), tenants.full_cluster(nodes, _PER_NODE))
    protected = itertools.chain(tenants.namespaces(), tenants.protected_cluster(nodes, _PER_NODE))
    with_volumes = itertools.chain(full, _volumes(nodes))
    in_gangs = itertools.chain(tenants.namespaces(), _in_gangs(nodes))
    patient = list(tenants.gang("patient", max(nodes // 80, 2), cpu=_PER_NODE, preemptionPolicy="Never"))
    preemptor, size = tenants.preemptors(1), max(nodes // 5, 2)
    gang = list(tenants.gang("gang", size, cpu="100m"))
    return {
        "preemption": _Case("The first preemption", full, preemptor, EvictVictims),
        "budgets": _Case("A preemption among budgets that allow nothing", protected, preemptor, EvictVictims),
        "victim-gangs": _Case(
            "A preemption where every pod is in a gang of 10", in_gangs, preemptor, EvictVictims
        ),
        "saved-room": _Case(
            "Saving room for a gang", full, patient, ReportFailure, len(patient) - 1, then_wait=True
        ),
        "volumes": _Case("The first pod with volumes", with_volumes, [_mounting("data-new")]),
        "terms": _Case("A pod with 100 broad anti-affinity terms", full, [tenants.with_broad_terms(100)]),
        "comparisons": _Case("A pod with 1,000 `Gt` expressions", full, [tenants.with_comparisons(1000)]),
        "gang": _Case(f"A gang of {size:,}", full, gang, BindPod, size),
    }


def measure_steps(nodes):
    results = []
    for name in _cases(nodes):
        results.append(in_own_process(__name__, name, nodes))
        progress.say("  {name}: longest step {longest_ms:,.0f} ms, of {total_ms:,.0f}".format(**results[-1]))
    return results


def _run(name, nodes):
    case = _cases(nodes)[name]
    driver = Driver(case.setting)
    for obj in case.arrivals:
        driver.put(obj)
    driver.run_until(case.effect, case.times)
    if case.then_wait:
        driver.wait(10**6)
        driver.run_until(case.effect, case.times)
    return {
        "name": name,
        "title": case.title,
        "nodes": nodes,
        "pods": nodes * _PER_NODE,
        "longest_ms": 1000 * driver.longest,
        "total_ms": 1000 * driver.total,
    }


if __name__ == "__main__":
    print(json.dumps(_run(sys.argv[1], int(sys.argv[2]))))
