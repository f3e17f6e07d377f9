"""Coil sensitivity maps by ESPIRiT (Uecker and others, Magn Reson Med 71:990, 2014), one plane at a time."""

import numpy as np
import scipy.linalg
from numpy.lib.stride_tricks import sliding_window_view

from spinplan.reconstruction.calibration import WIDTH
from spinplan.reconstruction.kspace import centre, padded, to_image, to_kspace
from spinplan.reconstruction.planes import for_each_plane

_KERNEL = 5
# The maps are smooth, so they are solved at no more than this many points along an axis and interpolated.
_NODES = 40
_ITERATIONS = 24
# Singular values under this fraction of the largest count as null space, however low the noise is.
_WEAKEST = 0.003
# Overlapping windows repeat each sample, which takes noise a little past the Marchenko-Pastur edge.
_NOISE_MARGIN = 1.3
# The eigenvalue is 1 inside the object. A low cut costs a little noise; a high one would fold dim tissue in.
_SUPPORT = 0.9


def coil_maps(
    block: np.ndarray, grid: tuple[int, ...], width: int, *, multislice: bool, noise: float
) -> tuple[np.ndarray, np.ndarray]:
    """Maps of unit norm, (width, y, z, coils), and where the calibration shows an object, (width, y, z).

    `block` is whitened calibration k-space, (x, y, z, coils, sets), with `noise` in each real channel. `grid` is the
    shape of the encoded image, of which the central `width` readout positions are kept. The maps carry the smooth
    phase of the first set, so that it is the phase reference of every measurement.
    """
    profiles = to_image(padded(block, grid[0]), [0])[centre(grid[0], width)]
    # Planes are stacked along an axis that is known at full resolution, where the object may fill the field of view.
    along_z = multislice or (block.shape[2] == grid[2] and width > 1)
    if along_z:
        # ESPIRiT takes the maps to be periodic, so an object that spans the readout needs a gap between its ends.
        span = width * 4 // 3
        block = to_kspace(padded(profiles, span), [0])[centre(span, min(span, WIDTH * 4 // 3))]
        planes = np.moveaxis(block if multislice else to_image(block, [2]), 2, 0)
        shape, kept = (span, grid[1]), centre(span, width)
    else:
        planes = profiles[:, :, centre(block.shape[2], min(block.shape[2], WIDTH))]
        shape, kept = (grid[1], grid[2]), slice(None)
    maps = np.empty((width, *grid[1:], block.shape[3]), np.complex64)
    support = np.empty(maps.shape[:3], bool)

    def solve(index: int) -> None:
        vectors, values = _plane_maps(planes[index], shape, noise)
        target = (slice(None), slice(None), index) if along_z else (index,)
        maps[target], support[target] = vectors[kept], values[kept] > _SUPPORT

    for_each_plane(solve, len(planes), "Coil maps")
    return maps, support


def _plane_maps(plane: np.ndarray, shape: tuple[int, ...], noise: float) -> tuple[np.ndarray, np.ndarray]:
    """The leading eigenvector and eigenvalue in each pixel, from calibration of shape (a, b, coils, sets)."""
    nodes = [min(length, _NODES) for length in shape]
    operator = _image_operator(_signal_projector(plane, noise), nodes)
    # Starting from the blurred image settles the choice where several eigenvalues are near 1, and fills empty planes.
    vectors = _unit(_blurred(plane[..., 0], nodes))
    for _ in range(_ITERATIONS):
        stepped = (operator @ vectors[..., None])[..., 0]
        vectors = _unit(stepped + np.float32(1e-3) * vectors)
    values = np.linalg.norm(stepped, axis=-1, keepdims=True)
    for axis, length in enumerate(shape):
        vectors, values = _interpolate(vectors, axis, length), _interpolate(values, axis, length)
    reference = np.vecdot(vectors, _blurred(plane[..., 0], list(shape)))
    return _unit(vectors) * _phase(reference)[..., None], values[..., 0]


def _signal_projector(plane: np.ndarray, noise: float) -> np.ndarray:
    """The projector onto the small windows of k-space that the coils can produce: (coils, a, b, coils, a, b)."""
    kernel = [min(_KERNEL, (length + 2) // 3) for length in plane.shape[:2]]
    windows = np.moveaxis(sliding_window_view(plane, kernel, axis=(0, 1)), 3, 0)
    size = windows.shape[3:]
    rows = windows.reshape(-1, np.prod(size))
    powers, basis = scipy.linalg.eigh(rows.T @ rows.conj(), driver="evd", check_finite=False)
    edge = 2 * noise**2 * np.sqrt(rows.shape).sum() ** 2
    basis = basis[:, powers > max(_NOISE_MARGIN * edge, _WEAKEST**2 * powers[-1])]
    return (basis @ basis.conj().T).reshape(size + size)


def _image_operator(projector: np.ndarray, nodes: list[int]) -> np.ndarray:
    """The projector, averaged over all windows, as one matrix a pixel: (*nodes, coils, coils)."""
    coils, height, width = projector.shape[:3]
    lags = np.zeros((2 * height - 1, 2 * width - 1, coils, coils), np.complex64)
    for a, b in np.ndindex(height, width):
        lags[a : a + height, b : b + width] += projector[:, a, b, :, ::-1, ::-1].transpose(2, 3, 0, 1)
    return _fourier_series(lags / (height * width), nodes)


def _blurred(samples: np.ndarray, shape: list[int]) -> np.ndarray:
    """Coil images of low resolution, without ringing, from (a, b, coils) k-space."""
    first, second = (np.cos(np.pi * (np.arange(n) - n // 2) / (n + 1)) ** 2 for n in samples.shape[:2])
    return _fourier_series(samples * np.outer(first, second).astype(np.float32)[..., None], shape)


def _fourier_series(terms: np.ndarray, shape: list[int]) -> np.ndarray:
    """The sum of centred `terms` over their first two axes, at `shape` points across the field of view."""
    first, second = (
        np.exp(2j * np.pi * np.outer(_positions(length), np.arange(count) - count // 2)).astype(np.complex64)
        for length, count in zip(shape, terms.shape, strict=False)
    )
    partial = second @ terms.reshape(*terms.shape[:2], -1)
    return (first @ partial.reshape(len(terms), -1)).reshape(*shape, *terms.shape[2:])


def _interpolate(vectors: np.ndarray, axis: int, length: int) -> np.ndarray:
    """Periodic linear interpolation of vectors whose phase is arbitrary, so that neighbours are first aligned."""
    nodes = vectors.shape[axis]
    if nodes == length:
        return vectors
    following = np.roll(vectors, -1, axis)
    slope = following * _phase(np.vecdot(following, vectors))[..., None] - vectors
    below, fraction = np.divmod(_positions(length) * nodes + nodes // 2, 1)
    index, fraction = below.astype(int) % nodes, fraction.astype(np.float32).reshape(-1, *[1] * (2 - axis))
    return vectors.take(index, axis) + fraction * slope.take(index, axis)


def _positions(length: int) -> np.ndarray:
    return (np.arange(length) - length // 2) / length


def _phase(values: np.ndarray) -> np.ndarray:
    return np.where(values == 0, 1, np.sign(values))


def _unit(vectors: np.ndarray) -> np.ndarray:
    norm = np.sqrt(np.vecdot(vectors, vectors).real)[..., None]
    return vectors * (1 / np.maximum(norm, np.float32(1e-18)))
