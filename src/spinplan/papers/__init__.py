"""The studies of the two papers, run on the same library that any other design or fit uses."""
