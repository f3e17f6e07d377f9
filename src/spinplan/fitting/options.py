"""What a caller can say about a fit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from numpy.typing import ArrayLike

from spinplan.core.roles import Targets
from spinplan.fitting.estimators import Estimator
from spinplan.fitting.input_function.first_step import InputRegion
from spinplan.noise import Level

#: An array, or the file that holds it. `workflows` reads the files, so `fitting` itself sees only arrays.
ArrayOrFile = ArrayLike | Path


@dataclass(frozen=True, kw_only=True)
class FitOptions:
    """What to estimate, in which voxels, and how.

    Attributes:
        mask: The voxels to fit, as an array or an image file. So does a masked array given as the data.
        exclude: What to leave out of the likelihood: measurement numbers, counted from 1, or a boolean array of
            the data's shape that marks single samples.
        known: A value, a map or an image file for each parameter that is not to be estimated; under "input", the
            input function.
        bounds: (low, high) for any parameter, in place of the model's limits.
        target: The quantities that must be identifiable. Naming one that is known or shared by default frees it.
        estimator: "nls", "two-step", "ann", or a trained `Network` or its file. The default is "two-step" where
            the input function is unknown, else "nls".
        noise: The noise model or its name. By default it follows the data.
        sigma: The standard deviation of one real channel: one value, or one for each channel.
        snr: The mean |S0| over sigma.
        coils: The data is the root sum of squares of so many coils. By default the background shows the number.
        noise_roi: Voxels without signal, to take sigma from.
        noise_from: Measure sigma from one source alone: the tissue's "residuals", the tissue with no model ("mppca",
            or "neighbours"), or the "background".
        noise_map: The sigma of each voxel. That which `recon` wrote beside the images is found by itself.
        input: "parametric" fits the model's form of the input function in the first step, not one value a frame.
        input_roi: The voxels of the first step. By default, the well-perfused ones.
        joint: Other experiments whose shared parameters are this one's, as `maps.input.region` or folders of maps.
        threshold: For any map, the value below which a voxel is left out, as by a perfusion mask.
        pool: Fit each voxel to the mean of those of its neighbours that have a similar curve.
        seed: Seeds the training of a network.
    """

    mask: ArrayOrFile | None = None
    exclude: ArrayLike | None = None
    known: Mapping[str, ArrayOrFile] | None = None
    bounds: Mapping[str, tuple[float, float]] | None = None
    target: Targets = None
    estimator: str | Path | Estimator | None = None
    noise: Level | str | None = None
    sigma: float | Sequence[float] | str | Path | None = None
    snr: float | None = None
    coils: float | None = None
    noise_roi: ArrayOrFile | None = None
    noise_from: str | None = None
    noise_map: ArrayOrFile | None = None
    input: str | None = None
    input_roi: ArrayOrFile | None = None
    joint: Sequence[InputRegion | str | Path] = ()
    threshold: Mapping[str, float] | None = None
    pool: bool = False
    seed: int = 0
