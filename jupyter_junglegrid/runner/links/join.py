"""Joins this machine to an orchestrator: trades the invite for a token and starts the runner."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from ..protocol.frames import CALL_HOME_FILE
from .http_client import OrchestratorClient, RefusedError

_ZIPAPP = Path(__file__).parents[2]


def join(url: str, invite: str) -> str:
    """Return what to tell the user, or exit with the reason."""
    root = Path(os.environ.get("JUNGLEGRID_RUNNER_HOME") or Path.home() / ".junglegrid-runner")
    try:
        # Before the invite is spent, so that the same one serves for another try.
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        sys.exit(f"Cannot make {root}: {error.strerror}. Set JUNGLEGRID_RUNNER_HOME to a folder.")
    try:
        with contextlib.closing(OrchestratorClient(url, invite)) as orchestrator:
            answer = json.loads(orchestrator.post("runner/join"))
    except (OSError, RefusedError) as error:
        sys.exit(f"Could not join: {error}")
    home = root.absolute() / answer["machine_id"]
    home.mkdir(mode=0o700)
    zipapp = shutil.copy(_ZIPAPP, home / "runner.pyz")
    config = home / CALL_HOME_FILE
    config.touch(mode=0o600)
    config.write_text(json.dumps({"url": url, "token": answer["token"]}))
    start = [sys.executable, str(zipapp), "start", str(home)]
    subprocess.run(start, check=True, stdout=subprocess.DEVNULL)
    return (
        f"Joined as {answer['name']}. The runner works in the background, in {home}.\n"
        f"Back in your notebook, start a cell with: %%junglegrid --target {answer['name']}"
    )
