"""Calls a borrowed machine, over SSH or through its Jupyter, to start or remove our runner."""

from __future__ import annotations

import asyncio
import contextlib
import hashlib
import inspect
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import msgspec
from msgspec import Meta, Struct, structs

from ...links.base import CommandLink, LinkError
from ...links.open_ssh import OpenSshLink
from ...model.access import Access
from ...runner.links import visit
from ..zipapp import build_zipapp

if TYPE_CHECKING:
    from ...links.jupyter_server import JupyterServer

_CALL_TIMEOUT_S = 50
_MAX_CHATTER_BYTES = 1 << 20
# Any Python can read this, and any shell passes it on unchanged.
_LOADER = (
    "import sys; sys.version_info < (3, 9) and "
    'sys.exit("its Python is %d.%d" % sys.version_info[:2]); exec(sys.stdin.buffer.read({size}))'
)


class MachineProbe(Struct):
    """What we found on the machine."""

    folder: Annotated[str, Meta(max_length=4096)]
    mark: Annotated[str, Meta(max_length=64)]
    was_running: bool


@dataclass(eq=False, repr=False)
class RunnerLink:
    """A command's link from where the runner takes it over."""

    _link: CommandLink
    arrival: MachineProbe
    _first_bytes: bytes

    def __post_init__(self) -> None:
        self.kind, self.send, self.close = self._link.kind, self._link.send, self._link.close

    async def receive(self) -> bytes:
        data, self._first_bytes = self._first_bytes, b""
        return data or await self._link.receive()


async def locate(access: Access) -> Access:
    """Return the access with a Jupyter server's root in place of the page that was pasted."""
    if access.is_ssh:
        return access
    async with _deadline(access), _open_server(access) as server:
        await server.locate()
        return structs.replace(access, url=server.url)


async def verify(access: Access) -> None:
    """Raise if a new link would be refused, as when a token expires under an open one."""
    if not access.is_ssh:
        async with _deadline(access), _open_server(access) as server:
            await server.verify()


async def link_runner(access: Access, machine_id: str) -> RunnerLink:
    return await _visit("link", access, machine_id)


async def remove_runner(access: Access, machine_id: str) -> None:
    try:
        (await _visit("remove", access, machine_id)).close()
    finally:
        await stop_kernel(access, machine_id)


async def stop_kernel(access: Access, machine_id: str) -> None:
    if not access.is_ssh:
        async with _deadline(access), _open_server(access) as server:
            await server.stop_kernel(_label(machine_id))


async def _visit(action: str, access: Access, machine_id: str) -> RunnerLink:
    zipapp = build_zipapp()
    sha256 = hashlib.sha256(zipapp).hexdigest()
    call = f"visit({action!r}, {access.folder!r}, {machine_id!r}, {sha256!r}, {len(zipapp)})"
    program = f"{inspect.getsource(visit)}\n{call}".encode()
    # -I keeps the user's own files, such as a random.py, off the module path.
    arguments = ["-I", "-c", _LOADER.format(size=len(program))]
    link: CommandLink
    async with _deadline(access):
        if access.is_ssh:
            link = await OpenSshLink.open(access, arguments)
        else:
            async with _open_server(access) as server:
                link = await server.open_link(_label(machine_id), arguments)
        try:
            link.send(program)
            return await _read_answer(link, zipapp)
        except BaseException:
            link.close()
            raise


async def _read_answer(link: CommandLink, zipapp: bytes) -> RunnerLink:
    heard = b""
    while len(heard) < _MAX_CHATTER_BYTES:
        if not (data := await link.receive()):
            raise await link.explain_end()
        heard += data
        line, is_whole, rest = heard.partition(visit.ANSWER_PREFIX.encode())[2].partition(b"\n")
        if is_whole and zipapp and line == visit.SEND_ZIPAPP.encode():
            link.send(zipapp)
            heard, zipapp = rest, b""
        elif is_whole:
            with contextlib.suppress(msgspec.DecodeError):
                return RunnerLink(link, msgspec.json.decode(line, type=MachineProbe), rest)
            break
    raise LinkError("Something other than our runner answers.", "Check the login scripts there.")


@contextlib.asynccontextmanager
async def _deadline(access: Access) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(_CALL_TIMEOUT_S):
            yield
    except TimeoutError:
        message = f"{access.url} did not answer within {_CALL_TIMEOUT_S} s."
        raise LinkError(message, "Check that it is up, and can run Python.") from None


def _open_server(access: Access) -> contextlib.aclosing[JupyterServer]:
    # Imported late, since most orchestrators never need it and every start would wait for it.
    from ...links.jupyter_server import JupyterServer  # noqa: PLC0415

    return contextlib.aclosing(JupyterServer(access))


def _label(machine_id: str) -> str:
    return f"junglegrid-{machine_id}"
