"""DICOM, NIfTI and arrays, as a series of measurements. docs/scanner-files.md gives the rules."""
