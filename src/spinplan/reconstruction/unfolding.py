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

# Added to the diagonal, relative to it: enough to factor in single precision, too little to bias a usable voxel.
_DAMPING = 2e-6
_LARGEST_BATCHED = 16
_TOLERANCE = 1e-4
_MOST_ITERATIONS = 500
_PROBES = 8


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
    images, variance = np.zeros_like(folded), np.zeros(folded.shape[:3], np.float32)
    # Every group is a shifted copy of the first, but sorting by index can wrap its members into another order.
    y, z = (y[:, :1] + y[0]) % weights.shape[0], (z[:, :1] + z[0]) % weights.shape[1]
    coupling = point_spread(weights)[y[0, :, None] - y[0], z[0, :, None] - z[0]].astype(np.complex64)
    coupling[np.diag_indices_from(coupling)] *= 1 + _DAMPING
    solve = _solve_batch if len(coupling) <= _LARGEST_BATCHED else _solve_each

    def solve_plane(x: int) -> None:
        images[x, y, z], variance[x, y, z] = solve(maps[x, y, z], coupling, folded[x, y, z])

    for_each_plane(solve_plane, len(maps), "Unfolding")
    return images, variance


def _solve_batch(maps: np.ndarray, coupling: np.ndarray, folded: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    normal = maps.conj() @ maps.mT * coupling
    diagonal = np.arange(len(coupling))
    normal[:, diagonal, diagonal] += ~maps.any(axis=-1)
    inverse = 1 / normal if len(coupling) == 1 else np.linalg.inv(normal)
    return inverse @ folded, np.abs(inverse[:, diagonal, diagonal])


def _solve_each(maps: np.ndarray, coupling: np.ndarray, folded: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Large groups one by one: a Cholesky factor of only the voxels in the object is several times quicker."""
    images, variance = np.zeros_like(folded), np.zeros(folded.shape[:2], np.float32)
    for group in range(len(maps)):
        inside = maps[group].any(axis=-1)
        if not inside.any():
            continue
        coils = maps[group, inside]
        factor, failed = lapack.cpotrf(coils.conj() @ coils.T * coupling[inside][:, inside], lower=True)
        if failed:
            raise _too_few_lines()
        root = lapack.ctrtri(factor, lower=True, overwrite_c=True)[0]
        images[group, inside] = root.conj().T @ (root @ folded[group, inside])
        variance[group, inside] = np.vecdot(root.T, root.T).real
    return images, variance


def _iterative(maps: np.ndarray, weights: np.ndarray, folded: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Conjugate gradients in each plane. The variance is that of reconstructed random noise, locally averaged."""
    weights = scipy.fft.ifftshift(weights)
    images, power = np.zeros_like(folded), np.zeros(folded.shape[:3], np.float32)
    inside = maps.any(axis=-1)
    # Neighbouring planes are averaged below, so a thick volume needs fewer probes in each.
    probes = _PROBES // 4 if len(maps) >= 32 else _PROBES

    def solve_plane(x: int) -> None:
        random = np.random.default_rng(x)
        coils = np.ascontiguousarray(np.moveaxis(maps[x], -1, 0))
        noise = random.standard_normal((probes, *coils.shape, 2), np.float32).view(np.complex64)[..., 0]
        folded_noise = (coils.conj() * scipy.fft.ifft2(noise * np.sqrt(weights), norm="ortho")).sum(axis=1)
        for index in range(folded.shape[-1]):
            images[x, ..., index] = _conjugate_gradients(coils, weights, folded[x, ..., index])
        power[x] = np.mean([np.abs(_conjugate_gradients(coils, weights, each)) ** 2 for each in folded_noise], 0) / 2

    for_each_plane(solve_plane, len(maps), "Unfolding")
    # The coils' sensitivity is known in each voxel; only the smoother g-factor is averaged.
    gain = np.vecdot(maps, maps).real
    total, count = (uniform_filter(each, 5, mode="constant") for each in (power * gain, inside.astype(np.float32)))
    return images, np.divide(total, count * gain, out=np.zeros_like(power), where=inside)


def _conjugate_gradients(coils: np.ndarray, weights: np.ndarray, folded: np.ndarray) -> np.ndarray:
    adjoint = coils.conj()
    gain = (adjoint * coils).real.sum(axis=0)
    scale = np.divide(1, gain, out=np.zeros_like(gain), where=gain > 0)
    image, residual, direction = np.zeros_like(folded), folded.copy(), scale * folded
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
        size, previous = np.vdot(residual, scale * residual).real, size
        direction = scale * residual + size / previous * direction
    raise _too_few_lines()


def _too_few_lines() -> InputError:
    return InputError(
        "SENSE has no stable solution: the gaps in k-space are too wide for these coils. "
        "Such data needs a regularised reconstruction; make the images elsewhere and fit those."
    )
