"""Machines to borrow, on loopback: a stock Jupyter on an older Python, nginx and sshd."""

import getpass
import json
import os
import secrets
import shutil
import subprocess
from pathlib import Path

import httpx
import psutil
import pytest
from filelock import FileLock

from tests.harness.ports import free_port, is_listening
from tests.harness.pythons import install_packages, make_bare_python
from tests.stand_ins.gpu import install_program
from tests.waiting import wait_until

_STOCK = Path(__file__).parents[3] / ".tools" / "stock-jupyter"

_NGINX = """\
daemon off; master_process off; pid {root}/nginx.pid; error_log {root}/error.log;
events {{}}
http {{
  access_log {root}/access.log;
  client_body_temp_path {root}/body; proxy_temp_path {root}/proxy; fastcgi_temp_path {root}/f;
  uwsgi_temp_path {root}/u; scgi_temp_path {root}/s;
  client_max_body_size 1m; proxy_buffering on; proxy_read_timeout 30s; proxy_http_version 1.1;
  map $http_upgrade $connection_upgrade {{ default upgrade; "" close; }}
  server {{ listen 127.0.0.1:{port} {listen}; {rules} }}
}}
"""
WEBSOCKETS = (
    "proxy_set_header Upgrade $http_upgrade; proxy_set_header Connection $connection_upgrade;"
)


def find_program(name):
    path = f"{os.environ['PATH']}:/usr/sbin"
    return shutil.which(name, path=path) or pytest.skip(f"{name} is not installed")


def stock_python():
    """Return a Python 3.9 with Jupyter's server and kernel, and nothing of ours. Made once."""
    _STOCK.parent.mkdir(exist_ok=True)
    python = _STOCK / "bin" / "python"
    with FileLock(f"{_STOCK}.lock"):
        if not (_STOCK / "done").exists():
            shutil.rmtree(_STOCK, ignore_errors=True)
            make_bare_python("oldest", _STOCK)
            # With rfc3987 the server starts seconds sooner.
            install_packages(python, "pip", "setuptools", "jupyter_server", "ipykernel", "rfc3987")
            (_STOCK / "done").touch()
    return python


def kill_all_in(folder):
    """Kill what runs from a test's own folder, parents first."""
    for process in psutil.process_iter():
        try:
            if Path(process.cwd()).is_relative_to(folder) and process.pid != os.getpid():
                process.kill()
        except psutil.Error:
            continue


class HostedJupyter:
    """Its home is ``root``, and programs in ``root/bin`` are on its path."""

    def __init__(self, root, *options, prefix="/user/a%40b/", token=None, port=None):
        self.root, self.prefix, self.port = root, prefix, port or free_port()
        self.token = secrets.token_hex(16) if token is None else token
        self.url = f"http://127.0.0.1:{self.port}{prefix}"
        self.runners = root / ".junglegrid-runner"
        root.mkdir(exist_ok=True)
        python = stock_python()
        # pip's settings pass, so that jobs there find the same package index.
        self.env = {k: v for k, v in os.environ.items() if k.startswith(("PIP_", "SSL_"))}
        self.env |= {"HOME": str(root), "PATH": f"{root}/bin:{python.parent}:{os.defpath}"}
        self.env["JUNGLEGRID_GPU_LOCKS"] = str(root / "gpu-locks")
        argv = [python, "-m", "jupyter_server", "--allow-root", "--ip=127.0.0.1", *options]
        argv += [f"--port={self.port}", "--port-retries=0", f"--ServerApp.base_url={prefix}"]
        self.log = root / "jupyter.log"
        with self.log.open("a") as log:
            self._process = subprocess.Popen(
                argv if self.token else [*argv, "--IdentityProvider.token="],
                env=self.env | {"JUPYTER_TOKEN": self.token},
                cwd=root,
                stdout=log,
                stderr=log,
            )
        wait_until(lambda: is_listening(self.port))

    def page(self, port=None):
        """Return the address as a browser shows it, by way of another port if one is given."""
        return (
            f"http://127.0.0.1:{port or self.port}{self.prefix}lab/tree/x.ipynb?token={self.token}"
        )

    def api(self, method, route, **options):
        headers = {"Authorization": f"token {self.token}"}
        url = f"{self.url}api/{route}"
        answer = httpx.request(method, url, headers=headers, trust_env=False, timeout=60, **options)
        return json.loads(answer.raise_for_status().content or b"null")

    def kernel_ids(self):
        return [kernel["id"] for kernel in self.api("GET", "kernels")]

    def processes(self):
        return psutil.Process(self._process.pid).children()

    def stop_server(self):
        """End the server and its kernels, but not what they have left running."""
        self._process.terminate()
        self._process.wait()

    def close(self):
        self._process.kill()
        self._process.wait()
        kill_all_in(self.root)

    def wipe(self):
        self.close()
        shutil.rmtree(self.root)


