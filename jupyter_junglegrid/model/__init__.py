"""Jobs, machines, settings and errors, as data. Nothing here does I/O."""
