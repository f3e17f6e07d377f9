"""One-way exchange from a hyperpolarized substrate to its products, read by trains of pulses.

The inflow is constant or linear from one substrate reading to the next, so each step has a closed form.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from spinplan.base.engine import Array
from spinplan.base.errors import InputError
from spinplan.numerics.cholesky import dot, total

#: The positions that stand for a slice profile. Their Gauss rule is exact for polynomials up to degree 15.
PROFILE_NODES = 8
#: A profile scales the flip angle, so a peak outside this range means another unit, such as degrees or percent.
_LOWEST_PEAK, _HIGHEST_PEAK = 0.5, 1.5
#: Below this, (1 − exp(−x)) / x loses digits, while its series of four terms is within 1e-14.
_SERIES_LIMIT = 1e-3


class Product(NamedTuple):
    """The rate at which a product forms and the rate at which it relaxes (1/s)."""

    rate: Array
    relaxation: Array


class PulseEffect(NamedTuple):
    """What a frame's pulses do to unit magnetisation: the `signal` that they give, and the share that is `left`.

    Each is (channels, frames, positions in the slice). The substrate is channel 0.
    """

    signal: Array
    left: Array


def readout(flip: Array, scale: Array, weight: Array | float = 1.0) -> PulseEffect:
    """The effect of trains of pulses, with no relaxation within a train. A frame's signal is the mean over its pulses.

    Args:
        flip: The nominal angles (channels, frames, pulses), in degrees.
        scale: The share of the nominal angle that each position in the slice sees, (positions,).
        weight: The share of the slice that each position stands for.
    """
    angle = jnp.radians(flip)[..., None] * scale
    left = jnp.cumprod(jnp.cos(angle), axis=2)
    before = jnp.concatenate([jnp.ones_like(left[:, :, :1]), left[:, :, :-1]], axis=2)
    return PulseEffect(weight * (jnp.sin(angle) * before).mean(axis=2), left[:, :, -1])


def filled(rate: Array, time: Array) -> Array:
    """What a unit inflow has built up after `time` (s), against a loss at `rate` (1/s): (1 − exp(−rate·time)) / rate.

    It and its derivatives are smooth through a rate of zero.
    """
    x = rate * time
    small = abs(x) < _SERIES_LIMIT
    safe = jnp.where(small, 1, x)  # a division by zero in the unused branch would still spoil the derivatives
    series = 1 - x / 2 + x**2 / 6 - x**3 / 24
    return time * jnp.where(small, series, (1 - jnp.exp(-safe)) / safe)


def intervals(tr: Array, frames: int) -> Array:
    """The time from each frame to the next (frames,), in s, from one value or one for each."""
    if jnp.size(tr) not in (1, frames):
        raise InputError(f"tr needs one value, or one for each of the {frames} frames; got {jnp.size(tr)}.")
    return jnp.broadcast_to(tr, frames)


def frame_times(tr: Array, frames: int) -> Array:
    """The time of each frame (frames,) since the first, in s."""
    steps = intervals(tr, frames)
    return jnp.cumsum(steps) - steps


def inflow_between(loss: Array, level: Array, weight: Array, left: Array, tr: Array) -> Array:
    """The constant inflow (frames,) that carries the substrate from each reading to the next, per second.

    The whole slice gets the same inflow. After the last reading, it stays as it was.

    Args:
        loss: The rate at which the substrate relaxes and is converted, in 1/s.
        level: Its mean magnetisation (frames,) just before each reading.
        weight: The share (frames, positions) that each position in the slice has in that mean.
        left: The share (frames, positions) that each reading leaves.
        tr: The time between frames, in s.
    """
    times = intervals(tr, len(level))[:-1] if jnp.ndim(tr) else tr
    surviving = jnp.exp(-loss * times)[..., None] * left[:-1]

    def step(before: Array, frame: tuple[Array, Array, Array]) -> tuple[Array, Array]:
        survives, next_level, next_weight = frame
        gained = next_level - total(next_weight * survives * before)
        return survives * before + gained, gained

    if left.shape[1] == 1:  # The mean is then the whole state, so no frame waits for the one before.
        gained = level[1:] - surviving[:, 0] * level[:-1]
    else:
        _, gained = jax.lax.scan(step, jnp.full(left.shape[1], level[0]), (surviving, level[1:], weight[1:]))
    inflow = gained / filled(loss, times)
    return jnp.concatenate([inflow, inflow[-1:]])


class _Pool(NamedTuple):
    """A product at each position: its `level` when the substrate is read, and what its own last reading met."""

    level: Array
    last_reading: Array


class _Magnetisation(NamedTuple):
    """The state at the start of a step, just before the substrate is read."""

    substrate: Array
    pools: list[_Pool]


class _ProductStep(NamedTuple):
    """What a product's own level, the substrate and each term of the inflow add to it: by its reading, and by the end.

    `after_reading` is the share that survives from the one to the other.
    """

    to_reading: list[Array]
    whole: list[Array]
    after_reading: Array

    @classmethod
    def of(cls, loss: Array, product: Product, lag: Array, tr: Array, terms: int) -> "_ProductStep":
        def shares(time: Array) -> list[Array]:
            kept = jnp.exp(-product.relaxation * time)
            passed = [kept * filled(loss - product.relaxation, time)]
            # Each term of the inflow is the integral of the one before, and so is what it passes on.
            for in_substrate in _built_up(loss, time, terms):
                passed.append((in_substrate - passed[-1]) / product.relaxation)
            return [kept, *(product.rate * share for share in passed)]

        delay = jnp.where(lag < 0, lag + tr, lag)
        return cls(shares(delay), shares(tr), jnp.exp(-product.relaxation * (tr - delay)))


class _Step(NamedTuple):
    """From one frame to the next: what the substrate and each term of the inflow add to the substrate; the products."""

    substrate: list[Array]
    products: list[_ProductStep]


class _FrameDrive(NamedTuple):
    """What acts during one step. `step` is None where all are equally long."""

    inflow: Sequence[Array]
    gains: Array  # the signal of unit magnetisation, (channels, positions)
    substrate_left: Array
    products_left: list[Array]
    step: _Step | None


def _built_up(loss: Array, time: Array, terms: int) -> list[Array]:
    """The substrate that a unit inflow builds up; and, with two `terms`, that of one which grows at a unit rate."""
    steady = filled(loss, time)
    return [steady] if terms == 1 else [steady, (time - steady) / loss]


def signals(
    loss: Array,
    products: Sequence[Product],
    initial: Sequence[Array],
    inflow: Sequence[Array],
    pulses: PulseEffect,
    tr: Array,
    offset: Array,
) -> list[Array]:
    """The signal (frames,) of the substrate and then of each product, summed over the slice.

    Args:
        loss: The rate at which the substrate relaxes and is converted, in 1/s.
        products: The rates of each product.
        initial: The magnetisation of each channel at the substrate's first reading, or at its own if that is earlier.
        inflow: The substrate that arrives each second (frames,), from each of its readings to the next. If that is
            not constant, a second term says how fast it grows.
        pulses: What the readings do.
        tr: The time from each frame to the next, in s: one value, or one for each.
        offset: When each channel is read within a frame (channels,), in s.
    """
    shape, is_even = pulses.left[0, 0].shape, jnp.ndim(tr) == 0
    times = tr if is_even else intervals(tr, pulses.left.shape[1])
    lags = [offset[channel] - offset[0] for channel in range(1, len(initial))]
    steps = _Step(
        [jnp.exp(-loss * times), *_built_up(loss, times, len(inflow))],
        [_ProductStep.of(loss, each, lag, times, len(inflow)) for each, lag in zip(products, lags, strict=True)],
    )
    # A product that is read ahead of the substrate has its reading n + 1 within the substrate's step n.
    products_left = [
        jnp.where(lag < 0, jnp.roll(left, -1, axis=0), left) for lag, left in zip(lags, pulses.left[1:], strict=True)
    ]
    first_pools = []
    for level, lag, left, product in zip(initial[1:], lags, pulses.left[1:], products, strict=True):
        # Its first reading then comes before step 0, and has already used some of it up.
        surviving = jnp.where(lag < 0, left[0] * jnp.exp(product.relaxation * lag), 1)
        first_pools.append(_Pool(level * surviving, level + jnp.zeros(shape)))

    def frame(state: _Magnetisation, drive: _FrameDrive) -> tuple[_Magnetisation, list[Array]]:
        step = drive.step or steps
        feeding = (state.substrate * drive.substrate_left, *drive.inflow)
        readings = [state.substrate]
        pools = []
        for pool, shares, lag, left in zip(state.pools, step.products, lags, drive.products_left, strict=True):
            sources = (pool.level, *feeding)
            reading = dot(shares.to_reading, sources)
            readings.append(jnp.where(lag < 0, pool.last_reading, reading))
            undisturbed = dot(shares.whole, sources)
            used_up = (1 - left) * reading * shares.after_reading
            pools.append(_Pool(undisturbed - used_up, reading))
        following = _Magnetisation(dot(step.substrate, feeding), pools)
        return following, [total(reading * gain) for reading, gain in zip(readings, drive.gains, strict=True)]

    gains = pulses.signal.swapaxes(0, 1)
    drives = _FrameDrive(inflow, gains, pulses.left[0], products_left, None if is_even else steps)
    first = _Magnetisation(initial[0] + jnp.zeros(shape), first_pools)
    _, by_channel = jax.lax.scan(frame, first, drives, unroll=2)
    return list(by_channel)


def products_of(R1P: Array, *pairs: tuple[Array, Array]) -> tuple[list[Product], Array]:
    """From each product's two rates: those that the scan has, and the substrate's whole rate of loss."""
    products = [Product(*pair) for pair in pairs if pair[0] is not None]
    return products, R1P + sum(product.rate for product in products)


def profile_nodes(profile: np.ndarray) -> np.ndarray:
    """Flip scales and weights, (2, nodes), that average a smooth function over an evenly sampled slice profile.

    This is the Gauss rule of the profile's values, from the Lanczos recurrence (Golub and Welsch, 1969).
    """
    values = np.ravel(profile)
    if np.ndim(profile) > 1 or not _LOWEST_PEAK <= np.abs(values).max() <= _HIGHEST_PEAK:
        raise InputError(
            "The slice profile must be one list of flip-angle scales across the slice, with a peak near 1."
        )
    scales, counts = np.unique(values, return_counts=True)
    if len(scales) <= PROFILE_NODES:
        return np.stack([scales, counts / len(values)])
    # Each row is one of the orthonormal polynomials of the profile, at its values.
    basis = np.full((1, len(values)), len(values) ** -0.5)
    for _ in range(PROFILE_NODES - 1):
        vector = values * basis[-1]
        for _ in range(2):  # twice, against rounding
            vector -= basis.T @ (basis @ vector)
        basis = np.vstack([basis, vector / np.linalg.norm(vector)])
    nodes, vectors = np.linalg.eigh((basis * values) @ basis.T)
    return np.stack([nodes, vectors[0] ** 2])
