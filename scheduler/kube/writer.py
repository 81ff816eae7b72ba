"""Writes to the API server, on connections of their own, and only while this replica may write.

A pod costs two requests, and through aiohttp they cost more than all the rest. So a request here is one
string on a kept-alive connection, and httptools parses the reply.
"""

import asyncio
import math
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, override
from urllib.parse import urlsplit

import httptools
import msgspec

from scheduler.engine.token_bucket import TokenBucket
from scheduler.kube.client import JSON, USER_AGENT, Client
from scheduler.kube.credentials import Credentials
from scheduler.kube.errors import NoAnswer, NotSent

MAX_TIMEOUT = 30
_CONNECT_TIMEOUT = 10
# Below the idle timeouts of API servers and load balancers: a write on a dying connection is left in doubt.
_MAX_IDLE_SECONDS = 45
# An API server waits 32 s for a connection's first request.
_MAX_UNUSED_SECONDS = 20
_MAX_REPLY_BYTES = 16 * 2**20

# For how many more seconds a write sent now may take effect. 0 if it must not be sent.
Permission = Callable[[], float]


class _Connection(asyncio.Protocol):
    transport: asyncio.Transport

    def __init__(self, tls: object, opened: dict[_Connection, None]) -> None:
        self.tls = tls
        self.expires_at = math.inf
        self.usable = True
        self.retry_after = b""
        self._opened = opened
        self._parser: Any = httptools.HttpResponseParser(self)
        self._reply: asyncio.Future[tuple[int, bytes]] | None = None
        self._body = b""

    @override
    def connection_made(self, transport: Any) -> None:
        self.transport = transport
        self._opened[self] = None

    def send(self, request: bytes, timeout: float) -> asyncio.Future[tuple[int, bytes]]:
        self._reply = asyncio.get_running_loop().create_future()
        self._body = self.retry_after = b""
        self.expires_at = time.monotonic() + timeout
        self.transport.write(request)
        return self._reply

    @override
    def data_received(self, data: bytes) -> None:
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserError, httptools.HttpParserUpgrade:
            self.abort("the reply is not HTTP")

    def on_header(self, name: bytes, value: bytes) -> None:
        if name == b"Retry-After" or name == b"retry-after":
            self.retry_after = value

    def on_body(self, data: bytes) -> None:
        self._body += data
        if len(self._body) > _MAX_REPLY_BYTES:
            self.abort("the reply is too long")

    def on_message_complete(self) -> None:
        status = self._parser.get_status_code()
        if status < 200:
            return
        reply = self._reply
        self._reply = None
        self.expires_at = time.monotonic() + _MAX_IDLE_SECONDS
        if reply is not None and not reply.done():
            reply.set_result((status, self._body))
        if reply is None or not self._parser.should_keep_alive():
            self.abort("")

    @override
    def connection_lost(self, error: Exception | None) -> None:
        self.abort(str(error or "the connection closed"))

    def abort(self, why: str) -> None:
        self.usable = False
        self._opened.pop(self, None)
        reply = self._reply
        self._reply = None
        if reply is not None and not reply.done():
            reply.set_exception(NoAnswer(f"no answer from the API server: {why}"))
        self.transport.abort()


