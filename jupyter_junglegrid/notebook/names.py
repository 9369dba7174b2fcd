"""Which global names a cell reads, binds and alters, and what it imports, without running it."""

# ruff: noqa: N802, N815 - ast.NodeVisitor chooses the names of the methods.

from __future__ import annotations

import ast
import contextlib
import functools
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from .branches import BranchWalker
from .magic_code import Fragment, fragments_of

_Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
_Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
# These take the words of a string for their caller's variables.
_LOOKS_NAMES_UP = re.compile(
    r"(\w+\.)?(bmat|sqldf)|(pd|pandas)\.eval|(ne|numexpr)\.evaluate|duckdb\.(sql|query|execute)"
    r"|smf\.\w+|(\w+\.)*(from_formula|dmatrix|dmatrices)"
)


class Names(NamedTuple):
    """What one piece of code does with global names."""

    reads: tuple[str, ...] = ()  # What it may read before it certainly binds it, in order.
    binds: tuple[str, ...] = ()  # What it may bind or delete, outside its functions.
    alters: tuple[str, ...] = ()  # Those whose item or attribute it may assign or delete.
    imports: tuple[str, ...] = ()
    certain: tuple[str, ...] = ()  # What it has bound if it reaches its end.
    read_later: tuple[str, ...] = ()  # What its functions read whenever they are called.
    bound_later: tuple[str, ...] = ()  # The globals that its functions bind.
    loads: tuple[str, ...] = ()  # All that it reads for more than to delete it.


@functools.lru_cache(maxsize=256)
def analyse(cell: str, transform: Callable[[str], str]) -> Names:
    """``transform`` turns IPython's syntax into Python. A cell that is neither has no names."""
    walker = _Walker(transform)
    with contextlib.suppress(RecursionError), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Running the cell will show them.
        walker.walk_text(cell)
        walker.settle(list(walker.deferred))
    found = (walker.reads, walker.binds, walker.alters, walker.imports)
    later = (walker.read_later, walker.bound_later, walker.loads)
    return Names(*map(tuple, (*found, walker.certain, *later)))


class _Scope:
    def __init__(self, kind: str, local_names: Iterable[str] = ()) -> None:
        self.kind = kind
        self.local_names = set(local_names)
        self.global_names: set[str] = set()


