"""What a caller can say about a design or an evaluation. An option that is None takes the plan's or the model's."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from numpy.typing import ArrayLike

from spinplan.core.priors import Distribution
from spinplan.core.roles import Targets
from spinplan.declaration.model import Model
from spinplan.fitting.options import ArrayOrFile
from spinplan.noise import Level
from spinplan.planning.ranges import Grid
from spinplan.planning.rests import ShotOptions

#: A number, a (low, high) pair, a distribution, an array of samples, or the file of a map or a table.
Prior = Distribution | ArrayOrFile | None


@dataclass(frozen=True, kw_only=True)
class ScanOptions:
    """What the scanner plays.

    Attributes:
        settings: For each setting, its values, or the table or array file that holds them.
        units: The unit of any setting or parameter whose values are not given in the model's own.
        channels: The channels that are scanned, where the model has optional ones.
    """

    settings: Mapping[str, ArrayOrFile] | None = None
    units: Mapping[str, str] | None = None
    channels: Sequence[str] | None = None


@dataclass(frozen=True, kw_only=True)
class TissueOptions:
    """The tissue, the roles of its parameters, and the noise.

    Attributes:
        prior: For each parameter, a value, a distribution, samples or the file of a map; under "input", a measured
            input function.
        truth: The model that the tissue follows, if not the one that is fitted. The priors are then of its parameters.
        target: The parameters or derived quantities of interest, or a weight for each.
        known: The parameters that the fit will not estimate, each with the value that it holds. The tissue has that
            value too, unless the prior gives it another. With a range or no value, it is as for `measured`.
        measured: The parameters whose true value the fit will be given, as by a B1 map. Any other that `fit` holds at
            a default stays there, whatever the prior says of the tissue.
        input: Whether the input function is "free", "parametric" or "known".
        noise: The noise model or its name, with or without a level.
        sigma: The standard deviation of one real channel: one value, or one for each channel.
        snr: The mean |S0| over sigma.
        coils: The data is the root sum of squares of so many coils. The number may be an effective, fractional one.
    """

    prior: Mapping[str, Prior] | None = None
    truth: str | Model | Path | None = None
    target: Targets = None
    known: Mapping[str, Prior] | Collection[str] | None = None
    measured: str | Collection[str] | None = None
    input: str | None = None
    noise: Level | str | None = None
    sigma: float | Sequence[float] | str | Path | None = None
    snr: float | None = None
    coils: float | None = None


@dataclass(frozen=True, kw_only=True)
class SearchOptions(ShotOptions):
    """What a design minimises, within which limits, and how.

    Attributes:
        count: The number of measurements, the included ones among them.
        criterion: modified-crlb (the default), mnae (the default where there is bias), rms, crlb, d-optimal,
            e-optimal, msf-mse or msf-mnae.
        over: mean (the default) or worst, over the prior.
        repeats: Whether a measurement may be made more than once. By default it may.
        spacing: The least distance between values of the varied setting, in the model's unit.
        reveal_misfit: Keep one more well-separated setting than the fit has unknowns, so that a misfit can show.
        budget: The longest scan time, in seconds. Without a count, that is chosen too.
        duration: A formula for the seconds that one measurement takes, as in "128 * (tsl + 1500) / 1000".
        smoothing: The weight of the penalty on steps between measurements.
        tie: Give all channels the same schedule.
        estimator: The fitter that a matched criterion runs: nls, ann or two-step.
        trials: The number of voxels that a matched criterion simulates.
        search: default, poss or ponss.
        starts: The number of starting schedules.
        seed: The same seed gives the same plan.
    """

    count: int | None = None
    criterion: str | None = None
    over: str | None = None
    repeats: bool | None = None
    spacing: float | None = None
    reveal_misfit: bool | None = None
    budget: float | None = None
    duration: str | None = None
    smoothing: float | None = None
    tie: bool | None = None
    estimator: str | None = None
    trials: int | None = None
    search: str | None = None
    starts: int | None = None
    seed: int | None = None


@dataclass(frozen=True, kw_only=True)
class DesignOptions(SearchOptions, TissueOptions, ScanOptions):
    """Everything that decides a design.

    Attributes:
        vary: For each setting to choose, a `Grid`, a list of allowed values or its file. A setting that has no
            value and no default is chosen from the model's own range.
        include: Measurements that the schedule must have, as values of the varied settings.
        start: The first starting schedule of a continuous design. The others are random.
        bounds: The limits of the fitter that a matched criterion runs.
    """

    vary: Mapping[str, Grid | ArrayOrFile] | None = None
    include: Mapping[str, ArrayLike | Path] | None = None
    start: Mapping[str, ArrayLike | Path] | None = None
    bounds: Mapping[str, tuple[float, float]] | None = None
