"""The magics, and how a job appears in a cell."""
