"""The parameters, the settings and the bolus that the models of hyperpolarized [1-¹³C] pyruvate share."""

from typing import Annotated, Any

import numpy as np

from spinplan.base.engine import Array, jnp
from spinplan.base.errors import InputError
from spinplan.declaration.quantities import Parameter, Setting
from spinplan.declaration.resonances import Resonances
from spinplan.models.departures import OF_PYRUVATE
from spinplan.models.hyperpolarized import exchange
from spinplan.models.hyperpolarized.flip_schedules import SCHEDULES
from spinplan.models.hyperpolarized.model_free import MODEL_FREE_MAPS
from spinplan.noise import Rician

#: More pulses than this in one frame is a mistake, and would take long to compile.
_MOST_PULSES = 256
#: A rate may lie below zero, or noise could only push a small one up. No voxel worth keeping scatters to this limit.
RATE = (0, 1)
RELAXATION = (0.002, 0.5)
#: The relaxation of lactate and alanine, in 1/s, wherever it is held and not estimated.
HELD_RELAXATION = 1 / 25
#: Each rate of conversion, and each level at the first frame, with the channel that shows it.
RATES = {"kPL": "lactate", "kPB": "bicarbonate", "kPA": "alanine"}
PRODUCT_LEVELS = {"L0": "lactate", "B0": "bicarbonate", "Ala0": "alanine"}
#: What every input function here has in common. An SNR is that of pyruvate's peak under a constant 20°, every 3 s.
FEEDING: dict[str, Any] = {
    "rates": RATES,
    "through_first_channel": True,
    "reference": {"flip": 20, "tr": 3},
    "strength": "peak_SNR",
}


def _pulse_train(count: np.ndarray) -> np.ndarray:
    if count not in range(1, _MOST_PULSES + 1):
        raise InputError(f"pulses must be a whole number from 1 to {_MOST_PULSES}; got {count}.")
    return np.ones(int(count))


ToLactate = Annotated[Array, Parameter("1/s", RATE, 0.07)]
ToBicarbonate = Annotated[Array, Parameter("1/s", RATE, 0.01, channel="bicarbonate")]
ToAlanine = Annotated[Array, Parameter("1/s", RATE, 0.01, channel="alanine")]
Perfusion = Annotated[Array, Parameter("1/s", (0, np.inf), 0.055, amplitude=True)]
FirstLevel = Annotated[Array, Parameter("a.u.", default=0, nuisance=True)]
FirstBicarbonate = Annotated[Array, Parameter("a.u.", default=0, nuisance=True, channel="bicarbonate")]
FirstAlanine = Annotated[Array, Parameter("a.u.", default=0, nuisance=True, channel="alanine")]
FixedR1B = Annotated[Array, Parameter("1/s", RELAXATION, default=1 / 15, channel="bicarbonate")]
FixedR1A = Annotated[Array, Parameter("1/s", RELAXATION, default=HELD_RELAXATION, channel="alanine")]
Arrival = Annotated[Array, Parameter("s", (-60, 120), 3.2596, nuisance=True)]
Shape = Annotated[Array, Parameter("", (0.2, 20), 2.1430, nuisance=True)]
Width = Annotated[Array, Parameter("s", (0.2, 60), 3.4658, nuisance=True)]
Dose = Annotated[Array, Parameter("a.u.", (0, np.inf), 1.0411e4, amplitude=True)]

Flip = Annotated[Array, Setting("deg", limits=(0, 90), per="sample", start=5)]
Interval = Annotated[Array, Setting("s", typical=2, per="scan", plausible=(0.02, 60), uneven=True)]
Pulses = Annotated[Array, Setting("", default=1, per="scan", prepare=_pulse_train)]
Offset = Annotated[Array, Setting("s", default=0, per="channel")]
Profile = Annotated[Array, Setting("", default=1, per="table", prepare=exchange.profile_nodes)]

# The experiment of the flip-angle paper, whose Table I gives the noise as a variance.
EXPERIMENT = {
    "channels": ("pyruvate", "lactate", "bicarbonate", "alanine"),
    "count": 30,
    "noise": Rician(sigma=23608**0.5),
    "duration": "tr",
    "requires": "offset**2 < tr**2",
    "smoothing": 0.1,
    "schedules": SCHEDULES,
    "departures": OF_PYRUVATE,
    "statistics": MODEL_FREE_MAPS,
    "resonances": Resonances(
        nucleus="13C",
        megahertz_per_tesla=10.7084,
        shifts={"pyruvate": 171, "lactate": 183.2, "bicarbonate": 161, "alanine": 176.6, "hydrate": 179.4, "urea": 163},
        headers={"tr": "RepetitionTime", "flip": "ExcitationFlipAngle"},
    ),
}


def gamma_variate(time: Array, t0: Array, gamma: Array, beta: Array, A0: Array) -> Array:
    """A0 (t − t0)^gamma exp(−(t − t0) / beta) after t0, and zero before."""
    has_arrived = time > t0
    since = jnp.where(has_arrived, time - t0, 1)
    return jnp.where(has_arrived, A0 * since**gamma * jnp.exp(-since / beta), 0)


def bolus(t0: Arrival, gamma: Shape, beta: Width, A0: Dose, flip: Flip, tr: Interval) -> Array:
    """A gamma variate, at the end of the step that follows each frame."""
    return gamma_variate(jnp.cumsum(exchange.intervals(tr, flip.shape[1])), t0, gamma, beta, A0)


def scanned(*levels: Array | None) -> list[Array]:
    """The levels of the channels that the scan has."""
    return [level for level in levels if level is not None]
