"""The orchestrator's process, and its HTTP API."""
