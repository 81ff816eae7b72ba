"""Reads the Leases by which schedulers elect their leaders. A user who may not read them gets none."""

from collections.abc import Iterable
from typing import NamedTuple

from scheduler.kube.client import Client, decode, segment
from scheduler.kube.errors import ApiError
from scheduler.kube.listing import pages
from scheduler.manifests.kinds import LEASE
from scheduler.manifests.manifest import Body

# Every node and every API server has a Lease too.
_QUERY = {
    "fieldSelector": "metadata.namespace!=kube-node-lease",
    "labelSelector": "!apiserver.kubernetes.io/identity",
}


class Leases(NamedTuple):
    found: list[Body]
    # Those of the wanted keys that certainly do not exist.
    absent: list[str]
    is_complete: bool


async def read_leases(client: Client, keys: Iterable[str]) -> Leases:
    """List all Leases, or if that is forbidden, get those of `keys` that the user may read."""
    try:
        found = [decode(raw) async for page in pages(client, LEASE.path, _QUERY) for raw in page.items or ()]
    except ApiError:
        return await _get_by_name(client, keys)
    found_keys = {f"{lease['metadata']['namespace']}/{lease['metadata']['name']}" for lease in found}
    return Leases(found, [key for key in keys if key not in found_keys], True)


async def _get_by_name(client: Client, keys: Iterable[str]) -> Leases:
    leases = Leases([], [], False)
    for key in keys:
        namespace, _, name = key.partition("/")
        path = f"{LEASE.api_path}/namespaces/{segment(namespace)}/leases/{segment(name)}"
        try:
            leases.found.append(await client.get(path))
        except ApiError as error:
            if error.status == 404:
                leases.absent.append(key)
    return leases
