"""Optimisers that take plain callables."""
