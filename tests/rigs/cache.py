"""Where the rigs keep what ``python -m tests.rigs.prepare`` builds."""

import os
import shutil
from pathlib import Path

# Raise this when the recipe changes, so that older builds are left unused.
RECIPE_VERSION = 2

CACHE = Path(os.environ.get("JUNGLEGRID_RIG_CACHE", "/var/cache/junglegrid-rigs")).absolute()
PREPARED = CACHE / f"recipe-{RECIPE_VERSION}"
# On the same file system as PREPARED, because image layers are hard-linked from there.
RUNNING = CACHE / "running"

BASE_ROOT = PREPARED / "base-root"
DOCKER_LAYER = PREPARED / "docker-layer"
APT_REPOSITORY = PREPARED / "apt-repository"
DOCKER_DATA = PREPARED / "docker-data"

KUBERNETES = CACHE / "kubernetes-1"
KUBERNETES_PROGRAMS = KUBERNETES / "programs" / "bin"
CONTAINERD_DATA = KUBERNETES / "containerd-data"
GARAGE = CACHE / "garage-1"
GARAGE_PROGRAM = GARAGE / "programs" / "bin" / "garage"
CNI_PLUGINS = Path("/usr/lib/cni")

PROGRAMS = ("busybox", "catatonit", "docker-registry", "dockerd", "ip", "systemd-nspawn")


def why_unavailable():
    """Return the reason that the rigs cannot run here, or None."""
    if os.geteuid() != 0:
        return "the rigs make namespaces and mounts, which needs root"
    if missing := [program for program in PROGRAMS if not shutil.which(program)]:
        return f"no {', '.join(missing)}: install the packages in tests/rigs/debian-packages.txt"
    if not PREPARED.exists():
        return "the rigs are not built: run `python -m tests.rigs.prepare`"
    return None


def why_no_cluster():
    """Return the reason that the Kubernetes rig cannot run here, or None."""
    if reason := why_unavailable():
        return reason
    if not CNI_PLUGINS.exists():
        return "no CNI plug-ins: install the packages in tests/rigs/debian-packages.txt"
    if not KUBERNETES.exists():
        return "no Kubernetes: with micromamba on the path, run `python -m tests.rigs.prepare`"
    return None
