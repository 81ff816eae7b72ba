"""Renders a pod's rejections and suggested changes as text and JSON."""

from collections import Counter
from typing import Any

from scheduler.explain.explanation import Explanation
from scheduler.explain.render.text import TextPage, format_count, format_names
from scheduler.explain.suggestions.moves import MovePlan
from scheduler.explain.suggestions.search import Suggestion
from scheduler.explain.suggestions.steps import Impact
from scheduler.framework.topology import GangTopology

_MAX_GROUPS = 5
_MAX_NEAREST_NODES = 3


def suggestions_to_json(result: Explanation) -> list[dict[str, Any]]:
    return [
        {"steps": list(map(str, each.steps)), "node": each.node}
        | ({"effect": each.effect} if each.effect else {})
        | (_plan_to_json(each.plan) if each.plan else {})
        for each in result.suggestions
    ]


def _plan_to_json(plan: MovePlan) -> dict[str, Any]:
    moves = [
        {"namespace": pod.namespace, "name": pod.name, "from": pod.node_name, "to": to}
        for pod, to in plan.moves
    ]
    return {"cordon": plan.cordon, "moves": moves, "rivals": plan.competing_pods}


def format_suggestion(result: Explanation, change: Suggestion) -> str:
    """Return one sentence. `format_procedure` gives the details of moves."""
    steps, last = list(map(str, change.steps)), change.steps[-1]
    if change.plan and len(moves := change.plan.moves) > 1:
        sources = format_names(sorted({move.pod.node_name for move in moves}), 60)
        steps[-len(moves) :] = [f"move {len(moves)} pods off {sources} to other nodes"]
    is_node_implied = (
        result.gang or last.harm in (Impact.ADDS_NODES, Impact.MOVES) or last.node == change.node
    )
    where = "" if is_node_implied else f" (on {change.node})"
    text = ", and ".join(steps) + (f" ({change.effect})" if change.effect else where)
    return text + ", if it can work that way" * any(step.harm is Impact.SHRINKS for step in change.steps)


def format_procedure(plan: MovePlan) -> list[str]:
    """Return the instructions for `plan`, in order."""
    nodes = " ".join(plan.cordon)
    evictions = [
        f"evict {pod.key} from {pod.node_name}, and wait until it is gone and its replacement runs "
        f"(it fits on {to})"
        for pod, to in plan.moves
    ]
    return [f"kubectl cordon {nodes}", *evictions, f"kubectl uncordon {nodes}"] if nodes else evictions


def write_suggestions(page: TextPage, result: Explanation, wide: bool) -> None:
    page.add_heading("It would fit if you" if result.suggestions else "No small change makes it fit.")
    for change in result.suggestions:
        page.add_text(format_suggestion(result, change), 2, label="- ")
        if change.plan:
            for number, line in enumerate(format_procedure(change.plan), 1):
                page.add_text(line, 4, label=f"{number}. ")
            if change.plan.competing_pods:
                competing_pods = format_names(change.plan.competing_pods, 10**6 if wide else 120)
                page.add_text(
                    f"Nothing holds the room, and other waiting pods could take it: {competing_pods}.", 4
                )


def write_rejections(page: TextPage, result: Explanation, wide: bool) -> None:
    refusals = [rule for rule in result.pod_rejections if rule.message not in result.over_max]
    if refusals or result.node_groups:
        title = f"Why the next member, {result.member}, does not fit" if result.member else "Why not"
        page.add_heading(title + ", even with a higher max" * bool(result.over_max))
    for rule in refusals:
        page.add_text(rule.message, 2, label="Any node: ")
    if wide:
        for node, rules in result.node_rejections.items():
            page.add_text("; ".join(map(str, rules)), 2, label=f"{node}: ")
        return
    # If every node is ineligible, show their rejections instead.
    groups = [
        group for group in result.node_groups if group[0] not in result.ineligible
    ] or result.node_groups
    for group in groups[:_MAX_GROUPS]:
        page.add_text(format_names(group, page.width - 32), 2, label=f"{format_count(len(group), 'node')}: ")
        for i, rule in enumerate(result.node_rejections[group[0]]):
            varies = any(result.node_rejections[node][i] != rule for node in group)
            page.add_text(f"{rule} ({group[0]}; others vary)" if varies else str(rule), 4, label="- ")
    if rest := [node for group in groups[_MAX_GROUPS:] for node in group]:
        page.add_text(
            f"{format_count(len(rest), 'more node')}, each for one or more of these (-o wide lists them):", 2
        )
        for message, nodes in Counter(
            rule.message for n in rest for rule in result.node_rejections[n]
        ).most_common():
            page.add_text(f"{nodes:,} {message}", 4, label="- ")
    if len(groups) < len(result.node_groups):
        kinds = Counter(
            result.ineligible[node] for node in result.node_rejections if node in result.ineligible
        )
        parts = [f"{format_count(nodes, 'node')} {why}" for why, nodes in kinds.most_common()]
        page.add_text(format_names(parts, 200), 2, label="Not for this pod: ")
    _write_nearest(page, result)


def list_nearest_nodes(result: Explanation) -> list[str]:
    """Return the eligible nodes, the closest to feasible first."""
    return [
        node
        for node, rules in result.node_rejections.items()
        if rules[0].plugin != GangTopology.spec.name and node not in result.ineligible
    ]


def _write_nearest(page: TextPage, result: Explanation) -> None:
    within = list_nearest_nodes(result)
    if len(within) > max(len({group[0] for group in result.node_groups}.intersection(within)), 1):
        page.add_heading("Nearest misses")
        nearest = within[:_MAX_NEAREST_NODES]
        for node in nearest:
            label = node.ljust(max(map(len, nearest)) + 2)
            page.add_text("; ".join(map(str, result.node_rejections[node])), 2, label=label)
