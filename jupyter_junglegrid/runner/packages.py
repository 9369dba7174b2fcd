"""Private Python environments. A machine's own packages are visible in them, and never changed."""

from __future__ import annotations

import hashlib
import json
from pathlib import Path
from typing import Any

from .job import Job, SetupError
from .steps import install_system_package, run_step, succeeds

# `venv --system-site-packages` sees through to the base Python only, not to an enclosing venv.
_INHERIT = """\
import pathlib, site, sys
(folder,) = pathlib.Path(sys.argv[1]).glob("lib/python*/site-packages")
(folder / "machine.pth").write_text("\\n".join(site.getsitepackages()))
"""
# pip would gladly swap a ROCm build of these for the index's CUDA one.
_PIN_FRAMEWORKS = """\
import importlib.metadata as metadata, re, sys
pins = {}
for found in metadata.distributions():
    if re.fullmatch(r"torch(vision|audio)?|jax(lib)?", found.metadata["Name"] or ""):
        pins.setdefault(found.metadata["Name"], found.version)
open(sys.argv[1], "w").write("".join(f"{name}=={pin}\\n" for name, pin in pins.items()))
"""


async def prepare_python(job: Job, base: str, home: Path, setup: dict[str, Any]) -> str:
    """Return the interpreter for a job, with each of its installs done once."""
    installs: list[dict[str, Any]] = setup.get("installs", [])
    # A rented machine has one environment, so that a later cell can add to a running session's.
    name = "shared" if setup.get("is_rented") else _digest([base, installs])
    folder = home / "environments" / name
    python = str(folder / "bin" / "python")
    if not (folder / "ready").exists():
        await _create(job, base, folder, may_use_apt=bool(setup.get("is_rented")))
    for install in installs:
        receipt = folder / f"installed-{_digest(install)}"
        if not receipt.exists():
            await _install(job, python, folder, install)
            receipt.touch()
            job.record("notice", level="info", message=f"Ready: {install['name']}.")
    return python


async def _create(job: Job, base: str, folder: Path, *, may_use_apt: bool) -> None:
    title = "Making a private Python environment"
    if may_use_apt and not await succeeds(job, title, [base, "-c", "import ensurepip"]):
        await install_system_package(job, "python3-venv")
    await run_step(job, title, [base, "-m", "venv", "--clear", str(folder)])
    await run_step(job, title, [base, "-c", _INHERIT, str(folder)])
    (folder / "ready").touch()


async def _install(job: Job, python: str, folder: Path, install: dict[str, Any]) -> None:
    title, check = f"Installing {install['name']}", install.get("check")
    # A snapshot may have it already.
    if check and await succeeds(job, f"Looking for {install['name']}", [python, "-c", check]):
        return
    pip = [python, "-m", "pip", "install", "--no-input", "--disable-pip-version-check"]
    if install.get("index_url"):
        pip.append(f"--index-url={install['index_url']}")
    if check:
        pip.append("--ignore-installed")  # What is there has just failed the check.
    else:
        await run_step(job, title, [python, "-c", _PIN_FRAMEWORKS, str(folder / "pins.txt")])
        pip.append(f"--constraint={folder / 'pins.txt'}")
    (folder / "requirements.txt").write_text("\n".join(install["requirements"]), encoding="utf-8")
    await run_step(job, title, [*pip, f"--requirement={folder / 'requirements.txt'}"])
    if check and not await succeeds(job, f"Checking {install['name']}", [python, "-c", check]):
        raise SetupError(
            f"What was installed is not a working build of {install['name']}. "
            "Check the index's address, or use a ROCm image with --image."
        )


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
