"""The groups of options that several verbs share. Each gives the keyword arguments that Python would be given."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from spinplan.cli import options, parsing
from spinplan.cli.options import Many, option
from spinplan.declaration.model import INPUT

Arguments = dict[str, Any]


@Parameter(name="*", group="Scan")
@dataclass(frozen=True, kw_only=True)
class ScanGroup:
    """What the scanner plays."""

    set: Annotated[Many, option("NAME=VALUES: a scanner setting, as numbers, a table, .npy or file.mat:variable.")] = ()
    unit: Annotated[Many, option("NAME=UNIT: the unit of those values, if not the model's (flip=rad, tsl=s).")] = ()
    channels: Annotated[str | None, option("The channels that are scanned, with commas between.")] = None
    user_model: options.UserModel = None

    def arguments(self) -> Arguments:
        return {
            "settings": parsing.settings(self.set, "--set"),
            "units": parsing.pairs(self.unit, "--unit"),
            "channels": parsing.words([self.channels]) if self.channels else None,
            "user_model": self.user_model,
        }


@Parameter(name="*", group="Data")
@dataclass(frozen=True, kw_only=True)
class SeriesGroup:
    """Which files hold what."""

    axis: Annotated[int | None, option("The axis of an array that holds the measurements, counted from 0.")] = None
    series: Annotated[Many, option("The series to use, by number, range or description.")] = ()
    tag: Annotated[
        Many, option(r"NAME=WHERE: where the files hold a setting, as in tsl=SeriesDescription:TSL(\d+).")
    ] = ()
    ignore: Annotated[Many, option("A header value that the model does not use and that may vary, such as tr.")] = ()
    components: Annotated[
        Many, option("NAME=WHICH: the series or files that are magnitude, phase, real or imaginary (phase=*_ph*).")
    ] = ()

    def arguments(self) -> Arguments:
        parsed = {"tag": parsing.pairs(self.tag, "--tag"), "components": parsing.pairs(self.components, "--components")}
        return vars(self) | parsed


@dataclass(frozen=True, kw_only=True)
class ReadGroup(SeriesGroup):
    """How to read the data."""

    slice_step: Annotated[
        Many, option("NAME=STEP: a setting grows by this from each slice to the next (ti=53.7).")
    ] = ()
    motion: Annotated[bool, option("Correct rigid motion between the measurements.")] = False
    cycled: Annotated[bool, option("Each two images in a row are a phase-cycled pair, to be combined.")] = False
    frequency: Annotated[str | None, option("The data is dynamic spectra, whose points have these Hz (a file).")] = None
    field: Annotated[float | None, option("The tesla of spectra that show fewer than three known peaks.")] = None

    def arguments(self) -> Arguments:
        return super().arguments() | {"slice_step": parsing.named_numbers(self.slice_step, "--slice-step")}


@dataclass(frozen=True, kw_only=True)
class NoiseGroup:
    """The noise model and its level."""

    noise: Annotated[str | None, option("complex, gaussian or rician.")] = None
    sigma: Annotated[str | None, option("The standard deviation of one real channel; X,X for one a channel.")] = None
    snr: Annotated[float | None, option("|S0| / sigma.")] = None
    coils: Annotated[float | None, option("Magnitudes are the root sum of squares of so many coils.")] = None


@Parameter(name="*", group="Fit")
@dataclass(frozen=True, kw_only=True)
class FitGroup(NoiseGroup):
    """What to estimate, in which voxels, and how."""

    mask: Annotated[str | None, option("An image of the voxels to use.")] = None
    exclude: Annotated[str | None, option("Measurements to leave out, counted from 1, such as 1 for the first.")] = None
    known: options.Known = ()
    bounds: options.Bounds = ()
    target: options.Target = ()
    as_named: Annotated[bool, option("Use exactly the model named, and none of its refinements.")] = False
    estimator: options.Estimator = None
    pool: Annotated[bool, option("Borrow strength from neighbours with similar curves.")] = False
    noise_roi: Annotated[str | None, option("An image of voxels without signal, to take sigma from.")] = None
    noise_from: Annotated[str | None, option("Measure sigma by residuals, mppca or background alone.")] = None
    noise_map: Annotated[str | None, option("An image of each voxel's sigma. That of recon is found by itself.")] = None
    input: options.InputRole = None
    input_roi: Annotated[str | None, option("An image of the voxels that give the input function.")] = None
    joint: Annotated[Many, option("The maps folder of another experiment, to share the first step with.")] = ()
    threshold: Annotated[Many, option("NAME=VALUE: leave out voxels where a map is below this (kTRANS=0.02).")] = ()
    seed: options.Seed = 0
    labels: Annotated[str | None, option("An image of numbered regions, for a table.")] = None
    names: Annotated[str | None, option("A table of label numbers and names.")] = None

    def arguments(self) -> Arguments:
        known = parsing.pairs(self.known, "--known")
        typed = {name: text for name, text in known.items() if name != INPUT and parsing.is_typed(text)}
        return vars(self) | {
            "exclude": parsing.numbers(self.exclude, "--exclude"),
            "known": known | {name: parsing.number(text, f"--known {name}") for name, text in typed.items()},
            "bounds": parsing.bounds(self.bounds),
            "target": parsing.targets(self.target),
            "threshold": parsing.named_numbers(self.threshold, "--threshold"),
        }


@Parameter(name="*", group="Assumptions")
@dataclass(frozen=True, kw_only=True)
class TissueGroup(NoiseGroup):
    """The tissue, the roles of its parameters and the noise. A plan supplies what is not given."""

    prior: Annotated[Many, option("NAME=LO:HI, =VALUE, =MAP, =log-uniform:LO:HI or =normal:MEAN:SD.")] = ()
    truth: Annotated[str | None, option("The model that the tissue follows. The priors are of its parameters.")] = None
    pilot: Annotated[Path | None, option("A folder of fitted maps, to take the tissue and the noise from.")] = None
    mask: Annotated[str | None, option("The region of those maps to use.")] = None
    target: options.Target = ()
    known: options.Known = ()
    input: options.InputRole = None

    def arguments(self) -> Arguments:
        return vars(self) | {
            "prior": _priors(parsing.pairs(self.prior, "--prior"), "--prior"),
            "known": _priors(parsing.pairs(self.known, "--known", bare=""), "--known"),
            "target": parsing.targets(self.target),
        }


def _priors(texts: dict[str, str], option: str) -> Arguments:
    """A name without a value gives None. An input function is a list or a table, which the workflow reads."""
    parsed = {name: parsing.prior(text, f"{option} {name}") for name, text in texts.items() if text and name != INPUT}
    return {name: parsed.get(name, text or None) for name, text in texts.items()}
