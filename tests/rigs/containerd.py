"""The Kubernetes rig's container runtime: its settings, and the images that it starts with."""

import io
import shutil
import subprocess
import tarfile

from tests.rigs import cache
from tests.rigs.docker import LOCAL_IMAGE, DockerEngine
from tests.rigs.sandbox import Sandbox

PAUSE_IMAGE = "localhost/pause:1"
IMAGE_WITHOUT_PYTHON = "localhost/busybox:1"
# These names stand for LOCAL_IMAGE, which is Debian with Python. No registry is within reach.
ROCM_IMAGES = ("rocm/pytorch:latest", "rocm/jax:latest")


def write_settings(folder):
    path = folder / "containerd.toml"
    path.write_text(
        f"""\
version = 2
root = "{folder}/containerd"
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{PAUSE_IMAGE}"
restrict_oom_score_adj = true
disable_apparmor = true
cni = {{bin_dir = "{cache.CNI_PLUGINS}", conf_dir = "{folder}/cni"}}
"""
    )
    return path


def copy_image_store(source, target):
    """Layers never change, so are linked. The databases do, so are copied."""
    subprocess.run(["cp", "--archive", "--link", source, target], check=True)
    for database in source.glob("*/*.db"):
        copy = target / database.relative_to(source)
        copy.unlink()
        shutil.copy(database, copy)


def build_image_store(target):
    sandbox = Sandbox("containerd")
    try:
        archive = sandbox.folder / "images.tar"
        _save_images(archive)
        script = 'containerd --config "$1" & ctr -n k8s.io images import "$2"; kill $!; wait'
        settings = write_settings(sandbox.folder)
        sandbox.start(["sh", "-ec", script, "sh", settings, archive], mounts=[])
        assert sandbox.process.wait() == 0, (sandbox.folder / "log").read_text()[-4000:]
        copy_image_store(sandbox.folder / "containerd", target)
    finally:
        sandbox.close()


def _save_images(archive):
    with DockerEngine() as engine:
        for image, program, name, change in (
            (PAUSE_IMAGE, "catatonit", "pause", 'ENTRYPOINT ["/pause", "-P"]'),
            (IMAGE_WITHOUT_PYTHON, "busybox", "bin/sh", "ENV PATH=/bin"),
        ):
            with open(shutil.which(program), "rb") as file, tarfile.open(archive, "w") as root:
                member, content = tarfile.TarInfo(name), file.read()
                member.size, member.mode = len(content), 0o755
                root.addfile(member, io.BytesIO(content))
            engine.docker("import", "--change", change, archive, image)
        for image in ROCM_IMAGES:
            engine.docker("tag", LOCAL_IMAGE, image)
        images = (PAUSE_IMAGE, IMAGE_WITHOUT_PYTHON, LOCAL_IMAGE, *ROCM_IMAGES)
        engine.docker("save", "--output", archive, *images)
