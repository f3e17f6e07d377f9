"""T2* from gradient echoes, of water alone or of water and fat."""

from typing import Annotated

import numpy as np

from spinplan.base.engine import Array, jnp
from spinplan.base.units import HZ_PER_MICROTESLA
from spinplan.declaration.decorator import model
from spinplan.declaration.quantities import Parameter, Setting
from spinplan.declaration.refinement import Refinement
from spinplan.models.decay import Amplitude, decay
from spinplan.noise import Rician

TissueT2star = Annotated[Array, Parameter("ms", bounds=(0.05, 2000), typical=(10, 60))]

#: Radians in a millisecond, for one tesla and one part in a million.
_PRECESSION = 2 * np.pi * HZ_PER_MICROTESLA / 1000
#: The spectra of fat that are in common use: each peak's shift from water in ppm, and its share.
_SPECTRA = {
    "one-peak": [[-3.4] * 6, [1, 0, 0, 0, 0, 0]],
    "liver": [[0.6, -0.5, -1.95, -2.6, -3.4, -3.8], [0.047, 0.039, 0.006, 0.12, 0.7, 0.088]],
    "ismrm": [[0.6, -0.39, -1.94, -2.6, -3.4, -3.8], [0.048, 0.039, 0.004, 0.128, 0.693, 0.087]],
}


@model(
    name="t2star-fat",
    count=8,
    noise=Rician(snr=100),
    caveat="Magnitudes hardly show whether water or fat is more, so water was taken to be. In fatty tissue, "
    "fat_fraction is then too low.",
)
def t2star_fat(
    S0: Amplitude,
    T2star: TissueT2star,
    # It may be negative, so that tissue without fat scatters about zero.
    fat_fraction: Annotated[Array, Parameter("", bounds=(-0.25, 0.5), typical=(0.05, 0.3))],
    te: Annotated[Array, Setting("ms", limits=(1, 40), step=0.2, header="EchoTime")],
    field: Annotated[Array, Setting("T", per="scan", default=3, candidates=(1.5, 3), header="MagneticFieldStrength")],
    spectrum: Annotated[Array, Setting("", per="scan", default=1, candidates=(0, 1, 2), choices=tuple(_SPECTRA))],
) -> Array:
    """Gradient-echo magnitudes of water and fat with one T2*.

    S0 |1 − fat_fraction + fat_fraction Σ share exp(i shift field te)| exp(−te / T2star)
    """
    shifts, shares = jnp.array(list(_SPECTRA.values()))[spectrum.astype(int)]
    phases = _PRECESSION * field * te[:, None] * shifts
    along = 1 - fat_fraction + fat_fraction * (jnp.cos(phases) @ shares)
    across = fat_fraction * (jnp.sin(phases) @ shares)
    return S0 * jnp.sqrt(along**2 + across**2) * decay(te, 1 / T2star)


FAT = Refinement(
    reason="The echoes beat as fat and water do",
    model=t2star_fat,
    suits=lambda played: "fat-suppressed" not in played.sequence,
)


@model(count=4, refinements=(FAT,))
def t2star(
    S0: Amplitude,
    T2star: TissueT2star,
    te: Annotated[Array, Setting("ms", limits=(2, 80), step=1, header="EchoTime")],
) -> Array:
    """Gradient-echo decay.

    S0 exp(−te / T2star)
    """
    return S0 * decay(te, 1 / T2star)
