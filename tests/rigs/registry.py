"""A real image registry on loopback, holding one small image with a shell."""

import gzip
import hashlib
import io
import json
import random
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

import httpx
import psutil

from tests.rigs.sandbox import DIE_WITH_PARENT
from tests.waiting import wait_until

REPOSITORY, TAG = "rig/small", "1"
MEDIA = "application/vnd.docker"
# Enough for a pull to report progress more than once.
PADDING_BYTES = 4_000_000


class Registry:
    def __enter__(self):
        self._folder = Path(tempfile.mkdtemp(prefix="junglegrid-registry-"))
        settings = {
            "version": "0.1",
            "http": {"addr": "127.0.0.1:0"},
            "storage": {"filesystem": {"rootdirectory": str(self._folder)}},
        }
        (self._folder / "config.yml").write_text(json.dumps(settings))
        self._process = psutil.Popen(
            [*DIE_WITH_PARENT, "docker-registry", "serve", self._folder / "config.yml"],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        try:
            self.port = wait_until(self._process.net_connections)[0].laddr.port
            self.image = f"127.0.0.1:{self.port}/{REPOSITORY}:{TAG}"
            self._push()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        shutil.rmtree(self._folder)

    def _push(self):
        layer = _busybox_layer()
        config = {
            "architecture": subprocess.getoutput("dpkg --print-architecture"),
            "os": "linux",
            "config": {"Env": ["PATH=/bin"], "Cmd": ["sh"]},
            "rootfs": {"type": "layers", "diff_ids": [_digest(layer)]},
        }
        url = f"http://127.0.0.1:{self.port}/v2/{REPOSITORY}"
        with httpx.Client(base_url=url, trust_env=False, verify=False, timeout=60) as client:
            manifest = {
                "schemaVersion": 2,
                "mediaType": f"{MEDIA}.distribution.manifest.v2+json",
                "config": _upload(client, "container.image.v1+json", json.dumps(config).encode()),
                "layers": [_upload(client, "image.rootfs.diff.tar.gzip", gzip.compress(layer, 1))],
            }
            headers = {"content-type": manifest["mediaType"]}
            client.put(f"manifests/{TAG}", json=manifest, headers=headers).raise_for_status()


def _upload(client, media_type, blob):
    location = httpx.URL(client.post("blobs/uploads/").raise_for_status().headers["location"])
    client.put(location.copy_add_param("digest", _digest(blob)), content=blob).raise_for_status()
    return {"mediaType": f"{MEDIA}.{media_type}", "size": len(blob), "digest": _digest(blob)}


def _digest(blob):
    return f"sha256:{hashlib.sha256(blob).hexdigest()}"


def _busybox_layer():
    layer = io.BytesIO()
    with tarfile.open(fileobj=layer, mode="w") as archive:

        def add(name, content=b"", mode=0o644):
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(content), mode
            archive.addfile(entry, io.BytesIO(content))

        add("bin/busybox", Path(shutil.which("busybox")).read_bytes(), mode=0o755)
        add("padding", random.Random(0).randbytes(PADDING_BYTES))
        add("etc/passwd", b"root:x:0:0:root:/:/bin/sh\n")
        add("etc/group", b"root:x:0:\nvideo:x:44:\n")
        add("tmp/.keep")
        for applet in subprocess.check_output(["busybox", "--list"], text=True).split():
            if applet != "busybox":
                link = tarfile.TarInfo(f"bin/{applet}")
                link.type, link.linkname = tarfile.SYMTYPE, "busybox"
                archive.addfile(link)
    return layer.getvalue()
