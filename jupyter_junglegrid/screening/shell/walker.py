"""Follows a shell script as it would run on an AMD machine."""

from __future__ import annotations

import contextlib
import fnmatch
import functools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from .. import amd_machine
from ..amd_machine import HOLE
from ..branches import Bindings, Flow, negate
from ..context import MAX_TEXT_CHARS, Context, Failure, Hit
from ..programs import Input, run_program
from ..settings import check_variable, set_variable
from .builtins import PROBES, answer_probe, printed_text
from .syntax import parse
from .tree import (
    Block,
    Case,
    Chain,
    Command,
    For,
    Function,
    If,
    Literal,
    Pipeline,
    Simple,
    Substitution,
    Variable,
    While,
    Word,
)
from .words import ShellSyntaxError

_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(\+?)=(.*)", re.DOTALL)
_IS_A_TEST = re.compile(r"^[\s!]*(\[|test\s)|\be?grep\s")
_DECLARERS = frozenset({"export", "declare", "typeset", "local", "readonly"})
_JUMPS = {"return": Flow.RETURN, "break": Flow.BREAK, "continue": Flow.CONTINUE}


def run_shell(context: Context, text: str, first_line: int | None = None) -> bool | None:
    shell = _Shell(context, first_line)
    with context.nested(text), context.child_environment():
        try:
            for chain in parse(text):
                if shell.chain(chain) >= Flow.EXIT:
                    break
        except ShellSyntaxError as error:
            shell.move_to(error.line)
            context.report_syntax_error(f"in this shell command, {error}")
            return None
    return shell.status


