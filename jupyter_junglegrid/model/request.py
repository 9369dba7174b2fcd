"""What a client asks for when it submits a job. Unknown fields are ignored."""

from __future__ import annotations

import itertools
import re
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from ..errors import InvalidRequestError, TooLargeError
from ..runner.masking import MIN_SECRET_CHARS
from ..text.units import MAX_DURATION_S
from .auto import Auto, Fetch
from .paths import is_contained_path
from .ports import MAX_FORWARDS, read_port
from .variables import Digest, Name, Tick, Variable

MAX_BODY_BYTES = 4 << 20
MAX_CODE_CHARS = 1 << 20
MAX_METADATA_BYTES = 16 << 10
MAX_NODES = 64
MAX_NAMES = 10_000

Label = Annotated[str, Meta(max_length=200)]
PathText = Annotated[str, Meta(max_length=4096)]
# A locked requirement has a hash for each of its wheels.
_Requirement = Annotated[str, Meta(max_length=32_768)]
Amount = Annotated[float, Meta(ge=0, le=1e9)]


class Script(Struct):
    """A Python file that is run as a program."""

    filename: Label
    text: str


class NotebookCell(Struct):
    """Which lines of a job's code are one cell of a notebook."""

    lines: Annotated[int, Meta(ge=1, le=MAX_CODE_CHARS)]
    # Whether the next cell runs even if this one raises.
    may_fail: bool = False


# Many cells open with these lines, which would not tell one from another in a list.
_OPENERS = (
    r"import |from |try:|except\b|else:|finally:|pass\b|%%|%(?:matplotlib|load_ext|config|env)\b"
    r"""|@|['"]{3}\s*$|[\w ]+,\s*$|with torch\.(?:no_grad|inference_mode)\(\):\s*$"""
)


class Origin(Struct, omit_defaults=True):
    """Where a job came from."""

    notebook: PathText | None = None
    cell_number: Annotated[int, Meta(ge=0, lt=1 << 31)] | None = None
    cell_id: Label | None = None
    # The kernel, and the tick of its clock at which it made this request.
    kernel: Label | None = None
    tick: Tick = 0
    # The client's interpreter and its choice of GPUs, for a job on the same computer.
    python: PathText | None = None
    gpu_variables: dict[str, str] | None = None


