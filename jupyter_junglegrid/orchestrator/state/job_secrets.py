"""Jobs' secrets, which the store never holds. After a restart their clients send them again.

A client that put one in ``environment`` does not know to do that, so such a secret waits in a
private file until its job has ended.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Container
from pathlib import Path

from msgspec import structs

from ...errors import JungleGridError
from ...model.job import Job
from ...model.request import JobRequest
from ...runner.secret_names import looks_secret
from .private_file import PrivateFile

# As in MAX_TOKENS, EOS_TOKEN and SSH_KEY_PATH. Masking these would blot out ordinary output.
_HARMLESS = re.compile(r"TOKENS|(^|_)(BOS|EOS|PAD|UNK)_TOKEN|_(PATH|FILE|DIR)$", re.IGNORECASE)


class JobSecrets:
    """The secrets of unfinished jobs."""

    def __init__(self, folder: Path, unfinished: Container[str], wake: Callable[[], None]) -> None:
        self._folder = folder
        self._wake = wake
        self._by_holder: dict[str, dict[str, str]] = {}
        self._saved: dict[str, dict[str, str]] = {}
        for path in folder.glob("*"):
            if path.suffix == ".json" and path.stem in unfinished:
                with contextlib.suppress(JungleGridError):  # Its job then says what it has lost.
                    self._saved[path.stem] = PrivateFile(path).read()
            else:
                path.unlink()

    def keep(self, holder_id: str, secrets: dict[str, str] | None) -> None:
        """Keep them for a job, or for all of a sweep's trials or of a gang's ranks."""
        if secrets:
            self._by_holder[holder_id] = secrets
            self._wake()

    def save(self, job: Job, secrets: dict[str, str]) -> None:
        """Keep them through a restart too, if the disk has room."""
        if secrets and not job.has_ended:
            self._saved[job.id] = secrets
            with contextlib.suppress(OSError):
                self._file_of(job.id).write(secrets)

    def drop(self, holder_id: str) -> None:
        self._by_holder.pop(holder_id, None)
        if self._saved.pop(holder_id, None):
            self._file_of(holder_id).delete()

    def has(self, holder_id: str) -> bool:
        return holder_id in self._by_holder

    def of(self, job: Job) -> dict[str, str]:
        holder_id = job.sweep_id or job.gang_id or job.id
        kept = self._saved.get(holder_id, {}) | self._by_holder.get(holder_id, {})
        return {name: kept[name] for name in job.secret_names if name in kept}

    def are_lost(self, job: Job) -> bool:
        return bool(job.secret_names) and len(self.of(job)) < len(job.secret_names)

    def _file_of(self, holder_id: str) -> PrivateFile:
        return PrivateFile(self._folder / f"{holder_id}.json")


def declare_secrets(request: JobRequest) -> tuple[JobRequest, dict[str, str]]:
    """Move what looks like a secret from ``environment`` to ``secrets``, and return that too."""
    variables, declared = request.environment or {}, request.secrets or {}
    found = {
        name: value
        for name, value in variables.items()
        if looks_secret(name, value.strip()) and not _HARMLESS.search(name)
    }
    if not found:
        return request, {}
    plain = {name: value for name, value in variables.items() if name not in found}
    moved = {name: value for name, value in found.items() if name not in declared}
    return structs.replace(request, environment=plain, secrets=moved | declared), moved


def explain_lost_secrets(job: Job) -> str:
    return (
        f"The orchestrator restarted before the job began, and {', '.join(job.secret_names)} is "
        "never stored. Run the job again."
    )
