"""Finds the orchestrator, and starts one if the home has none."""

from __future__ import annotations

import contextlib
import os
import re
import subprocess
import sys
import threading
import time
from typing import IO

from ..errors import InvalidRequestError, UnreachableError
from ..home import Address, Home
from ..settings import clean_value, parse_base_url

START_TIMEOUT_S = 30.0
_POLL_S = 0.02
_MAX_LOG_BYTES = 5 << 20


def remote_address(url: str | None = None, token: str | None = None) -> Address | None:
    """Return the orchestrator elsewhere that the arguments or the environment name, if any."""
    url = url or clean_value(os.environ.get("JUNGLEGRID_URL", ""))
    if not url:
        return None
    token = clean_value(token or os.environ.get("JUNGLEGRID_TOKEN", ""))
    if not re.fullmatch(r"[!-~]+", token):
        raise InvalidRequestError(
            "JUNGLEGRID_URL is set, so set JUNGLEGRID_TOKEN to its token too."
        )
    return Address(parse_base_url(url, "JUNGLEGRID_URL"), token)


def running_address(home: Home) -> Address | None:
    # With the lock free, whatever listens on the old port is a stranger.
    return home.read_address() if home.is_served() else None


def ensure_running(home: Home) -> Address:
    """Return the address of the home's orchestrator, which may need a moment more to listen."""
    if address := running_address(home):
        return address
    home.create()
    # Clients take turns, so that two notebooks starting together start one orchestrator.
    with home.lock("start"):
        start = _start_through_go_between if sys.platform == "win32" else _start
        return running_address(home) or start(home)


def wait_until_stopped(home: Home, pid: int) -> None:
    deadline = time.monotonic() + START_TIMEOUT_S
    while (address := running_address(home)) and address.pid == pid:
        if time.monotonic() > deadline:
            raise UnreachableError(f"The orchestrator (process {pid}) did not stop. Kill it.")
        time.sleep(_POLL_S)


def is_older(version: str, than: str) -> bool:
    def numbers(text: str) -> list[int]:
        return [int(number) for number in re.findall(r"[0-9]+", text)[:3]]

    return numbers(version) < numbers(than)


def _start(home: Home) -> Address:
    stale = home.read_address()
    if home.log_file.exists() and home.log_file.stat().st_size > _MAX_LOG_BYTES:
        home.log_file.replace(home.log_file.with_suffix(".log.1"))
    with home.log_file.open("ab") as log:
        log_start = log.tell()
        supervisor = _detach(
            home, "-m", "jupyter_junglegrid.api.supervisor", "--on-demand=True", output=log
        )
    threading.Thread(target=supervisor.wait, name="junglegrid-reaper", daemon=True).start()
    deadline = time.monotonic() + START_TIMEOUT_S
    while time.monotonic() < deadline and not supervisor.returncode:
        address = home.read_address()
        # Status 0 means that it found another orchestrator, which may have been there all along.
        if address and (address != stale or supervisor.returncode == 0):
            return address
        time.sleep(_POLL_S)
    said = home.log_file.read_bytes()[log_start:].decode(errors="replace").strip().splitlines()
    cause = said[-1] if said else "it gave no reason."
    raise UnreachableError(f"The orchestrator did not start: {cause} Its log is {home.log_file}.")


def _start_through_go_between(home: Home) -> Address:
    """On Windows a kernel ends all its descendants as it exits, so the line is broken here."""
    code = f"import {__name__} as launcher; launcher._act_as_go_between()"
    go_between = _detach(home, "-c", code, output=subprocess.PIPE)
    said = go_between.communicate()[0].decode(errors="replace").strip()
    if go_between.returncode or not (address := home.read_address()):
        raise UnreachableError(said or f"The orchestrator did not start. See {home.log_file}.")
    return address


def _act_as_go_between() -> None:
    try:
        _start(Home())
    except UnreachableError as error:
        sys.stdout.buffer.write(error.message.encode())
        sys.exit(1)


def _detach(home: Home, *arguments: str, output: int | IO[bytes]) -> subprocess.Popen[bytes]:
    def start(flags: int) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            # -P keeps the home's files, such as a stray json.py, off the module path.
            [sys.executable, "-P", *arguments],
            env={**os.environ, "JUNGLEGRID_HOME": str(home.path)},
            cwd=home.path,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
            creationflags=flags,
        )

    if sys.platform == "win32":
        flags = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
        # A terminal's or an editor's job object kills all that it holds. It may refuse to let go.
        with contextlib.suppress(PermissionError):
            return start(flags | subprocess.CREATE_BREAKAWAY_FROM_JOB)
        return start(flags)
    return start(0)
