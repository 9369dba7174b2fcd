"""A real S3 server on loopback: conda-forge's Garage, with one bucket and one key."""

import contextlib
import socket
import subprocess

import boto3
from botocore.config import Config

from tests.rigs import cache
from tests.waiting import wait_until

BUCKET = "tests"
_KEY_ID, _SECRET = "GK" + "1" * 24, "2" * 64
_CONFIGURATION = """\
metadata_dir = "{folder}/metadata"
data_dir = "{folder}/data"
db_engine = "sqlite"
replication_factor = 1
compression_level = "none"
rpc_bind_addr = "127.0.0.1:{rpc_port}"
rpc_public_addr = "127.0.0.1:{rpc_port}"
rpc_secret = "{secret}"
[s3_api]
s3_region = "garage"
api_bind_addr = "127.0.0.1:{port}"
"""


class Garage:
    def __init__(self, folder):
        self._folder = folder
        self._argv = [cache.GARAGE_PROGRAM, "--config", folder / "garage.toml"]

    def __enter__(self):
        # Another test may take a port between our choosing it and the server's start.
        wait_until(self._start)
        try:
            node = self._run("node", "id", "--quiet").partition("@")[0]
            self._run("layout", "assign", "--zone", "here", "--capacity", "10G", node)
            self._run("layout", "apply", "--version", "1")
            self._run("key", "import", "--yes", _KEY_ID, _SECRET)
            self._run("bucket", "create", BUCKET)
            self._run("bucket", "allow", "--read", "--write", BUCKET, "--key", _KEY_ID)
        except BaseException:
            self.__exit__()
            raise
        url = f"http://127.0.0.1:{self.port}"
        self.settings = {
            "JUNGLEGRID_BUCKET": f"s3://{BUCKET}/work",
            "JUNGLEGRID_BUCKET_ENDPOINT": url,
            "JUNGLEGRID_BUCKET_REGION": "garage",
            "JUNGLEGRID_BUCKET_KEY_ID": _KEY_ID,
            "JUNGLEGRID_BUCKET_SECRET": _SECRET,
        }
        config = Config(request_checksum_calculation="when_required", defaults_mode="legacy")
        session = boto3.Session(_KEY_ID, _SECRET, region_name="garage")
        self.client = session.client("s3", endpoint_url=url, config=config)
        return self

    def __exit__(self, *_):
        self._server.kill()
        self._server.wait()

    def put(self, key, content):
        self.client.put_object(Bucket=BUCKET, Key=key, Body=content)

    def objects(self, prefix=""):
        """Map each key to when it was written."""
        listed = self.client.list_objects_v2(Bucket=BUCKET, Prefix=prefix).get("Contents", ())
        return {each["Key"]: each["LastModified"] for each in listed}

    def _start(self):
        with (
            socket.create_server(("127.0.0.1", 0)) as one,
            socket.create_server(("127.0.0.1", 0)) as other,
        ):
            self.port, rpc_port = one.getsockname()[1], other.getsockname()[1]
        facts = {"folder": self._folder, "port": self.port, "rpc_port": rpc_port}
        self._argv[-1].write_text(_CONFIGURATION.format(secret=_SECRET, **facts))
        self._server = subprocess.Popen([*self._argv, "server"], stderr=subprocess.DEVNULL)
        wait_until(lambda: self._server.poll() is not None or self._answers())
        return self._server.poll() is None

    def _answers(self):
        with contextlib.suppress(OSError, subprocess.CalledProcessError):
            socket.create_connection(("127.0.0.1", self.port)).close()
            return self._run("status")
        return False

    def _run(self, *words):
        argv = [*self._argv, *words]
        return subprocess.run(argv, capture_output=True, text=True, check=True).stdout.strip()
