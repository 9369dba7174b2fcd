"""The runner's end of the call-home link: a WebSocket, or else plain HTTP requests.

A few of those at a time carry bytes up, and one long poll brings bytes down. Each names its
offset in the stream, so a request that a proxy repeats or delays changes nothing.
"""

from __future__ import annotations

import contextlib
import json
import logging
import socket
import threading
import time
from collections.abc import Callable, Iterator

from .http_client import OrchestratorClient, RefusedError
from .websocket import carry_link

log = logging.getLogger(__name__)

# Many proxies refuse a body above 1 MB.
_MAX_BODY_BYTES = 512 << 10
# With one, a job's end would wait a round trip for the answer to the news of its start.
_SENDERS = 4
_FIRST_RETRY_S = 0.1
_LAST_RETRY_S = 5.0
# Some proxies cut every WebSocket after half a minute. After a few such, requests are used.
_BRIEF_S = 45
_MAX_BRIEF_SOCKETS = 5


def register(url: str, invite: str) -> str:
    """Trade a rented machine's invite for its token, however long that takes."""
    while True:
        try:
            with contextlib.closing(OrchestratorClient(url, invite)) as orchestrator:
                return str(json.loads(orchestrator.post("runner/join"))["token"])
        except (OSError, RefusedError, ValueError, KeyError, TypeError) as error:
            log.warning("Not registered yet: %s", error)
            time.sleep(_LAST_RETRY_S)


def call_home(url: str, token: str, hand_over: Callable[[socket.socket], None]) -> None:
    """Keep a link open, handing over a socket for each; return when this machine is removed."""
    delay_s, complaint, brief_sockets = _FIRST_RETRY_S, "", 0
    while True:
        try:
            began_at = time.monotonic()
            if brief_sockets < _MAX_BRIEF_SOCKETS and carry_link(url, token, hand_over):
                brief_sockets = brief_sockets + 1 if time.monotonic() < began_at + _BRIEF_S else 0
                delay_s, complaint = _FIRST_RETRY_S, ""
            else:
                brief_sockets = 0
                for _ in _poll(url, token, hand_over):
                    delay_s, complaint = _FIRST_RETRY_S, ""
        except (OSError, RefusedError, ValueError, KeyError, TypeError) as error:
            # Any other refusal may come from a proxy, or from whatever holds the port for now.
            if isinstance(error, RefusedError) and error.code == "MACHINE_RELEASED":
                return
            if str(error) != complaint:
                complaint = str(error)
                log.warning("No link: %s. Trying again.", complaint)
        time.sleep(delay_s)
        delay_s = min(delay_s * 2, _LAST_RETRY_S)


def _poll(url: str, token: str, hand_over: Callable[[socket.socket], None]) -> Iterator[None]:
    """Carry one link by requests. Yield after each delivery, until the link fails."""
    with contextlib.closing(OrchestratorClient(url, token)) as orchestrator:
        link = "runner/links/" + json.loads(orchestrator.post("runner/links"))["link_id"]
        (ours, theirs), offset = socket.socketpair(), 0
        hand_over(theirs)
        threading.Thread(target=_send_up, args=(url, token, link, ours), daemon=True).start()
        try:
            while True:
                data = orchestrator.post(f"{link}/down?offset={offset}")
                ours.sendall(data)
                offset += len(data)
                yield
        finally:
            _hang_up(ours)
            ours.close()


def _send_up(url: str, token: str, link: str, runner: socket.socket) -> None:
    turn, sent_bytes = threading.Lock(), 0

    def take() -> tuple[int, bytes]:
        nonlocal sent_bytes
        with turn:
            offset, data = sent_bytes, runner.recv(_MAX_BODY_BYTES)
            sent_bytes += len(data)
        return offset, data

    def keep_sending() -> None:
        with contextlib.closing(OrchestratorClient(url, token)) as orchestrator:
            try:
                while (taken := take())[1]:
                    orchestrator.post(f"{link}/up?offset={taken[0]}", taken[1])
            except (OSError, RefusedError):
                close()  # Now, since later requests wait for this one.

    def close() -> None:
        _hang_up(runner)
        # Ends the long poll, which would otherwise delay the next link.
        orchestrator = OrchestratorClient(url, token)
        with contextlib.closing(orchestrator), contextlib.suppress(OSError, RefusedError):
            orchestrator.post(f"{link}/close")

    senders = [threading.Thread(target=keep_sending, daemon=True) for _ in range(_SENDERS)]
    for sender in senders:
        sender.start()
    for sender in senders:
        sender.join()
    close()


def _hang_up(runner: socket.socket) -> None:
    with contextlib.suppress(OSError):
        runner.shutdown(socket.SHUT_RDWR)
