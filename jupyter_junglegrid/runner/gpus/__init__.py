"""Readings of AMD GPUs. What a source does not report is ``None``, never zero."""
