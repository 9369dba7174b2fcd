"""Top-level ``await``, on one event loop that lasts as long as the session."""

from __future__ import annotations

import asyncio
import functools
import weakref
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

T = TypeVar("T")
_named: weakref.WeakSet[asyncio.Task[Any]] = weakref.WeakSet()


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


def warn_of_new_tasks(warn: Callable[[str], None]) -> None:
    """A notebook's loop goes on between cells, and ours does not."""
    if tasks := asyncio.all_tasks(_loop()).difference(_named):
        _named.update(tasks)
        names = sorted({getattr(task.get_coro(), "__name__", "a task") for task in tasks})
        warn(
            f"This cell left {', '.join(names[:5])} running. On the machine, an asyncio task goes "
            "on only while a remote cell awaits something, so await it in one."
        )
