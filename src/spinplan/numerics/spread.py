"""Points that cover a cube more evenly than random ones."""

import numpy as np


def spread(count: int, dimensions: int, shift: np.ndarray | float = 0.5) -> np.ndarray:
    """(count, dimensions) points of the additive recurrence on the generalised golden ratio.

    Any run of them is itself even. A random `shift` makes averages over them unbiased.
    """
    ratio = np.roots([1, *[0] * (dimensions - 1), -1, -1]).real.max()
    return np.asarray((shift + np.arange(count)[:, None] / ratio ** np.arange(1, dimensions + 1)) % 1)
