"""One-way exchange from a hyperpolarized substrate to its products, read by trains of pulses.

The inflow is constant from one substrate reading to the next, so each step has a closed form.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from spinplan.base.engine import Array
from spinplan.base.errors import InputError
from spinplan.numerics.cholesky import dot, total

PROFILE_NODES = 8


class Product(NamedTuple):
    """The rate at which a product forms and the rate at which it relaxes (1/s)."""

    rate: Array
    relaxation: Array


class PulseEffect(NamedTuple):
    """What a frame's pulses do to unit magnetisation: each is (channels, frames, positions in the slice)."""

    signal: Array
    left: Array


def readout(flip: Array, scale: Array, weight: Array | float = 1.0) -> PulseEffect:
    """The effect of `flip` (channels, frames, pulses; degrees) at positions that see `scale` times the angle."""
    angle = jnp.radians(flip)[..., None] * scale
    left = jnp.cumprod(jnp.cos(angle), axis=2)
    before = jnp.concatenate([jnp.ones_like(left[:, :, :1]), left[:, :, :-1]], axis=2)
    return PulseEffect(weight * (jnp.sin(angle) * before).mean(axis=2), left[:, :, -1])


def filled(rate: Array, time: Array) -> Array:
    """What a unit inflow has built up after `time`, against a loss at `rate`. Smooth through a rate of zero."""
    x = rate * time
    small = abs(x) < 1e-3
    safe = jnp.where(small, 1, x)
    return time * jnp.where(small, 1 - x / 2 + x**2 / 6 - x**3 / 24, (1 - jnp.exp(-safe)) / safe)


def inflow_between(loss: Array, before: Array, left: Array, tr: Array) -> Array:
    """The constant inflow that carries the substrate from each reading to the next. After the last, it carries on."""
    inflow = (before[1:] - jnp.exp(-loss * tr) * (left * before)[:-1]) / filled(loss, tr)
    return jnp.concatenate([inflow, inflow[-1:]])


def signals(
    loss: Array,
    products: Sequence[Product],
    initial: Sequence[Array],
    inflow: Array,
    pulses: PulseEffect,
    tr: Array,
    offset: Array,
) -> list[Array]:
    """The signal (frames) of the substrate, which is lost at the rate `loss`, and of each product.

    `initial` is the magnetisation of each at the first reading of the substrate, or at its own if that is earlier.
    """
    shape = pulses.left[0, 0].shape
    lags = [offset[channel] - offset[0] for channel in range(1, len(initial))]
    steps = [_Step.of(loss, product, lag, tr) for product, lag in zip(products, lags, strict=True)]
    # A product that is read ahead of the substrate has its reading n + 1 within the substrate's step n.
    lefts = [
        jnp.where(lag < 0, jnp.roll(left, -1, axis=0), left) for lag, left in zip(lags, pulses.left[1:], strict=True)
    ]
    starts = [
        (level * jnp.where(lag < 0, left[0] * step.after_reading, 1), level + jnp.zeros(shape))
        for level, lag, left, step in zip(initial[1:], lags, pulses.left[1:], steps, strict=True)
    ]
    kept, gained = jnp.exp(-loss * tr), filled(loss, tr)

    def frame(state: tuple[Array, list[tuple[Array, Array]]], now: tuple[Array, Array, Array, list[Array]]) -> Any:
        (substrate, pools), (flow, gains, substrate_left, products_left) = state, now
        after, seen, following = substrate * substrate_left, [substrate], []
        for (level, previous), step, lag, left in zip(pools, steps, lags, products_left, strict=True):
            reading = dot(step.to_reading, (level, after, flow))
            seen.append(jnp.where(lag < 0, previous, reading))
            following.append(
                (dot(step.whole, (level, after, flow)) - (1 - left) * reading * step.after_reading, reading)
            )
        return (kept * after + gained * flow, following), [total(x * gain) for x, gain in zip(seen, gains, strict=True)]

    each_frame = (inflow, pulses.signal.swapaxes(0, 1), pulses.left[0], lefts)
    return list(jax.lax.scan(frame, (initial[0] + jnp.zeros(shape), starts), each_frame, unroll=2)[1])


class _Step(NamedTuple):
    """What a product's own level, the substrate and the inflow each add to it: by its reading, and by the step's end.

    `after_reading` is the share that survives from the one to the other.
    """

    to_reading: list[Array]
    whole: list[Array]
    after_reading: Array

    @classmethod
    def of(cls, loss: Array, product: Product, lag: Array, tr: Array) -> "_Step":
        def shares(time: Array) -> list[Array]:
            kept = jnp.exp(-product.relaxation * time)
            passed = kept * filled(loss - product.relaxation, time)
            return [kept, product.rate * passed, product.rate * (filled(product.relaxation, time) - passed) / loss]

        delay = jnp.where(lag < 0, lag + tr, lag)
        return cls(shares(delay), shares(tr), jnp.exp(-product.relaxation * (tr - delay)))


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
