"""The notebook's side of the settings that go along: which were set here, and which stay home."""

from __future__ import annotations

import ast
import base64
import contextlib
import functools
import os
import re
import sys
import types
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ...client.blobs import Blob
from ...runner.library_settings import (
    ATTRIBUTES,
    FOLDERS,
    IN_THE_TABLE,
    OF_ONE_COMPUTER,
    LibrarySettings,
    Snapshot,
)
from ...runner.library_settings.table import list_log_files
from ...runner.secret_names import looks_secret
from ...runner.values import CannotTravelError
from ...runner.values.in_place import is_refreshable
from ...spool import digest_of
from ...wire import requests as wire
from ..magic_code import shell_call

# A module's functions may change the globals that they declare, and containers that start empty.
_MODULE_STATE = re.compile(
    r"^\s+global +([\w, ]+)|^(\w+)(?:: [^=\n]+)? = (?:\[\]|\{\}|(?:set|dict|list)\(\))",
    re.MULTILINE,
)


class NotebookSettings:
    """Learns from cells' text what counts as a setting, and describes those for a request."""

    def __init__(self, namespace: dict[str, Any], tell: Callable[[str], None]) -> None:
        self._namespace = namespace
        self._tell = tell
        self._settings = LibrarySettings(namespace, "")
        self._variables: dict[str, None] = {}
        self._dotted: dict[str, None] = {}
        # A cell has set variables whose names its text does not have next to `environ`.
        self._has_loose_variables = False
        self._keys: set[str] = set()
        # Of the local cells. What only remote ones have set needs no word that it stays here.
        self.local_words: set[str] = set()
        self._described: tuple[Snapshot, Blob] | None = None
        # The worker that has the settings as they were when its last cell ended.
        self._agreed: tuple[str | None, Snapshot] = (None, {})
        self._handed_out: Snapshot = {}
        self._own_modules: tuple[object, list[types.ModuleType]] = (None, [])

    def learn(self, statements: Iterable[ast.stmt]) -> None:
        for node in (node for statement in statements for node in ast.walk(statement)):
            match node:
                case ast.Attribute() | ast.Subscript() if not isinstance(node.ctx, ast.Load):
                    if isinstance(node, ast.Subscript) and _is_environ(node.value):
                        self._learn_variable(node.slice)
                    else:
                        self._learn_attribute(ast.unparse(node).partition("[")[0])
                case ast.Call(ast.Attribute(owner, "setdefault" | "pop" | "update"), arguments) if (
                    _is_environ(owner)
                ):
                    self._learn_variable(arguments[0] if arguments else node)
                case ast.Dict(keys):
                    self._keys.update(str(k.value) for k in keys if isinstance(k, ast.Constant))
                case ast.keyword(str(name)) | ast.Tuple([ast.Constant(str(name)), _]):
                    self._keys.add(name)
                case ast.Call():
                    self._learn_from_call(node)

    def describe(
        self, root: str, auto: wire.Auto, secrets: Mapping[str, str], *, has_own_stream: bool
    ) -> Blob:
        """``has_own_stream`` leaves the generators out, so that the job draws its own numbers."""
        settings = self._settings
        settings.root = root
        settings.variables = [name for name in self._names() if self._may_go(name, secrets)]
        settings.attributes = self._attributes(root)
        snapshot = settings.read()
        for key in settings.attributes:
            if key not in snapshot[ATTRIBUTES] and key.replace(":", ".") in self._set_here():
                self._tell(f"{key.replace(':', '.')} cannot go along. Set it in this cell too.")
        for path in list_log_files() if "logging" in self.local_words else ():
            self._tell(
                f"{os.path.basename(path)} does not get what remote cells log. To keep that in a "
                "file, add a handler in a remote cell, with a file of its own."
            )
        if has_own_stream:
            snapshot = {k: v for k, v in snapshot.items() if not settings.rows[k].is_generator}
        if not (self._described and _is_same(self._described[0], snapshot)):
            content = settings.dump(snapshot)
            blob = Blob(digest_of([content]), len(content), "the settings", lambda: [content])
            self._described = snapshot, blob
        auto["settings"] = self._described[1].digest
        if _is_same(self._agreed[1], snapshot):
            auto["settings_known_to"] = self._agreed[0]
        if settings.variables or settings.attributes:
            auto |= {"variables": settings.variables, "attributes": settings.attributes}
        return self._described[1]

    def hand_out_generators(self) -> bool:
        """Tell whether a job that nobody waits for may have them. Two must not share a stream."""
        rows = self._settings.rows
        now = {name: v for name, v in self._settings.read().items() if rows[name].is_generator}
        before, self._handed_out = self._handed_out, now
        return now != before

    def take(self, packed: str | None, worker_id: str | None, *, is_trusted: bool) -> None:
        """Take what a cell changed. With a ``worker_id``, nothing else has changed meanwhile."""
        if packed:
            with contextlib.suppress(CannotTravelError, ValueError, TypeError):
                self._settings.take(base64.b64decode(packed), is_trusted=is_trusted)
        if worker_id and self._described:
            self._agreed = worker_id, self._settings.read() if packed else self._described[0]

    @property
    def followed_folder(self) -> str:
        """Where the notebook is within its project, if a session's cell took it there."""
        return str(self._settings.rows[FOLDERS].read(None)["current"] or "")

    def shared_with_modules(self, root: str) -> dict[str, str]:
        """For each variable that is a global of the project's modules too, code to keep it so."""
        lines: dict[int, list[str]] = {}
        for module in self.own_modules(root):
            for attribute, value in vars(module).items():
                if is_refreshable(value) and not attribute.startswith("__"):
                    owner = f"__import__('importlib').import_module({module.__name__!r})"
                    lines.setdefault(id(value), []).append(f"{owner}.{attribute} = ")
        return {
            name: "\n".join(line + name for line in lines[id(value)])
            for name, value in (list(self._namespace.items()) if lines else ())
            if id(value) in lines and not name.startswith("_")
        }

    def own_modules(self, root: str) -> list[types.ModuleType]:
        if self._own_modules[0] != (root, len(sys.modules)):
            start = os.path.join(root, "")
            files = ((module, _file_of(module)) for module in list(sys.modules.values()))
            own = [m for m, f in files if f.startswith(start) and not _is_installed(f, start)]
            self._own_modules = (root, len(sys.modules)), own
        return self._own_modules[1]

    def _learn_variable(self, name: ast.expr) -> None:
        if isinstance(name, ast.Constant):
            self._variables[str(name.value)] = None
        else:
            self._has_loose_variables = True

    def _learn_attribute(self, dotted: str) -> None:
        if re.fullmatch(r"\w+(\.\w+)+", dotted):
            self._dotted[dotted] = None

    def _learn_from_call(self, call: ast.Call) -> None:
        match shell_call(call), call.func:
            case ("run_line_magic", "env" | "set_env", line), _:
                if found := re.match(r"\s*(\w+)(=|\s+\S)", line):
                    self._variables[found[1]] = None
            case _, ast.Attribute(owner, "append" | "extend" | "update" | "add" | "insert"):
                self._learn_attribute(ast.unparse(owner))

    def _names(self) -> list[str]:
        loose = sorted(self._keys & os.environ.keys()) if self._has_loose_variables else []
        return list(dict.fromkeys([*self._variables, *loose]))

    def _may_go(self, name: str, secrets: Mapping[str, str]) -> bool:
        value = os.environ.get(name)
        tell = self._tell if name in self.local_words else lambda _: None
        if OF_ONE_COMPUTER.fullmatch(name):
            if value and not name.startswith(("JUNGLEGRID", "DIGITALOCEAN", "ORCH", "KUBE")):
                tell(f"{name} describes this computer, so it stays here. --env sets a job's.")
        elif looks_secret(name, (value or "").ljust(8)) or value in secrets.values():
            if value and name not in secrets:
                tell(f"{name} looks like a secret, so it stays here. Add --secret {name}.")
        elif value and _leads_outside(value, self._settings.root):
            tell(f"{name} is a path on this computer, so it stays here. --env sets a job's.")
        else:
            return True
        return False

    def _set_here(self) -> set[str]:
        return {key.replace(":", ".") for key in self._assigned_attributes()}

    def _assigned_attributes(self) -> Iterator[str]:
        for dotted in self._dotted:
            name, _, path = dotted.partition(".")
            module = self._namespace.get(name)
            if isinstance(module, types.ModuleType) and not IN_THE_TABLE.match(path):
                yield f"{module.__name__}:{path}"

    def _attributes(self, root: str) -> list[str]:
        keys = list(self._assigned_attributes())
        for module in self.own_modules(root):
            with contextlib.suppress(OSError):
                file = _file_of(module)
                names = _state_of(file, os.stat(file).st_mtime_ns)
                keys += (f"{module.__name__}:{name}" for name in names)
        return list(dict.fromkeys(keys))


