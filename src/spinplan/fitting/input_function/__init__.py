"""Everything that a fit does for a model with an input function."""
