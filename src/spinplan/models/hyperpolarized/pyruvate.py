"""Hyperpolarized [1-¹³C] pyruvate and its products, with a modelled or a measured pyruvate curve."""

from typing import Annotated

import jax
import jax.numpy as jnp
import numpy as np

from spinplan.base.engine import Array
from spinplan.base.errors import InputError
from spinplan.declaration.decorator import model
from spinplan.declaration.quantities import Input, Parameter, Setting
from spinplan.models.hyperpolarized import exchange
from spinplan.models.hyperpolarized.exchange import Product
from spinplan.models.hyperpolarized.flip_schedules import SCHEDULES
from spinplan.models.spoiled_gradient_echo import FlipScale
from spinplan.noise import Rician

#: More pulses than this in one frame is a mistake, and would take long to compile.
_MOST_PULSES = 256
#: A frame that shows less of the magnetisation than this, as a pulse under 0.06° does, says nothing about it.
_LEAST_GAIN = 1e-3


def _pulse_train(count: np.ndarray) -> np.ndarray:
    if count not in range(1, _MOST_PULSES + 1):
        raise InputError(f"pulses must be a whole number from 1 to {_MOST_PULSES}; got {count}.")
    return np.ones(int(count))


RATE, RELAXATION = (0, 1), (0.002, 0.5)
ToLactate = Annotated[Array, Parameter("1/s", RATE, 0.07)]
ToBicarbonate = Annotated[Array, Parameter("1/s", RATE, 0.01, channel="bicarbonate")]
ToAlanine = Annotated[Array, Parameter("1/s", RATE, 0.01, channel="alanine")]
Perfusion = Annotated[Array, Parameter("1/s", (0, np.inf), 0.055, amplitude=True)]
Arrival = Annotated[Array, Parameter("s", (-60, 120), 3.2596, nuisance=True)]
Shape = Annotated[Array, Parameter("", (0.2, 20), 2.1430, nuisance=True)]
Width = Annotated[Array, Parameter("s", (0.2, 60), 3.4658, nuisance=True)]
Dose = Annotated[Array, Parameter("a.u.", (0, np.inf), 1.0411e4, amplitude=True)]
FixedR1P = Annotated[Array, Parameter("1/s", RELAXATION, default=1 / 30)]
Flip = Annotated[Array, Setting("deg", limits=(0, 90), per="sample", start=5)]
Interval = Annotated[Array, Setting("s", typical=2, per="scan", plausible=(0.02, 60))]
Pulses = Annotated[Array, Setting("", default=1, per="scan", prepare=_pulse_train)]
Offset = Annotated[Array, Setting("s", default=0, per="channel")]


