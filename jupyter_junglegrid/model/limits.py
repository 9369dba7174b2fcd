"""Limits that clients check too, and so must be quick to import."""

MAX_TRIALS = 1000
# A larger variable goes only if -i names it.
MAX_AUTOMATIC_BYTES = 512 << 20
