"""Joins this terminal, or a cell's output, to a shell on the machine."""

from __future__ import annotations

import codecs
import contextlib
import json
import os
import signal
import sys
import threading
from collections.abc import Iterator

from ..client.doors import Doors, Line
from ..display.printing import write
from ..errors import UnreachableError

_OUTPUTS = ("stdout", "stderr")


def run_shell(doors: Doors, command: list[str], *, has_input: bool) -> int:
    """Return the command's exit status. With no command, it is that of a shell."""
    is_terminal = has_input and os.name == "posix" and sys.stdin.isatty() and sys.stdout.isatty()
    size = list(os.get_terminal_size()) if is_terminal else None
    line = doors.connect(
        "workspace/shell", shell=json.dumps({"command": command, "terminal": size})
    )
    decoders = {name: codecs.getincrementaldecoder("utf-8")("replace") for name in _OUTPUTS}
    with contextlib.closing(line), _raw_mode(line) if is_terminal else contextlib.nullcontext():
        if has_input:
            threading.Thread(target=_send_input, args=(line,), daemon=True).start()
        else:
            line.send("eof")
        for frame in line:
            if frame.kind == "exit":
                code = frame.fields.get("code")
                return code if isinstance(code, int) else 1
            if frame.kind in _OUTPUTS and has_input:
                output = getattr(sys, frame.kind).buffer
                output.write(frame.body)
                output.flush()
            elif frame.kind in _OUTPUTS:
                write(frame.kind, decoders[frame.kind].decode(frame.body))
    raise UnreachableError("The shell ended with no exit status. See `junglegrid machines`.")


def _send_input(line: Line) -> None:
    with contextlib.suppress(OSError):
        while data := os.read(0, 1 << 16):
            line.send("input", data)
    line.send("eof")


@contextlib.contextmanager
def _raw_mode(line: Line) -> Iterator[None]:
    """Pass every key on, Ctrl-C too, and each change of the window's size."""
    import termios  # noqa: PLC0415 - Windows has neither
    import tty  # noqa: PLC0415

    def resize(*_: object) -> None:
        # A signal's handler may have interrupted a send, so it must not wait for one.
        fields = {"terminal": list(os.get_terminal_size())}
        threading.Thread(target=line.send, args=("resize",), kwargs=fields, daemon=True).start()

    mode = termios.tcgetattr(0)
    signal.signal(signal.SIGWINCH, resize)
    line.send("resize", terminal=list(os.get_terminal_size()))  # It may have changed meanwhile.
    tty.setraw(0, termios.TCSANOW)
    try:
        yield
    finally:
        termios.tcsetattr(0, termios.TCSADRAIN, mode)
