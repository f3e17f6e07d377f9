"""Coil sensitivity maps by ESPIRiT (Uecker and others, Magn Reson Med 71:990, 2014), one plane at a time."""

import numpy as np
import scipy.linalg
from numpy.lib.stride_tricks import sliding_window_view

from spinplan.reconstruction.calibration import WIDTH
from spinplan.reconstruction.kspace import centre, padded, to_image, to_kspace
from spinplan.reconstruction.planes import for_each_plane

#: The most samples along a side of a k-space window. Smooth maps couple only near neighbours.
_KERNEL = 5
#: The maps are smooth, so they are solved at no more than this many points along an axis and interpolated.
_NODES = 40
#: The steps of the power method. They start from the blurred image, which is already near the answer.
_ITERATIONS = 24
#: Each step keeps this much of the last vector, so that a pixel where the operator is zero keeps its start.
_CARRIED_OVER = np.float32(1e-3)
#: Singular values under this fraction of the largest count as null space, however low the noise is.
_WEAKEST = 0.003
#: Overlapping windows repeat each sample, which takes noise a little past the Marchenko-Pastur edge.
_NOISE_MARGIN = 1.3
#: The eigenvalue is 1 inside the object. A low cut costs a little noise; a high one would fold dim tissue in.
_SUPPORT = 0.9
#: Keeps a zero vector zero when it is normalised. Its square is about the least that single precision holds.
_LEAST_NORM = np.float32(1e-18)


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
        block = to_kspace(padded(profiles, span), [0])
        block = block[centre(span, min(span, WIDTH * 4 // 3))]
        slices = block if multislice else to_image(block, [2])
        planes = np.moveaxis(slices, 2, 0)
        shape = (span, grid[1])
        kept = centre(span, width)
    else:
        depth = block.shape[2]
        planes = profiles[:, :, centre(depth, min(depth, WIDTH))]
        shape = (grid[1], grid[2])
        kept = slice(None)
    maps = np.empty((width, *grid[1:], block.shape[3]), np.complex64)
    support = np.empty(maps.shape[:3], bool)

    def solve(index: int) -> None:
        vectors, values = _plane_maps(planes[index], shape, noise)
        target = (slice(None), slice(None), index) if along_z else (index,)
        maps[target] = vectors[kept]
        support[target] = values[kept] > _SUPPORT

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
        vectors = _unit(stepped + _CARRIED_OVER * vectors)
    values = np.linalg.norm(stepped, axis=-1, keepdims=True)
    for axis, length in enumerate(shape):
        vectors = _interpolate(vectors, axis, length)
        values = _interpolate(values, axis, length)
    reference = np.vecdot(vectors, _blurred(plane[..., 0], list(shape)))
    return _unit(vectors) * _phase(reference)[..., None], values[..., 0]


def _signal_projector(plane: np.ndarray, noise: float) -> np.ndarray:
    """The projector onto the small windows of k-space that the coils can produce: (coils, a, b, coils, a, b)."""
    # A window spans about a third of a small block at most, so that many of them fit in it.
    kernel = [min(_KERNEL, (length + 2) // 3) for length in plane.shape[:2]]
    windows = np.moveaxis(sliding_window_view(plane, kernel, axis=(0, 1)), 3, 0)
    size = windows.shape[3:]
    rows = windows.reshape(-1, np.prod(size))
    powers, basis = scipy.linalg.eigh(rows.T @ rows.conj(), driver="evd", check_finite=False)
    # Noise alone gives no eigenvalue above this edge (Marchenko and Pastur).
    edge = 2 * noise**2 * np.sqrt(rows.shape).sum() ** 2
    least_signal = max(_NOISE_MARGIN * edge, _WEAKEST**2 * powers[-1])
    basis = basis[:, powers > least_signal]
    return (basis @ basis.conj().T).reshape(size + size)


def _image_operator(projector: np.ndarray, nodes: list[int]) -> np.ndarray:
    """The projector, averaged over all windows, as one matrix a pixel: (*nodes, coils, coils)."""
    coils, height, width = projector.shape[:3]
    lags = np.zeros((2 * height - 1, 2 * width - 1, coils, coils), np.complex64)
    # Entries that join two samples the same distance apart add to the same spatial frequency.
    for a, b in np.ndindex(height, width):
        lags[a : a + height, b : b + width] += projector[:, a, b, :, ::-1, ::-1].transpose(2, 3, 0, 1)
    return _fourier_series(lags / (height * width), nodes)


def _blurred(samples: np.ndarray, shape: list[int]) -> np.ndarray:
    """Coil images of low resolution, without ringing, from (a, b, coils) k-space."""
    taper = np.outer(_hann(samples.shape[0]), _hann(samples.shape[1])).astype(np.float32)
    return _fourier_series(samples * taper[..., None], shape)


def _hann(count: int) -> np.ndarray:
    return np.cos(np.pi * _from_centre(count) / (count + 1)) ** 2


def _fourier_series(terms: np.ndarray, shape: list[int]) -> np.ndarray:
    """The sum of centred `terms` over their first two axes, at `shape` points across the field of view."""
    rows, columns, *entry = terms.shape
    over_columns = _waves(shape[1], columns) @ terms.reshape(rows, columns, -1)
    over_both = _waves(shape[0], rows) @ over_columns.reshape(rows, -1)
    return over_both.reshape(*shape, *entry)


def _waves(points: int, frequencies: int) -> np.ndarray:
    """exp(2πi f x), (points, frequencies), for centred positions x and whole frequencies f."""
    return np.exp(2j * np.pi * np.outer(_positions(points), _from_centre(frequencies))).astype(np.complex64)


def _interpolate(vectors: np.ndarray, axis: int, length: int) -> np.ndarray:
    """Periodic linear interpolation of vectors whose phase is arbitrary, so that neighbours are first aligned."""
    nodes = vectors.shape[axis]
    if nodes == length:
        return vectors
    following = np.roll(vectors, -1, axis)
    aligned = following * _phase(np.vecdot(following, vectors))[..., None]
    slope = aligned - vectors
    below, fraction = np.divmod(_positions(length) * nodes + nodes // 2, 1)
    index = below.astype(int) % nodes
    fraction = np.expand_dims(fraction.astype(np.float32), tuple(range(1, vectors.ndim - axis)))
    return vectors.take(index, axis) + fraction * slope.take(index, axis)


def _from_centre(length: int) -> np.ndarray:
    return np.arange(length) - length // 2


def _positions(length: int) -> np.ndarray:
    """Where each of so many points lies, as a share of the field of view from its centre."""
    return _from_centre(length) / length


def _phase(values: np.ndarray) -> np.ndarray:
    return np.where(values == 0, 1, np.sign(values))


def _unit(vectors: np.ndarray) -> np.ndarray:
    norm = np.sqrt(np.vecdot(vectors, vectors).real)[..., None]
    return vectors * (1 / np.maximum(norm, _LEAST_NORM))
