"""Answers a notebook's fetch from what was saved, so that it needs no machine."""

from __future__ import annotations

import itertools
import time

from ...errors import ConflictError
from ...model.job import Artifact, Job
from ...model.save import Entry
from ...model.session import Session
from ...model.variables import Fetched
from ...runner.files.output_paths import is_output
from ..state.jobs import Jobs
from ..state.saves import Saves, share
from ..state.store import Store

# Beyond any number that a runner would give to the rest of the same fetch.
_FIRST_NUMBER = 1 << 40


def find_saved(session: Session, names: list[str], *, is_live: bool) -> list[str]:
    """Return those of the names whose newest value is the saved one."""
    holdings = ((name, session.variables.get(name)) for name in names)
    return [
        name
        for name, holding in holdings
        if holding and holding.saved and not holding.saved.is_stale
        if holding.is_away or not is_live
    ]


class Serving:
    """Gives a job saved things, as results that have arrived."""

    def __init__(self, store: Store, jobs: Jobs, saves: Saves) -> None:
        self._store = store
        self._jobs = jobs
        self._saves = saves

    def serve_values(self, job: Job, session: Session, names: list[str]) -> None:
        numbers: dict[str, int] = {}
        for name in names:
            if (saved := session.variables[name].saved) is None:
                continue
            # The notebook goes by the trust of the session's present machine.
            if job.trusts_pickles and not saved.is_trusted:
                problem = (
                    "A borrowed machine saved it. Read it in a remote cell with --trust first."
                )
                self._jobs.note_values(job, {name: Fetched(problem=problem)})
                continue
            if saved.sha256 not in numbers:
                numbers[saved.sha256] = _FIRST_NUMBER + len(numbers)
                artifact = Artifact(
                    numbers[saved.sha256], name, saved.size, saved.sha256, time.time()
                )
                artifact.is_value = True
                self._hand_over(job, artifact)
            self._jobs.note_values(
                job, {name: Fetched(numbers[saved.sha256], saved.size, saved.is_bundle)}
            )

    def serve_files(self, job: Job, session: Session) -> bool:
        """Return whether anything that the job asks for was saved."""
        save = self._saves.get(session.save_key, session.key_id) if session.save_key else None
        if save is None or session.has_run_since_save or session.has_newer_files:
            return False
        numbers = itertools.count(2 * _FIRST_NUMBER)
        for path, entry in save.files.items():
            is_allowed = entry.is_trusted or not job.trusts_pickles
            if (
                is_allowed
                and not (entry.link or path[-1] == "/")
                and is_output(path, job.output_paths)
            ):
                artifact = Artifact(next(numbers), path, entry.size, str(entry.sha256), time.time())
                artifact.is_output = True
                self._hand_over(job, artifact)
                self._jobs.count_artifact(job)
        return bool(job.artifact_count)

    def _hand_over(self, job: Job, artifact: Artifact) -> None:
        entry = Entry(size=artifact.size_bytes, sha256=artifact.sha256)
        target = self._jobs.files(job).artifact(artifact.number)
        if not self._saves.has(entry, job.key_id):
            raise ConflictError(
                f"The saved {artifact.path} is no longer here.", code="VARIABLES_LOST"
            )
        if entry.size:
            share(self._saves.content(entry, job.key_id), target)
        else:
            target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            target.touch()
        artifact.status = "ready"
        self._store.save_artifact(job.id, artifact)
