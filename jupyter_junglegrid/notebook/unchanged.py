"""Keeps large values packed from one remote cell to the next, while nothing here can change them.

A change in place leaves no trace, so any doubt means that a value is packed again.
"""

from __future__ import annotations

import asyncio
import re
import signal
import sys
import threading
from collections.abc import Container
from typing import TYPE_CHECKING, Any, NamedTuple

from IPython.core.interactiveshell import ExecutionInfo, InteractiveShell

if TYPE_CHECKING:
    from ..runner.values import Packed

# A smaller value is packed in less time than it takes to rule out a change.
LEAST_KEPT_BYTES = 2 << 20
# An expression in the magic's line is local code, and so is that of a grid.
_WHOLLY_REMOTE = re.compile(r"\s*%%junglegrid(?![^\n]*([{$]|--grid))(\s|$)")
# These run a user's code only between IPython's events.
_KERNELS_OWN = re.compile(
    r"(IPython\.core|ipykernel|jupyter_junglegrid|matplotlib_inline|tqdm|zmq)(\.|$)"
)


class Digested(NamedTuple):
    """A packed value with its digest."""

    packed: Packed
    digest: str


class UnchangedValues:
    """The packed values that still stand for their variables."""

    def __init__(self, shell: InteractiveShell) -> None:
        self._shell = shell
        self._kept: dict[tuple[str, bool], Digested] = {}
        # The threads that are in a cell or a widget's callback, and whether all of it is remote.
        self._is_remote: dict[int, bool] = {}
        # The last request that ran any code, and whether this is the first that it has run.
        self._request_id: object = None
        self._is_outermost = False
        shell.events.register("pre_execute", self._note_start)
        shell.events.register("pre_run_cell", self._note_cell)
        shell.events.register("post_execute", self._note_end)

    def find(self, name: str, value: object, *, is_exact: bool) -> Digested | None:
        kept = self._kept.get((name, is_exact))
        return kept if kept and kept.packed.value is value and self._is_in_remote_cell else None

    def keep(self, name: str, digested: Digested, *, is_exact: bool) -> None:
        """Only for a value that was packed after ``is_still`` had said so."""
        if digested.packed.is_data and all(map(_owns_memory, digested.packed.shareable.values())):
            self._kept[name, is_exact] = digested

    def forget(self, names: Container[str] | None = None) -> None:
        """With no names, forget all."""
        kept = () if names is None else self._kept.items()
        self._kept = {key: each for key, each in kept if key[0] not in (names or ())}

    def is_still(self) -> bool:
        """Tell whether no code of the user's can run here until IPython says that it does."""
        hooks = (hook for hooks in self._shell.events.callbacks.values() for hook in hooks)
        handlers = map(signal.getsignal, signal.valid_signals())
        callbacks = {*hooks, *filter(callable, handlers)} - {signal.default_int_handler}
        return (
            self._is_in_remote_cell
            and not getattr(self._shell, "active_eventloop", None)
            and all(_is_kernels_own(getattr(each, "__module__", "")) for each in callbacks)
            and _are_other_threads_still()
            and _is_own_loop_idle()
        )

    @property
    def _is_in_remote_cell(self) -> bool:
        return self._is_remote == {threading.get_ident(): True}

    @property
    def _request(self) -> dict[str, Any]:
        kernel = getattr(self._shell, "kernel", None)
        return dict(kernel.get_parent()) if kernel else {}

    def _note_start(self) -> None:
        if self._is_remote:  # Other code is under way, or has failed without an end.
            self.forget()
        self._is_remote = dict.fromkeys([*self._is_remote, threading.get_ident()], False)
        request_id = self._request.get("header", {}).get("msg_id")
        self._is_outermost, self._request_id = request_id != self._request_id, request_id

    def _note_cell(self, info: ExecutionInfo) -> None:
        is_alone = self._is_outermost and len(self._is_remote) == 1
        has_expressions = self._request.get("content", {}).get("user_expressions")
        if is_alone and _WHOLLY_REMOTE.match(info.raw_cell or "") and not has_expressions:
            self._is_remote[threading.get_ident()] = True
        else:
            self.forget()

    def _note_end(self) -> None:
        if not self._is_remote.pop(threading.get_ident(), False):
            self.forget()


def _is_kernels_own(module: str | None) -> bool:
    return bool(_KERNELS_OWN.match(module or ""))


def _are_other_threads_still() -> bool:
    known = {each.ident: each for each in threading.enumerate()}
    # Unlike their frames, this lists a library's thread that has called back into Python.
    others = sys._current_exceptions().keys() - {threading.get_ident()}
    return all(ident in known and _is_thread_still(known[ident]) for ident in others)


def _is_thread_still(thread: Any) -> bool:
    """Its stack would not tell, as ipykernel may run every thread inside a function of its own."""
    owner = getattr(getattr(thread, "_target", None) or type(thread), "__module__", "")
    if owner == "ipykernel.subshell":  # JupyterLab has widgets' callbacks run there.
        return _is_loop_idle(getattr(thread, "io_loop", None))
    return _is_kernels_own(owner) or thread.name.startswith("junglegrid-")


def _is_own_loop_idle() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False  # A terminal's prompt has a loop that cannot be seen from here.
    from tornado.ioloop import IOLoop  # noqa: PLC0415 - a kernel has imported it

    return _is_loop_idle(IOLoop.current())


def _is_loop_idle(wrapper: Any) -> bool:
    """Tell whether one of the kernel's loops has no task, timer or socket of anyone else's."""
    try:
        loop = wrapper.asyncio_loop
        tasks: set[Any] = asyncio.all_tasks(loop)
        owners = [task.get_coro().cr_frame.f_globals["__name__"] for task in tasks]
        owners += (type(source).__module__ for source, _ in wrapper.handlers.values())
        # The loop has one more socket, to wake itself with.
        has_other_sockets = len(loop._selector.get_map()) > len(wrapper.handlers) + 1
        calls = [call for call in (*loop._scheduled, *loop._ready) if not call.cancelled()]
    except (AttributeError, KeyError, RuntimeError):  # It is another kind of loop, or at work.
        return False
    # Another thread's loop may be in the midst of a call, which is then in neither list.
    frame = sys._current_frames().get(loop._thread_id)
    is_waiting = frame is not None and frame.f_globals.get("__name__") == "selectors"
    is_between_calls = is_waiting or loop._thread_id == threading.get_ident()
    return (
        is_between_calls and all(map(_is_kernels_own, owners)) and not (has_other_sockets or calls)
    )


def _owns_memory(part: Any) -> bool:
    """Another process or a device can write to a mapped file, or to a tensor's memory."""
    from ..runner.values.forms import is_from  # noqa: PLC0415 - keeps %load_ext quick

    if not is_from(part, "numpy", "ndarray"):
        return not is_from(part, "torch", "Tensor")
    while is_from(part.base, "numpy", "ndarray"):
        part = part.base
    return bool(part.flags.owndata) or type(part.base) in (bytes, bytearray)
