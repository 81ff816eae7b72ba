"""Builds the JSON responses of the web page's API from a ClusterStatusBuilder."""

from collections import Counter
from itertools import islice
from typing import Any

from scheduler.explain.cluster_status_builder import ClusterStatusBuilder
from scheduler.explain.explanation import Explanation
from scheduler.explain.pod import collect_notes
from scheduler.explain.render import explanation
from scheduler.explain.render.suggestions import format_procedure, format_suggestion
from scheduler.explain.render.text import TextPage
from scheduler.model.affinity import HOSTNAME, ZONE
from scheduler.model.node import NodeInfo
from scheduler.model.owners import owner_of
from scheduler.model.pod import PodInfo
from scheduler.simulation.queries.pools import is_unavailable

_MAX_GROUPINGS = 12
_MAX_GROUPS = 1000
_MAX_MATCHES = 20
_MAX_PODS = 1000
# Wide enough that the browser does the wrapping.
_TEXT_WIDTH = 10_000
_TOPOLOGY_WORDS = ("zone", "rack", "block", "clique", "spine")

Json = dict[str, Any]


def render_node_map(builder: ClusterStatusBuilder) -> Json:
    """Return columns, each with one item for each node."""
    nodes = builder.nodes
    labels = {key: [node.labels.get(key, "") for node in nodes] for key in _select_grouping_keys(nodes)}
    if "pool" in labels:
        # The pools need not be those of a label of that name.
        labels["pool (label)"] = labels.pop("pool")
    return {
        "names": [node.name for node in nodes],
        "closed": [is_unavailable(node) for node in nodes],
        "groupings": [
            _encode_grouping(name, values) for name, values in {"pool": builder.pool_names, **labels}.items()
        ],
        "resources": [
            {"name": name, "total": capacity.total.tolist(), "used": capacity.used.tolist()}
            for name, capacity in builder.capacities.items()
        ],
    }


def render_node(builder: ClusterStatusBuilder, name: str) -> Json | None:
    cluster = builder.simulation.cluster
    if (info := cluster.node(name)) is None:
        return None
    row = next(row for row, each in enumerate(builder.nodes) if each.name == name)
    pods = sorted(cluster.pods_on(name), key=lambda pod: pod.key)
    return {
        "name": name,
        "pool": builder.pool_names[row],
        "cordoned": info.unschedulable,
        "conditions": info.conditions,
        "labels": info.labels,
        "taints": list(map(str, info.taints)),
        "resources": {
            resource: {"total": int(capacity.total[row]), "used": int(capacity.used[row])}
            for resource, capacity in builder.capacities.items()
            if capacity.total[row]
        },
        "pods": list(map(_summarize_pod, pods[:_MAX_PODS])),
        "nominees": list(map(_summarize_pod, islice(cluster.nominees_on(name), _MAX_PODS))),
    }


def render_pod(builder: ClusterStatusBuilder, info: PodInfo) -> Json:
    """`explanation` is the output of `berth explain -o json`, and `text` is its text output."""
    result, profiles = builder.explain_pod(info), builder.simulation.profiles
    used, notes = profiles.used[info.scheduler_name], collect_notes(builder.snapshot, profiles, result)
    page = TextPage(_TEXT_WIDTH)
    explanation.write_explanation(page, result, used, wide=False)
    return {
        "pod": _summarize_pod(info) | {"labels": info.labels},
        "verdict": explanation.format_summary(result),
        "gang": result.gang,
        "firstStep": result.external_cause.remedy if result.external_cause else "",
        "reasons": _render_node_groups(result),
        "remedies": [format_suggestion(result, change) for change in result.suggestions],
        # For each remedy, the steps of its moves.
        "procedures": [format_procedure(change.plan) if change.plan else [] for change in result.suggestions],
        "explanation": explanation.explanation_to_json(result, used, notes),
        "text": str(page),
    }


def search_objects(builder: ClusterStatusBuilder, text: str) -> Json:
    """Match nodes and pods by name substring, or by a label such as `app=web`. Pending pods sort first."""
    key, is_label, value = text.strip().partition("=")
    query = text.strip().lower()

    def matches(obj: NodeInfo | PodInfo) -> bool:
        return obj.labels.get(key) == value if is_label else query in obj.key.lower()

    nodes = sorted(each.name for each in builder.nodes if matches(each))
    live = (each for each in builder.snapshot.pods.values() if not each.finished)
    pods = sorted(filter(matches, live), key=lambda each: (bool(each.node_name), each.key))
    return {"nodes": nodes, "pods": list(map(_summarize_pod, pods[:_MAX_MATCHES])), "podCount": len(pods)}


def _summarize_pod(info: PodInfo) -> Json:
    kind, name = owner_of(info)
    return {
        "namespace": info.namespace,
        "name": info.name,
        "node": info.node_name,
        "workload": f"{kind} {name}".strip(),
        "gang": info.gang.title if info.gang else "",
        "schedulerName": info.scheduler_name,
        "priority": info.priority,
        "requests": info.requests,
        "terminating": info.terminating,
    }


def _render_node_groups(result: Explanation) -> list[Json]:
    """Return the groups of nodes with equal rejections, the closest to feasible first."""
    return [
        {
            "nodes": group,
            "rules": [rule.message.removeprefix("node(s) ") for rule in result.node_rejections[group[0]]],
            # Why the nodes are ineligible for the pod, if they are.
            "foreign": result.ineligible.get(group[0], ""),
            # The facts on the first node.
            "details": list(map(str, result.node_rejections[group[0]])),
        }
        for group in result.node_groups
    ]


def _select_grouping_keys(nodes: list[NodeInfo]) -> list[str]:
    """Return the label keys that partition `nodes`: the zone first, then other topology keys."""
    pairs = Counter(pair for each in nodes for pair in each.labels.items())
    values, holders = Counter(key for key, _ in pairs), Counter[str]()
    for (key, _), count in pairs.items():
        holders[key] += count
    keys = (
        key
        for key, count in values.items()
        if key != HOSTNAME
        and count <= _MAX_GROUPS
        and (count > 1 or holders[key] < len(nodes) or key == ZONE)
    )
    ranked = sorted(keys, key=lambda key: (key != ZONE, not any(w in key for w in _TOPOLOGY_WORDS), key))
    return ranked[:_MAX_GROUPINGS]


def _encode_grouping(name: str, values: list[str]) -> Json:
    codes = {value: code for code, value in enumerate(sorted(set(values)))}
    return {"name": name, "values": list(codes), "codes": [codes[value] for value in values]}
