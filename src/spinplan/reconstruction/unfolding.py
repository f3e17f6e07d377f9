"""Solvers for the normal equations of SENSE, with the variance of their solution.

Each takes whitened coil maps (x, y, z, coils) that are zero outside the object, the weight of each (y, z) line, and
the folded images (x, y, z, K), which are the adjoint of the encoding applied to the data.
"""

import numpy as np
import scipy.fft
from scipy.linalg import lapack
from scipy.ndimage import uniform_filter

from spinplan.base.errors import InputError
from spinplan.reconstruction.planes import for_each_plane
from spinplan.reconstruction.sampling import LARGEST_GROUP, alias_groups, point_spread

#: Added to the diagonal, relative to it: enough to factor in single precision, too little to bias a usable voxel.
_DAMPING = 2e-6
#: Groups of up to this many voxels are inverted all at once. For larger ones, leaving out the background gains more.
_LARGEST_BATCHED = 16
#: Conjugate gradients stop once the residual has fallen to this share, which is far below the noise of an image.
_TOLERANCE = 1e-4
#: A problem that needs more iterations is so ill-conditioned that its solution would be noise.
_MOST_ITERATIONS = 500
#: The variance is averaged over a cube of this many voxels a side, across which the g-factor changes little.
_SMOOTHING = 5
#: The images of pure noise for each plane. In a thick volume neighbouring planes are averaged, so fewer serve.
_PROBES, _PROBES_IF_THICK = 8, 2
#: A volume is thick from this many planes on.
_THICK = 32


def unfold(maps: np.ndarray, weights: np.ndarray, folded: np.ndarray) -> tuple[np.ndarray, np.ndarray, bool]:
    """The least-squares images, the variance of one real channel (x, y, z), and whether that variance is exact."""
    groups = alias_groups(weights)
    if groups.shape[1] <= LARGEST_GROUP:
        return *_direct(maps, weights, folded, groups), True
    return *_iterative(maps, weights, folded), False


