"""Which sessions exist, whose they are, and when their variables are gone."""

from __future__ import annotations

import contextlib
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from ...errors import NotFoundError
from ...model.lifecycles import SESSION_TRANSITIONS, SessionState, SessionStep, advance
from ...model.machine import Machine
from ...model.records import Ended
from ...model.request import JobRequest
from ...model.security.caller import Caller
from ...model.security.tokens import new_id
from ...model.session import Session
from ...providers.loading import Providers
from ...text.units import format_duration
from . import session_variables
from .store import Store

_MAX_KEPT_PATTERNS = 100


class Sessions:
    """Holds them all, and counts which kernels are there to keep their default ones."""

    def __init__(self, store: Store, providers: Providers, wake: Callable[[], None]) -> None:
        store.on_undo.append(self._undo)
        self._providers = providers
        self._store = store
        self._wake = wake
        self._all = {session.id: session for session in store.sessions()}
        self._holds: Counter[str] = Counter()
        self._last_seen: dict[str, float] = {}

    @property
    def open(self) -> list[Session]:
        return [session for session in self._all.values() if session.is_open]

    @property
    def has_clients(self) -> bool:
        return bool(self._holds)

    @property
    def all(self) -> list[Session]:
        return list(self._all.values())

    def get(self, session_id: str | None) -> Session | None:
        return self._all.get(session_id or "")

    def of_client(self, client_id: str) -> list[Session]:
        return [session for session in self._all.values() if session.client_id == client_id]

    def homes_of(self, request: JobRequest, caller: Caller) -> set[str]:
        """Name the machines on which the request's session has variables."""
        return {session.machine_name for session in self._of(request, caller) if session.is_open}

    def home_of(self, request: JobRequest, caller: Caller) -> str | None:
        """Name the one machine that a named session is bound to, if it is open."""
        return next(iter(self.homes_of(request, caller)), None) if request.session else None

    def find(self, request: JobRequest, caller: Caller, machine_name: str) -> Session | None:
        return next((s for s in self._of(request, caller) if s.machine_name == machine_name), None)

    def open_for(
        self, request: JobRequest, caller: Caller, machine: Machine, image: str | None
    ) -> Session | None:
        """Return the session that a job runs in, or None for a clean process."""
        if not request.has_session:
            return None
        if request.client_id:
            self._last_seen[request.client_id] = time.monotonic()
        renter = machine.provider if machine.rental else None
        session = self.find_resumable(request, caller, machine.name, renter)
        if session and session.is_open and session.save_key and not request.files:
            return session
        session = session or _new_session(request, caller)
        if not (session.is_open and session.machine_name):
            # Installing runs code, so a borrowed machine has no say in what another installs.
            if (
                self._providers.facts(session.provider).shares_gpus
                and session.machine_name != machine.name
            ):
                session.pins = []
            _advance(session, SessionStep.OPEN)
            session.image, session.gpu_count = image, request.gpu_count
            session.machine_name, session.provider = machine.name, machine.provider
        # A named session's files follow it anywhere, and a notebook's to the next rented machine.
        place = "" if session.name else renter or machine.name
        session.save_key = f"{session.workspace}\n{place}"
        named = request.files or {}
        older = [(p, digest) for p, digest in session.files.items() if p not in named]
        session.files = dict(older[-_MAX_KEPT_PATTERNS:]) | named
        self._all[session.id] = session
        self._store.save_session(session)
        return session

    def find_resumable(
        self, request: JobRequest, caller: Caller, machine_name: str, renter: str | None
    ) -> Session | None:
        """Return the session that a job on that machine would go on with, if any."""
        # Reuse a closed session's record, so that we can report that its variables were lost.
        heirs = (
            s
            for s in self._of(request, caller)
            if not s.is_open and (s.name or s.provider == renter)
        )
        return self.find(request, caller, machine_name) or next(heirs, None)

    def _of(self, request: JobRequest, caller: Caller) -> list[Session]:
        wanted = (request.session, None if request.session else request.client_id, caller.key_id)
        return [s for s in self._all.values() if (s.name, s.client_id, s.key_id) == wanted]

    def note_start(self, session: Session, worker_id: str) -> str | None:
        """Note which worker a job started in; for a new one, return what to tell the user."""
        if worker_id == session.worker_id:
            return None
        had_variables, cause = session.worker_id is not None, session.loss_reason
        _advance(session, SessionStep.START_WORKER)
        session.worker_id, session.loss_reason, session.last_loss = worker_id, "", cause
        session_variables.note_new_worker(session)
        self._store.save_session(session)
        if not had_variables:
            return None
        if session.saved_at and session.list_saved():
            ago = format_duration(max(0, time.time() - session.saved_at))
            later = " What cells did after that is lost." * session.has_run_since_save
            return f"This session goes on from what was saved {ago} ago.{later} {cause}".strip()
        return (
            "This cell runs in a new session: the last one's variables are gone. "
            f"{cause or 'Its process ended between cells.'} Run the cells that set them again."
        )

    def note_job(self, session: Session, request: JobRequest, end: Ended) -> None:
        for name in session.variables.keys() & end.restored:
            session.variables[name].is_away = False
        session_variables.note_job(session, request, end.received, end.assigned, end.returned or ())
        self._store.save_session(session)

    def note_work(self, session: Session, changed: Iterable[str] = ()) -> None:
        """Note that what was saved may no longer be the newest."""
        holdings = (session.variables.get(name) for name in changed)
        stale = [h.saved for h in holdings if h and h.saved and not h.saved.is_stale]
        for saved in stale:
            saved.is_stale = True
        if session.saved_at and (stale or not session.has_run_since_save):
            session.has_run_since_save = True
            self._store.save_session(session)

    def note_command(self, session: Session) -> None:
        if session.saved_at and not session.has_newer_files:
            session.has_newer_files = True
            self._store.save_session(session)

    def note_loss(self, session: Session, cause: str) -> None:
        _advance(session, SessionStep.LOSE_WORKER)
        session.loss_reason = cause
        self._store.save_session(session)

    def note_pins(self, session_id: str | None, pins: list[str]) -> None:
        if (session := self.get(session_id)) and session.pins != pins:
            session.pins = pins
            self._store.save_session(session)

    def note_frameworks(self, session: Session, frameworks: list[str]) -> None:
        if new := [name for name in frameworks if name not in session.frameworks]:
            session.frameworks = [*session.frameworks, *new]
            self._store.save_session(session)

    def note_ports(self, session: Session, ports: list[tuple[int, int]]) -> None:
        if session.ports != ports and session.id in self._all:
            session.ports = ports
            self._store.save_session(session)

    def close(self, session: Session, cause: str) -> None:
        """Let the worker go, but remember the session in case its client comes back."""
        _advance(session, SessionStep.CLOSE)
        if session.worker_id or session.pins or session.saved_at or session.saving_on:
            self.note_loss(session, session.loss_reason or cause)
        else:
            self.delete(session.id)

    def close_all_on(self, machine: Machine, cause: str) -> None:
        for session in self.open:
            if session.machine_name == machine.name:
                self.close(session, cause)

    def note_release(self, machine: Machine) -> None:
        """Let go of the sessions that it kept alive, and tell them how saving went."""
        for session in self.all:
            if session.saving_on == machine.id:
                session.saving_on, session.loss_reason = None, machine.release_reason
                self._store.save_session(session)

    def prune(self, cutoff: float) -> None:
        """Delete the default sessions of kernels that went before then, which would pin files."""
        for session in self.all:
            if session.is_open or session.name or self.is_present(session.client_id):
                continue
            if session.closed_at is None:  # Version 0.1 did not note it.
                session.closed_at = time.time()
                self._store.save_session(session)
            elif session.closed_at < cutoff:
                self.delete(session.id)

    def _undo(self, record: object, is_stored: bool) -> None:
        if isinstance(record, Session) and not is_stored:
            self._all.pop(record.id, None)

    def delete(self, session_id: str) -> None:
        if self._all.pop(session_id, None) is None:
            raise NotFoundError(f"There is no session {session_id!r}.")
        self._store.delete_session(session_id)
        self._wake()

    @contextlib.contextmanager
    def hold(self, client_id: str) -> Iterator[None]:
        """Count a client as alive, which keeps its default sessions."""
        self._holds[client_id] += 1
        try:
            yield
        finally:
            self._holds -= Counter([client_id])
            self._last_seen[client_id] = time.monotonic()
            self._wake()

    def is_present(self, client_id: str | None) -> bool:
        return client_id in self._holds

    def abandoned_since(self, session: Session) -> float | None:
        """Return when a default session's client was last seen, if it is not here now."""
        if session.client_id is None or session.client_id in self._holds:
            return None
        return self._last_seen.setdefault(session.client_id, time.monotonic())


def _advance(session: Session, step: SessionStep) -> None:
    session.is_open = advance(SESSION_TRANSITIONS, session.state, step) is not SessionState.CLOSED
    session.closed_at = None if session.is_open else session.closed_at or time.time()


def _new_session(request: JobRequest, caller: Caller) -> Session:
    notebook = request.origin.notebook if request.origin else None
    # A default session's files go by its notebook, so that they outlast a kernel restart.
    owner = (
        f"session {request.session}"
        if request.session
        else f"notebook {notebook or request.client_id}"
    )
    return Session(
        id=new_id("ses"),
        name=request.session,
        client_id=None if request.session else request.client_id,
        key_id=caller.key_id,
        machine_name="",
        workspace=f"{caller.key_id or 'owner'} {owner}",
    )
