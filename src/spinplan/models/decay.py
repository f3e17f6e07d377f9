"""The decay law, and relaxation under a spin lock in its plain, two-pool, fluid and stretched forms."""

from typing import Annotated

from spinplan.base.engine import Array, jnp
from spinplan.declaration.decorator import model
from spinplan.declaration.quantities import Parameter, Setting
from spinplan.models import departures
from spinplan.noise import Complex

Amplitude = Annotated[Array, Parameter("a.u.", amplitude=True)]
CartilageT1rho = Annotated[Array, Parameter("ms", bounds=(0.5, 5000), typical=(20, 70))]
SpinLockTime = Annotated[Array, Setting("ms", limits=(1, 55), step=1, header="SpinLockTime")]
LongSpinLockTime = Annotated[Array, Setting("ms", limits=(1, 100), step=1, header="SpinLockTime")]

# The knee protocol of the paper: 128 shots, each a spin lock, 64 lines and a rest. Its SNR 30 is 42.43 here.
KNEE = {
    "noise": Complex(snr=42.43),
    "duration": "128 * (tsl + 486.4 + 1000) / 1000",
    "shots": 128,
    "played_by": {"tsl": "spin lock"},
    "reference": "Zibetti MVW and others. Optimization of spin-lock times in T1ρ mapping of knee cartilage: "
    "Cramér-Rao bounds versus matched sampling-fitting.",
}


def decay(time: Array, rate: Array) -> Array:
    """The share of the signal that is left after `time`."""
    return jnp.exp(-time * rate)


@model(count=3, departures=departures.of_spin_lock(lambda T1rho: T1rho), **KNEE)
def t1rho(S0: Amplitude, T1rho: CartilageT1rho, tsl: SpinLockTime) -> Array:
    """Relaxation time under a spin lock.

    S0 exp(−tsl / T1rho)
    """
    return S0 * decay(tsl, 1 / T1rho)


@model(count=3, departures=departures.of_spin_lock(lambda R1rho: 1000 / R1rho), **KNEE)
def r1rho(
    S0: Amplitude,
    R1rho: Annotated[Array, Parameter("1/s", bounds=(0.2, 2000), typical=(1000 / 70, 1000 / 20), reciprocal=True)],
    tsl: SpinLockTime,
) -> Array:
    """Relaxation rate under a spin lock.

    S0 exp(−tsl R1rho / 1000)
    """
    return S0 * decay(tsl, R1rho / 1000)


@model(name="t1rho-biexp", count=8, **{**KNEE, "noise": Complex(snr=176.8)})
def t1rho_biexp(
    S0: Amplitude,
    fraction: Annotated[Array, Parameter("", bounds=(0, 1), typical=(0.4, 0.8))],
    T1rho_long: Annotated[Array, Parameter("ms", bounds=(5, 1000), typical=(30, 80))],
    T1rho_short: Annotated[Array, Parameter("ms", bounds=(0.2, 100), typical=(3, 10))],
    tsl: LongSpinLockTime,
) -> Array:
    """Two pools under a spin lock.

    S0 (fraction exp(−tsl / T1rho_long) + (1 − fraction) exp(−tsl / T1rho_short))
    """
    signal = S0 * (fraction * decay(tsl, 1 / T1rho_long) + (1 - fraction) * decay(tsl, 1 / T1rho_short))
    # Swapped pools give the same curve. Leaving it undefined there keeps a fit on the side that the names promise.
    return signal * jnp.where(T1rho_short <= T1rho_long, 1, jnp.nan)


@model(name="t1rho-fluid", count=5, **{**KNEE, "noise": Complex(snr=176.8)})
def t1rho_fluid(
    S0: Amplitude,
    T1rho: CartilageT1rho,
    fluid_fraction: Annotated[Array, Parameter("", bounds=(0, 0.9), typical=(0.05, 0.15), nuisance=True)],
    T1rho_fluid: Annotated[Array, Parameter("ms", bounds=(100, 10_000), default=500)],
    tsl: LongSpinLockTime,
) -> Array:
    """Relaxation time under a spin lock, in a voxel that holds a share of fluid.

    S0 ((1 − fluid_fraction) exp(−tsl / T1rho) + fluid_fraction exp(−tsl / T1rho_fluid))
    """
    return S0 * ((1 - fluid_fraction) * decay(tsl, 1 / T1rho) + fluid_fraction * decay(tsl, 1 / T1rho_fluid))


@model(name="t1rho-stretched", count=6, **{**KNEE, "noise": Complex(snr=176.8)})
def t1rho_stretched(
    S0: Amplitude,
    T1rho: CartilageT1rho,
    beta: Annotated[Array, Parameter("", bounds=(0.1, 2), typical=(0.6, 1))],
    tsl: LongSpinLockTime,
) -> Array:
    """A spread of relaxation times under a spin lock.

    S0 exp(−(tsl / T1rho)^beta)
    """
    # As a difference of logarithms, the power is quick and has a derivative at tsl = 0.
    return S0 * decay(jnp.exp(beta * (jnp.log(jnp.maximum(tsl, 1e-300)) - jnp.log(T1rho))), jnp.ones(()))
