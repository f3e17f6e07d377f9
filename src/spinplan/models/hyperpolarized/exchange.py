"""One-way exchange from a hyperpolarized substrate to its products, read by trains of pulses.

The inflow is constant or linear from one substrate reading to the next, so each step has a closed form.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from spinplan.base.engine import Array, jax, jnp
from spinplan.base.errors import InputError
from spinplan.numerics.cholesky import dot, total

#: The positions that stand for a slice profile. Their Gauss rule is exact for polynomials up to degree 15.
PROFILE_NODES = 8
#: A profile scales the flip angle, so a peak outside this range means another unit, such as degrees or percent.
_LOWEST_PEAK, _HIGHEST_PEAK = 0.5, 1.5
#: Below this, (1 − exp(−x)) / x loses digits, while its series of four terms is within 1e-14.
_SERIES_LIMIT = 1e-3

Pair = tuple[Array, Array]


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


class Substrate(NamedTuple):
    """The course of the substrate.

    Attributes:
        loss: The rate at which it relaxes and is converted, in 1/s.
        level: Its magnetisation just before each reading, (frames, positions).
        inflow: What arrives each second (frames,), from each reading to the next. If that is not constant, a second
            term says how fast it grows.
    """

    loss: Array
    level: Array
    inflow: Sequence[Array]


def fed(loss: Array, first: Array, inflow: Sequence[Array], pulses: PulseEffect, tr: Array) -> Substrate:
    """The substrate that an inflow builds up, from its `first` level."""
    times = _step_times(tr, pulses)

    def step(level: Array, left: Array, inflow: Sequence[Array], shares: Sequence[Array]) -> tuple[Array, Array]:
        return dot(shares, [level * left, *inflow]), level

    shares = [jnp.exp(-loss * times), *_built_up(loss, times, len(inflow))]
    level = _over_frames(step, jnp.full_like(pulses.left[0, 0], first), pulses.left[0], inflow, shares)
    return Substrate(loss, level, inflow)


def carried(loss: Array, mean: Array, weight: Array, pulses: PulseEffect, tr: Array) -> Substrate:
    """The substrate under the constant inflow that carries it from each reading to the next.

    The whole slice gets the same inflow. After the last reading, that stays as it was.

    Args:
        loss: The rate at which the substrate relaxes and is converted, in 1/s.
        mean: Its mean magnetisation (frames,) just before each reading.
        weight: The share (frames, positions) that each position in the slice has in that mean.
        pulses: What the readings do.
        tr: The time between frames, in s.
    """
    times = _step_times(tr, pulses)

    def step(state: Pair, left: Array, target: Pair, is_last: Array, shares: Pair) -> tuple[Pair, Pair]:
        (level, inflow), (next_mean, next_weight), (kept, per_gain) = state, target, shares
        surviving = kept * left * level
        gained = next_mean - total(next_weight * surviving)
        inflow = jnp.where(is_last, inflow, gained * per_gain)
        return (surviving + gained, inflow), (level, inflow)

    first = jnp.full_like(weight[0], mean[0]), jnp.zeros(())
    target = jax.lax.pad(mean[1:], jnp.zeros((), mean.dtype), [(0, 1, 0)]), jnp.roll(weight, -1, axis=0)
    is_last = np.arange(len(mean)) == len(mean) - 1
    shares = jnp.exp(-loss * times), 1 / filled(loss, times)
    level, inflow = _over_frames(step, first, pulses.left[0], target, is_last, shares)
    return Substrate(loss, level, [inflow])


def signals(
    substrate: Substrate,
    products: Sequence[Product],
    initial: Sequence[Array],
    pulses: PulseEffect,
    tr: Array,
    offset: Array,
) -> list[Array]:
    """The signal (frames,) of the substrate and then of each product, summed over the slice.

    Args:
        substrate: What the products form from.
        products: The rates of each product.
        initial: The magnetisation of each at the substrate's first reading, or at its own if that is earlier.
        pulses: What the readings do.
        tr: The time from each frame to the next, in s: one value, or one for each.
        offset: When each channel is read within a frame (channels,), in s.
    """
    rows = [total((substrate.level * pulses.signal[0]).T)]
    for channel, (product, first) in enumerate(zip(products, initial, strict=True), 1):
        rows.append(_product_signal(substrate, product, first, pulses, channel, tr, offset[channel] - offset[0]))
    return rows


def stacked(rows: Sequence[Array]) -> Array:
    """As `jnp.stack`. Over many voxels, that reorders their memory, which takes longer than the kinetics do."""
    places, table = np.arange(len(rows))[:, None], rows[0]
    for place in range(1, len(rows)):
        table = jnp.where(places == place, rows[place], table)
    return table


def _product_signal(
    substrate: Substrate, product: Product, first: Array, pulses: PulseEffect, channel: int, tr: Array, lag: Array
) -> Array:
    """The signal (frames,) of a product, whose readings follow the substrate's by `lag` seconds."""

    def shares(time: Array) -> list[Array]:
        """What its own level, the substrate and each term of the inflow add to it in this time."""
        kept = jnp.exp(-product.relaxation * time)
        passed = [kept * filled(substrate.loss - product.relaxation, time)]
        # Each term of the inflow is the integral of the one before, and so is what it passes on.
        for in_substrate in _built_up(substrate.loss, time, len(substrate.inflow)):
            passed.append((in_substrate - passed[-1]) / product.relaxation)
        return [kept, *(product.rate * share for share in passed)]

    # A product that is read ahead of the substrate has its reading n + 1 within the substrate's step n.
    # Its first reading then comes before step 0, and has already used some of it up.
    is_ahead, times, left = lag < 0, _step_times(tr, pulses), pulses.left[channel]
    start = first * jnp.where(is_ahead, left[0] * jnp.exp(product.relaxation * lag), 1)
    taken = 1 - jnp.where(is_ahead, jnp.roll(left, -1, axis=0), left)
    delay = jnp.where(is_ahead, lag + times, lag)

    def step(state: Pair, course: Substrate, pulse: Sequence[Array], added: _ProductStep) -> tuple[Pair, Array]:
        (level, last_reading), (substrate_left, gain, taken) = state, pulse
        sources = [level, course.level * substrate_left, *course.inflow]
        reading = dot(added.to_reading, sources)
        following = dot(added.whole, sources) - taken * reading * added.after_reading
        return (following, reading), total(gain * jnp.where(is_ahead, last_reading, reading))

    steps = _ProductStep(shares(delay), shares(times), jnp.exp(-product.relaxation * (times - delay)))
    pulse = pulses.left[0], pulses.signal[channel], taken
    return _over_frames(step, (start, jnp.full_like(start, first)), substrate, pulse, steps)


