"""Warns of a call that sets a library up on one side only, in a way that does not go along."""

from __future__ import annotations

import ast
import re
import sys
import types
from collections.abc import Callable, Iterable, Iterator, Mapping

from ...names import Names
from ..import_lines import imported_as

_SETS_UP = re.compile(
    r"(set|enable|disable|(un)?register)([_A-Z]\w*)?|add_safe_globals|field_size_limit|init_printing"
    r"|patch_sklearn|set(locale|default\w+|err|first\w+)|tzset"
)
# A call, or a use in map(). What `__hash__` returns is no number that a cell keeps.
_OF_ONE_PROCESS = re.compile(r"(?m)^[^#\n]*?(?<![\w.])(?<!return )(id|hash)(?:\(|(?<=map\(id),)")
_READS_A_CLOCK = re.compile(
    r"(?m)^(\w+) *= *(?:\w+\.)?(?:perf_counter|monotonic|process_time|(?:default_)?timer)(?:_ns)?\("
)
_MAY_DRAW = re.compile(r"\bplt\.(?!figure|subplots)|plot\b|\.hist\(")
# The table carries levels, streams and formats, but not these, whatever they are called on.
_SETS_UP_LOGGING = re.compile(
    r"(add|remove)Filter|addLevelName|setLogRecordFactory|setLoggerClass|captureWarnings"
)
# The table carries what these do, or it concerns one computer or one figure.
_NEEDS_NO_WORD = re.compile(
    r"(numpy|seaborn|networkx|pylab|logging|warnings|decimal|random|accelerate|(pytorch_)?lightning)\..*"
    r"|(matplotlib|matplotlib_inline|IPython)\.(.*\.)?set.*|pandas\.set_option|sklearn\.set_config"
    r"|transformers\.(.*\.)?set_(seed|verbosity\w*)|datasets\.(.*\.)?\w+_(caching|progress_bars?)"
    r"|torch\.(?!(.*\.)?(register|add_safe|enable_\w+_sdp|set_default_device|set_start_method)).*"
    r"|(os|asyncio|gc|atexit|faulthandler|resource|pdb)\..*|.*[tT]hreads"
)


class LibraryCalls:
    """Such a call may do anything, so it is named and not repeated."""

    def __init__(
        self,
        namespace: Mapping[str, object],
        imports: Mapping[str, str],
        is_own: Callable[[str], bool],
        tell: Callable[[str], None],
    ) -> None:
        """``imports`` has the line with which a remote cell imported each name."""
        self._namespace = namespace
        self._imports = imports
        self._is_own = is_own
        self._tell = tell
        # By their text, the packages of the calls of the notebook and of sessions.
        self._made: dict[bool, dict[str, str]] = {False: {}, True: {}}
        # Which of id() and hash() each side has called.
        self._numbered: set[tuple[str, bool]] = set()
        # The variables that hold a reading of a computer's own clock, and whether a machine's.
        self._readings: dict[str, bool] = {}

    def __bool__(self) -> bool:
        """Whether a local cell can miss one."""
        return not self._made[True].keys() <= self._made[False].keys()

    def learn(self, statements: Iterable[ast.stmt], *, is_remote: bool) -> None:
        for call in _calls_in(statements):
            function = call.func if isinstance(call, ast.Call) else call
            name = getattr(function, "attr", getattr(function, "id", ""))
            if _SETS_UP_LOGGING.fullmatch(name):
                self._made[is_remote][ast.unparse(call)] = "logging"
                continue
            if name == "reload" and is_remote and isinstance(call, ast.Call) and call.args:
                home = self._find_home(ast.unparse(call.args[0]).partition(".")[0])
                self._made[True][ast.unparse(call)] = home.partition(".")[0]
            if not _SETS_UP.fullmatch(name):
                continue
            first, dot, rest = ast.unparse(function).partition(".")
            start = self._find_home(first)
            package = start.partition(".")[0]
            is_library = package not in ("", "__main__") and not self._is_own(package)
            if is_library and not _NEEDS_NO_WORD.fullmatch(start + dot + rest):
                self._made[is_remote][ast.unparse(call)] = package

    def check_text(self, code: str, *, is_remote: bool) -> None:
        for function in _OF_ONE_PROCESS.findall(code):
            self._numbered.add((function, is_remote))
            if (function, not is_remote) in self._numbered:
                self._tell(
                    f"{function}() gives other numbers on each side, and cells on both use it. "
                    "Compare its results only with others from the same side."
                )
        self._readings |= dict.fromkeys(_READS_A_CLOCK.findall(code), is_remote)
        for name in (name for name, side in self._readings.items() if side != is_remote):
            if re.search(rf"- *{name}\b", code) and not re.search(rf"\b{name} *=(?!=)", code):
                self._tell(
                    f"{name} was read from the other side's clock, which has another zero. "
                    "To time across cells, use time.time()."
                )
        if "__subclasses__" in code:
            self._tell(
                "__subclasses__() lists only the classes that one side has defined or read. Keep "
                "them in a list instead, as __init_subclass__ can."
            )

    def check_remote_cell(self, code: str) -> None:
        pyplot = sys.modules.get("matplotlib.pyplot")
        if pyplot and pyplot.get_fignums() and _MAY_DRAW.search(code):
            self._tell(
                "The notebook has a figure open, but pyplot starts a new one on the machine. To "
                "draw on yours, call a method of its axes."
            )
        for text in self._made[False].keys() - self._made[True].keys():
            self._tell(
                f"`{_quote(text)}` ran only in the notebook. If remote cells depend on it, repeat "
                "it in one."
            )

    def check_local_cell(self, names: Names) -> None:
        homes = (self._find_home(name) or self._type_home(name) for name in names.reads)
        used = {home.partition(".")[0] for home in (*homes, *names.imports)}
        for text, package in self._made[True].items():
            if package in used and text not in self._made[False]:
                self._tell(
                    f"`{_quote(text)}` ran only on the machine. If ordinary cells depend on it, "
                    "repeat it in one."
                )

    def _find_home(self, name: str) -> str:
        """Return the full name of a module, or of a function or a class that one has."""
        if name in self._imports:
            return imported_as(self._imports[name])
        value = self._namespace.get(name)
        if isinstance(value, types.ModuleType):
            return value.__name__
        if isinstance(value, type | types.FunctionType | types.BuiltinFunctionType):
            return f"{value.__module__}.{value.__name__}"
        return ""

    def _type_home(self, name: str) -> str:
        return str(type(self._namespace.get(name)).__module__)


def _calls_in(statements: Iterable[ast.AST]) -> Iterator[ast.expr]:
    """Yield the calls that are made for their effect as the cell runs, and the decorators."""
    for statement in statements:
        match statement:
            case ast.Expr(ast.Call() as call):
                yield call
            case ast.Assign(_, ast.Call(ast.Attribute(_, name)) as call) if name.endswith("_hook"):
                yield call
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                yield from statement.decorator_list
            case ast.If() | ast.Try() | ast.With() | ast.For():
                yield from _calls_in(ast.iter_child_nodes(statement))


def _quote(text: str) -> str:
    """With no arguments, which may be a key."""
    tree = ast.parse(text)
    for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
        call.args, call.keywords = [], []
    return ast.unparse(tree)
