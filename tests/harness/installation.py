"""A private installation: its own home, Jupyter folders, and real processes."""

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path

import httpx
import psutil

from jupyter_junglegrid import Client
from jupyter_junglegrid.home import Home
from tests.waiting import wait_until

CLI = [sys.executable, "-m", "jupyter_junglegrid"]


class Installation:
    def __init__(self, root):
        self.root = root
        self.home = root / "home"
        self.bin = root / "bin"
        self.folder = root / "project"
        self.runner_home = root / "borrowed"
        self.folder.mkdir(parents=True)
        self.env = {
            **os.environ,
            "PATH": os.pathsep.join(map(str, (self.bin, Path(sys.executable).parent, os.defpath))),
            "JUNGLEGRID_HOME": str(self.home),
            "JUNGLEGRID_RUNNER_HOME": str(self.runner_home),
            "JUNGLEGRID_GPU_LOCKS": str(root / "gpu-locks"),
        }
        for variable in (
            "JUPYTER_CONFIG_DIR",
            "JUPYTER_DATA_DIR",
            "JUPYTER_RUNTIME_DIR",
            "IPYTHONDIR",
        ):
            self.env[variable] = str(root / variable.lower())
        self.home.mkdir(mode=0o700)
        # Stored, so that no client's request can lead from an image's name to its registry.
        self.store_settings(JUNGLEGRID_INSPECT_IMAGES="false")
        # Nor can any lead to a developer's own cluster.
        self.configure(KubernetesProvider_default_kubeconfig=str(root / "kubeconfig"))
        self._client = Client(home=self.home)
        self._http = httpx.Client(trust_env=False, timeout=60)

    def cli(self, *words, expect=0, env=None):
        result = subprocess.run(
            [*CLI, *map(str, words)],
            env=self.env | (env or {}),
            cwd=self.folder,
            capture_output=True,
            text=True,
            timeout=120,
            check=False,
        )
        assert result.returncode == expect, result.stdout + result.stderr
        return result

    def cli_json(self, *words, **options):
        return json.loads(self.cli(*words, "--json", **options).stdout)

    def spawn_cli(self, *words):
        pipe = subprocess.PIPE
        argv = [*CLI, *map(str, words)]
        return subprocess.Popen(
            argv, env=self.env, cwd=self.folder, stdout=pipe, stderr=pipe, text=True
        )

    @property
    def client(self):
        # The command starts the orchestrator, so that it gets this installation's environment.
        if not Home(self.home).is_served():
            self.cli("jobs")
        return self._client

    @property
    def address(self):
        self.client.machines()
        return Home(self.home).read_address()

    def http(self, method, path, *, token=None, headers=None, **options):
        address = self.address
        headers = {"Authorization": f"Bearer {token or address.token}", **(headers or {})}
        return self._http.request(method, f"{address.url}/v1/{path}", headers=headers, **options)

    def configure(self, **traits):
        """Write the orchestrator's configuration file; the keys are Class_trait."""
        lines = [f"c.{name.replace('_', '.', 1)} = {value!r}\n" for name, value in traits.items()]
        with (self.home / "junglegrid_config.py").open("a") as file:
            file.writelines(lines)

    def store_settings(self, **variables):
        """Add to the stored settings, before the orchestrator starts."""
        path = self.home / "settings.json"
        stored = json.loads(path.read_text()) if path.exists() else {}
        path.write_text(json.dumps(stored | variables))

    def kill_orchestrator(self):
        """Kill it outright, and wait until its parent has started another."""
        pid = self.address.pid
        psutil.Process(pid).kill()
        wait_until(lambda: Home(self.home).read_address().pid != pid)

    def kill_orchestrator_and_parent(self):
        process = psutil.Process(self.address.pid)
        process.parent().kill()
        process.kill()
        # A client that is watching a job starts another at once.
        home = Home(self.home)
        wait_until(lambda: not home.is_served() or home.read_address().pid != process.pid)

    def local_runner_pid(self):
        return int((self.home / "runner" / "pid").read_text())

    def join(self, name, *invite_options, python=sys.executable, env=None):
        """Join this computer as a borrowed machine, and return the folder of its runner."""
        invite = self.cli_json("runner", "invite", name, *invite_options)
        subprocess.run([python, "-c", invite["python"]], env=self.env | (env or {}), check=True)
        wait_until(lambda: self.machine(invite["id"])["state"] == "ready")
        return self.runner_home / invite["id"]

    def machine(self, name):
        return next(m for m in self.client.machines() if name in (m["name"], m["id"]))

    def gate(self, name="gate"):
        return Gate(self.root / name)

    def processes(self):
        """List what runs from this installation's folders, which only we can have started."""
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if Path(process.cwd()).is_relative_to(self.root) and process.pid != os.getpid():
                    found.append(process)
        return found

    def kill_processes(self):
        # Parents first, or they would start their children again.
        while processes := sorted(self.processes(), key=lambda process: process.pid):
            for process in processes:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()

    def close(self):
        self._http.close()
        self._client.transport.close()
        self.kill_processes()
        logs = [*self.root.glob("home/*.log"), *self.root.glob("*/*/runner.log")]
        for log in logs:
            assert "Traceback" not in log.read_text(), log.read_text()


class Gate:
    """Holds a job at a known point until the test lets it go on."""

    def __init__(self, path):
        self.path = path
        self.wait = (
            f"while not __import__('os').path.exists({str(path)!r}): __import__('time').sleep(0.01)"
        )

    def open(self):
        self.path.touch()


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
