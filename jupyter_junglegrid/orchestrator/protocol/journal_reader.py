"""Takes in one job's journal: output goes to its log, and all else changes the job.

Records are stored strictly in order, each with its place in the journal. So wherever a crash
falls, the furthest stored place is exactly where to resume.
"""

from __future__ import annotations

import functools
import itertools
import time
from pathlib import Path

import msgspec

from ...model import records
from ...model.job import Artifact, Job, Outcome
from ...model.lifecycles import JobStep, Phase
from ...model.paths import is_contained_path
from ...model.save import Holding
from ...model.session import Session
from ...model.variables import Fetched
from ...runner.files.output_paths import is_output
from ...runner.protocol.frames import (
    ARTIFACTS,
    MAX_ARTIFACTS,
    MAX_RECORD_BYTES,
    WINDOW_BYTES,
    ProtocolError,
)
from ...text.units import format_duration
from ..logs.files import read_output
from ..state.session_variables import warn_of_unsaved
from ..state.state import State
from .restoring import list_contents

_KILLED = "The session's process had to be killed, so the variables that only it held are gone."
_DIED = "The session's process has ended, so the variables that only it held are gone."
_OLD_RUNNER = (
    "This machine's runner is an older version, so only -o brings values back, and settings stay "
    "here. It is upgraded once its sessions have been reset."
)

_decode_record = msgspec.json.Decoder(records.AnyRecord).decode


