"""Third-party captures and specifications, which are read in place and never copied in."""

import os
from pathlib import Path

import pytest

_DEFAULT = Path(__file__).parent.parent.parent / "shared" / "data"
REFERENCE_DATA = Path(os.environ.get("JUNGLEGRID_REFERENCE_DATA", _DEFAULT)).absolute()


def reference_path(name):
    """Return a file or folder of the reference data, or skip the test."""
    path = REFERENCE_DATA / name
    if not path.exists():
        pytest.skip(f"{path} is absent; set JUNGLEGRID_REFERENCE_DATA", allow_module_level=True)
    return path
