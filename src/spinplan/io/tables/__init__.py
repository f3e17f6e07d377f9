"""Numbers and labels that users type or keep in tables."""
