"""The state of one screening, which the Python and shell interpreters share.

Both interpreters walk a program as it would run on an AMD machine. Whatever matches a rule is
recorded as a hit, and a guard around it may later withdraw the hit or soften it to a warning.
"""

from __future__ import annotations

import contextlib
import dataclasses
import enum
import posixpath
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Protocol

from .branches import Bindings, Journal
from .findings import Finding, Part, Severity
from .rules import Kind, Rule, find_rule

MAX_STEPS = 200_000
MAX_NESTED_PROGRAMS = 12
MAX_TEXT_CHARS = 1 << 20
_MAX_SHOWN_CHARS = 120


class LimitError(Exception):
    """The program is too much work to follow any further."""


class Failure(enum.Enum):
    """How something that needs NVIDIA fails without it. The value names what catches that."""

    IMPORT = frozenset({"ImportError", "ModuleNotFoundError"})
    NO_PROGRAM = frozenset({"FileNotFoundError", "OSError", "IOError", "EnvironmentError"})
    NO_LIBRARY = frozenset({"OSError", "IOError", "EnvironmentError"})
    NO_DRIVER = frozenset({"NVMLError", "NVMLError_LibraryNotFound", "NVMLError_DriverNotLoaded"})
    CHECKED_STATUS = frozenset({"CalledProcessError", "SubprocessError"})
    UNBOUND_NAME = frozenset({"NameError"})
    # The program's own refusal, which may be an exception of any kind.
    DEMAND = frozenset({"*"})
    # An exit status, which raises nothing.
    STATUS = frozenset[str]()


@dataclass(eq=False)
class Hit:
    """A finding, with what is known of whether the program would reach and survive it."""

    finding: Finding
    # None for what succeeds and does harm later, such as an install. No fallback makes up for it.
    failure: Failure | None = None
    # It lies in a branch that may not be taken.
    is_conditional: bool = False
    is_withdrawn: bool = False

    @property
    def is_failure(self) -> bool:
        is_block = self.finding.severity is Severity.BLOCK
        return is_block and self.failure is not None and not self.is_withdrawn

    @property
    def is_certain_failure(self) -> bool:
        return self.is_failure and not self.is_conditional


class Interpreter(Protocol):
    """Screens source text in one language."""

    def __call__(self, context: Context, text: str, first_line: int | None = None) -> bool | None:
        """Screen a program in a new process, and tell whether it succeeds, if that is known.

        With no first line, findings keep the current one.
        """


