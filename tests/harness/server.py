"""A real JupyterLab server process."""

import json
import secrets
import subprocess
import sys
from pathlib import Path

import httpx

from tests.waiting import wait_until

# An editable install copies the panel once, so the tests would otherwise try a stale one.
_PANEL = f"--LabApp.extra_labextensions_path={Path(__file__).parents[2] / 'labextension/prebuilt'}"
_QUIET = (
    "--LabApp.news_url=None",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
    "--LabApp.expose_app_in_browser=True",
)


class Server:
    def __init__(self, installation, base_url="/", *options, port=0, token=None, python=None):
        """With another environment's ``python``, the panel is the one installed there."""
        self.token = token or secrets.token_hex(16)
        settings = Path(installation.env["JUPYTER_CONFIG_DIR"], "lab/user-settings/@jupyterlab")
        (settings / "apputils-extension").mkdir(parents=True, exist_ok=True)
        notices = settings / "apputils-extension/notification.jupyterlab-settings"
        notices.write_text('{"fetchNews": "false"}')
        argv = [python or sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root"]
        argv += _QUIET if python else (*_QUIET, _PANEL)
        argv += ["--ip=127.0.0.1", f"--port={port}", f"--ServerApp.base_url={base_url}", *options]
        self.log = installation.root / "jupyter.log"
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                argv,
                env=installation.env | {"JUPYTER_TOKEN": self.token},
                cwd=installation.folder,
                stdout=log,
                stderr=log,
            )
        info = Path(installation.env["JUPYTER_RUNTIME_DIR"], f"jpserver-{self.process.pid}.json")
        wait_until(lambda: info.exists() and info.read_text().endswith("}"))
        self.port = json.loads(info.read_text())["port"]
        self.url = f"http://127.0.0.1:{self.port}{base_url}"
        headers = {"Authorization": f"token {self.token}"}
        self.http = httpx.Client(headers=headers, trust_env=False, timeout=60)
        wait_until(self._answers)

    def route(self, path):
        return f"{self.url}junglegrid/v1/{path}"

    def kill(self):
        self.http.close()
        self.process.kill()
        self.process.wait()

    def _answers(self):
        try:
            return self.http.get(f"{self.url}api/status").is_success
        except httpx.ConnectError:
            return False
