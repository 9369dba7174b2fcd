"""Reads work that was written for other tools: SkyPilot's tasks and Kubernetes' pods."""
