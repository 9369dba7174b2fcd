"""Control groups for a sandbox, on hosts with cgroup v1, v2 or both."""

import errno
from pathlib import Path

ROOT = Path("/sys/fs/cgroup")


def create(name):
    """Make a group below this process's own in every hierarchy, and return the folders."""
    groups = []
    for mount_point, _, path in _hierarchies():
        group = mount_point / path.lstrip("/") / name
        group.mkdir()
        groups.append(group)
        if mount_point.name == "cpuset":
            # A new cpuset takes no process until it has processors and memory.
            for setting in ("cpuset.cpus", "cpuset.mems"):
                (group / setting).write_text((group.parent / setting).read_text())
    return groups


def mounts():
    """Return the arguments of ``mount`` that rebuild this host's layout in a new namespace."""
    found = [["--mkdir", *options, "cgroup", str(point)] for point, options, _ in _hierarchies()]
    return found if _is_v2_only() else [["-t", "tmpfs", "cgroup", str(ROOT)], *found]


def try_to_remove(group):
    """Return whether the group is gone, which it cannot be while it holds a process."""
    try:
        children = [child for child in group.iterdir() if child.is_dir()]
        for child in children:
            try_to_remove(child)
        group.rmdir()
    except OSError as error:
        if error.errno not in {errno.EBUSY, errno.ENOENT}:
            raise
    return not group.exists()


def _hierarchies():
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers:
            mount_point = ROOT / controllers.removeprefix("name=")
            options = ["-t", "cgroup", "-o", controllers.replace("name=", "none,name=")]
        else:
            mount_point = ROOT if _is_v2_only() else ROOT / "unified"
            options = ["-t", "cgroup2"]
        if mount_point.exists():
            yield mount_point, options, path


def _is_v2_only():
    return (ROOT / "cgroup.controllers").exists()
