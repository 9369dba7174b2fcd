"""Describes what users' programs rely on. Run it to write the description as the one to keep to."""

import argparse
import inspect
import json
from pathlib import Path

import jupyter_junglegrid
from jupyter_junglegrid.api.application import ROUTES, SIGNED
from jupyter_junglegrid.commands.main import build_parser
from jupyter_junglegrid.model.request import JobRequest
from jupyter_junglegrid.providers.digitalocean.settings import DigitalOceanSettings
from jupyter_junglegrid.providers.kubernetes.settings import KubernetesSettings
from jupyter_junglegrid.settings.header import names_of
from jupyter_junglegrid.submit.job_options import add_job_options
from jupyter_junglegrid.submit.parsing import Parser

ALL_NAMES = names_of([DigitalOceanSettings, KubernetesSettings])
PINNED = Path(__file__).with_name("interface.json")


def describe_commands():
    cell = Parser(prog="cell")
    add_job_options(cell)
    found, waiting = {}, [("", build_parser("junglegrid")), ("%%junglegrid", cell)]
    for name, parser in waiting:
        found[name] = sorted(parser._option_string_actions)
        for action in parser._actions:
            if isinstance(action, argparse._SubParsersAction):
                waiting += [(f"{name} {word}".strip(), p) for word, p in action.choices.items()]
    return found


def describe_python():
    found = {"": jupyter_junglegrid.__all__}
    for name in ("Artifact", "Client", "Job", "Sweep"):
        classes = reversed(getattr(jupyter_junglegrid, name).__mro__[:-1])
        for member, value in (pair for each in classes for pair in vars(each).items()):
            if not member.startswith("_") or (name, member) == ("Client", "__init__"):
                parameters = inspect.signature(value).parameters if callable(value) else ()
                found[f"{name}.{member}"] = list(parameters)[1:]
    return found


def describe():
    """Return each part's names, with their options, parameters or methods."""
    # The panel's routes ship with the panel that calls them.
    routes = {path: h for path, h in (ROUTES | SIGNED).items() if not path.startswith("panel/")}
    return {
        "python": describe_python(),
        "commands": describe_commands(),
        "routes": {path: handler.methods() for path, handler in routes.items()},
        "data": {"settings": sorted(ALL_NAMES), "request": sorted(JobRequest.__struct_fields__)},
    }


if __name__ == "__main__":
    parts = (
        f' "{part}": {{\n'
        + ",\n".join(f"  {json.dumps(k)}: {json.dumps(v)}" for k, v in names.items())
        for part, names in describe().items()
    )
    PINNED.write_text("{\n" + "\n },\n".join(parts) + "\n }\n}\n")
