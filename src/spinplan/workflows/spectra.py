"""From dynamic spectra to the curves that a model with channels fits."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from spinplan.base.errors import InputError
from spinplan.base.text import joined
from spinplan.declaration.model import Model
from spinplan.declaration.quantities import Values
from spinplan.io.arrays import read_array, split_source
from spinplan.io.scanner.series import Series
from spinplan.io.spectra import Spectra, array_spectra, is_nifti_mrs, read_nifti_mrs
from spinplan.io.tables.numbers import read_numbers, source_files
from spinplan.io.tables.settings import StatedValues
from spinplan.workflows.given_values import is_file

if TYPE_CHECKING:
    from spinplan.imaging.spectra.integration import Integrated

#: The key of a fit's `facts` that holds the spectrum and its windows.
SPECTRUM = "spectrum"
#: That spectrum reaches so many ppm beyond the windows, in at most so many points.
_MARGIN, _DRAWN_POINTS = 4.0, 400


@dataclass(frozen=True, kw_only=True)
class SpectraOptions:
    """Data that is dynamic spectra. NIfTI-MRS needs neither option.

    Attributes:
        frequency: The frequency of each point in Hz, as an array or a file. Its zero and its direction do not matter.
        field: The field strength in tesla. It is needed only where fewer than three known lines show a peak.
    """

    frequency: ArrayLike | Path | None = None
    field: float | None = None


class SpectralCurves(NamedTuple):
    """The curves as a series, with their channels and noise, the settings that the file states, and the spectrum."""

    series: Series
    channels: tuple[str, ...]
    sigma: tuple[float, ...] | None
    stated: dict[str, StatedValues]
    drawn: dict[str, object]


def holds_spectra(model: Model, paths: Sequence[str] | None, options: SpectraOptions) -> bool:
    """Whether the options or the file say that the data is spectra."""
    is_mrs = bool(model.resonances and paths and is_nifti_mrs(Path(paths[0])))
    if options.field is not None and options.frequency is None and not is_mrs:
        raise InputError("`field` is for spectra. Give their `frequency` too.")
    return is_mrs or options.frequency is not None


def wanted_channels(model: Model, settings: Values) -> tuple[str, ...]:
    """As many channels as the settings have values for; or all, since a spectrum holds them all."""
    lengths = [length for name in model.sampled_settings for length in np.shape(settings.get(name, 0))[:2]]
    return model.channels[: next((length for length in lengths if 1 < length <= len(model.channels)), None)]


def read_spectra(
    model: Model, data: object, options: SpectraOptions, channels: Sequence[str], count: int | None, axis: int | None
) -> SpectralCurves:
    """The curves of some `channels`. `data` is an array, or a list of one file."""
    from spinplan.imaging.spectra.integration import integrate  # SciPy's signal and stats are slow to load.

    lines = model.resonances
    if lines is None:
        raise InputError(f"{model.name} has no chemical shifts, so it cannot take spectra. Leave out `frequency`.")
    spectra, files = _loaded(model, data, options, count, axis)
    megahertz = spectra.megahertz
    if options.field is not None:
        if not 0 < options.field < np.inf:
            raise InputError(f"`field` must be a positive number of tesla; got {options.field}.")
        megahertz = options.field * lines.megahertz_per_tesla
    flat = spectra.data.reshape(-1, *spectra.data.shape[-2:])
    found = integrate(flat, lines.shifts, model.default_channels, channels, megahertz and megahertz / spectra.step)

    tesla = abs(found.scale * spectra.step) / lines.megahertz_per_tesla
    curves = found.curves.reshape(*(spectra.data.shape[:-2] or (1,)), *found.curves.shape[1:])
    description = {"format": "spectra", "shape": list(curves.shape[:-2]), "measurements": curves.shape[-1]}
    notes = _notes(found, channels, tesla, is_given=bool(megahertz))
    return SpectralCurves(
        Series(curves, spectra.affine, {}, notes, files, description),
        found.channels,
        None if found.sigma is None else tuple(found.sigma.tolist()),
        {name: StatedValues(np.array([value]), model.settings[name].unit) for name, value in spectra.header.items()},
        _drawn(found),
    )


def _loaded(
    model: Model, data: object, options: SpectraOptions, count: int | None, axis: int | None
) -> tuple[Spectra, tuple[Path, ...]]:
    assert model.resonances is not None
    files: list[Path] = []
    name = "The data"
    if isinstance(data, list) and all(map(is_file, data)):
        if len(data) != 1:
            raise InputError(f"Spectra hold every channel, so give one source; got {len(data)}.")
        name, files = data[0], [split_source(data[0])[0]]
        if is_nifti_mrs(files[0]):
            if options.frequency is not None:
                raise InputError(f"{name} states its own frequencies. Leave out `frequency`.")
            return read_nifti_mrs(files[0], model.resonances.nucleus, model.resonances.headers), tuple(files)
        data = read_array(name)
    frequency = options.frequency
    if is_file(frequency):
        files += source_files(frequency)
        frequency = read_numbers(str(frequency))
    return array_spectra(np.asarray(data), np.asarray(frequency, float), count, axis, name), tuple(files)


def _notes(found: Integrated, wanted: Sequence[str], tesla: float, is_given: bool) -> tuple[str, ...]:
    low, high = next(iter(found.windows.values()))
    seen = f"The spectra show {joined(found.found)}" + ("" if is_given else f", spaced as at {tesla:.1f} T")
    notes = [f"{seen}. The curves are the areas within {(high - low) / 2:.2f} ppm of each line, above the baseline."]
    if outside := [name for name in wanted if name not in found.channels]:
        notes.append(f"The spectra do not reach as far as {joined(outside)}.")
    return tuple(notes)


def _drawn(found: Integrated) -> dict[str, object]:
    """The spectrum about the windows, as a share of its tallest peak, and those windows."""
    ends = np.array(list(found.windows.values()))
    near = np.flatnonzero((found.ppm > ends.min() - _MARGIN) & (found.ppm < ends.max() + _MARGIN))
    near = near[:: len(near) // _DRAWN_POINTS + 1]
    return {
        "ppm": found.ppm[near].round(3).tolist(),
        "height": (found.spectrum[near] / abs(found.spectrum).max()).round(5).tolist(),
        "windows": {name: np.round(pair, 3).tolist() for name, pair in found.windows.items()},
    }
