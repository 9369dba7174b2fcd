"""The stand-in GPU: ``rocm-smi`` and ``amd-smi`` programs that print what real ones do."""

import json
import shlex

VRAM_BYTES = 205_822_885_888
NAME = "AMD Instinct MI300X VF"
TABLE = """\
======================== ROCm System Management Interface ========================
Device  Temp (Junction)  Power (Socket)  PwrCap  VRAM%  GPU%
0       44.0°C           161.0W          750.0W  0%     0%
============================== End of ROCm SMI Log ==============================="""

# Percent busy, from one call to the next.
LOADS = (0, 35, 78, 96, 91, 99, 62, 94)


def rocm_smi_json(load, count=1):
    card = {
        "Card Series": NAME,
        "GPU use (%)": str(load),
        "VRAM Total Memory (B)": str(VRAM_BYTES),
        "VRAM Total Used Memory (B)": str(300_000_000 + min(load, 90) * 1_300_000_000),
        "Max Graphics Package Power (W)": "750.0",
        "Current Socket Graphics Package Power (W)": f"{161 + load * 5}.0",
        "Temperature (Sensor junction) (C)": f"{44 + load // 3}.0",
    }
    return json.dumps({f"card{number}": card for number in range(count)})


def amd_smi_json(load):
    def reading(value, unit):
        return {"value": value, "unit": unit}

    gpu = {
        "gpu": 0,
        "usage": {"gfx_activity": reading(load, "%")},
        "power": {"socket_power": "N/A"},
        "temperature": {"edge": "N/A", "hotspot": reading(44, "C")},
        "mem_usage": {"total_vram": reading(196288, "MB"), "used_vram": reading(286, "MB")},
    }
    return json.dumps({"gpu_data": [gpu]})


def install_rocm_smi(folder, count=1):
    answers = [rocm_smi_json(load, count) for load in LOADS]
    return _install_replayer(folder, "rocm-smi", "*--json*", answers, TABLE)


def install_amd_smi(folder):
    static = json.dumps({"gpu_data": [{"gpu": 0, "asic": {"market_name": NAME}}]})
    return _install_replayer(folder, "amd-smi", "metric*", map(amd_smi_json, LOADS), static)


def install_program(folder, name, script):
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / name
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path


def _install_replayer(folder, name, pattern, answers, otherwise):
    """Each call is noted in NAME.calls, and those that match take the answers in turn."""
    turns = "\n".join(f"{n}) echo {shlex.quote(text)};;" for n, text in enumerate(answers))
    script = f"""\
case "$*" in
{pattern})
  turn=$(grep -c -- --json "$0.calls" 2>/dev/null)
  case $(( ${{turn:-0}} % {len(LOADS)} )) in
{turns}
  esac;;
*) echo {shlex.quote(otherwise)};;
esac
echo "called $*" 2>/dev/null >> "$0.calls" || true"""
    return install_program(folder, name, script)
