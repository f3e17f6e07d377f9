"""T1 from the recovery after an inversion."""

import math
from typing import Annotated

from spinplan.base.engine import Array
from spinplan.declaration.decorator import model
from spinplan.declaration.quantities import Parameter, Setting
from spinplan.models.decay import Amplitude, decay

TissueT1 = Annotated[Array, Parameter("ms", bounds=(5, 10_000), typical=(600, 1800))]
InversionTime = Annotated[
    Array, Setting("ms", limits=(25, 5000), step=25, header="InversionTime", plausible=(20, 1e5), by_slice=True)
]


@model(
    name="t1-ir", count=5, duration="tr / 1000", requires="ti < tr", played_by={"ti": "inversion", "tr": "repetition"}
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
