"""Private Python environments. A machine's own packages are visible in them, and never changed.

All of this runs under the job's Python, which may be a container's, and not in the daemon.
"""
