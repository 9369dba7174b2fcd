"""Deletes this rented machine when its orchestrator cannot, as when a laptop sleeps."""

from __future__ import annotations

import asyncio
import contextlib
import json
import logging
import math
import os
import signal
import time
from collections.abc import Callable
from pathlib import Path

from .disk import write_private
from .protocol import messages

log = logging.getLogger(__name__)

_CHECK_S = 1.0
_RETRY_S = 10.0


class SelfDelete:
    """Watches the deadlines that the orchestrator last sent."""

    def __init__(self, home: Path) -> None:
        self._path = home / "self-delete.json"
        self._terms: messages.SelfDeleteTerms = {}
        self._is_armed: asyncio.Event = asyncio.Event()
        with contextlib.suppress(OSError, ValueError):
            self._terms = json.loads(self._path.read_text())
            self._is_armed.set()

    def arm(self, terms: messages.SelfDeleteTerms) -> None:
        """Take new terms. They count from now, so the two clocks need not agree."""
        now = time.time()
        self._terms = {
            **terms,
            "ends_at": now + terms["ends_in_s"],
            "kept_until": now + terms["kept_for_s"],
        }
        self._is_armed.set()
        with contextlib.suppress(OSError):  # Needed only if the runner is restarted.
            write_private(self._path, json.dumps(self._terms).encode())

    @property
    def idle_timeout_s(self) -> float:
        return self._terms.get("idle_timeout_s", math.inf)

    @property
    def left_s(self) -> float:
        return self._terms.get("ends_at", math.inf) - time.time()

    async def watch(
        self, is_needed: Callable[[], bool], holds_work: Callable[[float], bool]
    ) -> None:
        """``holds_work`` tells whether to stay, though the idle time ran out that long ago."""
        await self._is_armed.wait()
        needed_at = time.time()
        while True:
            terms, now = self._terms, time.time()
            needed_at = now if is_needed() else needed_at
            idle_until = max(needed_at + terms["idle_timeout_s"], terms["kept_until"])
            if now > terms["ends_at"] or (now > idle_until and not holds_work(now - idle_until)):
                if "url" not in terms:  # A pod, which ends when its runner does.
                    log.warning("Ending this machine.")
                    os.kill(os.getpid(), signal.SIGTERM)
                    return
                await asyncio.to_thread(_delete, terms["url"], terms["token"])
                # An accepted request is no proof, so it is repeated for as long as we exist.
                await asyncio.sleep(_RETRY_S)
            await asyncio.sleep(_CHECK_S)


def _delete(url: str, token: str) -> None:
    import http.client  # noqa: PLC0415 - most runners never need these
    import urllib.request  # noqa: PLC0415

    log.warning("Deleting this machine.")
    headers = {"Authorization": f"Bearer {token}", "User-Agent": "junglegrid-runner"}
    try:
        request = urllib.request.Request(url, method="DELETE", headers=headers)  # noqa: S310
        urllib.request.urlopen(request, timeout=30).close()  # noqa: S310 - checked where it was set
    except (OSError, http.client.HTTPException) as error:
        log.warning("That failed: %s", error)
