"""`berth shadow`."""

import argparse
import asyncio
import gc
import signal
import time

import msgspec

from scheduler.cli.command_io import (
    Input,
    Output,
    Progress,
    add_cluster_flags,
    add_output_flag,
    add_profile_flags,
    command,
    make_page,
)
from scheduler.cli.streams import complain
from scheduler.config.errors import ConfigError
from scheduler.config.user_plugins import load_plugins
from scheduler.kube import credentials
from scheduler.kube.client import Client
from scheduler.kube.errors import CredentialsError
from scheduler.manifests.cluster_snapshot import ClusterSnapshot
from scheduler.manifests.profiles import Profiles
from scheduler.model.duration import NOT_A_DURATION, duration_seconds
from scheduler.shadow import report
from scheduler.shadow.results import ShadowResults
from scheduler.shadow.runner import ShadowRunner
from scheduler.telemetry import logs
from scheduler.watch.cluster_watcher import ClusterWatcher


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--duration",
        type=_parse_duration,
        default="1h",
        metavar="TIME",
        help="such as 90s (default: %(default)s)",
    )
    add_cluster_flags(parser)
    add_output_flag(parser)
    add_profile_flags(parser)


@command
def main(args: argparse.Namespace, progress: Progress) -> tuple[Output, int]:
    gc.enable()
    try:
        with logs.configure("error", "console"):
            results = asyncio.run(_run(args, progress))
    except CredentialsError as error:
        raise ConfigError("", str(error)) from None
    if args.output == "json":
        return msgspec.to_builtins(results), 0
    page = make_page()
    report.write_report(page, results, wide=args.output == "wide")
    return page, 0


async def _run(args: argparse.Namespace, progress: Progress) -> ShadowResults:
    plugins = load_plugins(args.plugin)
    source = credentials.Source(args.kubeconfig, args.context)

    def load_profiles(snapshot: ClusterSnapshot) -> tuple[Profiles, list[str]]:
        given = Input(args, snapshot, "default", plugins)
        profiles = given.load_selected_profiles()
        return profiles, given.list_warnings([profiles])

    if args.config:
        # A bad file is refused before a large cluster is read.
        load_profiles(ClusterSnapshot(()))
    client = Client(source, credentials.load(source))
    try:
        run = ShadowRunner(ClusterWatcher(client, lambda: None), load_profiles)
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, run.stop)

        def on_start() -> None:
            progress.clear()
            until = time.strftime("%X", time.localtime(time.time() + args.duration))
            complain(f"Judging decisions until {until}. Ctrl-C prints the report sooner.")

        return await run.run(args.duration, on_start, progress)
    finally:
        await client.close()


def _parse_duration(text: str) -> float:
    seconds = duration_seconds(text)
    if seconds is None:
        raise argparse.ArgumentTypeError(NOT_A_DURATION)
    if not 0 < seconds <= 366 * 86400:
        raise argparse.ArgumentTypeError("must be more than 0, and at most a year")
    return seconds
