"""Smooth minimisation in the unit cube."""

from collections.abc import Callable

import numpy as np
import scipy

from spinplan.base.threads import one_blas_thread

#: Stands for a value that is not finite, which would end the line search. No logarithm of a float reaches it.
_INFEASIBLE = 1e3
#: Tighter and more patient than SciPy's defaults, since a cost can be very flat about its minimum.
_OPTIONS = {"gtol": 1e-7, "maxiter": 2000, "maxcor": 20}


def descend(
    function: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]], start: np.ndarray, tolerance: float
) -> tuple[np.ndarray, float]:
    """A local minimum in the unit cube, by L-BFGS-B, and the value there.

    Args:
        function: Gives the logarithm of a cost and its gradient (variables,). They need not be finite everywhere.
        start: The first point (variables,).
        tolerance: The search ends once a step lowers the value by less than this share.
    """

    def finite(x: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = function(x)
        if np.isfinite(value + gradient.sum()):
            return float(value), gradient
        return _INFEASIBLE, np.zeros_like(x)

    cube = scipy.optimize.Bounds(0, 1)
    options = {"ftol": tolerance, **_OPTIONS}
    with one_blas_thread():
        found = scipy.optimize.minimize(finite, start, jac=True, method="L-BFGS-B", bounds=cube, options=options)
    return found.x, found.fun
