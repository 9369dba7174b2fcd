"""The rule on code that we did not write: the examples in installed libraries' docstrings.

Each statement is a cell, and a seeded coin sends it away. ``python -m tests.notebook.auto.examples
1000 SEED`` runs that many, and prints each difference. Names of examples may follow the seed.
"""

import contextlib
import doctest
import importlib
import random
import re
import sys
import tempfile
import warnings
from pathlib import Path

from tests.harness.far_machine import far_machine
from tests.harness.installation import Installation
from tests.notebook.auto.rule import Pair

_MODULES = {
    "numpy": "numpy numpy.linalg numpy.ma numpy.random numpy.fft numpy.polynomial numpy.strings",
    "pandas": "pandas pandas.api.typing pandas.api.types",
    "standard": "collections _pydecimal difflib enum fractions functools heapq http.cookies "
    "ipaddress json pickletools statistics textwrap typing zipfile._path _threading_local",
}
# They reach outside, wait for a person, need PyTables, or print what is never the same twice.
_UNFIT = re.compile(
    r"https?:|s3:|ftp:|clipboard|input\(|\.show\(|help\(|\.now\(|today|'now'|\bempty(_like)?\(|"
    r"default_rng\(\)|RandomState\(\)|SeedSequence\(\)|(PCG64\w*|MT19937|SFC64|Philox)\(\)|\.test\(|"
    r"show_(config|versions|runtime)|ndarray\(|\bid\(|ctypes|__array_interface__|[Tt]emp(file|orary)"
    r"|recarray\(|\.ids\(|HDFStore"
)
_CLEAR = (
    "for _name in globals().keys() - get_ipython().user_ns_hidden.keys() - {'_name'}:\n"
    "    del globals()[_name]"
)
_SEED = "import random, numpy as np, pandas as pd; random.seed(0); np.random.seed(0)\n"


def find_examples():
    found = {}
    for name in " ".join(_MODULES.values()).split():
        with contextlib.suppress(ImportError), warnings.catch_warnings(action="ignore"):
            found.update(_examples_in(name))
    return dict(sorted({text: (name, text) for name, text in found.items()}.values()))


def _examples_in(name):
    module = importlib.import_module(name)
    owners = {f"{name}.{key}": each for key, each in vars(module).items() if key[0] != "_"}
    for key, cls in list(owners.items()):
        if isinstance(cls, type):
            members = (member for member in dir(cls) if member[0] != "_")
            owners |= {f"{key}.{member}": getattr(cls, member, None) for member in members}
    public = name.removeprefix("_py")  # The module in C has no examples of its own.
    start = _SEED + ("" if name.startswith(("numpy", "pandas")) else f"from {public} import *")
    for key, owner in {name: module, **owners}.items():
        text = str(getattr(owner, "__doc__", ""))
        with contextlib.suppress(ValueError, TypeError):
            examples = doctest.DocTestParser().get_examples(text)
            cells = [example.source for example in examples if example.source.strip()[:1] != "#"]
            if len(cells) >= 2 and not _UNFIT.search("".join(cells)):
                yield key, (start, *cells)


def compare_examples(pair, count, seed=0):
    """Yield each example's name, with its first difference or None."""
    examples = find_examples()
    for name in random.Random(seed).sample(sorted(examples), count):
        yield name, compare_example(pair, name, examples[name], seed)


def compare_example(pair, name, example, seed=0):
    coin, (start, *cells) = random.Random(f"{seed} {name}"), example
    pair.run(_CLEAR)
    return pair.compare([(start, None), *((c, "" if coin.random() < 0.5 else None) for c in cells)])


def main(count, seed="0", *names):
    seed = int(seed)
    with (
        tempfile.TemporaryDirectory() as root,
        contextlib.closing(Installation(Path(root))) as installation,
        far_machine(installation),
        contextlib.closing(Pair(installation)) as pair,
    ):
        examples = find_examples()
        results = ((name, compare_example(pair, name, examples[name], seed)) for name in names)
        told = silent = 0
        for name, difference in results if names else compare_examples(pair, int(count), seed):
            if difference:
                is_told = bool(difference.words)
                told, silent = told + is_told, silent + (not is_told)
                print("told" if is_told else "SILENT", name, *difference, sep="\n  ", flush=True)
        print(f"Of {count}, {told} differ and say so, and {silent} differ silently.")


if __name__ == "__main__":
    main(*sys.argv[1:])