class Nginx:
    """It buffers, caps a body at 1 MB, and cuts a request that is idle for 30 s."""

    def __init__(self, root, rules, *, listen="", port=None):
        self.root, self.port = root, port or free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        root.mkdir(exist_ok=True)
        config = root / "nginx.conf"
        config.write_text(_NGINX.format(root=root, port=self.port, rules=rules, listen=listen))
        argv = [find_program("nginx"), "-c", config, "-e", root / "error.log"]
        self._process = subprocess.Popen(argv)
        wait_until(lambda: is_listening(self.port))

    @property
    def log(self):
        return (self.root / "access.log").read_text()

    def close(self):
        self._process.kill()
        self._process.wait()


def pass_to(jupyter, extras=WEBSOCKETS):
    path = jupyter.prefix.replace("%40", "@")
    return f"location {path} {{ proxy_pass http://127.0.0.1:{jupyter.port}; {extras} }}"


class Sshd:
    """Admits the holder of ``key``, to a home of its own."""

    def __init__(self, root, *settings):
        self.root, self.port, self.user = root, free_port(), getpass.getuser()
        self.home, self.key = root / "home", root / "key"
        self.runners = self.home / ".junglegrid-runner"
        self.home.mkdir(parents=True)
        for name in ("key", "host"):
            keygen = [
                find_program("ssh-keygen"),
                "-q",
                "-t",
                "ed25519",
                "-N",
                "",
                "-f",
                root / name,
            ]
            subprocess.run(keygen, check=True)
        self.host_key = (root / "host.pub").read_text()
        if os.geteuid() == 0:
            Path("/run/sshd").mkdir(exist_ok=True)
        settings = (
            *settings,
            f"ListenAddress 127.0.0.1:{self.port}",
            f"HostKey {root}/host",
            f"AuthorizedKeysFile {root}/key.pub",
            f"SetEnv HOME={self.home} PIP_NO_INDEX=1 JUNGLEGRID_GPU_LOCKS={root}/gpu-locks",
            "PasswordAuthentication no",
            "KbdInteractiveAuthentication no",
            "StrictModes no",
            "PidFile none",
        )
        (root / "sshd_config").write_text("\n".join(settings))
        argv = [find_program("sshd"), "-D", "-f", root / "sshd_config", "-E", root / "sshd.txt"]
        self._process = subprocess.Popen(argv)
        wait_until(lambda: is_listening(self.port))

    @property
    def log(self):
        return (self.root / "sshd.txt").read_text()

    def configure_client(self, folder, hosts="", *, port=None, is_known=True):
        """Put an ``ssh`` in the folder that knows this host as `box`; return the path with it.

        OpenSSH finds ~/.ssh by the password file, so only an option keeps it from a developer's.
        """
        program = install_program(folder, "ssh", f'exec {find_program("ssh")} -F "$0.config" "$@"')
        (folder / "known_hosts").write_text(f"box {self.host_key}" * is_known)
        program.with_suffix(".config").write_text(
            f"{hosts or f'IdentityFile {self.key}'}\n"
            f"Host *\nHostName 127.0.0.1\nPort {port or self.port}\nHostKeyAlias box\n"
            f"IdentityFile {folder}/none\n"
            f"UserKnownHostsFile {folder}/known_hosts\nGlobalKnownHostsFile none\n"
        )
        return f"{folder}:{os.defpath}"

    def close(self):
        sessions = psutil.Process(self._process.pid).children()
        for process in (*sessions, self._process):
            try:
                process.kill()
            except psutil.NoSuchProcess:
                continue
        self._process.wait()
        kill_all_in(self.root)
