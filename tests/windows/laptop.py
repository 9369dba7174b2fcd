"""A laptop that runs Windows' CPython under Wine, with JupyterLab's server and a kernel."""

import json
import os
import secrets
import subprocess
import threading

import httpx
from jupyter_client import BlockingKernelClient

from tests.harness.kernel import Kernel
from tests.harness.ports import free_port, is_listening
from tests.waiting import wait_until
from tests.windows import prepare

# People's folders have spaces and accents, and the system's encoding is cp1252.
PROFILE = "José Núñez"
_END = b"\0end\0"
_PYTHON = r"C:\venv\Scripts\python.exe"


class Windows:
    """A fresh C: drive, whose virtual environment has the checkout installed from its wheel."""

    def __init__(self, root):
        prepare.prepare()
        self.drive = root / "drive_c"
        self.env = {
            "PATH": os.defpath,
            "HOME": str(root),
            "LANG": "C.UTF-8",
            "WINEPREFIX": str(root),
            "WINEDEBUG": "-all",
            # NumPy calls functions that Wine's own C library lacks, so Microsoft's comes first.
            "WINEDLLOVERRIDES": "ucrtbase=n,b;mscoree,mshtml,winedbg.exe,winemenubuilder.exe=d",
        }
        subprocess.run(["wineserver", "--persistent"], env=self.env, check=True)
        self._wine("wineboot", "--init")
        self._wine(prepare.PYTHON / "python.exe", "-m", "venv", "--without-pip", r"C:\venv")
        packages = self.drive / "venv/Lib/site-packages"
        prepare.install(packages, "--no-deps", prepare.CHECKOUT)
        (packages / "dependencies.pth").write_text(f"Z:{prepare.PACKAGES}\n")

    def close(self):
        # Each prefix has a server of its own, which ends that prefix's processes alone.
        subprocess.run(["wineserver", "--kill"], env=self.env, check=False)

    def _wine(self, *argv):
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        subprocess.run(["wine", *argv], env=self.env, check=True, **quiet)


class Program:
    """Wine 8 cannot print to a file, and its helpers hold a pipe open long after a program ends."""

    def __init__(self, argv, **options):
        reader, self._writer = os.pipe()
        self.process = subprocess.Popen(
            argv, stdin=subprocess.DEVNULL, stdout=self._writer, stderr=self._writer, **options
        )
        self.output = b""
        self._reading = threading.Thread(target=self._read, args=[reader], daemon=True)
        self._reading.start()

    def finish(self):
        status = self.process.wait(150)
        os.write(self._writer, _END)
        self._reading.join()
        os.close(self._writer)
        text = self.output.partition(_END)[0].decode("cp1252", "replace")
        return status, text.replace("\r\n", "\n")

    def _read(self, reader):
        while _END not in self.output:
            self.output += os.read(reader, 1 << 16)
        os.close(reader)


class Laptop:
    """One user's home and project folder on that drive."""

    def __init__(self, windows):
        name = f"{PROFILE} {secrets.token_hex(2)}"
        self.root = windows.drive / name
        self.home, self.folder = self.root / "home", self.root / "project"
        self.folder.mkdir(parents=True)
        self.home.mkdir()
        self.env = windows.env | {"JUNGLEGRID_HOME": rf"C:\{name}\home"}
        for variable in ("JUPYTER_CONFIG_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"):
            self.env[variable] = rf"C:\{name}\{variable.lower()}"
        self.store_settings()

    def store_settings(self, **variables):
        settings = {"JUNGLEGRID_INSPECT_IMAGES": "false", **variables}
        (self.home / "settings.json").write_text(json.dumps(settings))

    def spawn(self, *arguments):
        return Program(["wine", _PYTHON, *arguments], env=self.env, cwd=self.folder)

    def python(self, *arguments, expect=0):
        """Run Python to its end, and return what it printed."""
        status, text = self.spawn(*arguments).finish()
        assert status == expect, text
        return text

    def cli(self, *words, expect=0):
        return self.python("-m", "jupyter_junglegrid", *words, expect=expect)

    @property
    def orchestrator_pid(self):
        """Ask without starting one."""
        return json.loads(self.cli("status", "--json"))["pid"]

    def close(self):
        self.cli("stop")
        for log in self.home.glob("*.log"):
            text = log.read_text(errors="replace")
            assert "Traceback" not in text, text


class LaptopKernel(Kernel):
    """Started, interrupted and restarted by a Jupyter server on Windows, as the buttons do it."""

    def __init__(self, laptop):
        port, token = free_port(), secrets.token_hex(16)
        self._server = laptop.spawn(
            *("-m", "jupyter_server", "--ip=127.0.0.1", f"--port={port}", "--port-retries=0"),
            f"--IdentityProvider.token={token}",
            "--ServerApp.jpserver_extensions=jupyter_junglegrid=True",
        )
        wait_until(lambda: is_listening(port) or self._server.process.poll() is not None, 120)
        assert is_listening(port), self._server.output
        self.http = httpx.Client(
            base_url=f"http://127.0.0.1:{port}",
            headers={"Authorization": f"token {token}"},
            trust_env=False,
            timeout=120,
        )
        self._id = self._post("kernels").json()["id"]
        self._connection_file = laptop.root / "jupyter_runtime_dir" / f"kernel-{self._id}.json"
        self.models = {}
        self._connect()

    def interrupt(self):
        self._post(f"kernels/{self._id}/interrupt")

    def restart(self):
        self._client.stop_channels()
        self._post(f"kernels/{self._id}/restart")
        self._connect()

    def close(self):
        self._client.stop_channels()
        self._post("shutdown")
        self._server.finish()
        self.http.close()

    def _post(self, route):
        return self.http.post(f"/api/{route}").raise_for_status()

    def _connect(self):
        self._client = BlockingKernelClient(connection_file=str(self._connection_file))
        self._client.load_connection_file()
        # With a heartbeat, a kernel that is slow to start would be taken for dead.
        self._client.start_channels(hb=False)
        self._client.wait_for_ready(120)
        self.run("%load_ext jupyter_junglegrid")
