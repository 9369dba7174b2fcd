"""Ways to a machine beside its jobs: ports, a shell, files, widgets. None rents or wakes one."""
