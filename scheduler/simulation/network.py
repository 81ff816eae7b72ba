"""HTTP/1.1 between simulated processes and the simulated API server, with latency.

Each request becomes an `Exchange`, which `Network.handle_exchange` serves. To inject faults, replace that
function with one that executes, answers or resets the exchange when it chooses.
"""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, override
from urllib.parse import parse_qsl

import httptools

from scheduler.simulation.api_server.messages import Request, Response
from scheduler.simulation.api_server.server import ApiServer
from scheduler.simulation.api_server.watch import Watch
from scheduler.simulation.clock import VirtualClock

_STREAM_HEADER = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nTransfer-Encoding: chunked\r\n\r\n"


class Network:
    def __init__(self, clock: VirtualClock, server: ApiServer) -> None:
        self.clock = clock
        self.server = server
        self.handle_exchange: Callable[[Exchange], None] = Exchange.serve
        # The connections that are open at the server, oldest first.
        self.connections: dict[Connection, None] = {}


@dataclass(slots=True, eq=False)
class Host:
    """The network interface of one process."""

    network: Network
    # The user that the API server authenticates its requests as.
    user: str
    # One way, for new connections.
    latency_seconds: float = 0.001
    # While False, connections are refused and written data is lost.
    is_connected: bool = True

    def connect(self, loop: asyncio.AbstractEventLoop, protocol: asyncio.Protocol) -> asyncio.Transport:
        if not self.is_connected:
            raise ConnectionRefusedError(f"the host of {self.user} is disconnected")
        transport = Connection(self, loop, protocol).transport
        protocol.connection_made(transport)
        return transport


@dataclass(frozen=True, slots=True)
class Exchange:
    """A request that has reached the server."""

    request: Request
    connection: Connection

    def execute(self) -> Response:
        """Apply the request, without sending the response."""
        return self.connection.host.network.server.handle_request(self.request)

    def serve(self) -> None:
        self.connection.send_response(self.execute())


class Connection:
    """The server's end of a connection. Data arrives in the order in which it was sent."""

    def __init__(self, host: Host, loop: asyncio.AbstractEventLoop, protocol: asyncio.Protocol) -> None:
        self.host = host
        self.transport = _ClientTransport(self, loop, protocol)
        # From the server to the client. Infinity stalls the connection for good.
        self.latency_seconds = host.latency_seconds
        # The watch that it streams, if any.
        self.watch: Watch | None = None
        self._network = host.network
        self._clock = host.network.clock
        self._last_arrival_time = 0.0
        self._parser: Any = httptools.HttpRequestParser(self)
        self._url = self._body = self._content_type = b""
        self._network.connections[self] = None

    def send_response(self, response: Response) -> None:
        if self not in self._network.connections:
            return
        if response.watch is None:
            head = f"HTTP/1.1 {response.status} -\r\nContent-Type: application/json\r\n"
            head += "".join(f"{name}: {value}\r\n" for name, value in response.headers.items())
            body = response.encode_body()
            self._send_data(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body)
        else:
            self._send_data(_STREAM_HEADER)
            self.watch = response.watch
            self.watch.start(self.send_chunk)

    def send_chunk(self, data: bytes) -> None:
        """Empty `data` ends the response."""
        self._send_data(b"%x\r\n%s\r\n" % (len(data), data))
        if not data:
            self.watch = None

    def reset(self) -> None:
        """Close it at once. The client loses the data that has not arrived by then."""
        self.close()
        self._clock.call_later(self.host.latency_seconds, self.transport.abort)

    def close(self) -> None:
        self._network.connections.pop(self, None)
        if self.watch is not None:
            self.watch.stop()
            self.watch = None

    def receive_data(self, data: bytes) -> None:
        if self in self._network.connections:
            self._parser.feed_data(data)

    def on_url(self, url: bytes) -> None:
        self._url += url

    def on_header(self, name: bytes, value: bytes) -> None:
        if name == b"Content-Type":
            self._content_type = value

    def on_body(self, data: bytes) -> None:
        self._body += data

    def on_message_complete(self) -> None:
        path, _, query = self._url.decode().partition("?")
        method = self._parser.get_method().decode()
        request = Request(
            method, path, dict(parse_qsl(query)), self._body, self._content_type.decode(), self.host.user
        )
        self._url = self._body = self._content_type = b""
        # Outside this callback, since httptools hides the exceptions of its callbacks.
        self._clock.call_later(0, self._network.handle_exchange, Exchange(request, self))

    def _send_data(self, data: bytes) -> None:
        self._last_arrival_time = max(self._last_arrival_time, self._clock.now + self.latency_seconds)
        self._clock.call_at(self._last_arrival_time, self.transport.receive_data, data)


class _ClientTransport(asyncio.Transport):
    """The client's end. Its buffers are unbounded, so it has no flow control."""

    def __init__(
        self, connection: Connection, loop: asyncio.AbstractEventLoop, protocol: asyncio.Protocol
    ) -> None:
        super().__init__()
        self._connection = connection
        self._host = connection.host
        self._clock = connection.host.network.clock
        self._loop = loop
        self._protocol = protocol
        self._is_closing = False

    def receive_data(self, data: bytes) -> None:
        self._loop.call_soon(self._deliver_data, data)

    @override
    def write(self, data: bytes | bytearray | memoryview) -> None:
        if self._host.is_connected and not self._is_closing:
            self._clock.call_later(self._host.latency_seconds, self._connection.receive_data, bytes(data))

    @override
    def close(self) -> None:
        if not self._is_closing:
            self._is_closing = True
            self._loop.call_soon(self._protocol.connection_lost, None)
            self._clock.call_later(self._host.latency_seconds, self._connection.close)

    @override
    def abort(self) -> None:
        self.close()

    @override
    def is_closing(self) -> bool:
        return self._is_closing

    @override
    def get_protocol(self) -> asyncio.BaseProtocol:
        return self._protocol

    @override
    def set_protocol(self, protocol: Any) -> None:
        self._protocol = protocol

    @override
    def pause_reading(self) -> None:
        pass

    @override
    def resume_reading(self) -> None:
        pass

    def _deliver_data(self, data: bytes) -> None:
        if not self._is_closing:
            self._protocol.data_received(data)
