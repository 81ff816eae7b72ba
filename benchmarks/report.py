"""Markdown tables, from the results alone. A figure is the median of the rounds, with their range."""

import operator
from fractions import Fraction

from benchmarks.results import figure, ratio
from benchmarks.scenarios import BERTH, FLAT_COST, KUBE_SCHEDULER, RACKS, STEPS

_FIGURES = {
    "pods_per_s": ("Pods/s", ",.0f"),
    "cpu_ms": ("CPU per pod (ms)", ".2f"),
    "cpu_per_update_ms": ("CPU per update (ms)", ".3f"),
    "start_api_server_cpu_s": ("API server's CPU until the first bind (s)", ".2f"),
    "peak_mib": ("Peak memory (MiB)", ",.0f"),
    "first_bind_s": ("First bind (s)", ".2f"),
    "p50_ms": ("p50 (ms)", ",.1f"),
    "p99_ms": ("p99 (ms)", ",.1f"),
    "events": ("Scheduled Events", ",.0f"),
    "pods": ("Pods", ",.0f"),
    "pods_per_s_with_events": ("Pods/s to the last Event", ",.0f"),
    "pods_per_s_from_lease": ("Pods/s from taking the lease", ",.0f"),
    "slowest_probe_ms": ("Slowest probe (ms)", ",.0f"),
    "failed_probes": ("Failed probes", ",.0f"),
    "longest_renewal_gap_s": ("Longest gap between renewals, due every 2 s (s)", ".2f"),
    "longest_wait_s": ("Longest wait (s)", ".2f"),
    "bound": ("Pods bound", ",.0f"),
    "plan_cpu_s": ("CPU to plan (s)", ".2f"),
    "core_share": ("Share of a core", ".2f"),
    "loop_lag_ms": ("Loop lag, at most (ms)", ",.0f"),
    "api_server_cpu_ms": ("API server (ms per pod)", ".2f"),
    "etcd_cpu_ms": ("etcd (ms per pod)", ".2f"),
    "harness_cpu_ms": ("Benchmark (ms per pod)", ".2f"),
}
_COMPARISONS = {"at least": operator.ge, "at most": operator.le, "above": operator.gt, "under": operator.lt}
# Berth's figure over kube-scheduler's, or over its own in the scenario named last.
_TARGETS = (
    ("lifelike", "cpu_ms", "at most", 0.125, None),
    ("lifelike", "peak_mib", "at most", 0.12, None),
    ("lifelike", "first_bind_s", "at most", 0.74, None),
    ("lifelike", "start_api_server_cpu_s", "at most", 1.2, None),
    ("arrivals", "cpu_ms", "at most", 0.25, None),
    ("start-up", "cpu_ms", "at most", 0.25, None),
    ("status", "cpu_per_update_ms", "at most", 0.5, None),
    ("heartbeats", "cpu_per_update_ms", "at most", 0.5, None),
    ("far", "pods_per_s", "at least", 1.2, None),
    ("far", "first_bind_s", "at most", 1.5, None),
    ("plain", "pods_per_s", "at least", 2, None),
    ("plain", "cpu_ms", "at most", 0.25, None),
    ("spread", "pods_per_s", "at least", 3, None),
    ("anti-affinity", "pods_per_s", "at least", 4, None),
    ("varied", "pods_per_s", "at least", 5, None),
    ("varied", "cpu_ms", "at most", 0.1, None),
    ("deployments", "pods_per_s", "above", 1, None),
    ("small", "pods_per_s", "above", 1, None),
    ("volumes", "pods_per_s", "above", 1, None),
    ("devices", "pods_per_s", "at least", 8, None),
    ("devices", "cpu_ms", "at most", Fraction(1, 30), None),
    ("devices-large", "cpu_ms", "at most", 2, "devices"),
    ("packing", "cpu_ms", "at most", 2, "plain"),
    ("quotas", "cpu_ms", "at most", 2, "plain"),
    ("preemption", "pods_per_s", "above", 1, None),
    ("large", "peak_mib", "at most", 0.5, None),
    ("large", "first_bind_s", "at most", 2, None),
    ("churn-waiting", "pods_per_s", "at least", 0.9, "churn"),
    ("gang", "pods_per_s_from_lease", "at least", 0.8, "no-gang"),
)
# Berth's figure itself. A bound of None is the number of measured pods.
_ABSOLUTE_TARGETS = (
    ("failing-webhook", "longest_wait_s", "at most", 3),
    ("slow-webhook", "longest_wait_s", "at most", 3),
    ("terms-1000", "longest_wait_s", "at most", 3),
    ("terms-100", "longest_wait_s", "at most", 3),
    ("gang-budgets", "plan_cpu_s", "under", 3),
    ("hopeless-pods", "bound", "at least", None),
    ("hopeless-pods", "core_share", "under", 0.25),
    ("hopeless-gangs", "bound", "at least", None),
    ("hopeless-gangs", "core_share", "under", 0.25),
)
_MAX_GROWTH = 2
_MAX_RACK_COST = 3
_MAX_STEP_MS = 100


