"""A TCP relay on loopback that puts the API server some way off. It limits no bandwidth and loses nothing."""

import asyncio
import contextlib
import sys
from urllib.parse import urlsplit

import uvloop


def far_kubeconfig(plane, round_trip):
    """A kubeconfig for reaching the control plane with that many seconds added to each round trip."""
    command = [sys.executable, "-m", __name__, str(urlsplit(plane.server).port), str(round_trip)]
    relay = plane.start_process("distance", command)
    relay.wait_until(lambda: relay.log().endswith("\n"))
    return plane.write_kubeconfig(server=f"https://127.0.0.1:{int(relay.log())}")


async def _carry(reader, writer, delay):
    under_way, clock = asyncio.Queue(), asyncio.get_running_loop().time

    async def deliver():
        while (parcel := await under_way.get())[1] and not writer.is_closing():
            if (early := parcel[0] - clock()) > 0:
                await asyncio.sleep(early)
            if not writer.is_closing():
                writer.write(parcel[1])
        writer.close()

    delivery = asyncio.create_task(deliver())
    with contextlib.suppress(OSError):
        while data := await reader.read(2**20):
            under_way.put_nowait((clock() + delay, data))
    under_way.put_nowait((0, b""))
    await delivery


async def _main(port, round_trip):
    async def relay(client_reader, client_writer):
        # TCP's own handshake takes a round trip before the client can send.
        await asyncio.sleep(round_trip)
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(
            _carry(client_reader, writer, round_trip / 2), _carry(reader, client_writer, round_trip / 2)
        )

    server = await asyncio.start_server(relay, "127.0.0.1", 0, backlog=1024)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(_main(int(sys.argv[1]), float(sys.argv[2])))
