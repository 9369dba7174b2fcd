"""Keeps the zipapp's bytecode, which zipimport would compile twice over at every start."""

from __future__ import annotations

import contextlib
import marshal
import os
import sys
import zipimport
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import source_hash, spec_from_file_location
from pathlib import Path
from types import CodeType

_SEAL_BYTES = 8


def keep_bytecode(home: Path | None) -> None:
    """Have the rest of this package compiled once, and kept in the runner's folder if given."""
    if isinstance(archive := __spec__.loader, zipimport.zipimporter):
        sys.meta_path.insert(0, _Finder(archive, home and home.absolute() / "bytecode"))


class _Finder:
    def __init__(self, archive: zipimport.zipimporter, folder: Path | None) -> None:
        self._archive = archive
        self._folder = folder

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: object = None
    ) -> ModuleSpec | None:
        if name.startswith(f"{__package__}."):
            stem = os.path.join(self._archive.archive, *name.split("."))
            for file in (f"{stem}.py", f"{stem}/__init__.py"):
                with contextlib.suppress(OSError):
                    loader = _Loader(name, file, self._archive.get_data(file), self._folder)
                    return spec_from_file_location(name, file, loader=loader)
        return None


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, source: bytes, folder: Path | None) -> None:
        super().__init__(name, path)
        self._source = source
        self._kept = folder and folder / f"{name}.{sys.implementation.cache_tag}"

    def get_data(self, path: str) -> bytes:
        return self._source

    def get_code(self, fullname: str) -> CodeType:
        return self._read() or self._compile()

    def _read(self) -> CodeType | None:
        with contextlib.suppress(OSError):
            kept = self._kept.read_bytes() if self._kept else b""
            if kept[:_SEAL_BYTES] == self._seal(body := kept[_SEAL_BYTES:]):
                code: CodeType = marshal.loads(body)  # noqa: S302 - as private as the zipapp
                return code
        return None

    def _compile(self) -> CodeType:
        code = compile(self._source, self.path, "exec", dont_inherit=True)
        if self._kept:
            body = marshal.dumps(code)
            # No parents are made: a folder that was removed stays so.
            with contextlib.suppress(OSError):
                self._kept.parent.mkdir(exist_ok=True)
                self._kept.write_bytes(self._seal(body) + body)
        return code

    def _seal(self, body: bytes) -> bytes:
        """It matches no file that another build wrote, or that was only partly written."""
        return source_hash(f"{self.path!a} {sys.flags.optimize}".encode() + self._source + body)
