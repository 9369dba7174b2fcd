"""A second environment, as unlike ours as a GPU machine's may be: Python 3.9, NumPy 1, pandas 1.5.

It has no cloudpickle, torch or pip. It is made once, in ``.tools/``, and kept between runs.
"""

import hashlib
import shutil
from pathlib import Path

import pytest
from filelock import FileLock

from tests.harness.pythons import find_python, install_packages, make_bare_python

_TOOLS = Path(__file__).parent.parent.parent / ".tools"
_PACKAGES = ("numpy==1.24.4", "pandas==1.5.3", "ipython==8.18.1")


def make_old_stack():
    """Return the path of its interpreter. Tests must not install into it."""
    recipe = repr((find_python("oldest"), _PACKAGES))
    folder = _TOOLS / f"old-stack-{hashlib.sha256(recipe.encode()).hexdigest()[:8]}"
    _TOOLS.mkdir(exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not (folder / "complete").exists():
            shutil.rmtree(folder, ignore_errors=True)
            python = make_bare_python("oldest", folder)
            install_packages(python, "--only-binary", ":all:", *_PACKAGES)
            (folder / "complete").touch()
    return str(folder / "bin" / "python")


@pytest.fixture(scope="session")
def old_stack():
    return make_old_stack()
