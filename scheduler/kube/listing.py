"""Paged lists."""

import asyncio
from collections.abc import AsyncGenerator, Coroutine, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import msgspec
from msgspec import Raw

from scheduler.kube.client import Client, decode
from scheduler.kube.errors import ApiError
from scheduler.model.kind import Resource

PAGE_SIZE = 1000
# Any version will do, so the API server answers from its cache. With "0" it would ignore the page size.
_FROM_CACHE = {"resourceVersion": "1", "resourceVersionMatch": "NotOlderThan"}


class _ListMeta(msgspec.Struct):
    resourceVersion: str = ""
    token: str = msgspec.field(default="", name="continue")
    # Given only for a list with no selector.
    remainingItemCount: int = 0


class Page(msgspec.Struct):
    metadata: _ListMeta
    # Left as JSON, so that one bad object spoils only itself.
    items: list[Raw] | None = None


async def fetch_page(client: Client, path: str, query: Mapping[str, str]) -> Page:
    """Unless the query names a resourceVersion, even a lagging API server must answer with current data."""
    page: Page = decode(await client.request("GET", path, query=query), Page)
    return page


async def pages(
    client: Client, path: str, query: Mapping[str, str], *, cached: bool = False
) -> AsyncGenerator[Page]:
    """The next page is on its way while the caller works on this one. A `cached` list may be stale."""
    query = {**query, "limit": str(PAGE_SIZE)}
    page = await fetch_page(client, path, query | _FROM_CACHE if cached else query)
    while page.metadata.token:
        with meanwhile(fetch_page(client, path, query | {"continue": page.metadata.token})) as following:
            yield page
            # A page can be 15 MB, which must not stay while the next is read.
            page.items = None
            page = await following
    yield page


@contextmanager
def meanwhile[T](work: Coroutine[Any, Any, T]) -> Iterator[asyncio.Task[T]]:
    """Run it beside the block. If the block does not await it, it is cancelled and its error is dropped."""
    task = asyncio.create_task(work, name="meanwhile")
    task.add_done_callback(lambda task: task.cancelled() or task.exception())
    try:
        yield task
    finally:
        task.cancel()


async def served_path(client: Client, kind: Resource) -> str:
    """The path of its list, in the newest version that the cluster serves. Empty if it serves none."""
    for api_path in kind.api_paths:
        try:
            resources = (await client.get(api_path)).get("resources") or ()
        except ApiError as error:
            if error.status != 404:
                raise
        else:
            if any(resource.get("name") == kind.plural for resource in resources):
                return f"{api_path}/{kind.plural}"
    return ""
