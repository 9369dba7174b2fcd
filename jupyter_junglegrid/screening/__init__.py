"""Would this run on an AMD GPU? Pure functions over the table in ``rules``; nothing does I/O."""

from .findings import Finding, Part, Severity, Verdict
from .images import is_rocm_image
from .screener import screen, screen_notebook, screen_shell_script
from .workload import Workload

__all__ = [
    "Finding",
    "Part",
    "Severity",
    "Verdict",
    "Workload",
    "is_rocm_image",
    "screen",
    "screen_notebook",
    "screen_shell_script",
]
