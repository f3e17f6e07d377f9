"""One-way exchange from a hyperpolarized substrate to its products, read by trains of pulses.

The inflow is constant from one substrate reading to the next, so each step has a closed form.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from spinplan.engine import Array
from spinplan.errors import InputError

PROFILE_NODES = 8


class Product(NamedTuple):
    """The rate at which a product forms and the rate at which it relaxes (1/s)."""

    rate: Array
    relaxation: Array


class Readout(NamedTuple):
    """What a frame's pulses do to unit magnetisation: each is (channels, frames, positions in the slice)."""

    signal: Array
    left: Array


def readout(flip: Array, scale: Array) -> Readout:
    """The effect of `flip` (channels, frames, pulses; degrees) at positions that see `scale` times the angle."""
    angle = jnp.radians(flip)[..., None] * scale
    left = jnp.cumprod(jnp.cos(angle), axis=2)
    before = jnp.concatenate([jnp.ones_like(left[:, :, :1]), left[:, :, :-1]], axis=2)
    return Readout((jnp.sin(angle) * before).mean(axis=2), left[:, :, -1])


def filled(rate: Array, time: Array) -> Array:
    """What a unit inflow has built up after `time`, against a loss at `rate`. Smooth through a rate of zero."""
    x = rate * time
    small = abs(x) < 1e-3
    safe = jnp.where(small, 1, x)
    return time * jnp.where(small, 1 - x / 2 + x**2 / 6 - x**3 / 24, (1 - jnp.exp(-safe)) / safe)


def substrate(loss: Array, inflow: Array, left: Array, tr: Array) -> Array:
    """The substrate's magnetisation before each reading, (frames, positions), starting from none."""
    return _recurrence(jnp.zeros_like(left[0]), jnp.exp(-loss * tr) * left, (filled(loss, tr) * inflow)[:, None])


def inflow_between(loss: Array, before: Array, left: Array, tr: Array) -> Array:
    """The inverse of `substrate` for one position: the inflow that carries each reading to the next."""
    inflow = (before[1:, 0] - jnp.exp(-loss * tr) * (left * before)[:-1, 0]) / filled(loss, tr)
    return jnp.concatenate([inflow, inflow[-1:]])  # after the last reading, it carries on


def product_signals(
    products: Sequence[Product],
    initial: Sequence[Array | float],
    loss: Array,
    before: Array,
    inflow: Array,
    pulses: Readout,
    tr: Array,
    offset: Array,
) -> list[Array]:
    """The signal of each product, (frames, positions). `before` is the substrate before each of its readings."""
    after, signals = before * pulses.left[0], []
    for channel, ((rate, relaxation), first) in enumerate(zip(products, initial, strict=True), 1):

        def formed(time: Array, rate: Array = rate, relaxation: Array = relaxation) -> Array:
            """The product that has formed, and is left, `time` after each substrate reading."""
            passed = jnp.exp(-relaxation * time) * filled(loss - relaxation, time)
            return rate * passed * after + (rate * (filled(relaxation, time) - passed) / loss * inflow)[:, None]

        # A product that is read ahead of the substrate has its reading n + 1 within the substrate's step n.
        lag = offset[channel] - offset[0]
        ahead = lag < 0
        lag = jnp.where(ahead, lag + tr, lag)
        by_reading = formed(lag)
        # From one reading of the product to the next, less what had formed by the first and so was already counted.
        gained = jnp.exp(-relaxation * lag) * formed(tr) - jnp.exp(-relaxation * tr) * by_reading
        gained = gained + jnp.roll(by_reading, -1, axis=0)
        gained = jnp.where(ahead, jnp.concatenate([by_reading[:1], gained[:-1]]), gained)
        start = first + jnp.where(ahead, 0, by_reading[0])
        level = _recurrence(start, jnp.exp(-relaxation * tr) * pulses.left[channel], gained)
        signals.append(level * pulses.signal[channel])
    return signals


def _recurrence(start: Array, kept: Array, gained: Array) -> Array:
    """x[0] = start and x[n + 1] = kept[n] x[n] + gained[n], for as many frames as `kept` has."""
    return jax.lax.scan(lambda x, step: (step[0] * x + step[1], x), start, (kept, gained))[1]


def profile_nodes(profile: np.ndarray) -> np.ndarray:
    """Flip scales and weights, (2, nodes), that average a smooth function over an evenly sampled slice profile.

    This is the Gauss rule of the profile's values, from the Lanczos recurrence (Golub and Welsch, 1969).
    """
    values = np.ravel(profile)
    if np.ndim(profile) > 1 or not 0.5 <= np.abs(values).max() <= 1.5:
        raise InputError(
            "The slice profile must be one list of flip-angle scales across the slice, with a peak near 1."
        )
    scales, counts = np.unique(values, return_counts=True)
    if len(scales) <= PROFILE_NODES:
        return np.stack([scales, counts / len(values)])
    basis = np.full((1, len(values)), len(values) ** -0.5)
    for _ in range(PROFILE_NODES - 1):
        vector = values * basis[-1]
        for _ in range(2):  # twice, against rounding
            vector -= basis.T @ (basis @ vector)
        basis = np.vstack([basis, vector / np.linalg.norm(vector)])
    nodes, vectors = np.linalg.eigh(basis * values @ basis.T)
    return np.stack([nodes, vectors[0] ** 2])
