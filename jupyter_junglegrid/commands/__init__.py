"""One definition of each command, for the command line and the line magic alike."""
