"""The public ``Client``, which also gathers what goes along with a job, as ``run`` does."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, cast

from ..client import client
from ..client.job import Job
from ..errors import InvalidRequestError
from .job_options import JobOptions
from .source import read_script
from .submission import build_request

if TYPE_CHECKING:
    from .frontend import Frontend

Name = str | os.PathLike[str]
Names = Name | Iterable[Name]


class Client(client.Client):
    """Submits and finds jobs.

    It talks to the orchestrator at ``url`` (default ``JUNGLEGRID_URL``) if there is one, and
    otherwise to that of ``home`` (default ``JUNGLEGRID_HOME``), which it starts when needed.
    """

    def submit(  # noqa: PLR0913 - one keyword for each option
        self,
        code: str | None = None,
        *,
        command: str | Sequence[str] | None = None,
        target: str | None = None,
        session: str | None = None,
        env: Mapping[str, str] | None = None,
        timeout: float | str | None = None,
        script: Name | Mapping[str, str] | None = None,
        files: Names | None = None,
        pip: Names | None = None,
        requirements_file: Names | None = None,
        env_file: Names | None = None,
        secrets: str | Iterable[str] | Mapping[str, str] | None = None,
        **fields: Any,
    ) -> Job:
        """Start a cell's ``code``, a ``command`` or a Python ``script``, and return at once.

        ``files``, ``pip``, ``requirements_file``, ``env_file`` and ``secrets`` each take one or
        a list of what ``--file``, ``--pip``, ``-r``, ``--env-file`` and ``--secret`` take.
        ``secrets`` may also map names to values. With no ``session`` the job gets a clean process.
        Other keywords, such as ``name`` and ``args``, are sent as fields of the request.
        """
        # The API has fields of these two names as well, and those are mappings.
        if isinstance(files, Mapping):
            fields["files"], files = files, None
        if isinstance(script, Mapping):
            fields["script"], script = script, None
        values = dict(secrets) if isinstance(secrets, Mapping) else {}
        if isinstance(lines := fields.pop("requirements", None), str):
            lines = lines.splitlines()
        options = JobOptions(
            env=[*{**(fields.pop("environment", env) or {}), **values}.items()],
            file=_listed("files", files),
            pip=[*_listed("requirements", lines), *_listed("pip", pip)],
            requirement=_listed("requirements_file", requirements_file),
            env_file=_listed("env_file", env_file),
            secret=_listed("secrets", secrets),
        )
        gathered = build_request(
            options,
            cast("Frontend", SimpleNamespace(client=self)),  # It needs no more of one.
            script=read_script(Path(script)) if script else None,
            script_folder=Path(script).absolute().parent if script else None,
        )
        fields = {**gathered, **fields}
        return super().submit(
            code, command=command, target=target, session=session, timeout=timeout, **fields
        )


def _listed(keyword: str, given: Names | None) -> list[str]:
    try:
        names = [given] if isinstance(given, str | os.PathLike) else given or ()
        return [os.fsdecode(name) for name in names]
    except TypeError:
        raise InvalidRequestError(f"`{keyword}` takes a string or a list of strings.") from None