def area_ratio(data: np.ndarray, sigma: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The area under the lactate curve over that under the pyruvate curve, and its standard error."""
    pyruvate, lactate = data[:, 0].sum(axis=-1), data[:, 1].sum(axis=-1)
    ratio = lactate / pyruvate
    return ratio, np.sqrt(data.shape[-1]) * np.hypot(sigma[1], ratio * sigma[0]) / abs(pyruvate)


# The experiment of the paper, whose Table I gives the noise as a variance.
EXPERIMENT = {
    "channels": ("pyruvate", "lactate", "bicarbonate", "alanine"),
    "count": 30,
    "noise": Rician(sigma=23608**0.5),
    "duration": "tr",
    "requires": "offset**2 < tr**2",
    "smoothing": 0.1,
    "schedules": SCHEDULES,
    "statistics": {"AUC_ratio": area_ratio},
}


def bolus(t0: Arrival, gamma: Shape, beta: Width, A0: Dose, flip: Flip, tr: Interval) -> Array:
    """A gamma variate, at the end of the step that follows each frame."""
    elapsed = tr * jnp.arange(1, flip.shape[1] + 1) - t0
    since = jnp.where(elapsed > 0, elapsed, 1)
    return jnp.where(elapsed > 0, A0 * since**gamma * jnp.exp(-since / beta), 0)


_ARTERIAL = Input(
    "a.u.", form=bolus, shared=("R1P", "R1L", "R1B", "R1A"), anchors=("kTRANS", "R1P"), through_first_channel=True
)


@model(
    reference="Maidens J and others. Optimizing flip angles for metabolic rate estimation in hyperpolarized "
    "carbon-13 MRI.",
    **EXPERIMENT,
)
def pyruvate(
    kPL: ToLactate,
    kPB: ToBicarbonate,
    kPA: ToAlanine,
    kTRANS: Perfusion,
    R1P: Annotated[Array, Parameter("1/s", RELAXATION, 0.05, nuisance=True)],
    R1L: Annotated[Array, Parameter("1/s", RELAXATION, 0.05, nuisance=True)],
    R1B: Annotated[Array, Parameter("1/s", RELAXATION, 0.05, nuisance=True, channel="bicarbonate")],
    R1A: Annotated[Array, Parameter("1/s", RELAXATION, 0.05, nuisance=True, channel="alanine")],
    B1: FlipScale,
    input: Annotated[Array, _ARTERIAL],
    flip: Flip,
    tr: Interval,
    pulses: Pulses,
    offset: Offset,
    profile: Annotated[Array, Setting("", default=1, per="table", prepare=exchange.profile_nodes)],
) -> Array:
    """Pyruvate flows in and turns into lactate, and into bicarbonate and alanine where those are scanned.

    dP/dt = kTRANS input − (R1P + kPL + kPB + kPA) P and dL/dt = kPL P − R1L L. A pulse reads sin(B1 flip)
    and leaves cos(B1 flip). The input's form is A0 (t − t0)^gamma exp(−(t − t0) / beta).
    """
    products, loss = _products(R1P, (kPL, R1L), (kPB, R1B), (kPA, R1A))
    reading = exchange.readout(flip * pulses, B1 * profile[0], profile[1])
    empty = [jnp.zeros(())] * len(flip)
    return kTRANS * jnp.stack(exchange.signals(loss, products, empty, input, reading, tr, offset))


def perfused(
    kPL: ToLactate,
    kPB: ToBicarbonate,
    kPA: ToAlanine,
    R1P: FixedR1P,
    B1: FlipScale,
    kTRANS: Perfusion,
    t0: Arrival,
    gamma: Shape,
    beta: Width,
    A0: Dose,
    flip: Flip,
    tr: Interval,
    pulses: Pulses,
) -> Array:
    """The pyruvate signal of tissue that a bolus feeds, for simulations and designs."""
    _, loss = _products(R1P, (kPL, R1P), (kPB, R1P), (kPA, R1P))
    reading = exchange.readout(flip[:1] * pulses, B1[None])
    inflow = kTRANS * bolus(t0, gamma, beta, A0, flip, tr)
    return exchange.signals(loss, [], [jnp.zeros(())], inflow, reading, tr, jnp.zeros(1))[0]


_MEASURED = Input(
    "a.u.",
    form=perfused,
    measured=True,
    initial={"L0": "lactate", "B0": "bicarbonate", "Ala0": "alanine"},
    through_first_channel=True,
)


@model(name="pyruvate-inputless", reference="Khegai and others, 2014; Larson and others, 2018.", **EXPERIMENT)
def pyruvate_inputless(
    kPL: ToLactate,
    kPB: ToBicarbonate,
    kPA: ToAlanine,
    L0: Annotated[Array, Parameter("a.u.", default=0, nuisance=True)],
    B0: Annotated[Array, Parameter("a.u.", default=0, nuisance=True, channel="bicarbonate")],
    Ala0: Annotated[Array, Parameter("a.u.", default=0, nuisance=True, channel="alanine")],
    R1P: FixedR1P,
    R1L: Annotated[Array, Parameter("1/s", RELAXATION, default=1 / 25)],
    R1B: Annotated[Array, Parameter("1/s", RELAXATION, default=1 / 25, channel="bicarbonate")],
    R1A: Annotated[Array, Parameter("1/s", RELAXATION, default=1 / 25, channel="alanine")],
    B1: FlipScale,
    input: Annotated[Array, _MEASURED],
    flip: Flip,
    tr: Interval,
    pulses: Pulses,
    offset: Offset,
) -> Array:
    """The measured pyruvate drives its products, so no input function is needed.

    dL/dt = kPL P − R1L L, from L0 at the first frame. A constant inflow carries each sample of P to the next.
    """
    products, loss = _products(R1P, (kPL, R1L), (kPB, R1B), (kPA, R1A))
    reading = exchange.readout(flip * pulses, B1[None])
    before = _magnetisation(input, reading.signal[0, :, 0])
    inflow = exchange.inflow_between(loss, before, reading.left[0, :, 0], tr)
    initial = [level for level in (before[0], L0, B0, Ala0) if level is not None]
    return jnp.stack([input, *exchange.signals(loss, products, initial, inflow, reading, tr, offset)[1:]])


def _products(R1P: Array, *pairs: tuple[Array, Array]) -> tuple[list[Product], Array]:
    """The products that the scan has, and pyruvate's whole rate of loss."""
    products = [Product(*pair) for pair in pairs if pair[0] is not None]
    return products, R1P + sum(product.rate for product in products)


def _magnetisation(signal: Array, gain: Array) -> Array:
    """signal / gain. A frame whose flip angle is about zero shows nothing, so it is filled from its neighbours."""
    seen = abs(gain) > _LEAST_GAIN
    frames = jnp.arange(len(gain))
    level = jnp.append(signal / jnp.where(seen, gain, 1), 0)  # index −1 stands for the time before the bolus
    earlier = jax.lax.cummax(jnp.where(seen, frames, -1))
    later = jax.lax.cummin(jnp.where(seen, frames, len(gain)), reverse=True)
    later = jnp.where((later == len(gain)) | (earlier < 0), earlier, later)
    return level[earlier] + (level[later] - level[earlier]) * (frames - earlier) / jnp.maximum(later - earlier, 1)
