"""Warns of the differences between the two sides that nothing can prevent, a file for each kind."""
