"""Links move bytes between the orchestrator and a runner, and know nothing of their content."""
