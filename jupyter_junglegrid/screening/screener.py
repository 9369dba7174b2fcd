"""Screens each part of a workload, and gathers the findings into a verdict."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence

from .context import Context, LimitError
from .findings import Finding, Part, Severity, Verdict
from .images import check_hints, check_image, is_rocm_image
from .programs import run_program
from .python.walker import Python, run_python
from .requirements import check_requirements
from .settings import set_variable
from .shell.walker import run_shell
from .workload import Workload

MAX_FINDINGS = 200
_Step = tuple[Part, int | None, Callable[[], object]]


def screen(workload: Workload) -> Verdict:
    """Judge whether a workload can run on an AMD GPU. No input makes it raise."""
    context = Context(run_python, run_shell, is_rocm_image(workload))
    _run(context, _steps(context, workload))
    if workload.assume_rocm:
        context.soften(context.hits, "ROCm compatibility was declared, so it is let through.")
    return _verdict(context)


def screen_notebook(cells: Sequence[str]) -> Verdict:
    """Screen cells that run in order in one kernel. Give "" for a cell that is not code."""
    return screen(Workload(cells=cells))


def screen_shell_script(text: str) -> Verdict:
    context = Context(run_python, run_shell, is_rocm_image=False)
    _run(context, iter([(Part.SCRIPT, None, lambda: run_shell(context, text, 1))]))
    return _verdict(context)


def _steps(context: Context, workload: Workload) -> Iterator[_Step]:
    yield Part.IMAGE, None, lambda: check_image(context, workload)
    yield Part.HINTS, None, lambda: check_hints(context, workload)
    for name, value in workload.environment.items():
        yield Part.ENVIRONMENT, None, functools.partial(set_variable, context, name, value)
    if workload.requirements:
        text = "\n".join(line.rstrip("\r\n") for line in workload.requirements)
        yield Part.REQUIREMENTS, None, lambda: check_requirements(context, text, 1)
    if workload.command:
        yield Part.COMMAND, None, lambda: run_program(context, workload.command)
    if script := workload.script:
        yield Part.SCRIPT, None, lambda: run_python(context, script, 1)
    if workload.cells:
        run = functools.partial(Python(context).run_source, first_line=1, is_cell=True)
        for number, cell in enumerate(workload.cells, 1):
            yield Part.CODE, number, functools.partial(run, cell)
    elif code := workload.code:
        yield Part.CODE, None, lambda: Python(context).run_source(code, 1, is_cell=True)


def _run(context: Context, steps: Iterator[_Step]) -> None:
    try:
        for part, cell, step in steps:
            context.part, context.cell, context.line = part, cell, None
            _attempt(context, step)
        # Checks may add further ones, which this loop then reaches.
        for check in context.postponed:
            _attempt(context, check)
    except LimitError as error:
        context.warn(
            f"Screening stopped here, because {error}.",
            "Split the code, and check the parts with `junglegrid screen`.",
        )


def _attempt(context: Context, step: Callable[[], object]) -> None:
    try:
        step()
    except RecursionError:
        context.warn_of_nesting()


def _verdict(context: Context) -> Verdict:
    findings = list(dict.fromkeys(hit.finding for hit in context.hits if not hit.is_withdrawn))
    # Blocks go first, so that the cap never drops the reason for a refusal.
    findings.sort(key=lambda finding: finding.severity is not Severity.BLOCK)
    return Verdict(tuple(sorted(findings[:MAX_FINDINGS], key=_place)))


def _place(finding: Finding) -> tuple[int, int, int]:
    return list(Part).index(finding.part), finding.cell or 0, finding.line or 0
