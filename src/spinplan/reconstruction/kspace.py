"""Cartesian multi-coil k-space, and the Fourier convention that relates it to images."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import scipy.fft

from spinplan.base.errors import InputError


@dataclass(frozen=True)
class KSpace:
    """Samples on a grid whose centre is at index n // 2 of each axis, with zeros where nothing was sampled.

    Attributes:
        data: Complex, (x, y, z, coils, K) for K measurements. The readout runs along x.
        noise: Samples without signal, (samples, coils), at the noise level of one readout of `data`.
        calibration: K-space for the coil maps, (x, y, z, coils, sets), with the field of view of `data`; the grid may
            be smaller. Without it, the fully sampled centre of `data` is used.
        averages: How many readouts were averaged into each line, (y, z, K). By default 1 where `data` is not all zero.
        multislice: Whether z counts separately excited slices, and not a second phase direction.
        matrix: The voxels to keep, (x, y, z), about the centre: the rest is oversampling. By default all.
        affine: From the kept voxels' indices to RAS millimetres.
        times: Seconds for each measurement, by BIDS name, such as "EchoTime".
        notes: What the reader assumed.
    """

    data: np.ndarray
    noise: np.ndarray | None = None
    calibration: np.ndarray | None = None
    averages: np.ndarray | None = None
    multislice: bool = False
    matrix: tuple[int, ...] | None = None
    affine: np.ndarray | None = None
    times: Mapping[str, list[float]] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        _check_samples(self.data, "K-space", "x, y, z, coils, measurements")
        *grid, coils, count = self.data.shape
        if self.noise is not None:
            _check_samples(self.noise, "Noise", "samples, coils")
            if self.noise.shape[1] != coils:
                raise InputError(f"The noise has {self.noise.shape[1]} coils, but the k-space has {coils}.")
        if self.calibration is not None:
            _check_samples(self.calibration, "Calibration", "x, y, z, coils, sets")
            shape = self.calibration.shape
            larger = np.greater(shape[:3], grid).any()
            other_slices = self.multislice and shape[2] != grid[2]
            if shape[3] != coils or larger or other_slices:
                raise InputError(
                    f"Calibration of shape {shape[:4]} does not match k-space of shape {(*grid, coils)}: "
                    "it needs the same coils and slices, and a grid that is no larger."
                )
        if self.averages is not None and self.averages.shape != (*grid[1:], count):
            raise InputError(f"Averages must have shape {(*grid[1:], count)}, not {self.averages.shape}.")
        if len(self.kept) != 3 or min(self.kept) < 1 or np.greater(self.kept, grid).any():
            raise InputError(f"An image of {self.kept} voxels cannot be cut from a grid of {tuple(grid)}.")

    @property
    def kept(self) -> tuple[int, ...]:
        """The shape of one reconstructed image."""
        return self.matrix or self.data.shape[:3]


def sampled_lines(data: np.ndarray) -> np.ndarray:
    """Which lines of (x, y, z, coils, K) k-space hold samples: (y, z, K)."""
    return np.asarray(data.any(axis=(0, 3)))


def centre(length: int, kept: int) -> slice:
    """The `kept` entries about the centre of an axis."""
    start = length // 2 - kept // 2
    return slice(start, start + kept)


def padded(array: np.ndarray, length: int) -> np.ndarray:
    """`array` in the centre of zeros, with `length` entries along its first axis."""
    result = np.zeros((length, *array.shape[1:]), array.dtype)
    result[centre(length, len(array))] = array
    return result


def to_kspace(image: np.ndarray, axes: Sequence[int]) -> np.ndarray:
    """The centred, unitary Fourier transform along `axes`: the inverse of `to_image`."""
    return to_image(image.conj(), axes).conj()


def to_image(samples: np.ndarray, axes: Sequence[int]) -> np.ndarray:
    """The centred, unitary inverse Fourier transform along `axes`, which leaves the noise level as it is."""
    shifted = scipy.fft.ifftshift(samples, axes)
    image = scipy.fft.ifftn(shifted, axes=axes, norm="ortho", overwrite_x=True, workers=-1)
    return scipy.fft.fftshift(image, axes)


def _check_samples(array: np.ndarray, what: str, axes: str) -> None:
    if array.ndim != len(axes.split(",")) or not array.size:
        raise InputError(f"{what} needs the axes {axes}; it has shape {array.shape}.")
    if not np.iscomplexobj(array):
        raise InputError(f"{what} must be complex, but its values are real. Is it a magnitude image?")
    if not np.isfinite(array).all():
        raise InputError(f"{what} holds NaN or infinite values. Mark what was not sampled with zeros.")
    if not array.any():
        raise InputError(f"{what} holds only zeros.")
