"""`berth validate`."""

import argparse
import sys
from contextlib import redirect_stdout, suppress

from scheduler.cli.plugin_flag import add_plugin_flag
from scheduler.cli.streams import complain
from scheduler.config.errors import ConfigError
from scheduler.config.load import Config
from scheduler.config.profiles import check_scheduler_name
from scheduler.config.registry import Registry
from scheduler.config.user_plugins import load_plugins
from scheduler.manifests.validation import ValidationResult, Validator
from scheduler.service.settings import election_for
from scheduler.telemetry.logs import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Exits with 0 if all is well, and otherwise with 2."
    add = parser.add_argument
    add("path", nargs="*", metavar="PATH", help="a YAML, JSON or .py file, a folder of YAML and JSON, or -")
    add("-f", "--filename", action="append", default=[], metavar="PATH", help="the same; repeatable")
    add("-R", "--recursive", action="store_true", help="read folders within folders too")
    add("--config", metavar="FILE", help="the configuration that the SchedulerProfiles will run beside")
    add_plugin_flag(parser)
    add("--scheduler-name", metavar="NAME", help="as for berth run")
    add("--allow-default-scheduler", action="store_true", help="as for berth run")
    add("--strict", action="store_true", help="exit with 2 for warnings too")


def main(args: argparse.Namespace) -> int:
    try:
        # What a plugin prints must not get into the output.
        with redirect_stdout(sys.stderr):
            findings = _validate(args)
    except ConfigError as error:
        findings = ValidationResult(errors=[str(error)])
    # The exit code tells the result even if nobody reads it.
    with suppress(BrokenPipeError):
        for where in findings.passed:
            sys.stdout.buffer.write(
                f"{printable(where)}: ok\n".encode(sys.stdout.encoding, "backslashreplace")
            )
        sys.stdout.flush()
    for warning in findings.warnings:
        complain(f"berth validate: warning: {printable(warning)}")
    for problem in findings.errors:
        complain(f"berth validate: {printable(problem)}")
    return 2 if findings.errors or (args.strict and findings.warnings) else 0


def _validate(args: argparse.Namespace) -> ValidationResult:
    paths = list(dict.fromkeys(filter(None, (args.config, *args.path, *args.filename))))
    if not paths and not args.plugin:
        raise ConfigError("", "name a file or folder to check, or - for standard input")
    if args.scheduler_name is not None:
        check_scheduler_name(args.scheduler_name, "--scheduler-name")
    plugins = load_plugins([*args.plugin, *(path for path in paths if path.endswith(".py"))])
    validation = Validator(Registry(plugins), args.scheduler_name, _check_election)
    findings = validation.findings
    findings.passed += (f"plugin {plugin.spec.name}" for plugin in plugins)
    for path in paths:
        if not path.endswith(".py"):
            validation.read_path(path, recursive=args.recursive)
    # --config is read first. Without it, only a lone configuration is surely that of the release.
    configs = validation.configs
    beside = configs[0] if configs and (args.config or len(configs) == 1) else None
    validation.check_profiles(beside, allow_default=args.allow_default_scheduler)
    validation.check_quotas()
    return findings


def _check_election(config: Config) -> None:
    # The pod's namespace is unknown here, so use any namespace but kube-system.
    election_for(config.document.leader_election, config, "default")