def _is_environ(node: ast.expr) -> bool:
    return getattr(node, "attr", getattr(node, "id", "")) == "environ"


def _is_same(one: Snapshot, other: Snapshot) -> bool:
    try:
        return one == other
    except Exception:  # An array has no one answer.
        return False


def _leads_outside(value: str, root: str) -> bool:
    path = os.path.expanduser(value)
    is_path = os.path.isabs(path) and Path(*Path(path).parts[:2]).exists()
    return is_path and not Path(path).is_relative_to(root)


def _file_of(module: object) -> str:
    # Some lazy modules import half a framework when asked for an attribute.
    with contextlib.suppress(AttributeError, TypeError):
        path = object.__getattribute__(module, "__dict__").get("__file__")
        return path if isinstance(path, str) else ""
    return ""


def _is_installed(file: str, start: str) -> bool:
    is_pythons = file.startswith(sys.base_prefix) and sys.base_prefix.startswith(start)
    is_ours = file.startswith(str(Path(__file__).parents[2]) + os.sep)
    return is_pythons or is_ours or "-packages" in file[len(start) :]


@functools.lru_cache(maxsize=1024)
def _state_of(file: str, _version: int) -> list[str]:
    text = Path(file).read_bytes().decode("latin-1") if file.endswith(".py") else ""
    found = (declared or empty for declared, empty in _MODULE_STATE.findall(text))
    return re.findall(r"\w+", " ".join(found))
