"""The few lines that a machine runs to join by calling home."""

from __future__ import annotations

import json
import shlex

# No blank lines and no single quotes, so that it reads well as a shell line too.
_JOIN_PROGRAM = """\
def join_junglegrid(url, invite):
    import subprocess, sys, tempfile, zipfile, urllib.request as web
    headers = {{"Authorization": "Bearer " + invite, "User-Agent": "junglegrid-runner"}}
    request = web.Request(url + "/v1/runner/zipapp", headers=headers)
    with tempfile.NamedTemporaryFile(suffix=".pyz", buffering=0) as runner:
        try:
            runner.write(web.urlopen(request, timeout=15).read())
            if not zipfile.is_zipfile(runner):
                raise OSError("something else answers, such as a login page")
        except OSError as error:
            why = f"this machine cannot reach it ({{error}}). Have your computer call instead, with"
            why += " junglegrid runner add NAME URL (this Jupyter, or ssh://user@host),"
            why += " or install jupyter_junglegrid here and work on this machine."
            if getattr(error, "code", None) == 401:
                why = "the invite is used or expired; make a new one"
            raise SystemExit(f"Could not join {{url}}: {{why}}") from None
        join = [sys.executable, runner.name, "join", url]
        done = subprocess.run(join, input=invite, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr.strip())
    print(done.stdout.strip())
join_junglegrid({url}, {invite})"""


def write_invitation(url: str, invite: str) -> dict[str, str]:
    """Return the same program as a notebook cell and as a shell line."""
    program = _JOIN_PROGRAM.format(url=json.dumps(url), invite=json.dumps(invite))
    # printf is built into the shell, so the invite does not show in the process list.
    lines = shlex.join(program.splitlines())
    return {"python": program, "shell": f"printf '%s\\n' {lines} | python3 -"}
