"""Rates that may scatter below zero, as an unbiased estimate of a small one must.

Signed data shows a negative rate as it is. Magnitudes do not: near zero they measure only the signal's power. There a
negative signal s stands for a power of −s², which is to say data that lies below its noise floor, and the likelihood
is continued to it. The estimate is then as often below the truth as above it, however small that is.
"""

from collections.abc import Mapping
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from spinplan.base.engine import Array
from spinplan.core.noise_floor import FloorRemoval
from spinplan.fitting.problem import FitProblem
from spinplan.noise import Deviance, Noise, in_phase, over_samples
from spinplan.numerics.cholesky import Vector, total

#: A start has at least this share of a rate's typical value, so that its channel has a curve to scale.
_LEAST_START = 1e-3
#: A 95% interval reaches so many standard errors to each side.
_INTERVAL = 1.96
#: At so many errors from zero, a free phase raises a rate by an eighth of its error, and the likeliest value stands.
_PHASE_IS_CLEAR = 4


class ScaledChannel(NamedTuple):
    """A row of the signal, and the places among the free parameters of the rate and any levels that scale it."""

    row: int
    rate: int
    levels: tuple[int, ...]
    typical: float


def scaled_channels(problem: FitProblem) -> tuple[ScaledChannel, ...]:
    """The channels whose rate is estimated."""
    model, free = problem.model, problem.free
    initial: Mapping[str, str] = model.input.initial if model.input else {}
    return tuple(
        ScaledChannel(
            row=model.channels.index(channel),
            rate=free.index(name),
            levels=tuple(free.index(level) for level in free if initial.get(level) == channel),
            typical=model.parameters[name].centre,
        )
        for name, channel in problem.rates.items()
    )


def is_negative(channels: tuple[ScaledChannel, ...], values: Vector, signal: Array) -> Array:
    """The samples that a negative rate or level puts below zero. The sign that a pulse past 90° gives is lost."""
    rows = [jnp.zeros(signal.shape[-1], bool)] * len(signal)
    for channel in channels:
        for place in (channel.rate, *channel.levels):
            rows[channel.row] = rows[channel.row] | (values[place] < 0)
    return jnp.stack(rows)[:, None] & (signal < 0)


def continued(noise: Noise, signal: Array, data: Array, negative: Array) -> Deviance:
    """The likelihood of magnitudes, and for `negative` samples least squares on their power.

    The two meet at zero with the same slope in the power, whose variance there is twice the noise's dimensions.
    """
    above = noise.compare(jnp.where(negative, 0, signal), data)
    deficit = jnp.where(negative, signal, 0)
    excess = data[0] ** 2 - noise.dimensions
    cost = deficit**2 * (2 * excess + deficit**2) / (2 * noise.dimensions)
    residual = -deficit * (excess + deficit**2) / noise.dimensions
    return Deviance(above.cost + over_samples(cost), above.residual + residual)


def least_information(problem: FitProblem) -> float:
    """The weight of a sample under the floor, where its own falls to zero and would leave a rate no finite error.

    With this weight, a rate that fills half the frames has about the error of the least rate that can be seen.
    """
    if not (problem.rates and problem.noise.has_floor):
        return 0.0
    return float(2 / np.sqrt(problem.noise.dimensions * problem.scan.count))


def widened(channels: tuple[ScaledChannel, ...], noise: Noise, values: Vector, errors: Vector) -> Vector:
    """Standard errors whose 95% intervals hold those of the rates' powers.

    The error of a power is 2 |rate| times that of the rate, down to the least rate that can be seen. Near zero, the
    root makes an interval lopsided, so its longer side counts.
    """
    errors = list(errors)
    for channel in channels if noise.has_floor else ():
        rate, error = values[channel.rate], errors[channel.rate]
        power = rate * abs(rate)
        reach = 2 * _INTERVAL * error * jnp.maximum(abs(rate), error)
        upwards = jnp.sqrt(jnp.maximum(power + reach, 0)) - rate
        downwards = jnp.where(power < reach, jnp.sqrt(reach), 0)
        errors[channel.rate] = jnp.maximum(error, jnp.maximum(upwards, downwards) / _INTERVAL)
    return errors


def without_phase_bias(
    channels: tuple[ScaledChannel, ...], removal: FloorRemoval, values: Vector, errors: Vector
) -> tuple[list[Array], list[Array]]:
    """Rates from complex data, and their errors. With its phase free, each is a noisy length, and so has a floor."""
    values, errors = list(values), list(errors)
    for channel in channels:
        if not channel.levels:  # A level fixes the phase.
            error = errors[channel.rate]
            length = values[channel.rate] / error
            share = jnp.clip(_PHASE_IS_CLEAR - length, 0, 1)
            values[channel.rate] += share * (removal.signed(length) - length) * error
            errors[channel.rate] *= 1 + share * (removal.error(length) - 1)
    return values, errors


def matched(channels: tuple[ScaledChannel, ...], noise: Noise, values: Vector, signal: Array, data: Array) -> Vector:
    """`values` with each rate scaled so that its channel of their `signal` matches the data, in closed form."""
    values = list(values)
    measured = data[0] ** 2 - noise.dimensions if noise.has_floor else in_phase(data)
    for channel in channels:
        curve = signal[channel.row] ** 2 if noise.has_floor else signal[channel.row]
        ratio = total(curve * measured[channel.row]) / total(curve**2)
        if noise.has_floor:
            ratio = jnp.sign(ratio) * jnp.sqrt(abs(ratio))
        elif noise.keeps_phase:
            ratio = abs(ratio)
        values[channel.rate] = values[channel.rate] * jnp.where(jnp.isfinite(ratio), ratio, 1)
    return values


def lifted(channels: tuple[ScaledChannel, ...], values: Vector) -> Vector:
    """`values` with no rate at zero."""
    values = list(values)
    for channel in channels:
        values[channel.rate] = jnp.maximum(values[channel.rate], _LEAST_START * channel.typical)
    return values
