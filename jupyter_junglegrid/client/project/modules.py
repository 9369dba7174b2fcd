"""Follows imports to the project's own source files, as Python would, without running any."""

from __future__ import annotations

import ast
import contextlib
import functools
import os
import stat
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from importlib.machinery import PathFinder
from pathlib import Path

from ...errors import InvalidRequestError
from .digests import Digests
from .walk import FOLDER_MARKS, Source, is_ordinary, is_within

MAX_MODULES = 10_000
_MAX_DATA_BYTES = 1 << 20
_NOT_DATA = (".py", ".pyc", ".pyd", ".so", ".dll", ".dylib", ".ipynb")
_INSTALLED = frozenset(("site-packages", "dist-packages"))


class ModuleFinder:
    """Paths here are relative to the root; a folder's ends with a slash, or is empty."""

    def __init__(self, root: str, digests: Digests) -> None:
        self._root = root
        self._digests = digests
        self._base = os.path.join(root, "")
        self._search_path: tuple[str, ...] | None = None
        self._folders: dict[str, int] = {}

    def folders(self, search_path: Sequence[str]) -> dict[str, int]:
        """Map the project's folders on a search path to their places in it."""
        if tuple(search_path) != self._search_path:
            self._search_path, self._folders = tuple(search_path), {}
            for place, entry in enumerate(search_path):
                if (folder := self._own_folder(entry)) is not None:
                    self._folders.setdefault(folder, place)
        return self._folders

    def find(self, imports: Iterable[str], search_path: Sequence[str]) -> dict[str, Source]:
        found: dict[str, Source] = {}
        seen: set[str] = set()
        pending = list(imports)
        while pending:
            if (name := pending.pop()) in seen:
                continue
            seen.add(name)
            for folder, path in self._resolve(name.split("."), search_path, found):
                source = os.path.realpath(self._base + path)
                if path in found or not is_within(source, self._root):
                    continue
                with contextlib.suppress(OSError):
                    if stat.S_ISREG((status := os.stat(source)).st_mode):
                        found[path] = source, status
                        if not path.endswith(".py"):
                            continue
                        package = ".".join(path[len(folder) :].split("/")[:-1])
                        digest = self._digests.read(path, source, status).digest
                        pending += read_imports(source, package, digest)
                if len(found) > MAX_MODULES:
                    raise InvalidRequestError(
                        f"Importing {name} is over the limit of {MAX_MODULES:,} local modules. "
                        "Install it with --pip, and use --no-auto."
                    )
        return found

    def _own_folder(self, entry: str) -> str | None:
        real = Path(os.path.realpath(os.path.join(self._root, entry)))
        if not real.is_relative_to(self._root):
            return None
        parts = real.relative_to(self._root).parts
        folders = [Path(self._root, *parts[: count + 1]) for count in range(len(parts))]
        # When the root is a home folder, Python itself may lie below it.
        if any(map(_is_installation, folders)) or os.path.isfile(real / "sysconfig.py"):
            return None
        return "".join(f"{part}/" for part in parts)

    def _resolve(
        self, parts: list[str], search_path: Sequence[str], found: dict[str, Source]
    ) -> Iterator[tuple[str, str]]:
        """Yield the files that one import needs, each with its folder on the search path."""
        folders = self.folders(search_path)
        portions = [(folder, folder) for folder in folders]
        for depth, part in enumerate(parts):
            inner = []
            for folder, parent in portions if part.isidentifier() else ():
                path = parent + part
                is_folder = _is_spelled_so(self._base + path, os.path.isdir)
                is_package = is_folder and os.path.isfile(f"{self._base}{path}/__init__.py")
                if is_package or _is_spelled_so(f"{self._base}{path}.py", os.path.isfile):
                    # A namespace package gives way to a regular one anywhere on the path.
                    rivals = search_path if depth else search_path[: folders[folder]]
                    if f"{path}/__init__.py" not in found and not _is_among(parts[0], rivals):
                        files = self._sources(f"{path}/", set()) if is_package else [f"{path}.py"]
                        yield from ((folder, file) for file in files)
                    return
                if is_folder:
                    inner.append((folder, f"{path}/"))
            if not (portions := inner):
                return
        if not _is_among(parts[0], search_path):
            for folder, path in portions:
                yield from ((folder, file) for file in self._sources(path, set(), is_deep=False))

    def _sources(self, path: str, seen: set[str], *, is_deep: bool = True) -> Iterator[str]:
        real = os.path.realpath(self._base + path)
        if real in seen or not is_within(real, self._root) or _is_installation(Path(real)):
            return
        seen.add(real)
        with contextlib.suppress(OSError), os.scandir(real) as entries:
            for entry in sorted(entries, key=os.DirEntry.is_symlink):
                if entry.name.endswith(".py") and entry.name[:-3].replace("-", "_").isidentifier():
                    yield path + entry.name
                elif is_deep and entry.name.isidentifier() and entry.is_dir():
                    yield from self._sources(f"{path}{entry.name}/", seen)
                elif is_deep and _is_small_data(entry):
                    yield path + entry.name


def _is_small_data(entry: os.DirEntry[str]) -> bool:
    is_plain = entry.is_file(follow_symlinks=False) and is_ordinary(entry.name)
    is_data = not entry.name.startswith(".") and not entry.name.endswith(_NOT_DATA)
    return is_plain and is_data and entry.stat().st_size <= _MAX_DATA_BYTES


def _is_spelled_so(path: str, exists: Callable[[str], bool]) -> bool:
    """Python minds the case of a module's name, even where the disk does not."""
    with contextlib.suppress(OSError):
        return exists(path) and os.path.basename(path) in os.listdir(os.path.dirname(path))
    return False


def _is_installation(folder: Path) -> bool:
    return folder.name in _INSTALLED or any(os.path.lexists(folder / m) for m in FOLDER_MARKS)


def _is_among(name: str, search_path: Sequence[str]) -> bool:
    """Tell whether a module or a regular package of this name is in one of these folders."""
    spec = PathFinder.find_spec(name, [entry for entry in search_path if os.path.isabs(entry)])
    return name in sys.builtin_module_names or bool(spec and spec.origin)


@functools.lru_cache(maxsize=MAX_MODULES)
def read_imports(source: str, package: str, _digest: str) -> tuple[str, ...]:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(Path(source).read_bytes())
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return ()  # The file still goes, and the job's Python says what is wrong with it.
    names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            parents = package.split(".")
            base = parents[: max(0, len(parents) + 1 - node.level)] if node.level else []
            module = ".".join(filter(None, [*base, node.module]))
            names += [f"{module}.{alias.name}".removesuffix(".*") for alias in node.names]
    return tuple(names)
