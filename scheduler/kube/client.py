"""Requests to the API server over aiohttp: lists, watches, the lease and everything else that is not hot."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace
from importlib.metadata import version
from typing import Any
from urllib.parse import quote

import aiohttp
import msgspec
import structlog
from yarl import URL

from scheduler.kube import credentials
from scheduler.kube.credentials import Credentials, Source
from scheduler.kube.errors import CredentialsError, NoAnswer, NotSent, Refused
from scheduler.kube.nesting import flattened

JSON = "application/json"
PROTOBUF = "application/vnd.kubernetes.protobuf"
MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"
USER_AGENT = f"berth/{version('berth-scheduler')}"

_REFRESH_SECONDS = 10
_RELOAD_AT_MOST_EVERY = 1

log = structlog.get_logger()

# Told the method and the status code, or 0, of every request.
Observer = Callable[[str, int], None]
# Told the connection of a stream, once the reply has begun.
Opened = Callable[[aiohttp.connector.Connection], None]


def segment(name: str) -> str:
    """A name as one segment of a path."""
    return name if name.isascii() and name.replace("-", "").isalnum() else quote(name, safe="")


def pod_path(namespace: str, name: str) -> str:
    return f"/api/v1/namespaces/{segment(namespace)}/pods/{segment(name)}"


class Client:
    """Raises only ApiError. Connections are unbounded in number, so no request waits behind a watch."""

    def __init__(
        self,
        source: Source,
        loaded: Credentials,
        observe: Observer = lambda method, code: None,
        connector: aiohttp.BaseConnector | None = None,
    ) -> None:
        self.credentials = loaded
        self.observe = observe
        # The Date header of the latest reply, which is the API server's own clock.
        self.last_date = ""
        # A reload must not follow `kubectl config use-context` to another cluster.
        self._source = replace(source, context=loaded.context)
        self._rejected = asyncio.Event()
        self._session = aiohttp.ClientSession(
            connector=connector or aiohttp.TCPConnector(limit=0),
            # Compressing a list costs the API server more than sending it does.
            headers={"User-Agent": USER_AGENT, "Accept": JSON, "Accept-Encoding": "identity"},
            cookie_jar=aiohttp.DummyCookieJar(),
            read_bufsize=2**18,
        )

    async def close(self) -> None:
        await self._session.close()

    def credentials_rejected(self) -> None:
        self._rejected.set()

    async def keep_credentials_fresh(self) -> None:
        tried_at = time.time()
        while True:
            pause: float = _REFRESH_SECONDS
            # A renewal that failed, or gave what had expired already, is not hurried.
            if self.credentials.renew_at > tried_at:
                pause = min(pause, self.credentials.renew_at - time.time())
            await asyncio.sleep(_RELOAD_AT_MOST_EVERY)
            try:
                async with asyncio.timeout(pause - _RELOAD_AT_MOST_EVERY):
                    await self._rejected.wait()
            except TimeoutError:
                pass
            tried_at = time.time()
            try:
                if self._rejected.is_set():
                    self.credentials = await asyncio.to_thread(self._reloaded)
                else:
                    self.credentials = await asyncio.to_thread(self.credentials.refreshed)
            except CredentialsError as error:
                log.error("cannot renew credentials", error=str(error))
            self._rejected.clear()

    def _reloaded(self) -> Credentials:
        """Many clusters' files use one name for their context, so the name alone does not keep us to ours."""
        loaded = credentials.load(self._source)
        if loaded.server != self.credentials.server:
            raise CredentialsError(
                f"context {loaded.context!r} now names another server, {loaded.server}; restart to use that"
            )
        return loaded

    async def request(
        self,
        method: str,
        path: str,
        body: Any = None,
        *,
        query: Mapping[str, str] | None = None,
        content_type: str = JSON,
        accept: str = JSON,
        timeout: float = 65,
    ) -> bytes:
        """`body` is JSON already, or a value to encode."""
        limits = aiohttp.ClientTimeout(total=timeout, connect=min(timeout, 10), ceil_threshold=float("inf"))
        headers = {"Content-Type": content_type, "Accept": accept}
        async with self._open(method, path, body, query, headers, limits) as response:
            return await response.read()

    async def get(self, path: str, **query: str) -> Any:
        return decode(await self.request("GET", path, query=query))

    @asynccontextmanager
    async def stream(
        self, path: str, query: Mapping[str, str], idle: float, opened: Opened | None = None
    ) -> AsyncIterator[aiohttp.StreamReader]:
        limits = aiohttp.ClientTimeout(total=None, connect=10, sock_read=idle)
        async with self._open("GET", path, None, query, {}, limits) as response:
            if opened is not None and response.connection is not None:
                opened(response.connection)
            yield response.content

    @asynccontextmanager
    async def _open(
        self,
        method: str,
        path: str,
        body: Any,
        query: Mapping[str, str] | None,
        headers: dict[str, str],
        limits: aiohttp.ClientTimeout,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        current = self.credentials
        started = time.monotonic()
        try:
            async with self._session.request(
                method,
                URL(current.server + path, encoded=True),
                params=query,
                data=body if body is None or isinstance(body, bytes) else msgspec.json.encode(body),
                headers=[*headers.items(), *current.headers],
                ssl=current.tls or True,
                server_hostname=current.tls_server_name,
                proxy=current.proxy,
                timeout=limits,
                allow_redirects=False,
            ) as response:
                self.observe(method, response.status)
                self.last_date = response.headers.get("Date", "")
                if response.status >= 300:
                    raise self.refusal(
                        response.status, await response.read(), response.headers.get("Retry-After", "")
                    )
                yield response
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise self.unreachable(method, getattr(error, "os_error", error)) from error
        except aiohttp.ClientResponseError as error:
            # Its own text would show a proxy's password.
            raise NoAnswer(
                f"bad reply on the way to {current.server}: {error.status} {error.message}"
            ) from None
        except (aiohttp.ClientError, OSError) as error:
            self.observe(method, 0)
            why = str(error) or f"no answer in {time.monotonic() - started:.0f} s"
            raise NoAnswer(f"lost the API server at {current.server}: {why}") from error

    def refusal(self, status: int, body: bytes, retry_after: str) -> Refused:
        if status == 401:
            self.credentials_rejected()
        return Refused(status, body, retry_after)

    def unreachable(self, method: str, error: BaseException) -> NotSent:
        self.observe(method, 0)
        if not isinstance(error, ConnectionError | TimeoutError):
            # The cluster's CA may have been rotated.
            self.credentials_rejected()
        why = getattr(error, "strerror", None) or str(error) or "timed out"
        if why.startswith("Connect call failed") and isinstance(error, OSError) and error.errno:
            why = os.strerror(error.errno)  # asyncio's own text leaves out the cause
        return NotSent(f"cannot reach the API server at {self.credentials.server}: {why}")


def decode(data: bytes, target: Any = Any) -> Any:
    try:
        try:
            return msgspec.json.decode(data, type=target)
        except RecursionError:
            return msgspec.json.decode(flattened(bytes(data)), type=target)
    except msgspec.DecodeError as error:
        raise NoAnswer(f"the API server's reply cannot be read: {error}") from None
