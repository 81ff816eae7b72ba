"""What the commands that only read share: kubectl's flags, their input and their output."""

import argparse
import gc
import json
import os
import shutil
import sys
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import wraps
from typing import Any

import msgspec

from scheduler.cli.plugin_flag import add_plugin_flag
from scheduler.cli.streams import complain
from scheduler.config.errors import ConfigError
from scheduler.config.registry import Registry
from scheduler.config.user_plugins import load_plugins
from scheduler.explain.render.text import TextPage
from scheduler.framework.spec import Plugin
from scheduler.manifests import profiles
from scheduler.manifests.cluster_snapshot import ClusterSnapshot
from scheduler.manifests.profiles import Profiles
from scheduler.manifests.sources.files import ManifestReader, get_source_name
from scheduler.model.kinds import NODE
from scheduler.telemetry.logs import printable

_QUIET_SECONDS = 2
_PIPED_EVERY_SECONDS = 10

# Text, JSON, or bytes that are written as they are.
Output = TextPage | dict[str, Any] | bytes


class Progress:
    """On standard error, once a run turns out long: one line on a terminal, or a line now and then."""

    def __init__(self) -> None:
        self._terminal = sys.stderr.isatty()
        self._due = time.monotonic() + _QUIET_SECONDS + (0 if self._terminal else _PIPED_EVERY_SECONDS)
        self._shown = False

    def __call__(self, text: str) -> None:
        now = time.monotonic()
        if now < self._due:
            return
        if self._terminal:
            self._due = now + 0.1
            self._shown = True
            complain(f"\r{printable(text)[:79]}\033[K", end="")
        else:
            self._due = now + _PIPED_EVERY_SECONDS
            complain(printable(text))

    def clear(self) -> None:
        if self._shown:
            complain("\r\033[K", end="")
            self._shown = False


def command(
    run: Callable[[argparse.Namespace, Progress], tuple[Output, int]],
) -> Callable[[argparse.Namespace], int]:
    """`run` returns its output and exit code. Bad input exits with 2 and one line."""

    @wraps(run)
    def main(args: argparse.Namespace) -> int:
        progress = Progress()
        # Loading makes millions of objects and no cycles. Collecting among them would double its time.
        gc.disable()
        try:
            # What a plugin prints must not get into the output.
            with redirect_stdout(sys.stderr):
                output, code = run(args, progress)
            progress.clear()
            _write_output(output)
            return code
        except ConfigError as error:
            progress.clear()
            complain(f"berth {args.command}: {printable(str(error))}")
            return 2
        finally:
            progress.clear()
            gc.enable()

    return main


def add_cluster_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--kubeconfig", metavar="FILE", help="default: $KUBECONFIG, ~/.kube/config")
    parser.add_argument("--context", metavar="NAME", help="the kubeconfig context to use")


def add_input_flags(parser: argparse.ArgumentParser, *, output: bool = True) -> None:
    add = parser.add_argument
    add(
        "-f",
        "--filename",
        action="append",
        default=[],
        metavar="PATH",
        help="a file or folder of manifests, a snapshot, or - for standard input; repeatable",
    )
    add("-R", "--recursive", action="store_true", help="read folders within folders too")
    add("--live", action="store_true", help="read the cluster even though the files hold nodes")
    add_cluster_flags(parser)
    add("-n", "--namespace", metavar="NAME", help="default: the context's with a cluster, otherwise default")
    if output:
        add_output_flag(parser)
    add("--seed", type=int, default=0, metavar="N", help="decides ties (default: %(default)s)")
    add(
        "--tolerate-extended-resources",
        action="store_true",
        help="as on EKS and GKE, let a pod tolerate the taint named after a resource that it requests",
    )
    add_profile_flags(parser)


def add_output_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", choices=("text", "wide", "json"), default="text", help="wide leaves nothing out"
    )


def add_profile_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group(
        "profile", "The default is that of the Berth in the cluster."
    ).add_argument
    add("--config", metavar="FILE", help="a KubeSchedulerConfiguration or a SchedulerProfile")
    add("--profile", metavar="NAME", help="use this profile for every pod, whatever its schedulerName")
    add("--node-pool", metavar="KEY=VALUE", help="as for berth run")
    add_plugin_flag(parser)


