"""Borrowed machines, which join by running a few lines that we print."""

from __future__ import annotations

import json
import shlex

from .base import FreeProvider

# No blank lines and no single quotes, so that it reads well as a shell line too.
_JOIN_PROGRAM = """\
def join_junglegrid(url, invite):
    import subprocess, sys, tempfile, urllib.request as web
    headers = {{"Authorization": "Bearer " + invite, "User-Agent": "junglegrid-runner"}}
    request = web.Request(url + "/v1/runner/zipapp", headers=headers)
    with tempfile.NamedTemporaryFile(suffix=".pyz", buffering=0) as runner:
        try:
            runner.write(web.urlopen(request, timeout=30).read())
        except OSError as error:
            refused = getattr(error, "code", None) == 401
            why = "the invite is used or expired; make a new one" if refused else error
            raise SystemExit(f"Could not join {{url}}: {{why}}") from None
        join = [sys.executable, runner.name, "join", url]
        done = subprocess.run(join, input=invite, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr.strip())
    print(done.stdout.strip())
join_junglegrid({url}, {invite})"""


class ByoProvider(FreeProvider):
    """Its runners call home. A released one is refused on its next call, and removes itself."""

    name = "amd_hackathon_runner"
    aliases = ("byo",)


def write_invitation(url: str, invite: str) -> dict[str, str]:
    """Return the same program as a notebook cell and as a shell line."""
    program = _JOIN_PROGRAM.format(url=json.dumps(url), invite=json.dumps(invite))
    # printf is built into the shell, so the invite does not show in the process list.
    lines = shlex.join(program.splitlines())
    return {"python": program, "shell": f"printf '%s\\n' {lines} | python3 -"}
