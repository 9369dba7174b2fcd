"""The process that runs cells. It may use IPython, and works without it."""
