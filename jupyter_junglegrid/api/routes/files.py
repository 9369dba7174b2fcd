"""The routes that move files: inputs on their way in, and artifacts on their way out."""

from __future__ import annotations

import contextlib
import re
import time

from tornado.iostream import StreamClosedError

from ... import wire
from ...errors import (
    ConflictError,
    InvalidRequestError,
    JungleGridError,
    NotFoundError,
    TooLargeError,
)
from ...model.documents import convert, parse_document
from ...model.job import Artifact, Job
from ...model.security.keys import Scope
from ...model.uploads import UploadReceipt, UploadRequest, check_upload_size
from ...orchestrator.jobs.uploads import Draft
from ...serving.bodies import StreamedBodyHandler, declared_size
from ...text.units import format_time
from ...wire import describe
from . import signatures
from .handler import Handler

_DOWNLOAD_BYTES = 1 << 20


class _FileHandler(Handler):
    def sign_url(self, route: str) -> tuple[str, str, str]:
        """Return a route's signed URL, the signature alone, and when it expires."""
        signature, expires_at = self.service.signer.sign(route, self.key_id)
        url = f"{self.read_base_url()}/v1/{route}?{signatures.PARAMETER}={signature}"
        return url, signature, format_time(expires_at)

    def check_signature(self, route: str) -> None:
        self.service.signer.check(route, self.get_query_argument(signatures.PARAMETER, ""))


class InputsHandler(_FileHandler):
    """Lists uploads, and reserves a new one."""

    scopes = {"GET": Scope.READ, "POST": Scope.SUBMIT}  # noqa: RUF012

    def get(self) -> None:
        limit, before = self.read_page(default_limit=100)
        found = self.service.uploads.newest(limit + 1, before, self.key_id)
        self.answer_page("inputs", found, limit, describe.upload)

    def post(self) -> None:
        fields = {k: v for k, v in parse_document(self.request.body).items() if v is not None}
        if isinstance(fields.get("kind"), str):
            fields["kind"] = fields["kind"].strip().lower() or "input"
        request = convert(fields, UploadRequest)
        upload = self.service.uploads.create(request, self.key_id)
        url, signature, expires_at = self.sign_url(f"uploads/{upload.id}")
        ticket = {
            "input_id": upload.id,
            "filename": upload.filename,
            "method": "PUT",
            "upload_url": url,
            "token": signature,
            "expires_at": expires_at,
            "complete_url": f"{self.read_base_url()}/v1/job-inputs/{upload.id}/complete",
            "max_size_bytes": self.service.uploads.max_bytes,
        }
        self.answer({**describe.upload(upload), "upload": ticket}, 201)


class InputHandler(Handler):
    """Shows one upload, or deletes it."""

    scopes = {"GET": Scope.READ, "DELETE": Scope.SUBMIT}  # noqa: RUF012

    def get(self, input_id: str) -> None:
        self.answer(describe.upload(self.service.uploads.find(input_id, self.key_id)))

    def delete(self, input_id: str) -> None:
        self.service.uploads.delete(self.service.uploads.find(input_id, self.key_id))
        self.answer({"removed": input_id})


class CompleteHandler(Handler):
    """Seals an upload, after which jobs may use it."""

    scopes = {"POST": Scope.SUBMIT}  # noqa: RUF012

    def post(self, input_id: str) -> None:
        upload = self.service.uploads.find(input_id, self.key_id)
        self.service.uploads.complete(upload, self.read_body(UploadReceipt))
        self.answer(describe.upload(upload))


class UploadHandler(StreamedBodyHandler, _FileHandler):
    """Receives an upload's content at its signed address."""

    SUPPORTED_METHODS = ("GET", "PUT")
    _draft: Draft | None = None

    def prepare(self) -> None:
        inputs, input_id = self.service.uploads, self.path_args[0]
        try:
            self.check_signature(f"uploads/{input_id}")
            check_upload_size(declared_size(self.request), inputs.max_bytes)
            inputs.find_unsealed(input_id)
            self._draft = inputs.open_draft() if self.request.method == "PUT" else None
        except JungleGridError as error:
            self.refuse(error)
        except OSError as error:
            self.refuse(_no_room(error))

    async def receive(self, piece: bytes) -> None:
        if self._draft is None:
            raise InvalidRequestError("Send the file with PUT.")
        self.service.last_active = time.monotonic()
        check_upload_size(self._draft.size_bytes + len(piece), self.service.uploads.max_bytes)
        try:
            self._draft.write(piece)
        except OSError as error:
            raise _no_room(error) from None

    def get(self, input_id: str) -> None:
        """Tell what a PUT would be allowed, so that a relay can refuse one before it begins."""
        if not self.is_refused:
            self.answer({"max_size_bytes": self.service.uploads.max_bytes})

    async def put(self, input_id: str) -> None:
        if self.is_refused or self._draft is None:
            return
        # All has arrived, so a client that now hangs up does not take the draft with it.
        draft, self._draft = self._draft, None
        try:
            upload = await self.service.uploads.accept(input_id, draft)
        except OSError as error:
            raise _no_room(error) from None
        finally:
            draft.discard()
        self.set_header("ETag", f'"{upload.sha256}"')
        self.answer(describe.upload(upload))

    def on_finish(self) -> None:
        if self._draft:
            self._draft.discard()

    def on_connection_close(self) -> None:
        super().on_connection_close()
        self.on_finish()


