"""T1rho and T2 in one scan."""

from typing import Annotated

from spinplan.base.engine import Array, jnp
from spinplan.declaration.decorator import model
from spinplan.declaration.quantities import Parameter, Setting
from spinplan.models.decay import KNEE, Amplitude, CartilageT1rho, decay


@model(
    name="t1rho-t2",
    count=5,
    noise=KNEE["noise"],
    duration="128 * (tsl + te + 486.4 + 1000) / 1000",
    shots=KNEE["shots"],
    requires="tsl * te <= 0",
    played_by={"tsl": "spin lock", "te": "T2 preparation", "overhead": "lock overhead"},
)
def t1rho_t2(
    S0: Amplitude,
    T1rho: CartilageT1rho,
    T2: Annotated[Array, Parameter("ms", bounds=(0.5, 10_000), typical=(20, 60))],
    tsl: Annotated[Array, Setting("ms", limits=(0, 55), step=1, header="SpinLockTime")],
    te: Annotated[Array, Setting("ms", limits=(0, 78), step=6, header="EchoTime")],
    overhead: Annotated[Array, Setting("ms", default=0, per="scan", plausible=(0.01, 50))],
) -> Array:
    """T1rho and T2 from one scan, in which each measurement has a spin lock or a T2 preparation.

    S0 exp(−tsl / T1rho − te / T2). The image with neither serves both. Where te is 0, overhead stands in for it: the
    time that a spin lock's other pulses keep the magnetisation transverse.
    """
    return S0 * decay(tsl, 1 / T1rho) * decay(jnp.where(te > 0, te, overhead), 1 / T2)
