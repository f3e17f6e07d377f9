"""Pulseq sequences: from a scan to a checked `.seq` file, and from that file's definitions back to the settings."""
