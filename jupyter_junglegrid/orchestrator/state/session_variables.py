"""Keeps track of the names that a session has, so that a stale value never replaces a newer one."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from msgspec import structs

from ...errors import ConflictError
from ...model.job import Job
from ...model.lifecycles import SessionState
from ...model.request import MAX_NAMES, JobRequest, Origin
from ...model.session import Session
from ...model.variables import SessionVariable, Variable, Verdict, judge
from ...runner.protocol import messages

_MAX_WARNINGS = 10


def describe_variables(
    request: JobRequest, session: Session | None, size_of: Callable[[str], int]
) -> messages.Variables:
    """Return the variables as a runner takes them. Only it knows if the worker is still alive."""
    entries: list[messages.Variable] = [
        {
            "name": variable.name,
            "verdict": verdict,
            "blob": variable.blob,
            "is_bundled": bool(variable.bundle),
            "size": variable.size,
            "secret": variable.secret,
            "problem": variable.problem,
            "is_forced": variable.is_forced,
            "labels": variable.labels,
            "labels_size": size_of(variable.labels) if variable.labels else 0,
            "is_behind": variable.is_behind,
            "is_deleted": variable.is_deleted,
            "refit": variable.refit,
        }
        for variable, verdict in _judge_all(request, session)
    ]
    return {"entries": entries, "worker": session.worker_id if session else None}


def refuse_if_lost(request: JobRequest, session: Session | None) -> None:
    """Refuse a cell that is bound to fail, before a machine is rented for it."""
    if session is None or session.saving_on:
        return
    gone = ("lost",) if session.is_open and not session.loss_reason else ("lost", "assigned")
    names = [v.name for v, verdict in _judge_all(request, session) if verdict in gone]
    if names := [name for name in names if not session.variables[name].saved]:
        raise ConflictError(
            f"The session assigned {', '.join(names)}, and has since been lost. "
            f"{explain_loss(session, names)} Run the cells that set that again, or use "
            f"the notebook's older value with -i {','.join(names)}.",
            code="VARIABLES_LOST",
        )


def explain_loss(session: Session, names: Sequence[str]) -> str:
    return f"{explain_unsaved(session, names)} {session.loss_reason or session.last_loss}".strip()


def explain_unsaved(session: Session, names: Sequence[str]) -> str:
    holdings = ((name, session.variables.get(name)) for name in names)
    unsaved = [f"{n} was not saved: {h.unsaved}." for n, h in holdings if h and h.unsaved]
    return " ".join(unsaved[:_MAX_WARNINGS])


def warn_of_unsaved(session: Session, request: JobRequest) -> str:
    """Name what a cell can read and the last save lacks, unless the cell brings that along."""
    holdings = session.variables
    gaps = {name for name, h in holdings.items() if h.unsaved and (h.is_lost or h.is_away)}
    if not gaps:
        return ""
    reached = list(dict.fromkeys(re.findall(r"\w+", request.code or "")))
    reached += request.auto.reads if request.auto else ()
    seen = set(reached)
    for name in reached:
        if name in holdings and (saved := holdings[name].saved):
            reached += (need for need in saved.needs if need not in seen)
            seen.update(saved.needs)
    sent = {v.name for v, verdict in _judge_all(request, session) if verdict == "send"}
    names = sorted(gaps & seen - sent)
    older = ", ".join(name for name in names if holdings[name].saved)
    warning = f" This cell gets the {older} of an earlier save, which is older than the rest."
    return explain_unsaved(session, names) + warning * bool(older)


def refuse_stale_rerun(job: Job, request: JobRequest, session: Session | None) -> None:
    """A request holds the notebook's values, which are older than those that a session gave."""
    is_live = session is not None and session.state is SessionState.LIVE
    if not job.worker_id or (session and is_live and session.worker_id == job.worker_id):
        return
    offered = (v.name for v in request.variables or () if not (v.is_module or v.is_deleted))
    if job.session_id and (names := [name for name in offered if name not in job.received]):
        raise ConflictError(
            f"{job.id} took {', '.join(names[:_MAX_WARNINGS])} from its session, which has ended "
            "since. Run its cell again, after the cells that set that.",
            code="VARIABLES_LOST",
        )


