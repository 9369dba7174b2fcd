"""Ways into the machine beside its jobs. Each is a stream that the orchestrator opens."""
