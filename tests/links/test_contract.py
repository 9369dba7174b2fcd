"""What every link promises, checked against the far end that it has in real use."""

import asyncio
import contextlib
import functools
import inspect
import random
import shlex
import socket
import sys
import tempfile
import threading
from types import SimpleNamespace
from unittest import mock

import asyncssh
import pytest
from tornado import httpserver, netutil

from jupyter_junglegrid.api.application import make_application
from jupyter_junglegrid.api.routes.handler import Service
from jupyter_junglegrid.home import Address
from jupyter_junglegrid.links.call_home import SocketLink
from jupyter_junglegrid.links.jupyter_server import JupyterServer
from jupyter_junglegrid.links.open_ssh import OpenSshLink
from jupyter_junglegrid.links.ssh import SshLink, make_key_pair
from jupyter_junglegrid.links.unix_socket import UnixSocketLink
from jupyter_junglegrid.model.access import Access
from jupyter_junglegrid.orchestrator.orchestrator import Orchestrator
from jupyter_junglegrid.providers.zipapp import build_zipapp
from jupyter_junglegrid.runner.links import call_home, websocket
from jupyter_junglegrid.runner.protocol.frames import ADDRESS_FILE
from tests.providers.byo.hosts import HostedJupyter, Nginx, Sshd, pass_to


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
    unused = dict.fromkeys(("keys", "signer", "uploads", "callbacks"))
    parts = {"state": orchestrator.state, "look_at_clock": orchestrator.look_at_clock}
    service = Service(SimpleNamespace(**parts, fleet=fleet), Address("", ""), **unused)
    server = httpserver.HTTPServer(make_application(service))
    server.add_sockets(listeners := netutil.bind_sockets(0, "127.0.0.1"))
    url = f"http://127.0.0.1:{listeners[0].getsockname()[1]}"
    caller = threading.Thread(
        target=call_home.call_home,
        args=(url, token, lambda far: loop.call_soon_threadsafe(sockets.put_nowait, far)),
        daemon=True,
    )
    caller.start()
    yield (link := await links.get()), await sockets.get()
    assert isinstance(link, SocketLink) == (call_home.carry_link is websocket.carry_link)
    orchestrator.remove_machine("far", force=True)
    while caller.is_alive():  # It may have opened another link meanwhile.
        while not links.empty():
            links.get_nowait().close()
        await asyncio.to_thread(caller.join, 0.05)
    server.stop()
    await server.close_all_connections()
    await orchestrator.close()


@contextlib.asynccontextmanager
async def polling(tmp_path):
    with mock.patch.object(call_home, "carry_link", return_value=False):
        async with calling_home(tmp_path) as ends:
            yield ends


@contextlib.asynccontextmanager
async def ssh(tmp_path):
    """The far end is the runner's own bridge, run as the remote command."""
    login, host = make_key_pair(), make_key_pair()
    (key := tmp_path / "key").write_text(login.private)
    (zipapp := tmp_path / "runner.pyz").write_bytes(build_zipapp())

    has_exited = asyncio.Event()

    async def copy(source, sink):
        with contextlib.suppress(OSError, asyncssh.Error):
            while data := await source.read(1 << 16):
                sink.write(data)
                await sink.drain()
        sink.close()

    async def run_command(process):
        pipe = asyncio.subprocess.PIPE
        child = await asyncio.create_subprocess_shell(process.command, stdin=pipe, stdout=pipe)
        await asyncio.gather(copy(process.stdin, child.stdin), copy(child.stdout, process.stdout))
        await child.wait()
        has_exited.set()

    server = await asyncssh.listen(
        "127.0.0.1",
        server_host_keys=[host.private.encode()],
        authorized_client_keys=asyncssh.import_authorized_keys(login.public),
        process_factory=run_command,
        encoding=None,
        port=0,
    )
    with tempfile.TemporaryDirectory() as short:
        listener = socket.create_server(f"{short}/socket", family=socket.AF_UNIX)
        (tmp_path / ADDRESS_FILE).write_text(listener.getsockname())
        link = await SshLink.log_in(
            "127.0.0.1", user="me", key=key, host_key=host.public, port=server.get_port()
        )
        await link.start(shlex.join([sys.executable, str(zipapp), "bridge", str(tmp_path)]))
        with listener:
            yield link, (await asyncio.to_thread(listener.accept))[0]
    await has_exited.wait()
    server.close()


@contextlib.asynccontextmanager
async def bridged(tmp_path, open_command):
    """Run the runner's own bridge by ``open_command``, which takes Python's arguments."""
    (zipapp := tmp_path / "runner.pyz").write_bytes(build_zipapp())
    with tempfile.TemporaryDirectory() as short:
        listener = socket.create_server(f"{short}/socket", family=socket.AF_UNIX)
        (tmp_path / ADDRESS_FILE).write_text(listener.getsockname())
        link = await open_command([str(zipapp), "bridge", str(tmp_path)])
        with listener:
            yield link, (await asyncio.to_thread(listener.accept))[0]


@contextlib.asynccontextmanager
async def open_ssh(tmp_path):
    with contextlib.closing(Sshd(tmp_path / "sshd")) as sshd:
        access = Access(url="ssh://box", environment={"PATH": sshd.configure_client(tmp_path)})
        async with bridged(tmp_path, functools.partial(OpenSshLink.open, access)) as (link, far):
            yield link, far
        await link.explain_end()  # Which waits for ssh to exit.


@contextlib.asynccontextmanager
async def jupyter_kernel(tmp_path, behind_nginx):
    async with (
        contextlib.aclosing(JupyterServer(behind_nginx)) as server,
        bridged(tmp_path, functools.partial(server.open_link, "contract")) as ends,
    ):
        yield ends


@pytest.fixture(scope="module")
def behind_nginx(tmp_path_factory):
    root = tmp_path_factory.mktemp("hosted")
    with (
        contextlib.closing(HostedJupyter(root)) as hosted,
        contextlib.closing(Nginx(root / "nginx", pass_to(hosted))) as gateway,
    ):
        yield Access(url=gateway.url + hosted.prefix, token=hosted.token)


@pytest.fixture(params=[unix_socket, calling_home, polling, ssh, open_ssh, jupyter_kernel])
def open_link(request):
    fixtures = list(map(request.getfixturevalue, inspect.signature(request.param).parameters))

    @contextlib.asynccontextmanager
    async def open_link():
        async with request.param(*fixtures) as (link, far):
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
