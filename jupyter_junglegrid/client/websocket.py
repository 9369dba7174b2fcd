"""A WebSocket that can stay open in a process whose random numbers are seeded."""

from __future__ import annotations

import os
import threading
from typing import Any

from websockets.sync.client import ClientConnection


class Connection(ClientConnection):
    """The library's pings draw from ``random``, which would shift a notebook's seeded stream."""

    def ping(self, data: Any = None, *others: Any, **options: Any) -> threading.Event:
        return super().ping(data or os.urandom(8), *others, **options)
