"""Waiting on a condition, which is the only way that these tests wait."""

import time


def wait_until(condition, timeout_s=60):
    """Return the condition's first true value."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {timeout_s} s: {condition}"
        time.sleep(0.02)
    return value
