"""Providers get and release machines, and know nothing of jobs."""
