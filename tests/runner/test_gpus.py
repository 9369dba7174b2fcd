"""GPU readings from real captures, from sysfs, and from tools that misbehave."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jupyter_junglegrid.runner.gpus.smi import parse_amd_smi, parse_rocm_smi
from jupyter_junglegrid.runner.gpus.telemetry import Telemetry
from tests.reference_data import reference_path
from tests.stand_ins import gpu


def test_every_capture_gives_its_expected_values():
    folder = reference_path("smi")
    expected = json.loads((folder / "expected.json").read_text())
    captures = [name for name in expected if "_table_" not in name]
    assert len(captures) >= 20
    for name in captures:
        parse = parse_amd_smi if name.startswith("amd-smi") else parse_rocm_smi
        readings = parse((folder / name).read_text())
        assert len(readings) == expected[name]["gpu_count"], name
        if readings:
            wanted = expected[name]["gpu0"]
            assert {key: readings[0].to_json()[key] for key in wanted} == wanted, name


def test_cards_are_ordered_by_number_and_noise_is_skipped():
    cards = {f"card{n}": {"GPU use (%)": str(n), "Card Series": "0x1002"} for n in (10, 2)}
    readings = parse_rocm_smi(f"\x1b[0mWARNING: [x] {{oops\n{json.dumps(cards)}\ntrailer")
    assert [(r.utilization_percent, r.name) for r in readings] == [(2, None), (10, None)]


def test_amd_smi_before_units_were_printed():
    (reading,) = parse_amd_smi('[{"gpu": 0, "usage": "N/A", "mem_usage": {"total_vram": 2}}]')
    assert (reading.utilization_percent, reading.vram_total_bytes) == (None, 2 << 20)


KEYS = st.sampled_from(
    ["card0", "gpu", "gpu_data", "GPU use (%)", "mem_usage", "used_vram", "value", "unit"]
)
LEAVES = st.none() | st.floats() | st.integers() | st.sampled_from(["N/A", "inf", "1e999", "MB"])


@given(
    st.recursive(LEAVES, lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner)), st.text()
)
def test_no_output_crashes_a_parser_or_gives_what_json_cannot_hold(document, noise):
    for parse in (parse_rocm_smi, parse_amd_smi):
        readings = parse(noise + json.dumps(document))
        assert json.dumps([reading.to_json() for reading in readings], allow_nan=False)


def add_card(root, number, files, *, vendor="0x1002", has_node=True):
    node = f"renderD{128 + number}"
    files = {f"sys/class/drm/card{number}/device/{name}": text for name, text in files.items()}
    files[f"sys/class/drm/card{number}/device/vendor"] = vendor
    files[f"sys/class/drm/card{number}/device/drm/{node}"] = ""
    files |= {f"dev/dri/{node}": ""} if has_node else {}
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")


@pytest.fixture
def tools(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:/usr/bin:/bin")
    return tmp_path / "bin"


def test_sysfs_is_preferred_and_lists_only_this_containers_amd_gpus(tmp_path, tools):
    program = gpu.install_rocm_smi(tools)
    add_card(tmp_path, 0, {}, vendor="0x1a03")
    add_card(tmp_path, 1, {"gpu_busy_percent": 5}, has_node=False)
    sensors = {"power1_input": 158_000_000, "temp2_label": "junction", "temp2_input": 45_000}
    files = {f"hwmon/hwmon3/{name}": value for name, value in sensors.items()}
    add_card(tmp_path, 2, files | {"gpu_busy_percent": 73, "mem_info_vram_used": ""})
    telemetry = Telemetry(tmp_path)
    telemetry.probe()
    program.unlink()
    (reading,) = telemetry.read()
    assert (telemetry.source, reading["name"]) == ("sysfs", gpu.NAME)
    assert (reading["utilization_percent"], reading["power_w"], reading["temperature_c"]) == (
        73,
        158,
        45,
    )
    assert reading["vram_used_bytes"] is None


def test_a_tool_that_exits_0_with_no_gpu_gives_way_to_the_next(tmp_path, tools):
    gpu.install_program(tools, "rocm-smi", "echo 'ERROR:root:Driver not initialized' >&2")
    telemetry = Telemetry(tmp_path)
    assert telemetry.probe() == []
    assert "Driver not initialized" in telemetry.problem
    gpu.install_amd_smi(tools)
    assert (len(telemetry.probe()), telemetry.source, telemetry.problem) == (1, "amd-smi", None)


def test_a_failed_reading_is_a_gap_and_not_a_zero(tmp_path, tools):
    gpu.install_rocm_smi(tools, count=2)
    telemetry = Telemetry(tmp_path)
    telemetry.probe()
    gpu.install_program(tools, "rocm-smi", "exit 1")
    assert [(r["name"], r["utilization_percent"]) for r in telemetry.read()] == [
        (gpu.NAME, None)
    ] * 2


@pytest.mark.parametrize("text", ["-1", str((1 << 64) - 1)])
def test_a_size_that_cannot_be_is_unknown(text):
    (gpu,) = parse_rocm_smi(json.dumps({"card0": {"VRAM Total Used Memory (B)": text}}))
    assert gpu.vram_used_bytes is None