class Writer:
    """Callers bound how many requests they have in flight, and thereby the connections. Raises ApiError."""

    def __init__(self, client: Client, permission: Permission, *, qps: float = 0, burst: int = 1) -> None:
        """With no `qps` there is no rate limit."""
        self.client = client
        self._permission = permission
        self._limit = TokenBucket(qps, max(burst, 1), debt=math.inf) if qps > 0 else None
        self._idle: list[_Connection] = []
        self._opened: dict[_Connection, None] = {}
        self._credentials: Credentials | None = None
        self._prefix = self._headers = ""

    @property
    def delay(self) -> float:
        """The seconds that a request would wait for the rate limit."""
        if self._limit is None:
            return 0
        self._limit.refill(time.monotonic())
        return max(0, -self._limit.tokens / self._limit.per_second)

    def expire(self) -> None:
        """Call it about every second. One sweep is much cheaper than a timer for each request."""
        now = time.monotonic()
        for connection in [c for c in self._opened if c.expires_at <= now]:
            connection.abort("timed out")
        self._idle = [connection for connection in self._idle if connection.usable]

    async def warm_up(self) -> None:
        """Open a connection ahead of the first write, which saves that write two round trips."""
        if not self.client.credentials.proxy:
            with suppress(NotSent):
                connection = await self._connect("POST", self.client.credentials)
                connection.expires_at = time.monotonic() + _MAX_UNUSED_SECONDS
                self._idle.append(connection)

    def close(self) -> None:
        for connection in list(self._opened):
            connection.abort("shutting down")

    async def send(
        self, method: str, path: str, body: Any, content_type: str = JSON, accept: str = JSON
    ) -> bytes:
        if self._limit is not None:
            await _wait_for_turn(self._limit)
        credentials = self.client.credentials
        if credentials.proxy:
            timeout = self._timeout()
            query = {"timeout": f"{timeout}s"}
            return await self.client.request(
                method, path, body, query=query, content_type=content_type, timeout=timeout
            )
        if credentials is not self._credentials:
            self._adopt(credentials)
        connection = self._reuse(credentials) or await self._connect(method, credentials)
        try:
            # Last of all, since everything above can take time.
            timeout = self._timeout()
            data = msgspec.json.encode(body)
            # Our own bodies need no check for unknown fields, which costs the server a second parse.
            target = f"{self._prefix}{path}?timeout={timeout}s&fieldValidation=Ignore"
            head = (
                f"{method} {target} HTTP/1.1\r\n{self._headers}"
                f"Accept: {accept}\r\nContent-Type: {content_type}\r\nContent-Length: {len(data)}\r\n\r\n"
            )
            status, reply = await connection.send(head.encode() + data, timeout + 1)
        except NoAnswer:
            self.client.observe(method, 0)
            raise
        except asyncio.CancelledError:
            connection.abort("cancelled")
            raise
        finally:
            if connection.usable:
                self._idle.append(connection)
        self.client.observe(method, status)
        if status >= 300:
            raise self.client.refusal(status, reply, connection.retry_after.decode("latin-1"))
        return reply

    def _timeout(self) -> int:
        """The server is told to give up on the request before another replica can take over."""
        seconds = self._permission()
        if seconds <= 0:
            raise NotSent("this replica does not hold the lease")
        return max(1, int(min(seconds, MAX_TIMEOUT)))

    def _adopt(self, credentials: Credentials) -> None:
        url = urlsplit(credentials.server)
        self._credentials = credentials
        self._prefix = url.path
        self._headers = f"Host: {url.netloc.rpartition('@')[2]}\r\nUser-Agent: {USER_AGENT}\r\n"
        self._headers += "".join(f"{name}: {value}\r\n" for name, value in credentials.headers)

    def _reuse(self, credentials: Credentials) -> _Connection | None:
        while self._idle:
            connection = self._idle.pop()
            if (
                connection.usable
                and connection.tls is credentials.tls
                and not connection.transport.is_closing()
            ):
                return connection
            connection.abort("")
        return None

    async def _connect(self, method: str, credentials: Credentials) -> _Connection:
        url = urlsplit(credentials.server)
        tls = credentials.tls
        try:
            async with asyncio.timeout(_CONNECT_TIMEOUT):
                _, connection = await asyncio.get_running_loop().create_connection(
                    lambda: _Connection(tls, self._opened),
                    url.hostname or "",
                    url.port or (443 if tls else 80),
                    ssl=tls,
                    server_hostname=(credentials.tls_server_name or url.hostname) if tls else None,
                )
        except OSError as error:
            raise self.client.unreachable(method, error) from error
        return connection


async def _wait_for_turn(limit: TokenBucket) -> None:
    """Each request borrows its token and waits until that is repaid, so they go in order of arrival."""
    limit.refill(time.monotonic())
    limit.spend()
    if limit.tokens < 0:
        await asyncio.sleep(-limit.tokens / limit.per_second)
