"""The SQLite store. Rows are JSON documents, with columns only for what is searched."""

from __future__ import annotations

import contextlib
import logging
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import msgspec

from ...errors import JungleGridError
from ...model.diagnostics import Diagnostics
from ...model.job import Artifact, Job
from ...model.lifecycles import MachineState
from ...model.machine import Machine
from ...model.request import JobRequest
from ...model.security.callbacks import Delivery
from ...model.security.keys import ApiKey
from ...model.session import Session
from ...model.sweep import Sweep, SweepRequest
from ...model.uploads import Upload
from .damage import DamagedStoreError, is_damage, set_aside
from .schema import MIGRATIONS

T = TypeVar("T")
_encode = msgspec.json.encode
log = logging.getLogger(__name__)
Record = Job | Sweep | Machine | Session
_TABLES = {Job: "jobs", Sweep: "sweeps", Machine: "machines", Session: "sessions"}
_IS_LISTED = " AND json_extract(CAST(document AS TEXT), '$.is_fetch') IS NULL"


class Store:
    """Keeps records in memory in step with their rows, even when a write fails.

    A job or a sweep is then set back to its row, and the error is raised so that the step is taken
    again. A machine is never set back: what was ordered stays ordered, and its release cannot wait
    for a disk. It is written later instead.
    """

    def __init__(self, path: Path) -> None:
        """Open and migrate the store. The caller holds the home's lock."""
        # Called with each record once it is committed.
        self.on_change: list[Callable[[object], None]] = []
        # Called with each record whose write was undone, and whether the store has it at all.
        self.on_undo: list[Callable[[Record, bool], None]] = []
        self._written: dict[int, Record] = {}
        # Machines and sessions of which memory knows more than the disk, for lack of room.
        self._unsaved: dict[str, Machine | Session] = {}
        # A request never changes, and a warm cell's is asked for at each of its steps.
        self._newest_request: dict[str, JobRequest] = {}
        path.touch(mode=0o600)
        self._db = sqlite3.connect(path, isolation_level=None)
        try:
            self._db.execute("PRAGMA journal_mode = WAL")
            # Survives the death of any process; syncing each commit would slow every cell.
            self._db.execute("PRAGMA synchronous = NORMAL")
            self._migrate(path)
            self._check()
        except (sqlite3.DatabaseError, DamagedStoreError) as error:
            self._db.close()
            if is_damage(error) or isinstance(error, DamagedStoreError):
                raise DamagedStoreError(str(error)) from None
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
        try:
            with self._db:
                self._db.execute("BEGIN")
                yield
        except BaseException:
            for record in self._take_written():
                self._undo(record)
            raise
        for record in self._take_written():
            self._unsaved.pop(record.id, None)
            for listener in self.on_change:
                listener(record)

    def save_unsaved(self) -> bool:
        """Write what could not be written before, and tell whether all is on disk now."""
        for record in list(self._unsaved.values()):
            self._save_now_or_later(record)
        return not self._unsaved

    def flush_to_disk(self) -> None:
        """Make what was committed survive a loss of power too, as money depends on it."""
        self._db.execute("PRAGMA wal_checkpoint(FULL)")

    def add_job(self, job: Job, request: JobRequest, idempotency_key: str | None) -> None:
        with self.transaction():
            self._written[id(job)] = job
            self._db.execute(
                "INSERT INTO jobs VALUES (NULL, ?, ?, ?, ?, ?, ?)",
                (job.id, idempotency_key, job.key_id, job.status, job.phase.value, _encode(job)),
            )
            self._db.execute("INSERT INTO requests VALUES (?, ?)", (job.id, _encode(request)))
        self._newest_request = {job.id: request}

    def save_job(self, job: Job) -> None:
        query = "UPDATE jobs SET status = ?, phase = ?, document = ? WHERE id = ?"
        self._write(job, query, job.status, job.phase.value, _encode(job), job.id)

    def changing(self, record: Record) -> None:
        """Have a record set back if this transaction is undone, even before it is saved."""
        self._written[id(record)] = record

    def job(self, job_id: str) -> Job | None:
        return self._one(Job, "SELECT document FROM jobs WHERE id = ?", job_id)

    def job_with_key(self, idempotency_key: str) -> Job | None:
        query = "SELECT document FROM jobs WHERE idempotency_key = ?"
        return self._one(Job, query, idempotency_key)

    def jobs_with_prefix(self, prefix: str, limit: int, key_id: str | None = None) -> list[Job]:
        query = (
            "SELECT document FROM jobs"
            " WHERE id >= ? AND id < ? AND (? IS NULL OR key_id = ?) LIMIT ?"
        )
        return self._all(Job, query, prefix, prefix + "~", key_id, key_id, limit)

    def unfinished_jobs(self) -> list[Job]:
        query = "SELECT document FROM jobs WHERE status IN (?, ?, ?) ORDER BY number"
        return self._all(Job, query, "queued", "assigned", "running")

    def newest_jobs(
        self,
        limit: int,
        *,
        before: int | None = None,
        status: str | None = None,
        phase: str | None = None,
        key_id: str | None = None,
    ) -> list[tuple[int, Job]]:
        """Return jobs with their numbers, by which the next page is asked for."""
        return self._newest(
            Job, "jobs", limit, before, _IS_LISTED, status=status, phase=phase, key_id=key_id
        )

    def search_jobs(
        self, text: str, statuses: Sequence[str], limit: int, before: int | None
    ) -> list[tuple[int, Job]]:
        """Page through jobs that are no trials and hold ``text`` in a name, the id or a path."""
        rows = self._db.execute(
            "SELECT number, document FROM (SELECT *, CAST(document AS TEXT) AS job FROM jobs)"
            " WHERE number < ? AND instr(?, status) AND json_extract(job, '$.sweep_id') IS NULL"
            " AND json_extract(job, '$.is_fetch') IS NULL"
            " AND instr(lower(id || ' ' || json_extract(job, '$.name') || ' '"
            " || json_extract(job, '$.machine_name') || ' '"
            " || ifnull(json_extract(job, '$.notebook'), '')), lower(?))"
            " ORDER BY number DESC LIMIT ?",
            (1 << 62 if before is None else before, " ".join(statuses), text, limit),
        )
        return [(number, msgspec.json.decode(document, type=Job)) for number, document in rows]

    def oldest_jobs(self, limit: int, after: int) -> list[tuple[int, Job]]:
        query = "SELECT number, document FROM jobs WHERE number > ? ORDER BY number LIMIT ?"
        rows = self._db.execute(query, (after, limit))
        return [(number, msgspec.json.decode(document, type=Job)) for number, document in rows]

    def last_submitted_before(self, moment: float) -> float | None:
        row = self._db.execute(
            "SELECT json_extract(CAST(document AS TEXT), '$.created_at') AS created_at FROM jobs"
            " WHERE created_at < ? ORDER BY number DESC LIMIT 1",
            (moment,),
        ).fetchone()
        return float(row[0]) if row else None

    def delete_job(self, job: Job) -> None:
        """Delete a job, and with an ended sweep's trial that sweep."""
        with self.transaction():
            self._db.execute("DELETE FROM jobs WHERE id = ?", (job.id,))
            for table in ("requests", "artifacts", "deliveries"):
                self._db.execute(f"DELETE FROM {table} WHERE job_id = ?", (job.id,))  # noqa: S608
            query = "DELETE FROM sweeps WHERE id = ? AND has_ended"
            if self._db.execute(query, (job.sweep_id,)).rowcount:
                self._db.execute("DELETE FROM requests WHERE job_id = ?", (job.sweep_id,))

    def request(self, job_id: str) -> JobRequest:
        query = "SELECT document FROM requests WHERE job_id = ?"
        return self._newest_request.get(job_id) or self._all(JobRequest, query, job_id)[0]

    def save_artifact(self, job_id: str, artifact: Artifact) -> None:
        values = (job_id, artifact.number, _encode(artifact))
        self._db.execute("REPLACE INTO artifacts VALUES (?, ?, ?)", values)

    def delete_artifact(self, job_id: str, number: int) -> None:
        self._db.execute("DELETE FROM artifacts WHERE job_id = ? AND number = ?", (job_id, number))

    def artifacts(self, job_id: str) -> list[Artifact]:
        query = "SELECT document FROM artifacts WHERE job_id = ? ORDER BY number"
        return self._all(Artifact, query, job_id)

    def artifact(self, job_id: str, number: int) -> Artifact | None:
        query = "SELECT document FROM artifacts WHERE job_id = ? AND number = ?"
        return self._one(Artifact, query, job_id, number)

    def add_sweep(self, sweep: Sweep, request: SweepRequest, idempotency_key: str | None) -> None:
        values = (sweep.id, idempotency_key, sweep.key_id, sweep.has_ended, _encode(sweep))
        with self.transaction():
            self._write(sweep, "INSERT INTO sweeps VALUES (NULL, ?, ?, ?, ?, ?)", *values)
            self._db.execute("INSERT INTO requests VALUES (?, ?)", (sweep.id, _encode(request)))

    def save_sweep(self, sweep: Sweep) -> None:
        values = (sweep.has_ended, _encode(sweep), sweep.id)
        self._write(sweep, "UPDATE sweeps SET has_ended = ?, document = ? WHERE id = ?", *values)

    def sweeps_with_prefix(self, prefix: str, key_id: str | None) -> list[Sweep]:
        query = "SELECT document FROM sweeps WHERE id >= ? AND id < ? AND (? IS NULL OR key_id = ?)"
        return self._all(Sweep, f"{query} LIMIT 2", prefix, prefix + "~", key_id, key_id)

    def sweep_with_key(self, idempotency_key: str) -> Sweep | None:
        query = "SELECT document FROM sweeps WHERE idempotency_key = ?"
        return self._one(Sweep, query, idempotency_key)

    def unfinished_sweeps(self) -> list[Sweep]:
        return self._all(Sweep, "SELECT document FROM sweeps WHERE NOT has_ended ORDER BY number")

    def newest_sweeps(
        self, limit: int, *, before: int | None = None, key_id: str | None = None
    ) -> list[tuple[int, Sweep]]:
        return self._newest(Sweep, "sweeps", limit, before, key_id=key_id)

    def sweep_request(self, sweep_id: str) -> SweepRequest:
        query = "SELECT document FROM requests WHERE job_id = ?"
        return self._all(SweepRequest, query, sweep_id)[0]

    def save_machine(self, machine: Machine) -> None:
        """Within a transaction a failure is raised. Outside one, the write is put off."""
        self._save_now_or_later(machine)

    def delete_spare_records(self, cutoff: float) -> None:
        """Delete old machines that cost nothing, and diagnostics that nothing refers to."""
        self._db.execute(
            "DELETE FROM machines WHERE state = ?"
            " AND json_extract(CAST(document AS TEXT), '$.created_at') < ?"
            " AND (json_extract(CAST(document AS TEXT), '$.rental.rented_at') IS NULL"
            " OR json_extract(CAST(document AS TEXT), '$.rental.offer.is_billed') = 0)",
            (MachineState.RELEASED, cutoff),
        )
        self._db.execute(
            "DELETE FROM diagnostics WHERE id NOT IN"
            " (SELECT ifnull(json_extract(CAST(document AS TEXT), '$.diagnostics_id'), '')"
            " FROM (SELECT document FROM jobs UNION ALL SELECT document FROM machines))"
        )

    def unreleased_machines(self) -> list[Machine]:
        query = "SELECT document FROM machines WHERE state != ?"
        machines = self._all(Machine, query, MachineState.RELEASED)
        return sorted(machines, key=lambda machine: machine.created_at)

    def paid_machines(self) -> list[Machine]:
        query = (
            "SELECT document FROM machines WHERE state = ?"
            " AND json_extract(CAST(document AS TEXT), '$.rental.offer.is_billed') IS NOT 0"
        )
        return self._all(Machine, query, MachineState.RELEASED)

    def machines_since(self, moment: float) -> list[Machine]:
        query = "SELECT document FROM machines WHERE json_extract(document, '$.created_at') > ?"
        return sorted(self._all(Machine, query, moment), key=lambda machine: machine.created_at)

    def machine(self, machine_id: str) -> Machine | None:
        if isinstance(unsaved := self._unsaved.get(machine_id), Machine):
            return unsaved
        return self._one(Machine, "SELECT document FROM machines WHERE id = ?", machine_id)

    def machine_with_token(self, token_sha256: str) -> Machine | None:
        query = "SELECT document FROM machines WHERE token_sha256 = ?"
        return self._one(Machine, query, token_sha256)

    def save_session(self, session: Session) -> None:
        self._save_now_or_later(session)

    def delete_session(self, session_id: str) -> None:
        self._unsaved.pop(session_id, None)
        # A row that stays is that of a session with no worker, which a later start closes.
        with contextlib.suppress(*() if self._db.in_transaction else (sqlite3.Error,)):
            self._db.execute("DELETE FROM sessions WHERE id = ?", (session_id,))

    def sessions(self) -> list[Session]:
        return self._all(Session, "SELECT document FROM sessions")

    def save_diagnostics(self, diagnostics_id: str, diagnostics: Diagnostics) -> None:
        values = (diagnostics_id, _encode(diagnostics))
        self._db.execute("INSERT OR IGNORE INTO diagnostics VALUES (?, ?)", values)

    def diagnostics(self, diagnostics_id: str) -> Diagnostics | None:
        query = "SELECT document FROM diagnostics WHERE id = ?"
        return self._one(Diagnostics, query, diagnostics_id)

    def add_key(self, key: ApiKey) -> None:
        self._db.execute("INSERT INTO api_keys VALUES (?, ?)", (key.id, _encode(key)))

    def delete_key(self, key_id: str) -> None:
        self._db.execute("DELETE FROM api_keys WHERE id = ?", (key_id,))

    def api_keys(self) -> list[ApiKey]:
        return self._all(ApiKey, "SELECT document FROM api_keys ORDER BY rowid")

    def save_upload(self, upload: Upload) -> None:
        self._db.execute(
            "INSERT INTO uploads VALUES (NULL, ?, ?, ?, ?) ON CONFLICT (id)"
            " DO UPDATE SET expires_at = excluded.expires_at, document = excluded.document",
            (upload.id, upload.key_id, upload.expires_at, _encode(upload)),
        )

    def delete_upload(self, upload_id: str) -> None:
        self._db.execute("DELETE FROM uploads WHERE id = ?", (upload_id,))

    def upload(self, upload_id: str) -> Upload | None:
        return self._one(Upload, "SELECT document FROM uploads WHERE id = ?", upload_id)

    def newest_uploads(
        self, limit: int, *, before: int | None, key_id: str | None
    ) -> list[tuple[int, Upload]]:
        return self._newest(Upload, "uploads", limit, before, key_id=key_id)

    def expired_uploads(self, now: float) -> list[Upload]:
        return self._all(Upload, "SELECT document FROM uploads WHERE expires_at < ?", now)

    def save_delivery(self, delivery: Delivery) -> None:
        values = (delivery.job_id, delivery.is_pending, _encode(delivery))
        self._db.execute("REPLACE INTO deliveries VALUES (?, ?, ?)", values)

    def delivery(self, job_id: str) -> Delivery | None:
        return self._one(Delivery, "SELECT document FROM deliveries WHERE job_id = ?", job_id)

    def pending_deliveries(self) -> list[Delivery]:
        return self._all(Delivery, "SELECT document FROM deliveries WHERE is_pending")

    def _write(self, record: Record, query: str, *values: object) -> None:
        with self.transaction():
            self.changing(record)
            self._db.execute(query, values)

    def _save_now_or_later(self, record: Machine | Session) -> None:
        if isinstance(record, Machine):
            query, columns = (
                "REPLACE INTO machines VALUES (?, ?, ?, ?)",
                [record.state, record.token_sha256],
            )
        else:
            query, columns = "REPLACE INTO sessions VALUES (?, ?)", []
        if self._db.in_transaction:
            self._write(record, query, record.id, *columns, _encode(record))
            return
        try:
            self._db.execute(query, (record.id, *columns, _encode(record)))
        except sqlite3.Error as error:
            if record.id not in self._unsaved:
                log.warning("%s is not stored yet: %s", record.id, error)
            self._unsaved[record.id] = record
        else:
            self._unsaved.pop(record.id, None)
        for listener in self.on_change:
            listener(record)

    def _take_written(self) -> list[Record]:
        written, self._written = self._written, {}
        return list(written.values())

    def _undo(self, record: Record) -> None:
        query = f"SELECT document FROM {_TABLES[type(record)]} WHERE id = ?"  # noqa: S608
        stored = self._one(type(record), query, record.id)
        if isinstance(record, Machine) and (stored or record.id in self._unsaved):
            self._unsaved[record.id] = stored = record
        elif stored:
            # In place, since watchers and links hold the object.
            for name in record.__struct_fields__:
                setattr(record, name, getattr(stored, name))
        for listener in self.on_undo:
            listener(record, stored is not None)

    def _check(self) -> None:
        """Find damage now, when it can be set aside, and not halfway through a release."""
        try:
            (verdict,) = self._db.execute("PRAGMA quick_check(1)").fetchone()
            if verdict != "ok":
                raise DamagedStoreError(verdict)
            self._all(Machine, "SELECT document FROM machines")
            for job in self.unfinished_jobs():
                self.request(job.id)
            for sweep in self.unfinished_sweeps():
                self.sweep_request(sweep.id)
            for read in (self.sessions, self.api_keys, self.pending_deliveries):
                read()
        except (ValueError, TypeError, LookupError, msgspec.MsgspecError) as error:
            raise DamagedStoreError(str(error)) from None

    def _migrate(self, path: Path) -> None:
        (version,) = self._db.execute("PRAGMA user_version").fetchone()
        if version > len(MIGRATIONS):
            self._db.close()
            raise JungleGridError(
                f"{path} was written by a newer jupyter_junglegrid. Upgrade this one to open it."
            )
        for number, script in enumerate(MIGRATIONS[version:], start=version + 1):
            self._db.executescript(f"BEGIN; {script} PRAGMA user_version = {number}; COMMIT;")

    def _newest(
        self,
        shape: type[T],
        table: str,
        limit: int,
        before: int | None,
        test: str = "",
        **columns: str | None,
    ) -> list[tuple[int, T]]:
        """Return a page of numbered rows that match those of ``columns`` that have a value."""
        wanted = {column: value for column, value in columns.items() if value}
        tests = test + "".join(f" AND {column} = ?" for column in wanted)
        rows = self._db.execute(
            f"SELECT number, document FROM {table}"  # noqa: S608 - the names are our own
            f" WHERE number < ?{tests} ORDER BY number DESC LIMIT ?",
            (1 << 62 if before is None else before, *wanted.values(), limit),
        )
        return [(number, msgspec.json.decode(document, type=shape)) for number, document in rows]

    def _all(self, shape: type[T], query: str, *values: object) -> list[T]:
        return [msgspec.json.decode(row[0], type=shape) for row in self._db.execute(query, values)]

    def _one(self, shape: type[T], query: str, *values: object) -> T | None:
        return next(iter(self._all(shape, query, *values)), None)


def open_store(path: Path) -> Store:
    try:
        return Store(path)
    except DamagedStoreError as error:
        set_aside(path, path.parent, error)
        return Store(path)