@dataclass(frozen=True, slots=True)
class Input:
    args: argparse.Namespace
    snapshot: ClusterSnapshot
    namespace: str
    plugins: list[type[Plugin]]

    def make_registry(self, node_pool: str | None) -> Registry:
        return Registry(self.plugins, node_pool=node_pool)

    def load_profiles(self, config: str | None) -> Profiles:
        if config:
            return profiles.load_profiles_from_file(config, self.make_registry(self.args.node_pool))
        return profiles.load_profiles_from_snapshot(self.snapshot, self.make_registry, self.args.node_pool)

    def load_selected_profiles(self) -> Profiles:
        chosen = self.load_profiles(self.args.config)
        return chosen.force_profile(self.args.profile, "--profile") if self.args.profile else chosen

    def list_warnings(self, choices: list[Profiles], scheduler_names: list[str] | None = None) -> list[str]:
        """Return warnings on plugins that are missing from these names' profiles, or from any profile."""
        warnings = [each for chosen in choices for each in chosen.list_skipped_plugins(scheduler_names)]
        if self.args.plugin:
            # An installed package's plugins are loaded whether or not they are wanted.
            idle = {cls.spec.name for cls in self.plugins} - {cls.spec.name for cls in load_plugins()}
            if names := ", ".join(sorted(idle.difference(*(chosen.enabled for chosen in choices)))):
                warnings.append(
                    f"No profile enables {names}, so loading it with --plugin changes nothing. "
                    "--config can supply a profile that does."
                )
        if self.args.config and not self.args.node_pool:
            warnings += (
                f"--config leaves out the node pool of {each.source}; add --node-pool {each.pool} to keep it."
                for each in self.snapshot.releases
                if each.pool and (scheduler_names is None or set(scheduler_names) & set(each.scheduler_names))
            )
        return list(dict.fromkeys(warnings))


def read_files(args: argparse.Namespace, progress: Progress) -> ManifestReader:
    reader = ManifestReader(progress)
    reader.read_paths(args.filename, recursive=args.recursive)
    if args.filename and not reader.manifests:
        raise ConfigError(
            ", ".join(map(get_source_name, args.filename)), "there is no node, pod or workload in it"
        )
    return reader


def should_read_cluster(args: argparse.Namespace, reader: ManifestReader) -> bool:
    """The cluster is read only if the files hold no node, or with --live."""
    return args.live or not any(manifest.kind is NODE for manifest in reader.manifests)


def read_input(args: argparse.Namespace, progress: Progress, reader: ManifestReader | None = None) -> Input:
    """`reader` has the files, if they were read already."""
    plugins = load_plugins(args.plugin)
    reader = reader or read_files(args, progress)
    manifests = reader.manifests
    namespace = args.namespace
    notes = []
    if should_read_cluster(args, reader):
        # The Kubernetes client is slow to import, and files do not need it.
        from scheduler.manifests.sources.live import read_cluster

        try:
            reading = read_cluster(args.kubeconfig, args.context, progress)
        except ConfigError as error:
            if not args.filename or args.live:
                raise
            raise ConfigError("", f"the files hold no Node, and Berth {error}") from None
        manifests = reading.manifests + manifests
        notes = reading.notes
        namespace = namespace or reading.namespace
    progress("loading")
    snapshot = ClusterSnapshot(
        manifests, namespace or "default", tolerate_extended=args.tolerate_extended_resources
    )
    snapshot.notes += notes + reader.get_notes()
    gc.freeze()
    gc.enable()
    return Input(args, snapshot, namespace or "default", plugins)


def make_page() -> TextPage:
    return TextPage(max(40, min(shutil.get_terminal_size().columns, 120)) if os.isatty(1) else 80)


def _write_output(output: Output) -> None:
    if isinstance(output, TextPage):
        data = str(output).encode(sys.stdout.encoding, "backslashreplace")
    elif isinstance(output, dict):
        # Unlike msgspec, json escapes all that is not ASCII, and so the controls that a terminal would obey.
        data = json.dumps(msgspec.to_builtins(output), indent=2).encode() + b"\n"
    else:
        data = output
    try:
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        # As under `| head`. The exit code still tells the result.
        pass
    except OSError as error:
        raise ConfigError("standard output", f"cannot be written: {error.strerror}") from None
