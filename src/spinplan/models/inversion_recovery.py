"""T1 from the recovery after an inversion."""

import math
from typing import Annotated

import numpy as np
import scipy

from spinplan.base.engine import Array
from spinplan.declaration.decorator import model
from spinplan.declaration.quantities import Derived, Parameter, Setting
from spinplan.declaration.refinement import FittedSample, Played, Refinement
from spinplan.models.decay import Amplitude, decay

TissueT1 = Annotated[Array, Parameter("ms", bounds=(5, 10_000), typical=(600, 1800))]
InversionTime = Annotated[
    Array, Setting("ms", limits=(25, 5000), step=25, header="InversionTime", plausible=(20, 1e5), by_slice=True)
]

_FULL_INVERSION = (
    'The inversion was taken as perfect. T1 is low by any shortfall, which `known={"efficiency": VALUE}` corrects.'
)
#: No pulse inverts more than everything. An efficiency this high, by so many standard errors, is no rounding of 1.
_IMPOSSIBLE_EFFICIENCY, _STANDARD_ERRORS = 1.05, 4
#: The standard error of a median over that of a mean.
_MEDIAN_ERROR = math.sqrt(math.pi / 2)


@model(name="t1-look-locker", count=8, derived={"T1_apparent": Derived("ms", lambda T1, steady: steady * T1)})
def t1_look_locker(
    S0: Amplitude,
    T1: TissueT1,
    steady: Annotated[Array, Parameter("", bounds=(0.05, 1.5), typical=0.75, nuisance=True)],
    efficiency: Annotated[Array, Parameter("", bounds=(0.45, 1.5), default=1, caveat=_FULL_INVERSION)],
    ti: InversionTime,
) -> Array:
    """A recovery that is read out all along, as in MOLLI. That shortens T1 and the final signal by the factor steady.

    S0 (steady − (steady + efficiency) exp(−ti / T1_apparent)), with T1_apparent = steady T1
    """
    return S0 * (steady - (steady + efficiency) * decay(ti, 1 / (steady * T1)))


def _repeats_within_the_recovery(played: Played) -> bool:
    is_rapid = np.max(played.settings.get("tr", np.inf)) < np.min(played.settings.get("ti", 0))
    return "look-locker" in played.sequence or bool(is_rapid)


def _starts_below_full_inversion(sample: FittedSample) -> bool:
    """Whether the curves start further below zero than they end above it, as only a disturbed recovery does."""
    if "efficiency" not in sample.values:
        return False
    is_fitted = np.isfinite(sample.values["efficiency"])
    if not is_fitted.any():
        return False
    values, errors = sample.values["efficiency"][is_fitted], sample.sd["efficiency"][is_fitted]
    deviation = np.median(abs(values - np.median(values))) / scipy.special.ndtri(0.75)
    scatter = np.fmax(np.median(errors), deviation)
    error = _MEDIAN_ERROR * scatter / math.sqrt(len(values))
    return bool(np.median(values) - _STANDARD_ERRORS * error > _IMPOSSIBLE_EFFICIENCY)


LOOK_LOCKER = Refinement(
    reason="The readout disturbs the recovery, as in MOLLI",
    model=t1_look_locker,
    suits=lambda played: "spin-echo" not in played.sequence,
    needed=_repeats_within_the_recovery,
    shown=_starts_below_full_inversion,
)


@model(
    name="t1-ir",
    refinements=(LOOK_LOCKER,),
    count=5,
    duration="tr / 1000",
    requires="ti < tr",
    played_by={"ti": "inversion", "tr": "repetition"},
)
def t1_ir(
    S0: Amplitude,
    T1: TissueT1,
    efficiency: Annotated[Array, Parameter("", bounds=(0.45, 1.5), typical=0.95, nuisance=True)],
    ti: InversionTime,
    tr: Annotated[Array, Setting("ms", default=math.inf, header="RepetitionTime", plausible=(50, math.inf))],
) -> Array:
    """Inversion recovery with a 90° readout. Without tr, recovery is complete. Magnitude data may cross zero.

    S0 (1 − (1 + efficiency) exp(−ti / T1) + efficiency exp(−tr / T1))
    """
    finite_tr = tr.clip(max=1e9)  # an infinite one has no derivative
    return S0 * (1 - (1 + efficiency) * decay(ti, 1 / T1) + efficiency * decay(finite_tr, 1 / T1))
