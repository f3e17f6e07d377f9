"""From dynamic spectra to one curve for each line. `integration.integrate` is the way in."""
