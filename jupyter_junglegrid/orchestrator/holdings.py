"""Keeps track of the names that a session has, so that a stale value never replaces a newer one."""

from __future__ import annotations

from typing import Any

from ..model.errors import ConflictError
from ..model.request import MAX_NAMES, JobRequest, Origin
from ..model.session import Session
from ..model.variables import Holding, Variable, Verdict, judge


def describe_variables(request: JobRequest, session: Session | None) -> dict[str, Any]:
    """Return the variables as a runner takes them. Only it knows if the worker is still alive."""
    entries = [
        {
            "name": variable.name,
            "verdict": verdict,
            "blob": variable.blob,
            "is_bundled": bool(variable.bundle),
            "size": variable.size,
            "secret": variable.secret,
            "problem": variable.problem,
            "is_forced": variable.is_forced,
        }
        for variable, verdict in _judge_all(request, session)
    ]
    return {"entries": entries, "worker": session and session.worker_id}


def refuse_if_lost(request: JobRequest, session: Session | None) -> None:
    """Refuse a cell that is bound to fail, before a machine is rented for it."""
    if session is None:
        return
    gone = ("lost",) if session.is_open and not session.loss_reason else ("lost", "assigned")
    if names := [v.name for v, verdict in _judge_all(request, session) if verdict in gone]:
        raise ConflictError(
            f"The session assigned {', '.join(names)}, and has since been lost. "
            f"{session.loss_reason or session.last_loss} Run the cells that set that again, or use "
            f"the notebook's older value with -i {','.join(names)}.",
            code="VARIABLES_LOST",
        )


def warn_of_older(request: JobRequest, sessions: list[Session]) -> list[str]:
    """Warn a job that gets the notebook's value of a name that a session has a newer one of."""
    names = {
        variable.name: None
        for session in sessions
        for variable, verdict in _judge_all(request, session)
        if verdict in ("assigned", "lost")
    }
    if not names:
        return []
    return [
        f"This uses the notebook's {', '.join(names)}, though another session assigned that later. "
        f"To use that session's, first fetch it there with -o {','.join(names)}."
    ]


def note_job(
    session: Session, request: JobRequest, received: list[str], assigned: list[str]
) -> None:
    origin, arrived = request.origin or Origin(), set(received)
    for variable in request.variables or ():
        if variable.name in arrived:
            digest = variable.digest or variable.secret
            session.variables[variable.name] = Holding(origin.kernel, origin.tick, digest)
        elif judge(variable, session.variables.get(variable.name), origin.kernel) == "send":
            session.variables.pop(variable.name, None)
    for name in assigned:
        if name in session.variables or len(session.variables) < MAX_NAMES:
            session.variables[name] = Holding(origin.kernel, origin.tick)


def note_new_worker(session: Session) -> None:
    session.variables = {
        name: Holding(holding.kernel, holding.at, is_lost=True)
        for name, holding in session.variables.items()
        if holding.digest is None
    }


def _judge_all(request: JobRequest, session: Session | None) -> list[tuple[Variable, Verdict]]:
    holdings = session.variables if session else {}
    kernel = request.origin.kernel if request.origin else None
    return [(v, judge(v, holdings.get(v.name), kernel)) for v in request.variables or ()]
