"""Finds what may be paths in a cell's text and in values, without looking at the disk."""

from __future__ import annotations

import ast
import functools
import itertools
import os
import re
import types
from collections.abc import Callable, Iterable
from pathlib import PurePath

from ...runner.values.source import find_source
from ..magic_code import shell_call, statements_of

# Each text, and whether it is surely meant as a path. A mere word may only equal a folder's name.
Mentions = dict[str, bool]
# Stands for the current folder, which a cell may list but never sends or fetches whole.
LISTING = "."
# Stands for the home folder where code asks for it, since each side then finds its own.
HOME = "$HOME"
_MAX_PATH_CHARS = 1000
# Begins the mention of a path whose start is computed, as in f"{split}.csv".
_TEMPLATE = "{}"
_MAX_FILLED = 2000
_ABOUT_PATHS = re.compile(
    r"dir|path|root|file|folder|open|load|read|save|glob|walk|from_|dataset|copy|zip|ckpt|checkp",
    re.IGNORECASE,
)
_JOINERS = ("join", "Path", "PurePath", "joinpath")
_LISTERS = ("listdir", "scandir", "walk", "iterdir")
# Only a string, a magic or a listing can name a file, and many cells have none.
_MAY_NAME = re.compile("|".join(("['\"!%]", r"\.home\(", *_LISTERS)))
_CURRENT_FOLDER = re.compile(r"\bPath(\.cwd\(\)|\(('\./?')?\))\.r?glob$")
# How code usually comes by the folder that it is in.
_PROJECT_FOLDER = re.compile(r"__file__|cwd\(|^(BASE|ROOT|PROJECT|REPO|HERE)(_DIR|_PATH|_ROOT)?$")
_RUNNERS = ("system", "run", "call", "check_call", "check_output", "Popen", "popen", "getoutput")
_SHELLS = ("bash", "sh", "script", "sx", "system")
# Their words are packages, text or folders to make.
_NOT_READERS = ("pip", "pip3", "apt", "apt-get", "conda", "echo", "git", "mkdir", "rm", "uv", "cd")
_FIELD = re.compile(r"\{[^{}]*\}|%[\d.]*[sdf]|\$\{?\w+\}?")
_SHELL_WORD = re.compile(r"""'([^']*)'|"([^"]*)"|([^\s'"=<>()]+)""")


@functools.lru_cache(maxsize=512)
def mentions_in_code(code: str, transform: Callable[[str], str] = str) -> Mentions:
    finder = _Finder()
    for statement in statements_of(code, transform) if _MAY_NAME.search(code) else ():
        try:
            finder.look(statement, is_sure=False)
        except RecursionError:
            continue
    return finder.found


def mentions_in_values(parts: Iterable[object]) -> Mentions:
    found: Mentions = {}
    for part in parts:
        if isinstance(part, str):
            _add(found, part, is_sure=False)
        elif isinstance(part, PurePath):
            _add(found, os.fspath(part), is_sure=True)
        elif isinstance(part, types.FunctionType) and part.__module__ == "__main__":
            merge(found, mentions_in_code(find_source(part.__code__) or ""))
    return found


def fill_templates(mentions: Mentions) -> Mentions:
    """Complete each template with each other text. As a glob it would name far too much."""
    ends = [text.removeprefix(_TEMPLATE) for text in mentions if text.startswith(_TEMPLATE)]
    texts = [text for text in mentions if "*" not in text] if ends else []
    filled = (
        (start + end, mentions[text] or "*" not in end)
        for text in texts
        for start in {text, os.path.splitext(text)[0]}
        for end in ends
    )
    return dict(itertools.islice(filled, _MAX_FILLED))


def merge(found: Mentions, more: Mentions) -> None:
    for text, is_sure in more.items():
        found[text] = is_sure or found.get(text, False)


def _add(found: Mentions, text: str, *, is_sure: bool) -> None:
    if not 0 < len(text) <= _MAX_PATH_CHARS or not text.isprintable():
        return
    is_spelled_as_one = bool(re.search(r"[/\\]|\.\w+$", text))
    # Without a fixed part, it would match everything.
    if text.strip("*./\\ ") and (is_sure or is_spelled_as_one or text[0] not in "*?[."):
        merge(found, {text: is_sure or is_spelled_as_one})