class _ProductStep(NamedTuple):
    """What each source adds to a product: by its reading, and by the end of a step.

    `after_reading` is the share that survives from the one to the other.
    """

    to_reading: list[Array]
    whole: list[Array]
    after_reading: Array


def _over_frames(step: Callable[..., tuple[Any, Any]], first: Any, *arguments: Any) -> Any:
    """The output of `step(state, *arguments)` in each frame. Each array among those has frames first, or is a scalar.

    Over many voxels, work inside this loop is faster than on whole curves, whose memory would have to be reordered.
    """
    leaves, structure = jax.tree.flatten(arguments)

    def frame(state: Any, rows: list[Array | None]) -> tuple[Any, Any]:
        own = [leaf if row is None else row for leaf, row in zip(leaves, rows, strict=True)]
        return step(state, *jax.tree.unflatten(structure, own))

    return jax.lax.scan(frame, first, [leaf if jnp.ndim(leaf) else None for leaf in leaves])[1]


def _step_times(tr: Array, pulses: PulseEffect) -> Array:
    """The length of each step. Even steps share one value, which spares the work of each."""
    return intervals(tr, pulses.left.shape[1]) if jnp.ndim(tr) else tr


def _built_up(loss: Array, time: Array, terms: int) -> list[Array]:
    """The substrate that a unit inflow builds up; and, with two `terms`, that of one which grows at a unit rate."""
    steady = filled(loss, time)
    return [steady] if terms == 1 else [steady, (time - steady) / loss]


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
