"""Scans that begin after the bolus has arrived, whose first levels have to be estimated."""

import numpy as np

from spinplan.declaration.refinement import FittedSample, Refinement

#: A first frame holds signal if its mean power lies so many standard errors above that of the noise.
_CLEARLY_ABOVE = 5
#: A level under this share of its channel's peak changes no rate by as much as that.
_NEGLIGIBLE = 0.01
#: Once pyruvate has this share of its peak, it has been there long enough to form products, seen or not.
_WELL_UNDER_WAY = 0.2


def _first_shares(sample: FittedSample) -> np.ndarray:
    """For each channel, the first frame's share of the peak; zero if it is only noise, and one if it is left out."""
    power = abs(sample.data).astype(float) ** 2
    is_kept = np.isfinite(power)
    mean = np.nansum(power, axis=0) / np.maximum(is_kept.sum(axis=0), 1)
    variance = np.zeros(len(mean)) if sample.sigma is None else sample.sigma**2
    floor = sample.draws * variance
    # Twice the power of noise allows for a sigma that is a little off, and for a phase correction that biased it.
    is_filled = mean[:, 0] > 2 * floor + _CLEARLY_ABOVE * variance * np.sqrt(2 * sample.draws / len(power))
    shares = np.sqrt(np.divide(mean[:, 0] - floor, mean.max(axis=1) - floor, where=is_filled, out=np.zeros(len(mean))))
    return np.where(is_kept[:, :, 0].any(axis=0), shares, 1)


def _has_products(sample: FittedSample) -> bool:
    pyruvate, *products = _first_shares(sample)
    return bool(pyruvate > _WELL_UNDER_WAY or max(products) > _NEGLIGIBLE)


def _has_pyruvate(sample: FittedSample) -> bool:
    return bool(_first_shares(sample)[0] > _NEGLIGIBLE)


# After the bolus, a voxel's pyruvate mostly decays, at a rate that flow sets more than conversion does. A model with a
# shared input would read that rate as kPL, unless each voxel has its own washout.
_AFTER_THE_BOLUS = ("P0", "L0", "B0", "Ala0", "washout")

LATE_START = (
    Refinement(reason="The scan starts after the bolus", frees=_AFTER_THE_BOLUS, shown=_has_products),
    Refinement(reason="The first frame already shows pyruvate", frees=("P0",), shown=_has_pyruvate),
)
