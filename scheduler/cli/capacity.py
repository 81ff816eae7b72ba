"""`berth capacity`."""

import argparse

from scheduler.cli.command_io import Output, Progress, add_input_flags, command, make_page, read_input
from scheduler.explain.render.simulation import capacity_to_json, write_capacity
from scheduler.manifests.cluster_snapshot import MAX_PODS
from scheduler.manifests.kinds import DAEMON_SET
from scheduler.manifests.quota_notes import note_quota_gaps
from scheduler.manifests.toleration_notes import note_missing_tolerations
from scheduler.model.kinds import POD
from scheduler.simulation.capacity import find_template, measure_capacity
from scheduler.simulation.controllers.workloads import expand_workloads


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "name", nargs="*", metavar="NAME", help="the pod or workload to copy (default: the one in the files)"
    )
    parser.add_argument(
        "--max",
        type=_parse_max,
        default=100_000,
        metavar="N",
        help="stop counting here (default: %(default)s)",
    )
    add_input_flags(parser)


@command
def main(args: argparse.Namespace, progress: Progress) -> tuple[Output, int]:
    given = read_input(args, progress)
    snapshot = given.snapshot
    profiles = given.load_selected_profiles()
    template = find_template(snapshot, "/".join(args.name), given.namespace)
    expand_workloads(snapshot, only=DAEMON_SET)
    capacity = measure_capacity(
        snapshot, profiles, template, most=args.max, seed=args.seed, progress=progress
    )
    if not (template.kind is POD and template.stored):
        note_missing_tolerations(snapshot, [capacity.pod])
    note_quota_gaps(snapshot, profiles, [capacity.pod.scheduler_name])
    used = profiles.used[capacity.pod.scheduler_name]
    warnings = given.list_warnings([profiles], [capacity.pod.scheduler_name])
    notes = [*profiles.notes, *snapshot.notes]
    if args.output == "json":
        return capacity_to_json(capacity, used) | {"warnings": warnings, "notes": [*warnings, *notes]}, 0
    page = make_page()
    page.add_warnings(warnings)
    write_capacity(page, capacity, used, wide=args.output == "wide")
    page.add_notes(notes)
    return page, 0


def _parse_max(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= MAX_PODS:
        raise argparse.ArgumentTypeError(f"must be a number from 1 to {MAX_PODS}")
    return int(text)
