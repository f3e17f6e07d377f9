"""Hyperpolarized [1-¹³C] pyruvate and its products, fed by one input function."""

from typing import Annotated

from spinplan.base.engine import Array
from spinplan.declaration.decorator import model
from spinplan.declaration.quantities import Input, Parameter
from spinplan.models.hyperpolarized import exchange
from spinplan.models.hyperpolarized import quantities as shared
from spinplan.models.hyperpolarized.late_start import LATE_START
from spinplan.models.hyperpolarized.quantities import RELAXATION
from spinplan.models.spoiled_gradient_echo import FlipScale

# Where it is estimated, the first step holds it at the typical value. That lies above zero, because an input that
# cannot be negative would otherwise leave the region's kPL to explain a fast fall of pyruvate.
Washout = Annotated[Array, Parameter("1/s", (-0.5, 2), 0.05, default=0, nuisance=True)]

_ARTERIAL = Input(
    "a.u.",
    form=shared.bolus,
    shared=("R1P", "R1L", "R1B", "R1A", "P0"),
    usual=dict.fromkeys(("R1L", "R1A"), shared.HELD_RELAXATION),
    anchors=("kTRANS", "R1P", "washout"),
    initial={"P0": "pyruvate", **shared.PRODUCT_LEVELS},
    alternative="pyruvate-inputless",
    **shared.FEEDING,
)


@model(
    reference="Maidens J and others. Optimizing flip angles for metabolic rate estimation in hyperpolarized "
    "carbon-13 MRI.",
    refinements=LATE_START,
    **shared.EXPERIMENT,
)
def pyruvate(
    kPL: shared.ToLactate,
    kPB: shared.ToBicarbonate,
    kPA: shared.ToAlanine,
    kTRANS: shared.Perfusion,
    R1P: Annotated[Array, Parameter("1/s", RELAXATION, 0.05, nuisance=True)],
    R1L: Annotated[Array, Parameter("1/s", RELAXATION, 0.05, nuisance=True)],
    R1B: Annotated[Array, Parameter("1/s", RELAXATION, 1 / 15, nuisance=True, channel="bicarbonate")],
    R1A: Annotated[Array, Parameter("1/s", RELAXATION, 0.05, nuisance=True, channel="alanine")],
    washout: Washout,
    P0: shared.FirstLevel,
    L0: shared.FirstLevel,
    B0: shared.FirstBicarbonate,
    Ala0: shared.FirstAlanine,
    B1: FlipScale,
    input: Annotated[Array, _ARTERIAL],
    flip: shared.Flip,
    tr: shared.Interval,
    pulses: shared.Pulses,
    offset: shared.Offset,
    profile: shared.Profile,
) -> Array:
    """Pyruvate flows in and turns into lactate, and into bicarbonate and alanine where those are scanned.

    dP/dt = kTRANS input − (R1P + washout + kPL + kPB + kPA) P and dL/dt = kPL P − R1L L, from kTRANS P0 and kTRANS L0.
    Flow takes pyruvate away at the rate of washout. A pulse reads sin(B1 flip) and leaves cos(B1 flip).
    The input's form is A0 (t − t0)^gamma exp(−(t − t0) / beta).
    """
    products, loss = exchange.products_of(R1P + washout, (kPL, R1L), (kPB, R1B), (kPA, R1A))
    reading = exchange.readout(flip * pulses, B1 * profile[0], profile[1])
    substrate = exchange.fed(loss, P0, [input], reading, tr)
    signals = exchange.signals(substrate, products, shared.scanned(L0, B0, Ala0), reading, tr, offset)
    return kTRANS * exchange.stacked(signals)
