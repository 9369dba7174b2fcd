"""Finds or starts the orchestrator, and talks to it. Everything here is synchronous."""
