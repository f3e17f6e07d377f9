"""Images drawn with NumPy alone, so that they share no code with the noise models."""

import numpy as np

import spinplan as sp

PLAN = sp.Scan("t1rho", tsl=[1, 47, 48])
FOUR = sp.Scan("t2", te=[0, 10, 40, 80])
EIGHT = sp.Scan("t2", te=np.arange(10, 81, 10))

X, Y = np.meshgrid(*[np.linspace(-1, 1, 128)] * 2, indexing="ij")
RADIUS = np.hypot(X, Y)
DISC = RADIUS < 0.7


def decay(scan, amplitude, time):
    (times,) = scan.settings.values()
    return np.asarray(amplitude, float)[..., None] * np.exp(-times / np.asarray(time, float)[..., None])


def magnitudes(signal, sigma, coils=1, seed=0):
    """The root sum of squares of `coils` complex images, which share the signal equally."""
    noise = np.random.default_rng(seed).standard_normal((coils, *signal.shape, 2)) @ [1, 1j]
    return np.linalg.norm(signal / np.sqrt(coils) + np.asarray(sigma)[..., None] * noise, axis=0)


def good(maps, where=...):
    return np.mean(maps.status[where] == sp.Status.OK)


def bias(maps, truth, where=...):
    return np.nanmedian((maps[maps.targets[0]] / truth)[where]) - 1


def coverage(maps, truth, where=...):
    name = maps.targets[0]
    errors = ((maps[name] - truth) / maps.sd[name])[where]
    return np.mean(abs(errors[maps.status[where] == sp.Status.OK]) < 1.96)
