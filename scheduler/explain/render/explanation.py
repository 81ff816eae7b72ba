"""An Explanation as text and as JSON."""

from typing import Any

from scheduler.explain.causes.codes import CauseCode
from scheduler.explain.explanation import Explanation, Ranking
from scheduler.explain.pod_selection import Replicas
from scheduler.explain.render import quotas, suggestions
from scheduler.explain.render.gangs import format_domains, format_gang_state, format_topology
from scheduler.explain.render.text import TextPage, format_count, format_device_names, format_names
from scheduler.manifests.profiles import ProfileReference
from scheduler.plugins.devices.dynamic_resources import DynamicResources
from scheduler.simulation.queries.rejections import RejectionReason

_MAX_EVICTIONS = 10
# The prefix of the attempt's result, when it follows an external cause.
_PREFIX_AFTER_CAUSE = {
    CauseCode.NO_SCHEDULER: "Once a scheduler takes it",
    CauseCode.NO_LEADER: "Once there is a leader",
    CauseCode.DEFERRED: "Without those pods",
}


def explanation_to_json(result: Explanation, used: ProfileReference, notes: list[str]) -> dict[str, Any]:
    pod, cause = result.pod, result.external_cause
    nodes_by_reasons: dict[tuple[RejectionReason, ...], list[str]] = {}
    for node, rules in result.node_rejections.items():
        nodes_by_reasons.setdefault(rules, []).append(node)
    return {
        "namespace": pod.namespace,
        "name": pod.name,
        "node": pod.node_name or None,
        "fitsOn": result.fits_on or None,
        "devices": result.devices,
        "message": result.gate.message if result.gate else result.message,
        "standstill": cause and {"cause": cause.code, "text": cause.message, "remedy": cause.remedy},
        "holds": result.reservations,
        "nominees": result.nominees,
        "gang": result.gang_state,
        "gangsAhead": result.gangs_ahead,
        "topology": result.topology,
        "refusals": result.pod_rejections,
        "rejections": [{"nodes": nodes, "rules": rules} for rules, nodes in nodes_by_reasons.items()],
        "changes": suggestions.suggestions_to_json(result),
        "victims": [
            {
                "namespace": victim.namespace,
                "name": victim.name,
                "node": eviction.node,
                "wholeGang": result.gang_by_victim[victim.uid],
            }
            | ({"reclaimed": victim.uid in result.reclaimed} if result.quota else {})
            for eviction in result.evictions
            for victim in eviction.victims
        ],
        "recorded": result.recorded,
        "recomputed": result.recomputed,
        "profile": result.intended_profile or used,
        "notes": notes,
    } | ({"quota": quotas.quota_to_json(result.quota)} if result.quota else {})


def write_explanation(
    page: TextPage,
    result: Explanation,
    used: ProfileReference,
    *,
    wide: bool,
    replicas: Replicas | None = None,
) -> None:
    page.add_text(f"Pod {result.pod.key} {format_summary(result)}")
    page.add_profiles([result.intended_profile or used])
    if replicas and replicas.replicas > 1 and replicas.waiting:
        would = "wait" + "s" * (replicas.waiting == 1) if result.pod.resource_version else "would wait"
        title = f"{replicas.kind} {result.pod.namespace}/{replicas.name}"
        page.add_text(
            f"{replicas.waiting:,} of the {replicas.replicas:,} of {title} {would}.", label="Replicas: "
        )
    if cause := result.external_cause:
        page.add_heading("What to do")
        page.add_text(cause.remedy or "", 2, label="- ")
        if cause.code is CauseCode.PROVISIONING and not wide:
            return
        start = _PREFIX_AFTER_CAUSE.get(cause.code, "Apart from that")
        gate = f"is {result.gate.message}. Once let in, it " if result.gate else ""
        page.add_heading(f"{start}, it {gate}{_format_attempt(result)}")
    page.add_text(
        ", ".join(format_device_names(result.devices, result.pod.node_name or result.fits_on)),
        label="Devices: ",
    )
    _write_gang(page, result, wide)
    if result.quota:
        quotas.write_quota(page, result.quota, wide=wide)
    if result.pod.node_name:
        _write_bound(page, result)
        return
    if result.fits_on:
        if result.recomputed and not result.reservations:
            page.add_heading("How the nodes score now")
            _write_ranking(page, result.recomputed, "")
        return
    suggestions.write_rejections(page, result, wide)
    # A gang that lacks members or its PodGroup is not waiting for capacity.
    if (
        result.failed
        or _lacks_claim(result)
        or (result.gang and not (result.pod_rejections or result.node_groups or result.suggestions))
    ):
        return
    suggestions.write_suggestions(page, result, wide)
    page.add_heading("Preemption")
    page.add_text(result.no_preemption_reason, 2)
    if result.quota and not result.no_preemption_reason:
        quotas.write_reclaim(page, result.quota, wide=wide)
    for title, size in result.whole_gangs:
        page.add_text(f"Would evict the whole of {title}: {format_count(size, 'member')}.", 2)
    for eviction in result.evictions[: None if wide else _MAX_EVICTIONS]:
        victims = [
            victim.key
            + (" (reclaimed)" if victim.uid in result.reclaimed else f" (priority {victim.priority})")
            for victim in eviction.victims
        ]
        page.add_text(f"Would evict from {eviction.node}: {format_names(victims, 10**6 if wide else 200)}", 2)
    if not wide and len(result.evictions) > _MAX_EVICTIONS:
        page.add_text(f"And from {format_count(len(result.evictions) - _MAX_EVICTIONS, 'more node')}.", 2)
    if (after := result.topology_after) and after.domains:
        page.add_text(f"Its own gang would then be {format_domains(after.key, after.domains)}.", 2)


