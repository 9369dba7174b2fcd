"""Makes jobs of YAML files, which are pods or SkyPilot tasks, and runs them."""