def warn_of_conflicts(
    request: JobRequest, session: Session | None, others: list[Session]
) -> list[str]:
    """Warn wherever a job may not get the value that its author has in mind."""
    origin, warnings = request.origin or Origin(), []
    for variable, verdict in _judge_all(request, session):
        name = variable.name
        holding = session.variables.get(name) if session else None
        if variable.is_forced or variable.is_behind or variable.is_deleted:
            continue
        if verdict == "send" and any(_is_newer(s, variable, origin.kernel) for s in others):
            warnings.append(
                f"This uses the notebook's {name}, though another session assigned that later. "
                f"To use that session's, first fetch it there with -o {name}."
            )
        if holding is None:
            continue
        has_changed = holding.offered not in (None, variable.digest, variable.same_as)
        # It came back from another session, later than this one assigned its own.
        is_anothers = holding.kernel == origin.kernel and variable.fetched_at > holding.at
        if verdict == "assigned" and (has_changed or is_anothers):
            warnings.append(
                f"The notebook's {name} has changed, but this session assigned its own, which it "
                f"keeps. To replace that, add -i {name}."
            )
        is_unassigned = holding.kernel == origin.kernel and variable.set_at <= holding.at
        is_blind = request.auto is None  # Or else the notebook has had what the session did.
        if (
            is_blind
            and verdict == "send"
            and holding.digest
            and not holding.is_lost
            and variable.is_object
            and is_unassigned
        ):
            warnings.append(
                f"{name} has changed in the notebook, so it replaces the session's, along with "
                "whatever the session did to that."
            )
        holding.offered = variable.digest
    return warnings[:_MAX_WARNINGS]


def note_job(
    session: Session,
    request: JobRequest,
    received: list[str],
    assigned: list[str],
    returned: Sequence[str] = (),
) -> None:
    origin, arrived, session_variables = (
        request.origin or Origin(),
        set(received),
        session.variables,
    )
    offers = {variable.name: variable.digest for variable in request.variables or ()}
    for variable, verdict in _judge_all(request, session):
        if variable.name in arrived:
            digest = variable.digest or variable.secret
            session_variables[variable.name] = SessionVariable(
                origin.kernel, origin.tick, digest, offered=digest
            )
        elif verdict == "send":
            session_variables.pop(variable.name, None)
    for name in assigned:
        if name in session_variables or len(session_variables) < MAX_NAMES:
            offered = offers.get(name) or (
                session_variables[name].offered if name in session_variables else None
            )
            session_variables[name] = SessionVariable(origin.kernel, origin.tick, offered=offered)
    for name in (*(request.outputs or ()), *(request.output_mates or ()), *returned):
        if holding := session_variables.get(name):
            if request.auto and holding.digest:
                holding.digest = ""
            holding.kernel, holding.fetched_at, holding.offered = origin.kernel, origin.tick, None
            holding.at, holding.saved = origin.tick, None


def note_new_worker(session: Session) -> None:
    session.variables = {
        name: structs.replace(holding, is_lost=not holding.saved, is_away=bool(holding.saved))
        for name, holding in session.variables.items()
        if holding.digest is None or holding.saved or holding.unsaved
    }


def _is_newer(session: Session, variable: Variable, kernel: str | None) -> bool:
    holding = session.variables.get(variable.name)
    is_ours = holding and holding.kernel == kernel and not holding.is_lost
    is_later = holding and holding.at > variable.fetched_at
    return bool(is_ours and is_later) and judge(variable, holding, kernel) == "assigned"


def _judge_all(request: JobRequest, session: Session | None) -> list[tuple[Variable, Verdict]]:
    session_variables = session.variables if session else {}
    kernel = request.origin.kernel if request.origin else None
    return [(v, judge(v, session_variables.get(v.name), kernel)) for v in request.variables or ()]