def _write_gang(page: TextPage, result: Explanation, wide: bool) -> None:
    state = result.gang_state
    sentences = [f"{result.gang}."] if result.gang else []
    if state is not None and (state.short or (result.pod.node_name and state.domains)):
        sentences.append(
            f"It is {format_gang_state(state)}."
            if sentences
            else f"{state.title}: {format_gang_state(state)}."
        )
    page.add_text(" ".join(sentences), label="Gang: ")
    if result.topology is not None:
        page.add_text(format_topology(result.topology, fits=bool(result.fits_on)), label="Topology: ")
    if result.gangs_ahead:
        names = format_names(result.gangs_ahead, 10**6 if wide else 200)
        page.add_text(f"Older gangs of its priority are tried first: {names}.", label="Ahead: ")
    if result.nominees:
        names = format_names(result.nominees, 10**6 if wide else 200)
        page.add_text(f"It would fit, but preemption has made that room for {names}.", label="Held: ")


def _lacks_claim(result: Explanation) -> bool:
    """A scheduling gate can be ignored for the analysis, but without its claim the pod cannot be tried."""
    return result.gate is not None and DynamicResources.spec.name in result.gate.plugins


def format_summary(result: Explanation) -> str:
    """Return the predicate of the sentence whose subject is the pod's name."""
    pod = result.pod
    if pod.node_name:
        return f"is bound to {pod.node_name}."
    cause = result.cause
    assert cause is not None
    if cause is result.external_cause:
        return f"is Pending: {cause.message[0].lower()}{cause.message[1:]}"
    if result.failed:
        return _format_attempt(result)
    if _lacks_claim(result):
        return "is Pending: it is not tried until its resource claims are ready."
    if result.reservations and not result.over_max:
        otherwise = f"would fit on {result.fits_on}" if result.fits_on else "would not fit now either"
        return (
            f"is Pending: its scheduler last said that room is {', and '.join(result.reservations)}. "
            f"With no room held, it {otherwise}."
        )
    if cause.code is CauseCode.GATED:
        return f"is {cause.message}. Once let in, it {_format_attempt(result)}"
    fits = cause.code is CauseCode.FITS and not result.over_max
    return f"{'has no node yet. It' if fits else 'is Pending: it'} {_format_attempt(result)}"


def _format_attempt(result: Explanation) -> str:
    """Return the result of a scheduling attempt, as a predicate that follows "it"."""
    assert result.attempt_cause is not None
    if result.failed:
        return "cannot be scheduled: a plugin failed."
    if result.over_max:
        return f"would pass its team's max. {'. '.join(result.over_max)}."
    if result.attempt_cause.code is CauseCode.FITS:
        return f"would fit on {result.fits_on}."
    if (topology := result.topology) and topology.tied:
        who = "its gang's waiting members do not all" if result.member else "it does not"
        return f"must join its gang {format_domains(topology.key, topology.domains)}, and {who} fit there."
    if result.gang:
        return "cannot start without its gang."
    if result.nodes > 1:
        return f"fits none of the {result.nodes:,} nodes."
    return "does not fit the one node." if result.nodes else "has no nodes to go to."


def _write_bound(page: TextPage, result: Explanation) -> None:
    own = result.pod.node_name
    page.add_heading("Recorded when it was bound")
    if result.recorded:
        _write_ranking(page, result.recorded, own)
    else:
        page.add_text("Nothing. Berth did not bind this pod, or ran with --record-decisions=false.", 2)
    page.add_heading("Recomputed now, as if the pod were new")
    if problems := [*result.pod_rejections, *result.node_rejections.get(own, ())]:
        page.add_text(f"{own} would not take it: {'; '.join(map(str, problems))}.", 2)
    if result.recomputed:
        _write_ranking(page, result.recomputed, own)


def _write_ranking(page: TextPage, ranking: Ranking, own: str) -> None:
    standings = ranking.standings
    fit = f"{ranking.feasible:,} of {format_count(ranking.nodes, 'node')} fit"
    if ranking.feasible <= 1 or not standings:
        only = standings[0].node if standings else own
        page.add_text(f"{fit}. There was no choice but {only}." if ranking.feasible == 1 else f"{fit}.", 2)
        return
    totals = [sum(standing.scores.values()) for standing in standings]
    if ranking.tied > 1:
        outcome = f"{ranking.tied:,} tie for the best score, and ties break at random"
    else:
        outcome = (
            f"{standings[0].node} leads by {format_count(totals[0] - max(totals[1:], default=0), 'point')}"
        )
    page.add_text(f"{fit}. {outcome}.", 2)
    plugins = [[plugin, *(each.scores[plugin] for each in standings)] for plugin in standings[0].scores]
    names = [each.node for each in standings]
    first_column = max((len(str(row[0])) for row in plugins), default=len("PLUGIN"))
    if 2 + first_column + sum(2 + len(name) for name in names) > page.width:
        for number, name in enumerate(names, 1):
            page.add_text(name, 2, label=f"#{number}: ")
        names = [f"#{number}" for number in range(1, len(names) + 1)]
    page.add_table([["PLUGIN", *names], *plugins, ["total", *totals]], right=range(1, len(names) + 1))
