"""Points that cover a cube more evenly than random ones."""

import numpy as np


def spread(count: int, dimensions: int, shift: np.ndarray | float = 0.5) -> np.ndarray:
    """(count, dimensions) points in the unit cube, by the additive recurrence on the generalised golden ratio.

    Any run of them is itself even. `shift` is the first point: a random one makes averages over them unbiased.
    """
    # The ratio is the positive root of x^(dimensions + 1) − x − 1.
    coefficients = np.zeros(dimensions + 2)
    coefficients[0] = 1
    coefficients[-2:] = -1
    ratio = np.roots(coefficients).real.max()
    travelled = np.arange(count)[:, None] / ratio ** np.arange(1, dimensions + 1)
    return np.asarray((shift + travelled) % 1)


def one_from_each_run(size: int, count: int) -> np.ndarray:
    """At most `count` of the numbers below `size`, evenly but at random: a stride could fall in step with rows."""
    if size <= count:
        return np.arange(size)
    jitter = np.random.default_rng(0).random(count)
    chosen = ((np.arange(count) + jitter) * (size / count)).astype(int)
    return np.asarray(chosen[np.diff(chosen, prepend=-1) > 0])
