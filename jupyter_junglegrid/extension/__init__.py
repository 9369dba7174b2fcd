"""The Jupyter server extension: the browser's door to the orchestrator."""
