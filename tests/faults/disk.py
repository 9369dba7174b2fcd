"""The laptop's disk, which fills up, and which keeps only what was synced when the power goes."""

import asyncio
import builtins
import errno
import io
import os
import sqlite3

_open, _connect = io.open, sqlite3.connect


class Disk:
    def __init__(self, home):
        self._home = home
        self._synced_sizes = {}
        self._synced_store = _connect(":memory:")
        # "files" leaves the store what room it has in its own files already; "all" does not.
        self.full_for = None
        self.replacements = [(builtins, "open", self._open), (io, "open", self._open)]
        self.replacements.append((os, "fsync", self._note_sync))

    def close(self):
        self._synced_store.close()

    def note_checkpoint(self, database):
        database.backup(self._synced_store)

    def cut_power(self, store, loses):
        """The system writes each file in its own time, so either part can be the one behind."""
        if "store" in loses:
            self._synced_store.backup(store._db)
        for path in self._home.glob("jobs/**/*") if "files" in loses else ():
            if path.is_file():
                synced = self._synced_sizes.get(path.stat().st_ino, 0)
                os.truncate(path, (min(synced, path.stat().st_size) * 3 + path.stat().st_size) // 4)

    def _note_sync(self, descriptor):
        status = os.fstat(descriptor)
        self._synced_sizes[status.st_ino] = status.st_size

    def _open(self, path, mode="r", *arguments, **options):
        file = _open(path, mode, *arguments, **options)
        is_ours = asyncio._get_running_loop() and str(path).startswith(str(self._home))
        return _FillingFile(file, self) if is_ours and mode[0] in "wa" else file


class _FillingFile:
    def __init__(self, file, disk):
        self._file, self._disk = file, disk

    def __getattr__(self, name):
        return getattr(self._file, name)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._file.close()

    def write(self, data):
        if self._disk.full_for:
            self._file.write(data[: len(data) // 3])
            raise OSError(errno.ENOSPC, "the disk is full")
        return self._file.write(data)
