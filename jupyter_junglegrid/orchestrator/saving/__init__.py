"""Brings home what exists only on a machine, and hands it to the next one or to a notebook."""
