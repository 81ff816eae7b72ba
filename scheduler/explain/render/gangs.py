"""Formats gang states and topologies, for explanations and simulations."""

from scheduler.explain.render.text import format_names
from scheduler.simulation.gang_outcomes import GangOutcome
from scheduler.simulation.gang_placement import Topology
from scheduler.simulation.queries.gangs import GangState

_NAMES_WIDTH = 120


def format_domains(key: str, domains: list[str]) -> str:
    """Return a phrase such as "in rack=a", or "" if `domains` is empty."""
    if len(domains) > 1:
        return f"in {len(domains):,} domains of {key} ({format_names(domains, _NAMES_WIDTH)})"
    return f"in {key}={domains[0]}" if domains else ""


def format_gang_state(gang: GangState) -> str:
    where = f", {format_domains(gang.topology_key, gang.domains)}" if gang.domains else ""
    if gang.short:
        return (
            f"short of members, with {gang.on_nodes:,} of the {gang.minimum:,} that it needs on nodes{where}"
        )
    return f"{gang.on_nodes:,} on nodes{where}" if gang.on_nodes else "none on nodes"


def format_gang_outcome(gang: GangOutcome) -> str:
    sentences = [f"{format_gang_state(gang)}."]
    if gang.topology is not None:
        sentences.append(format_topology(gang.topology, fits=False))
    if gang.gangs_ahead:
        sentences.append(f"Older gangs of its priority were tried first: {', '.join(gang.gangs_ahead)}.")
    return " ".join(sentences)


def format_topology(topology: Topology, *, fits: bool) -> str:
    key, where = topology.key, format_domains(topology.key, topology.domains)
    if fits:
        return f"The gang would be {where}." if where else f"The gang would be on nodes with no label {key}."
    if topology.tied:
        return f"Its gang requires one {key}, and runs {where}. Nodes elsewhere cannot take it."
    if not topology.labelled:
        return f"The gang requires one {key}, and no node has that label."
    if where:
        verb = "fits" if topology.fit == 1 else "fit"
        return f"No one {key} holds the gang. It comes nearest {where}, where {topology.fit:,} {verb}."
    if topology.fit == 0:
        return f"The gang requires one {key}, and none takes even one member."
    return f"The gang requires one {key}."
