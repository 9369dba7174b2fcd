"""Builds the rigs' file systems, once: ``python -m tests.rigs.prepare``."""

import fcntl
import hashlib
import os
import platform
import shutil
import subprocess
import sys

from tests.rigs import cache
from tests.rigs.containerd import build_image_store
from tests.rigs.docker import LOCAL_IMAGE, DockerEngine, copy_images
from tests.rigs.sandbox import remove_abandoned

DROPLET_PACKAGES = (
    "systemd systemd-sysv dbus cloud-init openssh-server iproute2 procps ufw needrestart"
)
KUBERNETES_PACKAGES = ("kubernetes=1.34.3", "etcd")
APT_INSTALL = "apt-get install -qy --no-install-recommends"
NEEDLESS_UNITS = (
    "dpkg-db-backup.timer fstrim.timer e2scrub_all.timer e2scrub_reap.service "
    "systemd-pstore.service console-getty.service"
)
CLOUD_INIT_SETTINGS = """\
# Any other data source would probe a metadata address.
datasource_list: [NoCloud, None]
network: {config: disabled}
locale: false
# DigitalOcean's images log in as root.
disable_root: false
"""


def prepare():
    cache.RUNNING.mkdir(parents=True, exist_ok=True)
    with (cache.CACHE / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        remove_abandoned()
        _build_once(cache.PREPARED, _build)
        if shutil.which("micromamba"):
            _build_once(cache.KUBERNETES, _build_kubernetes)
            _build_once(cache.GARAGE, _build_garage)


def _build_once(folder, build):
    if not folder.exists():
        staging = cache.CACHE / "staging"
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir()
        build(staging)
        staging.rename(folder)


def _build(staging):
    root = staging / cache.BASE_ROOT.name
    repository = staging / cache.APT_REPOSITORY.name
    image = staging / "image.tar"
    _bootstrap(root)
    _run_in(root, f"{APT_INSTALL} python3 python3-venv; apt-get clean")
    _run("tar", "-C", root, "--exclude=./var/lib/apt/lists/*", "-cf", image, ".")
    _run_in(root, f"{APT_INSTALL} {DROPLET_PACKAGES}; apt-get clean")
    _build_apt_repository(root, repository)
    _seal(root)
    _build_docker_layer(root, repository, staging / cache.DOCKER_LAYER.name)
    _build_docker_data(image, staging / cache.DOCKER_DATA.name)
    image.unlink()


def _build_kubernetes(staging):
    _install_from_conda_forge(staging, *KUBERNETES_PACKAGES)
    build_image_store(staging / cache.CONTAINERD_DATA.name)


def _build_garage(staging):
    _install_from_conda_forge(staging, "garage>=2.2,<3")


def _install_from_conda_forge(staging, *packages):
    channel = ["--override-channels", "--channel", "conda-forge"]
    _run("micromamba", "create", "--yes", "--prefix", staging / "programs", *channel, *packages)


def _bootstrap(root):
    suite = platform.freedesktop_os_release()["VERSION_CODENAME"]
    _run("debootstrap", "--variant=minbase", suite, root, _debian_mirror(suite))
    (root / "etc/dpkg/dpkg.cfg.d/rig").write_text("force-unsafe-io\n")
    forbid_services = root / "usr/sbin/policy-rc.d"
    forbid_services.write_text("#!/bin/sh\nexit 101\n")
    forbid_services.chmod(0o755)
    _run_in(root, "apt-get update")


def _debian_mirror(suite):
    query = ["--format", "$(REPO_URI)", "Origin: Debian", f"Codename: {suite}"]
    mirrors = subprocess.check_output(["apt-get", "indextargets", *query], text=True).split()
    if not mirrors:
        sys.exit(f"apt knows no mirror of Debian {suite}: run `apt-get update` first")
    return mirrors[0]


def _build_apt_repository(root, repository):
    _run_in(root, f"{APT_INSTALL} --download-only docker.io")
    repository.mkdir()
    entries = []
    for download in sorted((root / "var/cache/apt/archives").glob("*.deb")):
        # apt would read the escape in a version such as 2%3a1.0 as part of a URL.
        package = download.rename(repository / download.name.replace("%", "_"))
        control = subprocess.check_output(["dpkg-deb", "--field", package], text=True)
        content = package.read_bytes()
        entries.append(
            f"{control}Filename: ./{package.name}\nSize: {len(content)}\n"
            f"SHA256: {hashlib.sha256(content).hexdigest()}\n"
        )
    (repository / "Packages").write_text("\n".join(entries))


def _seal(root):
    """Leave a disk that has never booted and knows of nothing outside it."""
    (root / "etc/cloud/cloud.cfg.d/99-rig.cfg").write_text(CLOUD_INIT_SETTINGS)
    # Debian only lists the services that use an upgraded library. Ubuntu restarts them.
    (root / "etc/needrestart/conf.d/00-ubuntu.conf").write_text("$nrconf{restart} = 'a';\n")
    _run_in(
        root,
        f"systemctl mask {NEEDLESS_UNITS}; groupadd --force --system render; apt-get clean; "
        "rm -r /etc/ssh/ssh_host_* /usr/sbin/policy-rc.d /var/lib/apt/lists/*; "
        "rm -f /var/lib/dbus/machine-id",
    )
    for name in ("etc/resolv.conf", "etc/machine-id", "etc/apt/sources.list"):
        (root / name).write_text("")


def _build_docker_layer(root, repository, layer):
    work, merged = layer.with_name("overlay-work"), layer.with_name("overlay-merged")
    for folder in (layer, work, merged):
        folder.mkdir()
    overlay = f"lowerdir={root},upperdir={layer},workdir={work}"
    _run_in(
        merged,
        "printf '#!/bin/sh\\nexit 101\\n' > /usr/sbin/policy-rc.d; chmod +x /usr/sbin/policy-rc.d; "
        f"{APT_INSTALL} /mnt/*.deb; rm /usr/sbin/policy-rc.d",
        mounts=[f"-t overlay -o {overlay} overlay {merged}", f"--bind {repository} {merged}/mnt"],
    )
    shutil.rmtree(work)
    merged.rmdir()


def _build_docker_data(image, data):
    """Import the image here, so that no engine has to when it starts."""
    path = "ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
    with DockerEngine(with_images=False) as engine:
        engine.docker("import", "-c", path, "-c", 'CMD ["bash"]', image, LOCAL_IMAGE)
        copy_images(engine.data_root, data)


def _run_in(root, script, mounts=()):
    """The mounts are made in a namespace of their own, so that a failure leaves none."""
    mounting = "".join(f"mount {mount}; " for mount in [*mounts, f"-t proc proc {root}/proc"])
    enter = f'{mounting}exec chroot {root} sh -ec "$1"'
    _run("unshare", "--mount", "--pid", "--fork", "sh", "-ec", enter, "sh", script)


def _run(*command):
    settings = {"DEBIAN_FRONTEND": "noninteractive", "LC_ALL": "C", "TMPDIR": "/tmp"}
    done = subprocess.run(
        command,
        env=os.environ | settings,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    if done.returncode:
        sys.exit(f"{done.stdout[-4000:]}\nfailed: {' '.join(map(str, command))}")


if __name__ == "__main__":
    if os.geteuid() != 0:
        sys.exit("building the rigs needs root")
    prepare()
    print(f"The rigs are ready in {cache.PREPARED}")
