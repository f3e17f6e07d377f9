"""Batched small least-squares problems. Nothing here knows of MRI."""
