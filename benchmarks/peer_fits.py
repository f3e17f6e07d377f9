"""Runs in the peers' environment: python peer_fits.py NAME FILE fits the data in FILE, and overwrites it."""

import sys
import time
from collections.abc import Callable
from importlib.metadata import version

import numpy as np

Fitter = Callable[[np.ndarray], np.ndarray]


def qmrpy(times: np.ndarray) -> Fitter:
    """Its voxel-wise least squares."""
    from qmrpy.models import T2Mono

    return lambda data: np.ravel(T2Mono(te_ms=times).fit_image(data[:, None])["t2_ms"])


def torchsim(times: np.ndarray) -> Fitter:
    """Its batched Levenberg-Marquardt."""
    import torch
    from torchsim import NonlinearLeastSquares
    from torchsim.simulators import MultiEchoSimulator

    estimator = NonlinearLeastSquares(MultiEchoSimulator(TE=tuple(times.tolist())), bounds={"T2": (1.0, 500.0)})
    estimator = estimator.fit(T2=(20.0, 70.0), M0=(0.5, 1.5))
    return lambda data: np.asarray(estimator.map(torch.tensor(data, dtype=torch.float32))["T2"])


def mrpro(times: np.ndarray) -> Fitter:
    """Its dictionary match, with 1,000 entries."""
    import torch
    from mrpro.operators import DictionaryMatchOp
    from mrpro.operators.models import MonoExponentialDecay

    match = DictionaryMatchOp(MonoExponentialDecay(torch.tensor(times, dtype=torch.float32)), 0)
    match.append(torch.ones(1), torch.linspace(10, 100, 1000))
    return lambda data: np.asarray(match(torch.tensor(data.T, dtype=torch.float32))[1])


if __name__ == "__main__":
    name, file = sys.argv[1:]
    given = dict(np.load(file))
    fit = {"qmrpy": qmrpy, "torchsim": torchsim, "mrpro": mrpro}[name](given["times"])
    fit(given["data"][:100])
    began = time.perf_counter()
    found = fit(given["data"])
    np.savez(file, found=found, seconds=time.perf_counter() - began, version=version(name))
