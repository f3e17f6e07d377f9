"""Diffusion weighting."""

from typing import Annotated

from spinplan.base.engine import Array
from spinplan.declaration.decorator import model
from spinplan.declaration.quantities import Parameter, Setting
from spinplan.models.decay import Amplitude, decay
from spinplan.noise import Rician


@model(count=4, noise=Rician(snr=40))
def adc(
    S0: Amplitude,
    ADC: Annotated[Array, Parameter("mm²/s", bounds=(1e-6, 0.02), typical=(0.0006, 0.002))],
    b: Annotated[Array, Setting("s/mm²", limits=(0, 2000), step=25, header="DiffusionBValue", plausible=(20, 1e5))],
) -> Array:
    """Apparent diffusion coefficient.

    S0 exp(−b ADC)
    """
    return S0 * decay(b, ADC)
