import asyncio
from types import SimpleNamespace

import pytest

from scheduler.kube.deferral import Deferrals

UPDATE = b'{"type":"MODIFIED","object":{}}\n\r\n'


class Wire(asyncio.Protocol):
    """A watch's transport, and the reader that it had at first."""

    def __init__(self):
        self.protocol, self.read, self.lost, self.may_wait = self, b"", False, True
        self.deferrals, self.on_release = Deferrals(), []
        connection = SimpleNamespace(transport=self, add_callback=self.on_release.append)
        self.deferrals.attach(connection, lambda: self.may_wait)

    def get_protocol(self):
        return self.protocol

    def set_protocol(self, protocol):
        self.protocol = protocol

    def is_closing(self):
        return False

    def data_received(self, data):
        self.read += data

    def connection_lost(self, _):
        self.lost = True

    def arrive(self, *chunks):
        for chunk in chunks:
            self.protocol.data_received(chunk)


async def test_updates_wait_until_they_are_released():
    wire = Wire()
    wire.arrive(UPDATE, UPDATE)
    assert wire.read == b""
    await wire.deferrals.release()
    await wire.deferrals.release()
    assert wire.read == 2 * UPDATE


@pytest.mark.parametrize("cause", ["the tick", "a new object"])
async def test_a_release_waits_for_an_informer_that_was_only_just_handed_its_updates(cause):
    wire, stream = Wire(), asyncio.StreamReader()
    wire.data_received = stream.feed_data
    informer = asyncio.create_task(stream.read(1000))
    await asyncio.sleep(0)
    wire.arrive(UPDATE)
    if cause == "the tick":
        tick = asyncio.create_task(wire.deferrals.release())
        await asyncio.sleep(0)
        assert not tick.done()
    else:
        wire.arrive(b'{"type":"ADDED","object":{}}\n\r\n')
    await wire.deferrals.release()
    assert informer.result().startswith(UPDATE)


@pytest.mark.parametrize(
    "chunks",
    [
        [b'{"type":"ADDED","object":{}}\n\r\n'],
        [b'{"type":"DELETED","object":{}}\n\r\n'],
        [b'{"type":"ADDED","obj', b'ect":{}}\n\r\n'],
        [b"0\r\n\r\n"],
        [b" " * 2**17, b" " * 2**17],
    ],
    ids=["added", "deleted", "added in parts", "the end", "too much"],
)
async def test_what_cannot_wait_comes_at_once_and_in_order(chunks):
    wire = Wire()
    wire.arrive(UPDATE, *chunks)
    assert wire.read == b"".join([UPDATE, *chunks])


def test_nothing_waits_while_the_informer_catches_up():
    wire = Wire()
    wire.may_wait = False
    wire.arrive(UPDATE)
    assert wire.read == UPDATE


async def test_a_lost_connection_loses_no_update():
    wire = Wire()
    wire.arrive(UPDATE)
    wire.protocol.connection_lost(None)
    assert (wire.read, wire.lost) == (UPDATE, True)


async def test_the_connections_next_request_gets_its_reply_directly():
    wire = Wire()
    wire.arrive(UPDATE)
    wire.on_release.pop()()
    await wire.deferrals.release()
    wire.arrive(b"HTTP/1.1 200")
    assert wire.read == b"HTTP/1.1 200"
