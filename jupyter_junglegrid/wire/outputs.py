"""What a job has shown or asked, as the events of its live log carry it."""

from typing import Any, NotRequired, TypedDict

# One output in several forms, or the metadata of each, by MIME type.
MimeBundle = dict[str, Any]


class Display(TypedDict):
    """The data of a ``display``, an ``update`` or a ``result`` event."""

    data: MimeBundle
    metadata: MimeBundle
    display_id: NotRequired[str | None]


class Traceback(TypedDict):
    """The data of an ``error`` event: an exception that the job's code did not catch."""

    ename: str
    evalue: str
    traceback: list[str]


class Prompt(TypedDict):
    """The data of a ``prompt`` event: the job waits for its user to type something."""

    number: int
    prompt: str
    is_password: bool
