"""Works out all that a remote cell needs of the notebook, and adds it to the cell's request."""

from __future__ import annotations

import functools
import os
import re
import shlex
import sys
from collections.abc import Iterable, Mapping
from importlib.machinery import PathFinder
from pathlib import Path
from types import FunctionType

from ...client.blobs import Blob
from ...client.project import Project, ProjectFile
from ...display.printing import say
from ...runner.files.output_paths import fixed_start
from ...runner.library_settings.assignments import find_shared
from ...runner.values import estimate_size
from ...runner.values.reach import Reach
from ...runner.values.views import parted_from
from ...submit.job_options import JobOptions
from ...submit.submission import MODULES
from ...wire import requests as wire
from ..magic_code import statements_of
from ..names import Names
from .hardware import set_up
from .named_paths import HOME, fill_templates, mentions_in_code, mentions_in_values, merge
from .newer import Newer
from .one_notebook import LISTS_NAMES, OneNotebook, RemoteCell
from .outgoing import Outgoing

# A cell that can read any name is sent the variables of up to this size.
_SMALL_BYTES = 256 << 10


class Departure:
    """One remote cell on its way. Its methods are called in the order in which they stand."""

    def __init__(
        self, notebook: OneNotebook, project: Project, code: str, names: Names, options: JobOptions
    ) -> None:
        self._notebook = notebook
        self._ledger = notebook.ledger
        self._namespace = notebook.namespace
        self._project = project
        self._code, self._names, self._options = code, names, options
        self._root, self._is_trusted = notebook.root, bool(options.trust)
        # A named session is the same one on any target.
        key = options.session, None if options.session else options.target
        self._key = None if options.fresh or options.grid else key
        if notebook.unsettled:
            notebook.settle_ended()
        self._place = self._ledger.by_key.get(self._key) if self._key else None
        notebook.learn()
        notebook.learn_hardware()
        notebook.hardware.note_overridden(set_up.list_functions(code))
        notebook.learn(code)
        notebook.library_calls.check_remote_cell(code)
        notebook.warn_of_last_result(names, is_remote=True)
        self._places = notebook.sent_files.places(
            project, self._root, self._key, options.file or ()
        )
        notebook.arrivals.places = self._places
        self._mentions = dict(mentions_in_code(code, notebook.transform))
        self._auto: wire.Auto = {"places": self._places}
        self._groups: dict[str, list[ProjectFile]] = {}
        self.outgoing = Outgoing(
            self._namespace,
            self._ledger,
            notebook.hardware,
            notebook.heirs.find_holders,
            self._places,
            self._place.moved if self._place else (),
            notebook.tell_once,
        )

    def choose_reads(self, reads: Iterable[str]) -> list[str]:
        """Return the names to offer, having brought here those that another session has newer."""
        notebook, names = self._notebook, dict.fromkeys(reads)
        if notebook.can_read_any(names):
            self._auto["reads_all"] = True
            names |= dict.fromkeys(
                filter(self._is_small_or_named, notebook.variables.users_names())
            )
        elif any(map(LISTS_NAMES.search, re.findall(r"\bif .*|getattr.*", self._code))):
            self._warn_of_unlisted(names)
        if homes := find_shared(self._namespace, notebook.settings.own_modules(self._root)):
            self._auto["homes"] = homes
        if names or self._names.imports:
            names |= dict.fromkeys([*homes, *notebook.settings.list_used(self._root)])
            # A module's functions may read what is set on these, such as a device.
            hardware, owners = notebook.hardware, notebook.settings.list_owners()
            names |= {n: None for n in owners if hardware.recipe_of(n) or hardware.doubts_of(n)}
        for name in self._options.send or ():
            self._ledger.variables.pop(name, None)
        if self._key and not self._options.dry_run:
            catch_up = functools.partial(notebook.catch_up, trust=self._is_trusted)
            notebook.heirs.update(self._names, catch_up, is_remote=True)
            names |= dict.fromkeys(notebook.heirs.choose_sent(self._names, names))
        if not self._options.dry_run:
            self._fetch_from_elsewhere(list(names))
            self._warn_of_contested(list(names))
            self._warn_of_parted_views(list(names))
        self._auto["reads"] = [*names, *(self._options.send or ())][:10_000]
        return [*names, *self._changed_beside(list(names))]

    def deletions(self) -> list[wire.Variable]:
        names = self._place.deleted - self._namespace.keys() if self._place else ()
        set_at = self._notebook.variables.set_at
        return [{"name": name, "is_deleted": True, "set_at": set_at(name)} for name in names]

    def choose_files(
        self, request: wire.Request, groups: dict[str, list[ProjectFile]], imports: Iterable[str]
    ) -> None:
        """Add to the groups of files one for all that cells have named."""
        notebook, self._groups = self._notebook, groups
        # A job that is still running may be writing those files anew.
        place = None if notebook.unsettled or self._options.dry_run else self._place
        if place and (deleted := notebook.written_files.take_deleted(place, self._root)):
            self._auto["deleted_here"] = deleted[:20_000]
        words = notebook.path_words
        merge(self._mentions, {t: sure or t in words for t, sure in self.outgoing.mentions.items()})
        values = notebook.settings.values_named_in(self._code, self._mentions)
        merge(self._mentions, mentions_in_values(values))
        merge(self._mentions, fill_templates(self._mentions))
        if HOME in self._ledger.own_texts and any(map(self._is_at_home, self.outgoing.mentions)):
            self._mentions[HOME] = False
        if self._place:
            notebook.written_files.warn_of_deleted_artifacts(self._place, self._mentions)
        files = notebook.sent_files.choose(
            self._project, self._root, self._key, self._mentions, groups, self._auto
        )
        if self._options.grid and (unsent := [*self._auto.pop("artifacts", ())]):
            say(
                f"Your {unsent[0]}{' and more' * bool(unsent[1:])} is not sent, since every trial "
                "would start from it. If they should, name it with --file."
            )
        notebook.settings.sent_modules = {
            file.path[:-3].removesuffix("/__init__").replace("/", "."): file.source
            for file in groups.get(MODULES, ())
            if file.path.endswith(".py")
        }
        if outside := self._list_outside():
            self._auto["outside"] = outside
        if files:
            notebook.file_doubts.check_times(self._code, self._names)
            notebook.file_doubts.check_databases(self._mentions)
        if files is not None:
            # Each kernel has its own, so that a restart deletes nothing that the last one sent.
            groups[f"named by {request['origin']['kernel']}"] = files
        if notebook.has_changed_search_path:
            self._follow_search_path(request, imports)

    def finish(
        self, request: wire.Request, offered: list[wire.Variable], secrets: Mapping[str, str]
    ) -> tuple[RemoteCell, Blob]:
        """Complete the request. Return what to remember of the cell, and its settings."""
        notebook, options, names = self._notebook, self._options, self._names
        has_own_stream = bool(options.grid) or (
            bool(options.background) and not notebook.settings.hand_out_generators()
        )
        blob = notebook.settings.describe(
            self._root, self._auto, secrets, names.imports, has_own_stream=has_own_stream
        )
        if options.trust:
            self._auto["trust"] = True
        notebook.settings.warn_of_unsent_variables(self._spelled_out, request)
        statements = statements_of(self._code, notebook.transform)
        notebook.hidden_state.check_remote_cell(statements, notebook.imports)
        request["auto"] = self._auto
        notebook.learn_hardware()
        if checks := notebook.hardware.list_checks():
            self._auto["checks"] = checks
        sent = {entry["name"] for entry in offered if "digest" in entry}
        notebook.keras_parts.note_journey(sent)
        notebook.keras_parts.check(names.reads)
        cell = RemoteCell(
            self._key,
            request["origin"]["tick"],
            self._root,
            self._is_trusted,
            binds=set(names.binds),
            reaches={*self._auto["reads"], *names.binds, *sent},
            offered=sent,
            withheld={entry["name"] for entry in offered} - sent,
            used_by_code=self.outgoing.used_by_code.union(names.read_later),
            deleted={entry["name"] for entry in offered if entry.get("is_deleted")},
            mentions=self._mentions,
            find_unsent=functools.partial(
                notebook.sent_files.find_unsent, self._project, self._root, self._key, self._groups
            ),
        )
        return cell, blob

    @property
    def _spelled_out(self) -> set[str]:
        """The cell's texts, but for those that a library has put in a value."""
        return self._ledger.own_texts.intersection(self._mentions)

    def _list_outside(self) -> list[str]:
        """Name the paths that this computer has, but not the project."""
        values = map(self._namespace.get, self._names.reads)
        held = self._mentions.keys() & {str(v) for v in values if isinstance(v, str | Path)}
        texts = self._spelled_out | held
        starts = {fixed_start(text) for text in texts if text.startswith(("/", "~/", "../"))}
        wholes = {start: os.path.abspath(os.path.expanduser(start)) for start in starts}
        return sorted(
            start
            for start, whole in wholes.items()
            if os.path.exists(whole) and not _are_nested(Path(whole), Path(self._root))
        )[:100]

    def _is_at_home(self, text: str) -> bool:
        return text.startswith(os.path.expanduser("~")) and not text.startswith(tuple(self._places))

    def _is_small_or_named(self, name: str) -> bool:
        is_named = re.search(rf"\b{re.escape(name)}\b", self._code)
        return bool(is_named) or estimate_size(self._namespace[name]) <= _SMALL_BYTES

    def _fetch_from_elsewhere(self, reads: list[str]) -> None:
        place, ledger = self._place, self._ledger
        if all(
            each.place is place for each in (*ledger.variables.values(), *ledger.files.values())
        ):
            return

        def is_spared(name: str, newer: Newer) -> bool:
            return newer.place is place or bool(place and name in place.assigned)

        catch_up = self._notebook.catch_up(trust=self._is_trusted)
        catch_up.is_spared = is_spared
        catch_up.bring_variables(reads)
        catch_up.bring_files(self._mentions, reads, other_than=place)
        catch_up.report()
        for name in catch_up.failures.keys() - self._namespace.keys():
            say(f"This cell does not get {name}. {catch_up.explain_missing(name)}")

    def _warn_of_contested(self, reads: list[str]) -> None:
        """Where the notebook has the other session's value, the orchestrator gives this warning."""
        if (place := self._place) is None:
            return
        for name in sorted(place.assigned.intersection(reads)):
            newer = self._ledger.variables.get(name)
            keeps = f"{name}, but this one assigned its own, which it keeps."
            if newer and newer.place is not place:
                advice = f"To replace that, read it in an ordinary cell and add -i {name} here."
                say(f"Another session has changed {keeps} {advice}")
            elif name in place.superseded and name not in self._namespace:
                say(f"Another session has deleted {keeps}")

    def _warn_of_unlisted(self, reads: Iterable[str]) -> None:
        """``dir()`` shows what a session really has, which misleads a cell that acts on it."""
        quoted = set(re.findall(r"""["'](\w+)["']""", self._code))
        unsent = quoted.difference(reads, self._place.known if self._place else ())
        if names := sorted(unsent.intersection(self._notebook.variables.users_names())):
            say(
                f"The notebook has {', '.join(names)}, but dir() and vars() list only what a "
                "session has been sent. To test for any variable, use globals()."
            )

    def _warn_of_parted_views(self, reads: list[str]) -> None:
        views = self._notebook.parted_views
        for name in reads:
            views.note(name, parted_from(name, self._namespace), are_apart_there=True)
        views.check(self._code, self._names, is_remote=True)

    def _changed_beside(self, reads: list[str]) -> list[str]:
        """Name what local cells may have changed, and the cell can get at without naming it."""
        place, ledger = self._place, self._ledger
        if not (place and reads and (place.mentioned or place.touched)):
            return []
        reach = Reach([self._namespace.get(name) for name in reads], self._namespace)
        # A value that only the session has may hold anything that the session was ever sent, and
        # that may be code which reads the notebook's variables.
        is_blind = not ledger.variables.keys().isdisjoint([*reads, *reach.reads])
        sharers = set().union(*(twin.names for twin in ledger.twins.within(reach)))
        within_reach = place.known | place.used_by_code if is_blind else sharers & place.known
        if (candidates := within_reach.difference(reads)) and place.mentioned:
            touched = Reach([self._namespace.get(n) for n in place.mentioned], self._namespace)
            place.touched.update(*(twin.names for twin in ledger.twins.within(touched)))
            used = self._namespace.keys() & {*place.mentioned, *touched.reads, *touched.writes}
            code = (name for name in used if isinstance(self._namespace[name], type | FunctionType))
            place.touched.update(used & place.used_by_code, code)
            place.mentioned.clear()
        return sorted((candidates & place.touched) - ledger.variables.keys())

    def _follow_search_path(self, request: wire.Request, imports: Iterable[str]) -> None:
        """Point the job at the outside folders on sys.path that were sent, and name the others."""
        own = (sys.prefix, sys.base_prefix, self._root)
        outside = (os.path.abspath(entry) for entry in sys.path if "-packages" not in entry)
        packages = {module.partition(".")[0] for module in imports} - {"jupyter_junglegrid"}
        for folder in (each for each in outside if not any(map(Path(each).is_relative_to, own))):
            if source := next(filter(Path(folder).is_relative_to, self._places), None):
                there = Path(self._places[source], Path(folder).relative_to(source)).as_posix()
                request["import_paths"] = [*request.get("import_paths", ()), there]
                continue
            specs = (PathFinder.find_spec(name, [folder]) for name in sorted(packages))
            if found := [spec.name for spec in specs if spec and spec.origin]:
                self._notebook.tell_once(
                    f"{', '.join(found)} comes from {folder}, which is outside the project and is "
                    "not sent. Send it with --file SRC:DEST, as in "
                    f"--file {shlex.quote(f'{folder}:{Path(folder).name}')}."
                )


def _are_nested(one: Path, other: Path) -> bool:
    return one.is_relative_to(other) or other.is_relative_to(one)
