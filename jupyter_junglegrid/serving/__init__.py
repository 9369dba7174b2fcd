"""What the orchestrator's server and the Jupyter extension both need of tornado."""
