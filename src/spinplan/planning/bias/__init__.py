"""The error from a fit that does not describe the tissue, and the whole error of that and noise together."""
