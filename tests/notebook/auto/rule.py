"""The rule as a test: a notebook prints the same with the magic as without it."""

import contextlib
import re
import tempfile
from pathlib import Path
from typing import NamedTuple

from tests.harness.kernel import Kernel

JG = "%%junglegrid"
# The stand-in for a GPU. Tensors that have to be placed go to the device "meta".
PRETEND_GPU = (
    "import torch\ntorch.cuda.is_available = lambda: True\ntorch.cuda.device_count = lambda: 2"
)
_ADDRESS = re.compile(r"0x[0-9a-fA-F]{6,}")


class Printed(NamedTuple):
    stdout: str
    result: str | None
    error: str | None
    images: int


class Difference(NamedTuple):
    code: str
    plain: Printed
    marked: Printed
    # What we said in this cell or an earlier one of its notebook.
    words: str


def read_cases(text):
    """Map each case's name to its cells: their code, and None or the magic's options."""
    cases = {}
    for name, body in re.findall(r"^# case: (.*?)\n(.*?)(?=^# case: |\Z)", text, re.M | re.S):
        cells = re.findall(r"^# %%( remote)?(.*?)\n(.*?)(?=^# %%|\Z)", body, re.M | re.S)
        cases[name] = [(code.strip(), options if far else None) for far, options, code in cells]
    return cases


def printed_by(cell):
    images = sum("image/png" in output.get("data", ()) for output in cell.outputs)
    result = cell.result and _ADDRESS.sub("0x", cell.result)
    return Printed(
        _ADDRESS.sub("0x", cell.stdout).replace("\r\n", "\n"),
        result,
        cell.reply.get("ename"),
        images,
    )


def words_of(cell):
    text = f"{cell.stderr}\n{cell.traceback}"
    return "\n".join(re.findall(r"(?:junglegrid: |is not defined here).*", text))


class Pair:
    """Two kernels that run the same cells: one plain, and one that sends some to a machine."""

    def __init__(self, installation, options="-t far --trust", *, has_gpu=False):
        self._kernels = contextlib.ExitStack()
        folder = Path(tempfile.mkdtemp(prefix="plain-", dir=installation.root))
        self.plain, self.marked = (
            self._kernels.enter_context(contextlib.closing(kernel))
            for kernel in (Kernel(installation, plain_in=folder), Kernel(installation))
        )
        self.marked.run(f"%junglegrid use {options}")
        if has_gpu:
            self.plain.run(PRETEND_GPU)
            self.marked.run(f"{JG} --no-auto\n{PRETEND_GPU}")

    def run(self, code, options=None):
        plain = self.plain.start(code)
        marked = self.marked.start(code if options is None else f"{JG} {options}\n{code}")
        return plain.finish(), marked.finish()

    def compare(self, cells):
        """Return the first difference, or None."""
        words = ""
        for code, options in cells:
            plain, marked = self.run(code, options)
            words += words_of(marked)
            if printed_by(plain) != printed_by(marked):
                return Difference(code, printed_by(plain), printed_by(marked), words)
        return None

    def check(self, cells):
        """Every cell succeeds, prints the same, and has nothing to warn of."""
        for code, options in cells:
            plain, marked = self.run(code, options)
            assert plain.reply["status"] == "ok", plain.traceback
            assert printed_by(marked) == printed_by(plain), (
                f"{code}\n{printed_by(marked)}\n{printed_by(plain)}\n{marked.stderr}{marked.traceback}"
            )
            assert not words_of(marked), f"{code}\n{words_of(marked)}"
            assert ("Warning" in marked.stderr) <= ("Warning" in plain.stderr), marked.stderr

    def close(self):
        self._kernels.close()
