"""T2 from spin echoes: one exponential, and the train that imperfect refocusing pulses really give."""

from typing import Annotated

import numpy as np

from spinplan.base.engine import Array, jnp
from spinplan.base.errors import InputError
from spinplan.base.text import schedule
from spinplan.declaration.decorator import model
from spinplan.declaration.quantities import Parameter, Precomputed, Setting
from spinplan.declaration.refinement import Refinement
from spinplan.models import departures
from spinplan.models.decay import Amplitude, decay
from spinplan.noise import Complex
from spinplan.numerics.power_series import root_of_ratio

TissueT2 = Annotated[Array, Parameter("ms", bounds=(0.5, 10_000), typical=(30, 120))]

#: Places from the middle of the slice, as shares of the way to where nothing is excited.
_PLACES = (np.arange(16) + 0.5) / 16
#: That lies beyond the slice's edge by so many thicknesses, over the pulse's time-bandwidth product.
_SKIRT = 1.8
#: Times from the middle of a pulse, as shares of the way to its end.
_TIMES = (np.arange(32) + 0.5) / 32
#: No pulse overshoots its nominal angle by this share.
_MOST_RIPPLE = 0.5
#: The scales of the angles that a coil can give, and the steps in which the best one is sought.
_B1_BOUNDS, _B1_STEP = (0.2, 1.8), 0.01
#: A smooth maximum with this power is within 0.05% of the larger value where that is twice the other.
_SHARPNESS = 8
#: The refocused slice over the excited one, in steps that move T2 by about 2%. The last is a hard pulse.
_WIDTHS = (0.8, 0.9, 1, 1.1, 1.2, 1.35, 1.5, 1.75, 2, 3, 20)
#: Some scanners discard so many echoes at the start. Headers round an echo time by this share of the spacing.
_MOST_DISCARDED, _ROUNDING = 2, 0.05


def as_shares(profile: np.ndarray) -> np.ndarray:
    """A pulse's profile, unless it seems to be in degrees or radians."""
    if not abs(profile.max() - 1) < _MOST_RIPPLE:
        raise InputError(f"A profile is in shares of the nominal angle, so it reaches about 1; got {profile.max():g}.")
    return profile


Profile = Annotated[Array, Setting("", per="table", default=1, prepare=as_shares)]


def slice_profiles(
    excitation_profile: Profile,
    refocusing_profile: Profile,
    refocusing_width: Annotated[Array, Setting("", per="scan", default=1.2, candidates=_WIDTHS)],
    time_bandwidth: Annotated[Array, Setting("", per="scan", default=2, candidates=(2, 4))],
) -> Array:
    """The share of each nominal angle at equally spaced places in the slice, (excitation and refocusing, places).

    Unless profiles are given, both pulses are sincs of this `time_bandwidth` under a Hann window, and the refocused
    slice is `refocusing_width` times as thick as the excited one.
    """
    lengths = {excitation_profile.size, refocusing_profile.size}
    if lengths == {1}:
        pulse = jnp.sinc(time_bandwidth / 2 * _TIMES) * np.cos(np.pi / 2 * _TIMES) ** 2
        places = _PLACES * (0.5 + _SKIRT / time_bandwidth) / jnp.array([1, refocusing_width])[:, None]
        return jnp.cos(np.pi * time_bandwidth * places[..., None] * _TIMES) @ pulse / pulse.sum()
    if len(lengths) > 1:
        raise InputError("Give both excitation_profile and refocusing_profile, with equally many values.")
    return jnp.stack([jnp.ravel(excitation_profile), jnp.ravel(refocusing_profile)])


def echo_train(angle: Array, left1: Array, left2: Array, count: int) -> Array:
    """The echoes (count, ...) of unit magnetisation under refocusing pulses of `angle` radians.

    `left1` and `left2` are the shares that T1 and T2 leave after one spacing. This is the extended phase graph of a
    CPMG train in closed form: the echoes are the power series of (1 + √(P / Q)) / 2, for two cubics P and Q.
    """
    cosine = jnp.cos(angle)
    both = left1 * left2
    plus = cosine * (left1 + left2)
    minus = cosine * (left1 - left2)
    above = [left2 - plus, both - left2 * plus, both * left2]  # (1 + left2 z) (1 − plus z + both z²)
    below = [-left2 - minus, left2 * minus - both, both * left2]  # (1 − left2 z) (1 − minus z − both z²)
    return root_of_ratio(above, below, count) / 2