def _direct(
    maps: np.ndarray, weights: np.ndarray, folded: np.ndarray, groups: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Invert the normal matrix of each group of voxels that alias onto each other."""
    y, z = np.unravel_index(groups, weights.shape)
    images = np.zeros_like(folded)
    variance = np.zeros(folded.shape[:3], np.float32)
    # Every group is a shifted copy of the first, but sorting by index can wrap its members into another order.
    y = (y[:, :1] + y[0]) % weights.shape[0]
    z = (z[:, :1] + z[0]) % weights.shape[1]
    apart_y = np.subtract.outer(y[0], y[0])
    apart_z = np.subtract.outer(z[0], z[0])
    coupling = point_spread(weights)[apart_y, apart_z].astype(np.complex64)
    coupling[np.diag_indices_from(coupling)] *= 1 + _DAMPING
    solve = _solve_batch if len(coupling) <= _LARGEST_BATCHED else _solve_each

    def solve_plane(x: int) -> None:
        images[x, y, z], variance[x, y, z] = solve(maps[x, y, z], coupling, folded[x, y, z])

    for_each_plane(solve_plane, len(maps), "Unfolding")
    return images, variance


def _solve_batch(maps: np.ndarray, coupling: np.ndarray, folded: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Small groups all at once. `maps` is (groups, voxels, coils), and `folded` is (groups, voxels, K)."""
    normal = (maps.conj() @ maps.mT) * coupling
    diagonal = np.arange(len(coupling))
    # A voxel outside the object has an empty row. A 1 on the diagonal keeps the matrix invertible and the voxel 0.
    groups, voxels = np.nonzero(~maps.any(axis=-1))
    normal[groups, voxels, voxels] = 1
    inverse = 1 / normal if len(coupling) == 1 else np.linalg.inv(normal)
    return inverse @ folded, np.abs(inverse[:, diagonal, diagonal])


def _solve_each(maps: np.ndarray, coupling: np.ndarray, folded: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Large groups one by one: a Cholesky factor of only the voxels in the object is several times quicker."""
    images = np.zeros_like(folded)
    variance = np.zeros(folded.shape[:2], np.float32)
    for group in range(len(maps)):
        inside = maps[group].any(axis=-1)
        if not inside.any():
            continue
        coils = maps[group, inside]
        normal = (coils.conj() @ coils.T) * coupling[inside][:, inside]
        factor, failed = lapack.cpotrf(normal, lower=True)
        if failed:
            raise _too_few_lines()
        root, _ = lapack.ctrtri(factor, lower=True, overwrite_c=True)  # the inverse of `normal` is rootᴴ root
        images[group, inside] = root.conj().T @ (root @ folded[group, inside])
        variance[group, inside] = np.vecdot(root.T, root.T).real
    return images, variance


def _iterative(maps: np.ndarray, weights: np.ndarray, folded: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Conjugate gradients in each plane. The variance is that of reconstructed random noise, locally averaged."""
    weights = scipy.fft.ifftshift(weights)
    images = np.zeros_like(folded)
    power = np.zeros(folded.shape[:3], np.float32)
    probes = _PROBES_IF_THICK if len(maps) >= _THICK else _PROBES

    def solve_plane(x: int) -> None:
        coils = np.ascontiguousarray(np.moveaxis(maps[x], -1, 0))
        for index in range(folded.shape[-1]):
            images[x, ..., index] = _conjugate_gradients(coils, weights, folded[x, ..., index])
        power[x] = _noise_power(coils, weights, probes, np.random.default_rng(x))

    for_each_plane(solve_plane, len(maps), "Unfolding")
    # The coils' sensitivity is known in each voxel; only the smoother g-factor is averaged.
    inside = maps.any(axis=-1)
    gain = np.vecdot(maps, maps).real
    total = uniform_filter(power * gain, _SMOOTHING, mode="constant")
    count = uniform_filter(inside.astype(np.float32), _SMOOTHING, mode="constant")
    return images, np.divide(total, count * gain, out=np.zeros_like(power), where=inside)


def _noise_power(coils: np.ndarray, weights: np.ndarray, probes: int, rng: np.random.Generator) -> np.ndarray:
    """The mean square (y, z) of one real channel, over so many reconstructions of white noise."""
    pairs = rng.standard_normal((probes, *coils.shape, 2), np.float32)
    noise = pairs.view(np.complex64)[..., 0]
    coil_images = scipy.fft.ifft2(noise * np.sqrt(weights), norm="ortho")
    folded = (coils.conj() * coil_images).sum(axis=1)
    powers = [np.abs(_conjugate_gradients(coils, weights, probe)) ** 2 for probe in folded]
    return np.asarray(np.mean(powers, axis=0) / 2)


def _conjugate_gradients(coils: np.ndarray, weights: np.ndarray, folded: np.ndarray) -> np.ndarray:
    """Solve one plane (y, z), preconditioned by the summed sensitivity of its `coils` (coils, y, z)."""
    adjoint = coils.conj()
    gain = (adjoint * coils).real.sum(axis=0)
    scale = np.divide(1, gain, out=np.zeros_like(gain), where=gain > 0)
    image = np.zeros_like(folded)
    residual = folded.copy()
    direction = scale * folded
    size = np.vdot(residual, direction).real
    goal = _TOLERANCE**2 * size
    for _ in range(_MOST_ITERATIONS):
        if size <= goal:
            return image
        samples = scipy.fft.fft2(coils * direction, overwrite_x=True) * weights
        product = (adjoint * scipy.fft.ifft2(samples, overwrite_x=True)).sum(axis=0)
        step = size / np.vdot(direction, product).real
        image += step * direction
        residual -= step * product
        previous = size
        size = np.vdot(residual, scale * residual).real
        direction = scale * residual + size / previous * direction
    raise _too_few_lines()


def _too_few_lines() -> InputError:
    return InputError(
        "SENSE has no stable solution: the gaps in k-space are too wide for these coils. "
        "Such data needs a regularised reconstruction; make the images elsewhere and fit those."
    )
