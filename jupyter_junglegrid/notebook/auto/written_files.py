"""Brings the files that a session wrote, once a local cell names them."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Callable
from pathlib import Path, PurePosixPath

from ...client.job import Job
from ...errors import JungleGridError
from ...model.paths import is_contained_path
from ...runner.files.output_paths import WILDCARD, is_output
from ...runner.protocol import messages
from ...runner.protocol.frames import ARTIFACTS
from ...text.units import format_bytes
from .named_paths import LISTING, Mentions
from .newer import Ledger, Newer, Place
from .sent_files import MAX_GUESSED_BYTES, MAX_UNASKED_BYTES, version_of

# What a shell, an editor, Python or an unpickler would run, or read as it starts.
_CODE = re.compile(
    r"""(^|/)(\.|(site|dist)-packages/|pyvenv\.cfg$|(gnu)?makefile$|setup\.cfg$|pyproject\.toml$
    |requirements.*\.txt$|package\.json$|(jupyter|ipython)_\w*config)
    |\.(py[cdiwz]?|ipy|ipynb|so(\.\d+)*|dll|dylib|exe|(ba|z)?sh|bat|cmd|ps1|[cm]?js|whl|egg|pkl|pickle
    |joblib|dill)$""",
    re.VERBOSE | re.IGNORECASE,
)
_MAX_LISTED = 5


class WrittenFiles:
    """The ledger's files: noted as a cell ends, and chosen as a local cell begins."""

    def __init__(self, ledger: Ledger, warn: Callable[[str], None]) -> None:
        self._ledger = ledger
        self._warn = warn
        # For each file, the project's folder at the time that its cell ran.
        self._roots: dict[str, str] = {}
        # Those that are here now, and that are listed only so that they are not sent back.
        self._fetched: set[Newer] = set()
        # The artifacts that each session has delivered. People move those, so it keeps its own.
        self._delivered: dict[Place, dict[str, Newer]] = {}

    @property
    def has_delivered(self) -> bool:
        return bool(self._delivered)

    def note(self, place: Place, changes: messages.Changes, root: str, tick: int) -> None:
        base = root.replace(os.sep, "/")
        found = {**dict.fromkeys(changes.get("deleted", ()), -1), **changes.get("written", {})}
        for path, size in found.items():
            if not is_contained_path(path.removesuffix("/")):
                continue
            whole = f"{base}/{path}"
            if size < 0 and path.endswith("/"):
                for inner in [each for each in self._ledger.files if each.startswith(whole)]:
                    self._ledger.files[inner].is_deleted = True
            newer = Newer(place, None, tick, max(size, 0), is_deleted=size < 0)
            newer.own_version = version_of(whole)
            self._ledger.files[whole], self._roots[whole] = newer, root
            if size < 0 and newer.own_version is None:
                del self._ledger.files[whole]
        if both := [
            path for path in changes.get("written", ()) if os.path.isfile(f"{base}/{path}")
        ]:
            self._warn_of_open(both, root)

    def _warn_of_open(self, paths: list[str], root: str) -> None:
        """A database's connection would go on reading the old file, and writing to it."""
        import psutil  # noqa: PLC0415 - most cells rewrite no file

        with contextlib.suppress(psutil.Error, OSError):
            held = {file.path for file in psutil.Process().open_files()}
            if names := [p for p in paths if os.path.realpath(os.path.join(root, p)) in held]:
                self._warn(
                    f"This cell changed {_list(names)}, which the notebook has open. To see the "
                    "change there, close it and open it again."
                )

    def mark_fetched(self, path: Path) -> None:
        if newer := self._ledger.files.get(path.as_posix()):
            newer.own_version = version_of(str(path))
            self._fetched.add(newer)

    def note_delivered(self, paths: list[Path], place: Place, tick: int) -> None:
        for path in paths:
            self.mark_fetched(path)
            if (whole := path.as_posix()) not in self._ledger.files:
                self._delivered.setdefault(place, {})[whole] = Newer(place, None, tick)

    def warn_of_deleted_artifacts(self, place: Place, mentions: Mentions) -> None:
        """Or a cell would resume from a checkpoint that its user believes to be gone."""
        delivered = self._delivered.get(place, {}) if mentions else {}
        gone = {whole: newer for whole, newer in delivered.items() if not os.path.lexists(whole)}
        if named := sorted({path for paths in _match(mentions, gone).values() for path in paths}):
            self._delivered[place] = {k: v for k, v in delivered.items() if k not in named}
            self._warn(
                f"{_list(named)} is gone here, but this cell still sees the session's copy. "
                "To be rid of that too, delete it in a remote cell."
            )

    def take_deleted(self, place: Place, root: str) -> list[str]:
        """Return what came from a session and has been deleted here, each folder after its files.

        A file that never came is not the user's to delete unseen.
        """
        paths: set[str] = set()
        for whole, newer in list(self._ledger.files.items()):
            is_ours = newer in self._fetched and newer.place is place and self._roots[whole] == root
            if is_ours and not os.path.lexists(whole) and os.path.isdir(root):
                del self._ledger.files[whole]
                path = PurePosixPath(whole[len(root) + 1 :])
                paths.update(str(p) for p in (path, *path.parents) if not Path(root, p).exists())
        return sorted(paths, reverse=True)

    def waiting(self) -> dict[str, Newer]:
        return {path: n for path, n in self._ledger.files.items() if n not in self._fetched}

    def choose(
        self, mentions: Mentions, other_than: Place | None, settled: set[str], *, trust: bool
    ) -> dict[tuple[Place, str], list[str]]:
        """Return the paths to fetch, by their session and their project. Warn of all others.

        Files that are in ``settled`` are passed over, and those that are dealt with now are added.
        """
        found = self.waiting().items() if mentions else ()
        waiting = {path: newer for path, newer in found if newer.place is not other_than}
        waiting = {path: newer for path, newer in waiting.items() if path not in settled}
        if LISTING in mentions and (names := [p for p in waiting if not os.path.lexists(p)]):
            self._warn(f"A session has written {_list(names)}, which comes when a cell names it.")
        chosen: dict[tuple[Place, str], list[str]] = {}
        for pattern, paths in _match(mentions, waiting).items():
            size = sum(waiting[path].size for path in paths)
            is_sure = mentions[pattern] or len(paths) == 1
            if size > (MAX_UNASKED_BYTES if is_sure else MAX_GUESSED_BYTES):
                if is_sure and (whole := os.path.abspath(pattern)) not in settled:
                    settled.add(whole)  # Not its files, each of which may be small enough.
                    self._warn_of(
                        [pattern], f"It is {format_bytes(size)}, too much to come unasked."
                    )
                continue
            settled.update(paths)
            for path in self._admit({path: waiting[path] for path in paths}, trust):
                group = chosen.setdefault((waiting[path].place, self._roots[path]), [])
                group.append(path[len(self._roots[path]) + 1 :])
        return {where: list(dict.fromkeys(paths)) for where, paths in chosen.items()}

    def save(self, job: Job, root: str, paths: list[str]) -> dict[str, int]:
        """Save what a fetch has brought, and return the sizes of the files."""
        wanted, saved = set(paths), {}
        folders = tuple(path for path in paths if path.endswith("/"))
        is_trusted = job.info.get("trusts_pickles", False)
        for artifact in job.artifacts():
            prefix = "" if artifact.is_output else ARTIFACTS
            name = prefix + artifact.filename
            is_inside = name.startswith(folders) and (is_trusted or not _CODE.search(name))
            if not (name in wanted or is_inside):
                continue
            try:
                path, kept_copy = artifact.download(Path(root, prefix))
            except JungleGridError as error:
                self._warn(str(error))
                continue
            if kept_copy:
                self._warn(f"The session has rewritten {name}. Yours is kept as {kept_copy.name}.")
            self.mark_fetched(path)
            saved[name] = artifact.size_bytes
        for folder in folders:
            self.mark_fetched_folder(f"{Path(root).as_posix()}/{folder}")
        if missing := sorted(wanted - saved.keys() - set(folders)):
            self.warn_of_failure(missing, "It is a link, is no longer there, or cannot be read.")
        return saved

    def make_folder(self, whole: str) -> None:
        if Path(whole).resolve().is_relative_to(Path(self._roots[whole]).resolve()):
            with contextlib.suppress(OSError):  # The cell then fails where it uses it.
                os.makedirs(whole, exist_ok=True)

    def mark_fetched_folder(self, whole: str) -> None:
        self._ledger.files.pop(whole, None)

    def warn_of_failure(self, paths: list[str], reason: str) -> None:
        self._warn(f"A session wrote {_list(paths)}, which could not be fetched. {reason}")

    def _admit(self, files: dict[str, Newer], trust: bool) -> list[str]:
        admitted, deleted, edited, code = [], [], [], []
        for whole, newer in files.items():
            path = whole[len(self._roots[whole]) + 1 :]
            is_code = _CODE.search(path) or (os.path.isfile(whole) and _is_program(whole))
            if not whole.endswith("/") and version_of(whole) != newer.own_version:
                edited += [] if newer.is_deleted else [whole]
                self._fetched.add(newer)
            elif newer.is_deleted:
                deleted += [whole] if os.path.lexists(whole) else []
            elif is_code and not (trust or newer.place.is_trusted):
                code.append(whole)
            elif whole.endswith("/") and not newer.size:
                self.make_folder(whole)
                self.mark_fetched_folder(whole)
            else:
                admitted.append(whole)
        if deleted:
            self._warn(f"A cell deleted {_list(deleted)} on its machine. Your copy is still here.")
        if edited:
            self._warn(
                f"A session wrote {_list(edited)}. You have changed yours since, so it stays."
            )
        if code:
            self._warn_of(code, "It could run code here, so it needs --trust.")
        return admitted

    def _warn_of(self, paths: list[str], reason: str) -> None:
        self.warn_of_failure(paths, f"{reason} To get it, add --output PATH to a remote cell.")