@dataclass(eq=False, repr=False)
class Context:
    """Collects the findings, and knows the line and the branch that is being read."""

    # Given rather than imported, because each language can start the other.
    python: Interpreter
    shell: Interpreter
    is_rocm_image: bool

    def __post_init__(self) -> None:
        self.hits: list[Hit] = []
        self.part = Part.CODE
        self.cell: int | None = None
        self.line: int | None = None
        self.environment: Bindings = {}
        # What the workload itself has written, by normalised path.
        self.files: dict[str, str] = {}
        self.journal = Journal()
        self.steps = 0
        # How often the program has asked something that tells the vendors apart.
        self.probes = 0
        self.postponed: list[Callable[[], None]] = []
        self._depth = 0

    def check(self, kinds: Kind, subject: str, failure: Failure | None = None) -> Rule | None:
        """Report the subject if a rule is about it."""
        rule = find_rule(kinds, subject)
        if rule and not (rule.is_fine_on_rocm and self.is_rocm_image):
            self.report(rule, subject, failure)
        return rule

    def report(self, rule: Rule, subject: str, failure: Failure | None = None) -> None:
        if rule.severity:
            self._add(rule.severity, f"{quoted(subject)} {rule.reason}.", f"{rule.fix}.", failure)

    def report_demand(self) -> None:
        message = "This stops the program unless the machine has NVIDIA's GPU or software."
        fix = "Accept ROCm too: test torch.cuda.is_available(), or look for amd-smi."
        self._add(Severity.BLOCK, message, fix, Failure.DEMAND)

    def warn(self, message: str, fix: str) -> None:
        self._add(Severity.WARNING, message, fix, None)

    def report_syntax_error(self, problem: str) -> None:
        # Not a block: the job's Python or shell may be newer than this one, and accept it.
        message = f"Syntax error: {problem.rstrip('.')}."
        fix = "Correct it; what does not parse was not screened."
        finding = Finding(Severity.WARNING, message, self.line, fix, self.part, self.cell, True)
        self.hits.append(Hit(finding))

    def soften(self, hits: Iterable[Hit], why: str) -> None:
        for hit in hits:
            if hit.finding.severity is Severity.BLOCK:
                message = f"{hit.finding.message} {why}"
                hit.finding = dataclasses.replace(
                    hit.finding, severity=Severity.WARNING, message=message
                )

    def mark_branch(self, start: int, is_vendor_choice: Callable[[], bool]) -> None:
        """Note that the hits from this index on lie behind a condition of unknown value."""
        hits = self.hits[start:]
        self.spend(len(hits))
        for hit in hits:
            hit.is_conditional = True
            # An optional import is normally used behind some flag.
            hit.is_withdrawn |= hit.failure is Failure.UNBOUND_NAME
        if hits and is_vendor_choice():
            self.soften(hits, "It is behind a condition that may be false on an AMD machine.")

    def withdraw_failures(self, start: int) -> list[Hit]:
        """Excuse what has failed from this index on, because the program deals with that."""
        self.spend(len(self.hits) - start)
        failures = [hit for hit in self.hits[start:] if hit.failure and not hit.is_withdrawn]
        for hit in failures:
            hit.is_withdrawn = True
        return failures

    def postpone(self, check: Callable[[], object], why: str) -> None:
        """At the end, warn of what is wrong in code that is only defined or written so far."""
        place = self.part, self.cell, self.line

        def run() -> None:
            self.part, self.cell, self.line = place
            start = len(self.hits)
            try:
                check()
            finally:
                self.mark_branch(start, lambda: False)
                self.soften(self.hits[start:], why)

        self.postponed.append(run)

    @contextlib.contextmanager
    def child_environment(self) -> Iterator[None]:
        """Keep what a child process sets from reaching its parent."""
        self.spend(len(self.environment) >> 4)
        parent, self.environment = self.environment, dict(self.environment)
        try:
            yield
        finally:
            self.environment = parent

    def read_file(self, path: str) -> str | None:
        return self.files.get(posixpath.normpath(path))

    def write_file(self, path: str, text: str, *, append: bool = False) -> None:
        before = (self.read_file(path) or "") if append else ""
        self.spend(len(before + text) >> 8)
        self.files[posixpath.normpath(path)] = (before + text)[:MAX_TEXT_CHARS]

    def spend(self, steps: int = 1) -> None:
        self.steps += steps
        if self.steps > MAX_STEPS:
            raise LimitError(f"following it takes more than {MAX_STEPS:,} steps")

    @contextlib.contextmanager
    def nested(self, text: str = "") -> Iterator[None]:
        """Enter a program that the current one starts."""
        self.spend(1 + (len(text) >> 5))
        if self._depth >= MAX_NESTED_PROGRAMS:
            raise RecursionError
        line = self.line
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1
            self.line = line

    def warn_of_nesting(self) -> None:
        self.warn("This is nested too deeply to be screened.", "Check it yourself, or flatten it.")

    def _add(self, severity: Severity, message: str, fix: str, failure: Failure | None) -> None:
        finding = Finding(severity, message, self.line, fix, self.part, self.cell)
        self.hits.append(Hit(finding, failure))


def quoted(subject: str) -> str:
    """Show a user's text in a message: short, printable, and with no URL's password."""
    scheme, slashes, rest = subject.partition("://")
    host, slash, path = rest.partition("/")
    subject = scheme + slashes + host.rpartition("@")[2] + slash + path.partition("?")[0]
    if len(subject) > _MAX_SHOWN_CHARS:
        subject = subject[:_MAX_SHOWN_CHARS] + "…"
    return "`" + "".join(char if char.isprintable() else " " for char in subject) + "`"
