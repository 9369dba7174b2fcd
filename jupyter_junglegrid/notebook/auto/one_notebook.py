"""Puts the parts together: what happens before a local cell, and around a remote one."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import re
import sys
from collections import deque
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path

from IPython.core.interactiveshell import InteractiveShell

from ...client.api import Api
from ...client.events import EventStream
from ...display.printing import say
from ...errors import JungleGridError
from ...runner.protocol import messages
from ...runner.values.reach import Reach, is_constant
from ...submit.frontend import Frontend
from ...wire import jobs as answers
from ...wire import requests as wire
from ..magic_code import statements_of
from ..names import Names
from ..variables import NotebookVariables
from .arrivals import Arrivals
from .catching_up import CatchUp
from .doubts.files import BY_TIME, FileDoubts, warn_of_unsent
from .doubts.hidden_state import HiddenState
from .doubts.keras_parts import KerasParts
from .doubts.library_calls import LibraryCalls
from .doubts.parted_views import PartedViews
from .doubts.set_order import SetOrders
from .hardware.facts import Hardware
from .hardware.probes import PROBE
from .heirs import Heirs
from .import_lines import imports_in
from .local_cells import LocalCells, NamesBeforeMagics
from .module_reach import ModuleReach, words_in
from .named_paths import Mentions, mentions_in_code, merge
from .newer import Key, Ledger, Place
from .sent_files import SentFiles
from .settings import NotebookSettings
from .used_files import UsedFiles
from .written_files import WrittenFiles

# Code that uses one of these can read any name.
_READS_ANY_GLOBAL = frozenset(("globals", "eval", "exec"))
LISTS_NAMES = re.compile(r"""\b(dir|vars)\(\)|\bsys\.modules\[(__name__|['"]__main__)""")
_REMOVES = re.compile(r"^\s*[!%]?rm\s|\b(rmtree|unlink|os\.remove)\(", re.MULTILINE)


@dataclasses.dataclass
class RemoteCell:
    """What the notebook knew of a remote cell when it sent it."""

    # None for a cell that runs in no session.
    key: Key | None
    tick: int
    root: str
    trust: bool
    binds: set[str]
    # All that it can read or change, and those of them that it was offered.
    reaches: set[str]
    offered: set[str]
    # Those that could not be sent, or went as secrets.
    withheld: set[str]
    deleted: set[str]
    used_by_code: set[str]
    mentions: Mentions
    # Given what the cell sought in its workspace, names the files that it would have found here.
    find_unsent: Callable[[list[str]], list[str]]


class OneNotebook:
    """One kernel's ledger, with all that reads and writes it. Its first remote cell makes it."""

    def __init__(
        self, shell: InteractiveShell, frontend: Frontend, variables: NotebookVariables
    ) -> None:
        self.namespace = namespace = shell.user_ns
        self.variables = variables
        self.ledger = Ledger()
        self.hardware = Hardware(namespace)
        # The line with which a remote cell imported each name.
        self.imports: dict[str, str] = {}
        self.settings = NotebookSettings(namespace, self.imports, self.tell_once)
        self.arrivals = Arrivals(namespace, self.variables, self.ledger, self.hardware)
        self.sent_files = SentFiles(self.ledger, frontend, self.tell_once)
        self.written_files = WrittenFiles(self.ledger, say)
        self.file_doubts = FileDoubts(self.tell_once)
        self.parted_views = PartedViews(namespace, self.tell_once)
        self.keras_parts = KerasParts(namespace, self.tell_once)
        self.set_orders = SetOrders(namespace, self.tell_once)
        self.library_calls = LibraryCalls(namespace, self.imports, self._is_own, self.tell_once)
        self.hidden_state = HiddenState(namespace, self._follow, self.settings, self.tell_once)
        self.transform = shell.input_transformer_manager.transform_cell
        # Jobs whose ends have not been seen, as those in the background.
        self.unsettled: dict[str, RemoteCell] = {}
        # What widgets' callbacks have done, by session. Another thread adds to it.
        self.changed_between_cells: deque[tuple[str, messages.Changes]] = deque()
        # The words that any cell has used as a path, and the globals that any function binds.
        self.path_words: set[str] = set()
        self.bound_later: set[str] = set()
        self.heirs = Heirs(namespace, variables, self.ledger, self.bound_later)
        self.has_changed_search_path = False
        # Whether any cell may have defined a function that can read any name.
        self._may_read_any = False
        self._frontend = frontend
        self._told: set[str] = set()
        # The cells that the hardware's analysis is yet to read, and whether each was remote.
        self._unread: list[tuple[str, bool]] = []
        self._root, self._followed = "", ""
        self._last_result_is_remote = False
        self._used_files: UsedFiles | None = None
        self.variables.on_set = self._note_set_here
        self.arrivals.on_taken_out = self.heirs.warn_of_taken_out
        NamesBeforeMagics(shell, self.ledger.variables)
        LocalCells(shell, self._prepare, self._prepare_callback, self._review)
        for code in variables.history:
            self._review(code)

    @property
    def root(self) -> str:
        """The folder that a workspace stands for: the current one, unless a remote cell left it."""
        folder = os.getcwd()
        if folder != self._root and not (
            self._followed and Path(folder).is_relative_to(self._root)
        ):
            self._root, self._followed = folder, ""
        return self._root

    def tell_once(self, message: str) -> None:
        if message not in self._told:
            self._told.add(message)
            say(message)

    def learn(self, remote_code: str | None = None) -> None:
        """Read the local cells that have run since the last time, or else a remote one."""
        is_remote = remote_code is not None
        cells = [remote_code] if remote_code is not None else self.variables.history[:]
        if not is_remote:
            self.variables.history.clear()
        for code in cells:
            statements, names = statements_of(code, self.transform), self.variables.analyse(code)
            self.settings.learn(statements, is_remote=is_remote)
            self.set_orders.learn(statements, is_remote=is_remote)
            mentions = mentions_in_code(code, self.transform)
            self.path_words.update(text for text, is_sure in mentions.items() if is_sure)
            self.ledger.own_texts.update(mentions)
            self.file_doubts.learn(code, mentions, is_remote=is_remote)
            self.library_calls.check_text(code, is_remote=is_remote)
            self.bound_later.update(names.bound_later)
            self.has_changed_search_path |= "sys.path" in code
            for name in names.binds:
                self.imports.pop(name, None)
            if is_remote:
                self.imports |= imports_in(statements) if names.imports else {}
            self.library_calls.learn(statements, is_remote=is_remote)
            if is_remote:
                continue
            self.settings.local_words.update(re.findall(r"\w+", code))
            for place in self.ledger.places.values():
                place.mentioned.update(names.reads, names.binds)
        self._unread += ((code, is_remote) for code in cells)

    def learn_hardware(self) -> None:
        """Put off until there is a framework, since until then nothing can depend on one."""
        if (
            "torch" in sys.modules
            or "jax" in sys.modules
            or any(PROBE.search(code) for code, _ in self._unread[-1:])
        ):
            for code, is_remote in self._unread:
                statements = statements_of(code, self.transform)
                moved = self.hardware.learn(statements, is_remote=is_remote)
                for place in () if is_remote else self.ledger.places.values():
                    place.moved |= moved & place.known
            self._unread.clear()

    def catch_up(self, *, trust: bool = False) -> CatchUp:
        trust = trust or bool(self._frontend.defaults.trust)
        catch_up = CatchUp(self.arrivals, self.written_files, self._connect, trust=trust)
        catch_up.imports, catch_up.importing = self.imports, self.settings.importing_for_values
        return catch_up

    def settle(
        self,
        cell: RemoteCell,
        job: answers.Job,
        changes: messages.Changes,
        *,
        is_late: bool = False,
    ) -> Place:
        """Take in what a remote cell did, now that its job has ended in whatever way."""
        self.unsettled.pop(job["id"], None)
        place, worker_id = self.place_of(cell, job), job.get("worker_id")
        is_current = cell.key is not None and not is_late
        self.settings.take(
            changes.get("settings"), worker_id if is_current else None, is_trusted=place.is_trusted
        )
        if "settings" in changes and os.getcwd() != self._root:
            self._followed = self.settings.followed_folder
        if unsent := cell.find_unsent(changes.get("sought", [])):
            warn_of_unsent(unsent, job["id"] if is_late else "This cell")
        if cell.key is None or worker_id is None:
            return place
        if place.worker_id != worker_id and job.get("is_resumed"):
            place.worker_id = worker_id
            for name in cell.offered.intersection(job.get("received", ()), self.ledger.variables):
                if self.ledger.variables[name].place is place:  # It was not saved.
                    del self.ledger.variables[name]
        elif place.worker_id != worker_id:
            place.worker_id, place.known, place.assigned = worker_id, set(), set()
            for name in cell.offered & self.ledger.variables.keys():
                if self.ledger.variables[name].place is place:  # It has the notebook's now.
                    del self.ledger.variables[name]
        place.known |= cell.offered
        place.touched -= cell.offered | cell.withheld
        place.moved -= cell.offered
        place.used_by_code |= cell.used_by_code
        place.superseded -= cell.reaches
        place.deleted -= cell.deleted
        place.bindable |= cell.binds | self.bound_later
        place.reachable |= cell.reaches
        if changes:
            self.arrivals.note(place, changes, cell.tick, is_late=is_late)
            values = changes.get("values", {})
            self.parted_views.note_changes(values)
            self.heirs.note_dropped(
                n for n, each in values.items() if each.get("is_replaced") or "is_deleted" in each
            )
            self.written_files.note(place, changes, cell.root, cell.tick)
        return place

    def place_of(self, cell: RemoteCell, job: answers.Job) -> Place:
        place = Place(job.get("session_id", ""))
        if cell.key is not None:
            place = self.ledger.by_key[cell.key] = self.ledger.places.setdefault(
                place.session_id, place
            )
        place.machine = job["machine"]
        place.is_trusted = cell.trust or job.get("trusts_pickles", False)
        return place

    def settle_ended(self) -> None:
        """Take in the jobs that have ended with nobody waiting for them, oldest first."""
        api = self._frontend.client.api
        for job_id, cell in list(self.unsettled.items()):
            stream = EventStream(api, job_id=job_id, cursor="end", follow=False)
            with contextlib.suppress(JungleGridError):
                for event in (event for events in stream for event in events):
                    if event.name == "terminal":
                        self.variables.next_tick()
                        self.settle(cell, event.job, stream.changes, is_late=True)

    def can_read_any(self, reads: Collection[str]) -> bool:
        if "locals" in reads or not _READS_ANY_GLOBAL.isdisjoint(reads):
            return True
        if not self._may_read_any:
            return False
        reach = Reach(map(self.namespace.get, reads), self.namespace)
        return not _READS_ANY_GLOBAL.isdisjoint(reach.reads)

    def warn_of_last_result(self, names: Names, *, is_remote: bool) -> None:
        if "_" in names.reads and is_remote != self._last_result_is_remote:
            is_ipythons = "_" not in self.variables.users_names()
            if is_ipythons:
                say("_ is the last result on this side only. Give that result a name instead.")
        self._last_result_is_remote = is_remote

    def _follow(self, words: Iterable[str], imports: Mapping[str, str]) -> ModuleReach:
        # The last remote cell's project, since a local one may be in any folder or in none.
        modules = self.settings.own_modules(self._root or self.root)
        return ModuleReach(words, self.namespace, imports, modules)

    def _follow_local_cell(self, code: str) -> ModuleReach:
        statements = statements_of(code, self.transform)
        imports = self.imports | imports_in(statements)
        return self._follow(words_in(statements, is_remote=False), imports)

    def _is_own(self, package: str) -> bool:
        return any(
            os.path.exists(os.path.join(self.root, package + end))
            for end in (".py", "/__init__.py")
        )

    def _note_set_here(self, names: set[str], rebound: set[str]) -> None:
        self.heirs.note_dropped(rebound if self.ledger.variables else ())
        self.ledger.note_set_here(names, rebound, names & self.namespace.keys())
        self.parted_views.forget(rebound)

    def _connect(self) -> tuple[Api, wire.Origin]:
        origin: wire.Origin = {"kernel": str(self._frontend.client_id)}
        # In the midst of a cell, it is too early to note what that has set.
        tick = self.variables.advance() if self._used_files else self.variables.next_tick()
        return self._frontend.client.api, origin | {"tick": tick}

    def _note_remote_callbacks(self) -> None:
        while self.changed_between_cells:
            session_id, changes = self.changed_between_cells.popleft()
            if place := self.ledger.places.get(session_id):
                self.arrivals.note(place, changes, self.variables.next_tick(), is_late=True)

    def _prepare_callback(self, callback: object) -> None:
        """Or a local widget would read older values, and what it did to them would be lost."""
        is_ours = str(getattr(callback, "__module__", "")).startswith("jupyter_junglegrid.")
        if is_ours or self._frontend.defaults.no_auto:
            return
        self._note_remote_callbacks()
        if self.ledger.variables:
            self.variables.next_tick()  # What earlier callbacks have bound is the newest.
            reach = Reach([callback], self.namespace)
            holders = (name for twin in self.ledger.twins.within(reach) for name in twin.names)
            catch_up = self.catch_up()
            catch_up.bring_variables([*reach.reads, *reach.writes, *holders])
            catch_up.report()

    def _prepare(self, code: str) -> CatchUp | None:
        self._stop_watching_files()
        self._note_remote_callbacks()
        catch_up = self._before_local_cell(code)
        if ".resize(" in code and not code.lstrip().startswith("%%junglegrid"):
            self.ledger.twins.let_go_of_arrays(code, self.variables.analyse(code).reads)
            self.variables.let_go_of_arrays(code)  # Those that have just arrived, too.
        if catch_up and self.ledger.files and not code.lstrip().startswith("%%junglegrid"):
            self._used_files = UsedFiles(self.written_files, catch_up)
        return catch_up

    def _stop_watching_files(self) -> None:
        if self._used_files:
            self._used_files.close()
        self._used_files = None

    def _review(self, code: str) -> None:
        self._stop_watching_files()
        self._may_read_any |= any(
            re.search(rf"(?<![\w.]){name}\(", code) for name in _READS_ANY_GLOBAL
        )
        if not (self._frontend.defaults.no_auto or code.lstrip().startswith("%%junglegrid")):
            self.hidden_state.check_local_cell(statements_of(code, self.transform))

    def _before_local_cell(self, code: str) -> CatchUp | None:
        ledger = self.ledger
        if self._frontend.defaults.no_auto:
            return None
        is_remote = code.lstrip().startswith("%%junglegrid")
        if is_remote and "{" not in code.lstrip().partition("\n")[0]:
            return None
        if not is_remote:
            self._warn_of_what_stayed(code)
        has_news = ledger.variables or ledger.files or self.unsettled
        if not (has_news or self._last_result_is_remote or self.parted_views):
            return None
        names = self.variables.analyse(code)
        if not is_remote:
            self.warn_of_last_result(names, is_remote=False)
            self.parted_views.check(code, names, is_remote=False)
        if not has_news:
            return None
        mentions = dict(mentions_in_code(code, self.transform))
        reads = [name for name in names.reads if name in names.loads]
        in_modules = self._follow_local_cell(code)
        reads += in_modules.list_holders(self.namespace)
        if self.unsettled:
            self._warn_of_running_jobs(reads, mentions)
        if self.can_read_any(reads) or LISTS_NAMES.search(code):
            reads += [
                n for n, e in ledger.variables.items() if e.packed or re.search(rf"\b{n}\b", code)
            ]
        catch_up = self.catch_up()
        if ledger.variables and not ledger.checked.issuperset(reads):
            self.learn()
            self.learn_hardware()
            catch_up.bring_variables([*reads, *self.settings.list_used(self._root or self.root)])
        if ledger.files:
            merge(mentions, in_modules.find_mentions())
            if _REMOVES.search(code):  # What it names comes first, or the session would keep it.
                mentions = dict.fromkeys(mentions, True)
            for module in names.imports:
                path = module.replace(".", "/")
                merge(mentions, {f"{path}.py": True, f"{path}/**/*.py": True})
            catch_up.bring_files(mentions, reads)
        catch_up.report()
        self.heirs.update(names, self.catch_up, is_remote=False)
        self._let_delete(set(names.reads).difference(names.loads))
        self.variables.outdated = set(catch_up.failures)
        return catch_up

    def _warn_of_what_stayed(self, code: str) -> None:
        self.library_calls.check_text(code, is_remote=False)
        if self.set_orders:
            self.set_orders.learn(statements_of(code, self.transform), is_remote=False)
        if self.library_calls:
            self.library_calls.learn(statements_of(code, self.transform), is_remote=False)
            self.library_calls.check_local_cell(self.variables.analyse(code))
        if self.keras_parts:
            self.keras_parts.check(self.variables.analyse(code).reads)
        if self.file_doubts:
            self.file_doubts.check_local_cell(mentions_in_code(code, self.transform))
        # Other cells can wait for the next remote one, which keeps a local cell quick.
        if any(map(BY_TIME.search, self.variables.history[-1:])):
            self.learn()
        if self.ledger.files or self.written_files.has_delivered:
            self.file_doubts.check_times(code, self.variables.analyse(code))

    def _warn_of_running_jobs(self, reads: list[str], mentions: Mentions) -> None:
        """A cell that needs what a running job is changing goes on without it, and is told."""
        reach = Reach([self.namespace.get(name) for name in reads], self.namespace)
        needed = {*reads, *reach.reads}.union(*(t.names for t in self.ledger.twins.within(reach)))

        def changing(cell: RemoteCell) -> list[str]:
            mutable = (n for n in cell.offered if not is_constant(self.namespace.get(n)))
            names = needed & {*cell.binds, *mutable}
            paths = [
                text for text, is_sure in mentions.items() if is_sure and text in cell.mentions
            ]
            return sorted(n for n in names if self.variables.set_at(n) <= cell.tick) + paths

        has_paths = any(mentions.values())
        if has_paths or any(map(changing, self.unsettled.values())):
            self.settle_ended()
        for job_id, cell in self.unsettled.items():
            if names := changing(cell):
                say(
                    f"{job_id} is still running, and may change {', '.join(names)}. This cell sees "
                    f"only what is here. To wait for it, run `%junglegrid attach {job_id}`."
                )

    def _let_delete(self, names: Iterable[str]) -> None:
        """Deleting a variable that only a session has needs a name here, and not its value."""
        for name in (n for n in names if n in self.ledger.variables and n not in self.namespace):
            self.variables.take({name: None}, self.ledger.variables[name].tick, is_asked=False)
            self.ledger.variables[name].place.known.add(name)
