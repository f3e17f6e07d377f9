"""The fully sampled centre of k-space, from which coil maps are made."""

from itertools import product

import numpy as np

from spinplan.base.errors import InputError
from spinplan.reconstruction.kspace import centre, sampled_lines

#: The width of the block that the coil maps use, in samples. Maps are smooth, so more would add only time.
WIDTH = 24
#: With fewer lines, too few of the windows that the coil maps are learnt from fit in the block.
_FEWEST_LINES = 8
#: The main contrasts are found from about this many samples at least, which is ample for so small a matrix.
_ENOUGH_SAMPLES = 2**18


def calibration_block(data: np.ndarray, multislice: bool) -> np.ndarray:
    """The central block of (x, y, z, coils, sets) k-space that has no gaps, with all of x, and all of z if it can.

    The sets are reduced to their two main contrasts, so that tissue which is dark in one still gets a coil map.
    The noise level stays as it is.
    """
    sampled = sampled_lines(data)
    ny, nz, _ = sampled.shape
    for height, depth in _sizes(ny, nz, multislice):
        rows, columns = centre(ny, height), centre(nz, depth)
        complete_sets = sampled[rows, columns].all(axis=(0, 1))
        if complete_sets.any():
            block = data[:, rows, columns][..., complete_sets]
            return _main_contrasts(block.astype(np.complex64, copy=False))
    raise InputError(
        f"Coil maps need {_FEWEST_LINES} or more adjacent lines through the centre of k-space (index {ny // 2} of y), "
        "and there are none. Give a calibration scan with `calibration`."
    )


def _sizes(ny: int, nz: int, multislice: bool) -> list[tuple[int, int]]:
    """The (y, z) sizes that a block may have, the most useful first. Depth beyond `WIDTH` only breaks ties."""

    def shrinking(length: int) -> range:
        return range(min(WIDTH, length), min(_FEWEST_LINES, length) - 1, -1)

    depths = [nz] if multislice else [nz, *shrinking(nz)]
    return sorted(product(shrinking(ny), depths), key=lambda size: size[0] * min(size[1], WIDTH), reverse=True)


def _main_contrasts(block: np.ndarray) -> np.ndarray:
    """`block` with its sets, along the last axis, reduced to their two principal components."""
    samples = block.reshape(-1, block.shape[-1])
    # An even stride could meet only every other coil.
    stride = len(samples) // _ENOUGH_SAMPLES
    if stride % 2 == 0:
        stride += 1
    thinned = samples[::stride].astype(np.complex128)
    _, weakest_first = np.linalg.eigh(thinned.conj().T @ thinned)
    contrasts = weakest_first[:, ::-1][:, :2].astype(np.complex64)
    # An eigenvector has no phase of its own, so it takes that of its strongest set.
    strongest_set = np.abs(contrasts[:, 0]).argmax()
    contrasts *= np.sign(contrasts[strongest_set, 0]).conj()
    return (samples @ contrasts).reshape(*block.shape[:-1], -1)
