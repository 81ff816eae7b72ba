"""The results file: {"machine": ..., "scenarios": {name: {title, nodes, pods, batch, rounds}}}.

A round holds one run for each contender. Each benchmark of the engine alone adds a list under its own name.
"""

import json
import os
import platform
import re
import statistics
from pathlib import Path
from typing import NamedTuple

from benchmarks.observe import BenchError
from scheduler.sandbox.binaries import KUBERNETES_VERSION


def load(path):
    if path is None or not path.exists():
        return {"scenarios": {}}
    try:
        results = json.loads(path.read_bytes())
    except ValueError as error:
        raise BenchError(f"{path} is not JSON: {error}") from error
    if not isinstance(results, dict) or not {"machine", "scenarios"} <= results.keys():
        raise BenchError(f"{path} does not hold benchmark results")
    return results


def save(results, path):
    if path is not None:
        path.parent.mkdir(parents=True, exist_ok=True)
        staging = path.with_name(f"{path.name}.new")
        staging.write_text(json.dumps(results, indent=1) + "\n")
        staging.replace(path)


def begin(results, scenario, batch):
    """Forget the scenario's earlier runs: only runs of one batch were made in turn, and can be compared."""
    sizes = {"nodes": scenario.nodes, "pods": scenario.pods}
    results["scenarios"][scenario.name] = {"title": scenario.title, **sizes, "batch": batch, "rounds": []}


def record(results, scenario, number, contender, run):
    rounds = results["scenarios"][scenario.name]["rounds"]
    if number == len(rounds):
        rounds.append({})
    rounds[number][contender] = {key: round(v, 4) if isinstance(v, float) else v for key, v in run.items()}


class Spread(NamedTuple):
    median: float
    least: float
    most: float

    def __format__(self, form):
        median, least, most = (format(value, form) for value in self)
        return median if least == most else f"{median} ({least} to {most})"


def _spread(values):
    values = [value for value in values if value is not None]
    return Spread(statistics.median(values), min(values), max(values)) if values else None


def _by_round(results, scenario, contender, key):
    """None for a round in which that run was not made, or failed its checks."""
    runs = (each.get(contender, {}) for each in results["scenarios"].get(scenario, {}).get("rounds", ()))
    return [None if run.get("problems") else run.get(key) for run in runs]


def figure(results, scenario, contender, key):
    return _spread(_by_round(results, scenario, contender, key))


def ratio(results, key, ours, theirs):
    """Each side is a scenario and a contender. The machine's speed drifts, so ratios are taken by round."""
    if len({results["scenarios"].get(name, {}).get("batch") for name, _ in (ours, theirs)}) > 1:
        return None
    pairs = zip(_by_round(results, *ours, key), _by_round(results, *theirs, key), strict=False)
    return _spread(one / other for one, other in pairs if one is not None and other)


def machine():
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return {
        "cpu": model[1] if model else platform.machine(),
        "cores": len(os.sched_getaffinity(0)),
        "memory_gib": round(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30),
        "python": platform.python_version(),
        "kubernetes": KUBERNETES_VERSION,
    }
