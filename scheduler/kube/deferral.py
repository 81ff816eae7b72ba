"""Lets updates to pods and nodes wait, unread, until they are needed.

Most watch events are status updates and heartbeats. Each costs several times as much alone as in a batch,
because the processor's caches have gone cold since the last one. So their bytes are kept until the
scheduler is about to decide something, or for a tenth of a second. An object that comes or goes never waits.
"""

import asyncio
from collections.abc import Callable
from typing import Any, override

import aiohttp.connector

_MAX_KEPT_BYTES = 2**18
_END_OF_REPLY = b"0\r\n\r\n"


class Deferrals:
    """Its owner calls `release` several times a second."""

    def __init__(self) -> None:
        # Those that have kept bytes which their informer has yet to read.
        self._keeping: dict[_Keeper, None] = {}

    def attach(self, connection: aiohttp.connector.Connection, may_wait: Callable[[], bool]) -> None:
        """Stand between a watch's socket and aiohttp, until the watch ends."""
        if (transport := connection.transport) is not None:
            keeper = _Keeper(transport, may_wait, self._keeping)
            transport.set_protocol(keeper)
            connection.add_callback(keeper.detach)

    async def release(self) -> None:
        """The informers get their turn before this returns."""
        if self._keeping:
            for keeper in list(self._keeping):
                keeper.pass_on()
            await asyncio.sleep(0)


class _Keeper(asyncio.Protocol):
    def __init__(
        self, transport: asyncio.Transport, may_wait: Callable[[], bool], keeping: dict[_Keeper, None]
    ) -> None:
        self._transport = transport
        self._reader: Any = transport.get_protocol()
        self._may_wait = may_wait
        self._keeping = keeping
        self._kept: list[bytes] = []
        self._size = 0
        self._urgent = False

    @override
    def data_received(self, data: bytes) -> None:
        self._kept.append(data)
        self._size += len(data)
        # A wrong guess is harmless: an event is read early, or at the next release.
        if b"ADDED" in data or b"DELETED" in data or data.endswith(_END_OF_REPLY):
            self._urgent = True
        if (self._urgent and data.endswith(b"\n")) or self._size > _MAX_KEPT_BYTES or not self._may_wait():
            self.pass_on()
        else:
            self._keeping[self] = None

    def pass_on(self) -> None:
        if data := self._take():
            self._reader.data_received(data)
            if self in self._keeping:
                # The informer reads them in the loop's next turn, and a release must wait until then.
                asyncio.get_running_loop().call_soon(self._leave)

    @override
    def connection_lost(self, error: Exception | None) -> None:
        self.pass_on()
        self._reader.connection_lost(error)

    def detach(self) -> None:
        self._take()
        self._leave()
        if not self._transport.is_closing():
            self._transport.set_protocol(self._reader)

    def _take(self) -> bytes:
        data = b"".join(self._kept)
        self._kept.clear()
        self._size = 0
        self._urgent = False
        return data

    def _leave(self) -> None:
        if not self._kept:
            self._keeping.pop(self, None)
