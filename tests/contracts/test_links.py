"""What every link promises, checked against the far end that it has in real use."""

import asyncio
import contextlib
import random
import socket
import threading
from types import SimpleNamespace

import pytest
from tornado import httpserver, netutil

from jupyter_junglegrid.api.handler import Service
from jupyter_junglegrid.api.routes import make_application
from jupyter_junglegrid.home import Address
from jupyter_junglegrid.links.unix_socket import UnixSocketLink
from jupyter_junglegrid.orchestrator.orchestrator import Orchestrator
from jupyter_junglegrid.runner.call_home import call_home


@contextlib.asynccontextmanager
async def unix_socket(tmp_path):
    near, far = socket.socketpair()
    yield UnixSocketLink(*await asyncio.open_unix_connection(sock=near)), far


@contextlib.asynccontextmanager
async def calling_home(tmp_path):
    loop, links, sockets = asyncio.get_running_loop(), asyncio.Queue(), asyncio.Queue()
    orchestrator = Orchestrator(tmp_path, {})
    machine, _ = orchestrator.invite("far", 60)
    token = orchestrator.state.machines.join(machine)
    # The routes are real, but the link goes to the test instead of to the protocol.
    fleet = SimpleNamespace(attach=lambda _, link: links.put_nowait(link))
    service = Service(SimpleNamespace(state=orchestrator.state, fleet=fleet), Address("", ""))
    server = httpserver.HTTPServer(make_application(service))
    server.add_sockets(listeners := netutil.bind_sockets(0, "127.0.0.1"))
    url = f"http://127.0.0.1:{listeners[0].getsockname()[1]}"
    caller = threading.Thread(
        target=call_home,
        args=(url, token, lambda far: loop.call_soon_threadsafe(sockets.put_nowait, far)),
        daemon=True,
    )
    caller.start()
    yield await links.get(), await sockets.get()
    orchestrator.remove_machine("far", force=True)
    service.call_home_links[machine.id][1].close()
    await asyncio.to_thread(caller.join)
    server.stop()
    await server.close_all_connections()
    await orchestrator.close()


@pytest.fixture(params=[unix_socket, calling_home])
def open_link(request, tmp_path):
    @contextlib.asynccontextmanager
    async def open_link():
        async with request.param(tmp_path) as (link, far):
            reader, writer = await asyncio.open_unix_connection(sock=far)
            yield link, reader, writer
            link.close()
            writer.close()

    return open_link


async def test_bytes_arrive_whole_and_in_order_both_ways_at_once(open_link):
    down, up = (random.Random(seed).randbytes(11 << 20) for seed in (1, 2))
    async with open_link() as (link, reader, writer):
        for start in range(0, len(down), 100_000):
            link.send(down[start : start + 100_000])
        writer.write(up)
        arriving = asyncio.create_task(reader.readexactly(len(down)))
        received = bytearray()
        while len(received) < len(up):
            received += await link.receive()
        assert (await arriving == down, received == up) == (True, True)


async def test_closing_ends_both_ends_and_may_be_repeated(open_link):
    async with open_link() as (link, reader, _):
        receiving = asyncio.create_task(link.receive())
        link.close()
        link.close()
        link.send(b"too late")
        assert (await receiving, await reader.read()) == (b"", b"")


async def test_the_link_ends_when_the_runner_hangs_up(open_link):
    async with open_link() as (link, _, writer):
        writer.write(b"last")
        writer.close()
        assert (await link.receive(), await link.receive()) == (b"last", b"")
