"""The shapes of the routes that reach a machine beside its jobs."""

from typing import NotRequired, TypedDict

from ..runner.protocol.door_messages import FileEntry


class Wish(TypedDict, total=False):
    """What a caller says of the machine and the workspace that it means."""

    job: str
    session: str
    target: str
    kernel: str
    notebook: str


class Forward(TypedDict):
    """A machine's port that is reached on the orchestrator's loopback."""

    message: str
    machine: str
    remote_port: int
    local_port: int
    url: str


class ForwardList(TypedDict):
    """A machine's forwarded ports."""

    forwards: list[Forward]


class WorkspaceFiles(TypedDict):
    """What a folder of a workspace holds."""

    machine: str
    files: list[FileEntry]
    # The job by which the workspace was found.
    job_id: NotRequired[str]
