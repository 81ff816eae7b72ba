"""A TLS proxy on loopback, between the scheduler and the API server, that breaks what it is told to.

A rule is an async function of a `Call`. It returns the response, or None to let the call go on.
"""

import asyncio
import contextlib
import json
import math
import ssl
import threading
from collections import Counter

import aiohttp
from aiohttp import web
from yarl import URL

from scheduler.sandbox.processes import free_port

_PASSED_ON = ("Authorization", "Accept", "Content-Type", "User-Agent", "Retry-After")


def _headers(message):
    return {name: message.headers[name] for name in _PASSED_ON if name in message.headers}


def _status(code, message):
    return {"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "message": message}


async def until(condition):
    while not condition():  # noqa: ASYNC110 (another thread makes it true)
        await asyncio.sleep(0.03)


class Call:
    def __init__(self, proxy, request, body):
        self._proxy, self._request, self.body = proxy, request, body
        self.method, self.path, self.query = request.method, request.path, dict(request.query)
        self.token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        self.resource = self.path.rpartition("/")[2]
        self.is_bind = self.resource == "binding"
        self.is_watch = "watch" in self.query
        # A rule may set this to an async function that is given a watch's chunks to write.
        self.deliver = None
        self._ending = asyncio.get_running_loop().create_future()
        self._stalled = False

    def refuse(self, code, message="injected fault", **headers):
        return web.json_response(_status(code, message), status=code, headers=headers)

    def drop(self):
        if self._request.transport:
            self._request.transport.abort()
        return web.Response()

    async def forward(self):
        url = URL(self._proxy.upstream + self._request.rel_url.raw_path, encoded=True).with_query(self.query)
        try:
            async with self._proxy.session.request(
                self.method, url, data=self.body or None, headers=_headers(self._request)
            ) as reply:
                if self.is_watch and reply.status == 200:
                    return await self._stream(reply)
                return web.Response(status=reply.status, body=await reply.read(), headers=_headers(reply))
        except aiohttp.ClientError, ConnectionError:
            return self.drop()

    def cut(self):
        self._end(None)

    def expire(self):
        self._end(json.dumps({"type": "ERROR", "object": _status(410, "too old resource version")}) + "\n")

    def truncate(self):
        """End the stream properly, but in the middle of an event."""
        self._end('{"type":"DELETED","object":{"kind":"Pod","metad')

    def stall(self):
        """For good: the connection stays open, and nothing more comes."""
        self._stalled = True

    def _end(self, last_words):
        if not self._ending.done():
            self._ending.set_result(last_words)

    async def _stream(self, reply):
        response = web.StreamResponse(headers=_headers(reply))
        self._proxy.watches.add(self)
        pump = asyncio.create_task(self._pump(reply, response))
        try:
            while not self._ending.done() and self._request.transport:
                await asyncio.wait([self._ending], timeout=1)
        finally:
            self._proxy.watches.discard(self)
            pump.cancel()
        if not self._ending.done() or self._ending.result() is None or not response.prepared:
            return self.drop()
        await response.write(self._ending.result().encode())
        return response

    async def _pump(self, reply, response):
        """Passes on whole lines, so that only a rule breaks one."""
        rest = b""
        try:
            await response.prepare(self._request)
            async for chunk in reply.content.iter_any():
                lines, newline, rest = (rest + chunk).rpartition(b"\n")
                if newline and not self._stalled:
                    await (self.deliver or _write)(response, lines + newline)
            last_words = ""
        except aiohttp.ClientError, ConnectionError:
            last_words = None
        if not self._stalled:
            self._end(last_words)


async def _write(response, data):
    await response.write(data)


class Proxy:
    """A context manager. It runs in a thread of its own, and its methods are for other threads."""

    def __init__(self, upstream, credentials):
        self.upstream, self._credentials = upstream, credentials
        self.watches = set()
        # The writes in progress, by token.
        self.writing = Counter()
        # The Bindings that have been let in, and the count at which the rest must wait.
        self.binds, self._allowed = 0, math.inf
        self._rules, self._background = [], set()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self):
        self._thread.start()
        self._run(self._start())
        return self

    def __exit__(self, *exception):
        self._run(self._stop())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    @contextlib.contextmanager
    def injecting(self, rule):
        self._rules.append(rule)
        try:
            yield
        finally:
            self._rules.remove(rule)

    def allow_binds(self, count=math.inf):
        """Hold back those after the next `count`, so that a fault comes in mid-burst on any machine."""
        self._allowed = self.binds + count

    def each_watch(self, action, *resources):
        """Apply a method of `Call` to the open watches of the resources, or of all. Returns how many."""

        async def apply():
            return len([action(c) for c in list(self.watches) if not resources or c.resource in resources])

        return self._run(apply())

    def later(self, work):
        """For a rule: go on with this after the response."""
        task = asyncio.create_task(work)
        self._background.add(task)
        task.add_done_callback(self._background.discard)

    @property
    def busy(self):
        return bool(self._background)

    def _run(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result(60)

    async def _start(self):
        serving = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        serving.load_cert_chain(self._credentials.cert_file, self._credentials.key_file)
        trusting = ssl.create_default_context(cafile=self._credentials.ca_file)
        self.session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=trusting), timeout=aiohttp.ClientTimeout()
        )
        self._runner = web.ServerRunner(web.Server(self._handle, access_log=None), shutdown_timeout=0.1)
        await self._runner.setup()
        port = free_port()
        await web.TCPSite(self._runner, "127.0.0.1", port, ssl_context=serving, backlog=1024).start()
        self.url = f"https://127.0.0.1:{port}"

    async def _stop(self):
        await self._runner.cleanup()
        await self.session.close()
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)

    async def _handle(self, request):
        try:
            call = Call(self, request, await request.read())
        except ConnectionError:
            return web.Response()
        if call.is_bind:
            await until(lambda: self.binds < self._allowed or not request.transport)
            if not request.transport:
                # Holding it was no fault, so it must not turn into a late write.
                return web.Response()
            self.binds += 1
        self.writing[call.token] += call.method != "GET"
        try:
            for rule in list(self._rules):
                if (response := await rule(call)) is not None:
                    return response
            return await call.forward()
        finally:
            self.writing[call.token] -= call.method != "GET"
