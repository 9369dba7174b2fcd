"""What a Droplet is given to boot with, and how its runner gets there.

Any process on a Droplet can read its ``user_data``, so that holds nothing that outlasts the
Droplet. The runner itself would not fit in it: it is downloaded, or else sent over SSH.
"""

from __future__ import annotations

import json
from typing import Any

HOME = "/var/lib/junglegrid"
SERVICE = "junglegrid-runner.service"
_ZIPAPP = f"{HOME}/runner.pyz"
# A snapshot of one of our Droplets has these, and with them the means to delete its source.
_INHERITED = [
    f"{HOME}/{name}" for name in ("self-delete.json", "call-home.json", "runner.pyz", "jobs")
]
# Some images let SSH in early, only to print "Please wait" and run nothing.
INSTALLED = "junglegrid-installed"
INSTALL_COMMAND = (
    f"cat > {_ZIPAPP}.sent && mv {_ZIPAPP}.sent {_ZIPAPP} "
    f"&& systemctl start --no-block {SERVICE} && echo {INSTALLED}"
)
BRIDGE_COMMAND = f"python3 {_ZIPAPP} bridge {HOME}"

_AWAIT_ZIPAPP = f"""\
import json, os, threading, time, urllib.request

def download():
    config = json.load(open("{HOME}/call-home.json"))
    headers = {{"Authorization": "Bearer " + config["invite"], "User-Agent": "junglegrid-runner"}}
    request = urllib.request.Request(config["url"] + "/v1/runner/zipapp", headers=headers)
    while True:
        try:
            with open("{_ZIPAPP}.fetched", "wb") as file:
                file.write(urllib.request.urlopen(request, timeout=20).read())
            return os.replace("{_ZIPAPP}.fetched", "{_ZIPAPP}")
        except Exception as error:
            print("Cannot download the runner yet:", error, flush=True)
            time.sleep(2)

if os.path.exists("{HOME}/call-home.json") and not os.path.exists("{_ZIPAPP}"):
    threading.Thread(target=download, daemon=True).start()
while not os.path.exists("{_ZIPAPP}"):
    time.sleep(0.05)
"""

_UNIT = f"""\
[Unit]
Description=Runs jupyter_junglegrid's jobs
StartLimitIntervalSec=0

[Service]
Environment=HOME=/root USER=root LOGNAME=root LANG=C.UTF-8
ExecStartPre=/usr/bin/python3 {HOME}/await_zipapp.py
ExecStart=/usr/bin/python3 {_ZIPAPP} serve {HOME}
TimeoutStartSec=infinity
Restart=always
RestartSec=1
# A job that runs out of memory must not take the runner with it.
OOMPolicy=continue
TasksMax=infinity
LimitMEMLOCK=infinity
LimitNOFILE=524288

[Install]
WantedBy=multi-user.target
"""

# Ubuntu restarts every service that uses a library which apt has upgraded, jobs and all.
_SPARE_THE_RUNNER = "$nrconf{override_rc}{qr(^junglegrid-runner)} = 0;\n"
# An unattended upgrade would hold apt's lock for minutes, and could restart Docker.
_APT_TIMERS = ("apt-daily.timer", "apt-daily-upgrade.timer")


def write_user_data(
    *, login_key: str, host_private_key: str, host_public_key: str, call_home: dict[str, str] | None
) -> str:
    files = {
        f"/etc/systemd/system/{SERVICE}": (_UNIT, "0644"),
        f"{HOME}/await_zipapp.py": (_AWAIT_ZIPAPP, "0644"),
        # A login shell, as in `bash -lc`, starts again from the system's own path.
        "/etc/profile.d/junglegrid-rocm.sh": ('export PATH="$PATH:/opt/rocm/bin"\n', "0644"),
        "/etc/needrestart/conf.d/junglegrid.conf": (_SPARE_THE_RUNNER, "0644"),
    }
    if call_home:
        files[f"{HOME}/call-home.json"] = (json.dumps(call_home), "0600")
    config: dict[str, Any] = {
        "bootcmd": [
            ["cloud-init-per", "instance", "junglegrid-forget", "rm", "-rf", *_INHERITED],
            ["systemctl", "mask", "--now", "--no-block", *_APT_TIMERS],
        ],
        "disable_root": False,
        "ssh_authorized_keys": [login_key],
        "ssh_keys": {"ed25519_private": host_private_key, "ed25519_public": host_public_key},
        "write_files": [
            {"path": path, "content": content, "permissions": mode}
            for path, (content, mode) in files.items()
        ],
        "runcmd": [["systemctl", "enable", "--now", "--no-block", SERVICE]],
    }
    # JSON is YAML, and this way it is ASCII with every text quoted.
    return f"#cloud-config\n{json.dumps(config, indent=1)}\n"
