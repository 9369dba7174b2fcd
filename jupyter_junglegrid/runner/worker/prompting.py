"""Passes ``input()`` and ``getpass()`` on to the notebook, which also serves the debuggers."""

from __future__ import annotations

import builtins
import getpass

from .channel import Channel

_NOBODY = "This job has nobody to answer it: only a cell that a notebook waits for can ask."
_ADVICE = {
    False: "Ask in an ordinary cell, and pass the answer on as a variable or with --env.",
    True: "Set an environment variable in an ordinary cell, and pass it on with --secret NAME.",
}


class StdinNotImplementedError(NotImplementedError):
    """Named as in ipykernel, which raises it when a front end cannot ask for input."""


class Prompting:
    """Asks on behalf of one cell at a time."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self.begin_cell(is_allowed=False, secrets=[])

        def read_line(prompt: object = "") -> str:
            return self._ask(str(prompt), is_password=False)

        def read_password(prompt: object = "Password: ", stream: object = None, **_: object) -> str:
            return self._ask(str(prompt), is_password=True)

        builtins.input, getpass.getpass = read_line, read_password

    def begin_cell(self, *, is_allowed: bool, secrets: list[str]) -> None:
        """Passwords are added to ``secrets``."""
        self._is_allowed, self._secrets = is_allowed, secrets
        self.was_answered = False

    def _ask(self, text: str, *, is_password: bool) -> str:
        answer = self._channel.ask(text, is_password=is_password) if self._is_allowed else None
        if answer is None or "refusal" in answer:
            cause = answer["refusal"] if answer else _NOBODY
            raise StdinNotImplementedError(f"{cause} {_ADVICE[is_password]}")
        if "text" not in answer:
            raise EOFError
        self.was_answered = True
        if answer.get("is_secret"):
            self._secrets.append(answer["text"])
        return answer["text"]
