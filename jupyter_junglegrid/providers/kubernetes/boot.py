"""The two programs that bring a runner up in any image that has Python.

The pod's own command waits for the runner, which arrives at the head of the first link. So a pod
needs no ingress, no egress and no object but itself.
"""

from __future__ import annotations

HOME = "/junglegrid"
ATTACHED = b"!"
# How a pod ends if nobody comes.
ABANDONED_EXIT_CODE = 75
_ZIPAPP = f"{HOME}/runner.pyz"

# As process 1 it collects orphans, and ends the pod at once when told to: a runner that had time
# to stop its jobs would report that, and hide the eviction. It must parse under any Python 3.
_AWAIT_RUNNER = f"""\
import json, os, signal, sys, time
if sys.version_info < (3, 9):
    sys.exit("The image's Python is %d.%d, and 3.9 or newer is needed." % sys.version_info[:2])
signal.signal(signal.SIGTERM, lambda *_: os._exit(143))
idle_s, life_s, began = float(sys.argv[1]), float(sys.argv[2]), time.time()
while not os.path.exists("{_ZIPAPP}"):
    if time.time() > began + idle_s:
        sys.exit({ABANDONED_EXIT_CODE})
    time.sleep(0.01)
with open("{HOME}/self-delete.json", "w") as terms:
    json.dump(dict(idle_timeout_s=idle_s, ends_at=began + life_s, kept_until=0), terms)
argv = [sys.executable, "{_ZIPAPP}", "serve", "{HOME}"]
runner = os.posix_spawn(sys.executable, argv, os.environ)
while True:
    pid, status = os.wait()
    if pid == runner:
        code = os.waitstatus_to_exitcode(status)
        sys.exit(code if code >= 0 else 128 - code)
"""

_ATTACH = f"""\
import os, runpy, sys
size, content = int(sys.argv[1]), b""
while len(content) < size:
    content += os.read(0, size - len(content)) or sys.exit(1)
if not os.path.exists("{_ZIPAPP}"):
    draft = "{_ZIPAPP}.%d" % os.getpid()
    with open(draft, "wb") as file:
        file.write(content)
    os.replace(draft, "{_ZIPAPP}")
os.write(1, {ATTACHED!r})
sys.argv[1:] = ["bridge", "{HOME}"]
runpy.run_path("{_ZIPAPP}", run_name="__main__")
"""


def pod_command(idle_s: float, lifetime_s: float) -> list[str]:
    return ["python3", "-c", _AWAIT_RUNNER, str(idle_s), str(lifetime_s)]


def attach_command(zipapp: bytes) -> list[str]:
    """Return the command that reads the zipapp, says ATTACHED, and then is the runner's link."""
    # Isolated, so that nothing in the image's site can print into the link.
    return ["python3", "-IS", "-c", _ATTACH, str(len(zipapp))]
