"""T1rho as the preparation's pulses leave it, off resonance and with a wrong B1."""

from typing import Annotated

import numpy as np

from spinplan.base.engine import Array, jax, jnp
from spinplan.declaration.decorator import model
from spinplan.declaration.quantities import Parameter, Precomputed, Setting
from spinplan.models.decay import KNEE, Amplitude, CartilageT1rho, SpinLockTime, decay
from spinplan.models.preparations import LOCK_FREQUENCY, QUARTER_TURN, SPIN_LOCKS, Lock, Turn

#: From Hz to radians a millisecond.
_RADIANS_PER_MS = 2 * np.pi / 1000
#: Keeps the axis of a field of 0 Hz defined. It is far below any field that turns a spin within a scan.
_LEAST_FIELD = 1e-9

#: The x, y and z parts of a magnetisation or an axis, each with one value a measurement.
Vector = tuple[Array, Array, Array]


def pulse_table(
    preparation: Annotated[Array, Setting("", default=0, per="scan", choices=tuple(SPIN_LOCKS))],
) -> np.ndarray:
    """A row for each pulse: its share of the lock time, its quarter turns, and the cosine and sine of its phase."""
    rows = []
    for pulse in list(SPIN_LOCKS.values())[int(preparation)]:
        assert isinstance(pulse, Lock | Turn)
        length = (pulse.share, 0) if isinstance(pulse, Lock) else (0, pulse.angle / 90)
        rows.append([*length, np.cos(np.radians(pulse.phase)), np.sin(np.radians(pulse.phase))])
    return np.array(rows)


_PLAYED_BY = {
    "tsl": "spin lock",
    "fsl": "lock frequency",
    "preparation": "lock preparation",
    "pulse": "pulse length",
    "gap": "pulse gap",
    "cycled": "phase cycle",
}


@model(name="t1rho-bloch", count=3, **{**KNEE, "played_by": _PLAYED_BY})
def t1rho_bloch(
    S0: Amplitude,
    T1rho: CartilageT1rho,
    B0: Annotated[Array, Parameter("Hz", bounds=(-2000, 2000), typical=(-100, 100), default=0)],
    B1: Annotated[Array, Parameter("", bounds=(0.05, 3), typical=(0.85, 1.15), default=1)],
    T1: Annotated[Array, Parameter("ms", bounds=(5, 10_000), default=1200)],
    tsl: SpinLockTime,
    fsl: Annotated[Array, Setting("Hz", default=LOCK_FREQUENCY, plausible=(10, 1e5))],
    pulse: Annotated[Array, Setting("ms", default=QUARTER_TURN, per="scan", plausible=(0.01, 20))],
    gap: Annotated[Array, Setting("ms", default=0, per="scan", plausible=(0.001, 20))],
    cycled: Annotated[Array, Setting("", default=0, per="scan", choices=("no", "yes"))],
    pulses: Annotated[Array, Precomputed(pulse_table)],
) -> Array:
    """Relaxation time under a spin lock, with the preparation's pulses played off resonance and at a scaled B1.

    S0 Mz, from the Bloch equations with T2 = T1rho. The preparation is plain, refocused (or composite), witschey or
    balanced. A 90° block pulse takes the time pulse, and gap lies between pulses. With cycled, the signal is half the
    difference of a phase-cycled pair.
    """
    share, quarter_turns, cos_phase, sin_phase = pulses.T[..., None]
    lengths = share * tsl + quarter_turns * pulse
    fields = B1 * jnp.where(share > 0, fsl, 1000 / (4 * pulse))
    gaps = jnp.broadcast_to(gap, lengths.shape)
    return S0 * left_on_z((gaps, lengths, fields * cos_phase, fields * sin_phase), B0, T1, T1rho, cycled)


def left_on_z(pulses: tuple[Array, Array, Array, Array], B0: Array, T1: Array, T2: Array, cycled: Array) -> Array:
    """Mz over M0 after block pulses, from rest; with `cycled` 1, half the difference of a phase-cycled pair.

    `pulses` holds, each with pulses along its first axis: the ms before a pulse, its length in ms, and its field along
    x and along y in Hz. The further axes broadcast with `B0` in Hz and the relaxation times in ms.
    """
    offset = _RADIANS_PER_MS * B0

    def play(before: Vector, pulse: tuple[Array, Array, Array, Array]) -> tuple[Vector, Array]:
        gap, length, along_x, along_y = pulse
        before = _precessed(before, gap, offset, T1, T2)
        field = (_RADIANS_PER_MS * along_x, _RADIANS_PER_MS * along_y, offset)
        after, unturned = _nutated(before, length, field, T1, T2)
        return after, after[2] - cycled * unturned

    zero = jnp.zeros(jnp.broadcast_shapes(jnp.shape(B0), *(each.shape[1:] for each in pulses)))
    _, longitudinal = jax.lax.scan(play, (zero, zero, zero + 1), pulses)
    return longitudinal[-1]


def _precessed(magnetisation: Vector, time: Array, offset: Array, T1: Array, T2: Array) -> Vector:
    """The magnetisation after `time` ms without RF, `offset` radians a ms off resonance."""
    x, y, z = magnetisation
    left = decay(time, 1 / T2)
    cos, sin = left * jnp.cos(offset * time), left * jnp.sin(offset * time)
    return x * cos - y * sin, x * sin + y * cos, 1 - (1 - z) * decay(time, 1 / T1)


def _nutated(magnetisation: Vector, time: Array, field: Vector, T1: Array, T2: Array) -> tuple[Vector, Array]:
    """The magnetisation after `time` ms in a `field` in radians a ms, and the part of its z that ignores the RF phase.

    Relaxation is averaged over a turn about the field, which gives a closed form. The error is of the order of one
    over T2 times the field: 0.7% of what lies off the axis, at 500 Hz and 45 ms.
    """
    strength = jnp.sqrt(sum(part**2 for part in field) + _LEAST_FIELD**2)
    axis_x, axis_y, axis_z = (part / strength for part in field)
    rate_along = axis_z**2 / T1 + (1 - axis_z**2) / T2
    rate_across = (1 / T1 + 2 / T2 - rate_along) / 2
    left_along, left_across = decay(time, rate_along), decay(time, rate_across)
    cos, sin = left_across * jnp.cos(strength * time), left_across * jnp.sin(strength * time)
    regrown = axis_z / (T1 * rate_along) * (1 - left_along)

    x, y, z = magnetisation
    along = (axis_x * x + axis_y * y + axis_z * z) * (left_along - cos) + regrown
    after = (
        x * cos + (axis_y * z - axis_z * y) * sin + axis_x * along,
        y * cos + (axis_z * x - axis_x * z) * sin + axis_y * along,
        z * cos + (axis_x * y - axis_y * x) * sin + axis_z * along,
    )
    return after, z * cos + axis_z * (axis_z * z * (left_along - cos) + regrown)
