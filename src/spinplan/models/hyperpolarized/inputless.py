"""The products of hyperpolarized [1-¹³C] pyruvate, driven by each voxel's measured pyruvate curve."""

from typing import Annotated

from spinplan.base.engine import Array, jax, jnp
from spinplan.declaration.decorator import model
from spinplan.declaration.quantities import Input, Parameter
from spinplan.models.hyperpolarized import exchange
from spinplan.models.hyperpolarized import quantities as shared
from spinplan.models.hyperpolarized.late_start import LATE_START
from spinplan.models.spoiled_gradient_echo import FlipScale

#: A frame that shows less of the magnetisation than this, as a pulse under 0.06° does, says nothing about it.
_LEAST_GAIN = 1e-3

FixedR1P = Annotated[Array, Parameter("1/s", shared.RELAXATION, default=1 / 30)]


def perfused(
    kPL: shared.ToLactate,
    kPB: shared.ToBicarbonate,
    kPA: shared.ToAlanine,
    R1P: FixedR1P,
    B1: FlipScale,
    kTRANS: shared.Perfusion,
    t0: shared.Arrival,
    gamma: shared.Shape,
    beta: shared.Width,
    A0: shared.Dose,
    flip: shared.Flip,
    tr: shared.Interval,
    pulses: shared.Pulses,
    profile: shared.Profile,
) -> Array:
    """The pyruvate signal of tissue that a bolus feeds, for simulations and designs."""
    _, loss = exchange.products_of(R1P, (kPL, R1P), (kPB, R1P), (kPA, R1P))
    reading = exchange.readout(flip[:1] * pulses, B1 * profile[0], profile[1])
    inflow = kTRANS * shared.bolus(t0, gamma, beta, A0, flip, tr)
    substrate = exchange.fed(loss, jnp.zeros(()), [inflow], reading, tr)
    return exchange.signals(substrate, [], [], reading, tr, jnp.zeros(1))[0]


_MEASURED = Input("a.u.", form=perfused, measured=True, initial=shared.PRODUCT_LEVELS, **shared.FEEDING)


@model(
    name="pyruvate-inputless",
    reference="Khegai and others, 2014; Larson and others, 2018.",
    refinements=LATE_START,
    **shared.EXPERIMENT,
)
def pyruvate_inputless(
    kPL: shared.ToLactate,
    kPB: shared.ToBicarbonate,
    kPA: shared.ToAlanine,
    L0: shared.FirstLevel,
    B0: shared.FirstBicarbonate,
    Ala0: shared.FirstAlanine,
    R1P: FixedR1P,
    R1L: Annotated[Array, Parameter("1/s", shared.RELAXATION, default=shared.HELD_RELAXATION)],
    R1B: shared.FixedR1B,
    R1A: shared.FixedR1A,
    B1: FlipScale,
    input: Annotated[Array, _MEASURED],
    flip: shared.Flip,
    tr: shared.Interval,
    pulses: shared.Pulses,
    offset: shared.Offset,
    profile: shared.Profile,
) -> Array:
    """The measured pyruvate drives its products, so no input function is needed.

    dL/dt = kPL P − R1L L, from L0 at the first frame. A constant inflow carries each sample of P to the next.
    """
    products, loss = exchange.products_of(R1P, (kPL, R1L), (kPB, R1B), (kPA, R1A))
    reading = exchange.readout(flip * pulses, B1 * profile[0], profile[1])
    nominal = exchange.readout(flip[:1] * pulses, profile[0], profile[1])
    seen = abs(nominal.signal[0].sum(axis=1)) > _LEAST_GAIN
    per_signal = 1 / jnp.where(seen, reading.signal[0].sum(axis=1), 1)
    weight = jnp.where(seen[:, None], reading.signal[0] * per_signal[:, None], profile[1])
    level = _bridging(seen) @ (input * per_signal)
    substrate = exchange.carried(loss, level, weight, reading, tr)
    _, *formed = exchange.signals(substrate, products, shared.scanned(L0, B0, Ala0), reading, tr, offset)
    return exchange.stacked([input, *formed])


def _bridging(seen: Array) -> Array:
    """The matrix that fills each frame that is not `seen` from its neighbours. Before the first, there is no bolus."""
    count = len(seen)
    frames = jnp.arange(count)
    earlier = jax.lax.cummax(jnp.where(seen, frames, -1))
    later = jax.lax.cummin(jnp.where(seen, frames, count), reverse=True)
    later = jnp.where((later == count) | (earlier < 0), earlier, later)
    share = ((frames - earlier) / jnp.maximum(later - earlier, 1))[:, None]
    return (1 - share) * (earlier[:, None] == frames) + share * (later[:, None] == frames)
