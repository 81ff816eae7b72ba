"""The `berth` command. Each subcommand is a module with `add_arguments` and `main`, imported when chosen."""

import argparse
import gc
import importlib
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext

from scheduler.cli import streams

_COMMANDS = {
    "run": "schedule pods on a cluster",
    "explain": "say why a pod is Pending, or why its node won",
    "status": "say what is wrong with scheduling, in all namespaces",
    "ui": "show the same as a web page, which follows the cluster",
    "shadow": "judge the decisions of the cluster's schedulers, and change nothing",
    "simulate": "place the pods of some manifests, and change nothing",
    "capacity": "count how many more of a pod fit",
    "snapshot": "save what scheduling needs to know of a cluster, without secrets",
    "validate": "check configurations, SchedulerProfiles and plugin files, with no cluster",
    "unfence": "remove Berth's fence taints from all nodes, after Berth has stopped for good",
    "sandbox": "start a real local control plane with Berth on it",
}


def main(argv: Sequence[str] | None = None) -> int:
    for stream, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        # Python gives None for one that the caller has closed.
        if getattr(sys, stream) is None:
            setattr(sys, stream, open(os.devnull, mode))  # noqa: SIM115
    argv = _command_first(list(sys.argv[1:] if argv is None else argv))
    with _exiting_on_signals() if argv[:1] == ["run"] else nullcontext():
        try:
            return _dispatch(argv)
        except KeyboardInterrupt:
            return 128 + signal.SIGINT
        except BrokenPipeError:
            # What a shell reports for any program whose reader has gone.
            return 128 + signal.SIGPIPE
        finally:
            streams.flush()


@contextmanager
def _exiting_on_signals() -> Iterator[None]:
    """PID 1 ignores a signal that has no handler, and the service sets its own only after slow imports.

    Until then there is nothing to hand over. An exception would not do: a plugin's import could swallow it.
    """
    numbers = (signal.SIGTERM, signal.SIGINT)
    before = [signal.signal(number, lambda *_: os._exit(0)) for number in numbers]
    try:
        yield
    finally:
        for number, handler in zip(numbers, before, strict=True):
            signal.signal(number, handler)


def _dispatch(argv: list[str]) -> int:
    # It is slow to import, so signals are taken care of first.
    from importlib.metadata import version

    program = "kubectl berth" if "kubectl-berth" in sys.argv[0] else "berth"
    parser = argparse.ArgumentParser(prog=program, description="A Kubernetes scheduler that explains itself.")
    parser.add_argument("--version", action="version", version=f"berth {version('berth-scheduler')}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, summary in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        if argv[:1] == [name]:
            # Imports make many objects and next to no garbage, so collecting would only slow the start.
            gc.disable()
            module = importlib.import_module(f"{__name__}.{name}")
            gc.enable()
            module.add_arguments(command)
            command.set_defaults(main=module.main)
    args = parser.parse_args(argv)
    return int(args.main(args))


def _command_first(argv: list[str]) -> list[str]:
    """kubectl takes these flags before the command too."""
    at = 0
    while at < len(argv) and argv[at].partition("=")[0] in ("-n", "--namespace", "--context", "--kubeconfig"):
        at += 1 if "=" in argv[at] else 2
    return [*argv[at : at + 1], *argv[:at], *argv[at + 1 :]]
