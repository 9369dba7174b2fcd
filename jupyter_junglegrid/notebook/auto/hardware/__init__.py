"""Reads cells for what depends on the hardware, so that each side can work that out for itself."""
