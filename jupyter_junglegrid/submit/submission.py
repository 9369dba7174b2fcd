"""Makes a request of a job's options, and spools all that it needs before anything is rented."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, cast

from .. import wire
from ..client.blobs import Blob, send_blobs
from ..display.printing import say
from ..display.progress_bar import ProgressBar
from ..errors import InvalidRequestError
from ..runner.secret_names import looks_secret
from ..wire.omitting import if_known, pruned
from .frontend import Frontend
from .job_options import JobOptions
from .source import find_imports

if TYPE_CHECKING:
    from ..client.project import Project, ProjectFile

# The manifest of local modules, which no pattern chose.
MODULES = ""
_BUCKET = "s3://"


def build_request(
    options: JobOptions,
    frontend: Frontend,
    *,
    code: str | None = None,
    script: dict[str, str] | None = None,
    command: Sequence[str] | None = None,
    root: Path | None = None,
    script_folder: Path | None = None,
) -> wire.Request:
    """Return the request. ``root`` is the folder that the workspace stands for (default: here).

    The modules in ``script_folder`` that the script imports go along.
    """
    request = options.to_request() | read_environment(options)
    work = {"code": code, "script": script, "command": command}
    request |= cast("wire.Request", pruned(work))
    if requirements := _read_requirements(options):
        request["requirements"] = requirements
    request["origin"] = frontend.client.describe_origin()
    imports = find_imports(script["text"]) if script and script_folder else []
    add_files(request, options, frontend, root, imports, [str(script_folder)] if imports else [])
    return request


def read_environment(options: JobOptions, *, fills_in: bool = False) -> wire.Request:
    """Return a request's ``environment`` and ``secrets``, leaving out either if it is empty."""
    from_files: dict[str, str] = {}
    for path in options.env_file or ():
        from .env_file import read_env_file  # noqa: PLC0415 - keeps %load_ext quick

        from_files |= read_env_file(Path(path).expanduser(), fills_in=fills_in)
    plain = from_files | dict(options.env or ())
    # A value that has had a secret filled in is one too.
    known = (os.environ | from_files).items() if fills_in else ()
    parts = [value for name, value in known if looks_secret(name, value)]
    secrets = {
        name: value
        for name, value in from_files.items()
        if plain[name] is value and (looks_secret(name, value) or any(p in value for p in parts))
    }
    for name in options.secret or ():
        if not (value := plain.get(name) or os.environ.get(name)):
            raise InvalidRequestError(
                f"--secret {_if_name_like(name)}: no such environment variable is set here. Set "
                "it, as with os.environ[NAME] = getpass.getpass(), or give an --env-file."
            )
        secrets[name] = value
    environment = {name: value for name, value in plain.items() if name not in secrets}
    fields: wire.Request = {
        "environment": if_known(environment or None),
        "secrets": if_known(secrets or None),
    }
    return pruned(fields)


def add_files(
    request: wire.Request,
    options: JobOptions,
    frontend: Frontend,
    root: Path | None,
    imports: Sequence[str],
    search_path: Sequence[str] | None = None,
) -> None:
    if options.file or imports:
        project = open_project(root or Path.cwd(), frontend.client.api.home.path)
        search_path = sys.path if search_path is None else search_path
        groups = choose_files(request, options, project, imports, search_path)
        attach_files(request, groups, options, frontend)


def choose_files(
    request: wire.Request,
    options: JobOptions,
    project: Project,
    imports: Sequence[str],
    search_path: Sequence[str],
) -> dict[str, list[ProjectFile]]:
    """Return the local modules and the files of each ``--file``, and note what those import."""
    groups = {}
    if modules := project.local_modules(imports, search_path):
        groups[MODULES] = modules
        request["imports"] = sorted(project.packages_used_by(modules))
    for pattern in options.file or ():
        if pattern.startswith(_BUCKET):
            continue
        groups[pattern], notices = project.select([pattern])
        for notice in notices:
            say(notice)
    if groups and (paths := project.import_folders(search_path)):
        request["import_paths"] = paths
    return groups


def attach_files(
    request: wire.Request,
    groups: dict[str, list[ProjectFile]],
    options: JobOptions,
    frontend: Frontend,
) -> None:
    in_buckets = [pattern for pattern in options.file or () if pattern.startswith(_BUCKET)]
    if not (groups or in_buckets):
        return
    manifests = {pattern: _list_files(pattern, files) for pattern, files in groups.items()}
    digests = {pattern: manifest.digest for pattern, manifest in manifests.items()}
    request["files"] = digests | {
        path: frontend.client.api.list_bucket(path) for path in in_buckets
    }
    contents = (
        Blob(file.digest, file.size, file.path, file.source)
        for files in groups.values()
        for file in files
    )
    spool([*contents, *manifests.values()], options, frontend, "Sending files")


def spool(blobs: Sequence[Blob], options: JobOptions, frontend: Frontend, title: str) -> None:
    if blobs and not options.dry_run:
        with ProgressBar(title) as progress:
            send_blobs(frontend.client.api, blobs, progress)


@functools.lru_cache(maxsize=4)
def open_project(root: Path, home: Path) -> Project:
    from ..client.project import Project  # noqa: PLC0415 - keeps %load_ext quick

    return Project(root, home / "digests")


def _list_files(pattern: str, files: list[ProjectFile]) -> Blob:
    entries = [(file.path, file.digest, file.size, file.is_executable) for file in files]
    return Blob.of_json(pattern, entries)


def _read_requirements(options: JobOptions) -> list[str]:
    lines = []
    for path in options.requirement or ():
        from .requirements_file import read_requirements  # noqa: PLC0415 - keeps %load_ext quick

        lines += read_requirements(Path(path).expanduser())
    return [*lines, *(options.pip or ())]


def _if_name_like(word: str) -> str:
    """A token pasted in place of its name must not end up in the notebook's output."""
    name, equals, _ = word.partition("=")
    return name + "=…" * len(equals) if name.isupper() or len(name) < 20 else f"{name[:3]}…"
