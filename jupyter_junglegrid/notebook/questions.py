"""Has Tab and Shift+Tab ask the session, which knows the objects that exist only there."""

from __future__ import annotations

import contextlib
import queue
import re
import threading
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from IPython.core.completer import Completion
from IPython.core.interactiveshell import InteractiveShell

from ..client.doors import Doors
from ..errors import JungleGridError

if TYPE_CHECKING:
    from ..runner.protocol.door_messages import Question, Reply
_PATIENCE_S = 0.9
# As in `df.gr` and `df["co`, where only the object itself can tell.
_PART_OF_OBJECT = re.compile(r"""(\.\w*|\[["'][^"']*)$""")


class Questions:
    """``find_doors`` returns the way to the session that some code would run in, if it has one."""

    def __init__(self, shell: InteractiveShell, find_doors: Callable[[str], Doors | None]) -> None:
        self._find_doors = find_doors
        completer: Any = shell.Completer
        self._complete_here, completer.completions = completer.completions, self._complete
        if kernel := getattr(shell, "kernel", None):
            self._inspect_here, kernel.do_inspect = kernel.do_inspect, self._inspect

    def _complete(self, text: str, offset: int) -> Iterator[Completion]:
        line = text[:offset].rpartition("\n")[2]
        is_ours = re.match(r"\s*%%?junglegrid\b", line)
        found = [] if is_ours else self._ask("complete", text, offset)["completions"]
        shift = _start_of_body(text)
        for each in found:
            start, end = each["start"] + shift, each["end"] + shift
            if 0 <= start <= end <= len(text):
                yield Completion(start, end, each["text"], type=each["type"])
        if not (found and _PART_OF_OBJECT.search(line)):
            known = {each["text"] for each in found}
            yield from (c for c in self._complete_here(text, offset) if c.text not in known)

    def _inspect(
        self, code: str, cursor_pos: int, detail_level: int = 0, *rest: Any, **more: Any
    ) -> Any:
        if text := self._ask("inspect", code, cursor_pos, detail_level)["help"]:
            return {"status": "ok", "found": True, "data": {"text/plain": text}, "metadata": {}}
        return self._inspect_here(code, cursor_pos, detail_level, *rest, **more)

    def _ask(self, kind: str, code: str, cursor: int, detail_level: int = 0) -> Reply:
        replies: queue.SimpleQueue[Reply] = queue.SimpleQueue()
        nothing: Reply = {"completions": [], "help": ""}
        start = _start_of_body(code)
        if cursor < start or (doors := self._find_doors(code)) is None:
            return nothing
        question: Question = {
            "kind": kind,
            "code": code[start:],
            "cursor": cursor - start,
            "detail_level": detail_level,
        }

        def ask() -> None:
            try:
                replies.put(doors.ask(question))
            except JungleGridError:
                replies.put(nothing)

        threading.Thread(target=ask, name="junglegrid-question", daemon=True).start()
        with contextlib.suppress(queue.Empty):
            return replies.get(timeout=_PATIENCE_S)
        return nothing


def _start_of_body(code: str) -> int:
    magic = re.match(r"\s*%%(junglegrid|local)\b.*\n?", code)
    return magic.end() if magic else 0