class _Walker(BranchWalker):
    """Visits code in the order in which it runs."""

    def __init__(self, transform: Callable[[str], str]) -> None:
        super().__init__()
        self.reads: dict[str, None] = {}
        self.binds: dict[str, None] = {}
        self.alters: dict[str, None] = {}
        self.imports: dict[str, None] = {}
        self.read_later: dict[str, None] = {}
        self.bound_later: dict[str, None] = {}
        self.loads: dict[str, None] = {}
        # What the bodies of each function and class read. That happens when something uses it,
        # by which time the cell may have bound more.
        self.deferred: dict[str, list[str]] = {}
        self._transform = transform
        self._scopes: list[_Scope] = []
        self._owner: str | None = None

    @property
    def certain(self) -> list[str]:
        return [name for name in self.binds if name in self._bound]

    def walk_text(self, text: str) -> None:
        try:
            tree = ast.parse(text)
        except (SyntaxError, ValueError, MemoryError):
            try:
                tree = ast.parse(self._transform(text))
            except Exception:  # Transformers can come from any extension.
                return
        for statement in tree.body:
            self._walk_statement(statement)

    def _walk_statement(self, statement: ast.stmt) -> None:
        state = list(self._scopes), self._owner, self._bound
        try:
            self.visit(statement)
        except RecursionError:  # Too deep to follow in order, so any name in it may be read.
            self._scopes, self._owner, self._bound = state
            names = [node for node in ast.walk(statement) if isinstance(node, ast.Name)]
            names.sort(key=lambda node: (node.lineno, node.col_offset))
            self._walk(node for node in names if not isinstance(node.ctx, ast.Store))
            self.binds.update({node.id: None for node in names if isinstance(node.ctx, ast.Store)})

    def settle(self, names: list[str]) -> None:
        """Count what these functions and classes read, and what those that they call do."""
        pending = names[::-1]
        while pending:
            for name in self.deferred.pop(pending.pop(), ()):
                pending.append(name)
                if name not in self._bound:
                    self.reads[name] = None

    # Names

    def _is_global(self, name: str) -> bool:
        for depth, scope in enumerate(reversed(self._scopes)):
            if scope.kind == "class" and depth:
                continue
            if name in scope.global_names:
                return True
            if name in scope.local_names:
                return False
        return True

    def _is_in_function(self) -> bool:
        return any(scope.kind == "function" for scope in self._scopes)

    def _read(self, name: str, *, is_load: bool = True) -> None:
        if not self._is_global(name):
            return
        if is_load:
            self.loads[name] = None
        if self._is_in_function():
            self.read_later[name] = None
        if self._owner and self._is_in_function():
            self.deferred.setdefault(self._owner, []).append(name)
            return
        if name not in self._bound:
            self.reads[name] = None
        self.settle([name])

    def _bind(self, name: str, *, is_certain: bool = True) -> None:
        if self._scopes and name not in self._scopes[-1].global_names:
            self._scopes[-1].local_names.add(name)
            return
        (self.bound_later if self._is_in_function() else self.binds)[name] = None
        if is_certain and not self._scopes:
            self._bound.add(name)

    def visit_Name(self, node: ast.Name) -> None:
        if not isinstance(node.ctx, ast.Store):
            self._read(node.id, is_load=isinstance(node.ctx, ast.Load))
        if not isinstance(node.ctx, ast.Load):
            self._bind(node.id)

    def visit_Attribute(self, node: ast.Attribute | ast.Subscript) -> None:
        self.generic_visit(node)
        if not (isinstance(node.ctx, ast.Load) or self._is_in_function()):
            root: ast.expr = node
            while isinstance(root, ast.Attribute | ast.Subscript):
                root = root.value
            if isinstance(root, ast.Name) and self._is_global(root.id):
                self.alters[root.id] = None

    visit_Subscript = visit_Attribute

    def visit_Constant(self, node: ast.Constant) -> None:
        """Skip the base class's slow search for visitors of older kinds of node."""

    def visit_Assign(self, node: ast.Assign) -> None:
        match node:
            case ast.Assign([ast.Name(name)], ast.Lambda() as function):
                self._walk_function(function, name)
            case _:
                self._walk([node.value, *node.targets])

    def visit_AugAssign(self, node: ast.AugAssign) -> None:
        if isinstance(node.target, ast.Name):
            self._read(node.target.id)
            self._walk([node.value, node.target])
        else:
            self._walk([node.target, node.value])

    def visit_AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value:
            self._walk([node.value, node.target])
        if not self._scopes or self._scopes[-1].kind == "class":
            self.visit(node.annotation)

    def visit_NamedExpr(self, node: ast.NamedExpr) -> None:
        self.visit(node.value)
        scopes = self._scopes
        self._scopes = [scope for scope in scopes if scope.kind != "comprehension"]
        self._bind(node.target.id, is_certain=len(scopes) == len(self._scopes))
        self._scopes = scopes
        if scopes and scopes[-1].kind == "comprehension":
            scopes[-1].local_names.add(node.target.id)

    def visit_Dict(self, node: ast.Dict) -> None:
        self._walk(part for pair in zip(node.keys, node.values, strict=True) for part in pair)

    def visit_Import(self, node: ast.Import) -> None:
        for alias in node.names:
            self.imports[alias.name] = None
            self._bind(alias.asname or alias.name.partition(".")[0])

    def visit_ImportFrom(self, node: ast.ImportFrom) -> None:
        aliases = [alias for alias in node.names if alias.name != "*"]
        if node.module and not node.level:
            modules = [node.module, *(f"{node.module}.{alias.name}" for alias in aliases)]
            self.imports.update(dict.fromkeys(modules))
        for alias in aliases:
            self._bind(alias.asname or alias.name)

    def visit_Global(self, node: ast.Global) -> None:
        if self._scopes:
            self._scopes[-1].global_names.update(node.names)

    def visit_Call(self, node: ast.Call) -> None:
        fragments = fragments_of(node)
        if fragments is None:
            self.generic_visit(node)
        match node:
            case ast.Call(function, [ast.Constant(str(text)), *_]) if _LOOKS_NAMES_UP.fullmatch(
                ast.unparse(function)
            ):
                for name in re.findall(r"(?<![\w.])[^\W\d]\w*", text):
                    self._read(name)
            # How a frame's methods name a variable.
            case ast.Call(ast.Attribute(attr="query" | "eval"), [ast.Constant(str(text)), *_]):
                for name in re.findall(r"(?<![\w.])@([^\W\d]\w*)", text):
                    self._read(name)
        for fragment in fragments or ():
            self._walk_fragment(fragment)

    def _walk_fragment(self, fragment: Fragment) -> None:
        with (
            self._scope(_Scope("comprehension")) if fragment.is_apart else contextlib.nullcontext()
        ):
            self.walk_text(fragment.code)

    # Scopes

    @contextlib.contextmanager
    def _scope(self, scope: _Scope, owner: str | None = None) -> Iterator[None]:
        previous = self._owner
        self._owner = previous if self._scopes else owner
        self._scopes.append(scope)
        yield
        self._scopes.pop()
        self._owner = previous

    def visit_FunctionDef(self, node: _Function) -> None:
        self._walk_function(node, getattr(node, "name", None))

    visit_AsyncFunctionDef = visit_Lambda = visit_FunctionDef

    def _walk_function(self, node: _Function, name: str | None) -> None:
        signature = node.args
        parameters = [*signature.posonlyargs, *signature.args, *signature.kwonlyargs]
        parameters += filter(None, (signature.vararg, signature.kwarg))
        decorators = getattr(node, "decorator_list", [])
        self._walk([*decorators, *signature.defaults, *signature.kw_defaults])
        self._walk([*(each.annotation for each in parameters), getattr(node, "returns", None)])
        body = node.body if isinstance(node.body, list) else [node.body]
        local_names = [*(each.arg for each in parameters), *_assigned_in(body), "__class__"]
        with self._scope(_Scope("function", local_names), name):
            self._walk(body)
        if name:
            self._define(name, is_used=bool(decorators))

    def visit_ClassDef(self, node: ast.ClassDef) -> None:
        self._walk([*node.decorator_list, *node.bases, *node.keywords])
        with self._scope(_Scope("class"), node.name):
            self._walk(node.body)
        self._define(node.name, is_used=bool(node.decorator_list))

    def _define(self, name: str, *, is_used: bool) -> None:
        self._bind(name)
        if not self._scopes:
            # What is bound here is bound whenever it runs, though this branch may not be taken.
            reads = self.deferred.pop(name, [])
            called = [further for each in reads for further in self.deferred.get(each, ())]
            self.deferred[name] = [
                each for each in dict.fromkeys(reads + called) if each not in self._bound
            ]
            if is_used:  # A decorator may call it at once.
                self.settle([name])

    def visit_ListComp(self, node: _Comprehension) -> None:
        first, *others = node.generators
        self.visit(first.iter)
        with self._scope(_Scope("comprehension")):
            self._walk([first.target, *first.ifs])
            for each in others:
                self._walk([each.iter, each.target, *each.ifs])
            self._walk([node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt])

    visit_SetComp = visit_DictComp = visit_GeneratorExp = visit_ListComp


def _assigned_in(body: Sequence[ast.AST]) -> Iterator[str]:
    """Yield a function's variables, which are its own even on lines before they are assigned."""
    pending = list(body)
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            yield node.id
        elif isinstance(node, ast.alias):
            yield node.asname or node.name.partition(".")[0]
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.comprehension):
            pending += [node.iter, *node.ifs]
        elif not isinstance(node, ast.Lambda):
            pending += ast.iter_child_nodes(node)
