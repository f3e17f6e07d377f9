"""From data to maps."""
