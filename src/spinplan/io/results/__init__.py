"""spinplan's own files. docs/files.md describes their formats."""
