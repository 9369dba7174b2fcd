"""Commands about API keys."""

from __future__ import annotations

import argparse

from ..display.printing import print_json, print_listing, say
from ..submit.frontend import Frontend
from ..submit.parsing import UsageError
from .declaring import JSON, Command, command, operand, option

# As model.security.keys has them, which is not imported since msgspec would slow %load_ext.
SCOPES = ("jobs:estimate", "jobs:submit", "jobs:write", "jobs:read", "logs:read", "machines:access")

GROUP = Command("key", "create, list and revoke keys for the jobs API")


def _words(text: str) -> list[str]:
    return [word.strip().lower() for word in text.split(",") if word.strip()]


@command(
    "key create",
    "print a new key, which is shown only once",
    operand("name", "NAME"),
    option(
        "-t --target T",
        "where its jobs may run; repeatable, and the first is its default",
        action="extend",
        type=_words,
        required=True,
    ),
    option(
        "--scope S",
        f"repeatable, of {', '.join(SCOPES)}; default: all but the last",
        action="extend",
        type=_words,
    ),
    JSON,
)
def create(arguments: argparse.Namespace, frontend: Frontend) -> None:
    if unknown := [scope for scope in arguments.scope or () if scope not in SCOPES]:
        raise UsageError(f"There is no scope {unknown[0]!r}. There are: {', '.join(SCOPES)}.")
    key = frontend.client.api.create_key(
        name=arguments.name, targets=arguments.target, scopes=arguments.scope
    )
    if arguments.json:
        print_json(key)
    else:
        print(key["key"], flush=True)
        advice = "Clear this output before sharing the notebook." if frontend.saves_output else ""
        frontend.report(f"Keep this key now, since it is not shown again. {advice}".strip())
    if "local" in key["targets"]:
        say("A key that reaches `local` can run anything on this computer as you.")


@command("key list", "list the keys", JSON)
def list_keys(arguments: argparse.Namespace, frontend: Frontend) -> None:
    print_listing(
        frontend.client.api.keys(),
        ("NAME", "TARGETS", "SCOPES", "CREATED"),
        lambda k: (k["name"], ",".join(k["targets"]), ",".join(k["scopes"]), k["created_at"][:10]),
        f"There are none yet. Make one with `{frontend.program} key create NAME --target T`.",
        as_json=arguments.json,
    )


@command("key revoke", "stop a key from working; its jobs run on", operand("name", "NAME"), JSON)
def revoke(arguments: argparse.Namespace, frontend: Frontend) -> None:
    answer = frontend.client.api.revoke_key(arguments.name)
    if arguments.json:
        print_json(answer)
    else:
        print(f"Revoked {answer['revoked']}. Jobs that it submitted run on.")
