"""Optimisers. They take plain callables and know nothing of MRI."""
