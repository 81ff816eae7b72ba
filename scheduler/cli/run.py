"""`berth run`."""

import argparse
import gc
import ssl
from pathlib import Path

import msgspec
import structlog
import uvloop

from scheduler.cli.plugin_flag import add_plugin_flag, registry_from
from scheduler.cli.port_flag import port_number
from scheduler.cli.streams import complain
from scheduler.config.errors import ConfigError
from scheduler.config.load import DEFAULT_NAME, load_config
from scheduler.config.schema import LeaderElection
from scheduler.kube import credentials
from scheduler.kube.errors import CredentialsError
from scheduler.model.addresses import is_host
from scheduler.service.environment import Environment
from scheduler.service.service import Service
from scheduler.service.settings import Settings, election_for
from scheduler.telemetry import logs
from scheduler.telemetry.serving_certificate import (
    CertificateLoadError,
    create_reloading_context,
    create_self_signed_context,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--config", metavar="FILE", help="a KubeSchedulerConfiguration v1, in YAML or JSON")
    add(
        "--kubeconfig", metavar="FILE", help="default: $KUBECONFIG, the pod's service account, ~/.kube/config"
    )
    add_plugin_flag(parser)
    add("--context", metavar="NAME", help="the kubeconfig context to use")
    add(
        "--scheduler-name",
        metavar="NAME",
        help=f"for a profile with no name of its own (default: {DEFAULT_NAME})",
    )
    add(
        "--node-pool", metavar="KEY=VALUE", help="use only nodes with this label, and tolerate the same taint"
    )
    add(
        "--bind-address",
        type=_address,
        default="127.0.0.1",
        metavar="ADDRESS",
        help="for metrics and probes (default: %(default)s)",
    )
    add(
        "--port",
        type=port_number,
        default=10251,
        help="for metrics and probes; 0 turns them off (default: %(default)s)",
    )
    add(
        "--record-decisions",
        type=_boolean,
        nargs="?",
        const=True,
        default=True,
        metavar="BOOL",
        help="annotate each pod with why its node won (default: true)",
    )
    add("--log-level", type=str.lower, choices=logs.LEVELS, default="info", help="default: %(default)s")
    add("--log-format", choices=logs.FORMATS, help="default: console on a terminal, otherwise json")

    add = parser.add_argument_group("secure metrics").add_argument
    add(
        "--metrics-secure",
        type=_boolean,
        nargs="?",
        const=True,
        default=False,
        metavar="BOOL",
        help="serve the port over TLS, and /metrics only to tokens that may get it (default: false)",
    )
    add("--tls-cert-file", type=Path, metavar="FILE", help="a PEM certificate chain (default: self-signed)")
    add("--tls-private-key-file", type=Path, metavar="FILE", help="its unencrypted PEM key")

    add = parser.add_argument_group("SchedulerProfiles").add_argument
    add(
        "--release",
        metavar="NAME",
        help="serve those with this berth.dev/release label, and insist on the permissions for them "
        f"and for PodGroups (default: {DEFAULT_NAME}, if permitted)",
    )
    add("--allow-default-scheduler", action="store_true", help="let one take the name default-scheduler")

    add = parser.add_argument_group("leader election", "These override the configuration file.").add_argument
    add("--leader-elect", type=_boolean, nargs="?", const=True, metavar="BOOL", help="default: true")
    add("--leader-elect-lease-duration", metavar="DURATION", help="default: 15s")
    add("--leader-elect-renew-deadline", metavar="DURATION", help="default: 10s")
    add("--leader-elect-retry-period", metavar="DURATION", help="default: 2s")
    add("--leader-elect-resource-lock", choices=["leases"])
    add("--leader-elect-resource-name", metavar="NAME", help="default: berth, or berth-<scheduler name>")
    add("--leader-elect-resource-namespace", metavar="NAME", help="default: the pod's own, or kube-system")


def main(args: argparse.Namespace) -> int:
    gc.freeze()  # no collection need visit what the imports made
    try:
        with logs.configure(args.log_level, args.log_format) as output:
            return uvloop.run(_run(_settings(args), output))
    except (CertificateLoadError, ConfigError, CredentialsError) as error:
        complain(f"berth: {logs.printable(str(error))}")
        return 2
    except OSError as error:
        complain(f"berth: cannot serve on {args.bind_address}:{args.port}: {error.strerror}")
        return 1


async def _run(settings: Settings, output: logs.Output) -> int:
    return await Service(settings, Environment()).run(output)


def _settings(args: argparse.Namespace) -> Settings:
    registry = registry_from(args)
    config = load_config(args.config, scheduler_name=args.scheduler_name, registry=registry)
    for warning in config.warnings:
        structlog.get_logger().warning("check the configuration", file=args.config, problem=warning)
    source = credentials.Source(args.kubeconfig or config.document.client_connection.kubeconfig, args.context)
    loaded = credentials.load(source)
    own_namespace = loaded.namespace if loaded.in_cluster else None
    return Settings(
        config=config,
        source=source,
        credentials=loaded,
        election=election_for(_with_flags(config.document.leader_election, args), config, own_namespace),
        bind_address=args.bind_address,
        port=args.port,
        tls_context=_create_tls_context(args),
        release=args.release,
        allow_default_scheduler=args.allow_default_scheduler,
        record_decisions=args.record_decisions,
    )


def _create_tls_context(args: argparse.Namespace) -> ssl.SSLContext | None:
    certificate_file, key_file = args.tls_cert_file, args.tls_private_key_file
    if certificate_file is None and key_file is None:
        return create_self_signed_context() if args.metrics_secure else None
    if certificate_file is None or key_file is None or not args.metrics_secure:
        raise CertificateLoadError(
            "--tls-cert-file and --tls-private-key-file need each other, and --metrics-secure"
        )
    return create_reloading_context(certificate_file, key_file)


def _with_flags(election: LeaderElection, args: argparse.Namespace) -> LeaderElection:
    flags = {name: getattr(args, f"leader_elect_{name}", None) for name in election.__struct_fields__}
    flags["leader_elect"] = args.leader_elect
    return msgspec.structs.replace(
        election, **{name: value for name, value in flags.items() if value is not None}
    )


def _boolean(text: str) -> bool:
    if text.lower() not in ("true", "false", "t", "f", "1", "0"):
        raise argparse.ArgumentTypeError("must be true or false")
    return text.lower() in ("true", "t", "1")


def _address(text: str) -> str:
    if text and not is_host(text):
        raise argparse.ArgumentTypeError("must be an IP address or a host name")
    return text