def in_one_train(te: Array) -> Array:
    """The echo times, if they are those of one train. The scanner may have discarded its first echoes."""
    if not isinstance(te, np.ndarray):  # A design's own are.
        return te
    numbers = te / (_spacing(te) or np.nan)
    first = np.round(numbers[0])
    if not (1 <= first <= _MOST_DISCARDED + 1 and np.allclose(numbers, first + np.arange(len(te)), atol=_ROUNDING)):
        raise InputError(
            "The echo times of a train are multiples of their spacing, such as 10, 20, 30; "
            f"got {schedule(te, len(te))}. Give them all, and leave any out with `exclude`."
        )
    return te


def best_refocusing(refocusing: np.ndarray, profiles: np.ndarray) -> float:
    """The B1 that refocuses the slice best. Those above it give nearly the same trains as those below."""
    scales = np.arange(*_B1_BOUNDS, _B1_STEP)[1:, None]
    excited = np.sin(scales * np.pi / 2 * profiles[0])
    refocused = (excited * np.sin(scales * np.radians(refocusing) * profiles[1] / 2) ** 2).sum(axis=1)
    is_rising = np.diff(refocused / excited.sum(axis=1)) > 0
    peak = float(scales[np.append(is_rising, False).argmin(), 0])
    # One step short of the peak, where the signal still has a slope.
    return round(peak - _B1_STEP, 3)


def _spacing(te: Array) -> Array:
    return te[0] if len(te) == 1 else (te[-1] - te[0]) / (len(te) - 1)


EchoTimes = Annotated[
    Array, Setting("ms", limits=(5, 40), step=0.5, start=12, header="EchoTime", multiples=True, prepare=in_one_train)
]
Refocusing = Annotated[Array, Setting("deg", limits=(90, 180), default=180, per="scan", header="RefocusingFlipAngle")]


@model(
    name="t2-epg",
    count=10,
    noise=Complex(snr=100),
    tabulate=True,
    schedules={"usual": lambda tissue, settings, shape: {"te": 10}},
)
def t2_epg(
    S0: Amplitude,
    T2: TissueT2,
    B1: Annotated[Array, Parameter("", bounds=_B1_BOUNDS, typical=0.85, nuisance=True, turning_point=best_refocusing)],
    T1: Annotated[Array, Parameter("ms", bounds=(20, 10_000), default=1000)],
    te: EchoTimes,
    refocusing: Refocusing,
    profiles: Annotated[Array, Precomputed(slice_profiles)],
) -> Array:
    """A train of spin echoes, with its stimulated echoes and its slice profile.

    S0 × the slice's sum of sin(B1 90°) × echoes(B1 refocusing, T1, T2), over its sum of sin(90°)
    """
    excitation = np.pi / 2 * profiles[0]
    angles = B1 * jnp.radians(refocusing) * profiles[1]
    spacing = _spacing(te)
    # No T1 is shorter than its T2, but in fluid the one that is held would be.
    longitudinal = (T1**_SHARPNESS + T2**_SHARPNESS) ** (1 / _SHARPNESS)
    echoes = echo_train(angles, decay(spacing, 1 / longitudinal), decay(spacing, 1 / T2), len(te) + _MOST_DISCARDED)
    train = (echoes * jnp.sin(B1 * excitation)).sum(axis=-1) / jnp.sin(excitation).sum()
    return S0 * train[jnp.round(te / spacing).astype(int) - 1]


STIMULATED_ECHOES = Refinement(reason="The train holds stimulated echoes", model=t2_epg)


@model(
    count=4,
    departures=departures.of_decay(lambda T2: T2),
    played_by={"te": "T2 preparation"},
    refinements=(STIMULATED_ECHOES,),
)
def t2(
    S0: Amplitude,
    T2: TissueT2,
    te: Annotated[Array, Setting("ms", limits=(10, 200), step=2, header="EchoTime")],
) -> Array:
    """Spin-echo decay.

    S0 exp(−te / T2)
    """
    return S0 * decay(te, 1 / T2)
