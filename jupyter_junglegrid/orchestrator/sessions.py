"""Which sessions exist, whose they are, and when their variables are gone."""

from __future__ import annotations

import contextlib
import time
from collections import Counter
from collections.abc import Callable, Iterator

from ..model.errors import NotFoundError
from ..model.machine import Session
from ..model.request import JobRequest
from ..model.tokens import new_id
from .store import Store


class Sessions:
    def __init__(self, store: Store, wake: Callable[[], None]) -> None:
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

    def get(self, session_id: str | None) -> Session | None:
        return self._all.get(session_id or "")

    def named(self, name: str | None) -> Session | None:
        return next((s for s in self._all.values() if name and s.name == name), None)

    def of_client(self, client_id: str | None) -> list[Session]:
        return [s for s in self._all.values() if client_id and s.client_id == client_id]

    def open_for(self, request: JobRequest, machine_name: str) -> Session | None:
        """Return the session that a job runs in, or None for a clean process."""
        if request.session:
            session = self.named(request.session) or Session(
                id=new_id("ses"),
                name=request.session,
                machine_name=machine_name,
                workspace=f"session {request.session}",
            )
        elif request.client_id:
            self._last_seen[request.client_id] = time.monotonic()
            own = {session.machine_name: session for session in self.of_client(request.client_id)}
            notebook = request.origin.notebook if request.origin else None
            session = own.get(machine_name) or Session(
                id=new_id("ses"),
                client_id=request.client_id,
                machine_name=machine_name,
                # By notebook, so that files outlast a kernel restart as local ones do.
                workspace=f"notebook {notebook or request.client_id}",
            )
        else:
            return None
        if session.id not in self._all or not session.is_open:
            session.is_open = True
            self._all[session.id] = session
            self._store.save_session(session)
        return session

    def note_start(self, session: Session, worker_id: str) -> str | None:
        """Note which worker a job started in; for a new one, return what to tell the user."""
        if worker_id == session.worker_id:
            return None
        had_variables, cause = session.worker_id is not None, session.loss_reason
        session.worker_id, session.loss_reason = worker_id, ""
        self._store.save_session(session)
        if not had_variables:
            return None
        return (
            "This cell runs in a new session: the last one's variables are gone. "
            f"{cause or 'Its runner was restarted.'} Run the cells that set them again."
        )

    def note_loss(self, session: Session, cause: str) -> None:
        session.loss_reason = cause
        self._store.save_session(session)

    def close(self, session: Session, cause: str) -> None:
        """Let the worker go, but remember the session in case its client comes back."""
        session.is_open = False
        if session.worker_id:
            self.note_loss(session, session.loss_reason or cause)
        else:
            self.delete(session.id)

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

    def abandoned_since(self, session: Session) -> float | None:
        """Return when a default session's client was last seen, if it is not here now."""
        if session.client_id is None or session.client_id in self._holds:
            return None
        return self._last_seen.setdefault(session.client_id, time.monotonic())
