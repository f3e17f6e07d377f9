"""From Cartesian multi-coil k-space to complex images and their noise."""
