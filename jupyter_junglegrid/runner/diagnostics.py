"""What a machine has, looked at once before its first job."""

from __future__ import annotations

import importlib.util
import os
import platform
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import tools
from .gpus.sysfs import AMD_VENDOR
from .gpus.telemetry import Telemetry
from .protocol.machine_report import Diagnostics, Docker

_MAX_TABLE_CHARS = 16_000
_DRIVER_WAIT_S = 120


def collect(home: Path, telemetry: Telemetry, *, has_just_booted: bool = False) -> Diagnostics:
    if has_just_booted and _has_amd_card():
        # The driver can take longer to come up than we do.
        deadline = time.monotonic() + _DRIVER_WAIT_S
        while not telemetry.probe() and time.monotonic() < deadline:
            time.sleep(2)
    with ThreadPoolExecutor() as pool:
        table, docker = pool.submit(_smi_table), pool.submit(_docker)
        nvidia = pool.submit(_has_nvidia_gpu)
        gpus = telemetry.probe()
    disk = shutil.disk_usage(home)
    return {
        "hostname": platform.node(),
        "system": f"{platform.system()} {platform.release()} {platform.machine()}",
        "cpu_count": os.cpu_count() or 1,
        "python": {
            "version": platform.python_version(),
            "executable": sys.executable,
            "has_ipython": importlib.util.find_spec("IPython") is not None,
        },
        "gpus": gpus,
        "telemetry": {"source": telemetry.source, "problem": telemetry.problem},
        # The device node can exist with no working GPU behind it.
        "has_amd_gpu": bool(gpus) or (os.path.exists("/dev/kfd") and not telemetry.is_refuted),
        "gpu_selectors": {k: v for k, v in os.environ.items() if k.endswith("_VISIBLE_DEVICES")},
        "has_nvidia_gpu": nvidia.result(),
        "smi_tools": [name for name in ("rocm-smi", "amd-smi") if tools.find(name)],
        "rocm_version": _rocm_version(),
        "rocm_smi": table.result(),
        "docker": docker.result(),
        "link": None,
        "disk": {"free_bytes": disk.free, "total_bytes": disk.total},
    }


def _smi_table() -> str:
    """Return the table as people know it; its layout changes too often to be parsed."""
    only_amd_smi = tools.find("amd-smi") and not tools.find("rocm-smi")
    command = ("amd-smi", "list") if only_amd_smi else ("rocm-smi",)
    try:
        return tools.run(*command).text[:_MAX_TABLE_CHARS]
    except tools.ToolError as error:
        return str(error)


def _docker() -> Docker:
    try:
        answer = tools.run("docker", "version", "--format", "{{.Server.Version}}", timeout_s=3)
    except tools.ToolError as error:
        return {"version": None, "problem": str(error)}
    if answer.exit_code:
        return {"version": None, "problem": answer.text.strip()[:300]}
    return {"version": answer.stdout.strip()[:100], "problem": None}


def _has_amd_card() -> bool:
    vendors = Path("/sys/bus/pci/devices").glob("*/vendor")
    return any(vendor.read_text().strip() == AMD_VENDOR for vendor in vendors)


def _has_nvidia_gpu() -> bool:
    try:
        return "GPU 0:" in tools.run("nvidia-smi", "--list-gpus").stdout
    except tools.ToolError:
        return False


def _rocm_version() -> str | None:
    root = Path(os.environ.get("ROCM_PATH", "/opt/rocm"))
    for path in (root / ".info/version", *sorted(root.glob("core*/.info/version"))):
        try:
            return path.read_text(errors="replace").strip()[:100]
        except OSError:
            continue
    return None
