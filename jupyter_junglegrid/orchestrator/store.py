"""The SQLite store. Rows are JSON documents, with columns only for what is searched."""

from __future__ import annotations

import contextlib
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

import msgspec

from ..model.diagnostics import Diagnostics
from ..model.errors import JungleGridError
from ..model.job import Artifact, Job
from ..model.lifecycles import MachineState
from ..model.machine import Machine, Session
from ..model.request import JobRequest

# Entry N takes the schema from version N to N + 1. Add to the list; never edit a released entry.
MIGRATIONS = [
    """
    CREATE TABLE jobs (
        number INTEGER PRIMARY KEY AUTOINCREMENT,
        id TEXT NOT NULL UNIQUE,
        idempotency_key TEXT UNIQUE,
        status TEXT NOT NULL,
        document BLOB NOT NULL
    );
    CREATE INDEX jobs_by_status ON jobs (status, number);
    CREATE TABLE requests (job_id TEXT PRIMARY KEY, document BLOB NOT NULL);
    CREATE TABLE artifacts (
        job_id TEXT NOT NULL,
        number INTEGER NOT NULL,
        document BLOB NOT NULL,
        PRIMARY KEY (job_id, number)
    );
    CREATE TABLE machines (
        id TEXT PRIMARY KEY,
        state TEXT NOT NULL,
        token_sha256 TEXT UNIQUE,
        document BLOB NOT NULL
    );
    CREATE TABLE sessions (id TEXT PRIMARY KEY, document BLOB NOT NULL);
    CREATE TABLE diagnostics (id TEXT PRIMARY KEY, document BLOB NOT NULL);
    """,
]

T = TypeVar("T")
_encode = msgspec.json.encode


