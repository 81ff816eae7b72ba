"""`berth unfence`."""

import argparse
import asyncio
from contextlib import aclosing
from typing import Any

from scheduler.cli.command_io import Output, Progress, add_cluster_flags, command
from scheduler.config.errors import ConfigError
from scheduler.kube import credentials
from scheduler.kube.client import Client, decode
from scheduler.kube.errors import ApiError, CredentialsError
from scheduler.kube.fences import is_fence, set_fence
from scheduler.kube.listing import pages
from scheduler.model.kinds import NODE


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "A Berth that still runs sets again the fences that it needs."
    add_cluster_flags(parser)


@command
def main(args: argparse.Namespace, progress: Progress) -> tuple[Output, int]:
    source = credentials.Source(args.kubeconfig, args.context)
    try:
        nodes = asyncio.run(_remove_fences(source, credentials.load(source)))
    except (ApiError, CredentialsError) as error:
        raise ConfigError("cannot remove the fences", str(error)) from None
    lines = [f"node/{name} unfenced" for name in nodes] or ["No node has a fence."]
    return "".join(f"{line}\n" for line in lines).encode(), 0


async def _remove_fences(source: credentials.Source, loaded: credentials.Credentials) -> list[str]:
    client = Client(source, loaded)

    async def send(method: str, path: str, body: Any, content_type: str) -> bytes:
        return await client.request(method, path, body, content_type=content_type)

    try:
        owners: dict[str, str] = {}
        async with aclosing(pages(client, NODE.path, {})) as listing:
            async for page in listing:
                for node in map(decode, page.items or ()):
                    for fence in filter(is_fence, node.get("spec", {}).get("taints") or ()):
                        owners[node["metadata"]["name"]] = fence.get("value", "")
        for name, owner in owners.items():
            await set_fence(client, send, name, owner, is_present=False)
        return list(owners)
    finally:
        await client.close()
