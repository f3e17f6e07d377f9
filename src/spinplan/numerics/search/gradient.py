"""Smooth minimisation in the unit cube."""

from collections.abc import Callable

import numpy as np
import scipy

from spinplan.base.threads import one_blas_thread


def descend(
    function: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]], start: np.ndarray, tolerance: float
) -> tuple[np.ndarray, float]:
    """A local minimum of `function`, which gives its value and gradient, by L-BFGS-B; and the value there."""

    def finite(x: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = function(x)
        return (float(value), gradient) if np.isfinite(value + gradient.sum()) else (1e3, np.zeros_like(x))

    options = {"ftol": tolerance, "gtol": 1e-7, "maxiter": 2000, "maxcor": 20}
    with one_blas_thread():
        found = scipy.optimize.minimize(
            finite, start, jac=True, method="L-BFGS-B", bounds=scipy.optimize.Bounds(0, 1), options=options
        )
    return found.x, found.fun
