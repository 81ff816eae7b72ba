"""Lets aiohttp use a `SimulatedEventLoop`. Its own TCPConnector opens real sockets."""

import asyncio
from typing import Any, override

import aiohttp
from aiohttp.client_proto import ResponseHandler


class EventLoopConnector(aiohttp.BaseConnector):
    def __init__(self) -> None:
        # aiohttp would measure the keep-alive timeout with the real clock.
        super().__init__(limit=0, keepalive_timeout=None)

    @override
    async def _create_connection(
        self, req: aiohttp.ClientRequest, *args: Any, **kwargs: Any
    ) -> ResponseHandler:
        loop = asyncio.get_running_loop()
        _, protocol = await loop.create_connection(self._factory, req.host, req.port or 80)
        return protocol