class _Finder:
    def __init__(self) -> None:
        self.found: Mentions = {}

    def look(self, node: ast.AST, *, is_sure: bool) -> None:
        match node:
            case ast.Constant(str(text)):
                _add(self.found, text, is_sure=is_sure)
                if (pattern := _FIELD.sub("*", text)) != text:
                    self._add_pattern(pattern, is_sure=False)
            case ast.JoinedStr(parts):
                self._add_pattern(_pattern_of(node), is_sure=is_sure)
                self._look_at([part for part in parts if not isinstance(part, ast.Constant)])
            case ast.BinOp(ast.Constant(str(start)), ast.Add(), rest) if start:
                _add(self.found, f"{start}*", is_sure=is_sure)
                self._look_at([rest])
            case ast.BinOp(start, ast.Add(), ast.Constant(str(end))):
                self._add_pattern(f"*{end}", is_sure=is_sure)
                self._look_at([start, node.right])
            case ast.BinOp(_, ast.Div()) | ast.Call() if joined := _join(node):
                _add(self.found, joined, is_sure=True)
                self._look_at(each for each in _parts(node) if not isinstance(each, ast.Constant))
            case ast.Call():
                self._look_at_call(node)
            case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value):
                self.look(value, is_sure=bool(_ABOUT_PATHS.search(ast.unparse(target))))
            case ast.Dict(keys, values):
                for key, value in zip(keys, values, strict=True):
                    self.look(value, is_sure=bool(key and _ABOUT_PATHS.search(ast.unparse(key))))
                self._look_at(filter(None, keys))
            case ast.Expr(ast.Constant()):
                pass  # A docstring.
            case _:
                self._look_at(ast.iter_child_nodes(node))

    def _add_pattern(self, pattern: str, *, is_sure: bool) -> None:
        if pattern.strip("*./") and not pattern.startswith("*"):
            _add(self.found, pattern, is_sure=is_sure)
        elif re.fullmatch(r"\S*\.[A-Za-z]\w*", pattern):
            _add(self.found, _TEMPLATE + pattern[1:], is_sure=False)

    def _look_at(self, nodes: Iterable[ast.AST]) -> None:
        for node in nodes:
            self.look(node, is_sure=False)

    def _look_at_call(self, call: ast.Call) -> None:
        if magic := shell_call(call):
            self._look_at_magic(*magic)
            return
        name, arguments = _name_of(call), call.args
        first = _pattern_of(arguments[0]) if arguments else "."
        is_method = isinstance(call.func, ast.Attribute) and _name_of(call.func.value) not in (
            "os",
            "glob",
        )
        if name in (*_LISTERS, "glob") and first in (".", "./") and not is_method:
            self.found[LISTING] = True
        if (name == "home" and not arguments) or (name == "expanduser" and first in ("~", "~/")):
            self.found[HOME] = False
        if name in ("glob", "rglob") and is_method:
            pattern = "**/" * (name == "rglob") + first
            is_here = _CURRENT_FOLDER.search(ast.unparse(call.func))
            self._add_pattern(f"./{pattern}" if is_here else f"*/{pattern}", is_sure=True)
        elif name == "with_suffix":
            self._add_pattern(f"*{first}", is_sure=False)
        if name in _RUNNERS and " " in first:
            self._look_at_shell(first)
        self.look(call.func, is_sure=False)
        # What Path.glob is given starts from that path, which is named already.
        for number, argument in enumerate([] if is_method and "glob" in name else arguments):
            self.look(argument, is_sure=number == 0 and bool(_ABOUT_PATHS.search(name)))
        for keyword in call.keywords:
            self.look(keyword.value, is_sure=bool(_ABOUT_PATHS.search(keyword.arg or "")))

    def _look_at_magic(self, method: str, first: str = "", *rest: str) -> None:
        if not method.startswith("run_"):
            self._look_at_shell(first)
        elif first != "junglegrid" or method == "run_cell_magic":
            self._look_at_shell(f"{first} {rest[0] if rest else ''}")
            if first in _SHELLS:
                self._look_at_shell("\n".join(rest[1:]))

    def _look_at_shell(self, script: str) -> None:
        for command in re.split(r"[;|&\n]+", _FIELD.sub("*", script)):
            words = ["".join(word) for word in _SHELL_WORD.findall(command)]
            if words[:1] == ["ls"] and all(word[:1] in "-." for word in words[1:]):
                self.found[LISTING] = True
            for before, word in zip(["", *words], words, strict=False):
                is_argument = bool(before) and words[0] not in _NOT_READERS
                _add(self.found, word, is_sure=is_argument and not before.startswith("--"))
                if before == "-m":
                    _add(self.found, word.partition(".")[0], is_sure=True)
                    _add(self.found, f"{word}.py", is_sure=True)


def _name_of(node: ast.expr) -> str:
    node = node.func if isinstance(node, ast.Call) else node
    return str(getattr(node, "attr", None) or getattr(node, "id", ""))


def _pattern_of(node: ast.AST) -> str:
    """Return a string's text, with a star for all that only running the code would tell."""
    if isinstance(node, ast.JoinedStr):
        return re.sub(r"\*+", "*", "".join(map(_pattern_of, node.values)))
    is_text = isinstance(node, ast.Constant) and isinstance(node.value, str)
    return str(getattr(node, "value", "")) if is_text else "*"


def _parts(node: ast.AST) -> list[ast.AST]:
    """Return the pieces of a path that is joined with slashes or by a call."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div):
        return [*_parts(node.left), node.right]
    if isinstance(node, ast.Call) and _name_of(node) in _JOINERS:
        owner = getattr(node.func, "value", None)
        if _name_of(node) == "joinpath" and owner:
            return [*_parts(owner), *node.args]
        if not isinstance(owner, ast.Constant):
            return list(node.args)
    return [node]


def _join(node: ast.AST) -> str:
    """Return the fixed start of a joined path, if it has one in the project."""
    parts = _parts(node)
    texts = [] if parts == [node] else [_pattern_of(part) for part in parts]
    if texts[:1] == ["*"] and _PROJECT_FOLDER.search(ast.unparse(parts[0])):
        del texts[0]
    fixed = texts[: next((n for n, text in enumerate(texts) if text[:1] == "*"), len(texts))]
    return "/".join(fixed)
