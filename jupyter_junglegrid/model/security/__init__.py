"""Who may ask us for what, and whom we may call."""
