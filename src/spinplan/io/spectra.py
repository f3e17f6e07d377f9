"""Dynamic spectra, from an array or from NIfTI-MRS."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import nibabel
import numpy as np

from spinplan.base.errors import InputError, import_extra
from spinplan.io.arrays import shape_text
from spinplan.io.nifti import is_nifti, open_nifti
from spinplan.io.scanner.axes import measurement_axis
from spinplan.io.text import reading

#: Fewer points than this cannot hold several lines and the baseline between them.
_FEWEST_POINTS = 16
#: A frequency axis that was stored as text keeps its steps even to within this share.
_UNEVEN = 0.05
#: Points that scatter by this share of their size would at times be negative, unless they are magnitudes.
_NOISY = 0.1


class Spectra(NamedTuple):
    """Spectra and what their source says of them.

    Attributes:
        data: (..., frames, points), complex or phased.
        step: From each point to the next, in Hz.
        megahertz: The frequency of the spectrometer, which is the Hz in a ppm; None if it is not known.
        affine: From voxel indices to RAS millimetres; None for a bare array.
        header: The numbers that a file of one voxel holds under the wanted keys.
    """

    data: np.ndarray
    step: float
    megahertz: float | None
    affine: np.ndarray | None
    header: Mapping[str, float]


def is_nifti_mrs(path: Path) -> bool:
    """Whether a file's header says that it holds spectroscopy."""
    if not (is_nifti(path) and path.is_file()):
        return False
    with reading(path, "a NIfTI image"):
        return bool(nibabel.Nifti1Header.get_intent(nibabel.load(path).header)[2].startswith("mrs_"))  # type: ignore[arg-type]


def read_nifti_mrs(path: Path, nucleus: str, keys: Mapping[str, str]) -> Spectra:
    """The spectra of a file with one dynamic dimension. `keys` gives the header's key for each wanted name."""
    library = import_extra("nifti_mrs.nifti_mrs", "spectra")
    affine = open_nifti(path).affine  # This checks the size too.
    with reading(path, "NIfTI-MRS"):
        file = library.NIFTI_MRS(path)
        if file.nucleus[0] != nucleus:
            raise InputError(f"{path} does not hold spectra of {nucleus}.")
        long = {tag: length for tag, length in zip(file.dim_tags, file.shape[4:], strict=False) if length > 1}
        if list(long) != ["DIM_DYN"]:
            remedy = "Combine the coils first." if "DIM_COIL" in long else "Select or average any other first."
            raise InputError(f"{path} must have the frames as DIM_DYN, and no other dimension beside it. {remedy}")
        decays = file[:].reshape(*file.shape[:4], -1).swapaxes(-1, -2)
        fields = file.hdr_ext.to_dict()
        step, megahertz = 1 / (float(file.dwelltime) * decays.shape[-1]), float(file.spectrometer_frequency[0])
    # A grid takes many pulses for a frame, so its repetition time and flip angle are not the frame's.
    is_one_voxel = decays.shape[:3] == (1, 1, 1)
    header = {name: float(fields[key]) for name, key in keys.items() if is_one_voxel and fields.get(key)}
    _check_points(decays.shape[-1], path)
    return Spectra(np.fft.fftshift(np.fft.fft(decays), axes=-1), step, megahertz, affine, header)


def array_spectra(data: np.ndarray, frequency: np.ndarray, count: int | None, axis: int | None, name: str) -> Spectra:
    """Spectra from an array, in which one axis has the length of `frequency`, in Hz, and another holds the frames."""
    frequency = np.ravel(frequency)
    _check_points(len(frequency), "`frequency`")
    steps = np.diff(frequency)
    if not steps.mean() or not np.allclose(steps, steps.mean(), rtol=_UNEVEN, atol=0):
        raise InputError("`frequency` must rise or fall in even steps, with one value for each point of a spectrum.")
    is_frames = [axis is not None and index == axis % max(data.ndim, 1) for index in range(data.ndim)]
    matches = [index for index, length in enumerate(data.shape) if length == len(frequency) and not is_frames[index]]
    if data.ndim < 2 or len(matches) != 1:
        raise InputError(
            f"{name} has shape {shape_text(data.shape)}, but needs one axis for the {len(frequency)} points of "
            "`frequency` and another for the frames. If those are equally long, name that of the frames with `axis`."
        )
    others = [index for index in range(data.ndim) if index != matches[0]]
    if axis is None:
        axis = others[measurement_axis(tuple(data.shape[index] for index in others), count, None, True, name)]
    frames = measurement_axis(data.shape, count, axis, True, name)
    data = np.moveaxis(data, (frames, matches[0]), (-2, -1))
    if _is_magnitude(data):
        raise InputError(f"{name} holds magnitudes, in which lines do not add. Give complex or phased real spectra.")
    return Spectra(data, float(steps.mean()), None, None, {})


def _check_points(points: int, source: object) -> None:
    if points < _FEWEST_POINTS:
        raise InputError(f"{source} has {points} point(s), but a spectrum needs {_FEWEST_POINTS} or more.")


def _is_magnitude(data: np.ndarray) -> bool:
    """Whether noise, which changes a typical point by much of its size, never makes it negative."""
    if np.iscomplexobj(data) or (data < 0).any():
        return False
    return bool(np.nanmedian(abs(np.diff(data, 2))) > _NOISY * np.nanmedian(data))