@dataclass(eq=False, repr=False)
class _Shell:
    _context: Context
    _first_line: int | None

    def __post_init__(self) -> None:
        self._variables: Bindings = {}
        self._functions: dict[str, Command] = {}
        # Of the last command: whether it succeeded, what it printed, and where its hits start.
        self.status: bool | None = True
        self._output = ""
        self._last_start = len(self._context.hits)

    def move_to(self, line: int) -> None:
        if self._first_line:
            self._context.line = self._first_line + line - 1

    def chain(self, chain: Chain) -> Flow:
        start, probes = len(self._context.hits), self._context.probes
        flow = self._pipeline(chain.links[0][1])
        for (_, previous), (operator, pipeline) in zip(chain.links, chain.links[1:], strict=False):
            if flow is not Flow.NEXT:
                break
            wanted, before = operator == "&&", self.status
            is_tested = not wanted or previous.is_negated
            excused = self._context.withdraw_failures(start) if is_tested else []
            run = functools.partial(self._pipeline, pipeline)
            if before is None:
                self._explore([run, lambda: Flow.NEXT], [previous])
                self.status = self.status if self.status is not wanted else None
            elif before is wanted:
                flow = self._decided(run, excused, probes)
        return flow

    def _decided(self, branch: Callable[[], Flow], excused: list[Hit], probes: int) -> Flow:
        """Take a branch that is certain. If it gives up, its test was a demand, not a guard."""
        was_probed = self._context.probes != probes
        if (flow := branch()) is not Flow.FAIL:
            return flow
        for hit in excused:
            hit.is_withdrawn = False
        if was_probed and not excused:
            self._context.report_demand()
        return Flow.NEXT

    def _explore(self, branches: Sequence[Callable[[], Flow]], tests: Sequence[Pipeline]) -> Flow:
        start = len(self._context.hits)
        flow = self._context.journal.explore(branches)
        texts = (test.text for test in tests if _IS_A_TEST.search(test.text))
        self._context.mark_branch(start, lambda: any(map(amd_machine.asks_about_vendor, texts)))
        return flow

    def _pipeline(self, pipeline: Pipeline) -> Flow:
        start = len(self._context.hits)
        first, *others = pipeline.commands
        flow = self._run(first)
        for command in others:
            self._run(command, self._output)
            flow = Flow.NEXT
        self._last_start = start
        if pipeline.is_negated:
            self.status = negate(self.status)
        return flow

    def _run(self, command: Command, piped: str | None = None) -> Flow:
        self._context.spend()
        if isinstance(command, Simple):
            return self._simple(command, piped)
        return _COMPOUNDS[type(command)](self, command)

    def _block(self, block: Block) -> Flow:
        for chain in block.chains:
            if (flow := self.chain(chain)) is not Flow.NEXT:
                return Flow.NEXT if block.is_subshell else flow
        return Flow.NEXT

    def _if(self, command: If) -> Flow:
        start, probes = len(self._context.hits), self._context.probes
        self._block(command.condition)
        excused = self._context.withdraw_failures(start)
        body = functools.partial(self._run, command.body)
        otherwise = functools.partial(self._run, command.otherwise)
        if self.status is None:
            tests = [test for chain in command.condition.chains for _, test in chain.links]
            flow = self._explore([body, otherwise], tests)
            self.status = None
            return flow
        branch, self.status = body if self.status else otherwise, True
        return self._decided(branch, excused, probes)

    def _for(self, loop: For) -> Flow:
        self.move_to(loop.line)
        for value in [HOLE] if loop.words is None else self._fields(loop.words):
            self._context.journal.assign(self._variables, loop.name, value)
            flow = self._block(loop.body)
            if flow > Flow.CONTINUE:
                return Flow.NEXT if flow is Flow.BREAK else flow
        return Flow.NEXT

    def _while(self, loop: While) -> Flow:
        start = len(self._context.hits)
        self._block(loop.condition)
        if self.status in (None, loop.runs_while):
            self._context.journal.repeat(lambda: self._block(loop.body))
        else:
            self._context.withdraw_failures(start)
        self.status = None
        return Flow.NEXT

    def _case(self, case: Case) -> Flow:
        self.move_to(case.line)
        subject = self._text(case.word)
        arms = [([self._text(word)[:100] for word in words], body) for words, body in case.arms]
        if HOLE not in subject:
            for patterns, body in arms:
                if any(fnmatch.fnmatchcase(subject[:200], pattern) for pattern in patterns):
                    return self._block(body)
            return Flow.NEXT
        start = len(self._context.hits)
        branches: list[Callable[[], Flow]] = [
            functools.partial(self._block, body) for _, body in arms
        ]
        self._context.journal.explore([*branches, lambda: Flow.NEXT])
        labels = " ".join(pattern for patterns, _ in arms for pattern in patterns)
        self._context.mark_branch(start, lambda: amd_machine.asks_about_vendor(labels))
        self.status = None
        return Flow.NEXT

    def _define(self, function: Function) -> Flow:
        self._functions[function.name] = function.body
        return Flow.NEXT

    def _simple(self, command: Simple, piped: str | None) -> Flow:
        self.move_to(command.line)
        count = next(
            (index for index, word in enumerate(command.words) if not _is_assignment(word)),
            len(command.words),
        )
        start, status = len(self._context.hits), self.status
        assignments = [self._assignment(word) for word in command.words[:count]]
        words = command.words[count:]
        if words and isinstance(head := words[0][0], Literal) and head.text in _DECLARERS:
            self._declare(words[1:], exports=head.text == "export")
            return Flow.NEXT
        argv = self._fields(words)
        if _reads_status(command) and argv[:1] not in (["echo"], ["exit"]):
            self._context.withdraw_failures(self._last_start)
        stdin = self._input(command, piped)
        self.move_to(command.line)
        if not argv:
            for name, value in assignments:
                self._set(name, value)
            self.status = self.status if len(self._context.hits) > start else None
            return Flow.NEXT
        self.status = status
        flow = self._execute(argv, assignments, stdin)
        if command.output_file:
            path = self._text(command.output_file)
            self._context.write_file(path, self._output, append=command.appends)
            self._output = ""
        return flow

    def _execute(self, argv: list[str], assignments: list[tuple[str, str]], stdin: Input) -> Flow:
        context, name = self._context, argv[0]
        self._output = printed_text(context, argv, stdin.text)
        if name in self._functions:
            return self._call(self._functions[name], argv[1:])
        if name == "exit" or name in _JUMPS:
            self.status = self.status if argv[1:] in ([], [HOLE]) else argv[1] == "0"
            return _JUMPS.get(name, Flow.FAIL if self.status is False else Flow.EXIT)
        if name in PROBES and (name != "command" or {"-v", "-V"} & set(argv[1:3])):
            self.status, self._output = answer_probe(context, argv)
        elif name in ("cd", "pushd"):
            context.environment["PWD"] = f"{context.environment.get('PWD', '.')}/{argv[-1]}"[-300:]
            self.status = None
        elif name in ("read", "unset"):
            for variable in argv[1:]:
                context.journal.assign(self._variables, variable, HOLE)
            self.status = None
        else:
            self._start(argv, assignments, stdin)
        return Flow.NEXT

    def _start(self, argv: list[str], assignments: list[tuple[str, str]], stdin: Input) -> None:
        context, start = self._context, len(self._context.hits)
        with context.child_environment() if assignments else contextlib.nullcontext():
            for name, value in assignments:
                set_variable(context, name, value)
            self.status = run_program(context, argv, stdin)
        for hit in context.hits[start:]:
            hit.failure = hit.failure and Failure.STATUS
        if self.status is False:
            self._output = ""

    def _call(self, body: Command, arguments: list[str]) -> Flow:
        values = {str(number): value for number, value in enumerate(arguments, 1)}
        values |= dict.fromkeys("@*", " ".join(arguments))
        outer = {name: self._variables.get(name, HOLE) for name in values}
        with self._context.nested():
            self._variables.update(values)
            flow = self._run(body)
            self._variables.update(outer)
        return flow if flow >= Flow.EXIT else Flow.NEXT

    def _declare(self, words: Sequence[Word], *, exports: bool) -> None:
        for word in words:
            if _ASSIGNMENT.match(name := self._text(word[:1]) or self._text(word[:2])):
                name, value = self._assignment(word)
                self._set(name, value)
            if exports:
                self._context.journal.assign(self._context.environment, name, self._get(name))
        self.status = True

    def _set(self, name: str, value: str) -> None:
        check_variable(self._context, name, value)
        self._context.journal.assign(self._variables, name, value)

    def _get(self, name: str) -> str:
        if name == "?":
            return {True: "0", False: "1", None: HOLE}[self.status]
        value = self._variables.get(name, self._context.environment.get(name))
        return value if isinstance(value, str) else HOLE

    def _assignment(self, word: Word) -> tuple[str, str]:
        name, _, value = self._text(word).partition("=")
        if name.endswith("+"):
            return name[:-1], (self._get(name[:-1]) + value)[:MAX_TEXT_CHARS]
        return name, value

    def _input(self, command: Simple, piped: str | None) -> Input:
        if command.input_text:
            line = self._first_line and command.input_line
            first_line = line and self._first_line and self._first_line + line - 1
            return Input(self._text(command.input_text), first_line)
        if command.input_file:
            return Input(self._context.read_file(self._text(command.input_file)))
        return Input(piped)

    def _text(self, word: Word) -> str:
        return "".join([self._expand(part) for part in word])

    def _fields(self, words: Sequence[Word]) -> list[str]:
        """Expand words, and split what the unquoted expansions in them gave."""
        fields: list[str] = []
        for word in words:
            if len(word) == 1 and isinstance(word[0], Literal):
                fields.append(word[0].text)
                continue
            pieces = [""]
            for part in word:
                text = self._expand(part)
                splits = not (part.is_quoted or isinstance(part, Literal))
                first, *others = re.split(r"\s+", text) if splits else [text]
                pieces[-1] += first
                pieces += others
            fields += [piece for piece in pieces if piece or word[0].is_quoted]
        return fields

    def _expand(self, part: Literal | Variable | Substitution) -> str:
        if isinstance(part, Literal):
            return part.text
        if isinstance(part, Variable):
            text = self._get(part.name)
            if part.default is not None and text in ("", HOLE):
                text = self._text(part.default)
        else:
            self._block(part.body)
            text = self._output.rstrip("\n")
        self._context.spend(len(text) >> 5)
        return text


def _is_assignment(word: Word) -> bool:
    head = word[0]
    return isinstance(head, Literal) and not head.is_quoted and bool(_ASSIGNMENT.match(head.text))


def _reads_status(command: Simple) -> bool:
    return any(
        type(part) is Variable and part.name == "?" for word in command.words for part in word
    )


_COMPOUNDS: dict[type, Callable[[_Shell, Any], Flow]] = {
    Block: _Shell._block,
    If: _Shell._if,
    For: _Shell._for,
    While: _Shell._while,
    Case: _Shell._case,
    Function: _Shell._define,
}
