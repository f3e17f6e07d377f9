"""SENSE: from Cartesian multi-coil k-space to complex images and a map of their noise."""

from dataclasses import dataclass

import numpy as np

from spinplan.base.errors import InputError
from spinplan.base.progress import track
from spinplan.reconstruction.calibration import calibration_block
from spinplan.reconstruction.coils import coil_maps
from spinplan.reconstruction.kspace import KSpace, centre, sampled_lines, to_image
from spinplan.reconstruction.sampling import Sampling, analyse_sampling
from spinplan.reconstruction.unfolding import unfold
from spinplan.reconstruction.whitening import whitening

__all__ = ["KSpace", "Reconstruction", "reconstruct"]

#: A few lines missing at the rim of k-space raise the acceleration by up to this factor, and do not count.
_RIM_ALLOWANCE = 1.01
#: One noise map serves all measurements. A note says so if their noise differs by more than this factor.
_SAME_NOISE = 1.05
#: Filling k-space with zeros is noted if the samples span less than this share, where the blur starts to show.
_FULL_COVERAGE = 0.95


@dataclass(frozen=True)
class Reconstruction:
    """Images and their noise.

    Attributes:
        images: complex64, (x, y, z, K), on the scale of the root sum of squares of the coil images.
        sigma: The deviation of one real channel, g-factor included, (x, y, z); None if the noise is unknown.
            Undersampled data is solved only where the calibration shows an object. Elsewhere `images` is 0 and
            `sigma` is NaN.
        acceleration: The highest undersampling factor of any measurement.
        notes: What was assumed or approximated.
    """

    images: np.ndarray
    sigma: np.ndarray | None
    acceleration: float
    notes: tuple[str, ...]


@dataclass(frozen=True)
class _Part:
    """The measurements of a slice, or of the volume, that share a sampling pattern."""

    slab: slice
    measurements: np.ndarray
    sampling: Sampling


def reconstruct(kspace: KSpace) -> Reconstruction:
    """Minimise ‖y − F B x‖ for each measurement (Pruessmann and others, Magn Reson Med 42:952, 1999).

    B holds one set of coil maps and one phase reference for all measurements, and nothing is regularised, so each
    image is the same linear function of the magnetisation and the decay between them is kept.
    """
    data = kspace.data
    _, ny, nz, coils, _ = data.shape
    averages = sampled_lines(data).astype(int) if kspace.averages is None else kspace.averages
    parts = _parts(averages, kspace.multislice)
    # An asymmetric echo leaves part of each readout empty, and so without noise.
    readout = float(data.any(axis=(1, 2, 3, 4)).mean())
    whitener, notes = whitening(kspace, averages, readout)
    mix = np.eye(coils, dtype=np.complex64) if whitener is None else whitener
    channels = mix.shape[1]
    acceleration = float(max(part.sampling.acceleration for part in parts))
    if acceleration > _RIM_ALLOWANCE * channels:
        raise InputError(f"{acceleration:.1f}-fold undersampling needs as many coils, but there are {channels}.")

    noise = 0.0 if whitener is None else 1.0
    maps = _maps(kspace, mix, noise=noise, crop=acceleration > _RIM_ALLOWANCE)
    images = _folded(kspace, maps, mix, parts)
    variance = np.zeros(images.shape, np.float32)
    for part in parts:
        where = np.s_[:, :, part.slab, part.measurements]
        images[where], if_complete, exact = unfold(maps[:, :, part.slab], part.sampling.weights, images[where])
        variance[where] = if_complete[..., None] * (part.sampling.coverage * readout)
        notes += _sampling_notes(part.sampling, readout, exact)

    inside = maps.any(axis=-1)
    notes += _uneven_noise_notes(variance[inside])
    # The maps and the images already lack the oversampling of the readout.
    kept = np.s_[:, centre(ny, kspace.kept[1]), centre(nz, kspace.kept[2])]
    sigma = None
    if whitener is not None:
        sigma = np.where(inside, np.sqrt(variance.mean(axis=-1)), np.nan)[kept]
    distinct_notes = tuple(dict.fromkeys([*kspace.notes, *notes]))
    return Reconstruction(images[kept], sigma, acceleration, distinct_notes)


