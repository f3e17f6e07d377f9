"""Solvers, searches and special functions. Nothing here knows of MRI."""
