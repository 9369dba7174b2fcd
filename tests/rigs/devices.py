"""Stand-ins for an AMD GPU's device nodes: each is /dev/null under another name."""

import os
import stat

VIDEO_GID = 44


def make_gpu_nodes(dev, render_gid):
    (dev / "dri").mkdir(parents=True)
    groups = {"kfd": render_gid, "dri/renderD128": render_gid, "dri/card0": VIDEO_GID}
    for name, gid in groups.items():
        os.mknod(dev / name, stat.S_IFCHR, os.stat(os.devnull).st_rdev)
        os.chown(dev / name, 0, gid)
        os.chmod(dev / name, 0o660)
