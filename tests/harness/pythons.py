"""Other interpreters, for the runner: the oldest that it supports and the newest to be found."""

import functools
import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

_TOOLS = Path(__file__).parent.parent.parent / ".tools"


@functools.cache
def _interpreters():
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    candidates = [shutil.which(f"python3.{minor}") for minor in range(9, 30)]
    candidates += [*pyenv.glob("versions/3.*/bin/python3"), *_TOOLS.glob("python-*/bin/python3")]
    found = {}
    for path in filter(None, candidates):
        argv = [path, "-c", "import sys; print(sys.version_info[1])"]
        answer = subprocess.run(argv, capture_output=True, text=True, check=False)
        if answer.returncode == 0:
            found[int(answer.stdout)] = str(path)
    return found


def find_python(which):
    """Return the "oldest" or the "newest" interpreter, or skip the test."""
    found = _interpreters()
    if which == "oldest":
        return found.get(9) or pytest.skip("Python 3.9 is not installed")
    found = {sys.version_info.minor: sys.executable, **found}
    return found[max(found)]


def make_bare_python(which, folder):
    """Return an interpreter that has no packages at all, not even pip."""
    subprocess.run([find_python(which), "-m", "venv", "--without-pip", folder], check=True)
    return str(folder / "bin" / "python")


def install_packages(python, *arguments):
    """Furnish a test's environment with uv, which is several times quicker than pip."""
    install = [find_uv_bin(), "pip", "install", "--quiet", "--python", python]
    subprocess.run([*install, *arguments], check=True)


def require_modules(*names):
    """Skip unless they are installed. Importing them would cost every worker seconds."""
    for name in names:
        if not importlib.util.find_spec(name):
            pytest.skip(f"{name} is not installed", allow_module_level=True)
