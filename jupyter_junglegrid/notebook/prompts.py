"""Asks the notebook's user what a job has asked, and hands the job the answer."""

from __future__ import annotations

import _thread
import contextlib
import getpass
import signal
import threading

from .. import wire
from ..client.api import Api
from ..client.transport import route
from ..errors import JungleGridError

_LOOK_INTERVAL_S = 1.0


class _Prompt:
    def __init__(self, api: Api, job_id: str, number: int) -> None:
        self.was_withdrawn = False
        self.is_over = threading.Event()
        self._api = api
        self._route = route("jobs", job_id, "input")
        self._number = number

    def tell(self, **answer: object) -> bool:
        """Return whether the job was waiting. With no answer, this says that we are still here."""
        body = {"number": self._number, **answer}
        return bool(self._api.request("POST", self._route, body, is_repeatable=True)["was_waiting"])

    def keep_open(self) -> None:
        """End the question here if the job has stopped waiting, as when it was cancelled."""
        while not self.is_over.wait(_LOOK_INTERVAL_S):
            with contextlib.suppress(JungleGridError):
                if not self.tell() and not self.is_over.is_set():
                    self.was_withdrawn = True
                    _thread.interrupt_main()
                    return


def answer_prompt(api: Api, job_id: str, asked: wire.Prompt, *, may_be_old: bool) -> None:
    prompt = _Prompt(api, job_id, asked["number"])
    if may_be_old and not prompt.tell():
        return
    answer: dict[str, object] | None = None
    # The cell's own handler only counts interrupts, and would leave the question open.
    counting = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        threading.Thread(target=prompt.keep_open, name="junglegrid-prompt", daemon=True).start()
        with contextlib.suppress(KeyboardInterrupt):
            try:
                answer = {
                    "text": (getpass.getpass if asked["is_password"] else input)(asked["prompt"])
                }
            except (EOFError, NotImplementedError):
                answer = {"is_at_end": True}
            finally:
                prompt.is_over.set()
    finally:
        signal.signal(signal.SIGINT, counting)
    if answer is None and not prompt.was_withdrawn:
        signal.raise_signal(signal.SIGINT)
    elif answer is not None:
        prompt.tell(**answer)
