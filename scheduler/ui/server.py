"""Serves the page and its data: on loopback only, to loopback's names only, and for reading only.

The data requires a bearer token. The page's static files do not: they contain nothing about the cluster.
"""

import mimetypes
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from importlib.resources import files

import msgspec
from aiohttp import hdrs, web

from scheduler.ui.viewer import Viewer
from scheduler.ui.views import Json

ADDRESS = "127.0.0.1"
# Any other name is a site that has pointed its own at loopback, to read the cluster through a browser. The
# port is not checked, so that a tunnel may use another.
_HOSTS = (ADDRESS, "localhost")
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}
# Not the machine's own table, which may give a script a type that browsers refuse to run.
_TYPES = mimetypes.MimeTypes()

_Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


@asynccontextmanager
async def serve_page(viewer: Viewer, port: int, token: str) -> AsyncIterator[str]:
    """Yield the page's URL. Port 0 selects a free port. Raises OSError."""
    page = {each.name: each.read_bytes() for each in files(__package__).joinpath("page").iterdir()}

    async def get_overview(request: web.Request) -> web.Response:
        after = request.query.get("after", "")
        return _make_json_response(
            await viewer.wait_for_overview(int(after) if after.isdecimal() and len(after) < 20 else -1)
        )

    async def get_node(request: web.Request) -> web.Response:
        return _make_json_response(await viewer.get_node(request.query.get("name", "")))

    async def get_pod(request: web.Request) -> web.Response:
        return _make_json_response(
            await viewer.get_pod(f"{request.query.get('namespace', '')}/{request.query.get('name', '')}")
        )

    async def search_objects(request: web.Request) -> web.Response:
        return _make_json_response(await viewer.search_objects(request.query.get("q", "")))

    async def get_static_file(request: web.Request) -> web.Response:
        if (name := request.match_info["name"] or "index.html") not in page:
            raise web.HTTPNotFound
        return web.Response(body=page[name], content_type=_TYPES.guess_type(name)[0], charset="utf-8")

    app = web.Application(middlewares=[_check_origin])
    handlers = {"picture": get_overview, "node": get_node, "pod": get_pod, "search": search_objects}
    app.add_routes(web.get(f"/api/{name}", _require_token(each, token)) for name, each in handlers.items())
    app.add_routes([web.get("/{name:[^/]*}", get_static_file)])
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1, handler_cancellation=True)
    await runner.setup()
    try:
        await web.TCPSite(runner, ADDRESS, port).start()
        yield f"http://{ADDRESS}:{runner.addresses[0][1]}/"
    finally:
        await runner.cleanup()


def _require_token(handler: _Handler, token: str) -> _Handler:
    expected = f"Bearer {token}".encode()

    async def handle_request(request: web.Request) -> web.StreamResponse:
        received = request.headers.get(hdrs.AUTHORIZATION, "").encode(errors="replace")
        if not secrets.compare_digest(received, expected):
            raise web.HTTPUnauthorized(
                headers={hdrs.WWW_AUTHENTICATE: "Bearer"},
                text="Send the token of `berth ui` in the header `Authorization: Bearer TOKEN`.\n",
            )
        return await handler(request)

    return handle_request


@web.middleware
async def _check_origin(request: web.Request, handler: _Handler) -> web.StreamResponse:
    name, _, port = request.headers.get(hdrs.HOST, "").lower().partition(":")
    if name not in _HOSTS or not (port or "0").isdecimal():
        raise web.HTTPForbidden(text=f"This page is served only as {' or '.join(_HOSTS)}.\n")
    # Another site's page could not read the answer, but could keep us busy.
    if request.path.startswith("/api/") and request.headers.get("Sec-Fetch-Site") in (
        "cross-site",
        "same-site",
    ):
        raise web.HTTPForbidden
    response = await handler(request)
    response.headers.update(_HEADERS)
    return response


def _make_json_response(value: Json | None) -> web.Response:
    return web.Response(
        status=200 if value else 404, body=msgspec.json.encode(value), content_type="application/json"
    )
