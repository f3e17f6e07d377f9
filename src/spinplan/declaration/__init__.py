"""How a signal model is written down, and the checks on what was written."""
