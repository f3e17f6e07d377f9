"""T1rho against the lock's frequency."""

from typing import Annotated

from spinplan.base.engine import Array
from spinplan.declaration.decorator import model
from spinplan.declaration.quantities import Parameter, Setting
from spinplan.models.decay import KNEE, Amplitude, SpinLockTime, decay
from spinplan.noise import Complex


@model(
    name="t1rho-dispersion",
    count=12,
    noise=Complex(snr=176.8),
    duration=KNEE["duration"],
    shots=KNEE["shots"],
    played_by={"tsl": "spin lock", "fsl": "lock frequency"},
)
def t1rho_dispersion(
    S0: Amplitude,
    R0: Annotated[Array, Parameter("1/s", bounds=(0.2, 2000), typical=(15, 30))],
    Rex: Annotated[Array, Parameter("1/s", bounds=(0, 2000), typical=(4, 12))],
    Fc: Annotated[Array, Parameter("Hz", bounds=(10, 20_000), typical=(200, 500))],
    tsl: SpinLockTime,
    fsl: Annotated[Array, Setting("Hz", limits=(100, 1000), step=50, header="SpinLockFrequency", plausible=(10, 1e5))],
) -> Array:
    """The fall of R1rho with the lock's frequency, as chemical exchange causes it.

    S0 exp(−tsl (R0 + Rex / (1 + (fsl / Fc)²)) / 1000)
    """
    return S0 * decay(tsl, (R0 + Rex / (1 + (fsl / Fc) ** 2)) / 1000)
