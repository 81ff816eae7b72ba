"""Simulations and capacity counts as text and as JSON."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from scheduler.explain.render import quotas
from scheduler.explain.render.gangs import format_gang_outcome
from scheduler.explain.render.text import (
    TextPage,
    format_bar,
    format_count,
    format_device_names,
    format_names,
    format_percent,
)
from scheduler.manifests.profiles import ProfileReference
from scheduler.model.owners import owner_of, stays_with_node
from scheduler.model.pod import PodInfo
from scheduler.model.quantity import format_amount
from scheduler.plugins.quota.capacity_scheduling import CapacityScheduling
from scheduler.plugins.shared.wording import resource_name
from scheduler.simulation.capacity import Capacity
from scheduler.simulation.driver import Simulation
from scheduler.simulation.gang_outcomes import GangOutcome
from scheduler.simulation.outcome import Outcome, Usage
from scheduler.simulation.quota_outcomes import TeamOutcome

_MAX_ROWS = 20
_MAX_REASONS = 5
_RECLAIMED = "Reclaimed from teams over their min, for pods within their own team's"


@dataclass(frozen=True, slots=True)
class SimulationRun:
    simulation: Simulation
    outcome: Outcome
    used: list[ProfileReference]
    gangs: list[GangOutcome]
    # Empty unless there are quotas, and a profile that enforces them.
    teams: list[TeamOutcome]


def run_to_json(run: SimulationRun) -> dict[str, Any]:
    outcome = run.outcome
    return {
        "pods": [
            _pod_to_json(pod)
            | {"node": outcome.nodes.get(pod.uid), "message": outcome.get_failure(pod).message}
            | {"devices": outcome.devices.get(pod.uid, [])}
            | ({"overMax": outcome.get_failure(pod).over_quota} if run.teams else {})
            for pod in outcome.pods
        ],
        "evicted": [
            _pod_to_json(victim)
            | {"node": victim.node_name, "wholeGang": outcome.get_evicted_gang(victim)}
            | ({"reclaimed": victim.uid in outcome.reclaimed} if run.teams else {})
            for victim, _ in outcome.evicted
        ],
        "gangs": run.gangs,
        "resources": {name: use._asdict() for name, use in run.simulation.get_usage().items()},
        "devices": _devices_to_json(run.simulation.get_device_usage()),
        "profiles": run.used,
    } | ({"teams": run.teams} if run.teams else {})


def _devices_to_json(usage: dict[str, Usage]) -> dict[str, dict[str, int]]:
    return {driver: {"inUse": use.requested, "total": use.allocatable} for driver, use in usage.items()}


def _pod_to_json(pod: PodInfo) -> dict[str, str | None]:
    return {"namespace": pod.namespace, "name": pod.name}


def write_run(page: TextPage, run: SimulationRun, *, wide: bool) -> None:
    outcome = run.outcome
    nodes = format_count(len(run.simulation.cluster), "node")
    if not outcome.pods:
        page.add_text(f"There are no pods to place on the {nodes}.")
    else:
        rest = f"{len(outcome.pending):,} would stay Pending." if outcome.pending else "All fit."
        page.add_text(
            f"Placed {len(outcome.nodes):,} of {format_count(len(outcome.pods), 'pod')} on {nodes}. {rest}"
        )
    page.add_profiles(run.used)
    quotas.write_outcomes(page, run.teams, "Teams", wide=wide)
    _write_placements(page, outcome, wide)
    _write_pending(page, outcome, wide)
    _write_evicted(page, outcome, wide)
    if run.gangs:
        page.add_heading("Gangs")
        for each in run.gangs[: None if wide else _MAX_ROWS]:
            page.add_text(f"{each.title}: {format_gang_outcome(each)}", 2, label="- ")
        _write_omitted_count(page, 0 if wide else len(run.gangs) - _MAX_ROWS, "gang")
    page.add_heading("Requested, of all that is allocatable")
    page.add_usage(run.simulation.get_usage())
    if outcome.usage_at_first_refusal and outcome.usage_at_first_refusal != run.simulation.get_usage():
        shares = ", ".join(
            f"{name} {format_percent(use)}" for name, use in outcome.usage_at_first_refusal.items()
        )
        page.add_text(shares, 2, label="At the first refusal: ")
    page.add_device_usage(run.simulation.get_device_usage())
    if wide or 1 < len(run.simulation.cluster) <= _MAX_ROWS:
        _write_nodes(page, run.simulation, wide)


def _write_omitted_count(page: TextPage, number: int, noun: str) -> None:
    if number > 0:
        page.add_text(f"And {format_count(number, f'more {noun}')}; -o wide lists all.", 2)


def _write_placements(page: TextPage, outcome: Outcome, wide: bool) -> None:
    placed = [pod for pod in outcome.pods if pod.uid in outcome.nodes]
    if not placed:
        return
    page.add_heading("Placements")
    if wide or len(placed) <= _MAX_ROWS:
        rows = [["POD", "NODE"], *([pod.key, outcome.nodes[pod.uid]] for pod in placed)]
        if any(outcome.devices.values()):
            rows[0].append("DEVICES")
            for row, pod in zip(rows[1:], placed, strict=True):
                names = format_device_names(outcome.devices.get(pod.uid, ()), outcome.nodes[pod.uid])
                row.append(format_names(names or ["-"], 10**6 if wide else page.width // 2 - 4))
        page.add_table(rows, wide=wide)
        return
    owners: dict[str, list[PodInfo]] = {}
    for pod in outcome.pods:
        kind, name = owner_of(pod)
        owners.setdefault(
            f"{kind} {pod.namespace}/{name}" if kind else f"Pods in {pod.namespace}", []
        ).append(pod)
    for owner, pods in list(owners.items())[:_MAX_ROWS]:
        nodes = Counter(outcome.nodes[pod.uid] for pod in pods if pod.uid in outcome.nodes)
        where = [f"{node} ({number})" for node, number in nodes.most_common()]
        text = f"{nodes.total():,} of {len(pods):,}" + (f", on {format_names(where, 30)}" if where else "")
        page.add_text(text, 2, label=f"{owner}: ")
    _write_omitted_count(page, len(owners) - _MAX_ROWS, "workload")


def _write_pending(page: TextPage, outcome: Outcome, wide: bool) -> None:
    by_message: dict[str, list[str]] = {}
    for pod in outcome.pending:
        failure = outcome.get_failure(pod)
        by_message.setdefault(failure.message if wide else failure.without_preemption, []).append(pod.key)
    if by_message:
        page.add_heading("Pending")
    groups = sorted(by_message.items(), key=lambda group: -len(group[1]))
    for message, keys in groups[: None if wide else _MAX_REASONS]:
        page.add_text(format_names(keys, 10**9 if wide else page.width - 20), 2)
        page.add_text(message, 4)
    _write_omitted_count(page, 0 if wide else sum(len(keys) for _, keys in groups[_MAX_REASONS:]), "pod")


def _write_evicted(page: TextPage, outcome: Outcome, wide: bool) -> None:
    for heading, is_reclaim in ((_RECLAIMED, True), ("Evicted by preemption", False)):
        if evicted := [each for each in outcome.evicted if (each[0].uid in outcome.reclaimed) == is_reclaim]:
            page.add_heading(heading)
        for victim, pod in evicted[: None if wide else _MAX_ROWS]:
            gang = f", with the whole of {title}" if (title := outcome.get_evicted_gang(victim)) else ""
            page.add_text(f"{victim.key} from {victim.node_name}, for {pod.key}{gang}", 2)
        _write_omitted_count(page, 0 if wide else len(evicted) - _MAX_ROWS, "pod")
    if outcome.awaited:
        page.add_heading("Leaving already, and taken to have gone")
        page.add_text(format_names([pod.key for pod in outcome.awaited], 10**9 if wide else 200), 2)


def _write_nodes(page: TextPage, simulation: Simulation, wide: bool) -> None:
    table = simulation.cluster.nodes
    names = [name for name in simulation.get_usage() if name in ("cpu", "memory") or "/" in name][:3]
    rows = [["NODE", "PODS", *names]]
    for state, node in sorted(zip(table.states, table.infos, strict=True), key=lambda pair: pair[1].name):
        uses = (Usage(state.requested.get(name, 0), node.allocatable.get(name, 0)) for name in names)
        title = f"{node.name} (cordoned)" if node.unschedulable else node.name
        rows.append(
            [title, str(len(state.pods)), *(format_bar(use, 8) if use.allocatable else "-" for use in uses)]
        )
    page.add_heading("By node")
    page.add_table(rows, right=[1], wide=wide)


def write_comparison(page: TextPage, first: SimulationRun, second: SimulationRun) -> None:
    runs = first, second
    nodes = format_count(len(first.simulation.cluster), "node")
    page.add_text(f"{format_count(len(first.outcome.pods), 'pod')} on {nodes}, under two profiles.")
    page.add_profiles(first.used, "A")
    page.add_profiles(second.used, "B")
    rows = [
        ["", "A", "B"],
        ["Placed", *(f"{len(run.outcome.nodes):,}" for run in runs)],
        ["Pending", *(f"{len(run.outcome.pending):,}" for run in runs)],
        ["Evicted", *(f"{len(run.outcome.evicted):,}" for run in runs)],
        ["Nodes in use", *(f"{_count_used_nodes(run.simulation):,}" for run in runs)],
    ]
    if any(short := [sum(state.short for state in run.gangs) for run in runs]):
        rows.append(["Gangs short of members", *(f"{number:,}" for number in short)])
    for title, usages in (
        ("Requested in the end", [run.simulation.get_usage() for run in runs]),
        ("Devices in use in the end", [run.simulation.get_device_usage() for run in runs]),
        ("At the first refusal", [run.outcome.usage_at_first_refusal or {} for run in runs]),
    ):
        if any(usages):
            rows += [["", "", ""], [title, "", ""]]
        for name in usages[0] or usages[1]:
            rows.append(
                [f"  {name}", *(format_bar(usage[name], 16) if usage else "no refusal" for usage in usages)]
            )
    page.add_heading("Comparison")
    page.add_table(rows, right=[1, 2])
    for label, run, other in (("A", first, second), ("B", second, first)):
        if keys := [pod.key for pod in run.outcome.pending if pod.uid in other.outcome.nodes]:
            page.add_heading(f"Pending only under {label}: {format_names(keys, 40)}")
    for label, run in zip("AB", runs, strict=True):
        quotas.write_outcomes(page, run.teams, f"Teams under {label}", wide=False)


def _count_used_nodes(simulation: Simulation) -> int:
    """A node that runs only DaemonSet pods counts as unused."""
    return sum(
        not all(map(stays_with_node, state.pods.values())) for state in simulation.cluster.nodes.states
    )


def _list_limiting_reasons(capacity: Capacity) -> list[tuple[str, list[str]]]:
    """Return each reason with its nodes. Reasons on the nodes that took copies sort first."""
    nodes: dict[str, list[str]] = {}
    for node, rules in capacity.rules.items():
        for rule in rules:
            nodes.setdefault(rule.message, []).append(node)
    return sorted(nodes.items(), key=lambda item: (-sum(n in capacity.nodes for n in item[1]), -len(item[1])))


def capacity_to_json(capacity: Capacity, used: ProfileReference) -> dict[str, Any]:
    return {
        "count": capacity.nodes.total(),
        "exhausted": capacity.exhausted,
        "nodes": dict(sorted(capacity.nodes.items())),
        "message": capacity.message,
        "limits": [
            {"message": message, "nodes": len(nodes)} for message, nodes in _list_limiting_reasons(capacity)
        ],
        "devices": _devices_to_json(capacity.device_usage),
        "profile": used,
    } | ({"team": capacity.team, "overMax": capacity.over_max} if capacity.team else {})


def write_capacity(page: TextPage, capacity: Capacity, used: ProfileReference, *, wide: bool) -> None:
    total = capacity.nodes.total()
    requests = capacity.pod.requests
    number = f"{total:,}" if capacity.exhausted else f"At least {total:,}"
    verb = "fits" if total == 1 else "fit"
    where = f", on {format_count(len(capacity.nodes), 'node')}" if total else ""
    page.add_text(f"{number} more like {capacity.title} {verb}{where}.")
    page.add_text("Its team's max stops the next, so more nodes would not help." * capacity.over_max)
    needs = [f"{format_amount(name, n)} {resource_name(name)}" for name, n in requests.items()]
    if capacity.pod.devices is not None:
        needs += [f"the devices of {ref.template or ref.claim}" for ref in capacity.pod.devices.claims]
    page.add_text(", ".join(needs) or "nothing", label="Each requests: ")
    page.add_profiles([used])
    if total:
        page.add_heading("Where")
        ranked = sorted(capacity.nodes.items(), key=lambda item: (-item[1], item[0]))
        page.add_table([("NODE", "COPIES"), *ranked[: None if wide else _MAX_ROWS // 2]], right=[1])
        _write_omitted_count(page, 0 if wide else len(ranked) - _MAX_ROWS // 2, "node")
    if not capacity.exhausted:
        page.add_heading("Counting stopped at --max, before anything ran out.")
    else:
        page.add_heading("What runs out first" if total else "What is in the way")
        for rule in capacity.refusals:
            page.add_text(rule.message, 2, label="Any node: ")
        if not capacity.refusals and not capacity.rules:
            page.add_text(capacity.message, 2)
        for message, nodes in _list_limiting_reasons(capacity):
            node = next((node for node in nodes if node in capacity.nodes), nodes[0])
            rule = next(rule for rule in capacity.rules[node] if rule.message == message)
            if rule.plugin == CapacityScheduling.spec.name:
                page.add_text(message, 2, label="Any node: ")
                continue
            page.add_text(message.removeprefix("node(s) "), 2, label=f"{format_count(len(nodes), 'node')}: ")
            page.add_text(f"{node}: {rule.detail}" if rule.detail else "", 4)
    if capacity.team:
        quotas.write_team(page, capacity.team, " with the copies")
    page.add_heading("Requested with the copies, of all that is allocatable")
    page.add_usage(capacity.usage)
    page.add_device_usage(capacity.device_usage)
