"""Runs a notebook's cell as a job, with the variables and modules that it needs."""

from __future__ import annotations

import dataclasses
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from IPython.core.interactiveshell import InteractiveShell

from .. import wire
from ..client.blobs import Blob
from ..client.client import Client
from ..client.doors import Doors
from ..client.events import EventStream
from ..client.job import Job
from ..client.presence import hold_presence
from ..client.sweep import Sweep
from ..commands.launch import Points, start_sweep
from ..display.printing import say
from ..display.results import print_estimate
from ..spool import digest_of
from ..submit.grid import read_grid
from ..submit.job_options import JobOptions
from ..submit.parsing import UsageError
from ..submit.submission import (
    attach_files,
    build_request,
    choose_files,
    open_project,
    spool,
)
from .cell import JobFailedError
from .frontend import NotebookFrontend

if TYPE_CHECKING:
    from .auto.one_notebook import RemoteCell

# Once the notebook has larger values than this, the job's copies are deleted.
_MAX_KEPT_VALUE_BYTES = 1 << 20


class CellRunner:
    """Needs only a shell, so that anything which has a cell's code can use it."""

    def __init__(self, shell: InteractiveShell) -> None:
        self._shell = shell
        self.frontend = NotebookFrontend(shell)
        self._present_at: set[Client] = set()
        # All that this notebook's jobs have imported, in order.
        self._imports: dict[str, None] = {}
        self._secrets: dict[str, str] = {}
        # By session and target, with the newest last.
        self._last_jobs: dict[tuple[str | None, str | None], str] = {}

    def doors_for(self, options: JobOptions | None) -> Doors | None:
        """Return the way to the session of a cell with these options, or else to the last used."""
        api = self.frontend.client.api
        if options and options.session:
            return Doors(api, {"session": options.session})
        if options is None:
            job_id = next(reversed(self._last_jobs.values()), None)
        else:
            job_id = None if options.fresh else self._last_jobs.get((None, options.target))
        return Doors(api, {"job": job_id}) if job_id else None

    def run(self, code: str, options: JobOptions) -> None:
        frontend, client = self.frontend, self.frontend.client
        if options.grid and not options.no_auto:
            self._catch_up_for_grid(options)
        grid = read_grid(options, self._shell.user_ns)
        request, points, cell = self._build_request(code, grid, options)
        if not options.dry_run and client not in self._present_at:
            self._present_at.add(client)
            hold_presence(client.api, request["origin"]["kernel"])
        if grid:
            sweep = start_sweep(request, grid, points, options, frontend)
            if isinstance(sweep, Sweep):
                frontend.attach(sweep, options)
        elif options.dry_run:
            print_estimate(client.api.estimate_job(request))
        elif options.background:
            job = Job(client.api, client.api.submit_job(request))
            frontend.background_ticks[job.id] = request["origin"]["tick"]
            if cell and cell.key:
                frontend.one_notebook.unsettled[job.id] = cell
            frontend.leave_in_background(job, options, request.get("secrets"))
        else:
            self._run_in_foreground(
                EventStream(client.api, request=request), request, cell, options
            )

    def _run_in_foreground(
        self,
        stream: EventStream,
        request: wire.Request,
        cell: RemoteCell | None,
        options: JobOptions,
    ) -> None:
        frontend, places = self.frontend, []
        if kernel := getattr(self._shell, "kernel", None):
            request["shows_widgets"] = True
            request["accepts_input"] = bool(getattr(kernel, "_allow_stdin", False))

        def settle(job: Job, saved: list[Path]) -> None:
            if cell:
                notebook = frontend.one_notebook
                if notebook.unsettled:  # Those that it waited for in its session come first.
                    notebook.settle_ended()
                places.append(notebook.settle(cell, job.info, stream.changes))
                if job.status == "cancelled":  # Only an earlier version of these may have come.
                    left = {Path(cell.root, path) for path in stream.changes.get("written", ())}
                    saved = [path for path in saved if path not in left]
                notebook.written_files.note_delivered(saved, places[-1], cell.tick)

        try:
            job = frontend.run_to_end(stream, settle, trust=bool(options.trust))
        except JobFailedError as failure:
            if not options.fresh and failure.is_from_code:
                again = dataclasses.replace(options, fetch=None, timeout=None)
                failure.run_there = lambda code: self.run(code, again)
            raise
        finally:
            if stream.job_id and not options.fresh:
                self._last_jobs.pop((options.session, options.target), None)
                self._last_jobs[options.session, options.target] = stream.job_id
            if cell and cell.key and stream.job_id and not places:
                frontend.one_notebook.unsettled[stream.job_id] = cell
        size = sum(len(v.get("packed", "")) for v in stream.changes.get("values", {}).values())
        if options.fetch:
            batch = (
                frontend.one_notebook.arrivals.batch(places[0], is_late=False) if places else None
            )
            frontend.take_values(job, options, request["origin"]["tick"], batch)
            size += sum(fetched.get("size_bytes", 0) for fetched in job.info["values"].values())
        if size > _MAX_KEPT_VALUE_BYTES // (1 if options.fetch else 16):
            frontend.client.api.delete_values(job.id)

    def _catch_up_for_grid(self, options: JobOptions) -> None:
        catch_up = self.frontend.one_notebook.catch_up(trust=bool(options.trust))
        for _, expression in options.grid or ():
            catch_up.bring_variables(self.frontend.variables.analyse(expression).reads)
        catch_up.report()

    def _describe_cell(self, tick: int) -> wire.Origin:
        result = self._shell.displayhook.exec_result
        cell_id = getattr(result.info, "cell_id", None) if result else None
        return {
            "notebook": self.frontend.notebook,
            "cell_number": result.execution_count if result else None,
            "cell_id": str(cell_id)[:200] if cell_id else None,
            "kernel": str(self.frontend.client_id),
            "tick": tick,
        }

    def _build_request(
        self, code: str, grid: dict[str, list[Any]], options: JobOptions
    ) -> tuple[wire.Request, Points, RemoteCell | None]:
        """Return the request, for a sweep its grid as the API takes it, and what to remember."""
        frontend, variables = self.frontend, self.frontend.variables
        variables.next_tick()
        names = variables.analyse(code)
        without_files = dataclasses.replace(options, file=None) if options.file else options
        request = build_request(without_files, frontend, code=code)
        points, blobs, uses, modules = self._pack_grid(grid)
        project = open_project(Path(frontend.root), frontend.client.api.home.path)
        departure, reads = None, []
        if not options.no_auto:
            from .auto.remote_cells import Departure  # noqa: PLC0415 - keeps %load_ext quick

            departure = Departure(frontend.one_notebook, project, code, names, options)
            reads = departure.choose_reads([*variables.reads_of(names), *uses])
        # Only now, since fetching what the cell needs from another session takes ticks too.
        request["origin"] |= self._describe_cell(variables.advance())
        # Earlier cells' too, since a variable that holds one may be read by a cell that names none.
        self._secrets |= request.get("secrets", {})
        outgoing = departure.outgoing if departure else None
        offer = variables.offer(
            reads, options.send or (), self._secrets, without=grid, auto=outgoing
        )
        for name in (entry["secret"] for entry in offer.variables if "secret" in entry):
            request.setdefault("secrets", {})[name] = self._secrets[name]
        for notice in offer.notices:
            say(notice)
        modules += offer.modules
        # Earlier cells' too, since this one may call what they imported, and that may be edited.
        self._imports.update(dict.fromkeys([*names.imports, *modules]))
        groups = choose_files(request, options, project, list(self._imports), sys.path)
        cell = None
        if departure:
            offer.variables.extend(departure.deletions())
            departure.choose_files(request, groups, [*names.imports, *modules])
            cell, settings = departure.finish(request, offer.variables, self._secrets)
            blobs.append(settings)
            if frontend.every_cell.is_on:
                request["auto"]["is_every_cell"] = True
        attach_files(request, groups, options, frontend)
        spool([*offer.blobs, *blobs], options, frontend, "Sending variables")
        fields: dict[str, object] = {
            "variables": offer.variables,
            "imports": [*modules, *request.get("imports", ())],
            "assigns": [*names.binds, *names.alters],
            "outputs": options.fetch,
            "output_mates": [] if grid else variables.mates_of(options.fetch or ()),
            "background": bool(options.background),
            "name": options.background,
        }
        if not (grid or options.fresh or options.session):
            fields["client_id"] = frontend.client_id
        return request | cast("wire.Request", {k: v for k, v in fields.items() if v}), points, cell

    def _pack_grid(
        self, grid: dict[str, list[Any]]
    ) -> tuple[Points, list[Blob], list[str], list[str]]:
        """Return the points and their blobs, and the names and the modules that they need."""
        points: Points = {name: [] for name in grid}
        blobs: list[Blob] = []
        uses: list[str] = []
        modules: list[str] = []
        for name, value in ((name, value) for name, values in grid.items() for value in values):
            from ..runner.values import CannotTravelError, preview  # noqa: PLC0415 - only for sweeps

            try:
                packed = self.frontend.variables.pack(value)
            except CannotTravelError as error:
                raise UsageError(
                    f"--grid {name} has a value that cannot be sent: {error}"
                ) from None
            blobs.append(Blob(digest_of(packed.pieces()), packed.size, name, packed.pieces))
            label = getattr(value, "__name__", None) if callable(value) else None
            point: wire.Point = {
                "label": label or preview(value),
                "digest": blobs[-1].digest,
                "size": packed.size,
            }
            points[name].append(point)
            uses += [*packed.needs, *packed.uses]
            modules += packed.modules
        return points, blobs, uses, modules
