"""Reads node load from Prometheus' query API."""

import asyncio
import ssl
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import aiohttp
import msgspec

from scheduler.config.tls import client_context
from scheduler.kube.client import USER_AGENT
from scheduler.plugins.load.providers import is_token
from scheduler.plugins.load.samples import MAX_READINGS, MEASURED, Endpoint, LoadSource, Reading
from scheduler.service.replies import read_capped

_MAX_REPLY_BYTES = 64 * 2**20
# Reading the system's CAs is slow, and they are not rotated.
_system_context = cache(client_context)


class PrometheusError(Exception):
    """The message is fit for a log line."""


class _Series(msgspec.Struct, gc=False):
    metric: dict[str, str]
    value: tuple[float, str] | None = None
    values: list[tuple[float, str]] = []


class _Data(msgspec.Struct):
    result: list[_Series]


class _Reply(msgspec.Struct):
    data: _Data


class Prometheus:
    def __init__(self, source: LoadSource, endpoint: Endpoint) -> None:
        self._source = source
        self._endpoint = endpoint
        self._has_history = False

    async def read(self) -> list[Reading]:
        """Raises PrometheusError. Files are read each time, so that tokens and CAs can be rotated."""
        token = ""
        try:
            token, tls = await asyncio.to_thread(_credentials, self._endpoint)
            headers = {"User-Agent": USER_AGENT} | ({"Authorization": f"Bearer {token}"} if token else {})
            async with aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(ssl=tls), headers=headers
            ) as session:
                return await self._read(session)
        except (aiohttp.ClientError, OSError, ValueError) as error:
            # A server may quote the request's headers back.
            message = str(error).replace(token, "<token>") if token else str(error)
            raise PrometheusError(message[:300] or type(error).__name__) from None

    async def _read(self, session: aiohttp.ClientSession) -> list[Reading]:
        latest: list[Reading] = []
        for resource, query in zip(MEASURED, self._source.queries, strict=True):
            # An instant query stamps its result with the present, however old the sample behind it is.
            stamps = await self._ask(session, "query", resource, f"timestamp(\n{query}\n)")
            times = {stamp.node: stamp.amount for stamp in stamps}
            values = await self._ask(session, "query", resource, query)
            latest += (value._replace(at=times[value.node]) for value in values if value.node in times)
        return latest if self._has_history else [*await self._history(session, latest), *latest]

    async def _history(self, session: aiohttp.ClientSession, latest: list[Reading]) -> list[Reading]:
        """The window so far, so that a restart does not lose the deviation. Polls fill it if this fails."""
        self._has_history = True
        source = self._source
        end = time.time()
        start = end - min(source.window, MAX_READINGS * source.interval)
        span = {"start": str(start), "end": str(end), "step": str(source.interval)}
        readings: list[Reading] = []
        with suppress(aiohttp.ClientError, ValueError):
            for resource, query in zip(MEASURED, source.queries, strict=True):
                readings += await self._ask(session, "query_range", resource, query, **span)
        times = {(reading.resource, reading.node): reading.at for reading in latest}
        return [r for r in readings if r.at < times.get((r.resource, r.node), 0)]

    async def _ask(
        self, session: aiohttp.ClientSession, api: str, resource: str, query: str, **span: str
    ) -> list[Reading]:
        label = self._source.node_label
        # Line breaks end any comment in the user's query.
        form = {"query": f"max by ({label}) (\n{query}\n)", **span}
        url = f"{self._endpoint.address}/api/v1/{api}"
        async with session.post(url, data=form, allow_redirects=False) as response:
            body = await read_capped(response, _MAX_REPLY_BYTES)
        if body is None:
            raise ValueError(f"{resource}Query: the reply is over {_MAX_REPLY_BYTES >> 20} MiB")
        if response.status != 200:
            raise ValueError(f"{resource}Query: HTTP {response.status}{_complaint(body)}")
        return await asyncio.to_thread(_readings, body, resource, label)


def _complaint(body: bytearray) -> str:
    try:
        reply: Any = msgspec.json.decode(body)
        return f": {reply['error']}"
    except msgspec.DecodeError, LookupError, TypeError, RecursionError:
        return ""


def _readings(body: bytearray, resource: str, label: str) -> list[Reading]:
    try:
        result = msgspec.json.decode(body, type=_Reply).data.result
    except msgspec.DecodeError, RecursionError:
        raise ValueError(f"{resource}Query: the reply is not a Prometheus query result") from None
    return [
        Reading(resource, series.metric[label], at, float(amount))
        for series in result
        if label in series.metric
        for at, amount in ([series.value] if series.value else series.values)
    ]


def _credentials(endpoint: Endpoint) -> tuple[str, ssl.SSLContext]:
    token = endpoint.token
    if endpoint.token_file:
        try:
            token = Path(endpoint.token_file).read_text("latin-1").strip()
        except OSError as error:
            raise ValueError(f"tokenFile {endpoint.token_file}: {error.strerror}") from None
        if not is_token(token):
            raise ValueError(f"tokenFile {endpoint.token_file}: must hold one token and nothing else")
    if endpoint.insecure or not (endpoint.ca_file or endpoint.ca_data):
        return token, _system_context(verify=not endpoint.insecure)
    try:
        return token, client_context(ca_file=endpoint.ca_file, ca_data=endpoint.ca_data)
    except (OSError, TypeError) as error:
        raise ValueError(f"{'caFile' if endpoint.ca_file else 'caData'} cannot be used: {error}") from None
