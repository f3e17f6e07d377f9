"""Choosing a scan, and scoring one."""