class JournalReader:
    """One job's place in its runner's journal, for the life of one link."""

    def __init__(self, job: Job, state: State, *, is_in_doubt: bool = False) -> None:
        """A loss of power can set the log or the store back, and so leaves the place in doubt."""
        self.job = job
        self._state = state
        self._log = state.jobs.files(job).log
        # What has arrived and is not stored: half a record, or more while the disk is full.
        self._backlog = bytearray()
        self._logged = self._find_logged()
        self._has_failed = False
        self.heard_at = time.monotonic()
        # How much of the journal has arrived.
        self.offset = (min if is_in_doubt else max)(job.journal_offset, self._logged)
        self.acknowledged = self.offset
        # Whether there may be artifacts or values to fetch or to drop.
        self.has_news = job.has_results or job.phase is Phase.COLLECTING

    @property
    def is_level(self) -> bool:
        """Whether the log and the store both have all that comes before the later of the two."""
        return self.offset - len(self._backlog) >= max(self.job.journal_offset, self._logged)

    @property
    def is_complete(self) -> bool:
        return self.job.journal_is_complete and self.is_level

    def find_input(self, number: int | str) -> Path:
        """Return an upload or a blob of this job, or raise LookupError."""
        if isinstance(number, int):
            return self._state.home / self.job.inputs[number].source
        if number not in self._blobs and number in self._saved:
            return self._state.saves.folder(self.job.key_id) / number
        if number not in self._blobs:
            raise LookupError(number)
        return self._state.blobs.spool(self.job.key_id).folder / number

    def feed(self, offset: int, data: bytes) -> None:
        """Take a piece in. While an earlier one could not be stored, it only waits behind that."""
        if not 0 <= offset <= self.offset:
            raise ProtocolError("part of the job's journal was skipped")
        data, self.heard_at = data[self.offset - offset :], time.monotonic()
        self.offset += len(data)
        self._backlog += data
        if b"\n" in data and not self._has_failed:
            self.store_backlog()
        elif len(self._backlog) > MAX_RECORD_BYTES + 2 * WINDOW_BYTES * self._has_failed:
            raise ProtocolError(f"a record is over the limit of {MAX_RECORD_BYTES} bytes")

    def store_backlog(self) -> None:
        """Store the whole records that have arrived. If this raises, it can be called again."""
        if self._has_failed:
            self._logged = self._find_logged()
            vars(self).pop("_paths", None)
        self._has_failed = True
        start = self.offset - len(self._backlog)
        *lines, rest = self._backlog.split(b"\n")
        ends = itertools.accumulate(len(line) + 1 for line in lines)
        found = [(_parse(line), start + end) for line, end in zip(lines, ends, strict=True)]
        for is_shown, run in itertools.groupby(found, lambda x: isinstance(x[0], records.Output)):
            stored = self._logged if is_shown else self.job.journal_offset
            if new := [(record, end) for record, end in run if end > stored]:
                (self._log_outputs if is_shown else self._apply_changes)(new)
        self._backlog, self._has_failed = rest, False

    def _find_logged(self) -> int:
        if not self._log.size:
            return 0
        self._log.repair()
        # A line that was damaged names no offset, so what it held is asked for again.
        lines = itertools.takewhile(
            lambda x: x[0] >= self.job.log_start, self._log.read_backwards()
        )
        offsets = (read_output(line)["journal_offset"] for _, line in lines)
        return next(filter(None, offsets), 0)

    def _log_outputs(self, outputs: list[tuple[records.Record, int]]) -> None:
        placed = (msgspec.structs.replace(record, journal_offset=end) for record, end in outputs)
        self._log.append(map(msgspec.json.encode, placed))
        self._state.jobs.announce(self.job)

    def _apply_changes(self, changes: list[tuple[records.Record, int]]) -> None:
        with self._state.store.transaction():
            self._state.store.changing(self.job)
            for record, end in changes:
                if self.job.journal_is_complete:
                    break
                self._state.jobs.note(self.job, journal_offset=end)
                match record:
                    case records.Started() if self.job.runner_started_at is None:
                        self._start(record)
                    case records.Notice():
                        self._state.jobs.notify(self.job, record.message, record.level)
                    case records.Progress():
                        moved = (record.done_bytes, record.total_bytes)
                        self._state.jobs.report_progress(
                            self.job, record.message, moved if record.total_bytes else None
                        )
                    case records.Packages():
                        self._state.sessions.note_pins(self.job.session_id, record.pins)
                    case records.Artifact():
                        self._expect_artifact(record)
                    case records.Withdrawn():
                        self._withdraw(_place(record))
                    case records.Value():
                        self._expect_value(record)
                    case records.Changes() if self.job.is_auto:
                        self._note_changes(record)
                    case records.Saved() if self.job.save_key:
                        self._expect_saved(record)
                    case records.Ended():
                        self._exit(record)
            self._state.jobs.save(self.job)

    def _start(self, record: records.Started) -> None:
        job, jobs, sessions = self.job, self._state.jobs, self._state.sessions
        jobs.note(job, runner_started_at=record.time, worker_id=record.worker)
        session = sessions.get(job.session_id)
        if session and record.worker and (news := sessions.note_start(session, record.worker)):
            jobs.notify(job, news)
        if session and job.save_key and not job.is_fetch:
            self._note_workspace(session, job.save_key)
        jobs.advance(job, JobStep.START, f"Running on {job.machine_name}: {job.device}.")

    def _note_changes(self, record: records.Changes) -> None:
        self._state.jobs.note_changes(self.job, record)
        if session := self._state.sessions.get(self.job.session_id):
            self._state.sessions.note_work(session, record.changes.get("values", ()))

    def _note_workspace(self, session: Session, key: str) -> None:
        if self.job.worker_id:
            self._state.sessions.note_work(session)
        else:
            self._state.sessions.note_command(session)
        self._state.sessions.note_frameworks(session, self.job.setup.frameworks)
        self._state.jobs.note(self.job, is_resumed=session.saved_at is not None)
        request = self._state.jobs.request_of(self.job) if self.job.is_resumed else None
        if request and (warning := warn_of_unsaved(session, request)):
            self._state.jobs.notify(self.job, warning)
        if machine := self._state.machines.unreleased.get(self.job.machine_id):
            if key not in machine.holdings:
                self._warn_of_unsaved_files()
            had = machine.holdings[key].save_id if key in machine.holdings else None
            holding = Holding(
                session.workspace, session.key_id, session.id, self.job.restores or had
            )
            if machine.rental and machine.rental.has_parcel:
                holding.used_at = self.job.runner_started_at or 0
            self._state.machines.note_holding(machine, key, holding)

    def _warn_of_unsaved_files(self) -> None:
        for name in (m.name for m in self._state.machines.holding(self.job) if m.rental):
            self._state.jobs.notify(
                self.job,
                f"Earlier cells ran on {name}, which is still up. What they wrote outside "
                f"artifacts/ comes here only once it is saved: `junglegrid down {name}`.",
            )

    def _expect_saved(self, record: records.Saved) -> None:
        job = self.job
        if not (job.is_save or job.session_id is None):
            return
        self._state.jobs.note_saved(job, record)
        for entry in record.entries:
            if entry.number is None or not entry.sha256 or self._is_taken(entry.number):
                continue
            if not self._state.saves.has(entry, job.key_id):
                name = entry.title[:200]
                self._expect(
                    Artifact(
                        entry.number, name, entry.size, entry.sha256, record.time, is_value=True
                    )
                )

    def _expect_artifact(self, record: records.Artifact) -> None:
        if self._is_taken(record.number):
            return
        if record.is_output and not is_output(record.path, self.job.output_paths):
            return  # A runner must not get to write a file that was not asked for.
        is_new = _place(record) not in self._paths
        if not is_contained_path(record.path) or (is_new and len(self._paths) >= MAX_ARTIFACTS):
            message = f"The artifact {record.path[:200]!r} has no safe place under artifacts/"
            self._state.jobs.notify(self.job, f"{message} and was left out. Rename it.")
            return
        self._paths.add(_place(record))
        self._state.jobs.count_artifact(self.job, is_new=is_new)
        artifact = Artifact(record.number, record.path, record.size, record.sha256, record.time)
        artifact.is_output, artifact.base = record.is_output, record.base
        self._expect(artifact)

    def _withdraw(self, place: str) -> None:
        self._paths.discard(place)
        for artifact in self._state.store.artifacts(self.job.id):
            if _place(artifact) == place and not artifact.is_value:
                artifact.is_withdrawn = True
                self._expect(artifact)

    def _expect_value(self, record: records.Value) -> None:
        # A runner must not get to bind a name that was not asked for.
        if record.name not in self.job.outputs or record.name in self.job.values:
            return
        # Variables that share objects come in one file, which the first of them has announced.
        bundles = {(v.number, v.size_bytes) for v in self.job.values.values() if v.is_bundle}
        new = (
            None if record.is_bundle and (record.number, record.size) in bundles else record.number
        )
        if new is not None and self._is_taken(new):
            return
        fetched = Fetched(
            record.number,
            record.size,
            record.is_bundle,
            record.is_unchanged,
            record.preview,
            record.problem,
        )
        self._state.jobs.note_values(self.job, {record.name: fetched})
        if new is not None:
            value = Artifact(new, record.name, record.size, record.sha256, record.time)
            value.is_value = True
            self._expect(value)

    def _is_taken(self, number: int) -> bool:
        """A number names a file here, whose bytes were checked against its first announcement."""
        return self._state.store.artifact(self.job.id, number) is not None

    def _expect(self, artifact: Artifact) -> None:
        self._state.store.save_artifact(self.job.id, artifact)
        self.has_news = True

    @functools.cached_property
    def _paths(self) -> set[str]:
        artifacts = self._state.store.artifacts(self.job.id)
        return {_place(a) for a in artifacts if not (a.is_value or a.is_withdrawn)}

    @functools.cached_property
    def _blobs(self) -> set[str]:
        return self._state.blobs.needed_by(self.job, self._state.store.request(self.job.id))

    @functools.cached_property
    def _saved(self) -> set[str]:
        return list_contents(self.job, self._state)

    def _exit(self, record: records.Ended) -> None:
        job, jobs = self.job, self._state.jobs
        jobs.note_exit(job, record)
        reason = job.stop_reason if record.reason == "cancelled" else record.reason
        outcome = Outcome(reason, record.message or self._explain(record), record.exit_code)
        session = self._state.sessions.get(job.session_id)
        names = record.received or record.assigned or record.returned or record.restored
        if session and (names or job.values):
            request = self._state.store.request(job.id)
            self._state.sessions.note_job(session, request, record)
        if session and record.worker_died:
            was_stopped = record.reason in ("cancelled", "timed_out")
            killed = " Its process was killed to stop a cell." if was_stopped else ""
            self._state.sessions.note_loss(session, outcome.message + killed)
            if job.runner_started_at is not None and not (job.has_ended or job.is_fetch):
                jobs.notify(job, _KILLED if was_stopped else _DIED)
        if job.has_ended:
            return
        if job.is_auto and not job.is_fetch and record.returned is None and reason == "completed":
            jobs.notify(job, _OLD_RUNNER)
        self._miss_expected_artifacts()
        if job.has_results:
            self.has_news = True
            jobs.start_collecting(job, outcome)
        else:
            jobs.end(job, outcome)

    def _miss_expected_artifacts(self) -> None:
        if not self.job.expected_artifacts:
            return
        found = self._paths
        for path in self.job.expected_artifacts:
            if (
                "artifacts/" + path.removeprefix("/workspace/").removeprefix("artifacts/")
                not in found
            ):
                self._state.jobs.notify(self.job, f"The job did not write the expected {path}.")

    def _explain(self, record: records.Ended) -> str:
        limit = format_duration(self.job.timeout_s or 0)
        return {
            "completed": "Completed.",
            "cancelled": self.job.stop_message or "Cancelled.",
            "timed_out": f"The job was stopped at its time limit of {limit}. Raise --timeout.",
            "lifetime": "The job was stopped as its machine's lifetime ended. Raise --timeout.",
            "runner_stopped": "The runner was stopped or crashed mid-job. Run the job again.",
        }.get(record.reason, record.reason)


def _place(file: records.Artifact | records.Withdrawn | Artifact) -> str:
    return file.path if file.is_output else ARTIFACTS + file.path


def _parse(line: bytearray) -> records.Record:
    try:
        record: records.Record = _decode_record(line)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        if line.startswith(
            b'{"kind":"ended"'
        ):  # No other will come, so the job would wait for ever.
            message = f"The runner misbehaved: the job's end cannot be read: {str(error)[:200]}"
            return records.Ended(
                time=0, reason="lost", exit_code=None, message=message, worker_died=False
            )
        message = f"An output could not be read and is left out: {str(error)[:200]}"
        return records.Notice(time=0, level="warning", message=message)
    return record