def _match(mentions: Mentions, files: dict[str, Newer]) -> dict[str, list[str]]:
    """Find the files that each mention stands for, and the folders on the way to it."""
    by_start: dict[str, list[str]] = {}
    for whole in files:
        for parent in (Path(whole), *Path(whole).parents):
            by_start.setdefault(parent.as_posix(), []).append(whole)
    found = {}
    for text in mentions:
        path = Path(os.path.abspath(os.path.expanduser(text)))
        if Path.cwd().is_relative_to(path):
            continue
        paths = by_start.get(path.as_posix(), [])
        if not paths and WILDCARD.search(text):
            paths = [whole for whole in files if is_output(whole.rstrip("/"), [path.as_posix()])]
        folders = (f"{parent.as_posix()}/" for parent in path.parents)
        paths = paths + [each for each in folders if each in files and not files[each].is_deleted]
        if paths:
            found[text] = paths
    return found


def _is_program(path: str) -> bool:
    return os.name == "posix" and os.access(path, os.X_OK)


def _list(paths: list[str]) -> str:
    names = [os.path.relpath(path) if os.path.isabs(path) else path for path in paths[:_MAX_LISTED]]
    more = f" and {len(paths) - _MAX_LISTED:,} more" if paths[_MAX_LISTED:] else ""
    return ", ".join(names) + more
