"""``%%junglegrid`` and ``%junglegrid``."""

from __future__ import annotations

import contextlib
import functools
import re
import warnings

from IPython.core.interactiveshell import InteractiveShell
from IPython.core.magic import Magics, line_cell_magic, magics_class, no_var_expand

from ..client.doors import Doors
from ..errors import JungleGridError
from ..submit.job_options import add_job_options
from ..submit.magic_line import read_line
from ..submit.parsing import HelpShown, Parser
from ..submit.source import check_syntax, keep_line_numbers
from .cell import make_failure
from .cell_runner import CellRunner
from .completion import register_completion
from .debugging import follow_failures
from .questions import Questions


@magics_class
class JungleGridMagics(Magics):
    """The magics of one IPython shell."""

    shell: InteractiveShell

    def __init__(self, shell: InteractiveShell) -> None:
        super().__init__(shell)
        # On the shell, so that reloading the extension keeps the kernel's sessions and defaults.
        if "junglegrid" not in shell.meta:
            shell.meta["junglegrid"] = CellRunner(shell)
            Questions(shell, self._find_doors)
            follow_failures(shell)
        self.runner: CellRunner = shell.meta["junglegrid"]
        self._cell_parser = Parser(prog="%%junglegrid", description="Run this cell as a job.")
        # argparse treats `prog` as a format in the usage line alone.
        self._cell_parser.usage = "%%%%junglegrid [options]"
        # IPython refuses a cell magic with nothing under it, --help or not.
        self._cell_parser.help_command = "%junglegrid use --help"
        add_job_options(self._cell_parser)
        self._parse = functools.lru_cache(maxsize=64)(self._cell_parser.parse_args)
        register_completion(shell, self._cell_parser)

    @no_var_expand
    @line_cell_magic
    def junglegrid(self, line: str, cell: str | None = None) -> None:
        """Run a cell on an AMD GPU somewhere else, or give a junglegrid command.

        ``%%junglegrid [options]`` runs the rest of the cell as a job, in a session that keeps
        its variables. ``--target`` says where; ``%junglegrid use --help`` lists the options.

        ``%junglegrid COMMAND`` is the ``junglegrid`` program; ``%junglegrid --help`` lists them.
        """
        words = read_line(line, self.shell.user_ns)
        if cell is None:
            from ..commands.main import execute  # noqa: PLC0415 - a cell never needs the commands

            execute(words, self.runner.frontend)
            return
        try:
            options = self.runner.frontend.defaults.overridden_by(self._parse(tuple(words)))
        except HelpShown:
            return
        code = cell if self.runner.frontend.every_cell.is_implied else keep_line_numbers(cell)
        self._check_syntax(code)
        self.runner.run(code, options)

    def _find_doors(self, code: str) -> Doors | None:
        frontend = self.runner.frontend
        if not frontend.every_cell.is_remote(code):
            is_newer_there = frontend.has_newer_in_session(re.findall(r"\w+", code))
            return self.runner.doors_for(None) if is_newer_there else None
        # Not read_line, which would run what is in braces.
        line = "".join(re.findall(r"\A\s*%%junglegrid(.*)", code))
        words = [word for word in line.split() if word not in ("-h", "--help")]
        with contextlib.suppress(JungleGridError):
            return self.runner.doors_for(frontend.defaults.overridden_by(self._parse(tuple(words))))
        return self.runner.doors_for(None)

    def _check_syntax(self, code: str) -> None:
        with contextlib.suppress(SyntaxError):  # Most cells are plain Python, which is quicker.
            check_syntax(code, "the cell")
            return
        try:
            source = self.shell.input_transformer_manager.transform_cell(code)
            # First, so that an unfinished block has the error that a local cell has.
            with warnings.catch_warnings(action="ignore"):
                self.shell.compile.ast_parse(source)
            check_syntax(source, "the cell")
        except SyntaxError as error:
            name, line = type(error).__name__, (error.text or "").rstrip()
            traceback = [
                f"  Cell, line {error.lineno}",
                f"    {line}\n    {'^':>{error.offset or 1}}",
                f"\x1b[31m{name}:\x1b[0m {error.msg}. Nothing was started; fix the line and rerun.",
            ]
            raise make_failure(name, f"{error.msg} (line {error.lineno})", traceback) from None
