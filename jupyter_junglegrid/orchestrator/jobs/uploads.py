"""The files that clients upload for their jobs: received, looked up by id, and expired."""

from __future__ import annotations

import asyncio
import hashlib
import mimetypes
import os
import tempfile
import time
from pathlib import Path

from ...errors import ConflictError, InvalidRequestError, NotFoundError
from ...model.job import InputFile
from ...model.request import JobRequest
from ...model.security.tokens import new_id
from ...model.uploads import Upload, UploadReceipt, UploadRequest, check_upload_size
from ..state.jobs import Jobs
from ..state.store import Store

_FOLDER = "uploads"
_DRAFT_SUFFIX = ".draft"


class Draft:
    """Bytes on their way in. They become an input's only once all have arrived."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(mode=0o700, exist_ok=True)
        descriptor, name = tempfile.mkstemp(_DRAFT_SUFFIX, dir=folder)  # Always 0600.
        self._file = os.fdopen(descriptor, "wb", buffering=0)
        self.path = Path(name)
        self.digest = hashlib.sha256()
        self.size_bytes = 0

    def write(self, piece: bytes) -> None:
        unwritten = memoryview(piece)
        while unwritten:
            unwritten = unwritten[self._file.write(unwritten) :]
        self.digest.update(piece)
        self.size_bytes += len(piece)

    def sync(self) -> None:
        with self.path.open("ab") as file:
            os.fsync(file.fileno())

    def close(self) -> None:
        self._file.close()

    def discard(self) -> None:
        self.close()
        self.path.unlink(missing_ok=True)


class Uploads:
    """The uploads of all callers, each of which sees only its own."""

    def __init__(
        self, home: Path, store: Store, jobs: Jobs, max_bytes: int, lifetime_s: float
    ) -> None:
        self.max_bytes = max_bytes
        self._folder = home / _FOLDER
        self._jobs = jobs
        self._store = store
        self._lifetime_s = lifetime_s
        for draft in self._folder.glob(f"*{_DRAFT_SUFFIX}"):
            draft.unlink()

    def create(self, request: UploadRequest, key_id: str | None) -> Upload:
        check_upload_size(request.size_bytes or 0, self.max_bytes)
        guessed_type = mimetypes.guess_type("/" + request.filename)[0]
        upload = Upload(
            id=new_id("inp"),
            key_id=key_id,
            filename=request.filename,
            content_type=request.content_type or guessed_type or "application/octet-stream",
            kind=request.kind,
            created_at=time.time(),
            expires_at=time.time() + self._lifetime_s,
        )
        self._store.save_upload(upload)
        return upload

    def newest(
        self, limit: int, before: int | None, key_id: str | None
    ) -> list[tuple[int, Upload]]:
        return self._store.newest_uploads(limit, before=before, key_id=key_id)

    def find(self, input_id: str, key_id: str | None) -> Upload:
        """Return an input. With a ``key_id``, other callers' inputs do not exist."""
        upload = self._store.upload(input_id)
        if upload is None or key_id not in (None, upload.key_id):
            raise NotFoundError(
                f"There is no input {input_id!r}, or it has expired. GET /v1/job-inputs lists them."
            )
        return upload

    def find_unsealed(self, input_id: str) -> Upload:
        upload = self.find(input_id, None)
        if upload.is_sealed:
            raise ConflictError(f"{input_id} is complete, and cannot change. Create a new input.")
        return upload

    def open_draft(self) -> Draft:
        return Draft(self._folder)

    async def accept(self, input_id: str, draft: Draft) -> Upload:
        draft.close()
        await asyncio.to_thread(draft.sync)
        # Looked up again, since a job may have taken an earlier attempt's bytes in the meantime.
        upload = self.find_unsealed(input_id)
        draft.path.replace(self._folder / upload.id)
        upload.size_bytes, upload.sha256 = draft.size_bytes, draft.digest.hexdigest()
        self._store.save_upload(upload)
        return upload

    def complete(self, upload: Upload, receipt: UploadReceipt) -> None:
        self._check_arrived(upload)
        for field, claimed, actual in (
            ("size_bytes", receipt.size_bytes, upload.size_bytes),
            ("sha256", receipt.sha256 and receipt.sha256.lower(), upload.sha256),
        ):
            if claimed not in (None, "", actual):
                raise ConflictError(
                    f"`{field}` is {claimed}, but that of what arrived is {actual}. "
                    "PUT the file again.",
                    code="UPLOAD_MISMATCH",
                )
        self._seal(upload)

    def resolve(self, request: JobRequest, key_id: str | None) -> list[InputFile]:
        """Return the files that a request names. The list that names one decides its folder."""
        by_path: dict[str, Upload] = {}
        for field, folder, ids in (
            ("input_files", "inputs", request.input_files),
            ("script_files", "scripts", request.script_files),
        ):
            for input_id in ids or ():
                try:
                    upload = self.find(input_id, key_id)
                except NotFoundError as error:
                    raise NotFoundError(f"`{field}`: {error}") from None
                self._check_arrived(upload)
                path = f"{folder}/{upload.filename}"
                if by_path.setdefault(path, upload).id != upload.id:
                    raise InvalidRequestError(
                        f"`{field}` has two files named {upload.filename!r}. Rename one."
                    )
        for upload in by_path.values():
            self._seal(upload)
        return [
            InputFile(f"{_FOLDER}/{upload.id}", path, upload.size_bytes or 0, upload.sha256 or "")
            for path, upload in by_path.items()
        ]

    def delete(self, upload: Upload) -> None:
        if job_id := self._jobs_by_input().get(upload.id):
            raise ConflictError(f"{job_id} still needs {upload.id}. Wait, or cancel the job.")
        self._remove(upload)

    def remove_expired(self) -> None:
        expired = self._store.expired_uploads(time.time())
        needed = self._jobs_by_input() if expired else {}
        for upload in expired:
            if upload.id not in needed:
                self._remove(upload)

    def _check_arrived(self, upload: Upload) -> None:
        if upload.sha256 is None:
            raise ConflictError(
                f"The bytes of {upload.id} have not arrived. PUT them to its `upload_url` first.",
                code="INPUT_NOT_READY",
            )

    def _seal(self, upload: Upload) -> None:
        upload.is_sealed = True
        upload.expires_at = time.time() + self._lifetime_s
        self._store.save_upload(upload)

    def _jobs_by_input(self) -> dict[str, str]:
        jobs = self._jobs.unfinished.values()
        return {Path(file.source).name: job.id for job in jobs for file in job.inputs}

    def _remove(self, upload: Upload) -> None:
        (self._folder / upload.id).unlink(missing_ok=True)
        self._store.delete_upload(upload.id)