class Store:
    def __init__(self, path: Path) -> None:
        """Open and migrate the store. The caller holds the home's lock."""
        path.touch(mode=0o600)
        self._db = sqlite3.connect(path, isolation_level=None)
        try:
            self._db.execute("PRAGMA journal_mode = WAL")
            # Survives the death of any process; syncing each commit would slow every cell.
            self._db.execute("PRAGMA synchronous = NORMAL")
            self._migrate(path)
        except sqlite3.DatabaseError as error:
            self._db.close()
            raise JungleGridError(
                f"Cannot read {path}: {error}. Restore it, or move it away to start afresh."
            ) from None

    def close(self) -> None:
        self._db.close()

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        """Make the writes within take effect together. Never await inside."""
        if self._db.in_transaction:
            yield
            return
        with self._db:
            self._db.execute("BEGIN")
            yield

    def flush_to_disk(self) -> None:
        """Make what was committed survive a loss of power too, as money depends on it."""
        self._db.execute("PRAGMA wal_checkpoint(FULL)")

    def add_job(self, job: Job, request: JobRequest, idempotency_key: str | None) -> None:
        with self.transaction():
            self._db.execute(
                "INSERT INTO jobs (id, idempotency_key, status, document) VALUES (?, ?, ?, ?)",
                (job.id, idempotency_key, job.status, _encode(job)),
            )
            self._db.execute("INSERT INTO requests VALUES (?, ?)", (job.id, _encode(request)))

    def save_job(self, job: Job) -> None:
        self._db.execute(
            "UPDATE jobs SET status = ?, document = ? WHERE id = ?",
            (job.status, _encode(job), job.id),
        )

    def job(self, job_id: str) -> Job | None:
        return self._one(Job, "SELECT document FROM jobs WHERE id = ?", job_id)

    def job_with_key(self, idempotency_key: str) -> Job | None:
        query = "SELECT document FROM jobs WHERE idempotency_key = ?"
        return self._one(Job, query, idempotency_key)

    def jobs_with_prefix(self, prefix: str, limit: int) -> list[Job]:
        query = "SELECT document FROM jobs WHERE id >= ? AND id < ? LIMIT ?"
        return self._all(Job, query, prefix, prefix + "~", limit)

    def unfinished_jobs(self) -> list[Job]:
        query = "SELECT document FROM jobs WHERE status IN (?, ?, ?) ORDER BY number"
        return self._all(Job, query, "queued", "assigned", "running")

    def newest_jobs(
        self, limit: int, *, before: int | None = None, status: str | None = None
    ) -> list[tuple[int, Job]]:
        """Return jobs with their numbers, by which the next page is asked for."""
        query = "SELECT number, document FROM jobs WHERE number < :before"
        query += " AND status = :status" if status else ""
        values = {"before": 1 << 62 if before is None else before, "status": status, "limit": limit}
        rows = self._db.execute(query + " ORDER BY number DESC LIMIT :limit", values)
        return [(number, msgspec.json.decode(document, type=Job)) for number, document in rows]

    def request(self, job_id: str) -> JobRequest:
        return self._all(JobRequest, "SELECT document FROM requests WHERE job_id = ?", job_id)[0]

    def save_artifact(self, job_id: str, artifact: Artifact) -> None:
        values = (job_id, artifact.number, _encode(artifact))
        self._db.execute("REPLACE INTO artifacts VALUES (?, ?, ?)", values)

    def artifacts(self, job_id: str) -> list[Artifact]:
        query = "SELECT document FROM artifacts WHERE job_id = ? ORDER BY number"
        return self._all(Artifact, query, job_id)

    def artifact(self, job_id: str, number: int) -> Artifact | None:
        query = "SELECT document FROM artifacts WHERE job_id = ? AND number = ?"
        return self._one(Artifact, query, job_id, number)

    def save_machine(self, machine: Machine) -> None:
        values = (machine.id, machine.state, machine.token_sha256, _encode(machine))
        self._db.execute("REPLACE INTO machines VALUES (?, ?, ?, ?)", values)

    def unreleased_machines(self) -> list[Machine]:
        query = "SELECT document FROM machines WHERE state != ?"
        machines = self._all(Machine, query, MachineState.RELEASED)
        return sorted(machines, key=lambda machine: machine.created_at)

    def machine(self, machine_id: str) -> Machine | None:
        return self._one(Machine, "SELECT document FROM machines WHERE id = ?", machine_id)

    def machine_with_token(self, token_sha256: str) -> Machine | None:
        query = "SELECT document FROM machines WHERE token_sha256 = ?"
        return self._one(Machine, query, token_sha256)

    def save_session(self, session: Session) -> None:
        self._db.execute("REPLACE INTO sessions VALUES (?, ?)", (session.id, _encode(session)))

    def delete_session(self, session_id: str) -> None:
        self._db.execute("DELETE FROM sessions WHERE id = ?", (session_id,))

    def sessions(self) -> list[Session]:
        return self._all(Session, "SELECT document FROM sessions")

    def save_diagnostics(self, diagnostics_id: str, diagnostics: Diagnostics) -> None:
        values = (diagnostics_id, _encode(diagnostics))
        self._db.execute("INSERT OR IGNORE INTO diagnostics VALUES (?, ?)", values)

    def diagnostics(self, diagnostics_id: str) -> Diagnostics | None:
        query = "SELECT document FROM diagnostics WHERE id = ?"
        return self._one(Diagnostics, query, diagnostics_id)

    def _migrate(self, path: Path) -> None:
        (version,) = self._db.execute("PRAGMA user_version").fetchone()
        if version > len(MIGRATIONS):
            self._db.close()
            raise JungleGridError(
                f"{path} was written by a newer jupyter_junglegrid. Upgrade this one to open it."
            )
        for number, script in enumerate(MIGRATIONS[version:], start=version + 1):
            self._db.executescript(f"BEGIN; {script} PRAGMA user_version = {number}; COMMIT;")

    def _all(self, shape: type[T], query: str, *values: object) -> list[T]:
        return [msgspec.json.decode(row[0], type=shape) for row in self._db.execute(query, values)]

    def _one(self, shape: type[T], query: str, *values: object) -> T | None:
        return next(iter(self._all(shape, query, *values)), None)
