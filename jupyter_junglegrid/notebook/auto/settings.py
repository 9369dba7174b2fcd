"""The notebook's side of the settings that go along: which were set here, and which stay home."""

from __future__ import annotations

import ast
import base64
import contextlib
import functools
import itertools
import operator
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
    OF_ONE_COMPUTER,
    LibrarySettings,
    Snapshot,
    look_up_attributes,
)
from ...runner.library_settings.assignments import (
    as_attributes,
    in_submodule,
    path_changed_by,
)
from ...runner.library_settings.table import list_callbacks, list_log_files
from ...runner.secret_names import looks_secret
from ...runner.values import CannotTravelError
from ...runner.values.reach import Reach
from ...runner.worker.local_modules import file_of
from ...spool import digest_of
from ...wire import requests as wire
from ..magic_code import shell_call
from .import_lines import imported_as
from .module_state import list_state

_SEARCHED_OBJECTS = 2000


class NotebookSettings:
    """Learns from cells' text what counts as a setting, and describes those for a request."""

    def __init__(
        self, namespace: dict[str, Any], imports: Mapping[str, str], tell: Callable[[str], None]
    ) -> None:
        """``imports`` has the line with which a remote cell imported each name."""
        self._namespace = namespace
        self._imports = imports
        self._tell = tell
        self._settings = LibrarySettings(namespace, "")
        self._variables: dict[str, None] = {}
        # The attributes that cells have set, and whether a local one has.
        self._dotted: dict[str, bool] = {}
        # The names whose values cells have changed in place.
        self._changed: set[str] = set()
        # For each name that a local cell has imported from a module, the module and its name there.
        self._origins: dict[str, tuple[str, str]] = {}
        # A cell has set variables whose names its text does not have next to `environ`.
        self._has_loose_variables = False
        self._keys: set[str] = set()
        # Of the local cells. What only remote ones have set needs no word that it stays here.
        self.local_words: set[str] = set()
        # The files of the modules that remote cells import, which may not be imported here yet.
        self.sent_modules: dict[str, str] = {}
        self._described: tuple[Snapshot, Blob] | None = None
        # The worker that has the settings as they were when its last cell ended.
        self._agreed: tuple[str | None, Snapshot] = (None, {})
        self._handed_out: Snapshot = {}
        self._own_modules: tuple[object, list[types.ModuleType]] = (None, [])

    def learn(self, statements: Iterable[ast.stmt], *, is_remote: bool) -> None:
        for node in (node for statement in statements for node in ast.walk(statement)):
            match node:
                case ast.Subscript(owner, name, ast.Store() | ast.Del()) if _is_environ(owner):
                    self._learn_variable(name)
                case ast.Call(ast.Attribute(owner, "setdefault" | "pop" | "update"), arguments) if (
                    _is_environ(owner)
                ):
                    self._learn_variable(arguments[0] if arguments else node)
                case ast.ImportFrom(str(module), aliases) if not is_remote:
                    self._origins |= {a.asname or a.name: (module, a.name) for a in aliases}
                case ast.Dict(keys):
                    self._keys.update(str(k.value) for k in keys if isinstance(k, ast.Constant))
                case ast.keyword(str(name)) | ast.Tuple([ast.Constant(str(name)), _]):
                    self._keys.add(name)
                case ast.FunctionDef() if node.decorator_list:
                    self._learn_patch(node, is_remote=is_remote)
                case _ if dotted := path_changed_by(node):
                    self._changed.add(dotted.partition(".")[0])
                    if "." in dotted:
                        self._dotted[dotted] = self._dotted.get(dotted) or not is_remote
                case ast.Call():
                    self._learn_from_magic(node)

    def describe(
        self,
        root: str,
        auto: wire.Auto,
        secrets: Mapping[str, str],
        imports: Iterable[str],
        *,
        has_own_stream: bool,
    ) -> Blob:
        """``has_own_stream`` leaves the generators out, so that the job draws its own numbers."""
        settings = self._settings
        settings.root = root
        settings.variables = [name for name in self._names() if self._may_go(name, secrets)]
        files = self._list_files(root)
        assigned = self._list_assigned(files)
        settings.attributes = list(dict.fromkeys([*assigned, *list_state(files, self._keys)]))
        snapshot = settings.read()
        set_here = as_attributes(filter(self._dotted.get, self._dotted), self._namespace)
        for key in [*(in_submodule(key, files) for key in set_here), *settings.too_large]:
            if key not in snapshot[ATTRIBUTES]:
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
        for name, homes in auto.get("homes", {}).items():
            assigned += map(":".join, homes if name in self._changed else ())
        repeated = {*self.sent_modules, *_with_packages(imports)} & sys.modules.keys()
        if repeated and not has_own_stream:
            auto["imported"] = sorted(repeated)
        if assigned:
            auto["set_attributes"] = assigned
        return self._described[1]

    def list_used(self, root: str) -> list[str]:
        """Name the variables that a cell's function reads, if a module or a setting holds that."""
        files = self._list_files(root)
        held = look_up_attributes([*self._list_assigned(files), *list_state(files, self._keys)])
        holders = [*held.values(), *list_callbacks()]
        return list(Reach(holders, self._namespace, limit=_SEARCHED_OBJECTS).reads)

    def warn_of_unsent_variables(self, texts: Iterable[str], request: wire.Request) -> None:
        """Name those that the cell spells out, and that a function such as load_dotenv() set."""
        given = {*self._names(), *request.get("environment", ()), *request.get("secrets", ())}
        for name in (text for text in texts if text.isupper() and text not in given):
            value = os.environ.get(name)
            if (
                value
                and not OF_ONE_COMPUTER.fullmatch(name)
                and value != _first_environment().get(name)
            ):
                option = f"--secret {name}" if looks_secret(name, value) else f"--env {name}=VALUE"
                self._tell(f"{name} stays here, since no cell's own text set it. Add {option}.")

    def values_named_in(self, code: str, texts: Iterable[str]) -> list[str]:
        """Return what the environment variables hold that cells have set, and one spells out."""
        names = self._names()
        words = {*re.findall(r"\w+", code), *texts} if names else ()
        values = {name: os.environ.get(name, "") for name in names if name in words}
        return [value for name, value in values.items() if not looks_secret(name, value.ljust(8))]

    def list_owners(self) -> list[str]:
        """Name the modules and the imported classes on which cells have set something."""
        dotted = (d for d in self._dotted if any(as_attributes([d], self._namespace)))
        return [name.partition(".")[0] for name in dotted]

    def hand_out_generators(self) -> bool:
        """Tell whether a job that nobody waits for may have them. Two must not share a stream."""
        before, self._handed_out = self._handed_out, self._settings.read_generators()
        return self._handed_out != before

    def take(self, packed: str | None, worker_id: str | None, *, is_trusted: bool) -> None:
        """Take what a cell changed. With a ``worker_id``, nothing else has changed meanwhile."""
        if packed:
            with contextlib.suppress(CannotTravelError, ValueError, TypeError):
                self._settings.take(base64.b64decode(packed), is_trusted=is_trusted)
        if worker_id and self._described:
            self._settings.expect_repeats(_with_packages(map(imported_as, self._imports.values())))
            self._agreed = worker_id, self._settings.read() if packed else self._described[0]

    def importing_for_values(self) -> contextlib.AbstractContextManager[None]:
        return self._settings.importing_for_values()

    @property
    def attributes(self) -> list[str]:
        """As ``module:path``, those that went along with the last remote cell, size allowing."""
        return self._settings.attributes

    @property
    def followed_folder(self) -> str:
        """Where the notebook is within its project, if a session's cell took it there."""
        return str(self._settings.rows[FOLDERS].read(None)["current"] or "")

    def own_modules(self, root: str) -> list[types.ModuleType]:
        if self._own_modules[0] != (root, len(sys.modules)):
            start = os.path.join(root, "")
            files = ((module, file_of(module)) for module in list(sys.modules.values()))
            own = [m for m, f in files if f.startswith(start) and not _is_installed(f, start)]
            self._own_modules = (root, len(sys.modules)), own
        return self._own_modules[1]

    def _list_files(self, root: str) -> dict[str, str]:
        return self.sent_modules | {m.__name__: file_of(m) for m in self.own_modules(root)}

    def _list_assigned(self, files: Mapping[str, str]) -> list[str]:
        keys = [*as_attributes(self._dotted, self._namespace), *self._assigned_only_there()]
        keys += (f"{m}:{name}" for m, name in self._changed_registries() if m not in files)
        return [in_submodule(key, files) for key in keys]

    def _learn_variable(self, name: ast.expr) -> None:
        if isinstance(name, ast.Constant):
            self._variables[str(name.value)] = None
        else:
            self._has_loose_variables = True

    def _learn_patch(self, function: ast.FunctionDef, *, is_remote: bool) -> None:
        """A decorator may add a method to the class that it is given, or to that of ``self``."""
        calls = (each for each in function.decorator_list if isinstance(each, ast.Call))
        owners = [
            *(c.args[0] for c in calls if c.args),
            *(a.annotation for a in function.args.args[:1]),
        ]
        for dotted in (f"{ast.unparse(each)}.{function.name}" for each in owners if each):
            first, _, path = dotted.partition(".")
            with contextlib.suppress(KeyError, AttributeError):
                owner = self._namespace[first]
                if is_remote or operator.attrgetter(path)(owner).__module__ == "__main__":
                    self._dotted[dotted] = self._dotted.get(dotted) or not is_remote

    def _learn_from_magic(self, call: ast.Call) -> None:
        match shell_call(call):
            case ("run_line_magic", "env" | "set_env", line):
                if found := re.match(r"\s*(\w+)(=|\s+\S)", line):
                    self._variables[found[1]] = None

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

    def _changed_registries(self) -> Iterator[tuple[str, str]]:
        """Name a library's collections that cells have imported by name, and changed."""
        for name in sorted(self._changed & self._origins.keys()):
            module, attribute = self._origins[name]
            value, home = self._namespace.get(name), sys.modules.get(module)
            is_its_own = home is not None and vars(home).get(attribute) is value
            if is_its_own and type(value) in (dict, list, set) and module != "sys":
                yield module, attribute

    def _assigned_only_there(self) -> Iterator[str]:
        """Name what remote cells set in own modules, under names that only they have imported."""
        for name, _, path in (dotted.partition(".") for dotted in self._dotted):
            whole = f"{imported_as(self._imports.get(name, ''))}.{path}"
            if homes := [module for module in self.sent_modules if whole.startswith(f"{module}.")]:
                yield whole.replace(f"{max(homes)}.", f"{max(homes)}:", 1)


@functools.cache
def _first_environment() -> dict[str, str]:
    import psutil  # noqa: PLC0415 - few cells name a variable

    with contextlib.suppress(psutil.Error):
        return dict(psutil.Process().environ())
    return {}


def _with_packages(modules: Iterable[str]) -> Iterator[str]:
    for module in modules:
        yield from itertools.accumulate(module.split("."), "{}.{}".format)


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


def _is_installed(file: str, start: str) -> bool:
    is_pythons = file.startswith(sys.base_prefix) and sys.base_prefix.startswith(start)
    is_ours = file.startswith(str(Path(__file__).parents[2]) + os.sep)
    return is_pythons or is_ours or "-packages" in file[len(start) :]
