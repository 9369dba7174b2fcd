"""Names the variables that a thread may go on changing after its cell, when nothing watches."""

from __future__ import annotations

import sys
import threading
import traceback
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

from ..values.reach import Reach
from .variables import is_users

# A variable of one of these is the thread's own machinery.
_MACHINERY = ("threading", "_thread", "queue", "concurrent", "asyncio", "socketserver", "http")
_MAX_NAMED = 5


class LastingThreads:
    """Tells of each thread once."""

    def __init__(self, namespace: dict[str, Any]) -> None:
        self._namespace = namespace
        # For each that has been looked at, whether it was in the user's code.
        self._seen: WeakKeyDictionary[threading.Thread, bool] = WeakKeyDictionary()
        self._told: set[str] = set()

    def warn_of_new(self, warn: Callable[[str], None]) -> None:
        if not (held := self._list_held()):
            return
        reach = Reach(held, self._namespace)
        changeable = {n for n in reach.list_changeable() if _is_state(self._namespace.get(n))}
        if names := sorted(filter(is_users, (changeable | reach.writes) - self._told)):
            self._told.update(names)
            warn(
                f"A thread is still running, and may change {', '.join(names[:_MAX_NAMED])}. What "
                "it changes from now on comes back only if a later cell names it with -o."
            )

    def _list_held(self) -> list[object]:
        """A pool's thread has a new task at any time, in its queue or in its frames."""
        held: list[object] = []
        stacks = sys._current_frames()
        for thread in set(threading.enumerate()) - {threading.current_thread()}:
            top = stacks.get(thread.ident or 0)
            frames = [frame for frame, _ in traceback.walk_stack(top)] if top else []
            is_users_code = any(frame.f_globals is self._namespace for frame in frames)
            is_pooled = thread.name.startswith("ThreadPoolExecutor")
            if is_pooled or self._seen.get(thread) not in (True, is_users_code):
                self._seen[thread] = is_users_code
                held.append(thread)
                for frame in frames if is_pooled or is_users_code else ():
                    held += frame.f_locals.values() if frame.f_code.co_name != "<module>" else ()
        return held


def _is_state(value: object) -> bool:
    is_machinery = str(type(value).__module__).partition(".")[0] in _MACHINERY
    return not (is_machinery or isinstance(value, threading.Thread))
