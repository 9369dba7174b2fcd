"""Holds up any code that is about to notice a waiting file, until the runner has brought it."""

from __future__ import annotations

import _posixsubprocess
import contextlib
import functools
import json
import os
import pathlib
import re
import secrets
import sys
import threading
import time
from typing import Any

from ..after_import import AfterImport
from ..files.looks import FINDERS, call_before_stat
from ..protocol.worker_messages import ASKS, WAITING
from .channel import Channel

_LOOK_INTERVAL_S = 0.05
# For each of an audit event's first arguments, which files it needs: the one at that path, those
# in that folder, or those anywhere below. A file that is about to be replaced is not needed.
_AT, _IN, _BELOW, _AT_OR_BELOW = r"$", r"/[^/]+$", r"/", r"(/|$)"
_REACH = {
    **dict.fromkeys(("os.chmod", "os.chown", "os.mkdir", "os.truncate", "os.utime"), (_AT,)),
    **dict.fromkeys(("open", "os.remove", "os.rmdir", "shutil.rmtree"), (_AT_OR_BELOW,)),
    **dict.fromkeys(("os.listdir", "os.scandir"), (_IN,)),
    **dict.fromkeys(("os.link", "os.symlink"), (_AT, _AT)),
    "os.rename": (_AT_OR_BELOW, _BELOW),
    "sqlite3.connect": (_AT,),
}
# The place of the command among each event's arguments.
_STARTS = {"subprocess.Popen": 1, "os.exec": 1, "os.posix_spawn": 1, "os.system": 0}
# Libraries start these to learn about the machine.
_PROBE = re.compile(
    r"(\S*sh -c )?(\S*/)?(uname|lscpu|ldconfig|fc-list|rocminfo|rocm_agent_enumerator|hipconfig"
    r"|(rocm|amd|nvidia)-smi|(amdgpu|offload)-arch)( --?[\w=,%{}\\-]+)*"
    r"|.* -c from multiprocessing\.resource_tracker import main;main\(\d+\)"
)
_BETWEEN_CELLS = "is saved, and comes only while a cell runs. Name its path in a cell first."


class SavedFileError(Exception):
    """Not an OSError, which callers take to mean that there is no such file."""


class FileWatch:
    """Threads and forked children are watched too. Between cells, they wait for the next."""

    def __init__(self, workspace: pathlib.Path, channel: Channel) -> None:
        self._root = os.path.realpath(workspace)
        self._channel = channel
        self._inside = threading.local()
        self._paths: list[str] = []
        sys.addaudithook(self._on_event)
        call_before_stat(lambda path, _: self._touch(path, _AT))
        # This is how multiprocessing starts a program, and it has no event.
        _posixsubprocess.fork_exec = functools.partial(self._fork_exec, _posixsubprocess.fork_exec)
        sys.meta_path.insert(0, finder := AfterImport(self._wrap_safetensors))
        finder.modules.add("safetensors")

    def begin_cell(self, *, has_waiting: bool) -> None:
        if has_waiting:
            self._refresh()
        else:
            self._paths = []

    def _refresh(self) -> None:
        with open(f"{self._root}/{WAITING}", "rb") as record:
            self._paths = [*json.load(record)[1]]

    def _wrap_safetensors(self, module: str) -> None:
        """It is the one common reader that opens a checkpoint with no call to Python."""
        real, touch = vars(sys.modules[module])["safe_open"], self._touch

        class Opener(type):
            def __call__(cls, filename: Any, *others: Any, **options: Any) -> Any:
                touch(filename, _AT)
                return real(filename, *others, **options)

            def __instancecheck__(cls, instance: object) -> bool:
                return isinstance(instance, real)

        vars(sys.modules[module])["safe_open"] = Opener("safe_open", (), {"__module__": module})

    def _on_event(self, event: str, given: tuple[Any, ...]) -> None:
        if event in _STARTS:
            self._start(given[_STARTS[event]])
        elif event in _REACH and self._paths:
            if event == "open" and given[2] & os.O_TRUNC and not given[2] & os.O_EXCL:
                return
            if _REACH[event] == (_IN,) and FINDERS.match(_name_caller()):
                return
            if event == "os.symlink":
                link, target = map(os.fsdecode, given[1::-1])
                given = os.path.join(os.path.dirname(link), target), link
            for path, reach in zip(given, _REACH[event]):
                self._touch("." if path is None else path, reach)

    def _fork_exec(self, real: Any, *given: Any) -> Any:
        self._start(given[0])
        return real(*given)

    def _start(self, command: Any) -> None:
        words = [command] if isinstance(command, (str, bytes)) else command
        if self._paths and not _PROBE.fullmatch(" ".join(map(os.fsdecode, words))):
            self._touch(self._root, _BELOW)

    def _touch(self, given: Any, reach: str) -> None:
        if not self._paths or getattr(self._inside, "is_set", False):
            return
        self._inside.is_set = True
        try:
            self._wait_for(self._find(given, reach))
        except OSError as error:
            raise SavedFileError(f"The saved files cannot be asked for: {error}.") from None
        finally:
            self._inside.is_set = False

    def _find(self, given: Any, reach: str) -> list[str]:
        try:
            place = os.path.realpath(os.fsdecode(given))
        except (TypeError, ValueError, OSError):  # A descriptor, or the call itself will fail.
            return []
        if not f"{place}/".startswith(f"{self._root}/"):
            return []
        place = place[len(self._root) :]
        if reach == _AT_OR_BELOW and place == os.path.dirname(f"/{WAITING}"):
            return self._paths  # We could not ask later, should this delete our folder.
        below = (path for path in self._paths if f"/{path}".startswith(place))
        return [path for path in below if re.match(reach, f"/{path}"[len(place) :])]

    def _wait_for(self, paths: list[str]) -> None:
        is_main = threading.current_thread() is threading.main_thread()
        if not paths or (is_main and self._channel.job_kind == "question"):
            return
        ask = pathlib.Path(self._root, ASKS, f"{secrets.token_hex(8)}.json")
        failure = ask.with_suffix(".failed")
        try:
            ask.write_text(json.dumps(paths))
            self._refresh()
            while due := sorted({*paths} & {*self._paths}):
                if failure.exists():
                    raise SavedFileError(json.loads(failure.read_bytes()))
                if is_main and self._channel.job_kind != "run":
                    print(message := f"{due[0]} {_BETWEEN_CELLS}", file=sys.stderr)
                    raise SavedFileError(message)
                time.sleep(_LOOK_INTERVAL_S)
                self._refresh()
        finally:
            ask.unlink(missing_ok=True)
            failure.unlink(missing_ok=True)


def _name_caller() -> str:
    """Name the module whose call raised the event that is being handled."""
    with contextlib.suppress(ValueError):
        return str(sys._getframe(2).f_globals.get("__name__"))
    return ""
