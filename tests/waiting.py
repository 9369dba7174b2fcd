"""Waiting on a condition, which is the only way that these tests wait."""

import time


def wait_until(condition, timeout_s=60):
    """Return the condition's first true value."""
    began_at = time.monotonic()
    while not (value := condition()):
        waited_s = time.monotonic() - began_at
        assert waited_s < timeout_s, f"still false after {timeout_s} s: {condition}"
        # Less often as time passes, since asking takes the processor from what is waited for.
        time.sleep(min(0.02 + waited_s / 10, 0.25))
    return value
