"""Owns jobs and machines. It runs on one event loop and knows nothing of HTTP."""
