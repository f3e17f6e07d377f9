"""What every layer needs and none owns: errors, limits, units, text, progress, threads and calls to JAX."""