def _parts(averages: np.ndarray, multislice: bool) -> list[_Part]:
    slabs = [slice(z, z + 1) for z in range(averages.shape[1])] if multislice else [slice(None)]
    parts = []
    for slab in slabs:
        patterns, which = np.unique(averages[:, slab], axis=-1, return_inverse=True)
        for index, pattern in enumerate(np.moveaxis(patterns, -1, 0)):
            measurements = np.flatnonzero(which == index)
            if not pattern.any():
                place = f" in slice {slab.start + 1}" if multislice else ""
                raise InputError(f"Measurement {measurements[0] + 1} has no samples{place}. Is the scan complete?")
            parts.append(_Part(slab, measurements, analyse_sampling(pattern)))
    return parts


def _maps(kspace: KSpace, mix: np.ndarray, *, noise: float, crop: bool) -> np.ndarray:
    """Whitened maps (x, y, z, channels), scaled so that the maps of the real coils have unit norm.

    With `crop` they are zero outside the object, which leaves fewer voxels to unfold and so less noise in the rest.
    """
    source = kspace.data if kspace.calibration is None else kspace.calibration
    block = calibration_block(source, kspace.multislice)
    block = np.moveaxis(np.tensordot(block, mix, (3, 0)), 4, 3)  # the coils become whitened channels
    maps, support = coil_maps(block, kspace.data.shape[:3], kspace.kept[0], multislice=kspace.multislice, noise=noise)
    if crop and not support.any():
        raise InputError("The calibration data shows no object above the noise. Check that the noise is at its scale.")
    unmix = np.linalg.pinv(mix)
    for plane, inside in zip(maps, support, strict=True):
        norm = np.linalg.norm(plane @ unmix, axis=-1)
        solved = norm > 0
        if crop:
            solved &= inside
        plane *= np.divide(1, norm, out=np.zeros_like(norm), where=solved)[..., None]
    return maps


def _folded(kspace: KSpace, maps: np.ndarray, mix: np.ndarray, parts: list[_Part]) -> np.ndarray:
    """The adjoint of the encoding applied to the data, one coil at a time so that no copy of k-space is made."""
    nx, ny, nz, coils, count = kspace.data.shape
    weights = np.zeros((count, ny, nz), np.float32)
    for part in parts:
        weights[part.measurements, :, part.slab] = part.sampling.weights
    folded = np.zeros((count, *maps.shape[:3]), np.complex64)
    axes = [0, 1] if kspace.multislice else [0, 1, 2]
    for coil in track(range(coils), "Combining coils", coils):
        # What this coil's image adds to each voxel, through all the whitened channels that it enters.
        share = maps.reshape(-1, maps.shape[-1]) @ mix[coil].conj()
        share = share.conj().reshape(maps.shape[:3])
        for index in range(count):
            samples = kspace.data[..., coil, index].astype(np.complex64, order="C") * weights[index]
            folded[index] += share * to_image(samples, axes)[centre(nx, len(maps))]
    return np.ascontiguousarray(np.moveaxis(folded, 0, -1))


def _uneven_noise_notes(variance: np.ndarray) -> list[str]:
    """A note if the measurements differ in their `variance` (voxels, K)."""
    levels = np.sqrt(variance.mean(axis=0))
    if levels.max() > _SAME_NOISE * levels.min():
        return [
            f"The measurements are sampled differently, so their noise differs {levels.max() / levels.min():.2f}-fold. "
            "The noise map is the root mean square over them."
        ]
    return []


def _sampling_notes(sampling: Sampling, readout: float, exact: bool) -> list[str]:
    notes = []
    covered = sampling.coverage * readout
    if covered < _FULL_COVERAGE:
        notes.append(
            f"The samples span {covered:.0%} of k-space. The rest is filled with zeros, which blurs the images."
        )
    if sampling.unused:
        notes.append(f"{sampling.unused} lines off the regular pattern served only for the coil maps.")
    if not exact:
        notes.append("The sampling is irregular, so the noise map is a smoothed Monte Carlo estimate.")
    return notes
