"""Makes the request for a cell: its code, and the variables and modules that it needs."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..client.blobs import Blob
from ..commands.console import say
from ..commands.job_options import JobOptions
from ..commands.parsing import UsageError
from ..commands.submission import add_files, build_request, spool
from ..spool import digest_of

if TYPE_CHECKING:
    from .console import NotebookConsole

Points = dict[str, list[dict[str, Any]]]


def build_cell_request(
    code: str, grid: dict[str, list[Any]], options: JobOptions, console: NotebookConsole
) -> tuple[dict[str, Any], Points]:
    """Return the request, and for a sweep its grid as the API takes it."""
    variables = console.variables
    tick, names = variables.next_tick(), variables.analyse(code)
    request = build_request(JobOptions({**options.given, "file": None}), console, code=code)
    request["origin"] |= console.describe_cell() | {"tick": tick}
    points, blobs, uses, modules = _pack_grid(grid, console)
    reads = () if options.get("no_auto") else (*variables.reads_of(names), *uses)
    # Earlier cells' too, since a variable that holds one may be read by a cell that names none.
    console.secrets |= request.get("secrets", {})
    offer = variables.offer(reads, options.get("send") or (), console.secrets, without=grid)
    for name in (entry["secret"] for entry in offer.variables if "secret" in entry):
        request.setdefault("secrets", {})[name] = console.secrets[name]
    for notice in offer.notices:
        say(notice)
    modules += offer.modules
    # Earlier cells' too, since this one may call what they imported, and that may be edited.
    console.imports.update(dict.fromkeys([*names.imports, *modules]))
    add_files(request, options, console, None, list(console.imports))
    spool([*offer.blobs, *blobs], options, console, "Sending variables")
    fields = {
        "variables": offer.variables,
        "imports": [*modules, *request.get("imports", ())],
        "assigns": [*names.binds, *names.alters],
        "outputs": options.get("fetch"),
        "output_mates": [] if grid else variables.mates_of(options.get("fetch") or ()),
        "background": bool(options.get("background")),
    }
    if not (grid or options.get("fresh") or options.get("session")):
        fields["client_id"] = console.client_id
    return request | {name: value for name, value in fields.items() if value}, points


def _pack_grid(
    grid: dict[str, list[Any]], console: NotebookConsole
) -> tuple[Points, list[Blob], list[str], list[str]]:
    """Return the points and their blobs, and the names and the modules that they need."""
    points: Points = {name: [] for name in grid}
    blobs: list[Blob] = []
    uses: list[str] = []
    modules: list[str] = []
    for name, value in ((name, value) for name, values in grid.items() for value in values):
        from ..runner.values import CannotTravelError, preview  # noqa: PLC0415 - only for sweeps

        try:
            packed = console.variables.pack(value)
        except CannotTravelError as error:
            raise UsageError(f"--grid {name} has a value that cannot be sent: {error}") from None
        blobs.append(Blob(digest_of(packed.pieces()), packed.size, name, packed.pieces))
        label = getattr(value, "__name__", None) if callable(value) else None
        point = {"label": label or preview(value), "digest": blobs[-1].digest, "size": packed.size}
        points[name].append(point)
        uses += [*packed.needs, *packed.uses]
        modules += packed.modules
    return points, blobs, uses, modules
