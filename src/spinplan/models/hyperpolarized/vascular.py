"""Hyperpolarized [1-¹³C] pyruvate in two compartments, of which only the tissue converts it."""

from typing import Annotated

from spinplan.base.engine import Array, jnp
from spinplan.declaration.decorator import model
from spinplan.declaration.quantities import Input, Parameter
from spinplan.models.hyperpolarized import exchange
from spinplan.models.hyperpolarized import quantities as shared
from spinplan.models.hyperpolarized.late_start import LATE_START
from spinplan.models.spoiled_gradient_echo import FlipScale


def blood(
    t0: shared.Arrival,
    gamma: shared.Shape,
    beta: shared.Width,
    A0: shared.Dose,
    flip: shared.Flip,
    tr: shared.Interval,
) -> Array:
    """A gamma variate, at each frame."""
    return shared.gamma_variate(exchange.frame_times(tr, flip.shape[1]), t0, gamma, beta, A0)


# Pyruvate in the first frame may all be in the blood, so only a product shows that the tissue has some.
_BLOOD = Input(
    "a.u.",
    form=blood,
    anchors=("kve", "vb"),
    initial={"P0": "lactate", **shared.PRODUCT_LEVELS},
    **shared.FEEDING,
)


@model(name="pyruvate-vascular", reference="Bankson and others, 2015.", refinements=LATE_START, **shared.EXPERIMENT)
def pyruvate_vascular(
    kPL: shared.ToLactate,
    kPB: shared.ToBicarbonate,
    kPA: shared.ToAlanine,
    kve: Annotated[Array, Parameter("1/s", (1e-4, 1), 0.02, nuisance=True)],
    vb: Annotated[Array, Parameter("", (0, 0.9), 0.05, nuisance=True)],
    R1P: Annotated[Array, Parameter("1/s", shared.RELAXATION, default=1 / 43)],
    R1L: Annotated[Array, Parameter("1/s", shared.RELAXATION, default=1 / 33)],
    R1B: shared.FixedR1B,
    R1A: shared.FixedR1A,
    P0: shared.FirstLevel,
    L0: shared.FirstLevel,
    B0: shared.FirstBicarbonate,
    Ala0: shared.FirstAlanine,
    B1: FlipScale,
    input: Annotated[Array, _BLOOD],
    flip: shared.Flip,
    tr: shared.Interval,
    pulses: shared.Pulses,
    offset: shared.Offset,
    profile: shared.Profile,
) -> Array:
    """A share vb of the voxel is blood, whose pyruvate is the input. The tissue exchanges with it, and converts.

    With k = kve / (1 − vb), dP/dt = k input − (k + R1P + kPL + kPB + kPA) P and dL/dt = kPL P − (k + R1L) L. A pulse
    reads sin(B1 flip) (vb input + (1 − vb) P). The input is linear between frames, and pulses do not use it up.
    """
    washout = kve / (1 - vb)
    products, loss = exchange.products_of(R1P + washout, (kPL, R1L), (kPB, R1B), (kPA, R1A))
    products = [product._replace(relaxation=product.relaxation + washout) for product in products]
    angles, scales = flip * pulses, B1 * profile[0]
    reading = exchange.readout(angles, scales, profile[1])
    growth = jnp.diff(input, append=input[-1:]) / exchange.intervals(tr, len(input))
    substrate = exchange.fed(loss, P0, [washout * input, washout * growth], reading, tr)
    tissue = exchange.signals(substrate, products, shared.scanned(L0, B0, Ala0), reading, tr, offset)
    # Fresh blood meets every pulse of a train.
    blood_gain = jnp.sin(jnp.radians(angles[0])[..., None] * scales).mean(axis=1) @ profile[1]
    in_tissue, *formed = ((1 - vb) * signal for signal in tissue)
    return exchange.stacked([in_tissue + vb * blood_gain * input, *formed])
