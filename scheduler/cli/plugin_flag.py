"""`--plugin`, for every command that builds profiles."""

import argparse

from scheduler.config.registry import Registry
from scheduler.config.user_plugins import load_plugins


def add_plugin_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--plugin",
        action="append",
        default=[],
        metavar="FILE",
        help="load the plugins in a Python file, or a folder of them, for profiles to enable; repeatable",
    )


def registry_from(args: argparse.Namespace) -> Registry:
    """With the installed plugins and those of `--plugin`, and any `--node-pool`. Raises ConfigError."""
    return Registry(load_plugins(args.plugin), node_pool=getattr(args, "node_pool", None))
