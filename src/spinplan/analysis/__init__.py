"""Statistics of finished maps: regions, errors against a reference, repeatability and regression."""