class ArtifactsHandler(Handler):
    """Lists a job's artifacts."""

    scopes = {"GET": Scope.READ}  # noqa: RUF012

    def get(self, reference: str) -> None:
        job = self.find_job(reference)
        artifacts = [_describe(job, artifact) for artifact in self.state.jobs.list_artifacts(job)]
        self.answer({"job_id": job.id, "artifacts": artifacts})


class _ArtifactHandler(_FileHandler):
    def find_artifact(self, job: Job, artifact_id: str) -> Artifact:
        match = re.fullmatch(r"art_([0-9]{1,18})", artifact_id)
        artifact = self.state.jobs.artifact(job, int(match[1])) if match else None
        if artifact is None:
            raise NotFoundError(
                f"{job.id} has no artifact {artifact_id!r}. Use an `artifact_id` from its list."
            )
        if artifact.status != "ready":
            raise ConflictError(f"artifacts/{artifact.path} is {artifact.status}, not ready.")
        return artifact

    async def send_artifact(self, job: Job, artifact_id: str) -> None:
        artifact = self.find_artifact(job, artifact_id)
        try:
            file = self.state.jobs.files(job).artifact(artifact.number).open("rb")
        except FileNotFoundError:
            message = f"artifacts/{artifact.path} was deleted from the home. Run the job again."
            raise NotFoundError(message) from None
        self.start_download(artifact.path, artifact.size_bytes)
        with file, contextlib.suppress(StreamClosedError):
            while piece := file.read(_DOWNLOAD_BYTES):
                self.service.last_active = time.monotonic()
                self.write(piece)
                await self.flush()


class ArtifactContentHandler(_ArtifactHandler):
    """Streams one artifact."""

    scopes = {"GET": Scope.READ}  # noqa: RUF012

    async def get(self, reference: str, artifact_id: str) -> None:
        await self.send_artifact(self.find_job(reference), artifact_id)


class ValueHandler(_ArtifactHandler):
    """Streams one variable that a job sent back."""

    scopes = {"GET": Scope.READ}  # noqa: RUF012

    async def get(self, reference: str, name: str) -> None:
        job = self.find_job(reference)
        if name not in job.values or job.values[name].number is None:
            raise NotFoundError(f"{job.id} has no value {name!r}. Ask for one with -o.")
        await self.send_artifact(job, f"art_{job.values[name].number}")


class ValuesHandler(Handler):
    """Deletes a job's returned variables once its client has them."""

    scopes = {"DELETE": Scope.SUBMIT}  # noqa: RUF012

    def delete(self, reference: str) -> None:
        job = self.find_job(reference)
        self.state.jobs.drop_values(job)
        self.answer({"removed": list(job.values)})


class DownloadLinkHandler(_ArtifactHandler):
    """Makes a signed address for one artifact."""

    scopes = {"POST": Scope.READ}  # noqa: RUF012

    def post(self, reference: str, artifact_id: str) -> None:
        job = self.find_job(reference)
        artifact = _describe(job, self.find_artifact(job, artifact_id))
        url, _, expires_at = self.sign_url(f"downloads/{job.id}/{artifact['id']}")
        repeated = ("artifact_id", "job_id", "ready", "size_bytes", "mime_type")
        self.answer(
            {
                "url": url,
                "download_url": url,
                "expires_at": expires_at,
                "artifact": artifact,
                "artifact_name": artifact["name"],
                **{name: value for name, value in artifact.items() if name in repeated},
            }
        )


class DownloadHandler(_ArtifactHandler):
    """Streams an artifact to whoever has its signed address."""

    def authenticate(self, token: str) -> None:
        self.check_signature("downloads/" + "/".join(self.path_args))

    async def get(self, job_id: str, artifact_id: str) -> None:
        await self.send_artifact(self.state.jobs.find(job_id), artifact_id)


def _describe(job: Job, artifact: Artifact) -> wire.Artifact:
    fields = describe.artifact(artifact, job.id)
    return fields | {"uploaded_at": fields["created_at"]} if fields["ready"] else fields


def _no_room(error: OSError) -> TooLargeError:
    return TooLargeError(
        f"The file cannot be stored: {error.strerror}. Make room in JUNGLEGRID_HOME, "
        "as by deleting old inputs.",
        code="NO_SPACE",
    )
