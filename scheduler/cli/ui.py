"""`berth ui`."""

import argparse
import asyncio
import gc
import signal
import time
import webbrowser
from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack
from pathlib import Path

from scheduler.cli.command_io import (
    Input,
    Progress,
    add_input_flags,
    read_files,
    read_input,
    should_read_cluster,
)
from scheduler.cli.port_flag import port_number
from scheduler.cli.streams import complain
from scheduler.config.errors import ConfigError
from scheduler.config.user_plugins import load_plugins
from scheduler.explain.cluster_status_builder import ClusterStatusBuilder
from scheduler.kube import credentials
from scheduler.kube.client import Client
from scheduler.kube.errors import CredentialsError
from scheduler.manifests.cluster_snapshot import ClusterSnapshot
from scheduler.manifests.sources.files import get_source_name
from scheduler.simulation.controllers.workloads import expand_workloads
from scheduler.telemetry import logs
from scheduler.ui.access_token import create_redirect_file, generate_token, read_token
from scheduler.ui.server import ADDRESS, serve_page
from scheduler.ui.sources import ClusterSource, FileSource
from scheduler.ui.viewer import Source, Viewer
from scheduler.watch.cluster_watcher import ClusterCopy, ClusterWatcher

_PORT = 8642


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--port",
        type=port_number,
        metavar="N",
        help=f"on {ADDRESS} (default: {_PORT}; 0 takes any that is free)",
    )
    parser.add_argument("--no-browser", action="store_true", help="only print the page's address")
    parser.add_argument(
        "--token-file",
        type=Path,
        metavar="FILE",
        help="read the page's access token from FILE (default: a new random token at each start)",
    )
    add_input_flags(parser, output=False)


def main(args: argparse.Namespace) -> int:
    try:
        with logs.configure("error", "console"):
            asyncio.run(_run(args))
    except (ConfigError, CredentialsError) as error:
        complain(f"berth ui: {logs.printable(str(error))}")
        return 2
    return 0


def _get_token(token_file: Path | None) -> str:
    try:
        return read_token(token_file) if token_file else generate_token()
    except ConfigError as error:
        raise ConfigError("--token-file", f"{token_file} {error}") from None


async def _run(args: argparse.Namespace) -> None:
    token = _get_token(args.token_file)
    progress, changed = Progress(), asyncio.Event()
    reader = read_files(args, progress)
    if not should_read_cluster(args, reader):
        builder = _make_builder(read_input(args, progress, reader))
        progress.clear()
        changed.set()
        await _serve_until_signal(
            args, token, FileSource(", ".join(map(get_source_name, args.filename)), builder), changed
        )
        return
    plugins = load_plugins(args.plugin)
    source = credentials.Source(args.kubeconfig, args.context)
    client = Client(source, credentials.load(source))
    namespace = args.namespace or client.credentials.namespace

    def survey_of(copy: ClusterCopy) -> ClusterStatusBuilder:
        snapshot = copy.make_snapshot(
            reader.manifests, namespace, tolerate_extended=args.tolerate_extended_resources
        )
        snapshot.notes += reader.get_notes()
        return _make_builder(Input(args, snapshot, namespace, plugins))

    try:
        if args.config:
            # Report an invalid file now, on the terminal, and not on the page.
            Input(args, ClusterSnapshot(()), namespace, plugins).load_selected_profiles()
        watcher = ClusterWatcher(client, changed.set)
        await _serve_until_signal(
            args, token, ClusterSource(client, watcher, survey_of), changed, watcher.run
        )
    finally:
        await client.close()


def _make_builder(given: Input) -> ClusterStatusBuilder:
    profiles = given.load_selected_profiles()
    expand_workloads(given.snapshot)
    return ClusterStatusBuilder(
        given.snapshot, profiles, given.list_warnings([profiles]), given.args.seed, time.time()
    )


async def _serve_until_signal(
    args: argparse.Namespace,
    token: str,
    source: Source,
    changed: asyncio.Event,
    *workload: Callable[[], Coroutine[None, None, None]],
) -> None:
    """Until a signal."""
    gc.enable()
    viewer, stop = Viewer(source, changed), asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    port = _PORT if args.port is None else args.port
    async with AsyncExitStack() as stack:
        try:
            address = await stack.enter_async_context(serve_page(viewer, port, token))
        except OSError as error:
            raise ConfigError("--port", f"cannot listen on {ADDRESS}:{port}: {error.strerror}") from None
        sign_in_url = f"{address}?token={token}"
        # A fixed token outlives the process, so it is kept out of the output, which may be logged.
        printed_url = (
            f"{address}?token=TOKEN, with the TOKEN in --token-file" if args.token_file else sign_in_url
        )
        print(f"Showing {logs.printable(source.title)} at {printed_url}\nPress Ctrl-C to stop.", flush=True)
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(each()) for each in (viewer.run, *workload)]
            if not args.no_browser:
                await asyncio.to_thread(
                    webbrowser.open, stack.enter_context(create_redirect_file(sign_in_url))
                )
            await stop.wait()
            for task in tasks:
                task.cancel()
