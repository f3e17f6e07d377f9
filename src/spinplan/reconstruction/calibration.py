"""The fully sampled centre of k-space, from which coil maps are made."""

import numpy as np

from spinplan.base.errors import InputError
from spinplan.reconstruction.kspace import centre, sampled_lines

#: The width of the block that the coil maps use.
WIDTH = 24
_FEWEST_LINES = 8


def calibration_block(data: np.ndarray, multislice: bool) -> np.ndarray:
    """The central block of (x, y, z, coils, sets) k-space that has no gaps, with all of x, and all of z if it can.

    The sets are reduced to their two main contrasts, so that tissue which is dark in one still gets a coil map.
    The noise level stays as it is.
    """
    sampled = sampled_lines(data)
    ny, nz, _ = sampled.shape
    heights = range(min(WIDTH, ny), min(_FEWEST_LINES, ny) - 1, -1)
    depths = [nz] if multislice else [nz, *range(min(WIDTH, nz), min(_FEWEST_LINES, nz) - 1, -1)]
    sizes = [(height, depth) for height in heights for depth in depths]
    for height, depth in sorted(sizes, key=lambda size: -size[0] * min(size[1], WIDTH)):
        rows, columns = centre(ny, height), centre(nz, depth)
        complete = sampled[rows, columns].all(axis=(0, 1))
        if complete.any():
            block = data[:, rows, columns][..., complete].astype(np.complex64, copy=False)
            samples = block.reshape(-1, block.shape[-1])
            core = samples[:: max(len(samples) // 2**18, 1) | 1].astype(np.complex128)
            contrasts = np.linalg.eigh(core.conj().T @ core)[1][:, :-3:-1].astype(np.complex64)
            # An eigenvector has no phase of its own, so it takes that of its strongest set.
            contrasts *= np.sign(contrasts[np.abs(contrasts[:, 0]).argmax(), 0]).conj()
            return (samples @ contrasts).reshape(*block.shape[:-1], -1)
    raise InputError(
        f"Coil maps need {_FEWEST_LINES} or more adjacent lines through the centre of k-space (index {ny // 2} of y), "
        "and there are none. Give a calibration scan with --calibration."
    )
