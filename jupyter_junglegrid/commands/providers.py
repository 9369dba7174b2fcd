"""Commands that show what providers can do."""

from __future__ import annotations

import argparse
import textwrap
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any, cast

from .. import wire
from ..display.printing import print_json, print_table, say
from ..errors import JungleGridError
from ..submit import parsing
from ..submit.frontend import Frontend
from ..submit.job_options import spell_option
from ..submit.parsing import UsageError, dollars
from .declaring import JSON, command, operand, option, section

_TARGET = operand("target", "TARGET", nargs="?", default="")


@command(
    "check",
    "say what works, and how to fix what does not",
    _TARGET,
    JSON,
    section(
        "proving a target",
        option("--live", "get a machine, try everything once, and release it"),
        option("-y --yes", "do not ask"),
        option("--gpu MODEL[:N]|N", type=parsing.gpus),
        option("--region R"),
        option("--size SLUG"),
        option("--max-price USD", "the most that it may cost an hour", type=dollars),
        option("--image I", "for the container, with sh in it; default: busybox:stable"),
        option("--report FILE", "default: junglegrid-check-TIME.md", type=Path),
    ),
)
def check(arguments: argparse.Namespace, frontend: Frontend) -> int:
    if arguments.live:
        from .live.check import check_live  # noqa: PLC0415 - keeps %load_ext quick

        if not arguments.target:
            raise UsageError(
                f"Name a target, as in `{frontend.program} check digitalocean --live`."
            )
        return check_live(arguments, frontend)
    options = ("gpu", "region", "size", "max_price", "image", "report")
    if given := [name for name in options if getattr(arguments, name) is not None]:
        raise UsageError(f"{spell_option(given[0])} needs --live.")
    reports = frontend.client.api.check_providers(arguments.target)
    if arguments.json:
        print_json(reports)
    else:
        for report in reports:
            print(f"{report['name']}: {report['status'].replace('_', ' ')}")
            if contexts := report.get("contexts"):
                names = (entry["name"] + " (in use)" * entry["is_used"] for entry in contexts)
                print(f"  Contexts: {', '.join(names)}")
            for part in cast("list[wire.Trouble]", [report, *report["machines"]]):
                fix = f"\nFix: {part['fix']}" if part["fix"] else ""
                print(textwrap.indent(part["message"] + fix, "  "))
    return int(bool(arguments.target) and reports[0]["status"] != "ready")


@command("gpus", "list the GPUs at hand, and those for rent with their prices", _TARGET, JSON)
def gpus(arguments: argparse.Namespace, frontend: Frontend) -> None:
    answer = frontend.client.api.offers(arguments.target)
    if arguments.target and answer["problems"]:
        raise JungleGridError(answer["problems"][0])
    if arguments.json:
        print_json(answer)
        return
    regions: defaultdict[tuple[Any, ...], list[str]] = defaultdict(list)
    for_rent = [offer for offer in answer["offers"] if offer.get("is_billed", True)]
    for offer in sorted(for_rent, key=lambda offer: (offer["gpu_model"], offer["price_per_hour"])):
        model = f"{offer['gpu_count']} x {offer['gpu_model']}" + " (spot)" * offer["is_spot"]
        vram = f"{offer['vram_gb']:g} GB" if "vram_gb" in offer else ""
        regions[
            offer["provider"], model, vram, f"{offer['price_per_hour']:.2f}", offer["size"]
        ].append(offer["region"])
    rows: list[tuple[str, ...]] = [
        (machine["name"], *kind, "", "", machine["state"])
        for machine in answer["machines"]
        for kind in _kinds_of_gpu(machine)
    ]
    rows += [(*offer, ", ".join(found) or "none now") for offer, found in regions.items()]
    if rows:
        print_table(("TARGET", "GPU", "VRAM EACH", "USD/H", "SIZE", "WHERE"), rows)
    if nodes := answer.get("nodes"):
        print("\n" * bool(rows), end="")
        _print_nodes(nodes)
    elif unseen := [offer for offer in answer["offers"] if offer not in for_rent]:
        print(f"No GPU can be seen in {unseen[0]['region']}. `{frontend.program} check` says why.")
    elif not rows:
        print(f"No machine is in use or for rent. `{frontend.program} check` says what to set up.")
    say(*answer["problems"])


def _kinds_of_gpu(machine: wire.Machine) -> list[tuple[str, str]]:
    counts = Counter(
        (gpu["name"] or "AMD GPU", round((gpu["vram_total_bytes"] or 0) / 2**30))
        for gpu in (machine["diagnostics"]["gpus"] if "diagnostics" in machine else ())
    )
    kinds = [(f"{count} x {name}", f"{gb} GB" * bool(gb)) for (name, gb), count in counts.items()]
    return kinds or [(machine.get("device", ""), "")]


def _print_nodes(nodes: list[wire.Host]) -> None:
    def vram(node: wire.Host) -> str:
        return f"{node['vram_gb']:g} GB" if "vram_gb" in node else ""

    def free(*group: wire.Host) -> str:
        total = sum(node["gpu_count"] for node in group)
        if all("free_count" in node for node in group):
            return f"{sum(node['free_count'] for node in group)} of {total} free"
        return f"{total} in all"  # Counting the free ones takes the right to list every pod.

    def quantities(*group: wire.Host) -> str:
        most = max(node["gpu_count"] for node in group)
        return ", ".join(map(str, range(1, most + 1))) if most <= 8 else f"1 to {most}"

    models: defaultdict[str, list[wire.Host]] = defaultdict(list)
    for node in nodes:
        models[node["gpu_model"]].append(node)
    print_table(
        ("GPU", "VRAM EACH", "FOR ONE POD", "IN THE CLUSTER"),
        [(model, vram(g[0]), quantities(*g), free(*g)) for model, g in sorted(models.items())],
    )
    print()
    print_table(
        ("NODE", "GPU", "FOR ONE POD", "ON THE NODE", ""),
        [(n["node"], n["gpu_model"], quantities(n), free(n), n.get("problem", "")) for n in nodes],
    )
