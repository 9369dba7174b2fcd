"""What crosses a link, and how. The orchestrator uses these modules too."""
