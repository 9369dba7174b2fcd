"""What a live check found, as text that is safe to attach to a public bug report."""

from __future__ import annotations

import json
import os
import platform
import re
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ... import wire
from ..._version import __version__
from ...runner.masking import Masker
from ...runner.secret_names import looks_secret

_PRIVATE = {
    r"(?<=://)[^/\s]*@": "***@",
    r"(?i)(token=|bearer |\bdo[opr]_v1_)[^\s&'\"]+": r"\1***",
    r"(?<![\w.+=-])(?!127\.)\d{1,3}(\.\d{1,3}){3}(?![\w+-]|\.\d)": "<address>",
}
_MACHINE_FACTS = ("provider", "size", "region", "image", "price_per_hour_usd", "device")
_DIAGNOSTICS = ("system", "rocm_version", "smi_tools", "telemetry", "docker", "link", "disk")


class Row(NamedTuple):
    """The outcome of one step."""

    step: str
    result: str
    seconds: float
    detail: str
    # What the step's job said, if it went wrong.
    log: str = ""


def redact(text: str, machine: wire.Machine) -> str:
    secrets = [value for name, value in os.environ.items() if looks_secret(name, value)]
    # A hosted Jupyter's address can be all that it takes to use it.
    if secrets := [*secrets, *filter(None, [machine.get("url")])]:
        text = Masker(secrets).mask(text)
    for pattern, replacement in _PRIVATE.items():
        text = re.sub(pattern, replacement, text)
    return text.replace(f"{Path.home()}{os.sep}", f"~{os.sep}")


def write_report(path: Path, rows: list[Row], machine: wire.Machine) -> None:
    """Only listed facts go in, so that no field which is added later can leak."""
    found: Mapping[str, Any] = machine.get("diagnostics") or {}
    facts = {
        **{name: value for name, value in machine.items() if name in _MACHINE_FACTS},
        **{name: found[name] for name in _DIAGNOSTICS if name in found},
        "python": found.get("python", {}).get("version"),
        "gpus": [{k: v for k, v in gpu.items() if k != "uuid"} for gpu in found.get("gpus", ())],
    }
    lines = [
        "# junglegrid check --live",
        "",
        f"junglegrid {__version__}, with Python {platform.python_version()} on "
        f"{platform.system()} {platform.release()} ({platform.machine()}).",
        "",
        "| Step | Result | Seconds | Detail |",
        "| --- | --- | --- | --- |",
        *(f"| {r.step} | {r.result} | {r.seconds:.1f} | {_as_cell(r.detail)} |" for r in rows),
    ]
    sections = {f"What went wrong in {row.step}": row.log for row in rows if row.log}
    sections["The machine"] = redact(json.dumps(facts, indent=2), machine)
    for title, text in sections.items():
        lines += ["", f"## {title}", "", textwrap.indent(text, "    ")]
    path.write_text("\n".join(lines) + "\n", encoding="utf-8", errors="replace")


def _as_cell(text: str) -> str:
    return re.sub(r"[\\|<`*\[]", r"\\\g<0>", text)
