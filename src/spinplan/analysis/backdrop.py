"""The anatomy that maps are laid over."""

from typing import NamedTuple

import numpy as np


class Backdrop(NamedTuple):
    """An anatomical image, with its own affine to RAS millimetres if it has one."""

    data: np.ndarray
    affine: np.ndarray | None
