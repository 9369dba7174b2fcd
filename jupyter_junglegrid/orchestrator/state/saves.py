"""The home's folder of saves: a document for each workspace, and contents by their checksums."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import logging
import os
import shutil
import time
from collections.abc import Iterable
from pathlib import Path

import msgspec

from ...errors import ConflictError
from ...model.save import FORMAT, Entry, Save
from ...runner.disk import content_name, write_private

log = logging.getLogger(__name__)

# A content is stored just before the document that names it.
_GRACE_S = 3600


class _Format(msgspec.Struct):
    format: int


class Saves:
    """Each API key has a folder of its own, so that none can ask for another's contents."""

    def __init__(self, home: Path) -> None:
        self._root = home / "saves"
        self.get = functools.lru_cache(maxsize=32)(self._read)

    def folder(self, key_id: str | None) -> Path:
        return self._root / (key_id or "owner")

    def content(self, entry: Entry, key_id: str | None) -> Path:
        return self.folder(key_id) / content_name(entry.sha256)

    def has(self, entry: Entry, key_id: str | None) -> bool:
        with contextlib.suppress(OSError):
            if entry.sha256 and entry.size:
                os.utime(path := self.content(entry, key_id))  # It is wanted, so pruning spares it.
                return path.stat().st_size == entry.size
        return bool(entry.sha256 and not entry.size)

    def keep(self, entry: Entry, key_id: str | None, source: Path) -> None:
        if not self.has(entry, key_id):
            share(source, self.content(entry, key_id))

    def put(self, key: str, key_id: str | None, save: Save | None) -> None:
        path = self._document(key, key_id)
        try:
            if save is None:
                path.unlink(missing_ok=True)
            else:
                path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                write_private(path, msgspec.json.encode(save), sync=True)
        finally:
            self.get.cache_clear()

    def find_spare(self, needed: Iterable[str], files_s: float, left_s: float) -> list[Path]:
        """Return the documents that are past their time, and the contents that no other names."""
        now, spare = time.time(), []
        names = set(map(content_name, needed))
        for path in self._root.glob("*/*.json"):
            try:
                save = msgspec.json.decode(path.read_bytes(), type=Save)
            except msgspec.DecodeError:
                return []  # It may be a newer version's, and name any content.
            if now - save.saved_at > (left_s if path.name.startswith("job_") else files_s):
                spare.append(path)
            else:
                names.update(content_name(entry.sha256) for entry in save.files.values())
        contents = (path for path in self._root.glob("*/*") if path.suffix != ".json")
        return spare + [path for path in contents if path.name not in names]

    def delete(self, paths: Iterable[Path]) -> None:
        for path in paths:
            with contextlib.suppress(OSError):
                if time.time() - max(path.stat().st_mtime, path.stat().st_ctime) > _GRACE_S:
                    path.unlink()
        self.get.cache_clear()

    def _document(self, key: str, key_id: str | None) -> Path:
        name = key if key.startswith("job_") else hashlib.sha256(key.encode()).hexdigest()[:32]
        return self.folder(key_id) / f"{name}.json"

    def _read(self, key: str, key_id: str | None) -> Save | None:
        path = self._document(key, key_id)
        try:
            content = path.read_bytes()
            if msgspec.json.decode(content, type=_Format).format > FORMAT:
                raise ConflictError(f"A newer junglegrid saved {path}. Upgrade this one.")
            return msgspec.json.decode(content, type=Save)
        except FileNotFoundError:
            return None
        except msgspec.DecodeError as error:
            raise ConflictError(
                f"The list of saved files, {path}, is damaged ({error}). To go on without them, "
                "run `junglegrid save --discard`."
            ) from None


def share(source: Path, target: Path) -> None:
    """Give a file that never changes a second name."""
    target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    target.unlink(missing_ok=True)
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)
