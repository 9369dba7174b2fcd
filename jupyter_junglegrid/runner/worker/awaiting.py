"""Top-level ``await``, on one event loop that lasts as long as the session."""

from __future__ import annotations

import asyncio
import functools
from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


@functools.cache
def _loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    return loop


def run_coroutine(coroutine: Coroutine[Any, Any, T]) -> T:
    task = _loop().create_task(coroutine)
    try:
        return _loop().run_until_complete(task)
    except KeyboardInterrupt:
        # Left pending, the interrupted cell would carry on during the next one that awaits.
        task.cancel()
        _loop().run_until_complete(asyncio.wait([task]))
        raise
