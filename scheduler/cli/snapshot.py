"""`berth snapshot`."""

import argparse

from scheduler.cli.command_io import Output, Progress, add_cluster_flags, command
from scheduler.cli.streams import complain
from scheduler.manifests.sources import snapshot
from scheduler.manifests.sources.live import read_cluster
from scheduler.telemetry.logs import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "It writes to standard output: berth snapshot > cluster.json"
    add_cluster_flags(parser)
    parser.add_argument(
        "-o", "--output", choices=("json", "yaml"), default="json", help="default: json, which loads fastest"
    )
    parser.add_argument(
        "--keep-annotation",
        action="append",
        default=[],
        metavar="PREFIX",
        help="also keep the annotations that start with this, for plugins of your own; repeatable",
    )


@command
def main(args: argparse.Namespace, progress: Progress) -> tuple[Output, int]:
    reading = read_cluster(args.kubeconfig, args.context, progress)
    progress(f"saving {len(reading.manifests):,} objects")
    objects = (
        snapshot.reduce_manifest(manifest, tuple(args.keep_annotation)) for manifest in reading.manifests
    )
    data = b"".join(snapshot.encode_json(objects) if args.output == "json" else snapshot.encode_yaml(objects))
    progress.clear()
    for note in reading.notes:
        complain(f"berth snapshot: {printable(note)}")
    if reading.lacks_quotas:
        complain("berth snapshot: elasticquotas could not be listed, so the snapshot has no team's quota.")
    return data, 0
