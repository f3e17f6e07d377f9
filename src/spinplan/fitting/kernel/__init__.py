"""The compiled fit of many voxels: starts, steps, standard errors and status."""
