"""`berth simulate`."""

import argparse
import os

from scheduler.cli.command_io import (
    Input,
    Output,
    Progress,
    add_input_flags,
    command,
    make_page,
    read_input,
)
from scheduler.config.errors import ConfigError
from scheduler.explain.render.simulation import SimulationRun, run_to_json, write_comparison, write_run
from scheduler.manifests.cluster_snapshot import ClusterSnapshot
from scheduler.manifests.profiles import Profiles
from scheduler.manifests.quota_notes import note_quota_gaps
from scheduler.manifests.toleration_notes import note_missing_tolerations
from scheduler.model.kinds import POD
from scheduler.simulation import node_changes
from scheduler.simulation.controllers import devices
from scheduler.simulation.controllers.workloads import expand_workloads
from scheduler.simulation.driver import Simulation
from scheduler.simulation.gang_outcomes import find_gangs_ahead, list_gang_outcomes
from scheduler.simulation.quota_outcomes import get_initial_teams, list_team_outcomes


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Exits with 0 if all pods fit, 1 if some do not, and 2 for bad input."
    add_input_flags(parser)
    add = parser.add_argument_group("what if").add_argument
    add("--drain", action="append", default=[], metavar="NODE", help="cordon a node and move its pods")
    add("--drain-zone", action="append", default=[], metavar="ZONE", help="drain every node of a zone")
    add(
        "--add-nodes",
        action="append",
        default=[],
        type=_parse_node_addition,
        metavar="NODE=N",
        help="add N nodes like this one",
    )
    add("--compare", metavar="FILE|PROFILE", help="run again under another configuration or profile")
    add("--ignore-pending", action="store_true", help="leave out the pods that are Pending in the cluster")


@command
def main(args: argparse.Namespace, progress: Progress) -> tuple[Output, int]:
    given = read_input(args, progress)
    snapshot = given.snapshot
    choices = [given.load_selected_profiles()]
    if args.compare:
        choices.append(_load_compared_profiles(given).copy_with_pools(choices[0]))
    befores = [get_initial_teams(snapshot, profiles) for profiles in choices]
    _apply_node_changes(snapshot, args)
    runs = []
    for profiles, before in zip(choices, befores, strict=True):
        simulation = Simulation(snapshot, profiles, args.seed)
        ahead = find_gangs_ahead(simulation, snapshot.list_pending_pods())
        outcome = simulation.schedule_pods(snapshot.list_pending_pods(), progress, measure=True)
        gangs = list_gang_outcomes(simulation, outcome, ahead)
        teams = list_team_outcomes(snapshot, simulation, outcome, before)
        runs.append(SimulationRun(simulation, outcome, list(profiles.used.values()), gangs, teams))
        note_quota_gaps(snapshot, profiles, list(profiles.used))
    note_missing_tolerations(snapshot, runs[0].outcome.pods)
    devices.note_missing_objects(snapshot, snapshot.list_pending_pods())
    if overfull := runs[0].simulation.cluster.nodes.count_overcommitted():
        snapshot.notes.append(f"Nodes that pods with a nodeName already overfill: {overfull:,}.")
    notes = list(dict.fromkeys([*snapshot.notes, *(note for profiles in choices for note in profiles.notes)]))
    warnings = given.list_warnings(choices, list(choices[0].used))
    code = 1 if runs[0].outcome.pending else 0
    if args.output == "json":
        compared = {"compared": run_to_json(runs[1])} if args.compare else {}
        return run_to_json(runs[0]) | compared | {"warnings": warnings, "notes": [*warnings, *notes]}, code
    page = make_page()
    page.add_warnings(warnings)
    if args.compare:
        write_comparison(page, *runs)
    else:
        write_run(page, runs[0], wide=args.output == "wide")
    page.add_notes(notes)
    return page, code


def _load_compared_profiles(given: Input) -> Profiles:
    name = given.args.compare
    if os.path.isfile(name) or "/" in name or name.endswith((".yaml", ".yml", ".json")):
        return given.load_profiles(name)
    return given.load_profiles(given.args.config).force_profile(name, "--compare")


def _apply_node_changes(snapshot: ClusterSnapshot, args: argparse.Namespace) -> None:
    if sum(number for _, number in args.add_nodes) > node_changes.MAX_ADDED_NODES:
        raise ConfigError("--add-nodes", f"the limit is {node_changes.MAX_ADDED_NODES:,} nodes")
    if args.ignore_pending:
        for pod in snapshot.list_pending_pods():
            if snapshot.manifests[POD][pod.key].stored:
                del snapshot.pods[pod.key]
    # Resolve the names before any node is added, so that new nodes can replace drained ones.
    drained = [node_changes.get_node_by_name(snapshot, name, "--drain") for name in args.drain]
    drained += [node for zone in args.drain_zone for node in node_changes.list_zone_nodes(snapshot, zone)]
    for name, number in args.add_nodes:
        node_changes.add_nodes(snapshot, node_changes.get_node_by_name(snapshot, name, "--add-nodes"), number)
    expand_workloads(snapshot)
    if drained:
        node_changes.drain_nodes(snapshot, drained)


def _parse_node_addition(text: str) -> tuple[str, int]:
    name, _, number = text.rpartition("=")
    if not name or not number.isdecimal():
        raise argparse.ArgumentTypeError("must be a node and a number, such as node-1=3")
    return name, int(number)
