"""What a cell asks of its surroundings: ``!command`` and the environment."""

from __future__ import annotations

import codecs
import contextlib
import os
import select
import shutil
import subprocess
import sys
import termios
from collections.abc import Iterator, Mapping


def run_shell_command(command: str) -> int:
    """Run a ``!`` line on a pseudo-terminal, so that programs print as they go.

    IPython's own way starts a new process session, where a cancel could not reach it.
    """
    ours, theirs = os.openpty()
    mode = termios.tcgetattr(theirs)
    mode[1] &= ~termios.OPOST
    termios.tcsetattr(theirs, termios.TCSANOW, mode)
    decoder = codecs.getincrementaldecoder("utf-8")("backslashreplace")
    try:
        process = subprocess.Popen(
            [shutil.which("bash") or "/bin/sh", "-c", command],
            stdin=subprocess.DEVNULL,
            stdout=theirs,
            stderr=theirs,
            env={**os.environ, "PAGER": "cat", "GIT_PAGER": "cat"},
        )
    finally:
        os.close(theirs)
    try:
        # Linux reports the end of a pseudo-terminal as an error.
        with contextlib.suppress(OSError):
            while data := _read_until_exit(ours, process):
                sys.stdout.write(decoder.decode(data))
        sys.stdout.write(decoder.decode(b"", final=True))
    finally:
        _keep_reading_if_held(ours)
        os.close(ours)
    return process.wait()


def _keep_reading_if_held(terminal: int) -> None:
    """A child in the background would die at its next print, if nobody read its terminal."""
    waiting = select.poll()
    waiting.register(terminal, select.POLLHUP)
    if not waiting.poll(0):
        # The shell's own end leaves `cat` to the system, so that no zombie of ours is left.
        copier = "trap '' INT; exec 3<&0; cat <&3 2>/dev/null &"
        subprocess.run(["/bin/sh", "-c", copier], stdin=terminal, check=False)


def _read_until_exit(fd: int, process: subprocess.Popen[bytes]) -> bytes:
    # A child left in the background keeps the terminal open after the command has ended.
    while True:
        has_exited = process.poll() is not None
        if select.select([fd], [], [], 0.1)[0]:
            return os.read(fd, 1 << 16)
        if has_exited:
            return b""


def describe_failure(command: str, code: int) -> str:
    line = " ".join(command.split())
    return f"`!{line[:40]}{'…' * (len(line) > 40)}` exited with {code if code > 0 else 128 - code}"


def count_open_files() -> int:
    try:
        return len(os.listdir("/proc/self/fd"))
    except OSError:
        return 0


@contextlib.contextmanager
def environment(variables: Mapping[str, str]) -> Iterator[None]:
    """Set variables for one cell. One that the cell changes itself keeps its new value."""
    if "PATH" in variables and (private := os.environ.get("VIRTUAL_ENV")):
        # Or `!pip` would be the machine's.
        variables = {**variables, "PATH": f"{private}/bin:{variables['PATH']}"}
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if os.environ.get(name) != variables[name]:
                continue
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value
