"""Which names a cell reads, binds and alters."""

import ast
import builtins
import inspect
import symtable

import pytest
from hypothesis import given
from hypothesis import strategies as st
from IPython.core.inputtransformer2 import TransformerManager

from jupyter_junglegrid.notebook.names import Names, analyse

transform = TransformerManager().transform_cell


@pytest.mark.parametrize(
    ("cell", "reads"),
    [
        ("x = 1; x", ""),
        ("import numpy as np, a.b; from c import d; np.x, a, d", ""),
        ("b = a + c; d(b, k=e)", "a c d e"),
        ("x = x", "x"),
        ("x += y", "x y"),
        ("del x", "x"),
        ("x: T", "T"),
        ("x: T = 1; x", "T"),
        ("x[i].a = v", "v x i"),
        ("f'{x!r:{width}}'", "x width"),
        ("{a: b, **c}", "a b c"),
        ("await x", "x"),
        ("smf.ols('y ~ np.log(x)', table)", "smf table y np x"),
        ("  x + y", "x y"),
        ("if c: x = 1\nx", "c x"),
        ("if c: x = 1\nelif d: x = 2\nelse: x = 3\nx", "c d"),
        ("if c: x = 1\nelse: raise E\nx", "c E"),
        ("for i in s: x = i\nx, i", "s x i"),
        ("for i in s:\n    if i: last\n    last = i", "s last"),
        ("while c: x = 1\nx", "c x"),
        ("while True:\n    x = 1\n    break\nx", ""),
        ("while True:\n    if c: break\n    x = 1\nx", "c x"),
        ("if c:\n    def g(): return 1\n    def f(): return g()", "c"),
        ("with a as f: x = f\nx", "a"),
        ("try: x = f()\nexcept E as e: e\nx", "f E x"),
        ("try: import x\nexcept E: x = None\nx", "E"),
        ("try: x = f()\nexcept E: raise\nx", "f E"),
        ("try: x = f()\nfinally: x", "f x"),
        ("(x := 1); x", ""),
        ("c and (x := 1); x", "c x"),
        ("match v:\n    case [a, *b] | {'k': a, **b} if g: a, b\n    case P(x=c): c", "v g P"),
        ("match v:\n    case 1: x = 1\n    case _: x = 2\nx", "v"),
        ("[x + y for x in s if x for z in x]", "s y"),
        ("[x for x in x]", "x"),
        ("{k: v for k, v in s}; k", "s k"),
        ("[y := x for x in s]; y", "s y"),
        ("[y for x in s if (y := x)]", "s"),
        ("lambda a, b=c, *d, **e: a + b + d + e + f", "c f"),
        ("def f(a: T = d) -> R:\n    b = a\n    return b + c + f()", "d T R c"),
        ("def f():\n    x\n    x = 1", ""),
        ("def f():\n    global x\n    x += 1", "x"),
        ("def f():\n    x = 1\n    def g():\n        nonlocal x\n        return x + y", "y"),
        ("def f():\n    try: pass\n    except E as e: e\n    import m\n    m", "E"),
        ("def f(): return model\nmodel = 1\nf()", ""),
        ("def f(): return model\nf()\nmodel = 1", "model"),
        ("def f(): return g()\ndef g(): return x\nf()\nx = 1", "x"),
        ("def g(): return x\ndef f(): return g()\nf()\nx = 1", "x"),
        ("f = lambda: x\nx = 1\nf()", ""),
        ("if c:\n    x = 1\n    def f(): return x + f()", "c"),
        ("@d\ndef f(): return x\nx = 1", "d x"),
        ("class A(B, m=M):\n    x = y\n    z = x\n    def f(s): return z, A", "B M y z"),
        ("class A:\n    x = x", "x"),
        ("class A:\n    def f(s): return x\nx = 1\nA()", ""),
        ("%time y = f(x)\ny", "f x"),
        ("y = %time f(x)", "f x"),
        ("%timeit -n 10 -r3 -o y = f(x)\ny", "f x y"),
        ("%%time\nx = 1\n!echo {x} {y}\nz", "y z"),
        ("%%timeit -n1 s = setup()\nf(s)", "setup f"),
        ("%%capture out\nf(x)", "f x"),
        ("%prun -s cumulative f(x)", "f x"),
        ("!echo {x} $y {z.a[0]!r:>5} {{no}} $$no {d['k']}", "x y z d"),
        ("!awk '{print $1}' {path}", "path"),
        ("files = !ls $folder", "folder"),
        ("%cd {folder}", "folder"),
        ("%%bash\necho $x {y}", ""),
        ("model.fit?", "model"),
        ("def f(x):\n    !echo {x} {y}", "y"),
    ],
)
def test_reads(cell, reads):
    assert analyse(cell, transform).reads == tuple(reads.split())


@pytest.mark.parametrize(
    ("cell", "binds", "alters"),
    [
        ("a, (b, *c) = d = v; e += 1; del f; g: int", "a b c d e f", ""),
        ("import a.b, c as d\nfrom e import f, g as h\nfrom i import *", "a d f h", ""),
        ("for a in s:\n    with t as b: pass", "a b", ""),
        ("def f(a):\n    b = 1\nclass C:\n    d = 1\n[e for e in s]", "f C", ""),
        ("def f():\n    global a\n    a = 1", "f", ""),
        ("[a := x for x in s]", "a", ""),
        ("%time a = 1\n%timeit b = 1\nc = !ls", "a c", ""),
        ("%%capture --no-stderr out\na = 1", "a out", ""),
        ("a[0] = 1; b.x += 1; del c[0]; d.x[i].y, e.x = v; f().x = 1; g.sort()", "", "a b c d e"),
        ("def f(a):\n    a[0] = b[0] = 1", "f", ""),
    ],
)
def test_binds_and_alters(cell, binds, alters):
    names = analyse(cell, transform)
    assert (names.binds, names.alters) == (tuple(binds.split()), tuple(alters.split()))


def test_imports():
    cell = "import a.b as c\ndef f():\n    from d import e, g\nfrom . import h\nfrom i import *\n"
    assert analyse(cell + "%time import j", transform).imports == (
        *("a.b", "d", "d.e", "d.g", "i", "j"),
    )


@pytest.mark.parametrize("cell", ["", "def (", "x = '\0", "\ud800", "(" * 5000, "-" * 50_000 + "x"])
def test_what_cannot_run_has_no_names(cell):
    assert analyse(cell, transform) == Names()


def test_long_code_is_read_to_its_end():
    assert analyse("x = " + "a + " * 900 + "b", transform).reads == ("a", "b")
    assert analyse("x = a" + ".f()" * 400 + "\nb", transform).reads == ("a", "b")
    chain = "if a: pass\n" + "elif a: pass\n" * 400
    assert analyse(chain + "b", transform).reads == ("a", "b")


@given(st.lists(st.sampled_from([*"x{}()'\\\n!?$:= ", "%time ", "%%timeit ", "get_ipython()."])))
def test_odd_text_never_raises(parts):
    assert set(analyse("".join(parts), transform).alters) <= {"x"}


@pytest.mark.parametrize("module", [ast, inspect, symtable])
def test_real_code_reads_just_the_globals_that_the_compiler_finds(module):
    source = inspect.getsource(module)
    tables, used = [symtable.symtable(source, "", "exec")], set()
    for table in tables:
        tables += table.get_children()
        used |= {s.get_name() for s in table.get_symbols() if s.is_global() and s.is_referenced()}
    names = analyse(source, transform)
    assert used - {"__class__"} <= {*names.reads, *names.binds}
    assert set(names.reads) - set(vars(builtins)) <= used | set(names.binds)
