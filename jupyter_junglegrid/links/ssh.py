"""The link to a runner over SSH, to a host whose key is known beforehand."""

from __future__ import annotations

import asyncio
import warnings
from pathlib import Path
from typing import NamedTuple

with warnings.catch_warnings(action="ignore"):  # About ciphers that we do not use.
    import asyncssh

_CONNECT_TIMEOUT_S = 10
_COMMAND_TIMEOUT_S = 30
_READ_BYTES = 1 << 20
# The usual 2 MiB would hold a distant machine's downloads to half of a home's line.
_WINDOW_BYTES = 16 << 20


class KeyPair(NamedTuple):
    """An SSH key in OpenSSH's text formats."""

    private: str
    public: str
    md5_fingerprint: str


def make_key_pair(private: str | None = None) -> KeyPair:
    """Return a new key pair, or the rest of the one whose private half is given."""
    if private is None:
        private = (
            asyncssh.generate_private_key("ssh-ed25519", "junglegrid").export_private_key().decode()
        )
    key = asyncssh.import_private_key(private)
    public = key.export_public_key().decode().strip()
    return KeyPair(private, public, key.get_fingerprint("md5").removeprefix("MD5:"))


class SshLink:
    """Carries bytes on the stdin and stdout of a remote command."""

    kind = "SSH"

    def __init__(self, connection: asyncssh.SSHClientConnection) -> None:
        self._connection = connection
        self._process: asyncssh.SSHClientProcess[bytes] | None = None

    @classmethod
    async def log_in(
        cls, host: str, *, user: str, key: Path, host_key: str, port: int = 22
    ) -> SshLink:
        """Log in, or raise OSError. The user's own SSH configuration and agent play no part."""
        try:
            connection = await asyncssh.connect(
                host,
                port,
                username=user,
                client_keys=[key],
                known_hosts=([asyncssh.import_public_key(host_key)], [], []),
                config=None,
                agent_path=None,
                connect_timeout=_CONNECT_TIMEOUT_S,
                keepalive_interval=5,
                keepalive_count_max=4,
            )
        except asyncssh.HostKeyNotVerifiable:
            raise ConnectionError("the host's key is not the one that we gave it") from None
        except (asyncssh.Error, TimeoutError) as error:
            raise ConnectionError(str(error) or "no answer") from None
        return cls(connection)

    async def run(self, command: str, stdin: bytes) -> str:
        """Run a command to its end, and return what it printed."""
        try:
            async with asyncio.timeout(_COMMAND_TIMEOUT_S):
                result = await self._connection.run(
                    command, input=stdin, encoding=None, stderr=asyncssh.STDOUT
                )
        except asyncssh.Error as error:
            raise ConnectionError(str(error)) from None
        return result.stdout.decode(errors="replace") if isinstance(result.stdout, bytes) else ""

    async def start(self, command: str) -> None:
        """Start the command whose stdin and stdout are then this link."""
        try:
            self._process = await self._connection.create_process(
                command, encoding=None, stderr=asyncssh.DEVNULL, window=_WINDOW_BYTES
            )
        except asyncssh.Error as error:
            raise ConnectionError(str(error)) from None

    async def receive(self) -> bytes:
        try:
            return await self._process.stdout.read(_READ_BYTES) if self._process else b""
        except (asyncssh.Error, OSError):
            return b""

    def send(self, data: bytes) -> None:
        if self._process and not self._process.is_closing():
            self._process.stdin.write(data)

    def close(self) -> None:
        self._process = None
        self._connection.abort()
