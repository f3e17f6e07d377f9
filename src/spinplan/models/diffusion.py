"""Diffusion weighting: one coefficient, the tensor, and diffusion with perfusion."""

from typing import Annotated

import numpy as np

from spinplan.base.engine import Array, jnp
from spinplan.declaration.decorator import model
from spinplan.declaration.quantities import Derived, Parameter, Setting
from spinplan.declaration.refinement import Played, Refinement, always
from spinplan.models.decay import Amplitude, decay
from spinplan.noise import Rician

BValue = Annotated[Array, Setting("s/mm²", limits=(0, 2000), step=25, header="DiffusionBValue", plausible=(20, 1e5))]
# Across fibres, noise may take an element below zero.
Diagonal = Annotated[Array, Parameter("mm²/s", bounds=(-0.001, 0.02), typical=(0.0005, 0.0015), nuisance=True)]
OffDiagonal = Annotated[Array, Parameter("mm²/s", bounds=(-0.005, 0.005), typical=(-2e-4, 2e-4), nuisance=True)]

#: Directions that are written with few digits differ by this much without being different.
_ROUNDING = 1e-2
#: The different elements of a symmetric tensor.
_ELEMENTS = 6


def spread_directions(count: int) -> np.ndarray:
    """Unit vectors (count, 3) that cover half a sphere, in an order in which any run of them does so too."""
    steps = np.arange(count)
    z = (0.5 + steps * (np.sqrt(2) - 1)) % 1
    turn = steps * np.pi * (3 - np.sqrt(5))
    return np.column_stack([np.sqrt(1 - z**2) * np.cos(turn), np.sqrt(1 - z**2) * np.sin(turn), z])


def mean_diffusivity(Dxx: Array, Dyy: Array, Dzz: Array) -> Array:
    """The mean of the tensor's eigenvalues."""
    return (Dxx + Dyy + Dzz) / 3


def anisotropy(Dxx: Array, Dyy: Array, Dzz: Array, Dxy: Array, Dxz: Array, Dyz: Array) -> Array:
    """The fractional anisotropy, from the tensor's norm, which needs no eigenvalues."""
    mean = mean_diffusivity(Dxx, Dyy, Dzz)
    uneven = (Dxx - mean) ** 2 + (Dyy - mean) ** 2 + (Dzz - mean) ** 2 + 2 * (Dxy**2 + Dxz**2 + Dyz**2)
    return jnp.sqrt(1.5 * uneven / (uneven + 3 * mean**2) + 1e-24)  # which leaves a slope at zero


@model(
    count=21,
    noise=Rician(snr=40),
    derived={
        "MD": Derived("mm²/s", mean_diffusivity, target=True),
        "FA": Derived("", anisotropy),
        "ADC": Derived("mm²/s", mean_diffusivity),
    },
)
def dti(
    S0: Amplitude,
    Dxx: Diagonal,
    Dyy: Diagonal,
    Dzz: Diagonal,
    Dxy: OffDiagonal,
    Dxz: OffDiagonal,
    Dyz: OffDiagonal,
    b: BValue,
    direction: Annotated[Array, Setting("", size=3, typical=spread_directions, header="DiffusionGradientOrientation")],
) -> Array:
    """The diffusion tensor D, in the axes of the directions. ADC is its mean diffusivity, MD.

    S0 exp(−b directionᵀ D direction)
    """
    x, y, z = direction.T
    along = Dxx * x**2 + Dyy * y**2 + Dzz * z**2 + 2 * (Dxy * x * y + Dxz * x * z + Dyz * y * z)
    length = x**2 + y**2 + z**2
    # An image without a direction is weighted equally along all.
    has_direction = length > 0
    diffusivity = jnp.where(has_direction, along / jnp.where(has_direction, length, 1), mean_diffusivity(Dxx, Dyy, Dzz))
    return S0 * decay(b, diffusivity)


def _shows_the_tensor(played: Played) -> bool:
    """Whether the weighted directions tell all six elements apart."""
    directions = np.asarray(played.settings.get("direction", ()))
    b = np.ravel(played.settings.get("b", ()))
    if directions.shape != (len(b), 3):
        return False
    weighted = directions[b > 0]
    products = (weighted[:, :, None] * weighted[:, None, :]).reshape(-1, 9)
    return len(weighted) >= _ELEMENTS and bool(np.linalg.matrix_rank(products, rtol=_ROUNDING) == _ELEMENTS)


TENSOR = Refinement(reason="The scan has six directions or more", model=dti, suits=_shows_the_tensor, needed=always)


@model(count=4, noise=Rician(snr=40), refinements=(TENSOR,))
def adc(
    S0: Amplitude,
    ADC: Annotated[Array, Parameter("mm²/s", bounds=(1e-6, 0.02), typical=(0.0006, 0.002))],
    b: BValue,
) -> Array:
    """Apparent diffusion coefficient.

    S0 exp(−b ADC)
    """
    return S0 * decay(b, ADC)


@model(count=12, noise=Rician(snr=200))
def ivim(
    S0: Amplitude,
    D: Annotated[Array, Parameter("mm²/s", bounds=(1e-5, 0.005), typical=(0.0008, 0.002))],
    Dstar: Annotated[Array, Parameter("mm²/s", bounds=(0.005, 0.5), typical=(0.015, 0.08), nuisance=True)],
    f: Annotated[Array, Parameter("", bounds=(0, 1), typical=(0.1, 0.3))],
    b: Annotated[Array, Setting("s/mm²", limits=(0, 1000), step=10, header="DiffusionBValue", plausible=(20, 1e5))],
) -> Array:
    """Intravoxel incoherent motion: diffusion in tissue, and a share f of blood that moves faster.

    S0 (f exp(−b Dstar) + (1 − f) exp(−b D))
    """
    return S0 * (f * decay(b, Dstar) + (1 - f) * decay(b, D))
