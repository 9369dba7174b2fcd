"""What runs first on a machine that we call. It is sent as source, and must stand alone."""

from __future__ import annotations

import hashlib
import json
import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

# Starts the line of our answer, since a login script may print something first.
ANSWER_PREFIX = "junglegrid-visit "
# The answer when the machine lacks this build, which then follows on stdin.
SEND_ZIPAPP = "send-zipapp"
MARK_FILE = "mark"
# These belong to the kernel that started us, and a job that printed them would save the token.
_KERNEL_VARIABLE = re.compile(r"JPY_\w+|JUPYTER\w*(TOKEN|PASSWORD)\w*|SSH_AUTH_SOCK")


def visit(action: str, folder: str, machine_id: str, sha256: str, size: int) -> None:
    root = folder or os.environ.get("JUNGLEGRID_RUNNER_HOME") or "~/.junglegrid-runner"
    home = Path(root).expanduser().absolute() / machine_id
    for name in filter(_KERNEL_VARIABLE.fullmatch, list(os.environ)):
        del os.environ[name]
    try:
        home.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        home.mkdir(mode=0o700, exist_ok=True)
        zipapp = _get_zipapp(home, sha256, size)
        if not (home / MARK_FILE).exists():
            (home / MARK_FILE).write_text(os.urandom(8).hex())
    except OSError as error:
        sys.exit(f"cannot write to {home.parent} ({error.strerror})")
    mark, earlier_pid = (home / MARK_FILE).read_text(), _read_pid(home)
    command = [sys.executable, zipapp, "start" if action == "link" else "stop", str(home)]
    is_due = action != "link" or not _is_listening(home)
    if is_due and subprocess.call(command, stdin=subprocess.DEVNULL, stdout=sys.stderr):
        sys.exit(1)
    answer = {"folder": str(home), "mark": mark, "was_running": _read_pid(home) == earlier_pid}
    if action == "remove":
        shutil.rmtree(home)
    print(f"\n{ANSWER_PREFIX}{json.dumps(answer)}", flush=True)
    if action == "link":
        os.execv(sys.executable, [sys.executable, "-I", zipapp, "bridge", str(home)])  # noqa: S606


def _get_zipapp(home: Path, sha256: str, size: int) -> str:
    # Named by content: a running runner still starts workers from the file it came from.
    path = home / f"runner-{sha256[:12]}.pyz"
    if not (path.exists() and hashlib.sha256(path.read_bytes()).hexdigest() == sha256):
        print(f"\n{ANSWER_PREFIX}{SEND_ZIPAPP}", flush=True)
        content = sys.stdin.buffer.read(size)
        if hashlib.sha256(content).hexdigest() != sha256:
            sys.exit("its program did not arrive whole")
        draft = path.with_suffix(f".{os.getpid()}")
        draft.write_bytes(content)
        draft.replace(path)
    return str(path)


def _is_listening(home: Path) -> bool:
    try:
        with socket.socket(socket.AF_UNIX) as runner:
            runner.connect((home / "socket-path").read_text())
    except OSError:
        return False
    return True


def _read_pid(home: Path) -> tuple[str, int] | None:
    """With the time it was written, since a restarted container hands out the same ids."""
    path = home / "pid"
    return (path.read_text(), path.stat().st_mtime_ns) if path.exists() else None