class JobRequest(Struct, kw_only=True, omit_defaults=True):
    """A job's code, inputs and needs."""

    name: Label | None = None
    code: str | None = None
    # For a whole notebook, how `code` divides into cells.
    cells: Annotated[list[NotebookCell], Meta(max_length=10_000)] | None = None
    command: str | list[str] | None = None
    script: Script | None = None
    args: list[str] | None = None
    environment: dict[str, str] | None = None
    timeout_seconds: Annotated[float, Meta(gt=0, le=MAX_DURATION_S)] | None = None
    provider_target: Label | None = None
    gpu_vendor: Label | None = None
    runtime: Label | None = None
    template: Label | None = None
    image: PathText | None = None
    workload_type: Label | None = None
    session: Annotated[str, Meta(min_length=1, max_length=200)] | None = None
    # The client whose default session runs the job when no session is named.
    client_id: Label | None = None
    origin: Origin | None = None
    metadata: dict[str, Any] | None = None

    # What the job runs in.
    execution_mode: Literal["vm_script", "container"] | None = None
    framework: Label | None = None
    requirements: Annotated[list[_Requirement], Meta(max_length=1000)] | None = None
    labels: dict[str, str] | None = None
    assume_rocm: bool | None = None
    input_files: Annotated[list[Label], Meta(max_length=100)] | None = None
    script_files: Annotated[list[Label], Meta(max_length=100)] | None = None
    expected_artifacts: Annotated[list[PathText], Meta(max_length=100)] | None = None

    # What it is given, and gives back. Secrets are taken out before a request is stored.
    secrets: dict[str, str] | None = None
    # The digest of a manifest for each pattern that chose files.
    files: Annotated[dict[PathText, Digest], Meta(max_length=1000)] | None = None
    import_paths: Annotated[list[PathText], Meta(max_length=100)] | None = None
    variables: Annotated[list[Variable], Meta(max_length=MAX_NAMES)] | None = None
    # The modules that those need, and the names that the code assigns or alters.
    imports: Annotated[list[Name], Meta(max_length=MAX_NAMES)] | None = None
    assigns: Annotated[list[Name], Meta(max_length=MAX_NAMES)] | None = None
    outputs: Annotated[list[Name], Meta(max_length=100)] | None = None
    # These come back too if they share objects with an output, as its optimizer does.
    output_mates: Annotated[list[Name], Meta(max_length=100)] | None = None
    # Files, folders and globs in the workspace that come back, as artifacts do.
    output_paths: Annotated[list[PathText], Meta(max_length=10_000)] | None = None
    # Each is [LOCAL:]REMOTE, a port to forward for as long as the job or its session lasts.
    ports: Annotated[list[Label], Meta(max_length=MAX_FORWARDS)] | None = None
    background: bool | None = None
    # It is given all that a borrowed machine saved.
    trust: bool | None = None
    # A notebook waits for the cell, and can do these.
    accepts_input: bool | None = None
    shows_widgets: bool | None = None
    auto: Auto | None = None
    fetch: Fetch | None = None

    # What it runs on.
    requires_gpu: bool | None = None
    # A rented machine that is new, and that only its session and jobs which name it may use.
    own_machine: bool | None = None
    gpu_type: Label | None = None
    gpu_count: Annotated[int, Meta(ge=0, le=1024)] | None = None
    min_vram_gb: Amount | None = None
    disk_gb: Amount | None = None
    # At least this many processors and this much memory, for each machine.
    cpus: Amount | None = None
    memory_gb: Amount | None = None
    nodes: Annotated[int, Meta(ge=1, le=MAX_NODES)] | None = None
    preferred_gpu_family: Label | None = None
    avoid_gpu_families: Annotated[list[Label], Meta(max_length=100)] | None = None
    region_preference: Label | None = None
    region_mode: Literal["prefer", "strict"] | None = None
    size: Label | None = None
    spot: bool | None = None
    optimize_for: Literal["balanced", "cost", "speed"] | None = None

    # What it may cost.
    max_price_per_hour: Amount | None = None
    budget_usd: Amount | None = None
    keepalive: bool | None = None
    # How many times to start again on a new machine, if its own is taken away.
    recover: Annotated[int, Meta(ge=0, le=100)] | None = None

    def __post_init__(self) -> None:
        if sum((self.code is not None, bool(self.command), bool(self.script))) > 1:
            raise InvalidRequestError("Give only one of `code`, `command` and `script`.")
        if self.cells and (
            self.code is None or sum(cell.lines for cell in self.cells) != self.code.count("\n") + 1
        ):
            raise InvalidRequestError("The `lines` of `cells` must add up to those of `code`.")
        if self.image and not re.fullmatch(r"[A-Za-z0-9\[][!-~]*", self.image):
            raise InvalidRequestError("`image` must be an image's name, as in rocm/pytorch:latest.")
        if len(self.script.text if self.script else self.code or "") > MAX_CODE_CHARS:
            raise TooLargeError(
                f"The code is over the limit of {MAX_CODE_CHARS:,} characters. "
                "Have the job download its data instead of holding it."
            )
        if self.script and not re.fullmatch(r"(?!\.+$)[^/\\\0]+", self.script.filename):
            raise InvalidRequestError("`script.filename` must be a file's name, with no folder.")
        _check_environment("environment", self.environment or {})
        check_secrets(self.secrets or {})
        if (self.variables or self.outputs) and self.code is None:
            raise InvalidRequestError("Only a cell has variables. Give `code`, or use artifacts/.")
        for path in (*(self.output_paths or ()), *(self.auto.folders if self.auto else ())):
            if not is_contained_path(path):
                raise InvalidRequestError(
                    f"{path[:200]!r} is not a path inside the workspace. Give one such as out/."
                )
        for port in self.ports or ():
            read_port(port)
        if any("\0" in word for word in self.argv):
            raise InvalidRequestError("`command` and `args` cannot hold a NUL character.")
        if self.metadata and len(msgspec.json.encode(self.metadata)) > MAX_METADATA_BYTES:
            raise TooLargeError(f"`metadata` is over the limit of {MAX_METADATA_BYTES:,} bytes.")

    @property
    def argv(self) -> list[str]:
        """The program and its arguments; for a script, the arguments alone."""
        if isinstance(self.command, str):
            is_command_line = not self.args and len(self.command.split()) > 1
            words = ["/bin/sh", "-c", self.command] if is_command_line else [self.command]
        else:
            words = self.command or []
        return [*words, *(self.args or [])]

    @property
    def cell_sources(self) -> list[str]:
        lines = iter((self.code or "").split("\n") if self.cells else ())
        return ["\n".join(itertools.islice(lines, cell.lines)) for cell in self.cells or ()]

    @property
    def asks_for_amd(self) -> bool:
        is_named = (self.gpu_vendor or "").lower() == "amd" or (
            self.runtime or ""
        ).lower() == "rocm"
        return is_named or (bool(self.gpu_type) and not self.asks_for_nvidia)

    @property
    def asks_for_nvidia(self) -> bool:
        return (self.gpu_vendor or "").lower() == "nvidia"

    @property
    def value_blobs(self) -> set[str]:
        blobs = [blob for each in self.variables or () for blob in (each.blob, each.labels)]
        return set(filter(None, [*blobs, self.auto.settings if self.auto else None]))

    @property
    def has_session(self) -> bool:
        return bool(self.session or self.client_id)

    @property
    def title(self) -> str:
        if self.name:
            return self.name
        if self.script:
            return self.script.filename
        patterns = (rf"^[ \t]*(?!{_OPENERS})([^\s#)].{{0,79}})", r"^[ \t]*([^\s#].{0,79})")
        matches = (re.search(pattern, self.code or "", re.MULTILINE) for pattern in patterns)
        first_line = next(filter(None, matches), None)
        return (
            first_line[1].strip()
            if first_line
            else " ".join(self.argv)[:80] or self.image or "cell"
        )


def check_secrets(secrets: dict[str, str]) -> None:
    _check_environment("secrets", secrets)
    for name, value in secrets.items():
        if len(value.strip()) < MIN_SECRET_CHARS:
            raise InvalidRequestError(
                f"The secret {name} has fewer than {MIN_SECRET_CHARS} characters, too few to mask. "
                "Check its value, or pass it with --env."
            )


def _check_environment(field: str, variables: dict[str, str]) -> None:
    for name, value in variables.items():
        if not re.fullmatch(r"[^=\0]+", name) or "\0" in value:
            raise InvalidRequestError(
                f"`{field}` cannot hold {name!r}: a name is not empty and has no '=', "
                "and neither a name nor a value has a NUL character."
            )
