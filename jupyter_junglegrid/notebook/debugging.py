"""Has ``%debug`` and ``%pdb`` open the frame where a remote cell failed."""

from __future__ import annotations

import sys
from typing import Any

from ..display.printing import say
from ..errors import JungleGridError
from .cell import JobFailedError


def follow_failures(shell: Any) -> None:
    debug_here = shell.debugger

    def debugger(force: bool = False) -> None:
        failure = getattr(sys, "last_value", None)
        if isinstance(failure, JobFailedError) and (force or shell.call_pdb):
            _debug_there(failure)
        else:
            debug_here(force=force)

    shell.debugger = debugger


def _debug_there(failure: JobFailedError) -> None:
    # With %pdb this runs while a traceback is being shown, where nothing may be raised.
    try:
        if failure.run_there:
            failure.run_there("%debug")
        else:
            say("That job left no frame to look into. Only an exception in a session's cell does.")
    except JungleGridError as error:
        say(error.message)
