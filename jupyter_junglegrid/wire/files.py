"""Answers about artifacts and uploads."""

from typing import Literal, NotRequired, TypedDict

from .jobs import Page


class Artifact(TypedDict):
    """A file that a job wrote under artifacts/."""

    artifact_id: str
    id: str
    job_id: str
    filename: str
    name: str
    content_type: str
    mime_type: str
    size_bytes: int
    sha256: str
    status: Literal["pending", "ready", "failed"]
    ready: bool
    # Of what the job found at that path: empty if nothing, and null if that is not known.
    base_sha256: NotRequired[str | None]
    # Its name starts from the workspace, and not from artifacts/.
    is_output: NotRequired[bool]
    created_at: str
    uploaded_at: NotRequired[str]


class ArtifactList(TypedDict):
    """One version of each of a job's artifacts."""

    job_id: str
    artifacts: list[Artifact]


class DownloadLink(TypedDict):
    """An address that gives an artifact with no token, for a while."""

    url: str
    download_url: str
    expires_at: str
    artifact: Artifact


class Input(TypedDict):
    """A file that was uploaded for jobs to use."""

    input_id: str
    filename: str
    content_type: str
    kind: Literal["input", "script"]
    status: Literal["pending", "uploaded"]
    ready: bool
    size_bytes: int | None
    mount_path: str
    created_at: str
    expires_at: str
    sha256: NotRequired[str]


class InputPage(Page):
    """Inputs, newest first."""

    inputs: list[Input]


class UploadTicket(TypedDict):
    """Where and until when to send an input's bytes."""

    input_id: str
    filename: str
    method: Literal["PUT"]
    upload_url: str
    token: str
    expires_at: str
    complete_url: str
    max_size_bytes: int


class UploadLimit(TypedDict):
    """The most that an upload may hold."""

    max_size_bytes: int


class NewInput(Input):
    """An input that waits for its bytes."""

    upload: UploadTicket
