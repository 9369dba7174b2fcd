"""Before a cell runs here, brings what it reads or names and a session has newer."""

from __future__ import annotations

import builtins
import contextlib
import html
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from typing import Any

from IPython.display import publish_display_data

from ...client.api import Api
from ...client.events import EventStream, Reader
from ...client.job import Job
from ...client.values import fetch_values
from ...client.watching import give_up
from ...display.printing import say
from ...display.progress_bar import ProgressBar
from ...errors import ConflictError, JungleGridError
from ...runner.values import CannotTravelError, pack
from ...runner.values.reach import Reach
from ...text.plain_text import printable
from ...text.units import format_bytes
from ...wire import jobs as wire_jobs
from ...wire import requests as wire
from .arrivals import Arrivals, Batch
from .named_paths import Mentions, fill_templates, mentions_in_values, merge
from .newer import Newer, Place
from .text_columns import paths_in_columns
from .written_files import WrittenFiles

MAX_FETCHED_BYTES = 2 << 30
_NAMES_AT_ONCE = 100
_PATHS_AT_ONCE = 5000
# A machine that has not begun to answer by then is taken to be away.
_PATIENCE_S = 10.0
# Less than this comes too quickly to be worth a line.
_WORTH_TELLING_BYTES = 1 << 20


class CatchUp:
    """One cell's catching up."""

    def __init__(
        self,
        arrivals: Arrivals,
        files: WrittenFiles,
        connect: Callable[[], tuple[Api, wire.Origin]],
        *,
        trust: bool,
    ) -> None:
        # Why each name that the cell needs could not be brought.
        self.failures: dict[str, str] = {}
        # Names that the cell may use as it finds them, because they are its own session's.
        self.is_spared: Callable[[str, Newer], bool] = lambda name, newer: False
        # The import statements of remote cells, by the names that they bind.
        self.imports: dict[str, str] = {}
        # What values arrive within, since they may import libraries.
        self.importing: Callable[[], AbstractContextManager[None]] = contextlib.nullcontext
        self._arrivals = arrivals
        self._ledger = arrivals.ledger
        self._namespace = arrivals.namespace
        self._files = files
        self._connect = connect
        self._trust = trust
        self._came: dict[str, int] = {}
        self._machines: dict[str, None] = {}
        self._away: dict[Place, str] = {}
        # The files that this cell has been given or told about.
        self._settled: set[str] = set()

    def bring_variables(self, reads: Iterable[str]) -> None:
        """Bring what these names stand for, what their functions use, and what they hold."""
        ledger, names = self._ledger, dict.fromkeys(reads)
        while ledger.variables:
            wanted = self._wanted(names)
            if not wanted:
                unchecked = (name for name in names if name not in ledger.checked)
                reach = Reach([self._namespace.get(name) for name in unchecked], self._namespace)
                names |= reach.reads
                wanted = self._wanted(names) or self._holders_in(reach)
            if not wanted:
                break
            needs = [need for name in wanted for need in self._arrivals.needs_of(name)]
            names |= dict.fromkeys(needs)
            first = {n: wanted[n] for n in wanted if n in needs} or self._wanted(needs)
            with self.importing():
                self._bring(first or wanted)
        if not self.failures and ledger.variables.keys().isdisjoint(names):
            ledger.checked.update(names)

    def bring_files(
        self, mentions: Mentions, reads: Iterable[str], other_than: Place | None = None
    ) -> None:
        if not self._files.waiting():
            return
        reach = Reach([self._namespace.get(name) for name in reads], self._namespace, limit=2000)
        mentions = dict(mentions)
        parts = reach.objects.values()
        merge(mentions, mentions_in_values([*reach.texts, *parts, *paths_in_columns(parts)]))
        merge(mentions, fill_templates(mentions))
        chosen = self._files.choose(mentions, other_than, self._settled, trust=self._trust)
        for (place, root), paths in chosen.items():
            for start in range(0, len(paths), _PATHS_AT_ONCE):
                some = paths[start : start + _PATHS_AT_ONCE]
                try:
                    request: wire.Request = {"output_paths": [path.rstrip("/") for path in some]}
                    with self._fetching(place, None, {}, request) as (job, _):
                        self._came |= self._files.save(job, root, some)
                except JungleGridError as error:
                    self._files.warn_of_failure(some, printable(error.message))

    def tell_what_came(self) -> None:
        if (size := sum(self._came.values())) >= _WORTH_TELLING_BYTES:
            names = list(self._came)
            listed = ", ".join(names[:8]) + f" and {len(names) - 8} more" * (len(names) > 8)
            line = f"Fetched {listed} ({format_bytes(size)}) from {', '.join(self._machines)}."
            dim = f'<small style="opacity: 0.6">{html.escape(line)}</small>'
            publish_display_data({"text/plain": line, "text/html": dim})
            self._came.clear()

    def report(self) -> None:
        """Say what came, and warn of each older value that the cell is about to use."""
        self.tell_what_came()
        for name in (n for n in self.failures if hasattr(builtins, n) and n not in self._namespace):
            say(f"In this cell {name} is Python's own. {self.explain_missing(name)}")
        for name in self.failures.keys() & self._namespace.keys():
            newer = self._ledger.variables[name]
            did = (
                "deleted"
                if newer.is_deleted
                else "changed"
                if newer.is_replaced
                else "may have changed"
            )
            say(
                f"This cell uses the notebook's older {name}: a cell on {newer.place.machine} "
                f"{did} it. {self.failures[name]} What this cell does to {name} does not reach "
                f"the session, unless you send it with -i {name}."
            )

    def explain_missing(self, name: str) -> str:
        machine = self._ledger.variables[name].place.machine
        return f"A cell on {machine} set it, but it cannot come. {self.failures[name]}"

    def _wanted(self, names: Iterable[str]) -> dict[str, Newer]:
        entries = ((name, self._ledger.variables.get(name)) for name in names)
        return {
            name: newer
            for name, newer in entries
            if newer and name not in self.failures and not self.is_spared(name, newer)
        }

    def _holders_in(self, reach: Reach) -> dict[str, Newer]:
        wanted: dict[str, Newer] = {}
        for twin in self._ledger.twins.within(reach):
            holders = self._ledger.outdated_by(twin)
            if holders.isdisjoint(wanted) and holders.isdisjoint(self.failures):
                for name, newer in sorted(self._wanted(holders).items(), key=_size)[:1]:
                    wanted[name] = newer
        return wanted

    def _bring(self, wanted: dict[str, Newer]) -> None:
        for name, newer in wanted.items():
            if newer.problem and newer.problem[1] != self._trust:
                newer.problem = None
            if not (newer.packed or newer.is_deleted) and newer.size > MAX_FETCHED_BYTES:
                advice = f"Run a remote cell with -o {name} to fetch it."
                too_large = f"It is {format_bytes(newer.size)}, too much to come unasked. {advice}"
                newer.problem = too_large, self._trust
            if not (newer.problem or newer.is_replaced) and self._has_drifted(name):
                advice = f"To replace it with the session's, run a remote cell with -o {name}."
                newer.problem = (
                    f"Yours has changed between cells, so it stays. {advice}",
                    self._trust,
                )
            self._import_instead(name, newer)
        due = {n: e for n, e in wanted.items() if not e.problem and n in self._ledger.variables}
        here = {name: newer for name, newer in due.items() if newer.packed or newer.is_deleted}
        self._arrivals.take_packed(here, trust=self._trust)
        there = [name for name in due if name not in here]
        for where in {(due[name].place, due[name].worker_id): None for name in there}:
            names = [name for name in there if (due[name].place, due[name].worker_id) == where]
            for start in range(0, len(names), _NAMES_AT_ONCE):
                self._fetch(*where, names[start : start + _NAMES_AT_ONCE])
        for name in wanted.keys() & self._ledger.variables.keys():
            problem = wanted[name].problem or ("It did not arrive.",)
            self.failures.setdefault(name, printable(problem[0]))

    def _has_drifted(self, name: str) -> bool:
        try:
            return name in self._namespace and self._arrivals.variables.has_drifted(name)
        except CannotTravelError:
            return True

    def _import_instead(self, name: str, newer: Newer) -> None:
        """A borrowed machine may not have a module imported here, but the cell's own text may."""
        if name in self.imports and not (self._trust or newer.place.is_trusted or newer.packed):
            scope: dict[str, Any] = {}
            with contextlib.suppress(ImportError):
                exec(self.imports[name], scope)  # noqa: S102
                batch = Batch(self._arrivals, newer.place, True, is_late=True)
                self._arrivals.bind({name: scope[name]}, batch, newer.tick)

    def _fetch(self, place: Place, worker_id: str | None, names: list[str]) -> None:
        entries = {name: self._ledger.variables[name] for name in names}
        fingerprints = {}
        for name in (n for n in names if n in self._namespace and not entries[n].is_replaced):
            with contextlib.suppress(CannotTravelError):
                packed = pack(
                    self._namespace[name], self._namespace, is_going_home=True, is_exact=True
                )
                fingerprints[name] = packed.fingerprint()
        batch = Batch(self._arrivals, place, self._trust, is_late=True)
        try:
            with (
                self._fetching(place, worker_id, fingerprints, {"outputs": names}) as (job, tick),
                ProgressBar("Fetching variables") as progress,
            ):
                arrival = fetch_values(
                    self._connect()[0],
                    job.info,
                    self._namespace,
                    trust=batch.is_trusted,
                    progress=progress,
                    landing=batch.landing,
                )
        except JungleGridError as error:
            self.failures |= dict.fromkeys(names, printable(error.message))
            for newer in entries.values() if error.code == "VARIABLES_LOST" else ():
                newer.problem = error.message, self._trust
            return
        answers = job.info.get("values", {})
        same = {
            n: self._namespace[n] for n in fingerprints if answers.get(n, {}).get("is_unchanged")
        }
        self._arrivals.bind(same | arrival.values, batch, tick)
        self._came |= {name: answers[name].get("size_bytes", 0) for name in arrival.values}
        for name, problem in arrival.problems.items():
            entries[name].problem = problem, self._trust

    @contextlib.contextmanager
    def _fetching(
        self,
        place: Place,
        worker_id: str | None,
        fingerprints: dict[str, str],
        request: wire.Request,
    ) -> Iterator[tuple[Job, int]]:
        """Run a fetch to its end. Giving one up stops its download, and harms no session."""
        if place in self._away:
            raise ConflictError(self._away[place])
        api, origin = self._connect()
        request |= {
            "code": "",
            "origin": origin,
            "auto": {"trust": self._trust or place.is_trusted},
            "fetch": {
                "session_id": place.session_id,
                "worker": worker_id,
                "fingerprints": fingerprints,
            },
        }
        job = Job(api, self._wait(EventStream(api, request=request), place))
        self._machines[place.machine] = None
        try:
            if job.status != "completed":
                is_lost = job.info["status_reason"] == "variables_lost"
                raise ConflictError(
                    job.info["status_message"], code="VARIABLES_LOST" if is_lost else "CONFLICT"
                )
            yield job, origin["tick"]
        finally:
            with contextlib.suppress(JungleGridError):
                api.delete_values(job.id)

    def _wait(self, stream: EventStream, place: Place) -> wire_jobs.Job:
        deadline: float | None = time.monotonic() + _PATIENCE_S
        reader = Reader(stream, may_block=False)
        with contextlib.ExitStack() as unless_ended, ProgressBar("Fetching") as progress:
            unless_ended.callback(reader.close)
            unless_ended.callback(give_up, reader)
            while deadline is None or time.monotonic() < deadline:
                for event in reader.get(_PATIENCE_S):
                    if event.name == "terminal":
                        unless_ended.pop_all()
                        reader.close()
                        return event.job
                    if event.name == "status" and "started_at" in event.job:
                        deadline = None
                        if moved := event.job.get("progress"):
                            progress(moved["done_bytes"], moved["total_bytes"])
        self._away[place] = f"{place.machine} did not answer within {_PATIENCE_S:g} s."
        raise ConflictError(self._away[place])


def _size(item: tuple[str, Newer]) -> int:
    return item[1].size
