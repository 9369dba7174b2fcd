"""Packs the runner's source into the one file that machines run."""

from __future__ import annotations

import functools
import importlib.metadata
import importlib.resources
import io
import zipfile
from pathlib import Path

_SOURCE = Path(__file__).parent.parent / "runner"
_PACKAGE = "junglegrid_runner"


@functools.cache
def build_zipapp() -> bytes:
    """Return the archive. The same source always gives the same bytes."""
    files = {"__main__.py": f"from {_PACKAGE}.cli import main\n\nmain()\n".encode()}
    for path in sorted(_SOURCE.rglob("*.py")):
        files[f"{_PACKAGE}/{path.relative_to(_SOURCE).as_posix()}"] = path.read_bytes()
    files[f"{_PACKAGE}/values/_cloudpickle.py"] = _read_cloudpickle()
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def _read_cloudpickle() -> bytes:
    """Return the one module that holds all of cloudpickle, followed by its licence."""
    files = importlib.metadata.files("cloudpickle") or []
    licences = [file.read_text("utf-8") for file in files if file.name.startswith("LICENSE")]
    notice = "".join(f"# {line}\n" for text in licences for line in text.splitlines())
    source = importlib.resources.files("cloudpickle").joinpath("cloudpickle.py").read_bytes()
    return source + b"\n" + notice.encode()
