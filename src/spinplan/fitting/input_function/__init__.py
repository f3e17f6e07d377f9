"""Everything that a fit does for a model with an input function. `choice.input_source` is the one way in."""
