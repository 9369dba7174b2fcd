"""Stored records and their rules, as data. Nothing here does I/O."""
