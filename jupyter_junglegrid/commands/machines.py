"""Commands about machines and sessions."""

from __future__ import annotations

import argparse
from pathlib import Path

from .. import wire
from ..display.printing import local_time, print_json, print_table, say
from ..errors import ConflictError, NotFoundError
from ..model.gpu_models import name_card
from ..runner.protocol.machine_report import Diagnostics, Gpu
from ..submit.frontend import Frontend
from ..submit.parsing import UsageError
from ..text.units import format_bytes, format_count
from .cluster import print_clusters
from .declaring import JSON, command, operand, option


@command("machines", "list the machines in use", JSON)
def list_machines(arguments: argparse.Namespace, frontend: Frontend) -> None:
    answer = frontend.client.api.machines(search=True)
    say(*list_troubles(answer))
    print_machines(answer, frontend, as_json=arguments.json)


def print_machines(answer: wire.MachineList, frontend: Frontend, *, as_json: bool) -> None:
    machines, clusters = answer["machines"], answer["clusters"]
    if as_json:
        print_json(machines)
        return
    if machines:
        header = ("NAME", "STATE", "TARGET", "DEVICE", "USD/H", "SPENT", "RELEASED BY", "")
        print_table(header, list(map(_row, machines)))
    if clusters:
        print_clusters(clusters, frontend)
    if not (machines or clusters or answer["orphans"] or answer.get("strangers")):
        print(f"There are none yet. Add a machine with `{frontend.program} runner add NAME URL`.")


def list_troubles(answer: wire.MachineList) -> list[str]:
    trying = "is ours and may still be billing. We keep trying to delete it."
    orphans = (f"{orphan} {trying}" for orphan in answer["orphans"])
    return [*orphans, *answer.get("strangers", ()), *answer.get("problems", ())]


@command(
    "reset",
    "clear a session's variables; its files stay",
    option("--session NAME", "default: this notebook's own sessions"),
    option("-t --target T", "only the session on this target"),
)
def reset(arguments: argparse.Namespace, frontend: Frontend) -> None:
    name = arguments.session or frontend.defaults.session
    if not (name or frontend.client_id):
        raise UsageError(f"Name the session: `{frontend.program} reset --session NAME`.")
    api = frontend.client.api
    sessions = api.sessions(arguments.target or "")
    key, value = ("name", name) if name else ("client_id", frontend.client_id)
    chosen = [session for session in sessions if session.get(key) == value]
    if name and not chosen:
        known = ", ".join(session["name"] for session in sessions if "name" in session)
        raise NotFoundError(f"There is no session {name!r}; there are: {known or 'none'}.")
    for session in chosen:
        api.reset_session(session["id"])
    print(f"Cleared {format_count(len(chosen), 'session')}.")


@command("vars", "list this notebook's variables, and where each is")
def list_variables(_: argparse.Namespace, frontend: Frontend) -> None:
    frontend.print_variables()


@command(
    "diagnostics",
    "report this computer's GPUs and tools",
    operand("machine", "RUNNER", "a joined machine instead", nargs="?"),
    JSON,
)
def diagnostics(arguments: argparse.Namespace, frontend: Frontend) -> None:
    report = _stored_report(arguments.machine, frontend) if arguments.machine else _own_report()
    if arguments.json:
        print_json(report)
        return
    python, docker, telemetry = report["python"], report["docker"], report["telemetry"]
    print_table(
        ("Machine", f"{report['hostname']}, {report['system']}"),
        [
            *((f"GPU {number}", _describe_gpu(gpu)) for number, gpu in enumerate(report["gpus"])),
            ("Readings", telemetry["source"] or f"unavailable: {telemetry['problem']}"),
            ("ROCm", report["rocm_version"] or "not found"),
            ("Python", f"{python['version']} at {python['executable']}"),
            ("Docker", docker["version"] or f"unavailable: {docker['problem']}"),
            ("Disk", f"{format_bytes(report['disk']['free_bytes'])} free"),
        ],
    )
    if report["gpus"]:
        print(f"\n{report['rocm_smi']}")


def _row(machine: wire.Machine) -> tuple[str, ...]:
    state = "MAY STILL BE BILLING" if machine.get("may_still_be_billing") else machine["state"]
    row = (machine["name"], state, machine["provider"], machine.get("device", ""))
    if "price_per_hour_usd" not in machine:
        return (*row, "", "", "", machine["problem"]["message"] if "problem" in machine else "")
    deadlines = list(filter(None, [machine.get("idle_until"), machine.get("ends_at")]))
    price, spent = f"{machine['price_per_hour_usd']:.2f}", f"${machine['cost_usd']:.2f}"
    return (
        *row,
        price,
        spent,
        local_time(min(deadlines)) if deadlines else "",
        machine["status_message"],
    )


def _own_report() -> Diagnostics:
    # Imported late, to keep %load_ext quick.
    from ..runner.diagnostics import collect  # noqa: PLC0415
    from ..runner.gpus.telemetry import Telemetry  # noqa: PLC0415

    return collect(Path.cwd(), Telemetry())


def _stored_report(name: str, frontend: Frontend) -> Diagnostics:
    machine = frontend.client.api.machine(name)
    if "diagnostics" not in machine:
        raise ConflictError(f"{name} has not connected yet, so it has reported nothing.")
    return machine["diagnostics"]


def _describe_gpu(gpu: Gpu) -> str:
    used, total = gpu["vram_used_bytes"], gpu["vram_total_bytes"]
    units = {
        "% busy": gpu["utilization_percent"],
        " W": gpu["power_w"],
        " °C": gpu["temperature_c"],
    }
    facts = [f"{value:g}{unit}" for unit, value in units.items() if value is not None]
    if used is not None and total:
        facts.append(f"{format_bytes(used)} of {format_bytes(total)} VRAM")
    name = name_card(gpu["name"], gpu.get("device_id"), gpu.get("revision"))
    return ", ".join([name or "AMD GPU", *facts])
