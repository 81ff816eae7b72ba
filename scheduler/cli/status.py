"""`berth status`."""

import argparse
import time

import msgspec

from scheduler.cli.command_io import Output, Progress, add_input_flags, command, make_page, read_input
from scheduler.explain.cluster_status_builder import ClusterStatusBuilder
from scheduler.explain.render import cluster_status
from scheduler.simulation.controllers.workloads import expand_workloads


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_input_flags(parser)


@command
def main(args: argparse.Namespace, progress: Progress) -> tuple[Output, int]:
    given = read_input(args, progress)
    profiles = given.load_selected_profiles()
    expand_workloads(given.snapshot)
    progress("judging the waiting pods")
    builder = ClusterStatusBuilder(
        given.snapshot, profiles, given.list_warnings([profiles]), args.seed, time.time()
    )
    for workload in builder.list_workloads_needing_remedy():
        progress(f"looking for a remedy for {workload.namespace}/{workload.name}")
        builder.find_remedy(workload)
    if args.output == "json":
        return msgspec.to_builtins(builder.status), 0
    page = make_page()
    cluster_status.write_status(page, builder.status, wide=args.output == "wide")
    return page, 0