def report(results):
    machine = "{cores} cores of {cpu}, {memory_gib} GiB, Python {python}, Kubernetes {kubernetes}."
    sections = {
        "Machine": machine.format(**results["machine"]),
        "Targets": _table(
            ["Workload", "Figure", "Berth", "Against", "Ratio", "Target", "Met"],
            [*_targets(results), *_absolute_targets(results)],
        ),
        "Schedulers": _runs(results, "cpu_ms", "pods_per_s", "peak_mib", "first_bind_s", "pods", "events"),
        "With nothing to schedule": _runs(results, "cpu_per_update_ms"),
        "From create to bind": _runs(results, "p50_ms", "p99_ms"),
        "As leader": _runs(
            results, "pods_per_s_from_lease", "slowest_probe_ms", "failed_probes", "longest_renewal_gap_s"
        ),
        "Beside a tenant that makes trouble": _runs(
            results,
            "longest_wait_s",
            "bound",
            "pods",
            "plan_cpu_s",
            "core_share",
            "slowest_probe_ms",
            "loop_lag_ms",
        ),
        "The rest of the machine": _runs(
            results,
            "pods_per_s_with_events",
            "api_server_cpu_ms",
            "etcd_cpu_ms",
            "harness_cpu_ms",
            "start_api_server_cpu_s",
        ),
        "The engine alone": _table(
            ["Nodes", "Pods", "Distinct selectors", "CPU per pod (ms)", "Memory added (MiB)"],
            (
                "{nodes:,} {pods:,} {apps:,} {cpu_ms:.3f} {memory_mib:,.0f}".format(**case).split()
                for case in results.get("engine", ())
            ),
        ),
        "The engine's cost at ten times the size": _table(
            ["Case", "What grows", "CPU per pod at 1x (ms)", "At 10x (ms)", "Ratio", "Target", "Met"],
            _flat_costs(results),
        ),
        "Choosing a rack for a gang": _table(
            ["Case", "Nodes", "Racks", "Members", "First gang (ms)", "Median (ms)", "Ratio", "Target", "Met"],
            _racks(results),
        ),
        "The engine's longest steps": _table(
            ["Work", "Nodes", "Pods", "All steps (ms)", "Longest step (ms)", "Target", "Met"], _steps(results)
        ),
        "Failed runs": "\n".join(
            f"- {scenario['title']}, {contender}: {problem}"
            for scenario in results["scenarios"].values()
            for runs in scenario["rounds"]
            for contender, run in runs.items()
            for problem in run["problems"]
        ),
    }
    return "\n\n".join(f"### {title}\n\n{body}" for title, body in sections.items() if body)


def _table(header, rows):
    rows = list(rows)
    lines = [header, ["---"] * len(header), *rows] if rows else []
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _targets(results):
    for name, key, comparison, bound, baseline in _TARGETS:
        against = (baseline, BERTH) if baseline else (name, KUBE_SCHEDULER)
        ours, theirs = figure(results, name, BERTH, key), figure(results, *against, key)
        if (share := ratio(results, key, (name, BERTH), against)) is None:
            continue
        label, form = _FIGURES[key]
        yield [
            results["scenarios"][name]["title"],
            label,
            f"{ours:{form}}",
            f"{f'Berth in {baseline}' if baseline else KUBE_SCHEDULER}: {theirs:{form}}",
            f"{share:.{3 if bound < 0.2 else 2}f}",
            f"{comparison} {bound}x",
            _met(share.median, comparison, bound),
        ]


def _met(value, comparison, bound):
    return "yes" if _COMPARISONS[comparison](value, bound) else "**no**"


def _absolute_targets(results):
    for name, key, comparison, bound in _ABSOLUTE_TARGETS:
        ours, theirs = (figure(results, name, contender, key) for contender in (BERTH, KUBE_SCHEDULER))
        if ours is None:
            continue
        scenario, (label, form) = results["scenarios"][name], _FIGURES[key]
        bound = bound or scenario["pods"]
        against = "" if theirs is None else f"{KUBE_SCHEDULER}: {theirs:{form}}"
        target = [f"{comparison} {bound}", _met(ours.median, comparison, bound)]
        yield [scenario["title"], label, f"{ours:{form}}", against, "", *target]


def _flat_costs(results):
    for case in results.get(FLAT_COST, ()):
        growth = case["cpu_ms_10x"] / case["cpu_ms_1x"]
        costs = [f"{case['cpu_ms_1x']:.2f}", f"{case['cpu_ms_10x']:.2f}", f"{growth:.2f}x"]
        target = [f"at most {_MAX_GROWTH}x", _met(growth, "at most", _MAX_GROWTH)]
        yield [case["name"], case["title"], *costs, *target]


def _racks(results):
    for case in results.get(RACKS, ()):
        growth = case["median_ms"] / results[RACKS][0]["median_ms"]
        figures = "{nodes:,} {racks:,} {members} {first_ms:.1f} {median_ms:.1f}".format(**case).split()
        target = [f"at most {_MAX_RACK_COST}x", _met(growth, "at most", _MAX_RACK_COST)]
        yield [case["title"], *figures, f"{growth:.2f}x", *target]


def _steps(results):
    for case in results.get(STEPS, ()):
        figures = "{nodes:,} {pods:,} {total_ms:,.0f} {longest_ms:,.0f}".format(**case).split()
        target = [f"at most {_MAX_STEP_MS}", _met(case["longest_ms"], "at most", _MAX_STEP_MS)]
        yield [case["title"], *figures, *target]


def _runs(results, *keys):
    rows = []
    for name, scenario in results["scenarios"].items():
        for contender in sorted(set().union(*scenario["rounds"])):
            values = {key: figure(results, name, contender, key) for key in keys}
            if values[keys[0]] is not None:
                cells = ["" if v is None else format(v, _FIGURES[key][1]) for key, v in values.items()]
                rows.append([scenario["title"], f"{scenario['nodes']:,}", contender, *cells])
    return _table(["Workload", "Nodes", "Scheduler", *(_FIGURES[key][0] for key in keys)], rows)
