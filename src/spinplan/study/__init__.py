"""Whole studies: a BIDS dataset in, a BIDS derivative out. docs/studies.md gives the conventions."""
