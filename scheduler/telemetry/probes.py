"""/metrics and the probes. They are served from the scheduling loop, so a wedged loop fails them."""

import re
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from http import HTTPStatus
from typing import NamedTuple

from aiohttp import web
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4

_BEARER_HEADER = re.compile(r"(?ai)bearer +([!-~]+)")
_REFUSAL_HEADERS = {
    HTTPStatus.UNAUTHORIZED: {"WWW-Authenticate": "Bearer"},
    HTTPStatus.TOO_MANY_REQUESTS: {"Retry-After": "1"},
}


class SecureServing(NamedTuple):
    tls_context: ssl.SSLContext
    # Takes a bearer token and the client's address. Returns OK, or the status with which to refuse.
    authorize_token: Callable[[str, str], Awaitable[HTTPStatus]]


@asynccontextmanager
async def serve(
    address: str,
    port: int,
    scrape: Callable[[], Awaitable[bytes]],
    obstacles: Callable[[], list[str]],
    secure: SecureServing | None,
) -> AsyncIterator[None]:
    """`obstacles` says what keeps us from being ready. Port 0 serves nothing. Raises OSError.

    With `secure`, every path uses TLS, and the metrics and the text of `obstacles` need an authorized token.
    """

    async def check_access(request: web.Request) -> HTTPStatus:
        if secure is None:
            return HTTPStatus.OK
        match = _BEARER_HEADER.fullmatch(request.headers.get("Authorization", ""))
        if match is None:
            return HTTPStatus.UNAUTHORIZED
        return await secure.authorize_token(match[1], request.remote or "")

    async def get_metrics(request: web.Request) -> web.Response:
        if (status := await check_access(request)) is not HTTPStatus.OK:
            return web.Response(
                status=status, text=f"{status.phrase}\n", headers=_REFUSAL_HEADERS.get(status)
            )
        return web.Response(body=await scrape(), headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    async def get_liveness(request: web.Request) -> web.Response:
        return web.Response(text="ok")

    async def get_readiness(request: web.Request) -> web.Response:
        if not (reasons := obstacles()):
            return web.Response(text="ok")
        # The reasons quote the API server's errors, and name its address and Berth's permissions.
        if await check_access(request) is not HTTPStatus.OK:
            reasons = ["not ready: the reasons are in the log"]
        return web.Response(status=503, text="\n".join(reasons) + "\n")

    app = web.Application()
    app.add_routes(
        [
            web.get("/metrics", get_metrics),
            web.get("/healthz", get_liveness),
            web.get("/livez", get_liveness),
            web.get("/readyz", get_readiness),
        ]
    )
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        if port:
            tls_context = secure.tls_context if secure else None
            await web.TCPSite(runner, address, port, ssl_context=tls_context).start()
        yield
    finally:
        await runner.cleanup()
